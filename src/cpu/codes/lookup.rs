//! Replacing codes by their entries in a table of 256.
#![allow(unsafe_code)]

use crate::cpu::simd::Vectors;
use crate::plan::CodeTable;

pub fn look_up(vectors: Vectors, table: &CodeTable, codes: &mut [u8]) {
    let rest = match vectors {
        #[cfg(target_arch = "x86_64")]
        Vectors::Avx512(_) if is_x86_feature_detected!("avx512vbmi") => {
            // SAFETY: the processor has these extensions.
            return unsafe { x86::by_permutes(table, codes) };
        }
        #[cfg(target_arch = "x86_64")]
        // SAFETY: both have AVX2.
        Vectors::Avx512(_) | Vectors::Avx2(_) => unsafe { x86::by_shuffles(table, codes) },
        Vectors::Baseline(_) => codes,
    };
    rest.iter_mut().for_each(|code| *code = table[usize::from(*code)]);
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use crate::plan::CodeTable;

    /// Each half of the table fits two registers, and a code's top bit picks the half.
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
    pub fn by_permutes(table: &CodeTable, codes: &mut [u8]) {
        // SAFETY: the table has four vectors.
        let [a, b, c, d] =
            [0, 64, 128, 192].map(|at| unsafe { _mm512_loadu_epi8(table[at..].as_ptr().cast()) });
        for codes in codes.chunks_mut(64) {
            let lanes = u64::MAX >> (64 - codes.len());
            // SAFETY: masked-off lanes touch no memory.
            unsafe {
                let indices = _mm512_maskz_loadu_epi8(lanes, codes.as_ptr().cast());
                let low = _mm512_permutex2var_epi8(a, indices, b);
                let high = _mm512_permutex2var_epi8(c, indices, d);
                let entries = _mm512_mask_blend_epi8(_mm512_movepi8_mask(indices), low, high);
                _mm512_mask_storeu_epi8(codes.as_mut_ptr().cast(), lanes, entries);
            }
        }
    }

    /// A shuffle looks up sixteen entries, and gives zero for an index with its top bit set. Returns the
    /// codes after the last whole vector.
    #[target_feature(enable = "avx2")]
    pub fn by_shuffles<'a>(table: &CodeTable, codes: &'a mut [u8]) -> &'a mut [u8] {
        let (vectors, rest) = codes.as_chunks_mut::<32>();
        for codes in vectors {
            let mut indices: __m256i = cast(*codes);
            let mut entries = _mm256_setzero_si256();
            for &row in table.as_chunks::<16>().0 {
                // The sum is under 128 only for an index under 16.
                let within = _mm256_adds_epu8(indices, _mm256_set1_epi8(0x70));
                let row = _mm256_broadcastsi128_si256(cast(row));
                entries = _mm256_or_si256(entries, _mm256_shuffle_epi8(row, within));
                indices = _mm256_sub_epi8(indices, _mm256_set1_epi8(16));
            }
            *codes = cast(entries);
        }
        rest
    }
}
