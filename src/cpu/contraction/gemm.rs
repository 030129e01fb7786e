//! The blocked GEMM: `C[M, N] = epilogue(A[M, K] × B[K, N])`, for each entry of a batch.
//!
//! ```text
//! for each task, an MC × NC rectangle of C, on any thread    `run`, `Partition`
//!     for each block of KC values of k, in order             `Task::run_with`
//!         pack B[KC, NC] into panels, unless B is packed     stays in L2
//!         for each MR rows                                   `Macrokernel::over_*`
//!             point at those rows of A                       stay in L1
//!             for each panel of NR columns                   `Macrokernel::run_panels`
//!                 C[MR, NR] += A[MR, KC] × B[KC, NR]         `Microkernel`, in registers
//! ```
//!
//! It departs from the BLIS loop nest in two ways. K is never divided among threads, and KC is fixed,
//! because they decide the rounding. And A is read in place: the microkernel takes a pointer for each row
//! and each run of consecutive `k`. In a convolution those point into the image, or at zeros for the
//! padding, so the im2col matrix is never built. Only a transposed A, and a run that crosses the image's
//! edge, are copied.
//!
//! The `+=` is a rounding of its own: each block is summed from +0, and then added to C.
#![allow(unsafe_code)]

use std::ops::Range;

use super::im2col::{
    Addresses, ColumnRun, Point, Points, PositionRun, Strided, column_runs, position_runs,
};
use super::microkernel::{GemmLane, MR, Microkernel, Prefetch, Segment, Stack, tile_heights};
use super::pack::{self, Packed, Panels};
use super::store::Target;
use super::{Job, ZEROS_LEN, zeros};
use crate::cpu::list::List;
use crate::cpu::memory::with_lanes;
use crate::cpu::share;
use crate::cpu::simd::{Isa, Lane, Simd, WIDEST, dispatch};
use crate::cpu::steps::copy_run;
use crate::plan::KC;

/// The most rows of a transposed A that are packed at once.
const STRIP_ROWS: usize = 96;
/// The distance between values of `k` in that strip: an odd number of cache lines, to spread over the
/// cache's sets.
const STRIP_PITCH: usize = STRIP_ROWS + WIDEST;
/// The most elements of C in a task. Each K block adds to all of them, so they should stay in L2.
const MOST_TASK_OUTPUTS: usize = 48 << 10;
/// A task of this many rows works long enough on a block of B to hide the fetching of the next.
const TALL_TASK_ROWS: usize = 96;
/// MC where each task packs B for itself: enough rows that the packing hardly counts.
const ROWS_PER_PACKING: usize = 2048;
/// Where K is small, one call of the microkernel takes a stack of tiles with about this many values of
/// `k` between them, which pays for setting it up.
const STACK_DEPTH: usize = 384;

pub fn run<T: GemmLane>(job: &Job<T>, packed: Option<&Packed>) {
    let gemm = job.gemm;
    let nr = job.cpu.vectors.nr() / T::WIDTH.words();
    let panels = gemm.columns.len.div_ceil(nr);
    let wanted = job.task_count(1);
    let Partition { down, across } = Partition::new(job, packed.is_some(), wanted);

    let packed = packed.map(Packed::panels);
    let task = |index: usize| {
        let batch = index / across / down;
        let rows = share(gemm.rows(), down, index / across % down);
        let panels = share(panels, across, index % across);
        let columns = panels.start * nr..gemm.columns.len.min(panels.end * nr);
        Task { job, packed, batch, rows, columns_to_next: columns.len(), columns }.run();
    };
    let tasks = gemm.batches() * down * across;
    match wanted {
        1 => (0..tasks).for_each(task),
        _ => job.cpu.run_tasks(tasks, task),
    }
}

/// How many tasks C is cut into along M and along N. That makes MC and NC.
struct Partition {
    down: usize,
    across: usize,
}

impl Partition {
    /// Blocks for the caches, and then cuts further towards `wanted` tasks.
    fn new<T: Lane>(job: &Job<T>, is_packed: bool, wanted: usize) -> Self {
        let batches = job.gemm.batches();
        let rows = job.gemm.rows();
        let columns = job.gemm.columns.len;
        let nr = job.cpu.vectors.nr() / T::WIDTH.words();
        let tiles = rows.div_ceil(MR);
        let panels = columns.div_ceil(nr);

        // B[KC, NC] stays in L2. It takes 256 KiB where there is AVX-512, and so an L2 of at least
        // 1 MiB, and otherwise 128 KiB.
        let most_nc = if job.cpu.vectors.lanes() == WIDEST { 256 } else { 128 } / T::WIDTH.words();
        let mut across = panels.div_ceil(most_nc / nr);
        let nc = panels.div_ceil(across) * nr;
        let most_mc = if is_packed { MOST_TASK_OUTPUTS / nc } else { ROWS_PER_PACKING };
        let mut down = rows.div_ceil(most_mc).min(tiles);
        if is_packed {
            // Spare tasks even out the threads, and cost little while they are this tall.
            down = down.max((wanted / batches / across).min(rows / TALL_TASK_ROWS));
        }

        // Cut further until each thread has as many tasks as the next, along the longer side: that
        // repeats the fewest reads. A cut of the rows may repeat a packing too, which makes it dearer.
        let threads = job.cpu.threads().min(wanted);
        let row_cut_cost = if is_packed { 1 } else { 4 };
        let is_unbalanced = |tasks: usize| tasks < 4 * threads && !tasks.is_multiple_of(threads);
        while is_unbalanced(batches * down * across) {
            let by_rows = across == panels || rows / down > row_cut_cost * columns / across;
            if by_rows && down < tiles {
                down += 1;
            } else if across < panels {
                across += 1;
            } else {
                break;
            }
        }
        Self { down, across }
    }
}

/// An MC × NC rectangle of one batch entry's C.
pub struct Task<'a, T> {
    pub job: &'a Job<'a, T>,
    pub packed: Option<Panels<'a>>,
    pub batch: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// The offset, in columns, from this task's first panel of B to the likely next task's. It is used
    /// only to prefetch.
    pub columns_to_next: usize,
}

/// A task's columns of B, packed.
#[derive(Clone, Copy)]
struct BlockOfB<'a, T> {
    values: &'a [T],
    /// How many values of `k` each panel holds before the current block.
    skipped: usize,
    /// How many it holds in all: K, or one block if the task packs for itself.
    panel_k: usize,
}

/// The loops around the microkernel: one K block of one task, from the top rows down.
struct Macrokernel<'a, T> {
    task: &'a Task<'a, T>,
    block: Range<usize>,
    /// K
    depth: usize,
    rhs: BlockOfB<'a, T>,
    out: Addresses<'a>,
    /// What to add to a row's address for the task's first column.
    out_offset: usize,
    target: Target<'a, T>,
    /// See [`Prefetch::step`].
    prefetch_step: usize,
    tiles_done: usize,
}

impl<T: GemmLane> Task<'_, T> {
    pub fn run(&self) {
        let padded = self.columns.len().next_multiple_of(WIDEST);
        let rhs_len = if self.packed.is_some() { 0 } else { KC * padded };
        let lhs_len = KC * if self.job.gemm.transposed { STRIP_PITCH } else { MR };
        with_lanes(rhs_len + lhs_len, |scratch: &mut [T]| {
            let (rhs, lhs) = scratch.split_at_mut(rhs_len);
            dispatch!(self.job.cpu.vectors, |isa| self.run_with(isa, rhs, lhs));
        });
    }

    #[inline(always)]
    fn run_with<I: Isa>(&self, isa: I, rhs_scratch: &mut [T], lhs_scratch: &mut [T]) {
        let job = self.job;
        let gemm = self.job.gemm;
        let [lhs_offset, rhs_offset, out_offset] = gemm.batch_offsets(self.batch);
        let depth = gemm.depth();
        let channel = out_offset % job.plan.channels + self.columns.start;
        // Packed weights come from main memory, so each tile of a K block prefetches its share of the
        // next block. It issues one prefetch for every two values of `k`, at most a cache line apart.
        let step_bytes = 2 * size_of::<T>() * T::Simd::<I>::LANES * I::NR_VECTORS;
        let prefetch_step = step_bytes.div_ceil(self.rows.len().div_ceil(MR)).min(64);
        for block in job.k_blocks() {
            let rhs = match self.packed {
                Some(packed) => BlockOfB {
                    values: packed.from(self.batch, self.columns.start, depth),
                    skipped: block.start,
                    panel_k: depth,
                },
                None => {
                    pack::panels_of(
                        job,
                        rhs_offset,
                        block.clone(),
                        self.columns.clone(),
                        rhs_scratch,
                    );
                    BlockOfB { values: rhs_scratch, skipped: 0, panel_k: block.len() }
                }
            };
            let mut macrokernel = Macrokernel {
                task: self,
                target: Target::new(job, channel..channel + self.columns.len(), &block),
                block,
                depth,
                rhs,
                out: Addresses::new(&gemm.out, self.rows.start),
                out_offset: out_offset + self.columns.start,
                prefetch_step,
                tiles_done: 0,
            };
            let step = gemm.lhs.axes[2].stride.saturating_mul(gemm.lhs.pitch);
            if !gemm.transposed {
                macrokernel.over_positions(isa, lhs_offset, lhs_scratch);
            } else if step <= ZEROS_LEN / KC && gemm.lhs.axes[2].output >= WIDEST {
                macrokernel.over_taps_in_place(isa, lhs_offset, step);
            } else {
                macrokernel.over_taps(isa, lhs_offset, lhs_scratch);
            }
        }
    }
}

impl<T: GemmLane> Macrokernel<'_, T> {
    /// A is a matrix, or an im2col matrix whose rows are window positions. It is read in place.
    ///
    /// The K block is a few runs that are contiguous in the image, often one for each row of the kernel.
    /// Each becomes a [`Segment`]. Only a run that straddles the image's edge is copied, to `spare`.
    #[inline(always)]
    fn over_positions<I: Isa>(&mut self, isa: I, lhs_offset: usize, spare: &mut [T]) {
        let job = self.task.job;
        let patches = &self.task.job.gemm.lhs;
        let runs: List<ColumnRun> = column_runs(patches, self.block.clone()).collect();
        let mut segments: List<Segment<T>> =
            runs.iter().map(|run| Segment { rows: [std::ptr::null(); MR], len: run.len }).collect();
        let mut positions = Points::positions(patches, lhs_offset, self.task.rows.start);
        let step = patches.axes[2].stride * patches.pitch;
        let tallest = STACK_DEPTH / self.block.len().max(16);
        let mut left = self.task.rows.len();
        while left > 0 {
            // The last two tiles share their rows evenly: a tile of one row has too few accumulators
            // to hide the latency of `fma`.
            let height = if left >= 2 * MR {
                MR
            } else if left > MR {
                left.div_ceil(2)
            } else {
                left
            };
            let mut stack = Stack::single(height);
            let inside = positions.inside_ahead();
            if inside >= height {
                // No tap is in the padding, so the rows are evenly spaced, and so may further tiles be.
                let evenly_spaced = inside.min(self.out.left_in_run()).min(left.saturating_sub(MR));
                stack.count = (evenly_spaced / MR).clamp(1, tallest);
                stack.lhs_step = height * step;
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
            // SAFETY: each pointer was just taken from a slice that holds its run in every tile of the
            // stack.
            unsafe { self.run_panels(isa, &segments, stack, 1) };
            left -= stack.count * height;
        }
    }

    /// A is the transpose of an im2col matrix, as in a weight gradient: its rows are taps and channels,
    /// and `k` runs over positions. It is packed, [`STRIP_ROWS`] at a time.
    #[inline(always)]
    fn over_taps<I: Isa>(&mut self, isa: I, lhs_offset: usize, strip: &mut [T]) {
        let job = self.task.job;
        let patches = &self.task.job.gemm.lhs;
        let mut points = Points::positions(patches, lhs_offset, self.block.start);
        let mut positions = [Point::default(); KC];
        let positions = &mut positions[..self.block.len()];
        positions.fill_with(|| points.advance());
        let mut spare = [T::default(); STRIP_ROWS];
        let is_plain = patches.is_plain();
        for first in self.task.rows.clone().step_by(STRIP_ROWS) {
            let rows = first..self.task.rows.end.min(first + STRIP_ROWS);
            let runs: List<ColumnRun> = column_runs(patches, rows.clone()).collect();
            let lines = positions.iter().zip(strip.chunks_exact_mut(STRIP_PITCH));
            for (k, (position, line)) in lines.enumerate() {
                // Other taps have brought a window's pixels into cache.
                if let Some(later) = positions.get(k + pack::ROWS_AHEAD).filter(|_| is_plain) {
                    pack::prefetch_run(
                        job.operands.lhs,
                        later.address as usize + first,
                        rows.len(),
                    );
                }
                let mut done = 0;
                for run in runs.iter() {
                    // The slice goes on past the run, so that the copy can load whole vectors.
                    let values = match position.inside {
                        true => &job.operands.lhs[run.start(position) as usize..],
                        false => {
                            run.values(patches, job.operands.lhs, position, &mut spare[..run.len])
                        }
                    };
                    copy_run(T::simd(isa), values, &mut line[done..], run.len);
                    done += run.len;
                }
            }
            let mut top = 0;
            for height in tile_heights::<MR>(rows.len()) {
                let rows = std::array::from_fn(|row| strip[top + row..].as_ptr());
                // SAFETY: the strip has a line for each `k`, and each holds all of its rows.
                unsafe {
                    self.run_panels(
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

    /// As [`over_taps`](Self::over_taps) but without packing, where positions are a short `step` apart, as
    /// in a three-channel picture.
    #[inline(always)]
    fn over_taps_in_place<I: Isa>(&mut self, isa: I, lhs_offset: usize, step: usize) {
        let job = self.task.job;
        let patches = &self.task.job.gemm.lhs;
        let position_runs: List<PositionRun> =
            position_runs(patches, lhs_offset, self.block.clone()).collect();
        let mut segments: List<Segment<T>> = position_runs
            .iter()
            .map(|span| Segment { rows: [zeros().as_ptr(); MR], len: span.len })
            .collect();
        let mut taps = Points::taps(patches, self.task.rows.start / patches.channels);
        let mut tap = taps.advance();
        let mut channel = self.task.rows.start % patches.channels;
        for height in tile_heights::<MR>(self.task.rows.len()) {
            for row in 0..height {
                if channel == patches.channels {
                    tap = taps.advance();
                    channel = 0;
                }
                for (segment, span) in segments.iter_mut().zip(position_runs.iter()) {
                    segment.rows[row] =
                        span.pixels(patches, job.operands.lhs, &tap, channel..channel + 1).start;
                }
                channel += 1;
            }
            // SAFETY: each pointer was checked over its span, or is to a block of zeros at this step.
            unsafe { self.run_panels(isa, &segments, Stack::single(height), step) };
        }
    }

    /// Multiplies the next rows of A by each of the task's panels of B, and finishes those rows of C.
    /// Consecutive values of `k` are `step` apart in A.
    ///
    /// # Safety
    /// In each tile of the stack, each row of a segment can be read at `len` places `step` apart.
    #[inline(always)]
    unsafe fn run_panels<I: Isa>(
        &mut self,
        isa: I,
        segments: &[Segment<T>],
        stack: Stack,
        step: usize,
    ) {
        let task = self.task;
        let target = &self.target;
        let nr = T::Simd::<I>::LANES * I::NR_VECTORS;
        let height = stack.height;
        let row_stride = task.job.gemm.out.innermost().stride as usize;
        let is_evenly_spaced = self.out.left_in_run() >= height;
        let mut rows = [0; MR];
        for row in &mut rows[..height] {
            *row = self.out.advance() + self.out_offset;
        }
        self.out.skip((stack.count - 1) * height);
        let furthest = rows.into_iter().fold(0, usize::max);
        target.check(furthest + (stack.count - 1) * height * row_stride);

        let BlockOfB { values, skipped, panel_k } = self.rhs;
        let kc = self.block.len();
        let prefetched =
            (self.tiles_done * kc / 2 * self.prefetch_step / size_of::<T>()).min(kc * nr);
        for column in (0..target.columns).step_by(nr) {
            let columns = column..target.columns.min(column + nr);
            let pitch = columns.len().next_multiple_of(T::Simd::<I>::LANES);
            let start = column * panel_k + skipped * pitch;
            let panel = &values[start..];
            let next_panel = match self.block.end < self.depth {
                true => start + KC * pitch,
                false => (task.columns_to_next + column) * panel_k,
            };
            let prefetch = match task.packed {
                Some(_) => Prefetch {
                    start: values.as_ptr().wrapping_add(next_panel + prefetched),
                    step: self.prefetch_step,
                },
                None => Prefetch { start: panel.as_ptr(), step: 0 },
            };
            let microkernel = Microkernel {
                segments,
                panel,
                prefetch,
                stack,
                target,
                out_rows: &rows,
                out_step: height * row_stride,
                columns,
            };
            // SAFETY: the segments are readable by this function's contract, and `check` has bounded the
            // rows of C. No other thread has them: tasks are disjoint, and a valid GEMM writes no address
            // twice.
            unsafe { T::run(isa, &microkernel, step) };
        }
        // SAFETY: these are the rows of C that were just stored, which are this task's alone.
        unsafe {
            match is_evenly_spaced {
                true => target.finish(rows[0], row_stride, stack.count * height),
                false => rows[..height].iter().for_each(|&row| target.finish(row, 0, 1)),
            }
        }
        self.tiles_done += stack.count;
    }
}
