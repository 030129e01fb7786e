//! xʸ as exp(y ln x). The exponential magnifies the logarithm's error up to 88 or 745 times, so that is
//! carried as the sum of two floats. The series are Taylor's.

use super::exponential::{LN_2, LOG2_E, exponent_and_mantissa, scaled};
use super::{ROUNDER, round, series, taylor, two_to};
use crate::plan::arithmetic::{Arithmetic, Word};
use crate::plan::literal::{Literal, SIGN};

/// 2 / 5, 2 / 7 and so on.
const ATANH_SERIES: [f64; 12] = {
    let mut coefficients = [0.0; 12];
    let mut index = 0;
    while index < coefficients.len() {
        coefficients[index] = 2.0 / (5 + 2 * index) as f64;
        index += 1;
    }
    coefficients
};

/// ln x for a positive, finite `x`: e ln 2 + 2 atanh(s), with s = (m - 1) / (m + 1).
#[inline(always)]
fn extended_log<A: Arithmetic>(x: Word<A>) -> [Word<A>; 2] {
    const TWO_THIRDS: [Literal; 2] = [
        Literal::floats(2.0 / 3.0, 2.0 / 3.0),
        Literal::floats(-1.986_821_6e-8, 3.700_743_415_417_188e-17),
    ];
    let (e, m) = exponent_and_mantissa(x);
    let top = m - 1.0;
    let bottom = m + 1.0;
    let inverse = x.constant(1.0) / bottom;
    let s = top * inverse;
    let s_low = s.fma((bottom - 1.0) - m, s.fma(bottom ^ SIGN, top)) * inverse;
    let square = s * s;
    let cube = square * s;
    let cube_low = s.fma(s, square ^ SIGN).fma(s, square.fma(s, cube ^ SIGN));
    let cube_low = (square * 3.0).fma(s_low, cube_low);
    let higher =
        series(square, [2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0, 2.0 / 11.0, 2.0 / 13.0], ATANH_SERIES);
    let factor = square.fma(higher, TWO_THIRDS[0]);
    let factor_low = square.fma(higher, x.constant(TWO_THIRDS[0]) - factor) + TWO_THIRDS[1];
    let tail = cube * factor;
    let tail_low = cube_low.fma(factor, cube.fma(factor_low, cube.fma(factor, tail ^ SIGN)));
    let whole = e * LN_2[0];
    let head = s.fma(2.0, whole);
    let sum = head + tail;
    let lost = s.fma(2.0, whole - head) + ((head - sum) + tail);
    [sum, e.fma(LN_2[1], s_low.fma(2.0, tail_low) + lost)]
}

/// exp(high + low), or zero where that would be a subnormal `f32`.
#[inline(always)]
fn extended_exp<A: Arithmetic>(high: Word<A>, low: Word<A>) -> Word<A> {
    let rounded = high.fma(LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    let r_high = n.fma(LN_2[0].negated(), high);
    let r_low = n.fma(LN_2[1].negated(), low);
    let r = r_high + r_low;
    let narrow =
        [1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0, 1.0 / 40_320.0];
    // Only the last addition loses much, so a power that a float can hold comes out exactly.
    let head = r_high + 1.0;
    let higher = series(r, narrow, const { taylor::<13>(2, 1) });
    let near_one = head + (r * r).fma(higher, (r_high - (head - 1.0)) + r_low);
    let field = near_one.exponent_field().int_add(rounded.int_sub(ROUNDER));
    let is_finite = field.int_less(Literal::bits(255, 2047));
    let mut result = is_finite.then(scaled(near_one, rounded), f32::INFINITY);
    if !Word::<A>::IS_WIDE {
        result = field.int_less(1).then(0.0, result);
    }
    let beyond = high.less(0.0).then(0.0, high + f32::INFINITY);
    high.abs().less(Literal::floats(100.0, 800.0)).then(result, beyond)
}

/// With C's answers at zeros, infinities and NaN.
#[inline(always)]
pub fn pow<A: Arithmetic>(x: Word<A>, y: Word<A>) -> Word<A> {
    let a = x.abs();
    let [log, log_low] = extended_log(a);
    let log = a.int_equal(0).then(f32::NEG_INFINITY, a.int_less(f32::INFINITY).then(log, a));
    let exponent = y * log;
    let magnitude = extended_exp(exponent, y.fma(log_low, y.fma(log, exponent ^ SIGN)));
    let magnitude = a.equal(1.0).then(1.0, magnitude);
    let may_be_odd = y.abs().less(Literal::floats(16_777_216.0, two_to(53)));
    let sign = may_be_odd.then(y.truncate() << (Word::<A>::BITS - 1), 0) & x;
    // Only -0 and -∞ among the negative numbers have fractional powers.
    let is_negative =
        x.int_less(0).then(a.int_equal(0).then(0, a.int_less(f32::INFINITY).then(1, 0)), 0);
    let fractional = is_negative.int_equal(0).then(magnitude, f32::NAN);
    y.abs().int_equal(0).then(1.0, round(y).equal(y).then(magnitude | sign, fractional))
}
