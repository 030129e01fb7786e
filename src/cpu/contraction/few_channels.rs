//! Convolutions to at most four channels, such as a first layer's input gradient.
//!
//! ```text
//! out[x, n] = Σ over (tap, channel) of line[tap's row][channel, x + tap's shift] × weight[tap, channel, n]
//! ```
//!
//! Vectors across so few columns would be mostly empty, so here they run along `x`. Each input line is
//! transposed to `[channel, x]` once, and kept while the window slides down over it. The register tile
//! is all N columns by as many vectors as make about twelve accumulators.
#![allow(unsafe_code)]

use std::ops::Range;

use super::Job;
use super::im2col::{Addresses, Point, Points};
use super::pack::{Packed, prefetch_run};
use crate::cpu::list::List;
use crate::cpu::memory::with_scratch;
use crate::cpu::share;
use crate::cpu::simd::{Isa, WIDEST, dispatch, enter};
use crate::cpu::transpose::load_transposed;
use crate::plan::{Contraction, DotKind, EpilogueOperand, Gemm, KC, Word};

const MOST_COLUMNS: usize = 4;
/// The most outputs along a line that are taken at once.
const STRETCH: usize = 128;
/// The most values in the transposed lines, which should stay in the second-level cache.
const MOST_HELD: usize = 96 << 10;

/// The distance between the channels of a transposed line: an odd number of cache lines.
fn pitch(gemm: &Gemm) -> usize {
    let across = gemm.lhs.axes[2];
    let reach = across.kernel.saturating_sub(1) * across.dilation.unsigned_abs();
    (((across.output.min(STRETCH) + reach).div_ceil(WIDEST) + 1) | 1) * WIDEST
}

fn held_len(gemm: &Gemm) -> usize {
    let [depth, height, _] = gemm.lhs.axes.map(|axis| axis.kernel);
    pitch(gemm).saturating_mul(depth * height * gemm.lhs.channels)
}

pub fn suits(plan: &Contraction, gemm: &Gemm) -> bool {
    let across = gemm.lhs.axes[2];
    plan.dot == DotKind::F32
        && gemm.columns.len <= MOST_COLUMNS
        && across.stride == 1
        && !gemm.transposed
        && plan.epilogue.residual().is_none()
        && across.output >= WIDEST
        && gemm.lhs.channels >= 4
        && gemm.depth() > 0
        && held_len(gemm) <= MOST_HELD
}

pub fn run(job: &Job, packed: &Packed) {
    let gemm = job.gemm;
    let width = job.gemm.lhs.axes[2].output;
    let lines = gemm.rows() / width;
    let stretches = width.div_ceil(STRETCH);
    let parts = gemm.batches() * stretches;
    let down = job.task_count(2).min(job.cpu.threads()).div_ceil(parts).min(lines);
    let task = |index: usize| {
        let batch = index / down / stretches;
        let stretch = index / down % stretches;
        let weights = packed.panels().from(batch, 0, gemm.depth());
        let task = Task { job, batch, weights, across: share(width, stretches, stretch) };
        with_scratch(held_len(gemm), |held| {
            // The padding to either side of the image is zeroed here, once.
            held.fill(0.0);
            dispatch!(job.cpu.vectors, |isa| task.run(isa, share(lines, down, index % down), held));
        });
    };
    match job.task_count(2) {
        1 => (0..parts * down).for_each(task),
        _ => job.cpu.run_tasks(parts * down, task),
    }
}

/// One stretch of some lines of one batch entry.
struct Task<'a> {
    job: &'a Job<'a>,
    batch: usize,
    /// A vector for each `k`.
    weights: &'a [f32],
    across: Range<usize>,
}

/// The address of a line's first pixel, or none for a line of padding.
type Line = Option<isize>;

impl Task<'_> {
    #[inline(always)]
    fn run<I: Isa>(&self, isa: I, lines: Range<usize>, held: &mut [f32]) {
        let gemm = self.job.gemm;
        let patches = &self.job.gemm.lhs;
        let [lhs_offset, _, out_offset] = gemm.batch_offsets(self.batch);
        let across = patches.axes[2];
        let line_len = pitch(gemm) * patches.channels;
        let kernel_rows = patches.axes[0].kernel * patches.axes[1].kernel;
        let row_taps: List<Point> = (0..kernel_rows)
            .map(|row| Points::taps(patches, row * across.kernel).advance())
            .collect();
        // A dilation may be negative, and then the last tap is the leftmost.
        let leftmost = ((across.kernel - 1) as isize * across.dilation).min(0);
        // Which input line each part of `held` has, if any.
        let mut slots: List<Option<Line>> = List::filled(None, kernel_rows);
        let mut taps: List<usize> = List::new();
        let mut sums = [[0.0; STRETCH]; MOST_COLUMNS];
        for line in lines {
            let first = line * across.output + self.across.start;
            let position = Points::positions(patches, lhs_offset, first).advance();
            let start = position
                .address
                .wrapping_sub(position.coordinates[2].wrapping_mul(patches.pitch as isize));
            let exists =
                |tap: &&Point| position.meets(tap, patches, 0) && position.meets(tap, patches, 1);
            let wanted: List<Line> = row_taps
                .iter()
                .map(|tap| Some(tap).filter(exists).map(|tap| start.wrapping_add(tap.address)))
                .collect();
            taps.clear();
            for &line in wanted.iter() {
                let slot = match slots.iter().position(|&slot| slot == Some(line)) {
                    Some(slot) => slot,
                    None => {
                        let idle =
                            |slot: &Option<Line>| slot.is_none_or(|line| !wanted.contains(&line));
                        let slot =
                            slots.iter().position(idle).expect("there is a slot for each row");
                        let left = position.coordinates[2] + leftmost;
                        self.transpose(isa, line, left, &mut held[slot * line_len..][..line_len]);
                        slots[slot] = Some(line);
                        slot
                    }
                };
                let shifts =
                    (0..across.kernel as isize).map(|tap| tap * across.dilation - leftmost);
                shifts.for_each(|shift| taps.push(slot * line_len + shift as usize));
            }
            self.sum_line(isa, held, &taps, &mut sums);
            self.store(&mut sums, first, out_offset);
        }
    }

    /// Lays out a line from coordinate `left` on, as a row for each channel.
    #[inline(always)]
    fn transpose<I: Isa>(&self, isa: I, line: Line, left: isize, out: &mut [f32]) {
        let patches = &self.job.gemm.lhs;
        let pitch = pitch(self.job.gemm);
        let Some(line) = line else { return out.fill(0.0) };
        let within = |x: isize| (x - left).clamp(0, (pitch - WIDEST) as isize) as usize;
        let from = within(0);
        let to = within(patches.axes[2].input as isize);
        for x in (from..to).step_by(I::LANES) {
            for (group, rows) in out.chunks_mut(I::LANES * pitch).enumerate() {
                let first = (line + (left + x as isize) * patches.pitch as isize) as usize
                    + group * I::LANES;
                // The next square's pixels, in the order of their addresses.
                let ahead = first + I::LANES * (patches.pitch + group * (I::LANES - 1));
                prefetch_run(self.job.operands.lhs, ahead, I::LANES * I::LANES);
                let square = load_transposed(
                    isa,
                    self.job.operands.lhs,
                    first,
                    patches.pitch as isize,
                    to - x,
                );
                for (row, &vector) in rows.chunks_exact_mut(pitch).zip(&square[..I::LANES]) {
                    isa.store(&mut row[x..][..I::LANES], vector);
                }
            }
        }
    }

    /// Fills `sums` from the held lines. `taps` has each tap's place in them.
    #[inline(always)]
    fn sum_line<I: Isa>(
        &self,
        isa: I,
        held: &[f32],
        taps: &[usize],
        sums: &mut [[f32; STRETCH]; MOST_COLUMNS],
    ) {
        let vectors = self.across.len().div_ceil(I::LANES);
        let mut done = 0;
        // Twelve sums leave AVX2 the registers for the operands, and AVX-512 has twice as many.
        while done < vectors {
            macro_rules! tiles {
                ($(($columns:pat, $left:pat) => $c:literal by $v:literal,)*) => {
                    match (self.job.gemm.columns.len, vectors - done) {
                        $(($columns, $left) if const { $c * $v <= 12 || I::LANES == WIDEST } => sum::<I, $c, $v>(isa, self, held, taps, done * I::LANES, sums),)*
                        _ => unreachable!("there is a tile of one vector"),
                    }
                };
            }
            done += tiles! {
                (1, 8..) => 1 by 8,
                (1, 2..) => 1 by 2,
                (1, _) => 1 by 1,
                (2, 8..) => 2 by 8,
                (2, 4..) => 2 by 4,
                (2, _) => 2 by 1,
                (3, 6..) => 3 by 6,
                (3, 3..) => 3 by 3,
                (3, 2) => 3 by 2,
                (3, _) => 3 by 1,
                (_, 3..) => 4 by 3,
                (_, _) => 4 by 1,
            };
        }
    }

    /// Takes `sums` through the epilogue to the rows from `first` on.
    #[inline(always)]
    fn store(&self, sums: &mut [[f32; STRETCH]; MOST_COLUMNS], first: usize, out_offset: usize) {
        let Job { plan, gemm, operands, out, cpu } = *self.job;
        let sums = &mut sums[..gemm.columns.len];
        let len = self.across.len();
        for (sums, channel) in sums.iter_mut().zip(out_offset % plan.channels..) {
            for step in &plan.epilogue.0 {
                let others = step.operands.map(|operand| match operand {
                    EpilogueOperand::Constant(bits) => f32::from_bits(bits),
                    EpilogueOperand::PerChannel(input) => operands.epilogue[input][channel],
                    EpilogueOperand::PerElement(_) => unreachable!("`suits` refuses a residual"),
                });
                cpu.apply_in_place(step.op, others, &mut sums[..len]);
            }
        }
        let mut rows = Addresses::new(&gemm.out, first);
        for x in 0..len {
            // SAFETY: tasks have disjoint rows, and a valid GEMM writes no address twice.
            let row = unsafe { out.part(rows.advance() + out_offset, sums.len()) };
            row.iter_mut().zip(&*sums).for_each(|(value, sums)| *value = sums[x]);
        }
    }
}

/// Sums `V` vectors of outputs from `x` on, for `C` columns. Returns `V`.
#[inline(never)]
fn sum<I: Isa, const C: usize, const V: usize>(
    isa: I,
    task: &Task,
    held: &[f32],
    taps: &[usize],
    x: usize,
    out: &mut [[f32; STRETCH]; MOST_COLUMNS],
) -> usize {
    enter!(isa, {
        let pitch = pitch(task.job.gemm);
        let channels = task.job.gemm.lhs.channels;
        for block in task.job.k_blocks() {
            let mut sums = [[Word(isa.splat(0.0)); V]; C];
            let mut k = block.start;
            let mut tap = block.start / channels;
            let mut channel = block.start % channels;
            while k < block.end {
                let len = (channels - channel).min(block.end - k);
                let values = held[taps[tap] + channel * pitch + x..]
                    [..(len - 1) * pitch + V * I::LANES]
                    .as_ptr();
                let weights = task.weights[k * I::LANES..][..len * I::LANES].chunks_exact(I::LANES);
                for (step, weights) in weights.enumerate() {
                    let mut vectors = [Word(isa.splat(0.0)); V];
                    for (index, vector) in vectors.iter_mut().enumerate() {
                        // SAFETY: `values` was sliced to hold `V` vectors at each of `len` steps.
                        *vector =
                            Word(unsafe { isa.read(values.add(step * pitch + index * I::LANES)) });
                    }
                    for (sums, &weight) in sums.iter_mut().zip(weights) {
                        for (sum, vector) in sums.iter_mut().zip(vectors) {
                            *sum = vector.fma(weight, *sum);
                        }
                    }
                }
                k += len;
                tap += 1;
                channel = 0;
            }
            for (out, sums) in out.iter_mut().zip(sums) {
                for (out, sum) in out[x..][..V * I::LANES].chunks_exact_mut(I::LANES).zip(sums) {
                    isa.store(
                        out,
                        if block.start < KC { sum } else { Word(isa.load(out)) + sum }.0,
                    );
                }
            }
        }
        V
    })
}
