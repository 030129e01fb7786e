//! Conversions to and from the two 16-bit floats, which lie in a word's low half.

use crate::plan::arithmetic::{Arithmetic, SIGN, Word};

/// The difference between the exponent biases of `f32` and `f16`, in an `f32`'s exponent field.
const REBIAS: u32 = (127 - 15) << 23;
const LEAST_NORMAL_F16: f32 = 1.0 / 16_384.0;

/// Drops the low `count` bits, rounding ties to even.
#[inline(always)]
fn shortened<A: Arithmetic>(x: Word<A>, count: u32) -> Word<A> {
    x.int_add((1 << (count - 1)) - 1).int_add((x >> count) & 1) >> count
}

#[inline(always)]
pub fn to_f16<A: Arithmetic>(x: Word<A>) -> Word<A> {
    let a = x.abs();
    // Beside one half, an `f32` steps as a subnormal `f16` does.
    let subnormal = (a + 0.5).int_sub(0.5);
    let finite = a.less(LEAST_NORMAL_F16).then(subnormal, shortened(a.int_sub(REBIAS), 13));
    x.equal(x).then(a.less(65_520.0).then(finite, 0x7c00) | (x & SIGN) >> 16, 0x7e00)
}

#[inline(always)]
pub fn from_f16<A: Arithmetic>(half: Word<A>) -> Word<A> {
    let a = half & 0x7fff;
    let normal = (a << 13).int_add(a.int_less(0x7c00).then(REBIAS, 2 * REBIAS));
    a.int_less(0x400).then(a.to_float() * (LEAST_NORMAL_F16 / 1024.0), normal) | (half << 16) & SIGN
}

#[inline(always)]
pub fn to_bf16<A: Arithmetic>(x: Word<A>) -> Word<A> {
    x.equal(x).then(shortened(x, 16), 0x7fc0)
}
