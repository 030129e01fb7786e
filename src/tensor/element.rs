//! The types that a tensor can hold.

use std::fmt::{Debug, Display};

use bytemuck::allocation::{cast_vec, try_cast_vec};
use half::{bf16, f16};
use num_complex::Complex;

use super::{Buffer, DType, Width};

/// A type that a [`TypedTensor`](super::TypedTensor) can hold: a [`Scalar`], `u8`, `bool`,
/// [`f16`](struct@f16) or [`bf16`]. This trait is sealed.
pub trait Element: Stored + Debug + Display + PartialEq + Send + Sync {}

/// An [`Element`] with arithmetic: a [`Number`], or a [`Complex`] of a [`Float`]. This trait is sealed.
pub trait Scalar: Element {}

/// A [`Scalar`] with an order: a [`Float`], or `i32` or `i64`, which wrap. This trait is sealed.
pub trait Number: Scalar {}

/// `f32` or `f64`. This trait is sealed.
pub trait Float: Number + Real {}

impl Scalar for f32 {}
impl Scalar for f64 {}
impl Scalar for i32 {}
impl Scalar for i64 {}
impl<T: Float> Scalar for Complex<T> {}
impl Number for f32 {}
impl Number for f64 {}
impl Number for i32 {}
impl Number for i64 {}
impl Float for f32 {}
impl Float for f64 {}

impl DType {
    /// The value that stands for `T`.
    pub const fn of<T: Element>() -> Self {
        T::DTYPE
    }
}

/// What a complex number needs of its parts.
pub trait Real: bytemuck::Pod + num_traits::Num + PartialOrd {
    const COMPLEX: DType;
    const COMPLEX_ONE: Complex<Self>;

    fn nearest(value: f64) -> Self;
}

impl Real for f32 {
    const COMPLEX: DType = DType::ComplexF32;
    const COMPLEX_ONE: Complex<Self> = Complex::new(1.0, 0.0);

    fn nearest(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    const COMPLEX: DType = DType::ComplexF64;
    const COMPLEX_ONE: Complex<Self> = Complex::new(1.0, 0.0);

    fn nearest(value: f64) -> Self {
        value
    }
}

pub trait Stored: bytemuck::NoUninit + bytemuck::CheckedBitPattern {
    /// The type of a complex number's parts, or else the type itself.
    type Part: Element;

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
    fn canonical_bits(self) -> u128;
}

impl Element for f32 {}
impl Stored for f32 {
    type Part = Self;

    const DTYPE: DType = DType::F32;
    const ONE: Self = 1.0;

    fn into_buffer(values: Vec<Self>) -> Buffer {
        Buffer::from_words(values)
    }

    fn from_buffer(buffer: Buffer) -> Vec<Self> {
        buffer.into_words()
    }

    fn canonical_bits(self) -> u128 {
        if self.is_nan() { 0x7fc0_0000 } else { self.to_bits().into() }
    }
}

impl Element for i32 {}
impl Stored for i32 {
    type Part = Self;

    const DTYPE: DType = DType::I32;
    const ONE: Self = 1;

    fn into_buffer(values: Vec<Self>) -> Buffer {
        Buffer::from_words(cast_vec(values))
    }

    fn from_buffer(buffer: Buffer) -> Vec<Self> {
        cast_vec(buffer.into_words())
    }

    fn canonical_bits(self) -> u128 {
        self.cast_unsigned().into()
    }
}

impl Element for u8 {}
impl Stored for u8 {
    type Part = Self;

    const DTYPE: DType = DType::U8;
    const ONE: Self = 1;

    fn into_buffer(values: Vec<Self>) -> Buffer {
        Buffer::from_bytes(values)
    }

    fn from_buffer(buffer: Buffer) -> Vec<Self> {
        buffer.into_bytes()
    }

    fn canonical_bits(self) -> u128 {
        self.into()
    }
}

impl Element for bool {}
impl Stored for bool {
    type Part = Self;

    const DTYPE: DType = DType::Bool;
    const ONE: Self = true;

    fn into_buffer(values: Vec<Self>) -> Buffer {
        Buffer::from_bytes(values.into_iter().map(u8::from).collect())
    }

    fn from_buffer(buffer: Buffer) -> Vec<Self> {
        buffer.into_bytes().into_iter().map(|byte| byte != 0).collect()
    }

    fn canonical_bits(self) -> u128 {
        self.into()
    }
}

macro_rules! sixteen_bit_floats {
    ($($type:ident is $dtype:ident with NaN $nan:literal;)*) => {$(
        impl Element for $type {}

        impl Stored for $type {
            type Part = Self;

            const DTYPE: DType = DType::$dtype;
            const ONE: Self = $type::ONE;

            fn into_buffer(values: Vec<Self>) -> Buffer {
                Buffer::from_halves(cast_vec(values))
            }

            fn from_buffer(buffer: Buffer) -> Vec<Self> {
                cast_vec(buffer.into_halves())
            }

            fn canonical_bits(self) -> u128 {
                if self.is_nan() { $nan } else { self.to_bits().into() }
            }
        }
    )*};
}

sixteen_bit_floats! {
    f16 is F16 with NaN 0x7e00;
    bf16 is Bf16 with NaN 0x7fc0;
}

macro_rules! sixty_four_bits {
    ($($type:ident is $dtype:ident, with bits $bits:expr;)*) => {$(
        impl Element for $type {}

        impl Stored for $type {
            type Part = Self;

            const DTYPE: DType = DType::$dtype;
            const ONE: Self = 1 as $type;

            fn into_buffer(values: Vec<Self>) -> Buffer {
                Buffer::from_doubles(cast_vec(values))
            }

            fn from_buffer(buffer: Buffer) -> Vec<Self> {
                cast_vec(buffer.into_doubles())
            }

            fn canonical_bits(self) -> u128 {
                $bits(self).into()
            }
        }
    )*};
}

sixty_four_bits! {
    f64 is F64, with bits |x: f64| if x.is_nan() { 0x7ff8 << 48 } else { x.to_bits() };
    i64 is I64, with bits i64::cast_unsigned;
}

impl<T: Float> Element for Complex<T> {}
impl<T: Float> Stored for Complex<T> {
    type Part = T;

    const DTYPE: DType = T::COMPLEX;
    const ONE: Self = T::COMPLEX_ONE;

    fn into_buffer(values: Vec<Self>) -> Buffer {
        T::into_buffer(cast_vec(values))
    }

    fn from_buffer(buffer: Buffer) -> Vec<Self> {
        // A vector with room for an odd number of parts cannot change its type.
        try_cast_vec(T::from_buffer(buffer))
            .unwrap_or_else(|(_, parts)| bytemuck::cast_slice(&parts).to_vec())
    }

    fn canonical_bits(self) -> u128 {
        self.re.canonical_bits() | self.im.canonical_bits() << T::WIDTH.bits()
    }
}
