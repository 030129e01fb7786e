//! Reductions over chosen axes.

use super::number::by_type;
use super::operation::{lengths, other_axes};
use super::{Expr, Operation};
use crate::error::Result;
use crate::plan::{Op, ReduceOp};
use crate::tensor::{Element, IndexTensor, Number, Shape, Tensor, TypedTensor};

/// Which end of the order is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extreme {
    /// The largest values.
    Largest,
    /// The smallest values.
    Smallest,
}

impl Extreme {
    pub(crate) fn reduce_op<T: Number>(self) -> ReduceOp {
        match self {
            Self::Largest => by_type::<T, _>(ReduceOp::Max, ReduceOp::IntMax),
            Self::Smallest => by_type::<T, _>(ReduceOp::Min, ReduceOp::IntMin),
        }
    }
}

/// `expr`, which has one value for each row, without the `axes` that its reductions run along.
fn without<T: Element>(
    op: Operation,
    shape: &[usize],
    axes: &[usize],
    expr: &Expr,
) -> Result<TypedTensor<T>> {
    let mut ascending = Shape::from(axes);
    ascending.sort_unstable();
    op.along(shape, &ascending, expr)?.reshape(lengths(shape, &other_axes(shape.len(), axes)))
}

pub fn reduce<T: Number>(
    op: Operation,
    input: &TypedTensor<T>,
    axes: &[usize],
    reduction: ReduceOp,
) -> Result<TypedTensor<T>> {
    op.expect_axes("axes", axes, input.rank())?;
    without(op, input.shape(), axes, &Expr::from(input).reduce(reduction))
}

pub fn mean(op: Operation, input: &Tensor, axes: &[usize]) -> Result<Tensor> {
    op.expect_axes("axes", axes, input.rank())?;
    let count: usize = lengths(input.shape(), axes).iter().product();
    without(op, input.shape(), axes, &(Expr::from(input).sum() / count as f32))
}

pub fn place_of<T: Number>(
    op: Operation,
    input: &TypedTensor<T>,
    axis: usize,
    extreme: Extreme,
) -> Result<IndexTensor> {
    let shape = input.shape();
    op.expect_axis("axis", axis, shape.len())?;
    if shape[axis] == 0 {
        return Err(op.wrong_shape("input", format_args!("a value along axis {axis}"), shape));
    }
    op.expect_indexable("input", shape[axis], "values along the axis")?;
    let x = Expr::from(input);
    let place = Expr::position(shape, &[(axis, 1)]);
    let best = x.reduce(extreme.reduce_op::<T>());
    let integer = x.int_equal(&best).select(&place, i32::MAX);
    let candidates = by_type::<T, _>(Expr::apply(Op::IndexIfEqual, [x, best, place]), integer);
    without(op, shape, &[axis], &candidates.reduce(ReduceOp::IntMin))
}
