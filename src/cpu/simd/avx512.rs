//! AVX-512, through intrinsics.
//!
//! `fearless_simd` asks for Ice Lake's extensions before it uses 512-bit vectors, which would halve
//! the speed of Skylake and Cascade Lake servers, and it has no masked loads or stores.

use std::arch::x86_64::*;

use super::Isa;
use super::portable::steps;
use crate::plan::Arithmetic;

/// Only [`Avx512::detect`] makes one, so holding one proves that the instructions exist.
#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

/// Only an [`Avx512`] makes one, so it is the same proof.
#[derive(Clone, Copy)]
pub struct Vector(__m512);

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

/// Applies an integer intrinsic to the vectors' bits.
macro_rules! integers {
    ($intrinsic:ident($($vector:expr),+)) => {
        Vector(registers!(_mm512_castsi512_ps($intrinsic($($vector.bits()),+))))
    };
}

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1_u32 << count.min(16)) - 1) as __mmask16
}

impl Isa for Avx512 {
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
    unsafe fn stream(self, target: *mut f32, vector: Vector) {
        // SAFETY: `stream` requires 16 writable values, aligned to a vector.
        unsafe { _mm512_stream_ps(target, vector.0) }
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
    fn widen(self, bytes: &[u8]) -> Vector {
        let bytes: __m128i = bytemuck::pod_read_unaligned(&bytes[..16]);
        Vector(registers!(_mm512_castsi512_ps(_mm512_cvtepu8_epi32(bytes))))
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
    fn pair_products(self, a: Vector, b: Vector) -> Vector {
        integers!(_mm512_madd_epi16(a, b))
    }

    #[inline(always)]
    fn has_dot_products(self) -> bool {
        is_x86_feature_detected!("avx512vnni")
    }

    #[inline(always)]
    unsafe fn dot_products<const QUADS: bool>(self, [lhs, rhs, sums]: [Vector; 3]) -> Vector {
        // SAFETY: `dot_products` requires `has_dot_products`, which is AVX-512 VNNI.
        Vector(unsafe { super::vnni::avx512::<QUADS>([lhs.0, rhs.0, sums.0]) })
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
}

impl Vector {
    #[inline(always)]
    fn bits(self) -> __m512i {
        registers!(_mm512_castps_si512(self.0))
    }
}

impl Arithmetic for Vector {
    type Mask = __mmask16;

    steps! {
        constant(bits: u32) -> Self = |_a| Self(registers!(_mm512_set1_ps(f32::from_bits(bits))));
        add(b: Self) -> Self = |a| Self(registers!(_mm512_add_ps(a.0, b.0)));
        sub(b: Self) -> Self = |a| Self(registers!(_mm512_sub_ps(a.0, b.0)));
        mul(b: Self) -> Self = |a| Self(registers!(_mm512_mul_ps(a.0, b.0)));
        div(b: Self) -> Self = |a| Self(registers!(_mm512_div_ps(a.0, b.0)));
        fma(b: Self, c: Self) -> Self = |a| Self(registers!(_mm512_fmadd_ps(a.0, b.0, c.0)));
        sqrt() -> Self = |a| Self(registers!(_mm512_sqrt_ps(a.0)));
        less(b: Self) -> u16 = |a| registers!(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(a.0, b.0));
        less_equal(b: Self) -> u16 = |a| registers!(_mm512_cmp_ps_mask::<_CMP_LE_OQ>(a.0, b.0));
        equal(b: Self) -> u16 = |a| registers!(_mm512_cmp_ps_mask::<_CMP_EQ_OQ>(a.0, b.0));
        select(mask: u16, b: Self) -> Self = |a| {
            Self(registers!(_mm512_mask_blend_ps(mask, b.0, a.0)))
        };
        may_hold(mask: u16) -> bool = |_a| mask != 0;
        and(b: Self) -> Self = |a| integers!(_mm512_and_si512(a, b));
        or(b: Self) -> Self = |a| integers!(_mm512_or_si512(a, b));
        xor(b: Self) -> Self = |a| integers!(_mm512_xor_si512(a, b));
        shift_left(count: u32) -> Self = |a| integers!(_mm512_sllv_epi32(a, a.constant(count)));
        shift_right(count: u32) -> Self = |a| integers!(_mm512_srlv_epi32(a, a.constant(count)));
        int_add(b: Self) -> Self = |a| integers!(_mm512_add_epi32(a, b));
        int_sub(b: Self) -> Self = |a| integers!(_mm512_sub_epi32(a, b));
        int_mul(b: Self) -> Self = |a| integers!(_mm512_mullo_epi32(a, b));
        int_less(b: Self) -> u16 = |a| registers!(_mm512_cmplt_epi32_mask(a.bits(), b.bits()));
        int_equal(b: Self) -> u16 = |a| registers!(_mm512_cmpeq_epi32_mask(a.bits(), b.bits()));
        to_float() -> Self = |a| Self(registers!(_mm512_cvtepi32_ps(a.bits())));
        to_int() -> Self = |a| Self(registers!(_mm512_castsi512_ps(_mm512_cvttps_epi32(a.0))));
    }
}
