//! Every instruction set but AVX-512, through `fearless_simd`.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use fearless_simd::prelude::*;

use super::{InstructionSet, Isa, Simd as _, WIDEST, WideVector};
use crate::plan::Arithmetic;
use crate::tensor::Width;

pub use target::{BASELINE, Baseline};

#[cfg(target_arch = "x86_64")]
mod target {
    pub type Baseline = fearless_simd::Sse2;
    pub const BASELINE: super::InstructionSet = super::InstructionSet::Sse2;
    pub fn token() -> Option<Baseline> {
        fearless_simd::Level::baseline().as_sse2()
    }
}

#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod target {
    pub type Baseline = fearless_simd::Neon;
    pub const BASELINE: super::InstructionSet = super::InstructionSet::Neon;
    pub fn token() -> Option<Baseline> {
        fearless_simd::Level::baseline().as_neon()
    }
}

#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod target {
    pub type Baseline = fearless_simd::WasmSimd128;
    pub const BASELINE: super::InstructionSet = super::InstructionSet::Simd128;
    pub fn token() -> Option<Baseline> {
        fearless_simd::Level::baseline().as_wasm_simd128()
    }
}

#[cfg(not(any(
    target_arch = "x86_64",
    all(target_arch = "aarch64", target_feature = "neon"),
    all(target_arch = "wasm32", target_feature = "simd128")
)))]
mod target {
    pub type Baseline = fearless_simd::Fallback;
    pub const BASELINE: super::InstructionSet = super::InstructionSet::Scalar;
    pub fn token() -> Option<Baseline> {
        Some(Baseline::new())
    }
}

pub fn baseline() -> Portable<Baseline> {
    Portable(target::token().expect("the target's baseline is always there"))
}

#[derive(Clone, Copy, Debug)]
pub struct Portable<S>(pub S);

#[derive(Clone, Copy)]
pub struct Vector<S: Simd>(S::f32s);

#[derive(Clone, Copy)]
pub struct Doubles<S: Simd>(S::f64s);

/// Which of AVX2's lanes are among the first `count`, which is under 8.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn first_lanes(count: usize) -> __m256i {
    const MASKS: [i32; 16] = [-1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, 0, 0];
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&MASKS[8 - count..][..8]))
}

/// Kept out of line: only the last vector of an odd row comes here.
///
/// # Safety
/// As for `copy_nonoverlapping`.
#[cold]
#[inline(never)]
unsafe fn copy_lanes(source: *const f32, target: *mut f32, count: usize) {
    // SAFETY: this function has the contract of the copy.
    unsafe { source.copy_to_nonoverlapping(target, count) }
}

impl<S: Simd> super::Simd for Portable<S> {
    type Lane = f32;
    type Vector = Vector<S>;

    const LANES: usize = S::f32s::LEN;
    const NR_VECTORS: usize = if cfg!(target_arch = "aarch64") { 4 } else { 2 };
    const MULTIPLIES_BY_LANE: bool = cfg!(all(target_arch = "aarch64", target_feature = "neon"));

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        self.0.vectorize(body)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Vector<S> {
        Vector(S::f32s::splat(self.0, value))
    }

    /// The compiler would take the lane through memory.
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    #[inline(always)]
    fn splat_lane<const LANE: usize>(self, vector: Vector<S>) -> Vector<S> {
        use std::arch::aarch64::{vdupq_laneq_f32, vld1q_f32, vst1q_f32};

        let mut lanes = [0.0; 4];
        // SAFETY: the build has NEON, whose vectors have four lanes.
        unsafe {
            let all = vld1q_f32(vector.0.as_slice().as_ptr());
            let one = match LANE {
                0 => vdupq_laneq_f32::<0>(all),
                1 => vdupq_laneq_f32::<1>(all),
                2 => vdupq_laneq_f32::<2>(all),
                _ => vdupq_laneq_f32::<3>(all),
            };
            vst1q_f32(lanes.as_mut_ptr(), one);
            self.read(lanes.as_ptr())
        }
    }

    #[inline(always)]
    unsafe fn read(self, source: *const f32) -> Vector<S> {
        // SAFETY: `read` requires `LANES` readable values.
        let lanes = unsafe { std::slice::from_raw_parts(source, Self::LANES) };
        Vector(S::f32s::from_slice(self.0, lanes))
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32, vector: Vector<S>) {
        // SAFETY: `write` requires `LANES` writable values.
        vector.0.store_slice(unsafe { std::slice::from_raw_parts_mut(target, Self::LANES) });
    }

    #[inline(always)]
    unsafe fn read_some(self, source: *const f32, count: usize) -> Vector<S> {
        // SAFETY: no more than `count` values of `source` are read, and `lanes` holds a vector.
        // Eight lanes mean AVX2.
        unsafe {
            if count >= Self::LANES {
                return self.read(source);
            }
            let mut lanes = [0.0; WIDEST];
            match Self::LANES {
                #[cfg(target_arch = "x86_64")]
                8 => _mm256_storeu_ps(
                    lanes.as_mut_ptr(),
                    _mm256_maskload_ps(source, first_lanes(count)),
                ),
                _ => copy_lanes(source, lanes.as_mut_ptr(), count),
            }
            self.read(lanes.as_ptr())
        }
    }

    #[inline(always)]
    unsafe fn write_some(self, target: *mut f32, count: usize, vector: Vector<S>) {
        // SAFETY: no more than `count` values of `target` are written, and `lanes` holds a vector.
        // Eight lanes mean AVX2.
        unsafe {
            if count >= Self::LANES {
                return self.write(target, vector);
            }
            let mut lanes = [0.0; WIDEST];
            self.write(lanes.as_mut_ptr(), vector);
            match Self::LANES {
                #[cfg(target_arch = "x86_64")]
                8 => {
                    _mm256_maskstore_ps(target, first_lanes(count), _mm256_loadu_ps(lanes.as_ptr()))
                }
                _ => copy_lanes(lanes.as_ptr(), target, count),
            }
        }
    }

    #[inline(always)]
    fn interleave(self, a: Vector<S>, b: Vector<S>) -> [Vector<S>; 2] {
        let (low, high) = a.0.interleave(b.0);
        [Vector(low), Vector(high)]
    }

    #[inline(always)]
    fn slide_down(self, vector: Vector<S>, by: usize) -> Vector<S> {
        Vector(match by {
            1 => vector.0.slide::<1>(vector.0),
            2 => vector.0.slide::<2>(vector.0),
            _ => vector.0.slide::<4>(vector.0),
        })
    }

    #[inline(always)]
    fn deinterleave(self, low: Vector<S>, high: Vector<S>) -> [Vector<S>; 2] {
        let (even, odd) = low.0.deinterleave(high.0);
        [Vector(even), Vector(odd)]
    }
}

impl<S: Simd> Isa for Portable<S> {
    type Wide = Doubles<S>;

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    unsafe fn stream(self, target: *mut f32, vector: Vector<S>) {
        // SAFETY: `stream` requires a writable, aligned vector. Eight lanes mean AVX2.
        unsafe {
            match Self::LANES {
                8 => _mm256_stream_ps(target, vector.register()),
                _ => _mm_stream_ps(target, vector.register()),
            }
        }
    }

    #[inline(always)]
    fn narrow(self, target: &mut [u8], vector: Vector<S>) {
        #[cfg(target_arch = "x86_64")]
        if let (8, Some(target)) = (Self::LANES, target.first_chunk_mut()) {
            // SAFETY: eight lanes mean AVX2.
            *target = unsafe {
                let lanes = vector.register();
                let halves = _mm_packus_epi32(
                    _mm256_castsi256_si128(lanes),
                    _mm256_extracti128_si256::<1>(lanes),
                );
                _mm_cvtsi128_si64(_mm_packus_epi16(halves, halves)).to_le_bytes()
            };
            return;
        }
        let lanes = vector.unsigned();
        target.iter_mut().zip(lanes.as_slice()).for_each(|(byte, &lane)| *byte = lane as u8);
    }

    #[inline(always)]
    fn widen(self, bytes: &[u8]) -> Vector<S> {
        #[cfg(target_arch = "x86_64")]
        if Self::LANES == 8 {
            let bytes = bytemuck::pod_read_unaligned(&bytes[..8]);
            // SAFETY: eight lanes mean AVX2.
            let lanes = unsafe { _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bytes)) };
            return self.zero().with_register(lanes);
        }
        let mut lanes = [0; WIDEST];
        for (lane, &byte) in lanes.iter_mut().zip(&bytes[..Self::LANES]) {
            *lane = byte.into();
        }
        Vector(S::u32s::from_slice(self.0, &lanes[..Self::LANES]).bitcast())
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn shuffle(self, vector: Vector<S>, lanes: Vector<S>) -> Vector<S> {
        assert!(Self::LANES == 8);
        // SAFETY: eight lanes mean AVX2.
        vector
            .with_register(unsafe { _mm256_permutevar8x32_ps(vector.register(), lanes.register()) })
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn pair_products(self, a: Vector<S>, b: Vector<S>) -> Vector<S> {
        // SAFETY: eight lanes mean AVX2, and every x86-64 processor has SSE2.
        unsafe {
            match Self::LANES {
                8 => a.with_register(_mm256_madd_epi16(a.register(), b.register())),
                _ => a.with_register(_mm_madd_epi16(a.register(), b.register())),
            }
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn has_dot_products(self) -> bool {
        Self::LANES == 8 && is_x86_feature_detected!("avxvnni")
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    unsafe fn dot_products(self, [lhs, rhs, sums]: [Vector<S>; 3]) -> Vector<S> {
        let registers = [lhs.register(), rhs.register(), sums.register()];
        // SAFETY: `dot_products` requires `has_dot_products`, which is AVX-VNNI.
        sums.with_register(unsafe { super::dot_products::avx2(registers) })
    }

    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    #[inline(always)]
    fn has_dot_products(self) -> bool {
        std::arch::is_aarch64_feature_detected!("dotprod")
    }

    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    #[inline(always)]
    unsafe fn dot_products(self, [lhs, rhs, sums]: [Vector<S>; 3]) -> Vector<S> {
        let registers = [lhs.register(), rhs.register(), sums.register()];
        // SAFETY: `dot_products` requires `has_dot_products`.
        sums.with_register(unsafe { super::dot_products::neon(registers) })
    }
}

#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon")))]
impl<S: Simd> Vector<S> {
    /// As the type that intrinsics take, which has this vector's size.
    #[inline(always)]
    fn register<R: bytemuck::Pod>(self) -> R {
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(self.0.as_slice()))
    }

    #[inline(always)]
    fn with_register<R: bytemuck::Pod>(self, register: R) -> Self {
        Self(S::f32s::from_slice(self.0.token(), bytemuck::cast_slice(&[register])))
    }
}

macro_rules! steps {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = |$this:ident| $body:expr;)*) => {
        $(#[inline(always)]
        fn $name(self, $($argument: $type),*) -> $result {
            let $this = self;
            $body
        })*
    };
}

#[cfg(target_arch = "x86_64")]
pub(super) use steps;

/// Implements [`Arithmetic`] from the names of one width's types, and any steps that it overrides.
macro_rules! arithmetic {
    ($vector:ident, $width:ident, $unsigned:ident, $signed:ident, $mask:ident { $($overrides:tt)* }) => {
        impl<S: Simd> $vector<S> {
            #[inline(always)]
            fn unsigned(self) -> S::$unsigned {
                self.0.bitcast()
            }

            #[inline(always)]
            fn signed(self) -> S::$signed {
                self.0.bitcast()
            }
        }

        impl<S: Simd> Arithmetic for $vector<S> {
            type Mask = S::$mask;

            const WIDTH: Width = Width::$width;

            $($overrides)*

            steps! {
                constant(bits: u64) -> Self = |a| Self(S::$unsigned::splat(a.0.token(), bits as _).bitcast());
                add(b: Self) -> Self = |a| Self(a.0 + b.0);
                sub(b: Self) -> Self = |a| Self(a.0 - b.0);
                mul(b: Self) -> Self = |a| Self(a.0 * b.0);
                div(b: Self) -> Self = |a| Self(a.0 / b.0);
                fma(b: Self, c: Self) -> Self = |a| Self(a.0.mul_add_precise(b.0, c.0));
                sqrt() -> Self = |a| Self(a.0.sqrt());
                less(b: Self) -> S::$mask = |a| a.0.simd_lt(b.0);
                less_equal(b: Self) -> S::$mask = |a| a.0.simd_le(b.0);
                equal(b: Self) -> S::$mask = |a| a.0.simd_eq(b.0);
                select(mask: S::$mask, b: Self) -> Self = |a| Self(mask.select(a.0, b.0));
                may_hold(mask: S::$mask) -> bool = |_a| mask.any_true();
                and(b: Self) -> Self = |a| Self((a.unsigned() & b.unsigned()).bitcast());
                or(b: Self) -> Self = |a| Self((a.unsigned() | b.unsigned()).bitcast());
                xor(b: Self) -> Self = |a| Self((a.unsigned() ^ b.unsigned()).bitcast());
                shift_left(count: u32) -> Self = |a| Self((a.unsigned() << count).bitcast());
                shift_right(count: u32) -> Self = |a| Self((a.unsigned() >> count).bitcast());
                int_add(b: Self) -> Self = |a| Self((a.unsigned() + b.unsigned()).bitcast());
                int_sub(b: Self) -> Self = |a| Self((a.unsigned() - b.unsigned()).bitcast());
                int_mul(b: Self) -> Self = |a| Self((a.unsigned() * b.unsigned()).bitcast());
                int_maximum(b: Self) -> Self = |a| Self(a.signed().max(b.signed()).bitcast());
                int_minimum(b: Self) -> Self = |a| Self(a.signed().min(b.signed()).bitcast());
                int_less(b: Self) -> S::$mask = |a| a.signed().simd_lt(b.signed());
                int_equal(b: Self) -> S::$mask = |a| a.signed().simd_eq(b.signed());
                to_float() -> Self = |a| Self(a.signed().to_float());
                to_int() -> Self = |a| Self(a.0.to_int::<S::$signed>().bitcast());
            }
        }
    };
}

arithmetic! { Vector, Bits32, u32s, i32s, mask32s {
    #[cfg(target_arch = "x86_64")]
    steps! {
        at_least(b: Self) -> Self = |a| match S::f32s::LEN {
            // SAFETY: eight lanes mean AVX2.
            8 => a.with_register(unsafe { _mm256_max_ps(b.register(), a.register()) }),
            _ => b.select(a.less(b), a),
        };
        at_most(b: Self) -> Self = |a| match S::f32s::LEN {
            // SAFETY: eight lanes mean AVX2.
            8 => a.with_register(unsafe { _mm256_min_ps(b.register(), a.register()) }),
            _ => b.select(b.less(a), a),
        };
    }
}}

arithmetic! { Doubles, Bits64, u64s, i64s, mask64s {} }

impl<S: Simd> WideVector for Doubles<S> {
    type Words = Vector<S>;

    #[inline(always)]
    fn from_words(words: Vector<S>) -> Self {
        Self(words.0.bitcast())
    }

    steps! {
        words() -> Vector<S> = |a| Vector(a.0.bitcast());
        interleave(b: Self) -> [Self; 2] = |a| {
            let (low, high) = a.0.interleave(b.0);
            [Self(low), Self(high)]
        };
        deinterleave(b: Self) -> [Self; 2] = |a| {
            let (even, odd) = a.0.deinterleave(b.0);
            [Self(even), Self(odd)]
        };
    }
}
