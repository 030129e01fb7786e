//! The elementary functions, each defined once for every processor, and for both `f32` and `f64`.
//!
//! A [`Literal`] gives a constant for each format. Polynomials have their lowest power first. Those whose
//! coefficients are written out are minimax fits, and the rest are Taylor's. Changing a digit here changes
//! users' digests.

pub mod activations;
pub mod conversions;
pub mod division;
pub mod exponential;
pub mod power;
pub mod trigonometry;

use super::arithmetic::{Arithmetic, IntoWord, Word};
use super::literal::{Literal, SIGN};

/// From here on every float is a whole number.
const WHOLE: Literal = Literal::floats(8_388_608.0, 4_503_599_627_370_496.0);
/// Adding this rounds a small number to a whole one, and leaves that in the low bits.
const ROUNDER: Literal = Literal::floats(12_582_912.0, 6_755_399_441_055_744.0);
const MANTISSA: Literal = Literal::bits((1 << 23) - 1, (1 << 52) - 1);
/// Its bits are also a mantissa's implicit one.
const LEAST_NORMAL: Literal = Literal::floats(f32::MIN_POSITIVE, f64::MIN_POSITIVE);
/// Below 2⁻²⁵ or 2⁻⁵⁴, x² is lost beside x.
const NEGLIGIBLE: Literal = Literal::floats(1.0 / 33_554_432.0, two_to(-54));

/// 2ⁿ, for an `n` that gives a normal number.
pub const fn two_to(n: i32) -> f64 {
    f64::from_bits(((n + 1023) as u64) << 52)
}

#[inline(always)]
pub fn polynomial<A: Arithmetic, const N: usize>(
    x: Word<A>,
    coefficients: [impl IntoWord<A>; N],
) -> Word<A> {
    let mut sum = x.constant(coefficients[N - 1]);
    for index in (0..N - 1).rev() {
        sum = sum.fma(x, coefficients[index]);
    }
    sum
}

/// The polynomial for the lane's format.
#[inline(always)]
fn series<A: Arithmetic, const N: usize, const M: usize>(
    x: Word<A>,
    narrow: [f32; N],
    wide: [f64; M],
) -> Word<A> {
    if Word::<A>::IS_WIDE { wide_polynomial(x, wide) } else { polynomial(x, narrow) }
}

#[inline(always)]
fn wide_polynomial<A: Arithmetic, const N: usize>(x: Word<A>, coefficients: [f64; N]) -> Word<A> {
    Word(x.0.horner(&coefficients))
}

/// `1 / first!`, `1 / (first + step)!` and so on, with alternating signs if `step` is 2.
const fn taylor<const N: usize>(first: u64, step: u64) -> [f64; N] {
    let mut coefficients = [0.0; N];
    let mut factorial = 1;
    let mut power = 0;
    let mut index = 0;
    while index < N {
        while power < first + step * index as u64 {
            power += 1;
            factorial *= power;
        }
        let is_negative = step == 2 && power % 4 >= 2;
        coefficients[index] = if is_negative { -1.0 } else { 1.0 } / factorial as f64;
        index += 1;
    }
    coefficients
}

/// An integer that orders as `x` does, with both zeros at 0 and NaN above everything.
#[inline(always)]
pub fn rank<A: Arithmetic>(x: Word<A>) -> Word<A> {
    x.equal(x).then(x.int_less(0).then(x.constant(SIGN).int_sub(x), x), !SIGN)
}

#[inline(always)]
pub fn floor<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let truncated = x.truncate().to_float() | (x & SIGN);
    let floor = truncated.greater(x).then(truncated - 1.0, truncated);
    x.abs().less(WHOLE).then(floor, x)
}

/// To the nearest whole number, ties to even.
#[inline(always)]
pub fn round<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let a = x.abs();
    a.less(WHOLE).then(((a + WHOLE) - WHOLE) | (x & SIGN), x)
}

/// Rust's `as i32` or `as i64`: towards zero, saturating, and 0 for NaN.
#[inline(always)]
pub fn to_int<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let saturated = x.equal(x).then(x.less(0.0).then(SIGN, !SIGN), 0);
    x.abs().less(Literal::floats(2_147_483_648.0, two_to(63))).then(x.truncate(), saturated)
}
