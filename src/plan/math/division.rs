//! Exact quotients and remainders, without a loop: a float estimates each quotient, and wrapping
//! integers give what is left.

use super::{LEAST_NORMAL, MANTISSA, ROUNDER};
use crate::plan::arithmetic::{Arithmetic, Word};
use crate::plan::literal::{Literal, SIGN};

/// A subnormal's bits, read as an integer, are its value times two to this power.
const SUBNORMAL_SCALE: Literal = Literal::bits(149, 1074);

/// The quotient of two integers, towards zero. The divisor is not 0.
#[inline(always)]
pub fn int_quotient<A: Arithmetic>(a: Word<A>, b: Word<A>) -> Word<A> {
    let top = a.int_abs();
    let bottom = b.int_abs();
    // A little low, so that no estimate is too high. Two leave the quotient at most 1 short.
    let inverse = a.constant(Literal::floats(1.0 - 1.0 / 2_097_152.0, 1.0 - super::two_to(-50)))
        / b.to_float().abs();
    let first = (top.to_float().abs() * inverse).truncate();
    let rest = top.int_sub(first.int_mul(bottom));
    let second = (rest.to_float().abs() * inverse).truncate();
    let rest = rest.int_sub(second.int_mul(bottom));
    let quotient = first.int_add(second).int_add(rest.unsigned_less(bottom).then(0, 1));
    (a ^ b).int_less(0).then(a.constant(0).int_sub(quotient), quotient)
}

/// A positive `x` as a 24-bit or 53-bit integer with its top bit set, and an exponent field that may be under 1.
#[inline(always)]
fn mantissa_and_field<A: Arithmetic>(x: Word<A>) -> (Word<A>, Word<A>) {
    let subnormal = x.int_less(LEAST_NORMAL);
    let normal = subnormal.then(x.to_float(), x);
    let field = normal.exponent_field().int_sub(subnormal.then(SUBNORMAL_SCALE, 0));
    (normal & MANTISSA | LEAST_NORMAL, field)
}

/// 2ⁿ as a float.
#[inline(always)]
fn two_to<A: Arithmetic>(n: Word<A>) -> Word<A> {
    n.int_add(Literal::bits(127, 1023)).as_exponent()
}

/// A number within `modulus` of zero that is congruent to `a × b`, each at most a bit longer
/// than a mantissa.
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
    // Two to the power of the gap between the exponents, by squaring unless it fits a mantissa as it is.
    let is_far = gap.constant(Literal::bits(23, 52)).int_less(gap).may_hold();
    let squarings = match (is_far, Word::<A>::IS_WIDE) {
        (false, _) => 0,
        (true, false) => 4,
        (true, true) => 6,
    };
    let mut power = two_to(gap >> squarings).truncate();
    for place in (0..squarings).rev() {
        let doubled = (gap & (1 << place)).int_equal(0).then(power, power << 1);
        power = product_modulo([power, doubled], modulus, inverse);
    }
    let rest = product_modulo([top, power], modulus, inverse);
    let rest = rest.int_less(0).then(rest.int_add(modulus), rest).to_float();
    // It is scaled as an integer, which no processor flushes.
    let normal = rest.int_add(field.int_sub(Literal::bits(150, 1075)).as_exponent());
    let is_subnormal = rest.exponent_field().int_add(field).int_less(Literal::bits(151, 1076));
    let scaled = is_subnormal.then((rest * two_to(field.int_sub(1))).truncate(), normal);
    let magnitude = a.int_less(b).then(a, rest.int_equal(0).then(0, scaled));
    let defined = a.less(f32::INFINITY).then(b.int_equal(0).then(f32::NAN, magnitude), f32::NAN);
    y.equal(y).then(defined | (x & SIGN), f32::NAN)
}
