//! Conversions between a lane's float and a shorter one, which lies in the lane's low half, or a code.

use super::{ROUNDER, two_to};
use crate::plan::arithmetic::{Arithmetic, Word};
use crate::plan::literal::{Literal, SIGN};

// The half-width format is `f16` in a 32-bit lane, and `f32` in a 64-bit one.
const HALF_INFINITY: Literal = Literal::bits(0x7c00, 0x7f80_0000);
const HALF_NAN: Literal = Literal::bits(0x7e00, 0x7fc0_0000);
const HALF_MAGNITUDE: Literal = Literal::bits(0x7fff, 0x7fff_ffff);
const HALF_LEAST_NORMAL_BITS: Literal = Literal::bits(0x400, 0x80_0000);
const HALF_LEAST_NORMAL: Literal = Literal::floats(1.0 / 16_384.0, two_to(-126));
const HALF_LEAST_SUBNORMAL: Literal = Literal::floats(1.0 / 16_777_216.0, two_to(-149));
/// The least magnitude that rounds to infinity.
const HALF_OVERFLOW: Literal = Literal::floats(65_520.0, two_to(128) - two_to(103));
/// Beside this number, the lane's float steps as a subnormal of the half format does.
const HALF_SUBNORMAL_GRID: Literal = Literal::floats(0.5, two_to(-149 + 52));
/// The difference between the two formats' exponent biases, in the lane's exponent field.
const REBIAS: Literal = Literal::bits((127 - 15) << 23, (1023 - 127) << 52);
const REBIAS_TWICE: Literal = Literal::bits((127 - 15) << 24, (1023 - 127) << 53);

/// How many more bits of mantissa the lane's float has.
const fn extra_bits<A: Arithmetic>() -> u32 {
    if Word::<A>::IS_WIDE { 52 - 23 } else { 23 - 10 }
}

/// Drops the low `count` bits, rounding ties to even.
#[inline(always)]
fn shortened<A: Arithmetic>(x: Word<A>, count: u32) -> Word<A> {
    x.int_add((1 << (count - 1)) - 1).int_add((x >> count) & 1) >> count
}

#[inline(always)]
pub fn to_half<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let a = x.abs();
    let subnormal = (a + HALF_SUBNORMAL_GRID).int_sub(HALF_SUBNORMAL_GRID);
    let normal = shortened(a.int_sub(REBIAS), extra_bits::<A>());
    let finite = a.less(HALF_LEAST_NORMAL).then(subnormal, normal);
    let sign = (x & SIGN) >> (Word::<A>::BITS / 2);
    x.equal(x).then(a.less(HALF_OVERFLOW).then(finite, HALF_INFINITY) | sign, HALF_NAN)
}

#[inline(always)]
pub fn from_half<A: Arithmetic>(half: Word<A>) -> Word<A> {
    let a = half & HALF_MAGNITUDE;
    let rebias = a.int_less(HALF_INFINITY).then(REBIAS, REBIAS_TWICE);
    let normal = (a << extra_bits::<A>()).int_add(rebias);
    let subnormal = a.to_float() * HALF_LEAST_SUBNORMAL;
    let sign = (half << (Word::<A>::BITS / 2)) & SIGN;
    a.int_less(HALF_LEAST_NORMAL_BITS).then(subnormal, normal) | sign
}

#[inline(always)]
pub fn to_bf16<A: Arithmetic>(x: Word<A>) -> Word<A> {
    x.equal(x).then(shortened(x, 16), 0x7fc0)
}

/// An integer that counts the whole numbers nearest to small `steps`, and orders as any others do.
#[inline(always)]
pub fn rounded_bits<A: Arithmetic>(steps: Word<A>) -> Word<A> {
    steps + ROUNDER
}

/// The code of [`rounded_bits`]. The other arguments are those of three codes, the last of them 0.
#[inline(always)]
pub fn held_code<A: Arithmetic>(
    bits: Word<A>,
    [least, most]: [Word<A>; 2],
    origin: Word<A>,
) -> Word<A> {
    bits.int_maximum(least).int_minimum(most).int_sub(origin)
}

/// `round(x / scale) + zero_point`, held to a byte. NaN gives the zero point.
#[inline(always)]
pub fn to_code<A: Arithmetic>(x: Word<A>, scale: Word<A>, zero_point: Word<A>) -> Word<A> {
    let steps = x / scale;
    let origin = x.constant(ROUNDER).int_sub(zero_point);
    let bits = rounded_bits(steps.equal(steps).then(steps, 0.0));
    held_code(bits, [origin, origin.int_add(255)], origin)
}
