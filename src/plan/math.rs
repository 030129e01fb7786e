//! The elementary functions, each defined once for every processor.
//!
//! The polynomials here are minimax fits for the relative error of the final result, lowest power
//! first. Changing a digit here changes users' digests.

pub mod division;
pub mod halves;
pub mod power;
pub mod trigonometry;

use super::arithmetic::{Arithmetic, SIGN, Word};

/// Adding this rounds a small number to a whole one, and leaves that in the low bits.
const ROUNDER: f32 = 12_582_912.0;
/// ln 2 in two parts. The first is short enough that its product with any exponent is exact.
const LN_2: [f32; 2] = [0.693_145_75, 1.428_606_8e-6];
/// The arguments whose exponential is a normal number.
const EXP_RANGE: [f32; 2] = [-87.336_54, 88.722_83];
const MANTISSA: u32 = (1 << 23) - 1;
/// Below 2⁻²⁵, x² is lost beside x.
const NEGLIGIBLE: f32 = 1.0 / 33_554_432.0;
/// P, where a · Φ(-a) · exp(a² / 2) = t · P(t) for t = a / (a + 3).
const NORMAL_TAIL: [f32; 9] = [
    1.5,
    -2.090_484_9,
    1.069_143_9,
    0.206_395_42,
    -0.259_510_7,
    -0.106_106_89,
    -0.015_448_458,
    0.165_574_5,
    -0.070_709_944,
];
/// The tanh form of GELU is x · sigmoid(x (a + b x²)).
pub const GELU_TANH: [f32; 2] = [1.595_769_2, 0.071_354_814];

#[inline(always)]
pub fn polynomial<A: Arithmetic, const N: usize>(x: Word<A>, coefficients: [f32; N]) -> Word<A> {
    let mut sum = x.constant(coefficients[N - 1]);
    for index in (0..N - 1).rev() {
        sum = sum.fma(x, coefficients[index]);
    }
    sum
}

/// eˣ for `x` within [`EXP_RANGE`], as 2ⁿ · eʳ with |r| ≤ ln 2 / 2.
#[inline(always)]
fn exp_in_range<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let rounded = x.fma(std::f32::consts::LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    let r = n.fma(-LN_2[1], n.fma(-LN_2[0], x));
    let series =
        [1.0, 1.0, 0.499_999_94, 0.166_665_21, 0.041_668_262, 0.008_368_672, 0.001_382_096_7];
    polynomial(r, series).int_add(rounded << 23)
}

#[inline(always)]
pub fn exp<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let finite = x.less(EXP_RANGE[0]).then(0.0, exp_in_range(x));
    // The sum is infinite for a large `x`, and NaN for NaN.
    x.less_equal(EXP_RANGE[1]).then(finite, x + f32::INFINITY)
}

/// eˣ - 1, as 2ⁿ (eʳ - 1) + 2ⁿ - 1.
#[inline(always)]
pub fn expm1<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let bounded = x.at_least(-20.0).at_most(89.0);
    let rounded = bounded.fma(std::f32::consts::LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    let high = n.fma(-LN_2[0], bounded);
    let low = n * -LN_2[1];
    let r = high + low;
    let series = [0.499_999_97, 0.166_665_46, 0.041_667_435, 0.008_366_259, 0.001_387_064_6];
    let rest = (r * r).fma(polynomial(r, series), low);
    // Half of 2ⁿ, which itself may overflow where the result does not.
    let half = (rounded << 23).int_add(0.5);
    x.abs().less(NEGLIGIBLE).then(x, half.fma(rest, half.fma(high, half - 0.5)) * 2.0)
}

#[inline(always)]
pub fn log<A: Arithmetic>(x: Word<A>) -> Word<A> {
    log_plus(x, None)
}

#[inline(always)]
pub fn log1p<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let sum = x + 1.0;
    x.abs().less(NEGLIGIBLE).then(x, log_plus(sum, Some((x - (sum - 1.0)) / sum)))
}

/// A positive `x` as 2ᵉ · m, with m between √½ and √2.
#[inline(always)]
fn exponent_and_mantissa<A: Arithmetic>(x: Word<A>) -> (Word<A>, Word<A>) {
    // A subnormal's bits, read as an integer, are its value times 2¹⁴⁹.
    let subnormal = x.int_less(MANTISSA + 1);
    let normal = subnormal.then(x.to_float(), x);
    let root_half = std::f32::consts::FRAC_1_SQRT_2.to_bits();
    let shifted = normal.int_add(1.0_f32.to_bits() - root_half);
    let e = (shifted >> 23).to_float() - subnormal.then(127.0 + 149.0, 127.0);
    (e, (shifted & MANTISSA).int_add(root_half))
}

/// ln x, with a small `correction` added before the last roundings.
#[inline(always)]
fn log_plus<A: Arithmetic>(x: Word<A>, correction: Option<Word<A>>) -> Word<A> {
    let (e, mantissa) = exponent_and_mantissa(x);
    let f = mantissa - 1.0;
    let series = [
        -0.5,
        0.333_333_3,
        -0.250_008_23,
        0.200_012_5,
        -0.166_233_17,
        0.142_012_64,
        -0.131_601_5,
        0.127_648_74,
        -0.076_385_185,
    ];
    let low = match correction {
        Some(correction) => e.fma(LN_2[1], correction),
        None => e * LN_2[1],
    };
    let tail = (f * f).fma(polynomial(f, series), low);
    let result = e.fma(LN_2[0], f + tail);
    let unbounded = x.int_less(f32::INFINITY).then(result, x);
    x.abs().int_equal(0).then(f32::NEG_INFINITY, x.int_less(0).then(f32::NAN, unbounded))
}

#[inline(always)]
pub fn sigmoid<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let e = exp(x | SIGN);
    x.less(0.0).then(e, 1.0) / (e + 1.0)
}

/// The sigmoid and its derivative, from its small side, so that both tails keep their digits.
#[inline(always)]
pub fn sigmoid_and_slope<A: Arithmetic>(x: Word<A>) -> (Word<A>, Word<A>) {
    let e = exp(x | SIGN);
    let small = e / (e + 1.0);
    let large = x.constant(1.0) - small;
    (x.less(0.0).then(small, large), small * large)
}

#[inline(always)]
pub fn tanh<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let a = x.abs();
    let square = a * a;
    let series = [-0.333_332_8, 0.133_314_06, -0.053_736_515, 0.020_628_167, -0.005_692_296];
    // Tiny values pass through untouched, so that no processor can flush a subnormal one.
    let near = a.greater(1e-4).then(a.fma(square * polynomial(square, series), a), a);
    let far = a.constant(1.0) - a.constant(2.0) / (exp_in_range(a.at_most(10.0) * 2.0) + 1.0);
    a.greater(0.625).then(far, near) | (x & SIGN)
}

#[inline(always)]
pub fn erf<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let a = x.abs();
    let series = [
        0.128_379_17,
        -0.376_126_26,
        0.112_835_79,
        -0.026_853_347,
        0.005_187_162,
        -0.000_799_785_3,
        7.806_903e-5,
    ];
    let near = a.fma(polynomial(a * a, series), a);
    // Subnormals are scaled as integers, which no processor flushes.
    let units = a.to_float().fma(series[0], 8_388_608.0).int_sub(8_388_608.0);
    let near = a.int_less(MANTISSA + 1).then(a.int_add(units), near);
    let log_complement = [
        -1.849_605_6,
        -2.638_962_7,
        -0.843_173_6,
        -0.041_251_97,
        0.009_426_983,
        -0.001_456_523_1,
        8.235_605e-5,
    ];
    let far = a.constant(1.0) - exp_in_range(polynomial(a.at_most(4.0) - 1.0, log_complement));
    a.greater(1.0).then(far, near) | (x & SIGN)
}

/// x · Φ(x), from the normal distribution's tail, so that negative arguments lose no digits.
#[inline(always)]
pub fn gelu_erf<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let a = x.abs();
    let t = a / (a + 3.0);
    // The exponential would magnify the rounding of a², so its error is put back.
    let half = a * -0.5;
    let exponent = half * a;
    let error = half.fma(a, exponent ^ SIGN);
    let ratio = t * polynomial(t, NORMAL_TAIL);
    let tail = a.greater(13.0).then(0.0, ratio.fma(error, ratio) * exp_in_range(exponent));
    // Near the subnormals `t` would be one before the result is, and a GPU could flush it.
    let tail = a.less(1e-30).then(half ^ SIGN, tail);
    x.less(0.0).then(tail ^ SIGN, x - tail)
}

/// Φ(x) + x · φ(x), the derivative of [`gelu_erf`].
#[inline(always)]
pub fn gelu_erf_slope<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let a = x.abs().at_most(13.0);
    let inverse = a.constant(1.0) / (a + 3.0);
    let ratio = a.fma(-0.398_942_3, polynomial(a * inverse, NORMAL_TAIL) * inverse);
    let tail = a.equal(13.0).then(0.0, ratio * exp_in_range(a * -0.5 * a));
    x.less(0.0).then(tail, a.constant(1.0) - tail)
}

#[inline(always)]
pub fn gelu_tanh<A: Arithmetic>(x: Word<A>) -> Word<A> {
    x * sigmoid(x * (x * x).fma(GELU_TANH[1], GELU_TANH[0]))
}

#[inline(always)]
pub fn softplus<A: Arithmetic>(x: Word<A>) -> Word<A> {
    x.at_least(0.0) + log1p(exp(x | SIGN))
}

#[inline(always)]
pub fn hard_sigmoid<A: Arithmetic>(x: Word<A>) -> Word<A> {
    (x + 3.0).at_least(0.0).at_most(6.0) / 6.0
}

/// x · tanh(softplus(x)), which is x · n / (n + 2) for n = eˣ (eˣ + 2).
#[inline(always)]
pub fn mish<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let e = exp(x.at_most(20.0));
    let n = e * (e + 2.0);
    x * (n / (n + 2.0))
}

/// An `i32` that orders as `x` does, with both zeros at 0 and NaN above everything.
#[inline(always)]
pub fn rank<A: Arithmetic>(x: Word<A>) -> Word<A> {
    x.equal(x).then(x.int_less(0).then(x.constant(SIGN).int_sub(x), x), !SIGN)
}

#[inline(always)]
pub fn floor<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let truncated = x.truncate().to_float() | (x & SIGN);
    let floor = truncated.greater(x).then(truncated - 1.0, truncated);
    x.abs().less(8_388_608.0).then(floor, x)
}

/// To the nearest whole number, ties to even.
#[inline(always)]
pub fn round<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let a = x.abs();
    a.less(8_388_608.0).then(((a + 8_388_608.0) - 8_388_608.0) | (x & SIGN), x)
}

/// Rust's `as i32`: towards zero, saturating, and 0 for NaN.
#[inline(always)]
pub fn to_int<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let saturated = x.equal(x).then(x.less(0.0).then(SIGN, !SIGN), 0);
    x.abs().less(2_147_483_648.0).then(x.truncate(), saturated)
}
