//! Depthwise convolutions with any window, and their gradients.
//!
//! ```text
//! out[position, c] = Σ over taps of image[position + tap, c] × weight[tap, c]
//! ```
//!
//! For the weight gradient, positions and taps change places. Vectors run across the channels `c`, and
//! the register tile is four rows by NR channels. Nothing is packed.
#![allow(unsafe_code)]

use std::ops::Range;

use super::im2col::{Addresses, Point, Points, PositionRun, Strided, position_runs};
use super::microkernel::{tile_heights, with_tile_size};
use super::multiply_add::FloatFma;
use super::store::{Target, read};
use super::{Job, ZEROS_LEN};
use crate::cpu::list::List;
use crate::cpu::share;
use crate::cpu::simd::{Isa, dispatch, enter};
use crate::plan::Word;

/// Rows in a tile. Each product needs a load of its own, so more would gain nothing.
const HEIGHT: usize = 4;

pub fn run(job: &Job) {
    let rows = job.gemm.rows();
    let channels = job.gemm.batches();
    let width = job.cpu.vectors.nr();
    let wanted = job.task_count(4);
    let tiles = rows.div_ceil(HEIGHT);
    let panels = channels.div_ceil(width);
    // Rows are cut first, unless they are a weight gradient's taps, which all read the same pixels.
    let across = if job.gemm.transposed { wanted } else { wanted / tiles }.clamp(1, panels);
    let down = wanted.div_ceil(across).min(tiles);
    job.cpu.run_tasks(down * across, |index| {
        let tiles = share(tiles, down, index / across);
        let panels = share(panels, across, index % across);
        let rows = tiles.start * HEIGHT..rows.min(tiles.end * HEIGHT);
        let channels = panels.start * width..channels.min(panels.end * width);
        for first in channels.clone().step_by(ZEROS_LEN) {
            let rows = rows.clone();
            let channels = first..channels.end.min(first + ZEROS_LEN);
            match job.gemm.transposed {
                true => dispatch!(job.cpu.vectors, |isa| over_taps(isa, job, rows, channels)),
                false => dispatch!(job.cpu.vectors, |isa| over_positions(isa, job, rows, channels)),
            }
        }
    });
}

/// Rows are positions, and `k` runs over the taps: a run of positions at a time.
#[inline(always)]
fn over_positions<I: Isa>(isa: I, job: &Job, rows: Range<usize>, channels: Range<usize>) {
    let gemm = job.gemm;
    let patches = &job.gemm.lhs;
    let mut taps = List::<Point>::new();
    let mut terms = List::<Term>::new();
    for block in job.k_blocks() {
        let mut lhs = Points::taps(patches, block.start);
        let mut rhs = Addresses::new(&gemm.rhs, block.start);
        let target = &Target::new(job, channels.clone(), &block);
        taps.clear();
        terms.clear();
        for _ in block.clone() {
            taps.push(lhs.advance());
            let weights = job.operands.rhs[rhs.advance()..][channels.clone()].as_ptr();
            terms.push(Term { pixels: Strided::padding(), weights });
        }
        for span in position_runs(patches, 0, rows.clone()) {
            for (term, tap) in terms.iter_mut().zip(taps.iter()) {
                term.pixels = span.pixels(patches, job.operands.lhs, tap, channels.clone());
            }
            let first = gemm.out.address(span.index) + channels.start;
            let step = gemm.out.innermost().stride as usize;
            let mut done = 0;
            for height in tile_heights::<HEIGHT>(span.len) {
                let tile = Pixels { terms: &terms, first: done };
                // SAFETY: each term was sliced to the task's channels at every position of the run, and
                // tasks have disjoint rectangles.
                unsafe { run_tile(isa, &tile, target, (first + done * step, step), height) };
                done += height;
            }
        }
    }
}

/// Rows are taps, and `k` runs over the positions, as in a weight gradient.
#[inline(always)]
fn over_taps<I: Isa>(isa: I, job: &Job, rows: Range<usize>, channels: Range<usize>) {
    let gemm = job.gemm;
    let patches = &job.gemm.lhs;
    for block in job.k_blocks() {
        let position_runs: List<PositionRun> = position_runs(patches, 0, block.clone()).collect();
        let stretch = |span: &PositionRun| {
            let rhs = &job.operands.rhs[gemm.rhs.address(span.index) + channels.start..];
            let rhs =
                Strided::new(rhs, gemm.rhs.innermost().stride as usize, span.len, channels.len());
            Stretch { lhs: [Strided::padding(); HEIGHT], rhs, len: span.len }
        };
        let mut stretches: List<Stretch> = position_runs.iter().map(stretch).collect();
        let mut taps = Points::taps(patches, rows.start);
        let mut done = rows.start;
        let target = &Target::new(job, channels.clone(), &block);
        for height in tile_heights::<HEIGHT>(rows.len()) {
            for index in 0..height {
                let tap = &taps.advance();
                for (stretch, span) in stretches.iter_mut().zip(position_runs.iter()) {
                    stretch.lhs[index] =
                        span.pixels(patches, job.operands.lhs, tap, channels.clone());
                }
            }
            let out =
                (gemm.out.address(done) + channels.start, gemm.out.innermost().stride as usize);
            // SAFETY: each stretch was sliced to the task's channels at all of its positions, and
            // tasks have disjoint rectangles.
            unsafe { run_tile(isa, &Taps(&stretches), target, out, height) };
            done += height;
        }
    }
}

/// The operands of one block of a tile, as pointers to a task's first channel.
trait TileOperands {
    /// Calls `step` for each `k` with each row's pointer, and with that of the right operand.
    fn each<const R: usize>(&self, step: impl FnMut([*const f32; R], *const f32));
}

/// One tap's operands along a run of positions.
#[derive(Clone, Copy)]
struct Term {
    pixels: Strided,
    weights: *const f32,
}

/// The pixels of a run from number `first` on.
struct Pixels<'a> {
    terms: &'a [Term],
    first: usize,
}

impl TileOperands for Pixels<'_> {
    #[inline(always)]
    fn each<const R: usize>(&self, mut step: impl FnMut([*const f32; R], *const f32)) {
        for Term { pixels, weights } in self.terms {
            let mut rows = [pixels.start.wrapping_add(self.first * pixels.step); R];
            for row in 1..R {
                rows[row] = rows[row - 1].wrapping_add(pixels.step);
            }
            step(rows, *weights);
        }
    }
}

/// The operands of a tile of taps along a run of positions.
#[derive(Clone, Copy)]
struct Stretch {
    lhs: [Strided; HEIGHT],
    rhs: Strided,
    len: usize,
}

struct Taps<'a>(&'a [Stretch]);

impl TileOperands for Taps<'_> {
    #[inline(always)]
    fn each<const R: usize>(&self, mut step: impl FnMut([*const f32; R], *const f32)) {
        for Stretch { lhs, rhs, len } in self.0 {
            let mut rows = std::array::from_fn(|row| lhs[row].start);
            let mut other = rhs.start;
            for _ in 0..*len {
                step(rows, other);
                for (row, lhs) in rows.iter_mut().zip(lhs) {
                    *row = row.wrapping_add(lhs.step);
                }
                other = other.wrapping_add(rhs.step);
            }
        }
    }
}

/// `out` is the first row's address, and the step to the next.
///
/// # Safety
/// The pointers of `height` rows reach over the target's columns, and no other thread has those rows.
#[inline(always)]
unsafe fn run_tile<I: Isa>(
    isa: I,
    tile: &impl TileOperands,
    target: &Target,
    out: (usize, usize),
    height: usize,
) {
    let len = target.columns;
    let width = I::LANES * I::NR_VECTORS;
    target.check(out.0 + (height - 1) * out.1);
    // SAFETY: the operands and the rows are as this function requires, `check` has bounded the rows,
    // and each range of columns is within the target's.
    unsafe {
        for columns in [0..len - len % width, len - len % width..len] {
            if !columns.is_empty() {
                let vectors = columns.len().min(width).div_ceil(I::LANES);
                with_tile_size!(I, height, [1 2 3 4], vectors, sum<_>(isa, tile, columns, target, out));
            }
        }
        target.finish(out.0, out.1, height);
    }
}

/// Sums and stores `columns` of a tile: whole panels of `V` vectors, or else one partial panel.
///
/// # Safety
/// As for [`run_tile`].
#[inline(never)]
unsafe fn sum<I: Isa, const R: usize, const V: usize, T: TileOperands>(
    isa: I,
    tile: &T,
    columns: Range<usize>,
    target: &Target,
    (first, step): (usize, usize),
) {
    let out = std::array::from_fn(|row| first + row * step);
    enter!(isa, {
        macro_rules! panel {
            ($column:expr, $tail:expr) => {{
                let mut sums = [[Word(isa.splat(0.0)); V]; R];
                tile.each::<R>(
                    #[inline(always)]
                    |rows, other| {
                        for vector in 0..V {
                            // SAFETY: every operand reaches over the target's columns, and so this panel's.
 unsafe {
 let factor = read::<I, V>(isa, other.add($column), vector, $tail);
                                for (sums, row) in sums.iter_mut().zip(rows) {
                                    let value = read::<I, V>(isa, row.add($column), vector, $tail);
                                    sums[vector] = value.fma(factor, sums[vector]);
                                }
                            }
                        }
                    },
                );
                // SAFETY: `run_tile` checked these rows, which no other thread has.
                unsafe { target.store::<I, R, V, FloatFma>(isa, sums, out, $column, $tail) };
            }};
        }
        match columns.len() % I::LANES {
            0 => {
                for column in columns.step_by(V * I::LANES) {
                    panel!(column, I::LANES);
                }
            }
            tail => panel!(columns.start, tail),
        }
    });
}
