//! Elementwise algebra on floats, integers and masks.

use super::table::checked;
use super::{Expr, Operation};
use crate::error::Result;
use crate::plan::{Op, Rule};
use crate::tensor::{DType, Element, IndexTensor, MaskTensor, Number, TypedTensor};

/// A relation for [`compare`](crate::TensorOps::compare). With a NaN, only `NotEqual` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Comparison {
    /// `lhs == rhs`
    Equal,
    /// `lhs != rhs`
    NotEqual,
    /// `lhs < rhs`
    Less,
    /// `lhs <= rhs`
    LessEqual,
    /// `lhs > rhs`
    Greater,
    /// `lhs >= rhs`
    GreaterEqual,
}

/// Picks the float choice or the integer one, by `T`.
pub fn by_type<T: Number, Choice>(float: Choice, integer: Choice) -> Choice {
    if T::DTYPE == DType::F32 { float } else { integer }
}

/// An elementwise map for methods that return a plain tensor: an error goes inside the result.
pub(super) fn each<T: Element, U: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    function: impl FnOnce(Expr) -> Expr,
) -> TypedTensor<U> {
    TypedTensor::carrying(input.shape(), op.map(input.shape(), &function(input.into())))
}

fn pairs<T: Element, U: Element>(
    op: Operation,
    lhs: &TypedTensor<T>,
    rhs: &TypedTensor<T>,
    function: impl FnOnce(Expr, Expr) -> Expr,
) -> Result<TypedTensor<U>> {
    op.map(&op.broadcast("rhs", lhs.shape(), rhs.shape())?, &function(lhs.into(), rhs.into()))
}

pub fn unary<T: Element>(op: Operation, step: Op, input: &TypedTensor<T>) -> TypedTensor<T> {
    each(op, input, |x| Expr::apply(step, [x]))
}

pub fn binary<T: Element>(
    op: Operation,
    step: Op,
    lhs: &TypedTensor<T>,
    rhs: &TypedTensor<T>,
) -> Result<TypedTensor<T>> {
    pairs(op, lhs, rhs, |a, b| Expr::apply(step, [a, b]))
}

pub fn sign<T: Number>(op: Operation, input: &TypedTensor<T>) -> TypedTensor<T> {
    each(op, input, |x| {
        by_type::<T, _>(Expr::apply(Op::Sign, [x.clone()]), x.int_maximum(-1).int_minimum(1))
    })
}

pub fn int_neg(op: Operation, input: &IndexTensor) -> IndexTensor {
    each(op, input, |x| Expr::from(0).int_sub(x))
}

pub fn int_div(op: Operation, lhs: &IndexTensor, rhs: &IndexTensor) -> Result<IndexTensor> {
    binary(op, Op::IntDiv, lhs, &checked(op, "rhs", rhs, Rule::NotZero)?)
}

pub fn remainder<T: Number>(
    op: Operation,
    lhs: &TypedTensor<T>,
    rhs: &TypedTensor<T>,
) -> Result<TypedTensor<T>> {
    if T::DTYPE == DType::F32 {
        return binary(op, Op::Remainder, lhs, rhs);
    }
    pairs(op, lhs, &checked(op, "rhs", rhs, Rule::NotZero)?, |a, b| {
        a.int_sub(Expr::apply(Op::IntDiv, [a.clone(), b.clone()]).int_mul(b))
    })
}

pub fn clamp<T: Number>(
    op: Operation,
    input: &TypedTensor<T>,
    [min, max]: [&TypedTensor<T>; 2],
) -> Result<TypedTensor<T>> {
    op.expect_stretches("min", min.shape(), input.shape())?;
    op.expect_stretches("max", max.shape(), input.shape())?;
    let float = Expr::apply(Op::Bound, [input, min, max].map(Expr::from));
    op.map(
        input.shape(),
        &by_type::<T, _>(float, Expr::from(input).int_maximum(min).int_minimum(max)),
    )
}

pub fn compare<T: Number>(
    op: Operation,
    lhs: &TypedTensor<T>,
    rhs: &TypedTensor<T>,
    comparison: Comparison,
) -> Result<MaskTensor> {
    let equal = |a: &Expr, b: &Expr| by_type::<T, _>(a.equal(b), a.int_equal(b));
    let less = |a: &Expr, b: &Expr| by_type::<T, _>(a.less(b), a.int_less(b));
    let less_equal = |a: &Expr, b: &Expr| by_type::<T, _>(a.less_equal(b), b.int_less(a) ^ 1);
    pairs(op, lhs, rhs, |a, b| match comparison {
        Comparison::Equal => equal(&a, &b),
        Comparison::NotEqual => equal(&a, &b) ^ 1,
        Comparison::Less => less(&a, &b),
        Comparison::LessEqual => less_equal(&a, &b),
        Comparison::Greater => less(&b, &a),
        Comparison::GreaterEqual => less_equal(&b, &a),
    })
}

pub fn select<T: Element>(
    op: Operation,
    condition: &MaskTensor,
    on_true: &TypedTensor<T>,
    on_false: &TypedTensor<T>,
) -> Result<TypedTensor<T>> {
    let shape = op.broadcast("on_true", condition.shape(), on_true.shape())?;
    let shape = op.broadcast("on_false", &shape, on_false.shape())?;
    op.map(&shape, &Expr::from(condition).select(on_true, on_false))
}

pub fn not(op: Operation, input: &MaskTensor) -> MaskTensor {
    each(op, input, |x| x ^ 1)
}
