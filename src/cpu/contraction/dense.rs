//! Products with many columns: cutting them into tasks, and feeding the tiles.
#![allow(unsafe_code)]

use std::ops::Range;

use super::pack::{self, Packed};
use super::patches::{Addresses, Point, Points, Run, Span, Strided, runs, spans};
use super::store::Target;
use super::tile::{ROWS, Segment, Stack, Tile, tile_heights};
use super::{Job, ZEROS};
use crate::cpu::list::List;
use crate::cpu::memory::with_scratch;
use crate::cpu::share;
use crate::cpu::simd::{Isa, WIDEST, dispatch};
use crate::cpu::steps::copy_run;
use crate::plan::KC;

/// The most rows of a transposed left operand that are laid out at once.
const STRIP_ROWS: usize = 96;
/// The distance between values of `k` in that layout: an odd number of cache lines.
const STRIP_PITCH: usize = STRIP_ROWS + WIDEST;
/// Sums that a task comes back to with each block, and that should stay in the second-level cache.
const REVISITED_SUMS: usize = 48 << 10;
/// Rows that hide the fetching of packed weights.
const TALL_TASK_ROWS: usize = 96;
/// Rows that share one packing of the right operand.
const ROWS_PER_PACKING: usize = 2048;
/// Tiles of short sums are stacked until they have this many values of `k` between them, which pays
/// for setting them up.
const STACK_DEPTH: usize = 384;

pub fn run(job: &Job, packed: Option<&Packed>) {
    let gemm = job.gemm;
    let (lanes, vectors) = job.cpu.vectors.tile_geometry();
    let (width, batches) = (lanes * vectors, gemm.batches());
    let (rows, columns) = (gemm.rows(), gemm.columns.len);
    let (tiles, panels) = (rows.div_ceil(ROWS), columns.div_ceil(width));

    // One block of a task's columns stays in the second-level cache: 256 KiB of it where there is
    // AVX-512, and so at least 1 MiB; otherwise 128 KiB.
    let mut across = panels.div_ceil(if lanes == WIDEST { 256 } else { 128 } / width);
    let most_rows = match packed {
        Some(_) => REVISITED_SUMS / (panels.div_ceil(across) * width),
        None => ROWS_PER_PACKING,
    };
    let mut down = rows.div_ceil(most_rows).min(tiles);
    // Cut further until each thread has as many tasks as the next, along the longer side: that
    // repeats the fewest reads. A cut of the rows may repeat a packing too, which makes it dearer.
    let wanted = job.task_count(1);
    let (threads, row_cut_cost) =
        (job.cpu.threads().min(wanted), if packed.is_some() { 1 } else { 4 });
    let unbalanced = |tasks: usize| tasks < 4 * threads && !tasks.is_multiple_of(threads);
    if packed.is_some() {
        // Spare tasks even out the threads, and cost little while they are this tall.
        down = down.max((wanted / batches / across).min(rows / TALL_TASK_ROWS));
    }
    while unbalanced(batches * down * across) {
        let by_rows = across == panels || rows / down > row_cut_cost * columns / across;
        match (by_rows && down < tiles, across < panels) {
            (true, _) => down += 1,
            (false, true) => across += 1,
            (false, false) => break,
        }
    }

    let task = |index: usize| {
        let panels = share(panels, across, index % across);
        let columns = panels.start * width..columns.min(panels.end * width);
        let (batch, rows) = (index / across / down, share(rows, down, index / across % down));
        Task { job, packed, batch, rows, columns_to_next: columns.len(), columns }.run();
    };
    match wanted {
        1 => (0..batches * down * across).for_each(task),
        _ => job.cpu.run_tasks(batches * down * across, task),
    }
}

/// A rectangle of one batch entry's result.
pub struct Task<'a> {
    pub job: &'a Job<'a>,
    pub packed: Option<&'a Packed>,
    pub batch: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// How many packed columns lie between its first and that of the task that is likely to follow.
    pub columns_to_next: usize,
}

/// A task's columns of the right operand.
#[derive(Clone, Copy)]
struct Panels<'a> {
    values: &'a [f32],
    /// How many values of `k` each panel holds before the current block, and in all.
    skipped: usize,
    depth: usize,
}

/// One block of a task, while its tiles are visited from the top down.
struct Sweep<'a> {
    task: &'a Task<'a>,
    block: Range<usize>,
    depth: usize,
    rhs: Panels<'a>,
    out: Addresses<'a>,
    /// What to add to a row's address for the task's first column.
    out_offset: usize,
    target: Target<'a>,
    /// How far a tile moves through the next block's weights at every other `k`, in bytes.
    ahead_step: usize,
    tiles_done: usize,
}

impl Task<'_> {
    pub fn run(&self) {
        let padded = self.columns.len().next_multiple_of(WIDEST);
        let rhs_len = if self.packed.is_some() { 0 } else { KC * padded };
        let lhs_len = KC * if self.job.gemm.transposed { STRIP_PITCH } else { ROWS };
        with_scratch(rhs_len + lhs_len, |scratch| {
            let (rhs, lhs) = scratch.split_at_mut(rhs_len);
            dispatch!(self.job.cpu.vectors, |isa| self.run_with(isa, rhs, lhs));
        });
    }

    #[inline(always)]
    fn run_with<I: Isa>(&self, isa: I, rhs_scratch: &mut [f32], lhs_scratch: &mut [f32]) {
        let (job, gemm) = (self.job, self.job.gemm);
        let [lhs_offset, rhs_offset, out_offset] = gemm.batch_offsets(self.batch);
        let (depth, channel) = (gemm.depth(), out_offset % job.plan.channels + self.columns.start);
        // Packed weights come from main memory, so the tiles of a block share out the fetching of the
        // next. A step is two values of `k`, and moves on by at most a cache line.
        let step_bytes = 2 * size_of::<f32>() * I::LANES * I::TILE_VECTORS;
        let ahead_step = step_bytes.div_ceil(self.rows.len().div_ceil(ROWS)).min(64);
        for block in job.blocks() {
            let rhs = match self.packed {
                Some(packed) => Panels {
                    values: packed.panel(self.batch, self.columns.start, depth),
                    skipped: block.start,
                    depth,
                },
                None => {
                    pack::panels_of(
                        job,
                        rhs_offset,
                        block.clone(),
                        self.columns.clone(),
                        rhs_scratch,
                    );
                    Panels { values: rhs_scratch, skipped: 0, depth: block.len() }
                }
            };
            let mut sweep = Sweep {
                task: self,
                target: Target::new(job, channel..channel + self.columns.len(), &block),
                block,
                depth,
                rhs,
                out: Addresses::new(&gemm.out, self.rows.start),
                out_offset: out_offset + self.columns.start,
                ahead_step,
                tiles_done: 0,
            };
            let step = gemm.lhs.axes[2].stride.saturating_mul(gemm.lhs.pitch);
            if !gemm.transposed {
                sweep.over_positions(isa, lhs_offset, lhs_scratch);
            } else if step <= ZEROS.len() / KC && gemm.lhs.axes[2].output >= WIDEST {
                sweep.over_taps_in_place(isa, lhs_offset, step);
            } else {
                sweep.over_taps(isa, lhs_offset, lhs_scratch);
            }
        }
    }
}

impl Sweep<'_> {
    /// Rows are window positions, and are read where they lie.
    #[inline(always)]
    fn over_positions<I: Isa>(&mut self, isa: I, lhs_offset: usize, spare: &mut [f32]) {
        let (job, patches) = (self.task.job, &self.task.job.gemm.lhs);
        let runs: List<Run> = runs(patches, self.block.clone()).collect();
        let mut segments: List<Segment> = runs
            .iter()
            .map(|run| Segment { rows: [std::ptr::null(); ROWS], len: run.len })
            .collect();
        let mut positions = Points::positions(patches, lhs_offset, self.task.rows.start);
        let (step, tallest) =
            (patches.axes[2].stride * patches.pitch, STACK_DEPTH / self.block.len().max(16));
        let mut left = self.task.rows.len();
        while left > 0 {
            // The last two tiles share their rows out: one of a single row would idle the pipeline.
            let height = if left >= 2 * ROWS {
                ROWS
            } else if left > ROWS {
                left.div_ceil(2)
            } else {
                left
            };
            let (mut stack, inside) = (Stack::single(height), positions.inside_ahead());
            if inside >= height {
                let even = inside.min(self.out.left_in_run()).min(left.saturating_sub(ROWS));
                (stack.count, stack.lhs_step) = ((even / ROWS).clamp(1, tallest), height * step);
                let first = positions.advance();
                positions.skip_in_row(stack.count * height - 1);
                for (run, segment) in runs.iter().zip(segments.iter_mut()) {
                    let values = &job.operands.lhs[run.start(&first) as usize..];
                    let start = Strided::new(values, step, stack.count * height, run.len).start;
                    segment.rows = std::array::from_fn(|row| start.wrapping_add(row * step));
                }
            } else {
                for (row, mut spare) in spare.chunks_exact_mut(KC).take(height).enumerate() {
                    let position = positions.advance();
                    for (run, segment) in runs.iter().zip(segments.iter_mut()) {
                        let own;
                        (own, spare) = spare.split_at_mut(run.len);
                        segment.rows[row] =
                            run.values(patches, job.operands.lhs, &position, own).as_ptr();
                    }
                }
            }
            // SAFETY: each pointer was just taken from a slice that reaches over the stack.
            unsafe { self.tiles(isa, &segments, stack, 1) };
            left -= stack.count * height;
        }
    }

    /// Rows are taps and channels, and `k` runs over positions, so strips of them are laid out.
    #[inline(always)]
    fn over_taps<I: Isa>(&mut self, isa: I, lhs_offset: usize, strip: &mut [f32]) {
        let (job, patches) = (self.task.job, &self.task.job.gemm.lhs);
        let mut points = Points::positions(patches, lhs_offset, self.block.start);
        let mut positions = [Point::default(); KC];
        let positions = &mut positions[..self.block.len()];
        positions.fill_with(|| points.advance());
        let mut spare = [0.0; STRIP_ROWS];
        for first in self.task.rows.clone().step_by(STRIP_ROWS) {
            let rows = first..self.task.rows.end.min(first + STRIP_ROWS);
            let runs: List<Run> = runs(patches, rows.clone()).collect();
            for (position, line) in positions.iter().zip(strip.chunks_exact_mut(STRIP_PITCH)) {
                let mut done = 0;
                for run in runs.iter() {
                    // What follows a run in the input spares the copy a partial load.
                    let values = match position.inside {
                        true => &job.operands.lhs[run.start(position) as usize..],
                        false => {
                            run.values(patches, job.operands.lhs, position, &mut spare[..run.len])
                        }
                    };
                    copy_run(isa, values, &mut line[done..], run.len);
                    done += run.len;
                }
            }
            let mut top = 0;
            for height in tile_heights::<ROWS>(rows.len()) {
                let rows = std::array::from_fn(|row| strip[top + row..].as_ptr());
                // SAFETY: the strip has a line for each `k`, and each holds all of its rows.
                unsafe {
                    self.tiles(
                        isa,
                        &[Segment { rows, len: positions.len() }],
                        Stack::single(height),
                        STRIP_PITCH,
                    )
                };
                top += height;
            }
        }
    }

    /// As [`over_taps`](Self::over_taps), where positions are a short `step` apart, as a picture's are.
    #[inline(always)]
    fn over_taps_in_place<I: Isa>(&mut self, isa: I, lhs_offset: usize, step: usize) {
        let (job, patches) = (self.task.job, &self.task.job.gemm.lhs);
        let spans: List<Span> = spans(patches, lhs_offset, self.block.clone()).collect();
        let mut segments: List<Segment> = spans
            .iter()
            .map(|span| Segment { rows: [ZEROS.as_ptr(); ROWS], len: span.len })
            .collect();
        let mut taps = Points::taps(patches, self.task.rows.start / patches.channels);
        let (mut tap, mut channel) = (taps.advance(), self.task.rows.start % patches.channels);
        for height in tile_heights::<ROWS>(self.task.rows.len()) {
            for row in 0..height {
                if channel == patches.channels {
                    (tap, channel) = (taps.advance(), 0);
                }
                for (segment, span) in segments.iter_mut().zip(spans.iter()) {
                    segment.rows[row] =
                        span.pixels(patches, job.operands.lhs, &tap, channel..channel + 1).start;
                }
                channel += 1;
            }
            // SAFETY: each pointer was checked over its span, or is to a block of zeros at this step.
            unsafe { self.tiles(isa, &segments, Stack::single(height), step) };
        }
    }

    /// Runs the next rows against each of the task's panels. Those of several tiles are evenly spaced in
    /// the result.
    ///
    /// # Safety
    /// The segments are as [`Tile::run`] needs them.
    #[inline(always)]
    unsafe fn tiles<I: Isa>(&mut self, isa: I, segments: &[Segment], stack: Stack, step: usize) {
        let (task, target, width) = (self.task, &self.target, I::LANES * I::TILE_VECTORS);
        let (height, row_step) = (stack.height, task.job.gemm.out.innermost().stride as usize);
        let (mut rows, is_even) = ([0; ROWS], self.out.left_in_run() >= height);
        for row in &mut rows[..height] {
            *row = self.out.advance() + self.out_offset;
        }
        self.out.skip((stack.count - 1) * height);
        let furthest = rows.into_iter().fold(0, usize::max);
        target.check(furthest + (stack.count - 1) * height * row_step);

        let (Panels { values, skipped, depth }, len) = (self.rhs, self.block.len());
        let fetched =
            (self.tiles_done * len / 2 * self.ahead_step / size_of::<f32>()).min(len * width);
        for column in (0..target.columns).step_by(width) {
            let columns = column..target.columns.min(column + width);
            let pitch = columns.len().next_multiple_of(I::LANES);
            let start = column * depth + skipped * pitch;
            let next = match self.block.end < self.depth {
                true => start + KC * pitch,
                false => (task.columns_to_next + column) * depth,
            };
            let panel = &values[start..];
            let ahead = match task.packed {
                Some(_) => (values.as_ptr().wrapping_add(next + fetched), self.ahead_step),
                None => (panel.as_ptr(), 0),
            };
            let out = (&rows, height * row_step);
            // SAFETY: the caller's promise, and the check above. Tasks have disjoint rectangles, and
            // a product names no address twice.
            unsafe { Tile { segments, panel, ahead, stack, target, out, columns }.run(isa, step) };
        }
        // SAFETY: as above.
        unsafe {
            match is_even {
                true => target.finish(rows[0], row_step, stack.count * height),
                false => rows[..height].iter().for_each(|&row| target.finish(row, 0, 1)),
            }
        }
        self.tiles_done += stack.count;
    }
}
