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
    let output = of_each_part(op, input, axes, |x| x.reduce(reduction))?;
    Ok(op.with_gradient(output, input, |_| {
        let shape = Shape::from(input.shape());
        let mut axes = Shape::from(axes);
        axes.sort_unstable();
        let saved = (reduction != ReduceOp::Sum).then(|| input.clone());
        move |op, upstream| {
            let Some(input) = &saved else { return sum_backward(op, upstream, &shape, &axes) };
            let dy = Expr::from(View::shaped(upstream, &with_ones(&shape, &axes)));
            op.along(&shape, &axes, &gradient(reduction, dy, input.into()))
        }
    }))
}

/// The gradient of a product, a maximum or a minimum. Equal extremes share theirs evenly.
fn gradient(reduction: ReduceOp, dy: Expr, x: Expr) -> Expr {
    if reduction == ReduceOp::Product {
        let zeros = x.equal(0.0).to_float().sum();
        return dy * product_of_others(&x, &ones_for_zeros(&x).reduce(reduction), &zeros);
    }
    let is_extreme = x.equal(x.reduce(reduction));
    dy / is_extreme.to_float().sum() * is_extreme.to_float()
}

pub(super) fn ones_for_zeros(x: &Expr) -> Expr {
    x.equal(0.0).select(1.0, x)
}

/// A product without its factor `x`, given that of the factors other than 0, and the count of zeros.
pub(super) fn product_of_others(x: &Expr, product: &Expr, zeros: &Expr) -> Expr {
    zeros.equal(x.equal(0.0).to_float()).select(product / ones_for_zeros(x), 0.0)
}

/// `shape`, with a length of 1 along `axes`.
fn with_ones(shape: &[usize], axes: &[usize]) -> Shape {
    (0..shape.len()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }).collect()
}

/// `upstream` may lack the summed axes, or have them with length 1.
pub fn sum_backward<T: Element>(
    op: Operation,
    upstream: &TypedTensor<T>,
    shape: &[usize],
    axes: &[usize],
) -> Result<TypedTensor<T>> {
    op.expect_axes("axes", axes, shape.len())?;
    let kept = with_ones(shape, axes);
    let rest = lengths(shape, &other_axes(shape.len(), axes));
    if upstream.shape() != &*kept && upstream.shape() != &*rest {
        let expected = format_args!("shape {rest:?} or {kept:?}");
        return Err(op.wrong_shape("upstream", expected, upstream.shape()));
    }
    op.copy(View::shaped(upstream, &kept).broadcast(shape))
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
    let count = Literal::floats(count as f32, count as f64);
    let output = of_each_part(op, input, axes, |x| x.sum() / count)?;
    Ok(op.with_gradient(output, input, |_| {
        let [shape, axes] = [input.shape(), axes].map(Shape::from);
        move |op, dy| {
            let shares = complex::each_part(op, dy.shape(), [dy], |[dy]| dy / count)?;
            sum_backward(op, &shares, &shape, &axes)
        }
    }))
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
    let op = op.untracked();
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
