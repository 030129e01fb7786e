//! Contraction over any axes, as a batched matmul.

use super::matmul::multiply;
use super::operation::{lengths, other_axes};
use super::{Operation, View};
use crate::error::Result;
use crate::plan::{Axis, Layout};
use crate::tensor::{Shape, Tensor};

/// The axes of [`dot_general`](crate::TensorOps::dot_general), in pairs of `[lhs axis, rhs axis]`.
///
/// ```
/// let batched_matmul = samebits::DotDimensions::new().batch(0, 0).contracting(2, 1);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DotDimensions {
    /// They lead the result, in this order.
    pub batch: Vec<[usize; 2]>,
    /// They are summed over, with the last of them changing fastest.
    pub contracting: Vec<[usize; 2]>,
}

impl DotDimensions {
    /// None of either kind: an outer product.
    pub fn new() -> Self {
        Self::default()
    }

    /// With one more pair of batch axes.
    #[must_use]
    pub fn batch(mut self, lhs: usize, rhs: usize) -> Self {
        self.batch.push([lhs, rhs]);
        self
    }

    /// With one more pair of axes to sum over.
    #[must_use]
    pub fn contracting(mut self, lhs: usize, rhs: usize) -> Self {
        self.contracting.push([lhs, rhs]);
        self
    }

    /// One operand's batch, free and contracting axes.
    fn of(&self, op: Operation, side: usize, rank: usize) -> Result<[Shape; 3]> {
        let [batch, summed] = [&self.batch, &self.contracting]
            .map(|pairs| pairs.iter().map(|pair| pair[side]).collect::<Shape>());
        let named = [&batch[..], &summed].concat();
        op.expect_axes("dimensions", &named, rank)?;
        Ok([batch, other_axes(rank, &named), summed])
    }
}

/// `[batch…, rows, columns]`, copied only if no stride can walk the rows or the columns.
fn matrices(op: Operation, tensor: &Tensor, [batch, rows, columns]: [&[usize]; 3]) -> Result<View> {
    let view = View::from(tensor);
    let merged = [rows, columns].map(|axes| view.layout.permuted(axes).coalesced());
    if let [[rows], [columns]] = merged.each_ref().map(|layout| &*layout.axes) {
        let axes =
            batch.iter().map(|&axis| view.layout.axes[axis]).chain::<[Axis; 2]>([*rows, *columns]);
        return Ok(View { layout: Layout::new(0, axes), ..view.clone() });
    }
    let mut shape = lengths(tensor.shape(), batch);
    shape.extend(merged.iter().map(Layout::count));
    Ok(View::shaped(&op.copy::<f32>(view.permuted(&[batch, rows, columns].concat()))?, &shape))
}

pub fn dot_general(
    op: Operation,
    lhs: &Tensor,
    rhs: &Tensor,
    dimensions: &DotDimensions,
) -> Result<Tensor> {
    let [lhs_batch, rows, lhs_summed] = dimensions.of(op, 0, lhs.rank())?;
    let [rhs_batch, columns, rhs_summed] = dimensions.of(op, 1, rhs.rank())?;
    for &[left, right] in dimensions.batch.iter().chain(&dimensions.contracting) {
        let len = lhs.shape()[left];
        if rhs.shape()[right] != len {
            let expected = format_args!("{len} along axis {right}, as `lhs` has along axis {left}");
            return Err(op.wrong_shape("rhs", expected, rhs.shape()));
        }
    }
    let shape = [
        lengths(lhs.shape(), &lhs_batch),
        lengths(lhs.shape(), &rows),
        lengths(rhs.shape(), &columns),
    ]
    .concat();
    crate::tensor::element_count(op.name, &shape)?;
    let left = matrices(op, lhs, [&lhs_batch, &rows, &lhs_summed])?;
    multiply(op, left, matrices(op, rhs, [&rhs_batch, &rhs_summed, &columns])?)?.reshape(shape)
}
