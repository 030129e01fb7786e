//! Taking a tile's sums from the registers to the result, through the stages.
#![allow(unsafe_code)]

use std::ops::Range;

use super::Job;
use super::multiplier::Multiplier;
use crate::cpu::simd::{Isa, prefetch};
use crate::cpu::steps::finish_in_place;
use crate::plan::{Finish, Multiply, Op, Word};

/// Where one block's sums go, for some adjacent columns. A row is named by the address of the first
/// of those columns. Only the last block has stages.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    job: &'a Job<'a>,
    out: *mut f32,
    pub columns: usize,
    /// Whether the result holds the total of earlier blocks.
    carries: bool,
    bias: Option<&'a [f32]>,
    norm: Option<[&'a [f32]; 3]>,
    scale: Option<&'a [f32]>,
    residual: Option<&'a [f32]>,
    /// An activation that is only a clamp is done in the registers.
    clamp: Option<[f32; 2]>,
    finish: Option<Finish>,
}

impl<'a> Target<'a> {
    #[inline(always)]
    pub fn new(job: &'a Job<'a>, channels: Range<usize>, block: &Range<usize>) -> Self {
        let (operands, is_last) = (&job.operands, block.end == job.product.depth());
        let own = |values: &'a [f32]| &values[channels.clone()];
        let finish = job.plan.stages.finish.filter(|_| is_last);
        Self {
            job,
            out: job.out.start(),
            columns: channels.len(),
            carries: block.start > 0,
            bias: operands.bias.filter(|_| is_last).map(own),
            norm: operands.norm.filter(|_| is_last).map(|vectors| vectors.map(own)),
            scale: operands.scale.filter(|_| is_last).map(own),
            residual: operands.residual.filter(|_| is_last),
            clamp: finish.filter(|finish| finish.op == Op::Clamp).map(|clamp| clamp.parameters),
            finish: finish.filter(|finish| finish.op != Op::Clamp),
        }
    }

    #[inline(always)]
    pub fn multiply(&self) -> Multiply {
        self.job.plan.multiply
    }

    /// Panics unless the row at `address`, and so every earlier one, lies within the buffers.
    #[inline(always)]
    pub fn check(&self, address: usize) {
        let len = self.residual.map_or(usize::MAX, <[f32]>::len).min(self.job.out.len());
        assert!(address <= len && self.columns <= len - address);
    }

    /// Starts fetching what `store` will touch, so that it arrives while the tile is summed.
    #[inline(always)]
    pub fn prefetch<const R: usize>(&self, rows: [usize; R], columns: Range<usize>) {
        let each_line = |start: *const f32| {
            for row in rows {
                for line in 0..columns.len().div_ceil(16) {
                    prefetch(start.wrapping_add(row + columns.start + 16 * line));
                }
            }
        };
        each_line(self.out);
        if let Some(residual) = self.residual {
            each_line(residual.as_ptr());
        }
    }

    /// Stores `V` vectors from `column` on in each row. The last has `tail` lanes.
    ///
    /// # Safety
    /// Those are among its columns, the rows pass [`check`](Self::check), and no other thread uses them.
    #[inline(always)]
    pub unsafe fn store<I: Isa, const R: usize, const V: usize, M: Multiplier>(
        &self,
        isa: I,
        mut sums: [[Word<I::Vector>; V]; R],
        rows: [usize; R],
        (column, tail): (usize, usize),
    ) {
        if cfg!(debug_assertions) {
            assert!(column + (V - 1) * I::LANES + tail <= self.columns);
            rows.into_iter().for_each(|row| self.check(row));
        }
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
        macro_rules! at {
            ($start:expr, $vector:expr) => {
                read::<I, V>(isa, $start.add(column), $vector, tail)
            };
        }
        // SAFETY: the caller's promise.
        unsafe {
            if self.carries {
                each!(|row, vector, sum| {
                    let total = at!(self.out.add(rows[row]), vector);
                    if M::IS_FLOAT { total + sum } else { total.int_add(sum) }
                });
            }
            if M::IS_FLOAT {
                if let Some(bias) = self.bias {
                    each!(|row, vector, sum| sum + at!(bias.as_ptr(), vector));
                }
                if let Some([mean, scale, beta]) = self.norm {
                    each!(|row, vector, sum| (sum - at!(mean.as_ptr(), vector))
                        .fma(at!(scale.as_ptr(), vector), at!(beta.as_ptr(), vector)));
                }
                if let Some(scale) = self.scale {
                    each!(|row, vector, sum| sum * at!(scale.as_ptr(), vector));
                }
                if let Some(residual) = self.residual {
                    each!(|row, vector, sum| sum + at!(residual.as_ptr().add(rows[row]), vector));
                }
                if let Some([floor, ceiling]) = self.clamp {
                    each!(|row, vector, sum| sum.at_least(floor));
                    if ceiling < f32::INFINITY {
                        each!(|row, vector, sum| sum.at_most(ceiling));
                    }
                }
            }
            for (row, sums) in rows.into_iter().zip(sums) {
                let out = self.out.add(row + column);
                for (vector, sum) in sums[..V - 1].iter().enumerate() {
                    isa.write(out.add(vector * I::LANES), sum.0);
                }
                isa.write_some(out.add((V - 1) * I::LANES), tail, sums[V - 1].0);
            }
        }
    }

    /// Applies an activation that `store` does not to `count` rows, while they are in cache.
    ///
    /// # Safety
    /// No other thread uses those rows.
    #[inline(always)]
    pub unsafe fn finish(&self, first: usize, step: usize, count: usize) {
        let Some(finish) = self.finish else { return };
        let (runs, len) =
            if step == self.columns { (1, count * step) } else { (count, self.columns) };
        for run in 0..runs {
            // SAFETY: the caller's promise.
            let values = unsafe { self.job.out.part(first + run * step, len) };
            finish_in_place(self.job.cpu.vectors, finish, values);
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
