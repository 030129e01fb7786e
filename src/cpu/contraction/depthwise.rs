//! Depthwise convolutions with any window, and their gradients.
//!
//! ```text
//! out[position, c] = Σ over taps of image[position + tap, c] × weight[tap, c]
//! ```
//!
//! For the weight gradient, positions and taps change places. Vectors run across the channels `c`, and
//! the register tile is four rows by NR channels. Nothing is packed.
//!
//! A convolution in groups of 2, 4 or 8 channels runs here too, if a vector holds several groups. It has a term for
//! each tap and each channel of a group, which a shuffle spreads over the group's lanes.
#![allow(unsafe_code)]

use std::ops::Range;

use super::im2col::{Addresses, Point, Points, PositionRun, Strided, position_runs};
use super::microkernel::{tile_heights, with_tile_size};
use super::multiply_add::FloatFma;
use super::store::{Target, read};
use super::{Job, ZEROS_LEN, pixel_groups};
use crate::cpu::list::List;
use crate::cpu::memory::with_scratch;
use crate::cpu::share;
use crate::cpu::simd::{Isa, WIDEST, dispatch, enter};
use crate::plan::{BatchAxis, DotKind, Word};

/// Rows in a tile. Each product needs a load of its own, so more would gain nothing.
const HEIGHT: usize = 4;
/// Each lane's number, as an integer.
const LANE_NUMBERS: [f32; WIDEST] = {
    let mut numbers = [0.0; WIDEST];
    let mut lane = 0;
    while lane < WIDEST {
        numbers[lane] = f32::from_bits(lane as u32);
        lane += 1;
    }
    numbers
};

pub fn suits(job: &Job) -> bool {
    let Job { plan, gemm, cpu, .. } = job;
    let (group, lanes) = (gemm.columns.len, cpu.vectors.lanes());
    // Kernels here take a channel's number for its place in all three buffers.
    let is_plain = plan.dot == DotKind::F32
        && !gemm.transposed
        && gemm.lhs.channels == group
        && plan.channels == gemm.batches() * group;
    let fits = match *gemm.batch {
        [] => gemm.depth() > 1 && pixel_groups::suit(job),
        [BatchAxis { len: 2.., strides }] => {
            strides == [group; 3]
                && gemm.columns.stride == 1
                && group.is_power_of_two()
                && group < lanes
                && lanes >= 8
        }
        _ => false,
    };
    plan.is_depthwise(gemm) || (is_plain && fits)
}

pub fn run(job: &Job) {
    let rows = job.gemm.rows();
    let channels = job.gemm.batches() * job.gemm.columns.len;
    let width = job.cpu.vectors.nr();
    let wanted = job.task_count(4);
    let tiles = rows.div_ceil(HEIGHT);
    let panels = channels.div_ceil(width);
    // Rows are cut first, unless they are a weight gradient's taps, which all read the same pixels.
    let across = if job.gemm.transposed { wanted } else { wanted / tiles }.clamp(1, panels);
    let down = wanted.div_ceil(across).min(tiles);
    let scratch_len = if pixel_groups::suit(job) { pixel_groups::scratch_len(job) } else { 0 };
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
                false => with_scratch(scratch_len, |scratch| {
                    dispatch!(job.cpu.vectors, |isa| over_positions(
                        isa, job, rows, channels, scratch
                    ))
                }),
            }
        }
    });
}

/// Rows are positions, and `k` runs over the taps: a run of positions at a time. `scratch` is for
/// [`pixel_groups`], and is empty if they do not suit.
#[inline(always)]
fn over_positions<I: Isa>(
    isa: I,
    job: &Job,
    rows: Range<usize>,
    channels: Range<usize>,
    scratch: &mut [f32],
) {
    let gemm = job.gemm;
    let patches = &job.gemm.lhs;
    let group = patches.channels;
    let step = gemm.out.innermost().stride as usize;
    let mut scratch = &mut *scratch;
    let widened = (!scratch.is_empty()).then(|| pixel_groups::widened(job, &mut scratch));
    let mut taps = List::<Point>::new();
    let mut terms = List::<Term>::new();
    let mut wide_terms = List::<Term>::new();
    for block in job.k_blocks() {
        let mut lhs = Points::taps(patches, block.start / group);
        let mut rhs = Addresses::new(&gemm.rhs, block.start);
        let target = &Target::new(job, channels.clone(), &block);
        let wide_target =
            widened.as_ref().map(|job| Target::new(job, 0..pixel_groups::width(job), &block));
        let mut scratch = &mut *scratch;
        taps.clear();
        terms.clear();
        wide_terms.clear();
        for k in block.clone() {
            if k % group == 0 {
                taps.push(lhs.advance());
            }
            let weights = &job.operands.rhs[rhs.advance()..][channels.clone()];
            terms.push(Term { pixels: Strided::padding(), weights: weights.as_ptr() });
            if let Some(target) = &wide_target {
                let weights =
                    pixel_groups::repeated(weights, target.columns, &mut scratch).as_ptr();
                wide_terms.push(Term { pixels: Strided::padding(), weights });
            }
        }
        for span in position_runs(patches, 0, rows.clone()) {
            for (terms, tap) in terms.chunks_mut(group).zip(taps.iter()) {
                let pixels = span.pixels(patches, job.operands.lhs, tap, channels.clone());
                terms.iter_mut().for_each(|term| term.pixels = pixels);
            }
            let first = gemm.out.address(span.index) + channels.start;
            let mut done = 0;
            if let (Some(target), groups @ 1..) = (&wide_target, span.len / I::LANES) {
                for (wide, Term { pixels, .. }) in wide_terms.iter_mut().zip(terms.iter()) {
                    wide.pixels = Strided { step: pixels.step * I::LANES, ..*pixels };
                }
                for height in tile_heights::<HEIGHT>(groups) {
                    let tile = Pixels { terms: &wide_terms, first: done / I::LANES };
                    // SAFETY: the run's pixels are dense in both buffers, so a group is LANES of them, and the
                    // weights were repeated to its width.
                    unsafe {
                        run_tile(isa, &tile, target, (first + done * step, step * I::LANES), height)
                    };
                    done += height * I::LANES;
                }
            }
            if done == span.len {
                continue;
            }
            for height in tile_heights::<HEIGHT>(span.len - done) {
                let tile = Pixels { terms: &terms, first: done };
                let out = (first + done * step, step);
                // SAFETY: each term was sliced to the task's channels at every position of the run, and
                // tasks have disjoint rectangles.
                unsafe {
                    match group {
                        2.. if const { I::LANES >= 8 } => {
                            run_tile(isa, &Grouped { tile, group }, target, out, height)
                        }
                        _ => run_tile(isa, &tile, target, out, height),
                    }
                }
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

    /// The channels in a group, unless each is a group of its own.
    #[inline(always)]
    fn group(&self) -> Option<usize> {
        None
    }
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

/// A tile whose terms go through the channels of each group in turn.
struct Grouped<'a> {
    tile: Pixels<'a>,
    group: usize,
}

impl TileOperands for Grouped<'_> {
    #[inline(always)]
    fn each<const R: usize>(&self, step: impl FnMut([*const f32; R], *const f32)) {
        self.tile.each(step);
    }

    #[inline(always)]
    fn group(&self) -> Option<usize> {
        Some(self.group)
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
                let mut k = 0;
                tile.each::<R>(
                    #[inline(always)]
                    |rows, other| {
                        let within = tile.group().map_or(0, |group| group as u32 - 1);
                        let lanes = (Word(isa.load(&LANE_NUMBERS)) & !within) | (k & within);
                        k += 1;
                        for vector in 0..V {
                            // SAFETY: every operand reaches over the target's columns, and so this panel's.
                            unsafe {
                                let factor = read::<I, V>(isa, other.add($column), vector, $tail);
                                for (sums, row) in sums.iter_mut().zip(rows) {
                                    let mut value = read::<I, V>(isa, row.add($column), vector, $tail);
                                    if tile.group().is_some() {
                                        value = Word(isa.shuffle(value.0, lanes.0));
                                    }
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
