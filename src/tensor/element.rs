//! The types that a tensor can hold.

use std::fmt::{Debug, Display};

use bytemuck::allocation::cast_vec;
use half::{bf16, f16};

use super::Buffer;

/// The bits that an element takes. Kernels know no more about its type than this. Elements under a
/// byte fill each byte from its low end, and only formulas read or write them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    Bits2 = 2,
    Bits4 = 4,
    Bits8 = 8,
    Bits16 = 16,
    Bits32 = 32,
}

impl Width {
    pub const fn bits(self) -> usize {
        self as usize
    }

    /// The size of `len` elements.
    pub const fn bytes(self, len: usize) -> usize {
        len / 8 * self.bits() + (len % 8 * self.bits()).div_ceil(8)
    }
}

/// An element type, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DType {
    F32,
    F16,
    Bf16,
    I32,
    U8,
    Bool,
}

impl DType {
    /// As Rust spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::I32 => "i32",
            Self::U8 => "u8",
            Self::Bool => "bool",
        }
    }

    pub const fn width(self) -> Width {
        match self {
            Self::F32 | Self::I32 => Width::Bits32,
            Self::F16 | Self::Bf16 => Width::Bits16,
            Self::U8 | Self::Bool => Width::Bits8,
        }
    }
}

/// A type that a [`TypedTensor`](super::TypedTensor) can hold: `f32`, `i32`, `u8`, `bool`,
/// [`f16`](struct@f16) or [`bf16`]. This trait is sealed.
pub trait Element: Stored + Debug + Display + PartialEq + Send + Sync {}

/// An [`Element`] with arithmetic: `f32`, or `i32`, which wraps. This trait is sealed.
pub trait Number: Element {}

impl Number for f32 {}
impl Number for i32 {}

pub trait Stored: bytemuck::NoUninit + bytemuck::CheckedBitPattern {
    const DTYPE: DType;
    const WIDTH: Width = Self::DTYPE.width();
    const ONE: Self;

    fn into_buffer(values: Vec<Self>) -> Buffer;

    fn from_buffer(buffer: Buffer) -> Vec<Self>;

    fn view(bytes: &[u8]) -> &[Self] {
        bytemuck::checked::cast_slice(bytes)
    }

    fn view_mut(bytes: &mut [u8]) -> &mut [Self] {
        bytemuck::checked::cast_slice_mut(bytes)
    }

    /// The bits by which the value is compared and hashed.
    fn canonical_bits(self) -> u32;
}

impl Element for f32 {}
impl Stored for f32 {
    const DTYPE: DType = DType::F32;
    const ONE: Self = 1.0;

    fn into_buffer(values: Vec<Self>) -> Buffer {
        Buffer::from_words(values)
    }

    fn from_buffer(buffer: Buffer) -> Vec<Self> {
        buffer.into_words()
    }

    fn canonical_bits(self) -> u32 {
        if self.is_nan() { 0x7fc0_0000 } else { self.to_bits() }
    }
}

impl Element for i32 {}
impl Stored for i32 {
    const DTYPE: DType = DType::I32;
    const ONE: Self = 1;

    fn into_buffer(values: Vec<Self>) -> Buffer {
        Buffer::from_words(cast_vec(values))
    }

    fn from_buffer(buffer: Buffer) -> Vec<Self> {
        cast_vec(buffer.into_words())
    }

    fn canonical_bits(self) -> u32 {
        self.cast_unsigned()
    }
}

impl Element for u8 {}
impl Stored for u8 {
    const DTYPE: DType = DType::U8;
    const ONE: Self = 1;

    fn into_buffer(values: Vec<Self>) -> Buffer {
        Buffer::from_bytes(values)
    }

    fn from_buffer(buffer: Buffer) -> Vec<Self> {
        buffer.into_bytes()
    }

    fn canonical_bits(self) -> u32 {
        self.into()
    }
}

impl Element for bool {}
impl Stored for bool {
    const DTYPE: DType = DType::Bool;
    const ONE: Self = true;

    fn into_buffer(values: Vec<Self>) -> Buffer {
        Buffer::from_bytes(values.into_iter().map(u8::from).collect())
    }

    fn from_buffer(buffer: Buffer) -> Vec<Self> {
        buffer.into_bytes().into_iter().map(|byte| byte != 0).collect()
    }

    fn canonical_bits(self) -> u32 {
        self.into()
    }
}

macro_rules! sixteen_bit_floats {
    ($($type:ident is $dtype:ident with NaN $nan:literal;)*) => {$(
        impl Element for $type {}

        impl Stored for $type {
            const DTYPE: DType = DType::$dtype;
            const ONE: Self = $type::ONE;

            fn into_buffer(values: Vec<Self>) -> Buffer {
                Buffer::from_halves(cast_vec(values))
            }

            fn from_buffer(buffer: Buffer) -> Vec<Self> {
                cast_vec(buffer.into_halves())
            }

            fn canonical_bits(self) -> u32 {
                if self.is_nan() { $nan } else { self.to_bits().into() }
            }
        }
    )*};
}

sixteen_bit_floats! {
    f16 is F16 with NaN 0x7e00;
    bf16 is Bf16 with NaN 0x7fc0;
}
