//! Elements that are narrower than a lane, to and from the lanes that formulas compute with.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::cpu::simd::Lane;
use crate::tensor::Width;

#[inline(always)]
pub fn read<T: Lane>(width: Width, bytes: &[u8], address: usize) -> T {
    T::with_bits(match width {
        Width::Bits8 => bytes[address].into(),
        Width::Bits16 => cast_slice::<_, u16>(bytes)[address].into(),
        Width::Bits32 => cast_slice::<_, u32>(bytes)[address].into(),
        _ => {
            let bit = address * width.bits();
            u64::from(bytes[bit / 8]) >> (bit % 8) & ((1 << width.bits()) - 1)
        }
    })
}

/// Fills `out` with the elements from number `first` on.
#[inline(always)]
pub fn widen<T: Lane>(width: Width, bytes: &[u8], first: usize, out: &mut [T]) {
    match width {
        Width::Bits2 => unpack::<T, 4>(width, bytes, first, out),
        Width::Bits4 => unpack::<T, 2>(width, bytes, first, out),
        Width::Bits8 => unpack::<T, 1>(width, bytes, first, out),
        Width::Bits16 => extend(&cast_slice::<_, u16>(bytes)[first..], out),
        _ => extend(&cast_slice::<_, u32>(bytes)[first..], out),
    }
}

#[inline(always)]
fn extend<T: Lane>(elements: &[impl Copy + Into<u64>], out: &mut [T]) {
    let elements = &elements[..out.len()];
    out.iter_mut().zip(elements).for_each(|(out, &element)| *out = T::with_bits(element.into()));
}

/// As [`widen`], with `N` elements in a byte.
#[inline(always)]
fn unpack<T: Lane, const N: usize>(width: Width, bytes: &[u8], first: usize, out: &mut [T]) {
    let (head, rest) = out.split_at_mut((first.wrapping_neg() % N).min(out.len()));
    let (body, tail) = rest.as_chunks_mut::<N>();
    for (out, &byte) in body.iter_mut().zip(&bytes[first.div_ceil(N)..]) {
        for (index, out) in out.iter_mut().enumerate() {
            *out = T::with_bits(u64::from(byte) >> (8 / N * index) & (0xff >> (8 - 8 / N)));
        }
    }
    let after = first + head.len() + N * body.len();
    for (out, address) in head.iter_mut().zip(first..).chain(tail.iter_mut().zip(after..)) {
        *out = read(width, bytes, address);
    }
}

/// Fills `out` with the low bits of `words`. Spare bits of the last byte are zero.
#[inline(always)]
pub fn store<T: Lane>(width: Width, words: &[T], out: &mut [u8]) {
    match width {
        Width::Bits2 => pack::<T, 4>(words, out),
        Width::Bits4 => pack::<T, 2>(words, out),
        Width::Bits8 => pack::<T, 1>(words, out),
        Width::Bits16 => {
            let halves = cast_slice_mut::<_, u16>(out).iter_mut();
            halves.zip(words).for_each(|(half, word)| *half = word.bits() as u16);
        }
        _ => {
            let singles = cast_slice_mut::<_, u32>(out).iter_mut();
            singles.zip(words).for_each(|(single, word)| *single = word.bits() as u32);
        }
    }
}

/// As [`store`], with `N` elements in a byte.
#[inline(always)]
fn pack<T: Lane, const N: usize>(words: &[T], out: &mut [u8]) {
    #[inline(always)]
    fn byte<T: Lane, const N: usize>(words: &[T]) -> u8 {
        let low = |word: &T| word.bits() & (0xff >> (8 - 8 / N));
        words.iter().rev().fold(0, |byte, word| byte << (8 / N) | low(word)) as u8
    }
    let (body, tail) = words.as_chunks::<N>();
    out.iter_mut().zip(body).for_each(|(out, words)| *out = byte::<T, N>(words));
    if !tail.is_empty() {
        out[body.len()] = byte::<T, N>(tail);
    }
}
