//! Sine, cosine and the arctangent. An angle is cut to within an eighth of a turn, as the sum of two floats, and
//! Taylor's series do the rest.

use std::{f32::consts as narrow, f64::consts as wide};

use super::{LEAST_NORMAL, MANTISSA, NEGLIGIBLE, ROUNDER, series, taylor, two_to, wide_polynomial};
use crate::plan::arithmetic::{Arithmetic, Word};
use crate::plan::literal::{Literal, SIGN};

/// π / 2 in three parts.
const QUARTER_TURN_PARTS: [(f32, f64); 3] = [
    (narrow::FRAC_PI_2, wide::FRAC_PI_2),
    (-4.371_139e-8, 6.123_233_995_736_766e-17),
    (-1.715_124_5e-15, -1.497_384_904_859_169_8e-33),
];
const QUARTER_TURN: [Literal; 3] = quarter_turn(1.0, 1.0);
/// From here on three parts are too few.
const LARGE: Literal = Literal::floats(131_072.0, two_to(30));
const LARGE_FIELD: Literal = Literal::bits(127 + 17, 1023 + 30);
/// The bits of 2 / π, from the one that makes two quarter turns of the last bit of [`LARGE`]: 2⁷ or 2²³.
const TWO_OVER_PI: ([u32; 7], [u64; 19]) = (
    [0x00a2_f983, 0x6e4e_4415, 0x29fc_2757, 0xd1f5_34dd, 0xc0db_6295, 0x993c_4390, 0x41fe_5163],
    [
        0x0000_00a2_f983_6e4e,
        0x4415_29fc_2757_d1f5,
        0x34dd_c0db_6295_993c,
        0x4390_41fe_5163_abde,
        0xbbc5_61b7_246e_3a42,
        0x4dd2_e006_492e_ea09,
        0xd192_1cfe_1deb_1cb1,
        0x29a7_3ee8_8235_f52e,
        0xbb44_84e9_9c70_26b4,
        0x5f7e_4139_91d6_3983,
        0x5339_f49c_845f_8bbd,
        0xf928_3b1f_f897_ffde,
        0x0598_0fef_2f11_8b5a,
        0x0a6d_1f6d_367e_cf27,
        0xcb09_b74f_463f_669e,
        0x5fea_2d75_27ba_c7eb,
        0xe5f1_7b3d_0739_f78a,
        0x5292_ea6b_fb5f_b11f,
        0x8d5d_0856_0330_46fc,
    ],
);

/// The parts of π / 2, over a power of two for each format.
const fn quarter_turn(narrow: f32, wide: f64) -> [Literal; 3] {
    let [first, second, third] = QUARTER_TURN_PARTS;
    [
        Literal::floats(first.0 / narrow, first.1 / wide),
        Literal::floats(second.0 / narrow, second.1 / wide),
        Literal::floats(third.0 / narrow, third.1 / wide),
    ]
}

/// Whole quarter turns in the low bits, and the two parts of what is left.
type Reduced<A> = [Word<A>; 3];

#[inline(always)]
fn reduce<A: Arithmetic>(a: Word<A>) -> Reduced<A> {
    let rounded = a.fma(Literal::floats(narrow::FRAC_2_PI, wide::FRAC_2_PI), ROUNDER);
    let n = rounded - ROUNDER;
    let first = n.fma(QUARTER_TURN[0].negated(), a);
    let second = n * QUARTER_TURN[1];
    let high = first - second;
    let low = ((first - high) - second) + n.fma(QUARTER_TURN[1].negated(), second);
    [rounded, high, n.fma(QUARTER_TURN[2].negated(), low)]
}

/// The high lane of the product of a mantissa and a whole lane.
#[inline(always)]
fn high_product<A: Arithmetic>(a: Word<A>, b: Word<A>) -> Word<A> {
    let mut carried = a.constant(0);
    for byte in 0..Word::<A>::BITS / 8 {
        carried = a.int_mul(b >> (8 * byte) & 0xff).int_add(carried) >> 8;
    }
    carried
}

/// The three lanes of 2 / π that start `distance` bits into [`TWO_OVER_PI`], which has `N` lanes. A
/// vector cannot look them up, so they are shifted into place one power of two at a time.
#[inline(always)]
fn window<A: Arithmetic, const N: usize>(distance: Word<A>) -> [Word<A>; 3] {
    let bits = Word::<A>::BITS;
    let mut lanes = [distance; N];
    for (index, lane) in lanes.iter_mut().enumerate() {
        *lane = distance.constant(Literal::bits(TWO_OVER_PI.0[index % 7], TWO_OVER_PI.1[index]));
    }
    for level in (0..(N - 3).ilog2()).rev() {
        let stays = (distance & (bits << level)).int_equal(0);
        for index in 0..3 + (1 << level) {
            lanes[index] = stays.then(lanes[index], lanes[index + (1 << level)]);
        }
    }
    for level in (0..bits.ilog2()).rev() {
        let by = 1 << level;
        let stays = (distance & by).int_equal(0);
        for index in 0..4 {
            let next =
                if index < 3 { lanes[index + 1] >> (bits - by) } else { distance.constant(0) };
            lanes[index] = stays.then(lanes[index], lanes[index] << by | next);
        }
    }
    [lanes[0], lanes[1], lanes[2]]
}

/// Payne and Hanek's reduction: the mantissa times the only three lanes of 2 / π that matter at this
/// exponent.
#[inline(always)]
fn reduce_large<A: Arithmetic>(a: Word<A>) -> Reduced<A> {
    const QUARTER_LANE: Literal = Literal::bits(0xff, 0xffff);
    const HALF_LANE: Literal = Literal::bits(0xffff, 0xffff_ffff);
    let bits = Word::<A>::BITS;
    let distance = a.exponent_field().int_sub(LARGE_FIELD);
    let window =
        if Word::<A>::IS_WIDE { window::<A, 19>(distance) } else { window::<A, 7>(distance) };
    let mantissa = a & MANTISSA | LEAST_NORMAL;
    let addend = high_product(mantissa, window[2]);
    let bottom = mantissa.int_mul(window[1]).int_add(addend);
    let top = mantissa.int_mul(window[0]).int_add(high_product(mantissa, window[1]));
    let top = top.int_add(bottom.unsigned_less(addend).then(1, 0));
    // `top` has two bits of whole quarter turns. The signed rest, with `bottom`, makes three floats.
    let quarters = top.int_add(Literal::bits(1 << 29, 1 << 61)) >> (bits - 2);
    let rest = top.int_sub(quarters << (bits - 2));
    let first = (rest & !QUARTER_LANE).to_float();
    let middle = (rest & QUARTER_LANE) << (bits / 2) | bottom >> (bits / 2);
    let second = middle.to_float() * Literal::floats(1.0 / 65_536.0, two_to(-32));
    let sum = first + second;
    let last_unit = Literal::floats(1.0 / 4_294_967_296.0, two_to(-64));
    let lost = (bottom & HALF_LANE).to_float().fma(last_unit, (first - sum) + second);
    let unit = const { quarter_turn(1_073_741_824.0, two_to(62)) };
    let high = sum * unit[0];
    [quarters, high, lost.fma(unit[0], sum.fma(unit[1], sum.fma(unit[0], high ^ SIGN)))]
}

/// sin(a + `quarters` π / 2), for `a` not negative.
#[inline(always)]
fn advanced_sine<A: Arithmetic>(a: Word<A>, quarters: u32) -> Word<A> {
    let mut parts = reduce(a);
    let is_large = a.greater(LARGE);
    if is_large.may_hold() {
        let large = reduce_large(a);
        for index in 0..3 {
            parts[index] = is_large.then(large[index], parts[index]);
        }
    }
    let [turns, high, low] = parts;
    let turns = turns.int_add(quarters);
    let square = high * high;
    let odd = [-1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0];
    let odd = series(square, odd, const { taylor::<8>(3, 2) });
    let sine = high + (high * square).fma(odd, low);
    let even = [-1.0 / 2.0, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0, -1.0 / 3_628_800.0];
    let even = series(square, even, const { taylor::<8>(2, 2) });
    let cosine = square.fma(even, (high * low) ^ SIGN) + 1.0;
    let result =
        (turns & 1).int_equal(0).then(sine, cosine) ^ (turns << (Word::<A>::BITS - 2)) & SIGN;
    a.less(f32::INFINITY).then(result, f32::NAN)
}

#[inline(always)]
pub fn sin<A: Arithmetic>(x: Word<A>) -> Word<A> {
    x.abs().less(NEGLIGIBLE).then(x, advanced_sine(x.abs(), 0) ^ (x & SIGN))
}

#[inline(always)]
pub fn cos<A: Arithmetic>(x: Word<A>) -> Word<A> {
    advanced_sine(x.abs(), 1)
}

/// P, where atan t = t + t³ P(t²) up to 1/2.
const ATAN_FIT: [f64; 13] = [
    -0.3333333333333333,
    0.19999999999999488,
    -0.14285714285599188,
    0.11111111100917376,
    -0.09090908620322523,
    0.07692294712540285,
    -0.06666435677235948,
    0.05879578429582425,
    -0.05240099507994713,
    0.04628024868570153,
    -0.03806653672057366,
    0.025006503566489507,
    -0.009215792047089858,
];

/// The angle of the point `(x, y)`, with C's answers at zeros and infinities. For `f64` alone.
#[inline(always)]
pub fn atan2<A: Arithmetic>(y: Word<A>, x: Word<A>) -> Word<A> {
    let is_steep = y.abs().greater(x.abs());
    let short = is_steep.then(x, y).abs();
    let long = is_steep.then(y, x).abs();
    // Two infinities lie on the diagonal, and two zeros on the axis.
    let both_infinite = short.minimum(long).equal(f32::INFINITY);
    let short = both_infinite.then(1.0, short);
    let long = both_infinite.then(1.0, long.int_equal(0).then(1.0, long));
    // Past a slope of 1/2 the angle is taken from the diagonal. Halving keeps the sum finite.
    let is_near_diagonal = (short + short).greater(long);
    let scale = long.greater(4.0).then(0.5, 1.0);
    let top = is_near_diagonal.then((short - long) * scale, short);
    let t = top / is_near_diagonal.then(short.fma(scale, long * scale), long);
    let square = t * t;
    let small = t.fma(square * wide_polynomial(square, ATAN_FIT), t);

    // The angle is a number of quarter turns, plus or minus `small`.
    let turns = is_near_diagonal.then(0.5, 0.0);
    let turns = is_steep.then(x.constant(1.0) - turns, turns);
    let turns = x.int_less(0).then(x.constant(2.0) - turns, turns);
    let signed = small ^ is_steep.then(SIGN, 0) ^ (x & SIGN);
    turns.fma(QUARTER_TURN[0], turns.fma(QUARTER_TURN[1], signed)).abs() | (y & SIGN)
}
