//! Reductions over chosen axes.

use super::cast::try_cast;
use super::number::by_type;
use super::operation::{lengths, other_axes};
use super::{Expr, Operation, View, complex};
use crate::error::Result;
use crate::plan::{Literal, Op, ReduceOp};
use crate::tensor::{Element, IndexTensor, Number, Shape, TypedTensor};

/// Which end of the order is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extreme {
    /// The largest values.
    Largest,
    /// The smallest values.
    Smallest,
}

impl Extreme {
    pub(crate) fn reduce_op<T: Element>(self) -> ReduceOp {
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

pub fn reduce<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    axes: &[usize],
    reduction: ReduceOp,
) -> Result<TypedTensor<T>> {
    op.expect_axes("axes", axes, input.rank())?;
    if T::DTYPE.is_complex() && reduction == ReduceOp::Product {
        let kept = other_axes(input.rank(), axes);
        let reduced = other_axes(input.rank(), &kept);
        let mut shape = lengths(input.shape(), &kept);
        shape.push(lengths(input.shape(), axes).iter().product());
        let rows: TypedTensor<T> =
            op.copy(View::from(input).permuted(&[kept, reduced].concat()))?;
        return complex::product_of_rows(op, rows.reshape(shape)?);
    }
    of_each_part(op, input, axes, |x| x.reduce(reduction))
}

pub fn mean<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    axes: &[usize],
) -> Result<TypedTensor<T>> {
    if T::DTYPE.is_integer() {
        return Err(op.unsupported::<T>("input", "floats or complex numbers"));
    }
    op.expect_axes("axes", axes, input.rank())?;
    let count: usize = lengths(input.shape(), axes).iter().product();
    of_each_part(op, input, axes, |x| x.sum() / Literal::floats(count as f32, count as f64))
}

/// A reduction of real values, or of each part of complex ones.
fn of_each_part<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    axes: &[usize],
    reduction: impl FnOnce(Expr) -> Expr,
) -> Result<TypedTensor<T>> {
    if !T::DTYPE.is_complex() {
        return without(op, input.shape(), axes, &reduction(input.into()));
    }
    let parts = &input.parts();
    Ok(TypedTensor::from_parts(&without(op, parts.shape(), axes, &reduction(parts.into()))?))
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
    let first = candidates.reduce(ReduceOp::IntMin);
    if T::WIDTH.is_wide() {
        return try_cast(op, &without::<i64>(op, shape, &[axis], &first)?);
    }
    without(op, shape, &[axis], &first)
}
