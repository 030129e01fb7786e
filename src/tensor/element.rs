//! The types that a tensor can hold.

use std::fmt::{Debug, Display};

use bytemuck::allocation::cast_vec;

use super::Buffer;

/// How much room an element takes. Kernels know no more about its type than this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    Byte = 1,
    Word = 4,
}

/// A type that a [`TypedTensor`](super::TypedTensor) can hold. This trait is sealed.
pub trait Element: Stored + Debug + Display + PartialEq + From<bool> + Send + Sync {}

pub trait Stored: bytemuck::NoUninit + bytemuck::CheckedBitPattern {
    const WIDTH: Width;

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
    const WIDTH: Width = Width::Word;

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
    const WIDTH: Width = Width::Word;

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
    const WIDTH: Width = Width::Byte;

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
    const WIDTH: Width = Width::Byte;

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
