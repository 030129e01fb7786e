//! Matrix products.

use super::epilogue::Layer;
use super::{Operation, View};
use crate::error::Result;
use crate::plan::{Axis, BatchAxis, Layout, Patches, Product, WindowAxis};
use crate::tensor::{Shape, Tensor};

/// `[batch…, M, K] × [batch…, K, N]`, with equal batch axes, as a tensor of `shape`.
pub(super) fn product(
    op: Operation,
    lhs: View,
    rhs: View,
    shape: &[usize],
    layer: Layer,
) -> Result<Tensor> {
    let batch_rank = lhs.rank() - 2;
    let [rows, depth] = [lhs.layout.axes[batch_rank], lhs.layout.axes[batch_rank + 1]];
    let dense = |axis: Axis| axis.stride == 1 || axis.len <= 1;
    let transposed = !dense(depth);
    if transposed && !dense(rows) {
        return product(op, View::from(&op.copy::<f32>(lhs)?), rhs, shape, layer);
    }
    layer.run(op, shape, [&lhs, &rhs], || {
        let columns = rhs.layout.axes[batch_rank + 1];
        let mut out_shape = lhs.shape();
        out_shape[batch_rank + 1] = columns.len;
        let out = Layout::contiguous(&out_shape);
        let batch = (0..batch_rank).filter(|&axis| lhs.len(axis) > 1).map(|axis| BatchAxis {
            len: lhs.len(axis),
            strides: [&lhs.layout, &rhs.layout, &out]
                .map(|layout| layout.axes[axis].stride as usize),
        });
        let (images, channels) = if transposed { (depth, rows) } else { (rows, depth) };
        vec![Product {
            batch: batch.collect(),
            lhs: Patches {
                offset: lhs.layout.offset,
                images: images.len,
                axes: [WindowAxis::UNIT; 3],
                channels: channels.len,
                pitch: images.stride as usize,
            },
            transposed,
            rhs: Layout::new(rhs.layout.offset, [rhs.layout.axes[batch_rank]]),
            columns,
            out: Layout::new(0, [out.axes[batch_rank]]),
        }]
    })
}

/// [`product`] alone, in its natural shape.
pub(super) fn multiply(op: Operation, lhs: View, rhs: View) -> Result<Tensor> {
    let (mut shape, last) = (lhs.shape(), lhs.rank() - 1);
    shape[last] = rhs.len(last);
    product(op, lhs, rhs, &shape, Layer::default())
}

fn result_shape(op: Operation, lhs: &Tensor, rhs: &Tensor) -> Result<[usize; 2]> {
    let [rows, depth] = op.dims("lhs", lhs, "[M, K]")?;
    let [rhs_depth, columns] = op.dims("rhs", rhs, "[K, N]")?;
    if depth != rhs_depth {
        let expected = format_args!("{depth} rows, for `lhs` of shape {:?}", lhs.shape());
        return Err(op.wrong_shape("rhs", expected, rhs.shape()));
    }
    Ok([rows, columns])
}

pub fn matmul_2d(op: Operation, lhs: &Tensor, rhs: &Tensor) -> Result<Tensor> {
    result_shape(op, lhs, rhs)?;
    multiply(op, lhs.into(), rhs.into())
}

pub fn matmul_backward(
    op: Operation,
    upstream: &Tensor,
    lhs: &Tensor,
    rhs: &Tensor,
) -> Result<(Tensor, Tensor)> {
    op.expect_shape("upstream", upstream, &result_shape(op, lhs, rhs)?)?;
    Ok((
        multiply(op, upstream.into(), View::from(rhs).transposed())?,
        multiply(op, View::from(lhs).transposed(), upstream.into())?,
    ))
}

pub fn linear(op: Operation, input: &Tensor, weight: &Tensor, layer: Layer) -> Result<Tensor> {
    let features = op.last_dim("input", input)?;
    let [inputs, outputs] = op.dims("weight", weight, "[in, out]")?;
    if inputs != features {
        let expected = format_args!("{features} rows, for `input` of shape {:?}", input.shape());
        return Err(op.wrong_shape("weight", expected, weight.shape()));
    }
    let mut shape = Shape::from(&input.shape()[..input.rank() - 1]);
    let rows = View::shaped(input, &[shape.iter().product(), features]);
    shape.push(outputs);
    product(op, rows, weight.into(), &shape, layer)
}
