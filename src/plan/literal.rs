//! Constants for formulas, which may be evaluated on lanes of 32 or of 64 bits.

use std::ops::Not;

use crate::tensor::Width;

/// A constant's bits in a 32-bit lane and in a 64-bit one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Literal {
    narrow: u32,
    wide: u64,
}

/// A lane's top bit: the sign of a float, and the least integer.
pub const SIGN: Literal = Literal::bits(1 << 31, 1 << 63);

impl Literal {
    pub const fn bits(narrow: u32, wide: u64) -> Self {
        Self { narrow, wide }
    }

    pub const fn floats(narrow: f32, wide: f64) -> Self {
        Self::bits(narrow.to_bits(), wide.to_bits())
    }

    /// In a 32-bit lane it is rounded.
    pub const fn float(value: f64) -> Self {
        Self::floats(value as f32, value)
    }

    /// In a 32-bit lane it wraps.
    pub const fn integer(value: i64) -> Self {
        Self::bits(value as u32, value.cast_unsigned())
    }

    /// The float with the other sign.
    pub const fn negated(self) -> Self {
        Self::bits(self.narrow ^ SIGN.narrow, self.wide ^ SIGN.wide)
    }

    #[inline(always)]
    pub const fn at(self, lane: Width) -> u64 {
        if lane.is_wide() { self.wide } else { self.narrow as u64 }
    }
}

impl Not for Literal {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self::bits(!self.narrow, !self.wide)
    }
}

impl From<f32> for Literal {
    #[inline(always)]
    fn from(value: f32) -> Self {
        Self::floats(value, value.into())
    }
}

impl From<u32> for Literal {
    #[inline(always)]
    fn from(bits: u32) -> Self {
        Self::bits(bits, bits.into())
    }
}
