//! Storing a block of sums as codes or as they are, and recoding codes.
#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::lookup::look_up;
use super::tile::BLOCK_COLUMNS;
use crate::cpu::Cpu;
use crate::cpu::memory::Shared;
use crate::cpu::simd::{Isa, Vectors, WIDEST, dispatch, prefetch};
use crate::plan::{ByteContraction, Interleaved, Recode, Requantization, Word, added, requantized};

/// The codes that are added and then looked up, while they are in L1.
const STRIP: usize = 8 << 10;

/// Where a contraction's sums go.
pub struct Target<'a> {
    pub vectors: Vectors,
    pub plan: &'a ByteContraction,
    pub residual: &'a [u8],
    pub out: Shared<'a, u8>,
}

#[inline(always)]
fn fourfold<V: Copy>(vector: V) -> Word<Interleaved<V>> {
    Word(Interleaved([vector; 4]))
}

#[inline(always)]
fn splats<I: Isa, const N: usize>(isa: I, bits: [u32; N]) -> [Word<Interleaved<I::Vector>>; N] {
    let mut words = [fourfold(isa.zero()); N];
    for (word, bits) in words.iter_mut().zip(bits) {
        *word = fourfold(isa.splat(f32::from_bits(bits)));
    }
    words
}

impl Target<'_> {
    /// Stores a row of `sums`, which are [`BLOCK_COLUMNS`] apart, at `column` past each of `rows`. They are of
    /// bytes that hold `zero` for the value zero, so that times each column's sum is taken off. [`look_up`](Self::look_up) must follow.
    ///
    /// # Safety
    /// No other thread uses those parts of the result.
    #[inline(never)]
    pub unsafe fn store(
        &self,
        sums: &[f32],
        (zero, column_sums): (i32, &[i32]),
        rows: &[usize],
        column: usize,
        channel: usize,
    ) {
        let columns = column_sums.len();
        let mut offsets = [0_i32; BLOCK_COLUMNS];
        offsets
            .iter_mut()
            .zip(column_sums)
            .for_each(|(offset, sum)| *offset = sum.wrapping_mul(-zero));
        let Some(epilogue) = &self.plan.epilogue else {
            for (&row, sums) in rows.iter().zip(cast_slice::<_, i32>(sums).chunks(BLOCK_COLUMNS)) {
                // SAFETY: this thread alone uses the row.
                let out: &mut [i32] =
                    cast_slice_mut(unsafe { self.out.part(4 * (row + column), 4 * columns) });
                for (out, (sum, offset)) in out.iter_mut().zip(sums.iter().zip(offsets)) {
                    *out = sum.wrapping_add(offset);
                }
            }
            return;
        };

        let of_channels =
            |kind: usize| &epilogue.per_channel[kind * self.plan.channels + channel..][..columns];
        let mut factors = [cast_slice(&offsets).try_into().expect("it has their length"); 3];
        let [offsets, scales, biases]: &mut [[u32; BLOCK_COLUMNS]; 3] = &mut factors;
        offsets
            .iter_mut()
            .zip(of_channels(0))
            .for_each(|(sum, offset)| *sum = sum.wrapping_add(*offset));
        scales[..columns].copy_from_slice(of_channels(1));
        biases[..columns].copy_from_slice(of_channels(2));
        let block = Block { factors: bytemuck::cast_ref(&factors), sums, rows, column, columns };
        // SAFETY: the contract is the same.
        dispatch!(self.vectors, |isa| unsafe {
            match epilogue.recoding.sum {
                Some(sum) => self.requantize::<_, true>(isa, epilogue, sum.constants(), block),
                None => self.requantize::<_, false>(isa, epilogue, [0; 9], block),
            }
        });
    }

    /// Asks for the residual's codes at `column` past each of `rows`, so that they come while the sums are made.
    pub fn prefetch(&self, rows: &[usize], column: usize) {
        if !self.residual.is_empty() {
            rows.iter().for_each(|row| prefetch(self.residual.as_ptr().wrapping_add(row + column)));
        }
    }

    /// Takes these stored `columns` of each of `rows` through the epilogue's table, if it has one.
    ///
    /// # Safety
    /// As for [`store`](Self::store).
    pub unsafe fn look_up(&self, rows: &[usize], columns: Range<usize>) {
        let table =
            self.plan.epilogue.as_ref().and_then(|epilogue| epilogue.recoding.table.as_ref());
        let Some(table) = table else { return };
        for run in rows.chunk_by(|row, next| row + columns.len() == *next) {
            // SAFETY: this thread alone uses the rows.
            look_up(self.vectors, table, unsafe {
                self.out.part(run[0] + columns.start, run.len() * columns.len())
            });
        }
    }

    /// # Safety
    /// As for [`store`](Self::store).
    #[inline(always)]
    unsafe fn requantize<I: Isa, const ADDS: bool>(
        &self,
        isa: I,
        epilogue: &Requantization,
        of_sum: [u32; 9],
        Block { factors, sums, rows, column, columns }: Block,
    ) {
        let of_codes = splats(isa, epilogue.quantizer.constants());
        let of_sum = splats(isa, of_sum);
        let residual = self.residual;
        assert!(rows.len() * BLOCK_COLUMNS <= sums.len() && columns <= BLOCK_COLUMNS);
        // A vector of columns at a time, so that their factors stay in registers.
        macro_rules! down_the_rows {
            ($at:expr, $len:expr) => {{
                let (at, len): (usize, usize) = ($at, $len);
                let offset = fourfold(isa.load(&factors[0][at..][..I::LANES]));
                let scale = fourfold(isa.load(&factors[1][at..][..I::LANES]));
                let bias = fourfold(isa.load(&factors[2][at..][..I::LANES]));
                for top in (0..rows.len()).step_by(4) {
                    let [mut sum, mut others] = [[isa.zero(); 4]; 2];
                    let mut starts = [0; 4];
                    for place in 0..4 {
                        // The last row stands in for those past it.
                        let index = (top + place).min(rows.len() - 1);
                        starts[place] = rows[index] + column + at;
                        let line = sums.as_ptr().wrapping_add(index * BLOCK_COLUMNS);
                        // SAFETY: the sums have a whole line for each row.
                        sum[place] = unsafe { isa.read(line.add(at)) };
                        if ADDS {
                            others[place] = isa.widen_some(&residual[starts[place]..][..len]);
                        }
                    }
                    let mut codes = requantized(
                        [Word(Interleaved(sum)).int_add(offset), scale, bias],
                        of_codes,
                    );
                    if ADDS {
                        codes = added([codes, Word(Interleaved(others))], of_sum);
                    }
                    for place in 0..4 {
                        // SAFETY: this thread alone uses the row.
                        isa.narrow(unsafe { self.out.part(starts[place], len) }, codes.0.0[place]);
                    }
                }
            }};
        }
        let whole = columns / I::LANES * I::LANES;
        for at in (0..whole).step_by(I::LANES) {
            down_the_rows!(at, I::LANES);
        }
        if whole < columns {
            down_the_rows!(whole, columns - whole);
        }
    }
}

/// The arguments of [`Target::store`], with each column's offset, scale and bias.
struct Block<'a> {
    factors: &'a [[f32; BLOCK_COLUMNS]; 3],
    sums: &'a [f32],
    rows: &'a [usize],
    column: usize,
    columns: usize,
}

pub fn recode(cpu: &Cpu, plan: &Recode, inputs: &[&[u8]], out: &mut [u8]) {
    cpu.fill(out, 4 * WIDEST, 1, |start, out| {
        for (start, out) in (start..).step_by(STRIP).zip(out.chunks_mut(STRIP)) {
            let [first, second] =
                [inputs[0], inputs[inputs.len() - 1]].map(|codes| &codes[start..][..out.len()]);
            match plan.recoding.sum {
                Some(sum) => {
                    let out = &mut *out;
                    dispatch!(cpu.vectors, |isa| add(isa, sum.constants(), [first, second], out));
                }
                None => out.copy_from_slice(first),
            }
            plan.recoding.table.iter().for_each(|table| look_up(cpu.vectors, table, out));
        }
    });
}

#[inline(always)]
fn add<I: Isa>(isa: I, constants: [u32; 9], [first, second]: [&[u8]; 2], out: &mut [u8]) {
    let constants = splats(isa, constants);
    for start in (0..out.len()).step_by(4 * I::LANES) {
        let [mut a, mut b] = [[isa.zero(); 4]; 2];
        let len = out.len();
        let part = |place: usize| {
            len.min(start + place * I::LANES)..len.min(start + (place + 1) * I::LANES)
        };
        for place in 0..4 {
            (a[place], b[place]) =
                (isa.widen_some(&first[part(place)]), isa.widen_some(&second[part(place)]));
        }
        let codes = added([Word(Interleaved(a)), Word(Interleaved(b))], constants);
        for (place, codes) in codes.0.0.into_iter().enumerate() {
            isa.narrow(&mut out[part(place)], codes);
        }
    }
}
