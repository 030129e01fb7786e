//! Element types and their widths, as values.

use std::fmt;

/// The bits that an element takes. Elements under a byte fill each byte from its low end, and only
/// formulas read or write them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Width {
    Bits2 = 2,
    Bits4 = 4,
    Bits8 = 8,
    Bits16 = 16,
    #[default]
    Bits32 = 32,
    Bits64 = 64,
    /// No kernel sees this: a complex number is lowered to its parts.
    Bits128 = 128,
}

impl Width {
    pub const fn bits(self) -> usize {
        self as usize
    }

    /// Whether an element takes more than a 32-bit word.
    pub const fn is_wide(self) -> bool {
        self.bits() > 32
    }

    /// The words that hold one element.
    pub const fn words(self) -> usize {
        self.bits().div_ceil(32)
    }

    /// The size of `len` elements.
    pub const fn bytes(self, len: usize) -> usize {
        len / 8 * self.bits() + (len % 8 * self.bits()).div_ceil(8)
    }
}

/// An [`Element`](super::Element) type, as a value. It prints as Rust spells the type.
///
/// ```
/// use samebits::{Complex, DType, TypedTensor};
///
/// assert_eq!(TypedTensor::scalar(1_i64).dtype(), DType::I64);
/// assert_eq!(DType::of::<Complex<f32>>().to_string(), "Complex<f32>");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// [`f16`](struct@half::f16)
    F16,
    /// [`bf16`](half::bf16)
    Bf16,
    /// `i32`
    I32,
    /// `i64`
    I64,
    /// `u8`
    U8,
    /// `bool`
    Bool,
    /// `Complex<f32>`, which NumPy and PyTorch call `complex64`.
    ComplexF32,
    /// `Complex<f64>`, which they call `complex128`.
    ComplexF64,
}

impl DType {
    /// As Rust spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::Bool => "bool",
            Self::ComplexF32 => "Complex<f32>",
            Self::ComplexF64 => "Complex<f64>",
        }
    }

    /// The bytes of one element.
    pub const fn size(self) -> usize {
        self.width().bytes(1)
    }

    /// Whether it is `i32`, `i64` or `u8`.
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::I32 | Self::I64 | Self::U8)
    }

    /// Whether it has a real and an imaginary part.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::ComplexF32 | Self::ComplexF64)
    }

    pub(crate) const fn width(self) -> Width {
        match self {
            Self::U8 | Self::Bool => Width::Bits8,
            Self::F16 | Self::Bf16 => Width::Bits16,
            Self::F32 | Self::I32 => Width::Bits32,
            Self::F64 | Self::I64 | Self::ComplexF32 => Width::Bits64,
            Self::ComplexF64 => Width::Bits128,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
