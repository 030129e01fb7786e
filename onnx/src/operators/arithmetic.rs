//! Elementwise arithmetic on floats, on integers, and on the host's 64-bit constants.

use samebits::{
    Backend, Comparison, IndexTensor, KernelError, Number, Tensor, TensorOps, TypedTensor,
};

use super::cast::converted;
use super::{Call, integers};
use crate::array::{Array, Data, with_common_layout};
use crate::data_type::DataType;
use crate::error::{Result, invalid};

type Kernel<T> =
    fn(&dyn Backend, &TypedTensor<T>, &TypedTensor<T>) -> Result<TypedTensor<T>, KernelError>;

/// A binary operator, for each way in which numbers are held.
pub struct Arithmetic {
    float: Kernel<f32>,
    int: Kernel<i32>,
    long: fn(i64, i64) -> Option<i64>,
    may_overflow: bool,
}

#[rustfmt::skip]
mod table {
    use super::*;

    pub const ADD: Arithmetic = Arithmetic::new(|backend, a, b| backend.add(a, b), |backend, a, b| backend.int_add(a, b), i64::checked_add);
    pub const SUB: Arithmetic = Arithmetic::new(|backend, a, b| backend.sub(a, b), |backend, a, b| backend.int_sub(a, b), i64::checked_sub);
    pub const MUL: Arithmetic = Arithmetic::new(|backend, a, b| backend.mul(a, b), |backend, a, b| backend.int_mul(a, b), i64::checked_mul);
    pub const DIV: Arithmetic = Arithmetic::new(|backend, a, b| backend.div(a, b), |backend, a, b| backend.int_div(a, b), i64::checked_div);
    pub const POW: Arithmetic = Arithmetic::new(|backend, a, b| backend.pow(a, b), int_power, long_power);
    pub const MAX: Arithmetic = Arithmetic::without_overflow(|backend, a, b| backend.maximum(a, b), |backend, a, b| backend.maximum(a, b), |a, b| Some(a.max(b)));
    pub const MIN: Arithmetic = Arithmetic::without_overflow(|backend, a, b| backend.minimum(a, b), |backend, a, b| backend.minimum(a, b), |a, b| Some(a.min(b)));
    pub const FMOD: Arithmetic = Arithmetic::without_overflow(|backend, a, b| backend.remainder(a, b), |backend, a, b| backend.remainder(a, b), i64::checked_rem);
    pub const MOD: Arithmetic = Arithmetic::without_overflow(float_modulo, int_modulo, long_modulo);
}
pub use table::*;

impl Arithmetic {
    const fn new(float: Kernel<f32>, int: Kernel<i32>, long: fn(i64, i64) -> Option<i64>) -> Self {
        Self { float, int, long, may_overflow: true }
    }

    const fn without_overflow(
        float: Kernel<f32>,
        int: Kernel<i32>,
        long: fn(i64, i64) -> Option<i64>,
    ) -> Self {
        Self { float, int, long, may_overflow: false }
    }

    pub fn of_two(&self, call: &Call) -> Result<Array> {
        self.apply(call, call.input(0)?, call.input(1)?)
    }

    /// Combines all the inputs, from left to right.
    pub fn of_all(&self, call: &Call) -> Result<Array> {
        let inputs = call.all_inputs()?;
        inputs[1..]
            .iter()
            .try_fold(inputs[0].clone(), |result, input| self.apply(call, &result, input))
    }

    /// The result has the type of `lhs`.
    pub fn apply(&self, call: &Call, lhs: &Array, rhs: &Array) -> Result<Array> {
        if call.computes_in_i64(lhs) {
            let (shape, pairs) = integers::pairs(lhs, rhs)?;
            let results = pairs.map(|(a, b)| self.on_host(a, b, lhs.data_type));
            return Ok(Array::from_longs(&shape, results.collect::<Result<_>>()?)?
                .with_type(lhs.data_type));
        }
        let backend = call.backend;
        let both = with_common_layout(call.backend, &[lhs, rhs])?;
        if let Data::Float(lhs) = &both[0].data {
            return Ok(both[0].with_data((self.float)(backend, lhs, &both[1].floats()?)?));
        }
        let a = both[0].ints()?;
        let b = both[1].ints()?;
        let mut result = (self.int)(backend, &a, &b)?;
        if self.may_overflow {
            result = call.handle_overflow(result, lhs.data_type, || {
                Ok((self.float)(backend, &backend.cast(&a), &backend.cast(&b))?)
            })?;
        }
        Ok(both[0].with_data(result))
    }

    pub fn on_host(&self, a: i64, b: i64, data_type: DataType) -> Result<i64> {
        let result = (self.long)(a, b).map(|result| data_type.wrap(result));
        let result = result.filter(|&result| result >= 0 || !data_type.is_unsigned());
        result.ok_or_else(|| {
            invalid!("{a} and {b} give a result that is undefined or does not fit int64")
        })
    }
}

/// Whether a remainder and its divisor have opposite signs.
fn signs_differ<T: Number + Default>(
    backend: &dyn Backend,
    remainder: &TypedTensor<T>,
    divisor: &TypedTensor<T>,
) -> Result<samebits::MaskTensor, KernelError> {
    let is = |values, comparison| {
        backend.compare(values, &TypedTensor::scalar(T::default()), comparison)
    };
    backend.select(
        &is(divisor, Comparison::Less)?,
        &is(remainder, Comparison::Greater)?,
        &is(remainder, Comparison::Less)?,
    )
}

fn float_modulo(backend: &dyn Backend, a: &Tensor, b: &Tensor) -> Result<Tensor, KernelError> {
    let remainder = backend.remainder(a, b)?;
    // A zero takes the divisor's sign too.
    let magnitude = backend.abs(&backend.select(
        &signs_differ(backend, &remainder, b)?,
        &backend.add(&remainder, b)?,
        &remainder,
    )?);
    backend.mul(&magnitude, &backend.sign(b))
}

fn int_modulo(
    backend: &dyn Backend,
    a: &IndexTensor,
    b: &IndexTensor,
) -> Result<IndexTensor, KernelError> {
    let remainder = backend.remainder(a, b)?;
    backend.select(
        &signs_differ(backend, &remainder, b)?,
        &backend.int_add(&remainder, b)?,
        &remainder,
    )
}

fn long_modulo(a: i64, b: i64) -> Option<i64> {
    let remainder = a.checked_rem(b)?;
    Some(if remainder != 0 && (remainder < 0) != (b < 0) { remainder + b } else { remainder })
}

/// Exponentiation by squaring. A negative exponent's result is truncated towards zero.
fn int_power(
    backend: &dyn Backend,
    base: &IndexTensor,
    exponent: &IndexTensor,
) -> Result<IndexTensor, KernelError> {
    let [zero, one, two] = &[0, 1, 2].map(IndexTensor::scalar);
    let mut result = one.clone();
    let mut square = base.clone();
    let mut rest = exponent.clone();
    for _ in 0..32 {
        let half = backend.int_div(&rest, two)?;
        let is_odd =
            backend.compare(&backend.int_add(&half, &half)?, &rest, Comparison::NotEqual)?;
        result = backend.select(&is_odd, &backend.int_mul(&result, &square)?, &result)?;
        square = backend.int_mul(&square, &square)?;
        rest = half;
    }
    let shrinks = backend.compare(&backend.abs(base), one, Comparison::NotEqual)?;
    backend.select(
        &backend.logical_and(&shrinks, &backend.compare(exponent, zero, Comparison::Less)?)?,
        zero,
        &result,
    )
}

fn long_power(base: i64, exponent: i64) -> Option<i64> {
    match (base, exponent) {
        (-1 | 1, _) => Some(if exponent % 2 == 0 { 1 } else { base }),
        (0, ..0) => None,
        (_, ..0) => Some(0),
        _ => base.checked_pow(exponent.try_into().ok()?),
    }
}

pub fn modulo(call: &Call) -> Result<Array> {
    if call.attributes.flag("fmod", false)? { FMOD } else { MOD }.of_two(call)
}

pub fn pow(call: &Call) -> Result<Array> {
    let base = call.input(0)?;
    let exponent = call.input(1)?;
    if base.data_type.is_integer() && exponent.data_type.is_integer() {
        return POW.of_two(call);
    }
    let x = &converted(call, base, DataType::Float32)?;
    let power = match exponent.as_number() {
        Some(2.0) => MUL.apply(call, x, x)?,
        Some(3.0) => MUL.apply(call, &MUL.apply(call, x, x)?, x)?,
        _ => POW.apply(call, x, &converted(call, exponent, DataType::Float32)?)?,
    };
    let power = power.with_rank(power.rank().max(exponent.rank()))?;
    if base.data_type.is_float() {
        Ok(power.with_type(base.data_type))
    } else {
        converted(call, &power, base.data_type)
    }
}

/// An integer of the type of `like`.
pub fn integer(value: i64, like: &Array) -> Result<Array> {
    Ok(Array::from_longs(&[], vec![value])?.with_type(like.data_type).constant())
}

pub fn neg(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    match &x.data {
        Data::Float(values) => Ok(x.with_data(call.backend.neg(values))),
        _ => SUB.apply(call, &integer(0, x)?, x),
    }
}

pub fn abs(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    match &x.data {
        Data::Float(values) => Ok(x.with_data(call.backend.abs(values))),
        _ => MUL.apply(call, x, &sign(call)?),
    }
}

pub fn sign(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    match &x.data {
        Data::Float(values) => Ok(x.with_data(call.backend.sign(values))),
        _ => MIN.apply(call, &MAX.apply(call, x, &integer(-1, x)?)?, &integer(1, x)?),
    }
}

pub fn clip(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let x = call.input(0)?;
    let bound = |index| call.optional(index).map(|bound| bound.reshaped(backend, &[])).transpose();
    match (&x.data, bound(1)?, bound(2)?) {
        (Data::Float(values), Some(min), Some(max)) => {
            Ok(x.with_data(match (min.as_number(), max.as_number()) {
                (Some(0.0), Some(6.0)) => backend.relu6(values),
                _ => backend.clamp(values, &min.floats()?, &max.floats()?)?,
            }))
        }
        (_, min, max) => {
            let raised = min.map_or_else(|| Ok(x.clone()), |min| MAX.apply(call, x, &min))?;
            max.map_or_else(|| Ok(raised.clone()), |max| MIN.apply(call, &raised, &max))
        }
    }
}
