//! Transposing in registers.
#![allow(unsafe_code)]

use super::simd::{Simd, WIDEST};

/// Transposes a square of `I::LANES` vectors. Each round interleaves the top half of the rows with
/// the bottom half, which rotates the bits of an element's index by one place.
#[inline(always)]
pub fn transpose_square<I: Simd>(isa: I, mut rows: [I::Vector; WIDEST]) -> [I::Vector; WIDEST] {
    let half = I::LANES / 2;
    for _ in 0..I::LANES.ilog2() {
        let before = rows;
        for row in 0..half {
            [rows[2 * row], rows[2 * row + 1]] = isa.interleave(before[row], before[row + half]);
        }
    }
    rows
}

/// The columns of a square whose rows start `stride` apart from `source[first]`. Only the first
/// `rows` rows are read, each up to a vector long or to the end of `source`.
#[inline(always)]
pub fn load_transposed<I: Simd>(
    isa: I,
    source: &[I::Lane],
    first: usize,
    stride: isize,
    rows: usize,
) -> [I::Vector; WIDEST] {
    let mut square = [isa.zero(); WIDEST];
    // Most squares are whole, and one check serves all their rows.
    if let (true, Ok(stride)) = (rows >= I::LANES, usize::try_from(stride))
        && let Some(source) = source.get(first..first + (I::LANES - 1) * stride + I::LANES)
    {
        for (row, vector) in square[..I::LANES].iter_mut().enumerate() {
            // SAFETY: the slice reaches to the end of the last row.
            *vector = unsafe { isa.read(source.as_ptr().add(row * stride)) };
        }
        return transpose_square(isa, square);
    }
    for (row, vector) in square[..I::LANES].iter_mut().enumerate() {
        if row < rows {
            *vector = isa.load(&source[first.wrapping_add_signed(row as isize * stride)..]);
        }
    }
    transpose_square(isa, square)
}
