//! The functions that only networks use, and that exist for `f32` alone.

use super::exponential::{exp, exp_below_overflow, exp_in_range, log1p};
use super::{LEAST_NORMAL, polynomial};
use crate::plan::arithmetic::{Arithmetic, Word};
use crate::plan::literal::SIGN;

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
pub fn sigmoid<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let e = exp(x | SIGN);
    x.less(0.0).then(e, 1.0) / (e + 1.0)
}

/// `x * sigmoid(gate)`, for a gate that is NaN only where `x` is. The product then makes the NaN, which spares the
/// exponential its test for one.
#[inline(always)]
pub fn gated<A: Arithmetic>(x: Word<A>, gate: Word<A>) -> Word<A> {
    let e = exp_below_overflow(gate | SIGN);
    x * (gate.less(0.0).then(e, 1.0) / (e + 1.0))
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
    let near = a.int_less(LEAST_NORMAL).then(a.int_add(units), near);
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
    gated(x, x * (x * x).fma(GELU_TANH[1], GELU_TANH[0]))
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
