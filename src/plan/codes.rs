//! Quantizing, adding and looking up unsigned 8-bit codes, with constants that the host knows.
//!
//! The compiler puts these in place of the formulas that `quantize` and `dequantize` record. They have
//! those formulas' bits, and take fewer instructions.

use std::sync::Arc;

use super::math::conversions::{held_code, rounded_bits};
use super::math::two_to;
use super::{Arithmetic, Word};

/// From here on every `f32` is a whole number, and counts in its low bits.
const WHOLE: f32 = 8_388_608.0;

/// A code for each code.
pub type CodeTable = [u8; 256];

/// `round(x / scale) + zero_point`, held to `least..=most`.
#[derive(Clone, Copy, Debug)]
pub struct Quantizer {
    pub scale: f32,
    pub zero_point: u8,
    pub least: u8,
    pub most: u8,
}

/// `float(code - zero_point) × scale`
#[derive(Clone, Copy, Debug)]
pub struct Dequantizer {
    pub scale: f32,
    pub zero_point: u8,
}

/// The code of the sum of two codes' values.
#[derive(Clone, Copy, Debug)]
pub struct CodeSum {
    pub terms: [Dequantizer; 2],
    pub quantizer: Quantizer,
}

/// What becomes of a code: another is added to it, and the result is looked up.
#[derive(Clone, Debug, Default)]
pub struct Recoding {
    pub sum: Option<CodeSum>,
    pub table: Option<Arc<CodeTable>>,
}

/// A [`Recoding`] of `len` codes. A sum's other codes are a second input.
#[derive(Clone, Debug)]
pub struct Recode {
    pub len: usize,
    pub recoding: Recoding,
}

impl Quantizer {
    /// The most that a scale or a bias before a quantizer may be, and the inverse of the least scale of
    /// its own. Within these no step of [`quantized`] overflows, and no subnormal can change a code.
    pub const LARGEST_FACTOR: f32 = two_to(40) as f32;

    /// For values that have been clamped to `bounds`, if the scale is in range.
    pub fn new(scale: f32, zero_point: u8, bounds: [f32; 2]) -> Option<Self> {
        let [least, most] = bounds.map(|bound| {
            let steps = ((bound / scale).clamp(-256.0, 256.0) + 1.5 * WHOLE) - 1.5 * WHOLE;
            (steps + f32::from(zero_point)) as u8
        });
        Self::allows(scale).then_some(Self { scale, zero_point, least, most })
    }

    pub fn allows(scale: f32) -> bool {
        (1.0 / Self::LARGEST_FACTOR..=Self::LARGEST_FACTOR).contains(&scale)
    }

    /// The bits that [`quantized`] takes.
    pub fn constants(self) -> [u32; 5] {
        let origin = (1.5 * WHOLE).to_bits() - u32::from(self.zero_point);
        let [least, most] = [self.least, self.most].map(|code| origin + u32::from(code));
        [(-self.scale).to_bits(), (1.0 / self.scale).to_bits(), least, most, origin]
    }
}

impl CodeSum {
    /// The bits that [`added`] takes.
    pub fn constants(self) -> [u32; 9] {
        let [[a, b], [c, d]] = self.terms.map(|Dequantizer { scale, zero_point }| {
            [-(WHOLE + f32::from(zero_point)), scale].map(f32::to_bits)
        });
        let [e, f, g, h, i] = self.quantizer.constants();
        [a, b, c, d, e, f, g, h, i]
    }
}

/// The code of a finite `x`.
///
/// It does not divide. With a correctly rounded reciprocal, one correction by the exact remainder gives
/// the correctly rounded quotient (Brisebarre, Muller and Raina, 2004).
#[inline(always)]
pub fn quantized<A: Arithmetic>(x: Word<A>, constants: [Word<A>; 5]) -> Word<A> {
    let [negated_scale, reciprocal, least, most, origin] = constants;
    let rough = x * reciprocal;
    let steps = rough.fma(negated_scale, x).fma(reciprocal, rough);
    held_code(rounded_bits(steps), [least, most], origin)
}

/// The code of a sum to which its offset has been added.
#[inline(always)]
pub fn requantized<A: Arithmetic>(
    [sum, scale, bias]: [Word<A>; 3],
    constants: [Word<A>; 5],
) -> Word<A> {
    quantized(sum.to_float() * scale + bias, constants)
}

#[inline(always)]
pub fn added<A: Arithmetic>([first, second]: [Word<A>; 2], constants: [Word<A>; 9]) -> Word<A> {
    let [first_offset, first_scale, second_offset, second_scale, quantizer @ ..] = constants;
    let first = ((first | WHOLE) + first_offset) * first_scale;
    let second = ((second | WHOLE) + second_offset) * second_scale;
    quantized(first + second, quantizer)
}
