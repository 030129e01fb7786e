//! Products that keep the channels apart, as depthwise convolutions and their gradients do. Vectors
//! run across the channels, and the weights are used where they lie.
#![allow(unsafe_code)]

use std::ops::Range;

use super::multiplier::Fused;
use super::patches::{Addresses, Point, Points, Span, Strided, spans};
use super::store::{Target, read};
use super::tile::{tile_heights, with_tile_size};
use super::{Job, ZEROS};
use crate::cpu::list::List;
use crate::cpu::share;
use crate::cpu::simd::{Isa, dispatch, enter};
use crate::plan::Word;

/// Rows in a tile. Each product needs a load of its own, so more would gain nothing.
const HEIGHT: usize = 4;

pub fn run(job: &Job) {
    let (lanes, vectors) = job.cpu.vectors.tile_geometry();
    let (rows, channels, width) = (job.gemm.rows(), job.gemm.batches(), lanes * vectors);
    let (wanted, tiles, panels) =
        (job.task_count(4), rows.div_ceil(HEIGHT), channels.div_ceil(width));
    // Rows are cut first, unless they are a weight gradient's taps, which all read the same pixels.
    let across = if job.gemm.transposed { wanted } else { wanted / tiles }.clamp(1, panels);
    let down = wanted.div_ceil(across).min(tiles);
    job.cpu.run_tasks(down * across, |index| {
        let (tiles, panels) =
            (share(tiles, down, index / across), share(panels, across, index % across));
        let rows = tiles.start * HEIGHT..rows.min(tiles.end * HEIGHT);
        let channels = panels.start * width..channels.min(panels.end * width);
        for first in channels.clone().step_by(ZEROS.len()) {
            let (rows, channels) = (rows.clone(), first..channels.end.min(first + ZEROS.len()));
            match job.gemm.transposed {
                true => dispatch!(job.cpu.vectors, |isa| over_taps(isa, job, rows, channels)),
                false => dispatch!(job.cpu.vectors, |isa| over_positions(isa, job, rows, channels)),
            }
        }
    });
}

/// Rows are positions, and `k` runs over the taps: a span at a time.
#[inline(always)]
fn over_positions<I: Isa>(isa: I, job: &Job, rows: Range<usize>, channels: Range<usize>) {
    let (gemm, patches) = (job.gemm, &job.gemm.lhs);
    let (mut taps, mut terms) = (List::<Point>::new(), List::<Term>::new());
    for block in job.blocks() {
        let (mut lhs, mut rhs) =
            (Points::taps(patches, block.start), Addresses::new(&gemm.rhs, block.start));
        let target = &Target::new(job, channels.clone(), &block);
        taps.clear();
        terms.clear();
        for _ in block.clone() {
            taps.push(lhs.advance());
            let weights = job.operands.rhs[rhs.advance()..][channels.clone()].as_ptr();
            terms.push(Term { pixels: Strided::PADDING, weights });
        }
        for span in spans(patches, 0, rows.clone()) {
            for (term, tap) in terms.iter_mut().zip(taps.iter()) {
                term.pixels = span.pixels(patches, job.operands.lhs, tap, channels.clone());
            }
            let (first, step) = (
                gemm.out.address(span.index) + channels.start,
                gemm.out.innermost().stride as usize,
            );
            let mut done = 0;
            for height in tile_heights::<HEIGHT>(span.len) {
                let tile = Pixels { terms: &terms, first: done };
                // SAFETY: the terms were checked over the span. Tasks have disjoint rectangles.
                unsafe { run_tile(isa, &tile, target, (first + done * step, step), height) };
                done += height;
            }
        }
    }
}

/// Rows are taps, and `k` runs over the positions, as in a weight gradient.
#[inline(always)]
fn over_taps<I: Isa>(isa: I, job: &Job, rows: Range<usize>, channels: Range<usize>) {
    let (gemm, patches) = (job.gemm, &job.gemm.lhs);
    for block in job.blocks() {
        let spans: List<Span> = spans(patches, 0, block.clone()).collect();
        let stretch = |span: &Span| {
            let rhs = &job.operands.rhs[gemm.rhs.address(span.index) + channels.start..];
            let rhs =
                Strided::new(rhs, gemm.rhs.innermost().stride as usize, span.len, channels.len());
            Stretch { lhs: [Strided::PADDING; HEIGHT], rhs, len: span.len }
        };
        let mut stretches: List<Stretch> = spans.iter().map(stretch).collect();
        let (mut taps, mut done) = (Points::taps(patches, rows.start), rows.start);
        let target = &Target::new(job, channels.clone(), &block);
        for height in tile_heights::<HEIGHT>(rows.len()) {
            for index in 0..height {
                let tap = &taps.advance();
                for (stretch, span) in stretches.iter_mut().zip(spans.iter()) {
                    stretch.lhs[index] =
                        span.pixels(patches, job.operands.lhs, tap, channels.clone());
                }
            }
            let out =
                (gemm.out.address(done) + channels.start, gemm.out.innermost().stride as usize);
            // SAFETY: each stretch was checked over its span. Tasks have disjoint rectangles.
            unsafe { run_tile(isa, &Taps(&stretches), target, out, height) };
            done += height;
        }
    }
}

/// The operands of one block of a tile, as pointers to a task's first channel.
trait Operands {
    /// Calls `step` for each `k` with each row's pointer, and with that of the right operand.
    fn each<const R: usize>(&self, step: impl FnMut([*const f32; R], *const f32));
}

#[derive(Clone, Copy)]
struct Term {
    pixels: Strided,
    weights: *const f32,
}

/// The pixels of a span from number `first` on.
struct Pixels<'a> {
    terms: &'a [Term],
    first: usize,
}

impl Operands for Pixels<'_> {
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

#[derive(Clone, Copy)]
struct Stretch {
    lhs: [Strided; HEIGHT],
    rhs: Strided,
    len: usize,
}

struct Taps<'a>(&'a [Stretch]);

impl Operands for Taps<'_> {
    #[inline(always)]
    fn each<const R: usize>(&self, mut step: impl FnMut([*const f32; R], *const f32)) {
        for Stretch { lhs, rhs, len } in self.0 {
            let (mut rows, mut other) = (std::array::from_fn(|row| lhs[row].start), rhs.start);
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
    tile: &impl Operands,
    target: &Target,
    out: (usize, usize),
    height: usize,
) {
    let (len, width) = (target.columns, I::LANES * I::TILE_VECTORS);
    target.check(out.0 + (height - 1) * out.1);
    // SAFETY: the caller's promise.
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
unsafe fn sum<I: Isa, const R: usize, const V: usize, T: Operands>(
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
                            // SAFETY: the caller's promise.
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
                // SAFETY: the caller's promise.
                unsafe { target.store::<I, R, V, Fused>(isa, sums, out, $column, $tail) };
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
