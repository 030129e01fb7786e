//! Elementwise functions as values, for tensors of any [`Scalar`] type.

use super::complex::{self, Parts};
use super::pointwise::unbroadcast;
use super::{Expr, Operation, number};
use crate::error::Result;
use crate::plan::Op;
use crate::tensor::{Element, Scalar, TypedTensor};

macro_rules! functions {
    ($(#[$outer:meta])* $type:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$outer])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$doc])* $variant,)*
        }

        impl $type {
            /// What errors and pipeline steps call it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

functions! {
    /// A function for [`unary`](crate::TensorOps::unary). Unless it says otherwise, it is for floats and
    /// complex numbers.
    UnaryOp {
        /// `-x`, also for integers.
        Neg = "neg",
        /// Down to a whole number. For floats and integers.
        Floor = "floor",
        /// Up to a whole number. For floats and integers.
        Ceil = "ceil",
        /// To the nearest whole number, ties to even. For floats and integers.
        Round = "round",
        /// The principal square root.
        Sqrt = "sqrt",
        /// `1 / sqrt(x)`
        Rsqrt = "rsqrt",
        /// eˣ
        Exp = "exp",
        /// eˣ - 1
        Expm1 = "expm1",
        /// The principal natural logarithm.
        Log = "log",
        /// `log(1 + x)`
        Log1p = "log1p",
        /// The sine.
        Sin = "sin",
        /// The cosine.
        Cos = "cos",
        /// The hyperbolic tangent.
        Tanh = "tanh",
    }
}

functions! {
    /// A function for [`binary`](crate::TensorOps::binary). Integers wrap.
    BinaryOp {
        /// `lhs + rhs`
        Add = "add",
        /// `lhs - rhs`
        Sub = "sub",
        /// `lhs * rhs`
        Mul = "mul",
        /// `lhs / rhs`. An integer quotient is cut towards zero, and a divisor of 0 is an error.
        Div = "div",
        /// The principal power, for floats and complex numbers.
        Pow = "pow",
        /// `lhs & rhs`, for integers.
        And = "bitwise_and",
        /// `lhs | rhs`, for integers.
        Or = "bitwise_or",
        /// `lhs ^ rhs`, for integers.
        Xor = "bitwise_xor",
    }
}

const INEXACT: &str = "floats or complex numbers";

pub fn unary<T: Scalar>(
    op: Operation,
    function: UnaryOp,
    input: &TypedTensor<T>,
) -> Result<TypedTensor<T>> {
    type OfComplex = Option<fn(&Parts) -> Parts>;
    let (step, of_complex): (Op, OfComplex) = match function {
        UnaryOp::Neg => (Op::Neg, None),
        UnaryOp::Floor => (Op::Floor, None),
        UnaryOp::Ceil => (Op::Ceil, None),
        UnaryOp::Round => (Op::Round, None),
        UnaryOp::Sqrt => (Op::Sqrt, Some(Parts::sqrt)),
        UnaryOp::Rsqrt => (Op::Rsqrt, Some(Parts::rsqrt)),
        UnaryOp::Exp => (Op::Exp, Some(Parts::exp)),
        UnaryOp::Expm1 => (Op::Expm1, Some(Parts::expm1)),
        UnaryOp::Log => (Op::Log, Some(Parts::log)),
        UnaryOp::Log1p => (Op::Log1p, Some(Parts::log1p)),
        UnaryOp::Sin => (Op::Sin, Some(Parts::sin)),
        UnaryOp::Cos => (Op::Cos, Some(Parts::cos)),
        UnaryOp::Tanh => (Op::Tanh, Some(Parts::tanh)),
    };
    let shape = input.shape();
    if T::DTYPE.is_integer() {
        return match step {
            Op::Neg => op.map(shape, &Expr::from(0).int_sub(input)),
            Op::Floor | Op::Ceil | Op::Round => input.reshape(shape),
            _ => Err(op.unsupported::<T>("input", INEXACT)),
        };
    }
    if !T::DTYPE.is_complex() {
        let gradient =
            move |dy: &Expr, [x]: [&Expr; 1], y: &Expr| [number::unary_gradient(step, dy, x, y)];
        return op.pointwise(shape, [input], |x| Expr::apply(step, x), gradient);
    }
    let output = match of_complex {
        Some(function) => complex::in_f64(op, shape, [input], |[z]| function(&z))?,
        None if step == Op::Neg => on_parts(op, step, shape, [input])?,
        None => return Err(op.unsupported::<T>("input", "real numbers")),
    };
    Ok(match function {
        UnaryOp::Neg => op.with_gradient(output, input, |_| |op, dy| unary(op, UnaryOp::Neg, dy)),
        UnaryOp::Exp => op.with_gradient(output, input, |y| {
            move |op, dy| binary(op, BinaryOp::Mul, dy, &complex::conj(op, &y))
        }),
        _ => output,
    })
}

pub fn binary<T: Scalar>(
    op: Operation,
    function: BinaryOp,
    lhs: &TypedTensor<T>,
    rhs: &TypedTensor<T>,
) -> Result<TypedTensor<T>> {
    if T::DTYPE.is_integer() {
        return match function {
            BinaryOp::Add => number::binary(op, Op::IntAdd, lhs, rhs),
            BinaryOp::Sub => number::binary(op, Op::IntSub, lhs, rhs),
            BinaryOp::Mul => number::binary(op, Op::IntMul, lhs, rhs),
            BinaryOp::Div => number::int_div(op, lhs, rhs),
            BinaryOp::Pow => Err(op.unsupported::<T>("lhs", INEXACT)),
            BinaryOp::And => number::binary(op, Op::And, lhs, rhs),
            BinaryOp::Or => number::binary(op, Op::Or, lhs, rhs),
            BinaryOp::Xor => number::binary(op, Op::Xor, lhs, rhs),
        };
    }
    let step = match function {
        BinaryOp::Add => Op::Add,
        BinaryOp::Sub => Op::Sub,
        BinaryOp::Mul => Op::Mul,
        BinaryOp::Div => Op::Div,
        BinaryOp::Pow => Op::Pow,
        BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => {
            return Err(op.unsupported::<T>("lhs", "integers"));
        }
    };
    if !T::DTYPE.is_complex() {
        return number::binary(op, step, lhs, rhs);
    }
    let shape = &op.broadcast("rhs", lhs.shape(), rhs.shape())?;
    let output = match function {
        BinaryOp::Mul => Parts::of(lhs).times(&Parts::of(rhs)).store(op, shape)?,
        BinaryOp::Div => complex::in_f64(op, shape, [lhs, rhs], |[a, b]| a.over(&b))?,
        BinaryOp::Pow => return complex::in_f64(op, shape, [lhs, rhs], |[a, b]| a.pow(&b)),
        _ => on_parts(op, step, shape, [lhs, rhs])?,
    };
    Ok(op.with_rule(output, &[Some(lhs.storage()), Some(rhs.storage())], |output| {
        let operands = [lhs.clone(), rhs.clone()];
        move |op, upstream, gradients| {
            (0..2).try_for_each(|side| {
                gradients.give(side, || {
                    let each = complex_gradient(op, function, side, upstream, &operands, &output)?;
                    unbroadcast(op, &each, operands[side].shape())
                })
            })
        }
    }))
}

/// `dy` times the conjugate of the derivative for one operand, as in PyTorch.
fn complex_gradient<T: Scalar>(
    op: Operation,
    function: BinaryOp,
    side: usize,
    dy: &TypedTensor<T>,
    operands: &[TypedTensor<T>; 2],
    output: &TypedTensor<T>,
) -> Result<TypedTensor<T>> {
    let by_conj =
        |function, dy: &TypedTensor<T>, z| binary(op, function, dy, &complex::conj(op, z));
    match (function, side) {
        (BinaryOp::Sub, 1) => unary(op, UnaryOp::Neg, dy),
        (BinaryOp::Mul, _) | (BinaryOp::Div, 0) => by_conj(function, dy, &operands[1 - side]),
        (BinaryOp::Div, _) => {
            let for_lhs = by_conj(function, dy, &operands[1])?;
            unary(op, UnaryOp::Neg, &by_conj(BinaryOp::Mul, &for_lhs, output)?)
        }
        _ => Ok(dy.clone()),
    }
}

/// A step that treats both parts of a complex number alike, in one pass over them all.
fn on_parts<T: Element, const N: usize>(
    op: Operation,
    step: Op,
    shape: &[usize],
    inputs: [&TypedTensor<T>; N],
) -> Result<TypedTensor<T>> {
    let parts = Expr::apply(step, inputs.map(|input| Expr::from(&input.parts())));
    Ok(TypedTensor::from_parts(&op.map(&[shape, &[2]].concat(), &parts)?))
}
