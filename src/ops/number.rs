//! Elementwise algebra on numbers and masks.

use super::pointwise::unbroadcast;
use super::table::checked;
use super::{Expr, Operation, complex};
use crate::error::Result;
use crate::plan::{Literal, Op, Rule};
use crate::tensor::{Element, IndexTensor, MaskTensor, Number, Scalar, Shape, TypedTensor};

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

/// A map of integers or masks, for methods that return an error inside their result.
fn each<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    function: impl FnOnce(Expr) -> Expr,
) -> TypedTensor<T> {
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
    op.each(input, |x| Expr::apply(step, [x]), move |dy, x, y| unary_gradient(step, dy, x, y))
}

/// `dy` times the derivative of `y = step(x)`.
pub(super) fn unary_gradient(step: Op, dy: &Expr, x: &Expr, y: &Expr) -> Expr {
    match step {
        Op::Neg => -dy,
        Op::Abs => dy * x.sign(),
        Op::Floor | Op::Ceil | Op::Round | Op::Sign => 0.0.into(),
        Op::Sqrt => dy / (y * 2.0),
        Op::Rsqrt => dy * (y * y * y * -0.5),
        Op::Exp => dy * y,
        Op::Expm1 => dy * x.exp(),
        Op::Log => dy / x,
        Op::Log1p => dy / (x + 1.0),
        Op::Sin => dy * x.cos(),
        Op::Cos => -(dy * x.sin()),
        Op::Tanh => dy * (-y).fma(y, 1.0),
        Op::Erf => dy * ((-(x * x)).exp() * Literal::float(std::f64::consts::FRAC_2_SQRT_PI)),
        _ => unreachable!("no operation on floats is just {step:?}"),
    }
}

pub fn binary<T: Element>(
    op: Operation,
    step: Op,
    lhs: &TypedTensor<T>,
    rhs: &TypedTensor<T>,
) -> Result<TypedTensor<T>> {
    let shape = op.broadcast("rhs", lhs.shape(), rhs.shape())?;
    let gradients =
        move |dy: &Expr, operands: [&Expr; 2], y: &Expr| binary_gradients(step, dy, operands, y);
    op.pointwise(&shape, [lhs, rhs], |operands| Expr::apply(step, operands), gradients)
}

/// `dy` times each derivative of `y = step(a, b)`. Where there is none, it is PyTorch's choice.
fn binary_gradients(step: Op, dy: &Expr, [a, b]: [&Expr; 2], y: &Expr) -> [Expr; 2] {
    // Equal operands of a maximum or a minimum take half each.
    let unless = |loses: Expr| loses.select(0.0, a.equal(b).select(dy * 0.5, dy));
    match step {
        Op::Add => [dy.clone(), dy.clone()],
        Op::Sub => [dy.clone(), -dy],
        Op::Mul => [dy * b, dy * a],
        Op::Div => [dy / b, -(dy / b * y)],
        Op::Maximum => [unless(a.less(b)), unless(b.less(a))],
        Op::Minimum => [unless(b.less(a)), unless(a.less(b))],
        Op::Remainder => [dy.clone(), -(dy * ((a - y) / b).round())],
        Op::Pow => [
            b.equal(0.0).select(0.0, dy * (b * a.pow(b - 1.0))),
            (a.equal(0.0) & Expr::from(0.0).less_equal(b)).select(0.0, dy * (y * a.log())),
        ],
        _ => unreachable!("no operation on floats is just {step:?}"),
    }
}

pub fn sign<T: Scalar>(op: Operation, input: &TypedTensor<T>) -> TypedTensor<T> {
    if T::DTYPE.is_complex() {
        return TypedTensor::carrying(
            input.shape(),
            complex::in_f64(op, input.shape(), [input], |[z]| z.sign()),
        );
    }
    match T::DTYPE.is_integer() {
        true => each(op, input, |x| x.int_maximum(-1).int_minimum(1)),
        false => unary(op, Op::Sign, input),
    }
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
    let bounded = |[x, min, max]: [Expr; 3]| match T::DTYPE.is_integer() {
        true => x.int_maximum(min).int_minimum(max),
        false => Expr::apply(Op::Bound, [x, min, max]),
    };
    op.pointwise(input.shape(), [input, min, max], bounded, |dy, [x, min, max], _| {
        let is_within = min.less_equal(x) & x.less_equal(max);
        [is_within, x.less(min) & min.less_equal(max), max.less(x) | max.less(min)]
            .map(|is_taken| is_taken.select(dy, 0.0))
    })
}

pub fn mul_add<T: Element>(op: Operation, inputs: [&TypedTensor<T>; 3]) -> Result<TypedTensor<T>> {
    let shape = op.broadcast("factor", inputs[0].shape(), inputs[1].shape())?;
    let shape = op.broadcast("addend", &shape, inputs[2].shape())?;
    let value = |inputs| Expr::apply(Op::Fma, inputs);
    op.pointwise(&shape, inputs, value, |dy, [x, factor, _], _| [dy * factor, dy * x, dy.clone()])
}

pub fn substitute<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    old: T,
    new: T,
) -> TypedTensor<T> {
    let [old, new] = [old, new].map(TypedTensor::scalar);
    let value = |x| Expr::apply(Op::Substitute, [x, (&old).into(), (&new).into()]);
    let replaced = old.clone();
    op.each(input, value, move |dy, x, _| x.equal(&replaced).select(0.0, dy))
}

pub fn compare<T: Scalar>(
    op: Operation,
    lhs: &TypedTensor<T>,
    rhs: &TypedTensor<T>,
    comparison: Comparison,
) -> Result<MaskTensor> {
    let op = op.untracked();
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
    let output = complex::each_part(op, &shape, [on_true, on_false], |[yes, no]| {
        Expr::from(condition).select(yes, no)
    })?;
    let operands = [on_true, on_false];
    Ok(op.with_rule(output, &operands.map(|operand| Some(operand.storage())), |_| {
        let condition = condition.clone();
        let shapes = operands.map(|operand| Shape::from(operand.shape()));
        move |op, upstream, gradients| {
            let zero = &TypedTensor::zeros([])?;
            let part = |yes, no, shape| unbroadcast(op, &select(op, &condition, yes, no)?, shape);
            gradients.give(0, || part(upstream, zero, &shapes[0]))?;
            gradients.give(1, || part(zero, upstream, &shapes[1]))
        }
    }))
}

pub fn not(op: Operation, input: &MaskTensor) -> MaskTensor {
    each(op, input, |x| x ^ 1)
}
