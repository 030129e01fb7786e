//! AVX-512, through intrinsics.
//!
//! `fearless_simd` asks for Ice Lake's extensions before it uses 512-bit vectors, which would halve
//! the speed of Skylake and Cascade Lake servers, and it has no masked loads or stores.

use std::arch::x86_64::*;

use super::portable::steps;
use super::{Isa, Simd, WideVector};
use crate::plan::Arithmetic;
use crate::tensor::Width;

/// Only [`Avx512::detect`] makes one, so holding one proves that the instructions exist.
#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

/// Only an [`Avx512`] makes one, so it is the same proof.
#[derive(Clone, Copy)]
pub struct Vector(__m512);

/// A [`Vector`]'s register, as eight 64-bit lanes.
#[derive(Clone, Copy)]
pub struct Doubles(__m512d);

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("bmi2");
        present.then_some(Self(()))
    }
}

/// Calls intrinsics that touch no memory.
macro_rules! registers {
    ($body:expr) => {{
        // SAFETY: every use has an `Avx512` or a `Vector` at hand.
        unsafe { $body }
    }};
}

/// Private, so that nothing else can make a vector.
trait FromBits {
    fn from_bits(bits: __m512i) -> Self;
}

/// Applies an integer intrinsic to the vectors' bits.
macro_rules! integers {
    ($intrinsic:ident($($vector:expr),+)) => {
        FromBits::from_bits(registers!($intrinsic($($vector.bits()),+)))
    };
}

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1_u32 << count.min(16)) - 1) as __mmask16
}

impl Simd for Avx512 {
    type Lane = f32;
    type Vector = Vector;

    const LANES: usize = 16;
    const NR_VECTORS: usize = 4;

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi2")]
        fn with_avx512<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        registers!(with_avx512(body))
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Vector {
        Vector(registers!(_mm512_set1_ps(value)))
    }

    #[inline(always)]
    unsafe fn read(self, source: *const f32) -> Vector {
        // SAFETY: `read` requires 16 readable values, and the load need not be aligned.
        Vector(unsafe { _mm512_loadu_ps(source) })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32, vector: Vector) {
        // SAFETY: `write` requires 16 writable values, and the store need not be aligned.
        unsafe { _mm512_storeu_ps(target, vector.0) }
    }

    #[inline(always)]
    unsafe fn read_some(self, source: *const f32, count: usize) -> Vector {
        // SAFETY: masked-off lanes touch no memory.
        Vector(unsafe { _mm512_maskz_loadu_ps(first_lanes(count), source) })
    }

    #[inline(always)]
    unsafe fn write_some(self, target: *mut f32, count: usize, vector: Vector) {
        // SAFETY: masked-off lanes touch no memory.
        unsafe { _mm512_mask_storeu_ps(target, first_lanes(count), vector.0) }
    }

    #[inline(always)]
    fn interleave(self, a: Vector, b: Vector) -> [Vector; 2] {
        registers!({
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [
                Vector(_mm512_permutex2var_ps(a.0, low, b.0)),
                Vector(_mm512_permutex2var_ps(a.0, high, b.0)),
            ]
        })
    }

    #[inline(always)]
    fn slide_down(self, Vector(vector): Vector, by: usize) -> Vector {
        Vector(registers!(match by {
            1 => _mm512_permute_ps::<0b01>(vector),
            2 => _mm512_permute_ps::<0b11_10>(vector),
            4 => _mm512_shuffle_f32x4::<0b01>(vector, vector),
            _ => _mm512_shuffle_f32x4::<0b11_10>(vector, vector),
        }))
    }

    #[inline(always)]
    fn deinterleave(self, low: Vector, high: Vector) -> [Vector; 2] {
        registers!({
            let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            let odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
            [
                Vector(_mm512_permutex2var_ps(low.0, even, high.0)),
                Vector(_mm512_permutex2var_ps(low.0, odd, high.0)),
            ]
        })
    }
}

impl Isa for Avx512 {
    type Wide = Doubles;

    #[inline(always)]
    unsafe fn stream(self, target: *mut f32, vector: Vector) {
        // SAFETY: `stream` requires 16 writable values, aligned to a vector.
        unsafe { _mm512_stream_ps(target, vector.0) }
    }

    #[inline(always)]
    fn widen(self, bytes: &[u8]) -> Vector {
        let bytes: __m128i = bytemuck::pod_read_unaligned(&bytes[..16]);
        Vector(registers!(_mm512_castsi512_ps(_mm512_cvtepu8_epi32(bytes))))
    }

    #[inline(always)]
    fn widen_some(self, bytes: &[u8]) -> Vector {
        // SAFETY: masked-off lanes touch no memory.
        let bytes =
            unsafe { _mm_maskz_loadu_epi8(first_lanes(bytes.len()), bytes.as_ptr().cast()) };
        Vector::from_bits(registers!(_mm512_cvtepu8_epi32(bytes)))
    }

    #[inline(always)]
    fn narrow(self, target: &mut [u8], vector: Vector) {
        let lanes = first_lanes(target.len());
        // SAFETY: masked-off lanes touch no memory.
        unsafe {
            _mm512_mask_cvtepi32_storeu_epi8(target.as_mut_ptr().cast(), lanes, vector.bits())
        }
    }

    #[inline(always)]
    fn shuffle(self, vector: Vector, lanes: Vector) -> Vector {
        Vector(registers!(_mm512_permutexvar_ps(lanes.bits(), vector.0)))
    }

    #[inline(always)]
    fn pair_products(self, a: Vector, b: Vector) -> Vector {
        integers!(_mm512_madd_epi16(a, b))
    }

    #[inline(always)]
    fn has_dot_products(self) -> bool {
        is_x86_feature_detected!("avx512vnni")
    }

    #[inline(always)]
    unsafe fn dot_products(self, [lhs, rhs, sums]: [Vector; 3]) -> Vector {
        // SAFETY: `dot_products` requires `has_dot_products`, which is AVX-512 VNNI.
        Vector(unsafe { super::dot_products::avx512([lhs.0, rhs.0, sums.0]) })
    }
}

/// Implements [`Arithmetic`] from the names of each width's intrinsics.
macro_rules! arithmetic {
    ($vector:ident, $width:ident, $mask:ty, $integer:ty:
        $to_bits:ident $from_bits:ident $splat:ident,
        $add:ident $sub:ident $mul:ident $div:ident $fma:ident $sqrt:ident $compare:ident $blend:ident,
        $shift_left:ident $shift_right:ident $int_add:ident $int_sub:ident $int_mul:ident $int_max:ident $int_min:ident,
        $int_less:ident $int_equal:ident $to_float:ident $to_int:ident
    ) => {
        impl $vector {
            #[inline(always)]
            fn bits(self) -> __m512i {
                registers!($to_bits(self.0))
            }
        }

        impl FromBits for $vector {
            #[inline(always)]
            fn from_bits(bits: __m512i) -> Self {
                Self(registers!($from_bits(bits)))
            }
        }

        impl Arithmetic for $vector {
            type Mask = $mask;

            const WIDTH: Width = Width::$width;

            steps! {
                constant(bits: u64) -> Self = |_a| Self::from_bits(registers!($splat(bits as $integer)));
                add(b: Self) -> Self = |a| Self(registers!($add(a.0, b.0)));
                sub(b: Self) -> Self = |a| Self(registers!($sub(a.0, b.0)));
                mul(b: Self) -> Self = |a| Self(registers!($mul(a.0, b.0)));
                div(b: Self) -> Self = |a| Self(registers!($div(a.0, b.0)));
                fma(b: Self, c: Self) -> Self = |a| Self(registers!($fma(a.0, b.0, c.0)));
                sqrt() -> Self = |a| Self(registers!($sqrt(a.0)));
                less(b: Self) -> $mask = |a| registers!($compare::<_CMP_LT_OQ>(a.0, b.0));
                less_equal(b: Self) -> $mask = |a| registers!($compare::<_CMP_LE_OQ>(a.0, b.0));
                equal(b: Self) -> $mask = |a| registers!($compare::<_CMP_EQ_OQ>(a.0, b.0));
                select(mask: $mask, b: Self) -> Self = |a| Self(registers!($blend(mask, b.0, a.0)));
                may_hold(mask: $mask) -> bool = |_a| mask != 0;
                and(b: Self) -> Self = |a| integers!(_mm512_and_si512(a, b));
                or(b: Self) -> Self = |a| integers!(_mm512_or_si512(a, b));
                xor(b: Self) -> Self = |a| integers!(_mm512_xor_si512(a, b));
                shift_left(by: u32) -> Self = |a| integers!($shift_left(a, a.constant(by.into())));
                shift_right(by: u32) -> Self = |a| integers!($shift_right(a, a.constant(by.into())));
                int_add(b: Self) -> Self = |a| integers!($int_add(a, b));
                int_sub(b: Self) -> Self = |a| integers!($int_sub(a, b));
                int_mul(b: Self) -> Self = |a| integers!($int_mul(a, b));
                int_maximum(b: Self) -> Self = |a| integers!($int_max(a, b));
                int_minimum(b: Self) -> Self = |a| integers!($int_min(a, b));
                int_less(b: Self) -> $mask = |a| registers!($int_less(a.bits(), b.bits()));
                int_equal(b: Self) -> $mask = |a| registers!($int_equal(a.bits(), b.bits()));
                to_float() -> Self = |a| Self(registers!($to_float(a.bits())));
                to_int() -> Self = |a| Self::from_bits(registers!($to_int(a.0)));
            }
        }
    };
}

arithmetic! { Vector, Bits32, __mmask16, i32:
    _mm512_castps_si512 _mm512_castsi512_ps _mm512_set1_epi32,
    _mm512_add_ps _mm512_sub_ps _mm512_mul_ps _mm512_div_ps _mm512_fmadd_ps _mm512_sqrt_ps
    _mm512_cmp_ps_mask _mm512_mask_blend_ps,
    _mm512_sllv_epi32 _mm512_srlv_epi32 _mm512_add_epi32 _mm512_sub_epi32 _mm512_mullo_epi32
    _mm512_max_epi32 _mm512_min_epi32,
    _mm512_cmplt_epi32_mask _mm512_cmpeq_epi32_mask _mm512_cvtepi32_ps _mm512_cvttps_epi32
}

arithmetic! { Doubles, Bits64, __mmask8, i64:
    _mm512_castpd_si512 _mm512_castsi512_pd _mm512_set1_epi64,
    _mm512_add_pd _mm512_sub_pd _mm512_mul_pd _mm512_div_pd _mm512_fmadd_pd _mm512_sqrt_pd
    _mm512_cmp_pd_mask _mm512_mask_blend_pd,
    _mm512_sllv_epi64 _mm512_srlv_epi64 _mm512_add_epi64 _mm512_sub_epi64 _mm512_mullo_epi64
    _mm512_max_epi64 _mm512_min_epi64,
    _mm512_cmplt_epi64_mask _mm512_cmpeq_epi64_mask _mm512_cvtepi64_pd _mm512_cvttpd_epi64
}

impl Doubles {
    /// The lanes of `self` and then `other` that `first`, and `first` plus `offset`, number.
    #[inline(always)]
    fn shuffles(self, other: Self, first: [i64; 8], offset: i64) -> [Self; 2] {
        let [a, b, c, d, e, f, g, h] = first;
        registers!({
            let first = _mm512_setr_epi64(a, b, c, d, e, f, g, h);
            let second = _mm512_add_epi64(first, _mm512_set1_epi64(offset));
            [
                Self(_mm512_permutex2var_pd(self.0, first, other.0)),
                Self(_mm512_permutex2var_pd(self.0, second, other.0)),
            ]
        })
    }
}

impl WideVector for Doubles {
    type Words = Vector;

    #[inline(always)]
    fn from_words(words: Vector) -> Self {
        Self::from_bits(words.bits())
    }

    steps! {
        words() -> Vector = |a| Vector::from_bits(a.bits());
        interleave(b: Self) -> [Self; 2] = |a| a.shuffles(b, [0, 8, 1, 9, 2, 10, 3, 11], 4);
        deinterleave(b: Self) -> [Self; 2] = |a| a.shuffles(b, [0, 2, 4, 6, 8, 10, 12, 14], 1);
    }
}
