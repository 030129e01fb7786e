//! Storing a block of sums as codes or as they are, and recoding codes.
#![allow(unsafe_code)]

use bytemuck::{cast_slice, cast_slice_mut};

use super::lookup::look_up;
use super::tile::BLOCK_COLUMNS;
use crate::cpu::Cpu;
use crate::cpu::memory::Shared;
use crate::cpu::simd::{Isa, Vectors, WIDEST, dispatch};
use crate::plan::{ByteContraction, Recode, Requantization, Word, added, requantized};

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
fn splats<I: Isa, const N: usize>(isa: I, bits: [u32; N]) -> [Word<I::Vector>; N] {
    let mut words = [Word(isa.zero()); N];
    for (word, bits) in words.iter_mut().zip(bits) {
        *word = Word(isa.splat(f32::from_bits(bits)));
    }
    words
}

impl Target<'_> {
    /// Stores a row of `sums`, which are [`BLOCK_COLUMNS`] apart, at `column` past each of `rows`. They are of
    /// bytes that hold `zero` for the value zero, so that times each column's sum is taken off.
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

        let Some(table) = &epilogue.recoding.table else { return };
        for run in rows.chunk_by(|row, next| row + columns == *next) {
            // SAFETY: these are rows that were just stored.
            look_up(self.vectors, table, unsafe {
                self.out.part(run[0] + column, run.len() * columns)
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
        let whole = columns.min(BLOCK_COLUMNS) / I::LANES;
        for (&row, sums) in rows.iter().zip(sums.as_chunks::<BLOCK_COLUMNS>().0) {
            // SAFETY: this thread alone uses the row.
            let out = unsafe { self.out.part(row + column, columns) };
            let residual = if ADDS { &self.residual[row + column..][..columns] } else { &[] };
            macro_rules! vector {
                ($at:expr, $len:expr) => {{
                    let (at, len): (usize, usize) = ($at, $len);
                    let load = |values: &[f32; BLOCK_COLUMNS]| values[at..at + I::LANES].as_ptr();
                    let [sum, offset, scale, bias] =
                        [sums, &factors[0], &factors[1], &factors[2]].map(load);
                    // SAFETY: each pointer is to a slice of one vector.
                    let (sum, offset, scale, bias) = unsafe {
                        (isa.read(sum), isa.read(offset), isa.read(scale), isa.read(bias))
                    };
                    let sum = Word(sum).int_add(Word(offset));
                    let mut code = requantized([sum, Word(scale), Word(bias)], of_codes);
                    if ADDS {
                        code = added([code, Word(isa.widen_some(&residual[at..at + len]))], of_sum);
                    }
                    isa.narrow(&mut out[at..at + len], code.0);
                }};
            }
            for vector in 0..whole {
                vector!(vector * I::LANES, I::LANES);
            }
            if whole * I::LANES < columns {
                vector!(whole * I::LANES, columns - whole * I::LANES);
            }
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
    for (out, (first, second)) in
        out.chunks_mut(I::LANES).zip(first.chunks(I::LANES).zip(second.chunks(I::LANES)))
    {
        isa.narrow(
            out,
            added([Word(isa.widen_some(first)), Word(isa.widen_some(second))], constants).0,
        );
    }
}
