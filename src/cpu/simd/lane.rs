//! The two lane widths, so that a kernel is written once for both.
//!
//! Kernels hold any 32-bit element as an `f32` and any 64-bit one as an `f64`: only the steps that they
//! run give the bits a meaning.

use bytemuck::Pod;

use super::{Isa, Simd};
use crate::plan::{Arithmetic, Literal};
use crate::tensor::Width;

pub trait Lane: Pod + Default + Send + Sync {
    const WIDTH: Width;

    type Simd<I: Isa>: Simd<Lane = Self>;

    fn simd<I: Isa>(isa: I) -> Self::Simd<I>;

    /// From the low bits.
    fn with_bits(bits: u64) -> Self;

    fn bits(self) -> u64;

    #[inline(always)]
    fn of(literal: Literal) -> Self {
        Self::with_bits(literal.at(Self::WIDTH))
    }
}

impl Lane for f32 {
    const WIDTH: Width = Width::Bits32;

    type Simd<I: Isa> = I;

    #[inline(always)]
    fn simd<I: Isa>(isa: I) -> I {
        isa
    }

    #[inline(always)]
    fn with_bits(bits: u64) -> Self {
        Self::from_bits(bits as u32)
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        self.to_bits().into()
    }
}

impl Lane for f64 {
    const WIDTH: Width = Width::Bits64;

    type Simd<I: Isa> = Wide<I>;

    #[inline(always)]
    fn simd<I: Isa>(isa: I) -> Wide<I> {
        Wide(isa)
    }

    #[inline(always)]
    fn with_bits(bits: u64) -> Self {
        Self::from_bits(bits)
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        self.to_bits()
    }
}

/// What an instruction set supplies for 64-bit lanes. They are loaded and stored as pairs of words.
pub trait WideVector: Arithmetic {
    type Words;

    fn from_words(words: Self::Words) -> Self;
    fn words(self) -> Self::Words;
    fn interleave(self, other: Self) -> [Self; 2];
    fn deinterleave(self, high: Self) -> [Self; 2];
}

/// An instruction set's vectors of 64-bit lanes.
#[derive(Clone, Copy)]
pub struct Wide<I>(I);

impl<I: Isa> Simd for Wide<I> {
    type Lane = f64;
    type Vector = I::Wide;

    const LANES: usize = I::LANES / 2;
    const NR_VECTORS: usize = I::NR_VECTORS;

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        self.0.enter(body)
    }

    #[inline(always)]
    fn splat(self, value: f64) -> I::Wide {
        I::Wide::from_words(self.0.zero()).constant(value.to_bits())
    }

    #[inline(always)]
    unsafe fn read(self, source: *const f64) -> I::Wide {
        // SAFETY: `LANES` readable values are a vector of readable words.
        I::Wide::from_words(unsafe { self.0.read(source.cast()) })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f64, vector: I::Wide) {
        // SAFETY: `LANES` writable values are a vector of writable words.
        unsafe { self.0.write(target.cast(), vector.words()) }
    }

    #[inline(always)]
    unsafe fn read_some(self, source: *const f64, count: usize) -> I::Wide {
        // SAFETY: each readable value is two readable words.
        I::Wide::from_words(unsafe { self.0.read_some(source.cast(), 2 * count) })
    }

    #[inline(always)]
    unsafe fn write_some(self, target: *mut f64, count: usize, vector: I::Wide) {
        // SAFETY: each writable value is two writable words.
        unsafe { self.0.write_some(target.cast(), 2 * count, vector.words()) }
    }

    #[inline(always)]
    fn interleave(self, a: I::Wide, b: I::Wide) -> [I::Wide; 2] {
        a.interleave(b)
    }

    #[inline(always)]
    fn deinterleave(self, low: I::Wide, high: I::Wide) -> [I::Wide; 2] {
        low.deinterleave(high)
    }

    #[inline(always)]
    fn slide_down(self, vector: I::Wide, by: usize) -> I::Wide {
        I::Wide::from_words(self.0.slide_down(vector.words(), 2 * by))
    }
}
