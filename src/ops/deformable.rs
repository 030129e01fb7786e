//! Deformable convolution: bilinear samples at displaced taps, then a contraction.

use super::conv::{ConvOptions, Geometry};
use super::epilogue::Layer;
use super::{Expr, Operation, View, matmul};
use crate::error::Result;
use crate::plan::{Blend, Gather, Plan};
use crate::tensor::{IndexTensor, Tensor};

pub fn conv2d(
    op: Operation,
    input: &Tensor,
    weight: &Tensor,
    offsets: &Tensor,
    bias: Option<&Tensor>,
    options: &ConvOptions,
) -> Result<Tensor> {
    let [images, height, width, channels] = op.dims("input", input, "[N, H, W, C]")?;
    let [.., outputs] = op.dims::<4>("weight", weight, "[KH, KW, C_in, C_out]")?;
    let geometry = Geometry::new(op, input.shape(), weight.shape(), options)
        .map_err(|error| error.renaming("kernel", "weight"))?;
    let [_, down, across] = geometry.window.axes;
    let (taps, pixels) = (down.kernel * across.kernel, down.output * across.output);
    op.expect_shape("offsets", offsets, &[images, down.output, across.output, taps * 2])?;
    let expected = format_args!("at most {} pixels in an image", i32::MAX);
    op.require(height * width <= i32::MAX as usize, "input", expected, height * width)?;

    let samples = [images, down.output, across.output, down.kernel, across.kernel];
    let [y, x] = [(0, down), (1, across)].map(|(index, axis)| {
        let mut offset =
            View::shaped(offsets, &[&samples[..], &[2]].concat()).narrowed(5, index, 1);
        offset.layout.axes.pop();
        let tap = Expr::position(
            &samples,
            &[(1 + index, axis.stride as isize), (3 + index, axis.dilation)],
        );
        op.map::<f32>(&samples, &(tap.int_add(axis.start as i32).to_float() + offset))
    });

    let corners = [&[2, 2], &samples[..]].concat();
    let [(row, row_exists, row_share), (column, column_exists, column_share)] =
        [(0, y?, height), (1, x?, width)].map(|(axis, at, len)| {
            let (at, far) = (Expr::from(&at), Expr::position(&corners, &[(axis, 1)]));
            let (low, step) = (at.floor(), far.to_float());
            let fraction = &at - &low;
            let (pixel, share) = (low + step, far.select(&fraction, Expr::from(1.0) - &fraction));
            // A corner with no share is left out, so that whole offsets read just their own pixel.
            let exists = Expr::from(0.0).less_equal(&pixel)
                & pixel.less(len as f32)
                & Expr::from(0.0).less(&share);
            (pixel.to_int(), exists, share)
        });
    let index = (row_exists & column_exists).select(row.int_mul(width as i32).int_add(column), -1);
    let indices: IndexTensor = op.map(&corners, &index)?;
    let shares: Tensor = op.map(&corners, &(row_share * column_share))?;

    let inputs = [input.storage(), indices.storage(), shares.storage()].map(Some);
    let unfolded: Tensor = op.run(&[images * pixels, taps * channels], &inputs, |_| {
        Ok(Plan::Gather(Gather {
            blend: Blend::Weighted,
            outer: images,
            rows: pixels * taps,
            inner: channels,
            taps: 4,
            tables_per_outer: true,
            source_offset: 0,
            source_outer_stride: height * width * channels,
            source_row_stride: channels,
        }))
    })?;
    let weight = View::shaped(weight, &[taps * channels, outputs]);
    matmul::product(op, (&unfolded).into(), weight, &geometry.output_shape(), Layer::biased(bias))
}
