//! Elementwise operators of two or more operands.

use samebits::Activation;

use super::{Call, axis};
use crate::data_type::DataType::{Float64, Int64};
use crate::error::{Result, require};
use crate::term::Term;

/// Inputs 0 and 1. Before opset 7 the second could be aligned with any axis of the first.
pub fn operands<'a>(call: &Call<'a>) -> Result<[Term<'a>; 2]> {
    let rank = call.rank(0)?;
    let mut trailing = 0;
    if call.opset < 7 {
        call.attributes.have_no_effect(&["broadcast"]);
        if let Some(&number) = call.attributes.int("axis")? {
            trailing = (rank - axis(number, rank)?).saturating_sub(call.rank(1)?);
        }
    }
    Ok([
        call.term(0),
        if trailing == 0 { call.term(1) } else { call.term(1).with_trailing(trailing) },
    ])
}

pub fn of_two<'a>(
    call: &Call<'a>,
    function: fn(Term<'a>, Term<'a>) -> Term<'a>,
) -> Result<Term<'a>> {
    operands(call).map(|[lhs, rhs]| function(lhs, rhs))
}

/// Combines all the inputs, from left to right.
pub fn of_all<'a>(
    call: &Call<'a>,
    function: fn(Term<'a>, Term<'a>) -> Term<'a>,
) -> Result<Term<'a>> {
    Ok(call.all_terms().into_iter().reduce(function).expect("there is at least one"))
}

pub fn modulo<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    of_two(
        call,
        if call.attributes.flag("fmod", false)? { |a, b| a % b } else { |a, b| a.modulo(b) },
    )
}

/// Exponentiation by squaring. A negative exponent's result is truncated towards zero.
fn integer_power<'a>(base: Term<'a>, exponent: Term<'a>, bits: usize) -> Term<'a> {
    let mut result = base.terms.number(1.0, base.data_type());
    let mut square = base;
    for bit in 0..bits {
        result = (exponent & (1_i64 << bit)).equal(0).select(result, result * square);
        square = square * square;
    }
    (exponent.less(0) & base.abs().not_equal(1)).select(0, result)
}

pub fn pow<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let [base, exponent] = operands(call)?;
    let data_type = base.data_type();
    let x = if data_type.is_float() || exponent.data_type().is_integer() {
        base
    } else {
        base.cast(Int64)
    };
    let power = match exponent.array()?.as_number() {
        Some(2.0) => x * x,
        Some(3.0) => x * x * x,
        _ if data_type.is_float() && (exponent.data_type() != Float64 || data_type == Float64) => {
            x.pow(exponent.cast(data_type))
        }
        _ if data_type.is_float() => x.cast(Float64).pow(exponent),
        _ if exponent.data_type().is_integer() => {
            integer_power(x, exponent, exponent.data_type().bits())
        }
        // A whole exponent keeps every digit.
        _ => {
            let is_whole = exponent.equal(exponent.round()) & exponent.abs().less(64.0);
            is_whole.select(
                integer_power(x, exponent.cast(Int64), 6),
                x.cast(Float64).pow(exponent.cast(Float64)).cast(Int64),
            )
        }
    };
    let rank = exponent.shape()?.len();
    Ok(power.cast(data_type).map(|_, power| power.with_rank(power.rank().max(rank))))
}

pub fn clip<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let x = call.term(0);
    let bound = |index, name| -> Result<_> {
        Ok(match call.optional_term(index) {
            Some(bound) => Some(bound.reshape(&[])),
            None if call.opset < 11 => call
                .attributes
                .float(name)?
                .map(|&bound| call.terms.number(bound.into(), x.data_type())),
            None => None,
        })
    };
    Ok(match (bound(1, "min")?, bound(2, "max")?) {
        (Some(min), Some(max)) => match (min.array()?.as_number(), max.array()?.as_number()) {
            (Some(0.0), Some(6.0)) if x.data_type().is_float() => x.activate(Activation::Relu6),
            _ => x.clamp(min, max),
        },
        (Some(min), None) => x.max(min),
        (None, Some(max)) => x.min(max),
        (None, None) => x,
    })
}

pub fn bit_shift<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    require!(call.attributes.text("direction")?.is_some(), "the attribute `direction` is missing");
    let is_left = call.attributes.choice("direction", &[("LEFT", true), ("RIGHT", false)])?;
    let data_type = call.term(0).data_type();
    require!(data_type.is_integer(), "expected integers, found {data_type}");
    let bits = data_type.bits() as i64;
    let x = call.term(0).cast(Int64);
    let amount = call.term(1).cast(Int64);
    let amount = amount.less(0).select(bits, amount.min(bits));
    let by_amount = |entry: fn(usize) -> i64| call.terms.table(&[65], Int64, entry).take(0, amount);
    if is_left {
        return Ok((x * by_amount(|amount| 1_i64.unbounded_shl(amount as u32))).cast(data_type));
    }
    // Once the low bits are gone, a quotient is exact. A shift by 63 or more leaves only the sign.
    let power = by_amount(|amount| 1 << amount.min(62));
    let signed = amount.greater(62).select(x.sign().min(0), (x & -power) / power);
    let kept = if data_type.is_unsigned() {
        signed & by_amount(|amount| u64::MAX.unbounded_shr(amount as u32) as i64)
    } else {
        signed
    };
    Ok(kept.cast(data_type))
}

pub fn is_inf<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let detected = |name, infinity| -> Result<_> {
        // Nothing equals NaN.
        Ok(call.term(0).equal(if call.attributes.flag(name, true)? { infinity } else { f64::NAN }))
    };
    Ok(detected("detect_negative", f64::NEG_INFINITY)?
        | detected("detect_positive", f64::INFINITY)?)
}
