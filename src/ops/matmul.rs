//! Matrix products.

use super::conv::bias_backward;
use super::epilogue::GemmOptions;
use super::pointwise::sum_to;
use super::{Operation, View};
use crate::error::Result;
use crate::plan::{Axis, BatchAxis, Gemm, Layout, Patches};
use crate::tensor::{Element, Shape, Tensor, TypedTensor, element_count};

/// The options of [`batched_matmul`](crate::Backend::batched_matmul).
///
/// ```
/// let scores = samebits::MatmulOptions::new().transpose_rhs(true);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias("transA", "transB"))]
pub struct MatmulOptions {
    /// Whether the left operand's last two axes are swapped first.
    pub transpose_lhs: bool,
    /// Whether the right operand's last two axes are swapped first.
    pub transpose_rhs: bool,
}

impl MatmulOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// With the left operand transposed, or not.
    #[must_use]
    pub fn transpose_lhs(self, transpose_lhs: bool) -> Self {
        Self { transpose_lhs, ..self }
    }

    /// With the right operand transposed, or not.
    #[must_use]
    pub fn transpose_rhs(self, transpose_rhs: bool) -> Self {
        Self { transpose_rhs, ..self }
    }
}

/// The gradients of a linear layer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LinearGradients {
    /// In the input's shape.
    pub input: Tensor,
    /// `[in, out]`
    pub weight: Tensor,
    /// `[out]`, whether or not there was a bias.
    pub bias: Tensor,
}

/// `[batch…, M, K] × [batch…, K, N]`, with equal batch axes, as a tensor of `shape`.
pub(super) fn gemm<T: Element>(
    op: Operation,
    lhs: View,
    rhs: View,
    shape: &[usize],
    layer: GemmOptions,
) -> Result<TypedTensor<T>> {
    if lhs.layout.axes[lhs.rank() - 2..].iter().all(|&axis| !is_dense(axis)) {
        return gemm(op, View::from(&op.copy::<T>(lhs)?), rhs, shape, layer);
    }
    layer.run(op, shape, [&lhs, &rhs], || Ok(vec![gemm_of(&lhs.layout, &rhs.layout)]))
}

fn is_dense(axis: Axis) -> bool {
    axis.stride == 1 || axis.len <= 1
}

/// The product of matrices with equal batch axes, into a dense result. The rows or the columns of `lhs` are dense.
pub(super) fn gemm_of(lhs: &Layout, rhs: &Layout) -> Gemm {
    let batch_rank = lhs.axes.len() - 2;
    let rows = lhs.axes[batch_rank];
    let depth = lhs.axes[batch_rank + 1];
    let columns = rhs.axes[batch_rank + 1];
    let mut out_shape = lhs.shape();
    out_shape[batch_rank + 1] = columns.len;
    let out = Layout::contiguous(&out_shape);
    let batch = (0..batch_rank).filter(|&axis| lhs.axes[axis].len > 1).map(|axis| BatchAxis {
        len: lhs.axes[axis].len,
        strides: [lhs, rhs, &out].map(|layout| layout.axes[axis].stride as usize),
    });
    let transposed = !is_dense(depth);
    let (pixels, channels) = if transposed { (depth, rows) } else { (rows, depth) };
    Gemm {
        batch: batch.collect(),
        lhs: Patches::matrix(lhs.offset, pixels, channels.len),
        transposed,
        rhs: Layout::new(rhs.offset, [rhs.axes[batch_rank]]),
        columns,
        out: Layout::new(0, [out.axes[batch_rank]]),
    }
}

/// [`gemm`] alone, in its natural shape.
pub(super) fn multiply(op: Operation, lhs: View, rhs: View) -> Result<Tensor> {
    let mut shape = lhs.shape();
    let last = lhs.rank() - 1;
    shape[last] = rhs.len(last);
    gemm(op, lhs, rhs, &shape, GemmOptions::default())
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
    let product = |op: Operation, _: GemmOptions| multiply(op, lhs.into(), rhs.into());
    GemmOptions::default().with_rule(op, [lhs, rhs], product, || {
        |op, dy, operands, side| batched_gradient(op, dy, operands, side, &MatmulOptions::new())
    })
}

pub fn matmul_backward(
    op: Operation,
    upstream: &Tensor,
    lhs: &Tensor,
    rhs: &Tensor,
) -> Result<(Tensor, Tensor)> {
    result_shape(op, lhs, rhs)?;
    batched_backward(op, upstream, lhs, rhs, &MatmulOptions::new())
}

/// A linear layer's input as a matrix, and its result's shape.
fn rows_of(op: Operation, input: &Tensor, weight: &Tensor) -> Result<(View, Shape)> {
    let features = op.last_dim("input", input)?;
    let [inputs, outputs] = op.dims("weight", weight, "[in, out]")?;
    if inputs != features {
        let expected = format_args!("{features} rows, for `input` of shape {:?}", input.shape());
        return Err(op.wrong_shape("weight", expected, weight.shape()));
    }
    let mut shape = Shape::from(&input.shape()[..input.rank() - 1]);
    let rows = View::shaped(input, &[shape.iter().product(), features]);
    shape.push(outputs);
    Ok((rows, shape))
}

pub fn linear(
    op: Operation,
    input: &Tensor,
    weight: &Tensor,
    layer: GemmOptions,
) -> Result<Tensor> {
    let (rows, shape) = rows_of(op, input, weight)?;
    let product = |op: Operation, layer: GemmOptions| gemm(op, rows, weight.into(), &shape, layer);
    layer.with_rule(op, [input, weight], product, || linear_gradient)
}

/// For the input (side 0) or the weight.
fn linear_gradient(
    op: Operation,
    upstream: &Tensor,
    [input, weight]: [&Tensor; 2],
    side: usize,
) -> Result<Tensor> {
    let (rows, shape) = rows_of(op, input, weight)?;
    op.expect_shape("upstream", upstream, &shape)?;
    let dy = View::shaped(upstream, &[rows.len(0), weight.shape()[1]]);
    match side {
        0 => {
            gemm(op, dy, View::from(weight).transposed(), input.shape(), GemmOptions::biased(None))
        }
        _ => multiply(op, rows.transposed(), dy),
    }
}

pub fn linear_backward(
    op: Operation,
    upstream: &Tensor,
    input: &Tensor,
    weight: &Tensor,
) -> Result<LinearGradients> {
    Ok(LinearGradients {
        input: linear_gradient(op, upstream, [input, weight], 0)?,
        weight: linear_gradient(op, upstream, [input, weight], 1)?,
        bias: bias_backward(op, upstream)?,
    })
}

/// One side of a batched product.
struct Matrices<'a> {
    tensor: &'a Tensor,
    /// As it lies in memory, with at least two axes.
    stored: Shape,
    transposed: bool,
}

impl<'a> Matrices<'a> {
    /// A vector gains an axis at `added`.
    fn new(
        op: Operation,
        argument: &'static str,
        tensor: &'a Tensor,
        added: usize,
        transposed: bool,
    ) -> Result<Self> {
        op.last_dim(argument, tensor)?;
        let mut stored = Shape::from(tensor.shape());
        if tensor.rank() == 1 {
            stored.insert(added, 1);
        }
        Ok(Self { tensor, stored, transposed: transposed && tensor.rank() > 1 })
    }

    fn batch(&self) -> &[usize] {
        &self.stored[..self.stored.len() - 2]
    }

    /// Rows and columns, as they are multiplied.
    fn size(&self) -> [usize; 2] {
        let [first, second] = [2, 1].map(|back| self.stored[self.stored.len() - back]);
        if self.transposed { [second, first] } else { [first, second] }
    }

    fn view(&self, op: Operation, batch: &[usize]) -> Result<View> {
        let shape = [batch, &self.stored[self.stored.len() - 2..]].concat();
        element_count(op.name, &shape)?;
        let view = View::shaped(self.tensor, &self.stored).broadcast(&shape);
        Ok(if self.transposed { view.transposed() } else { view })
    }

    /// This operand's gradient, given as `lhs × rhs` in the orientation in which it is multiplied.
    fn gradient(&self, op: Operation, lhs: View, rhs: View) -> Result<Tensor> {
        let full = match self.transposed {
            true => multiply(op, rhs.transposed(), lhs.transposed())?,
            false => multiply(op, lhs, rhs)?,
        };
        if full.len() == self.tensor.len() && !full.is_empty() {
            return full.reshape(self.tensor.shape());
        }
        sum_to::<f32>(op, full.shape(), &(&full).into(), &self.stored)?.reshape(self.tensor.shape())
    }
}

/// The operands of a batched matmul, with their shapes checked.
struct Batched<'a> {
    lhs: Matrices<'a>,
    rhs: Matrices<'a>,
    batch: Shape,
    shape: Shape,
}

impl<'a> Batched<'a> {
    fn new(
        op: Operation,
        lhs: &'a Tensor,
        rhs: &'a Tensor,
        options: &MatmulOptions,
    ) -> Result<Self> {
        let mut lhs = Matrices::new(op, "lhs", lhs, 0, options.transpose_lhs)?;
        let mut rhs = Matrices::new(op, "rhs", rhs, 1, options.transpose_rhs)?;
        let [rows, depth] = lhs.size();
        let [rhs_depth, columns] = rhs.size();
        if depth != rhs_depth {
            let expected = format_args!(
                "{depth} rows once transposed, for `lhs` of shape {:?}",
                lhs.tensor.shape()
            );
            return Err(op.wrong_shape("rhs", expected, rhs.tensor.shape()));
        }
        let mut batch = op.broadcast("rhs", lhs.batch(), rhs.batch())?;
        let mut shape = batch.clone();
        shape.extend(
            [(rows, &lhs), (columns, &rhs)]
                .iter()
                .filter(|side| side.1.tensor.rank() > 1)
                .map(|side| side.0),
        );
        element_count(op.name, &shape)?;
        // With a single right matrix, the batch is merged into the rows, and that matrix's gradient
        // is one GEMM.
        if !lhs.transposed && rhs.batch().iter().all(|&len| len == 1) {
            lhs.stored = Shape::from(&[batch.iter().product::<usize>() * rows, depth][..]);
            rhs.stored.drain(..rhs.stored.len() - 2);
            batch.clear();
        }
        Ok(Self { lhs, rhs, batch, shape })
    }
}

pub fn batched(
    op: Operation,
    lhs: &Tensor,
    rhs: &Tensor,
    options: &MatmulOptions,
) -> Result<Tensor> {
    let product = |op: Operation, layer: GemmOptions| batched_layer(op, lhs, rhs, options, layer);
    let options = *options;
    GemmOptions::default().with_rule(op, [lhs, rhs], product, || {
        move |op, dy, operands, side| batched_gradient(op, dy, operands, side, &options)
    })
}

pub(super) fn batched_layer(
    op: Operation,
    lhs: &Tensor,
    rhs: &Tensor,
    options: &MatmulOptions,
    layer: GemmOptions,
) -> Result<Tensor> {
    let Batched { lhs, rhs, batch, shape } = Batched::new(op, lhs, rhs, options)?;
    let matrices = [&batch[..], &[lhs.size()[0], rhs.size()[1]]].concat();
    gemm(op, lhs.view(op, &batch)?, rhs.view(op, &batch)?, &matrices, layer)?.reshape(shape)
}

fn batched_gradient(
    op: Operation,
    upstream: &Tensor,
    [lhs, rhs]: [&Tensor; 2],
    side: usize,
    options: &MatmulOptions,
) -> Result<Tensor> {
    let Batched { lhs, rhs, batch, shape } = Batched::new(op, lhs, rhs, options)?;
    op.expect_shape("upstream", upstream, &shape)?;
    let dy = View::shaped(upstream, &[&batch[..], &[lhs.size()[0], rhs.size()[1]]].concat());
    match side {
        0 => lhs.gradient(op, dy, rhs.view(op, &batch)?.transposed()),
        _ => rhs.gradient(op, lhs.view(op, &batch)?.transposed(), dy),
    }
}

pub fn batched_backward(
    op: Operation,
    upstream: &Tensor,
    lhs: &Tensor,
    rhs: &Tensor,
    options: &MatmulOptions,
) -> Result<(Tensor, Tensor)> {
    let gradient = |side| batched_gradient(op, upstream, [lhs, rhs], side, options);
    Ok((gradient(0)?, gradient(1)?))
}
