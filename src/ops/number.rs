//! Elementwise algebra on numbers and masks.

use super::table::checked;
use super::{Expr, Operation, complex};
use crate::error::Result;
use crate::plan::{Op, Rule};
use crate::tensor::{Element, IndexTensor, MaskTensor, Number, Scalar, TypedTensor};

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
pub fn by_type<T: Element, Choice>(float: Choice, integer: Choice) -> Choice {
    if T::DTYPE.is_integer() { integer } else { float }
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

pub fn sign<T: Scalar>(op: Operation, input: &TypedTensor<T>) -> TypedTensor<T> {
    if T::DTYPE.is_complex() {
        return TypedTensor::carrying(
            input.shape(),
            complex::in_f64(op, input.shape(), [input], |[z]| z.sign()),
        );
    }
    each(op, input, |x| {
        by_type::<T, _>(Expr::apply(Op::Sign, [x.clone()]), x.int_maximum(-1).int_minimum(1))
    })
}

pub fn int_neg<T: Element>(op: Operation, input: &TypedTensor<T>) -> TypedTensor<T> {
    each(op, input, |x| Expr::from(0).int_sub(x))
}

/// `function` of integers and their divisors, which are refused if one is zero.
fn divided<T: Element>(
    op: Operation,
    lhs: &TypedTensor<T>,
    rhs: &TypedTensor<T>,
    function: impl FnOnce(Expr, Expr) -> Expr,
) -> Result<TypedTensor<T>> {
    let divisor = if T::WIDTH.is_wide() {
        // A check takes words. Its result is read, so that a pipeline keeps it.
        let is_not_zero: IndexTensor = op.map(rhs.shape(), &(Expr::from(rhs).int_equal(0) ^ 1))?;
        Expr::from(&checked::<_, i32>(op, "rhs", &is_not_zero, Rule::NotZero)?).select(rhs, 1)
    } else {
        Expr::from(&checked::<_, i32>(op, "rhs", rhs, Rule::NotZero)?)
    };
    op.map(&op.broadcast("rhs", lhs.shape(), rhs.shape())?, &function(lhs.into(), divisor))
}

pub fn int_div<T: Element>(
    op: Operation,
    lhs: &TypedTensor<T>,
    rhs: &TypedTensor<T>,
) -> Result<TypedTensor<T>> {
    divided(op, lhs, rhs, |a, b| Expr::apply(Op::IntDiv, [a, b]))
}

pub fn remainder<T: Number>(
    op: Operation,
    lhs: &TypedTensor<T>,
    rhs: &TypedTensor<T>,
) -> Result<TypedTensor<T>> {
    if !T::DTYPE.is_integer() {
        return binary(op, Op::Remainder, lhs, rhs);
    }
    divided(op, lhs, rhs, |a, b| {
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

pub fn mul_add<T: Element>(op: Operation, inputs: [&TypedTensor<T>; 3]) -> Result<TypedTensor<T>> {
    let shape = op.broadcast("factor", inputs[0].shape(), inputs[1].shape())?;
    let shape = op.broadcast("addend", &shape, inputs[2].shape())?;
    op.map(&shape, &Expr::apply(Op::Fma, inputs.map(Expr::from)))
}

pub fn substitute<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    old: T,
    new: T,
) -> TypedTensor<T> {
    let [old, new] = [old, new].map(|value| Expr::from(&TypedTensor::scalar(value)));
    each(op, input, |x| Expr::apply(Op::Substitute, [x, old, new]))
}

pub fn compare<T: Scalar>(
    op: Operation,
    lhs: &TypedTensor<T>,
    rhs: &TypedTensor<T>,
    comparison: Comparison,
) -> Result<MaskTensor> {
    if T::DTYPE.is_complex() {
        let differs = match comparison {
            Comparison::Equal => 0,
            Comparison::NotEqual => 1,
            _ => return Err(op.unsupported::<T>("lhs", "real numbers, for an order")),
        };
        let [a, b] = [lhs, rhs].map(complex::Parts::of);
        let shape = op.broadcast("rhs", lhs.shape(), rhs.shape())?;
        return op.map(&shape, &((a.re.equal(b.re) & a.im.equal(b.im)) ^ differs));
    }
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
    complex::each_part(op, &shape, [on_true, on_false], |[yes, no]| {
        Expr::from(condition).select(yes, no)
    })
}

pub fn not(op: Operation, input: &MaskTensor) -> MaskTensor {
    each(op, input, |x| x ^ 1)
}
