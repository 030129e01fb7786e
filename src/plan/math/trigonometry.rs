//! Sine and cosine. An angle is cut to within an eighth of a turn, as the sum of two floats, and
//! Taylor's series do the rest.

use super::{MANTISSA, NEGLIGIBLE, ROUNDER, polynomial};
use crate::plan::arithmetic::{Arithmetic, SIGN, Word};

/// π / 2 in three parts.
const QUARTER_TURN: [f32; 3] = [std::f32::consts::FRAC_PI_2, -4.371_139e-8, -1.715_124_5e-15];
/// From here on three parts are too few. Its exponent field is 144.
const LARGE: f32 = 131_072.0;
/// The bits of 2 / π, from the one worth 2⁷.
const TWO_OVER_PI: [u32; 7] =
    [0x00a2_f983, 0x6e4e_4415, 0x29fc_2757, 0xd1f5_34dd, 0xc0db_6295, 0x993c_4390, 0x41fe_5163];

/// Whole quarter turns in the low bits, and the two parts of what is left.
type Reduced<A> = [Word<A>; 3];

#[inline(always)]
fn reduce<A: Arithmetic>(a: Word<A>) -> Reduced<A> {
    let rounded = a.fma(std::f32::consts::FRAC_2_PI, ROUNDER);
    let n = rounded - ROUNDER;
    let first = n.fma(-QUARTER_TURN[0], a);
    let second = n * QUARTER_TURN[1];
    let high = first - second;
    let low = ((first - high) - second) + n.fma(-QUARTER_TURN[1], second);
    [rounded, high, n.fma(-QUARTER_TURN[2], low)]
}

/// The high word of the product of a 24-bit number and a 32-bit one.
#[inline(always)]
fn high_product<A: Arithmetic>(a: Word<A>, b: Word<A>) -> Word<A> {
    let mut carried = a.constant(0);
    for shift in [0, 8, 16, 24] {
        carried = a.int_mul(b >> shift & 0xff).int_add(carried) >> 8;
    }
    carried
}

/// Payne and Hanek's reduction: the mantissa times the only 96 bits of 2 / π that matter at this
/// exponent. A vector cannot look them up, so they are shifted into place one power of two at a time.
#[inline(always)]
fn reduce_large<A: Arithmetic>(a: Word<A>) -> Reduced<A> {
    let distance = (a >> 23).int_sub(144);
    let words = distance >> 5;
    let mut window = [a; 4];
    for (index, word) in window.iter_mut().enumerate() {
        let low = (words & 1).int_equal(0).then(TWO_OVER_PI[index], TWO_OVER_PI[index + 1]);
        let high = (words & 1).int_equal(0).then(TWO_OVER_PI[index + 2], TWO_OVER_PI[index + 3]);
        *word = (words & 2).int_equal(0).then(low, high);
    }
    for by in [16, 8, 4, 2, 1] {
        for index in 0..4 {
            let next = if index < 3 { window[index + 1] >> (32 - by) } else { a.constant(0) };
            window[index] =
                (distance & by).int_equal(0).then(window[index], window[index] << by | next);
        }
    }
    let mantissa = a & MANTISSA | (MANTISSA + 1);
    let addend = high_product(mantissa, window[2]);
    let bottom = mantissa.int_mul(window[1]).int_add(addend);
    let top = mantissa.int_mul(window[0]).int_add(high_product(mantissa, window[1]));
    let top = top.int_add(bottom.unsigned_less(addend).then(1, 0));
    // `top` has two bits of whole quarter turns. The signed rest, with `bottom`, makes three floats.
    let quarters = top.int_add(1 << 29) >> 30;
    let rest = top.int_sub(quarters << 30);
    let first = (rest & !0xff).to_float();
    let second = ((rest & 0xff) << 16 | bottom >> 16).to_float() * (1.0 / 65_536.0);
    let sum = first + second;
    let lost = (bottom & 0xffff).to_float().fma(1.0 / 4_294_967_296.0, (first - sum) + second);
    let unit = QUARTER_TURN.map(|part| part / 1_073_741_824.0);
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
    let odd = polynomial(square, [-1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0]);
    let sine = high + (high * square).fma(odd, low);
    let even = [-1.0 / 2.0, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0, -1.0 / 3_628_800.0];
    let cosine = square.fma(polynomial(square, even), (high * low) ^ SIGN) + 1.0;
    let result = (turns & 1).int_equal(0).then(sine, cosine) ^ (turns << 30) & SIGN;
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
