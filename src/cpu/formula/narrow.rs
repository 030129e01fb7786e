//! Elements of fewer than 32 bits, to and from the words that formulas compute with.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::tensor::Width;

#[inline(always)]
pub fn read(width: Width, bytes: &[u8], address: usize) -> f32 {
    f32::from_bits(match width {
        Width::Bits8 => bytes[address].into(),
        Width::Bits16 => cast_slice::<_, u16>(bytes)[address].into(),
        _ => {
            let bit = address * width.bits();
            u32::from(bytes[bit / 8]) >> (bit % 8) & ((1 << width.bits()) - 1)
        }
    })
}

/// Fills `out` with the elements from number `first` on.
#[inline(always)]
pub fn widen(width: Width, bytes: &[u8], first: usize, out: &mut [f32]) {
    match width {
        Width::Bits2 => unpack::<4>(width, bytes, first, out),
        Width::Bits4 => unpack::<2>(width, bytes, first, out),
        Width::Bits8 => unpack::<1>(width, bytes, first, out),
        Width::Bits16 | Width::Bits32 => {
            let halves = &cast_slice::<_, u16>(bytes)[first..][..out.len()];
            out.iter_mut().zip(halves).for_each(|(out, &half)| *out = f32::from_bits(half.into()));
        }
    }
}

/// As [`widen`], with `N` elements in a byte.
#[inline(always)]
fn unpack<const N: usize>(width: Width, bytes: &[u8], first: usize, out: &mut [f32]) {
    let (head, rest) = out.split_at_mut((first.wrapping_neg() % N).min(out.len()));
    let (body, tail) = rest.as_chunks_mut::<N>();
    for (out, &byte) in body.iter_mut().zip(&bytes[first.div_ceil(N)..]) {
        for (index, out) in out.iter_mut().enumerate() {
            *out = f32::from_bits(u32::from(byte) >> (8 / N * index) & (0xff >> (8 - 8 / N)));
        }
    }
    let after = first + head.len() + N * body.len();
    for (out, address) in head.iter_mut().zip(first..).chain(tail.iter_mut().zip(after..)) {
        *out = read(width, bytes, address);
    }
}

/// Fills `out` with the low bits of `words`. Spare bits of the last byte are zero.
#[inline(always)]
pub fn store(width: Width, words: &[f32], out: &mut [u8]) {
    match width {
        Width::Bits2 => pack::<4>(words, out),
        Width::Bits4 => pack::<2>(words, out),
        Width::Bits8 => pack::<1>(words, out),
        Width::Bits16 | Width::Bits32 => {
            let halves = cast_slice_mut::<_, u16>(out).iter_mut();
            halves.zip(words).for_each(|(half, word)| *half = word.to_bits() as u16);
        }
    }
}

/// As [`store`], with `N` elements in a byte.
#[inline(always)]
fn pack<const N: usize>(words: &[f32], out: &mut [u8]) {
    #[inline(always)]
    fn byte<const N: usize>(words: &[f32]) -> u8 {
        let low = |word: &f32| word.to_bits() & (0xff >> (8 - 8 / N));
        words.iter().rev().fold(0, |byte, word| byte << (8 / N) | low(word)) as u8
    }
    let (body, tail) = words.as_chunks::<N>();
    out.iter_mut().zip(body).for_each(|(out, words)| *out = byte::<N>(words));
    if !tail.is_empty() {
        out[body.len()] = byte::<N>(tail);
    }
}
