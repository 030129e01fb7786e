//! Changing the element type.

use super::complex::parts::{Parts, joined};
use super::operation::{Gradients, has_rules};
use super::{Expr, Operation};
use crate::error::Result;
use crate::plan::{Literal, Op, two_to};
use crate::tensor::{DType, Element, Tensor, TypedTensor};

pub fn cast<T: Element, U: Element>(op: Operation, input: &TypedTensor<T>) -> TypedTensor<U> {
    TypedTensor::carrying(input.shape(), try_cast(op, input))
}

pub fn bitcast<T: Element, U: Element>(
    op: Operation,
    input: &TypedTensor<T>,
) -> Result<TypedTensor<U>> {
    // Not every byte is a `bool`.
    let fits = T::WIDTH == U::WIDTH && (U::DTYPE != DType::Bool || T::DTYPE == DType::Bool);
    let expected = format_args!("elements whose bits can be read as {}", U::DTYPE.name());
    op.require(fits, "input", expected, T::DTYPE.name())?;
    input.storage().check()?;
    let storage = match T::DTYPE != U::DTYPE && op.is_tracking(&[Some(input.storage())]) {
        true => op.without_rule(input.storage()),
        false => input.storage().clone(),
    };
    Ok(TypedTensor::from_storage(input.shape(), storage))
}

pub(super) fn try_cast<T: Element, U: Element>(
    op: Operation,
    input: &TypedTensor<T>,
) -> Result<TypedTensor<U>> {
    let shape = input.shape();
    if T::DTYPE == U::DTYPE {
        input.storage().check()?;
        return Ok(TypedTensor::from_storage(shape, input.storage().clone()));
    }
    let is_whole = |dtype: DType| dtype.is_integer() || dtype == DType::Bool;
    if is_whole(U::DTYPE) && !is_whole(T::DTYPE) {
        return converted(op.untracked(), input);
    }
    let output = converted(op, input)?;
    let inputs = &[Some(input.storage())];
    if is_whole(T::DTYPE) || !op.is_tracking(inputs) {
        return Ok(output);
    }
    let storage = match const { has_rules::<U>() } {
        true => op.ruled(output.storage(), shape, inputs, cast_back::<T, U>),
        false => op.ruled(output.storage(), shape, inputs, cast_back::<T, f32>),
    };
    Ok(TypedTensor::from_storage(shape, storage))
}

/// The rule of a cast from `T`. The gradient of a 16-bit float stays in `f32`.
fn cast_back<T: Element, G: Element>(
    op: Operation,
    upstream: &TypedTensor<G>,
    gradients: &mut Gradients,
) -> Result<()> {
    match const { has_rules::<T>() } {
        true => gradients.give(0, || try_cast::<G, T>(op, upstream)),
        false => gradients.give(0, || try_cast::<G, f32>(op, upstream)),
    }
}

/// For two different types.
fn converted<T: Element, U: Element>(
    op: Operation,
    input: &TypedTensor<T>,
) -> Result<TypedTensor<U>> {
    let shape = input.shape();
    match (T::DTYPE.is_complex(), U::DTYPE.is_complex()) {
        (false, false) => real::<T, U>(op, shape, input.into()),
        (true, true) => try_cast(op, &input.parts()).map(|parts| TypedTensor::from_parts(&parts)),
        (false, true) => joined(op, &try_cast(op, input)?, &TypedTensor::zeros([])?),
        (true, false) if U::DTYPE == DType::Bool => {
            let Parts { re, im } = Parts::of(input);
            op.map(shape, &((re.equal(0.0) & im.equal(0.0)) ^ 1))
        }
        (true, false) => real::<T::Part, U>(op, shape, Parts::of(input).re),
    }
}

/// `x`, which is of the real type `T`, as the real type `U`.
fn real<T: Element, U: Element>(op: Operation, shape: &[usize], x: Expr) -> Result<TypedTensor<U>> {
    let is_16_bits = |dtype| matches!(dtype, DType::F16 | DType::Bf16);
    match (T::DTYPE, U::DTYPE) {
        (from, to) if from == to => op.map(shape, &x),
        _ if !T::WIDTH.is_wide() && !U::WIDTH.is_wide() => {
            op.map(shape, &on_32_bits(T::DTYPE, U::DTYPE, x))
        }
        (from, to) if is_16_bits(from) || is_16_bits(to) => {
            let single: Tensor = real::<T, f32>(op, shape, x)?;
            real::<f32, U>(op, shape, (&single).into())
        }
        (from, to) => op.map(shape, &on_64_bits(from, to, x)),
    }
}

fn on_32_bits(from: DType, to: DType, x: Expr) -> Expr {
    let float = match from {
        DType::F32 => x.clone(),
        DType::F16 => Expr::apply(Op::FromHalf, [x.clone()]),
        DType::Bf16 => x.int_mul(1 << 16),
        _ => x.to_float(),
    };
    match to {
        DType::F16 => Expr::apply(Op::ToHalf, [float]),
        DType::Bf16 => Expr::apply(Op::ToBf16, [float]),
        DType::I32 | DType::U8 if from.is_integer() || from == DType::Bool => x,
        DType::I32 => float.to_int(),
        DType::U8 => float.clamp(0.0, 255.0).to_int(),
        DType::Bool => float.equal(0.0) ^ 1,
        _ => float,
    }
}

fn on_64_bits(from: DType, to: DType, x: Expr) -> Expr {
    let to_f32 = |x| Expr::apply(Op::ToHalf, [x]);
    if from.is_integer() || from == DType::Bool {
        let sign = Literal::integer(1 << 31);
        let whole = if from == DType::I32 { (x ^ sign).int_sub(sign) } else { x };
        return match to {
            DType::F64 => whole.to_float(),
            DType::F32 => to_f32(rounded_to_odd(&whole)),
            DType::Bool => whole.int_equal(0) ^ 1,
            _ => whole,
        };
    }
    let float = if from == DType::F32 { Expr::apply(Op::FromHalf, [x]) } else { x };
    match to {
        DType::F32 => to_f32(float),
        DType::I64 => float.to_int(),
        DType::I32 => {
            float.clamp(Literal::float(i32::MIN.into()), Literal::float(i32::MAX.into())).to_int()
        }
        DType::U8 => float.clamp(0.0, 255.0).to_int(),
        DType::Bool => float.equal(0.0) ^ 1,
        _ => float,
    }
}

/// An `f64` that rounds to the `f32` nearest to an `i64`. The nearest `f64` could be a tie that the
/// integer is not, so the bits that do not fit are gathered into the last that does.
fn rounded_to_odd(whole: &Expr) -> Expr {
    let nearest = whole.to_float();
    let sticky = ((whole & 0x7ff).int_add(0x7ff) | whole) & !0x7ff;
    nearest.abs().less(Literal::float(two_to(53))).select(&nearest, sticky.to_float())
}
