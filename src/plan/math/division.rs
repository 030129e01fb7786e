//! Exact quotients and remainders, without a loop: a float estimates each quotient, and wrapping
//! integers give what is left.

use super::{MANTISSA, ROUNDER};
use crate::plan::arithmetic::{Arithmetic, SIGN, Word};

/// The quotient of two `i32`, towards zero. The divisor is not 0.
#[inline(always)]
pub fn int_quotient<A: Arithmetic>(a: Word<A>, b: Word<A>) -> Word<A> {
    let top = a.int_abs();
    let bottom = b.int_abs();
    // A little low, so that no estimate is too high. Two leave the quotient at most 1 short.
    let inverse = a.constant(1.0 - 1.0 / 2_097_152.0) / b.to_float().abs();
    let first = (top.to_float().abs() * inverse).truncate();
    let rest = top.int_sub(first.int_mul(bottom));
    let second = (rest.to_float().abs() * inverse).truncate();
    let rest = rest.int_sub(second.int_mul(bottom));
    let quotient = first.int_add(second).int_add(rest.unsigned_less(bottom).then(0, 1));
    (a ^ b).int_less(0).then(a.constant(0).int_sub(quotient), quotient)
}

/// A positive `x` as a 24-bit integer with its top bit set, and an exponent field that may be under 1.
#[inline(always)]
fn mantissa_and_field<A: Arithmetic>(x: Word<A>) -> (Word<A>, Word<A>) {
    let subnormal = x.int_less(MANTISSA + 1);
    let normal = subnormal.then(x.to_float(), x);
    (normal & MANTISSA | (MANTISSA + 1), (normal >> 23).int_sub(subnormal.then(149, 0)))
}

/// 2ⁿ as a float.
#[inline(always)]
fn two_to<A: Arithmetic>(n: Word<A>) -> Word<A> {
    n.int_add(127) << 23
}

/// A number within `modulus` of zero that is congruent to `a × b`, each under 2²⁵.
#[inline(always)]
fn product_modulo<A: Arithmetic>(
    [a, b]: [Word<A>; 2],
    modulus: Word<A>,
    inverse: Word<A>,
) -> Word<A> {
    let rough = (a.to_float() * b.to_float() * inverse).truncate();
    let rest = a.int_mul(b).int_sub(rough.int_mul(modulus));
    rest.int_sub(rest.to_float().fma(inverse, ROUNDER).int_sub(ROUNDER).int_mul(modulus))
}

/// C's `fmod`: exact, and of the dividend's sign.
#[inline(always)]
pub fn remainder<A: Arithmetic>(x: Word<A>, y: Word<A>) -> Word<A> {
    let a = x.abs();
    let b = y.abs();
    let (top, top_field) = mantissa_and_field(a);
    let (modulus, field) = mantissa_and_field(b);
    let gap = top_field.int_sub(field);
    let inverse = a.constant(1.0) / modulus.to_float();
    // Two to the power of the gap between the exponents, by squaring.
    let mut power = two_to(gap >> 4).truncate();
    for bit in [8, 4, 2, 1] {
        let doubled = (gap & bit).int_equal(0).then(power, power << 1);
        power = product_modulo([power, doubled], modulus, inverse);
    }
    let rest = product_modulo([top, power], modulus, inverse);
    let rest = rest.int_less(0).then(rest.int_add(modulus), rest).to_float();
    // It is scaled as an integer, which no processor flushes.
    let normal = rest.int_add(field.int_sub(150) << 23);
    let is_subnormal = (rest >> 23).int_add(field).int_less(151);
    let scaled = is_subnormal.then((rest * two_to(field.int_sub(1))).truncate(), normal);
    let magnitude = a.int_less(b).then(a, rest.int_equal(0).then(0, scaled));
    let defined = a.less(f32::INFINITY).then(b.int_equal(0).then(f32::NAN, magnitude), f32::NAN);
    y.equal(y).then(defined | (x & SIGN), f32::NAN)
}
