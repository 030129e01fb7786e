//! Taking a tile's sums from the registers to the result, through the stages.
#![allow(unsafe_code)]

use std::ops::Range;

use super::Job;
use super::multiplier::Multiplier;
use crate::cpu::simd::{Isa, prefetch};
use crate::cpu::steps::finish_in_place;
use crate::plan::{Finish, Multiply, Op, Word};

/// The most rows in a tile.
pub const ROWS: usize = 6;

/// Where one block's sums for a tile go.
pub struct Target<'a> {
    job: &'a Job<'a>,
    /// The address of each row's first column.
    rows: [usize; ROWS],
    columns: usize,
    /// The channel of the first column.
    channel: usize,
    first_block: bool,
    last_block: bool,
}

/// The bounds of an activation that is only a clamp, which is done in the registers.
fn clamp_of(finish: Option<Finish>) -> Option<[f32; 2]> {
    finish.filter(|finish| finish.op == Op::Clamp).map(|finish| finish.parameters)
}

impl<'a> Target<'a> {
    /// # Safety
    /// No other thread uses the `columns` values at each of `rows`.
    #[inline(always)]
    pub unsafe fn new(
        job: &'a Job<'a>,
        rows: [usize; ROWS],
        columns: usize,
        channel: usize,
        block: &Range<usize>,
        depth: usize,
    ) -> Self {
        Self {
            job,
            rows,
            columns,
            channel,
            first_block: block.start == 0,
            last_block: block.end == depth,
        }
    }

    /// The part of this target that starts at `column`, at most `width` wide.
    #[inline(always)]
    pub fn part(&self, column: usize, width: usize) -> Self {
        let columns = width.min(self.columns - column);
        Self {
            rows: self.rows.map(|row| row + column),
            columns,
            channel: self.channel + column,
            ..*self
        }
    }

    #[inline(always)]
    pub fn columns(&self) -> usize {
        self.columns
    }

    #[inline(always)]
    pub fn multiply(&self) -> Multiply {
        self.job.plan.multiply
    }

    #[inline(always)]
    fn row(&self, row: usize) -> *mut f32 {
        // SAFETY: the promise made to `new`.
        unsafe { self.job.out.part(self.rows[row], self.columns).as_mut_ptr() }
    }

    /// Starts fetching what `store` will touch, so that it arrives while the tile is summed.
    #[inline(always)]
    pub fn prefetch(&self, rows: usize, width: usize) {
        let residual = self.job.operands.residual.filter(|_| self.last_block);
        for row in 0..rows {
            for column in (0..width).step_by(16) {
                prefetch(self.row(row).wrapping_add(column));
                if let Some(residual) = residual {
                    prefetch(residual.as_ptr().wrapping_add(self.rows[row] + column));
                }
            }
        }
    }

    /// Stores `R` rows of `V` vectors, of which only the last may be partial.
    #[inline(always)]
    pub fn store<I: Isa, const R: usize, const V: usize, M: Multiplier>(
        &self,
        isa: I,
        mut sums: [[Word<I::Vector>; V]; R],
    ) {
        assert_eq!(self.columns.div_ceil(I::LANES), V);
        let tail = self.columns - (V - 1) * I::LANES;
        macro_rules! each {
            (|$row:ident, $vector:ident, $sum:ident| $body:expr) => {
                for $row in 0..R {
                    for $vector in 0..V {
                        let $sum = sums[$row][$vector];
                        sums[$row][$vector] = $body;
                    }
                }
            };
        }
        let mut out = [std::ptr::null_mut(); R];
        for (row, out) in out.iter_mut().enumerate() {
            *out = self.row(row);
        }
        let operands = &self.job.operands;

        // SAFETY: every pointer is to `columns` values, checked as its slice was taken.
        unsafe {
            if !self.first_block {
                each!(|row, vector, sum| {
                    let total = read::<I, V>(isa, out[row], vector, tail);
                    if M::IS_FLOAT { total + sum } else { total.int_add(sum) }
                });
            }
            if M::IS_FLOAT && self.last_block {
                let channels = |values: &[f32]| values[self.channel..][..self.columns].as_ptr();
                if let Some(bias) = operands.bias.map(channels) {
                    each!(|row, vector, sum| sum + read::<I, V>(isa, bias, vector, tail));
                }
                if let Some([mean, scale, beta]) = operands.norm {
                    let (mean, scale, beta) = (channels(mean), channels(scale), channels(beta));
                    each!(|row, vector, sum| (sum - read::<I, V>(isa, mean, vector, tail)).fma(
                        read::<I, V>(isa, scale, vector, tail),
                        read::<I, V>(isa, beta, vector, tail),
                    ));
                }
                if let Some(residual) = operands.residual {
                    let mut rows = [std::ptr::null(); R];
                    for (pointer, start) in rows.iter_mut().zip(self.rows) {
                        *pointer = residual[start..][..self.columns].as_ptr();
                    }
                    each!(|row, vector, sum| sum + read::<I, V>(isa, rows[row], vector, tail));
                }
                if let Some([floor, ceiling]) = clamp_of(self.job.plan.stages.finish) {
                    each!(|row, vector, sum| sum.at_least(floor));
                    if ceiling < f32::INFINITY {
                        each!(|row, vector, sum| sum.at_most(ceiling));
                    }
                }
            }
            for (out, sums) in out.into_iter().zip(sums) {
                for (vector, sum) in sums[..V - 1].iter().enumerate() {
                    isa.write(out.add(vector * I::LANES), sum.0);
                }
                isa.write_some(out.add((V - 1) * I::LANES), tail, sums[V - 1].0);
            }
        }
    }

    /// Applies an activation that `store` does not, while the first `rows` rows are in cache.
    pub fn finish(&self, rows: usize) {
        let finish = self.job.plan.stages.finish.filter(|_| self.last_block);
        let (Some(finish), None) = (finish, clamp_of(finish)) else { return };
        let adjacent = self.rows[..rows].windows(2).all(|pair| pair[0] + self.columns == pair[1]);
        let (runs, len) = if adjacent { (1, rows * self.columns) } else { (rows, self.columns) };
        for &start in &self.rows[..runs] {
            // SAFETY: the promise made to `new`.
            finish_in_place(self.job.cpu.vectors, finish, unsafe { self.job.out.part(start, len) });
        }
    }
}

/// Vector number `vector` of a row of `V`, whose last has `tail` lanes.
///
/// # Safety
/// That row can be read at `row`.
#[inline(always)]
pub unsafe fn read<I: Isa, const V: usize>(
    isa: I,
    row: *const f32,
    vector: usize,
    tail: usize,
) -> Word<I::Vector> {
    // SAFETY: the caller's promise.
    Word(unsafe {
        let source = row.add(vector * I::LANES);
        if vector + 1 < V { isa.read(source) } else { isa.read_some(source, tail) }
    })
}
