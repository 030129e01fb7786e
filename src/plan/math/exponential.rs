//! The exponential, the logarithm and their kin.

use std::{f32::consts as narrow, f64::consts as wide};

use super::{LEAST_NORMAL, MANTISSA, NEGLIGIBLE, ROUNDER, series, taylor, two_to};
use crate::plan::arithmetic::{Arithmetic, Word};
use crate::plan::literal::{Literal, SIGN};

pub(super) const LOG2_E: Literal = Literal::floats(narrow::LOG2_E, wide::LOG2_E);
/// ln 2 in two parts. The first is short enough that its product with any exponent is exact.
pub(super) const LN_2: [Literal; 2] = [
    Literal::floats(0.693_145_75, 0.693_147_180_369_123_8),
    Literal::floats(1.428_606_8e-6, 1.908_214_929_270_587_7e-10),
];
/// Below these arguments the exponential is 0, and above them infinite. An `f32` gives 0 in place of a
/// subnormal, which a GPU might flush.
const EXP_RANGE: [Literal; 2] =
    [Literal::floats(-87.336_54, -746.0), Literal::floats(88.722_83, 709.782_712_893_384)];

/// `x` times 2ⁿ, for `x` near 1 and `n` in the low bits of `rounded`. An `f64` may come out subnormal.
#[inline(always)]
pub(super) fn scaled<A: Arithmetic>(x: Word<A>, rounded: Word<A>) -> Word<A> {
    let normal = x.int_add(rounded.as_exponent());
    if !Word::<A>::IS_WIDE {
        return normal;
    }
    let is_tiny = rounded.less(Literal::float(1.5 * two_to(52) - 1000.0));
    if !is_tiny.may_hold() {
        return normal;
    }
    let raised = is_tiny.then(x.int_add(rounded.int_add(200).as_exponent()), 0);
    is_tiny.then(raised * Literal::float(two_to(-200)), normal)
}

/// eˣ for `x` within [`EXP_RANGE`], as 2ⁿ · eʳ with |r| ≤ ln 2 / 2.
#[inline(always)]
pub(super) fn exp_in_range<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let rounded = x.fma(LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    let r = n.fma(LN_2[1].negated(), n.fma(LN_2[0].negated(), x));
    let fit = [1.0, 1.0, 0.499_999_94, 0.166_665_21, 0.041_668_262, 0.008_368_672, 0.001_382_096_7];
    scaled(series(r, fit, const { taylor::<14>(0, 1) }), rounded)
}

/// eˣ for an `x` that is not above [`EXP_RANGE`]. Any value may come of NaN.
#[inline(always)]
pub(super) fn exp_below_overflow<A: Arithmetic>(x: Word<A>) -> Word<A> {
    x.less(EXP_RANGE[0]).then(0.0, exp_in_range(x))
}

#[inline(always)]
pub fn exp<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let finite = exp_below_overflow(x);
    // The sum is infinite for a large `x`, and NaN for NaN.
    x.less_equal(EXP_RANGE[1]).then(finite, x + f32::INFINITY)
}

/// eˣ - 1, as 2ⁿ (eʳ - 1) + 2ⁿ - 1.
#[inline(always)]
pub fn expm1<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let bounded = x.at_least(Literal::floats(-20.0, -40.0)).at_most(Literal::floats(89.0, 710.0));
    let rounded = bounded.fma(LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    let high = n.fma(LN_2[0].negated(), bounded);
    let low = n * LN_2[1].negated();
    let r = high + low;
    let fit = [0.499_999_97, 0.166_665_46, 0.041_667_435, 0.008_366_259, 0.001_387_064_6];
    let rest = (r * r).fma(series(r, fit, const { taylor::<13>(2, 1) }), low);
    // Half of 2ⁿ, which itself may overflow where the result does not.
    let half = rounded.as_exponent().int_add(0.5);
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
pub(super) fn exponent_and_mantissa<A: Arithmetic>(x: Word<A>) -> (Word<A>, Word<A>) {
    const ROOT_HALF: Literal = Literal::floats(narrow::FRAC_1_SQRT_2, wide::FRAC_1_SQRT_2);
    const UP_TO_ONE: Literal = Literal::bits(
        1.0_f32.to_bits() - narrow::FRAC_1_SQRT_2.to_bits(),
        1.0_f64.to_bits() - wide::FRAC_1_SQRT_2.to_bits(),
    );
    // A subnormal's bits, read as an integer, are its value times 2¹⁴⁹ or 2¹⁰⁷⁴.
    let subnormal = x.int_less(LEAST_NORMAL);
    let shifted = subnormal.then(x.to_float(), x).int_add(UP_TO_ONE);
    let bias = subnormal
        .then(Literal::floats(127.0 + 149.0, 1023.0 + 1074.0), Literal::floats(127.0, 1023.0));
    (shifted.exponent_field().to_float() - bias, (shifted & MANTISSA).int_add(ROOT_HALF))
}

/// P, where ln(1 + f) = f + f² P(f).
const LOG_FIT: ([f32; 9], [f64; 22]) = (
    [
        -0.5,
        0.333_333_3,
        -0.250_008_23,
        0.200_012_5,
        -0.166_233_17,
        0.142_012_64,
        -0.131_601_5,
        0.127_648_74,
        -0.076_385_185,
    ],
    [
        -0.5,
        0.3333333333333333,
        -0.2500000000000004,
        0.1999999999999946,
        -0.16666666666643223,
        0.14285714285850773,
        -0.12500000004323591,
        0.11111111099840468,
        -0.09999999634780717,
        0.09090909371649986,
        -0.08333350032953588,
        0.07692315890028749,
        -0.07142415039547202,
        0.0666601535643227,
        -0.06256781945741766,
        0.05898528368226226,
        -0.05500704572405743,
        0.0506540966648457,
        -0.051385304688066284,
        0.05918790722857223,
        -0.053961619312197895,
        0.023264220927877086,
    ],
);

/// ln x, with a small `correction` added before the last roundings.
#[inline(always)]
fn log_plus<A: Arithmetic>(x: Word<A>, correction: Option<Word<A>>) -> Word<A> {
    let (e, mantissa) = exponent_and_mantissa(x);
    let f = mantissa - 1.0;
    let low = match correction {
        Some(correction) => e.fma(LN_2[1], correction),
        None => e * LN_2[1],
    };
    let tail = (f * f).fma(series(f, LOG_FIT.0, LOG_FIT.1), low);
    let result = e.fma(LN_2[0], f + tail);
    let unbounded = x.int_less(f32::INFINITY).then(result, x);
    x.abs().int_equal(0).then(f32::NEG_INFINITY, x.int_less(0).then(f32::NAN, unbounded))
}

/// P, where tanh a = a + a³ P(a²) up to 0.625.
const TANH_FIT: ([f32; 5], [f64; 12]) = (
    [-0.333_332_8, 0.133_314_06, -0.053_736_515, 0.020_628_167, -0.005_692_296],
    [
        -0.3333333333333333,
        0.13333333333333042,
        -0.05396825396789699,
        0.021869488519008305,
        -0.008863235103240878,
        0.0035921217511549622,
        -0.0014557754120478055,
        0.0005896606577757043,
        -0.0002375906496055562,
        9.257116129556769e-05,
        -3.12011014257974e-05,
        6.485163482793113e-06,
    ],
);

#[inline(always)]
pub fn tanh<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let a = x.abs();
    let square = a * a;
    let near = a.fma(square * series(square, TANH_FIT.0, TANH_FIT.1), a);
    // Tiny values pass through untouched, so that no processor can flush a subnormal one.
    let near = a.greater(Literal::floats(1e-4, 1e-9)).then(near, a);
    let doubled = a.at_most(Literal::floats(10.0, 20.0)) * 2.0;
    let far = a.constant(1.0) - a.constant(2.0) / (exp_in_range(doubled) + 1.0);
    a.greater(0.625).then(far, near) | (x & SIGN)
}
