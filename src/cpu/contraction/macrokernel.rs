//! The loops around the microkernel: finding each tile's rows of A and of C, and taking it across the panels of B.
#![allow(unsafe_code)]

use std::ops::Range;

use super::Job;
use super::im2col::{
    Addresses, ColumnRun, Point, Points, PositionRun, Strided, column_runs, position_runs,
};
use super::microkernel::{
    GemmLane, MR, Microkernel, Prefetch, Rows, Segment, Stack, TALL_MR, has_tall_tile, tile_heights,
};
use super::regions::{Line, Region, regions};
use super::store::Target;
use super::{pack, zeros};
use crate::cpu::list::List;
use crate::cpu::simd::{Isa, Simd, WIDEST};
use crate::cpu::steps::copy_run;
use crate::plan::{KC, Patches};

/// The most rows of a transposed A that are packed at once.
const STRIP_ROWS: usize = 96;
/// The distance between values of `k` in that strip: an odd number of cache lines, to spread over the
/// cache's sets.
pub const STRIP_PITCH: usize = STRIP_ROWS + WIDEST;
/// Where K is small, one call of the microkernel takes a stack of tiles with about this many values of
/// `k` between them, which pays for setting it up.
const STACK_DEPTH: usize = 384;

/// A task's columns of B, packed.
#[derive(Clone, Copy)]
pub struct BlockOfB<'a, T> {
    pub values: &'a [T],
    /// How many values of `k` each panel holds before the current block.
    pub skipped: usize,
    /// How many it holds in all: K, or one block if the task packs for itself.
    pub panel_k: usize,
    pub is_finite: bool,
    /// If it lies in packed weights: the offset, in columns, to the likely next task's first panel.
    pub columns_to_next: Option<usize>,
}

/// One K block of one task.
pub struct Macrokernel<'a, T> {
    pub job: &'a Job<'a, T>,
    pub rows: Range<usize>,
    pub block: Range<usize>,
    /// K
    pub depth: usize,
    pub rhs: BlockOfB<'a, T>,
    /// The columns of a whole panel: NR, or a group's.
    pub panel_width: usize,
    /// Where each panel is a group: how much further along A's rows the next one reads, and the last.
    pub group_step: usize,
    pub lhs_reach: usize,
    /// What to add to a row's address for the task's first column.
    pub out_offset: usize,
    pub target: Target<'a, T>,
    /// See [`Prefetch::step`].
    pub prefetch_step: usize,
    /// How many such steps the tiles so far have taken.
    pub prefetches: usize,
    /// Whether tiles prefetch A once the next block of B has been asked for.
    pub streams_lhs: bool,
}

impl<T: GemmLane> Macrokernel<'_, T> {
    /// A is a matrix, or an im2col matrix whose rows are window positions. It is read in place.
    ///
    /// The K block is a few runs that are contiguous in the image, often one for each row of the kernel. In each
    /// region, the part of a run that is in the image becomes a [`Segment`], and so does the padding between those.
    #[inline(always)]
    pub fn over_positions<I: Isa>(&mut self, isa: I, lhs_offset: usize) {
        let patches = &self.job.gemm.lhs;
        let runs: List<ColumnRun> = column_runs(patches, self.block.clone()).collect();
        let mut segments = List::new();
        for region in regions(patches, self.rows.clone()) {
            let reach = find_segments(patches, &runs, &region.sample(patches), &mut segments);
            self.over_region(isa, &region, lhs_offset, &segments, reach);
        }
    }

    /// `reach` is what the segments read, relative to a position's address.
    #[inline(always)]
    fn over_region<I: Isa>(
        &mut self,
        isa: I,
        region: &Region,
        lhs_offset: usize,
        segments: &[Segment],
        reach: Range<isize>,
    ) {
        let Job { gemm, operands, .. } = self.job;
        // A stride may be huge where a line has one position, and is then never taken.
        let step = gemm.lhs.axes[2].stride.wrapping_mul(gemm.lhs.pitch);
        let out_run = gemm.out.innermost();
        let most_stacked = STACK_DEPTH / self.block.len().max(16);
        let vectors = self.target.columns.min(self.panel_width).div_ceil(T::Simd::<I>::LANES);
        let mut next_line = region.lines(&gemm.lhs, lhs_offset);
        let mut line = Line::default();
        // The next `left` rows are evenly spaced from these places in A and in C.
        let (mut left, mut lhs, mut out) = (0, operands.lhs.as_ptr(), 0);
        for (height, mut tiles) in tiling(region.rows.len(), has_tall_tile::<T::Simd<I>>(vectors)) {
            while tiles > 0 {
                let mut stack = Stack { height, count: 1, lhs_step: height.wrapping_mul(step) };
                let mut rows = [lhs; TALL_MR];
                let mut out_rows = [0; TALL_MR];
                let mut row = 0;
                while row < height {
                    if left == 0 {
                        if line.len == 0 {
                            line = next_line();
                        }
                        left = match gemm.out.axes.len() {
                            1 => line.len,
                            _ => line.len.min(out_run.len - line.index % out_run.len),
                        };
                        if !reach.is_empty() {
                            let values =
                                &operands.lhs[line.address.wrapping_add(reach.start) as usize..];
                            lhs = Strided::new(values, step, left, reach.len() + self.lhs_reach)
                                .start;
                        }
                        out = gemm.out.address(line.index) + self.out_offset;
                        line.index += left;
                        line.address = line.address.wrapping_add_unsigned(left.wrapping_mul(step));
                        line.len -= left;
                    }
                    let mut taken = left.min(height - row);
                    let place = |index: usize| {
                        (
                            lhs.wrapping_add(index.wrapping_mul(step)),
                            out.wrapping_add_signed(index as isize * out_run.stride),
                        )
                    };
                    // A loop of a constant length is a few vector instructions.
                    match row {
                        0 => (0..TALL_MR)
                            .for_each(|index| (rows[index], out_rows[index]) = place(index)),
                        _ => (0..taken).for_each(|index| {
                            (rows[row + index], out_rows[row + index]) = place(index)
                        }),
                    }
                    row += taken;
                    if taken == height && most_stacked > 1 {
                        stack.count = (left / height).min(tiles).min(most_stacked);
                        taken *= stack.count;
                    }
                    left -= taken;
                    lhs = lhs.wrapping_add(taken.wrapping_mul(step));
                    out = out.wrapping_add_signed(taken as isize * out_run.stride);
                }
                // SAFETY: each pointer is into a slice that holds the segments' reach in every tile of the stack.
                unsafe { self.run_panels(isa, segments, &[rows], &out_rows, stack, 1) };
                tiles -= stack.count;
            }
        }
    }

    /// A is the transpose of an im2col matrix, as in a weight gradient: its rows are taps and channels,
    /// and `k` runs over positions. It is packed, [`STRIP_ROWS`] at a time.
    #[inline(always)]
    pub fn over_taps<I: Isa>(&mut self, isa: I, lhs_offset: usize, strip: &mut [T]) {
        let job = self.job;
        let patches = &self.job.gemm.lhs;
        let mut points = Points::positions(patches, lhs_offset, self.block.start);
        let mut positions = [Point::default(); KC];
        let positions = &mut positions[..self.block.len()];
        positions.fill_with(|| points.advance());
        let mut spare = [T::default(); STRIP_ROWS];
        let is_plain = patches.is_plain();
        let mut out = Addresses::new(&job.gemm.out, self.rows.start);
        let segments = [Segment { source: Some((0, 0)), len: positions.len() }];
        for first in self.rows.clone().step_by(STRIP_ROWS) {
            let rows = first..self.rows.end.min(first + STRIP_ROWS);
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
                let mut out_rows = [0; TALL_MR];
                out.fill(&mut out_rows[..height], self.out_offset);
                // SAFETY: the strip has a line for each `k`, and each holds all of its rows.
                unsafe {
                    self.run_panels(
                        isa,
                        &segments,
                        &[rows],
                        &out_rows,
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
    pub fn over_taps_in_place<I: Isa>(&mut self, isa: I, lhs_offset: usize, step: usize) {
        let job = self.job;
        let patches = &self.job.gemm.lhs;
        let position_runs: List<PositionRun> =
            position_runs(patches, lhs_offset, self.block.clone()).collect();
        let segment = |(index, span): (usize, &PositionRun)| Segment {
            source: Some((index, 0)),
            len: span.len,
        };
        let segments: List<Segment> = position_runs.iter().enumerate().map(segment).collect();
        let mut rows: List<Rows<T>> = List::filled([zeros().as_ptr(); TALL_MR], segments.len());
        let mut out = Addresses::new(&job.gemm.out, self.rows.start);
        let mut taps = Points::taps(patches, self.rows.start / patches.channels);
        let mut tap = taps.advance();
        let mut channel = self.rows.start % patches.channels;
        for height in tile_heights::<MR>(self.rows.len()) {
            for row in 0..height {
                if channel == patches.channels {
                    tap = taps.advance();
                    channel = 0;
                }
                for (rows, span) in rows.iter_mut().zip(position_runs.iter()) {
                    rows[row] =
                        span.pixels(patches, job.operands.lhs, &tap, channel..channel + 1).start;
                }
                channel += 1;
            }
            let mut out_rows = [0; TALL_MR];
            out.fill(&mut out_rows[..height], self.out_offset);
            // SAFETY: each pointer was checked over its span, or is to a block of zeros at this step.
            unsafe {
                self.run_panels(isa, &segments, &rows, &out_rows, Stack::single(height), step)
            };
        }
    }

    /// Multiplies some rows of A by each of the task's panels of B, and finishes those rows of C.
    /// Consecutive values of `k` are `step` apart in A.
    ///
    /// # Safety
    /// In each tile of the stack, each row of a segment can be read at `len` places `step` apart.
    #[inline(always)]
    unsafe fn run_panels<I: Isa>(
        &mut self,
        isa: I,
        segments: &[Segment],
        rows: &[Rows<T>],
        out_rows: &[usize; TALL_MR],
        stack: Stack,
        step: usize,
    ) {
        let target = &self.target;
        let height = stack.height;
        let row_stride = self.job.gemm.out.innermost().stride as usize;
        let furthest = out_rows[..height].iter().copied().fold(0, usize::max);
        target.check(furthest + (stack.count - 1) * height * row_stride);

        let BlockOfB { values, skipped, panel_k, is_finite, columns_to_next } = self.rhs;
        let width = self.panel_width;
        let block_len =
            self.block.len() * width.min(target.columns).next_multiple_of(T::Simd::<I>::LANES);
        let prefetched = (self.prefetches * self.prefetch_step / size_of::<T>()).min(block_len);
        let read = segments.iter().filter(|segment| segment.source.is_some());
        let prefetches = stack.count * read.map(|segment| segment.len / 2).sum::<usize>();
        let is_free = self.streams_lhs && (columns_to_next.is_none() || prefetched == block_len);
        let mut next_rows = is_free
            .then(|| {
                next_rows(segments, rows[0][0], stack, prefetches * target.columns.div_ceil(width))
            })
            .flatten();
        for (index, column) in (0..target.columns).step_by(width).enumerate() {
            let columns = column..target.columns.min(column + width);
            let packed_column = index * width.next_multiple_of(T::Simd::<I>::LANES);
            let pitch = columns.len().next_multiple_of(T::Simd::<I>::LANES);
            let start = packed_column * panel_k + skipped * pitch;
            let panel = &values[start..];
            let next_panel = match self.block.end < self.depth {
                true => start + KC * pitch,
                false => (columns_to_next.unwrap_or(0) + packed_column) * panel_k,
            };
            let prefetch = match (&mut next_rows, columns_to_next) {
                (Some(rest), _) => rest.take(prefetches),
                (None, Some(_)) => Prefetch {
                    start: values.as_ptr().wrapping_add(next_panel + prefetched),
                    step: self.prefetch_step,
                },
                (None, None) => Prefetch { start: panel.as_ptr(), step: 0 },
            };
            let microkernel = Microkernel {
                segments,
                rows,
                lhs_offset: index * self.group_step,
                panel,
                is_finite,
                prefetch,
                stack,
                target,
                out_rows,
                out_step: height * row_stride,
                columns,
            };
            // SAFETY: the segments are readable by this function's contract, and `check` has bounded the
            // rows of C. No other thread has them: tasks are disjoint, and a valid GEMM writes no address
            // twice.
            unsafe { T::run(isa, &microkernel, step) };
        }
        if target.has_later_steps() {
            // A stack of several tiles is one run.
            for run in
                out_rows[..height].chunk_by(|&row, &next| next == row.wrapping_add(row_stride))
            {
                // SAFETY: these are the rows of C that were just stored, which are this task's alone.
                unsafe { target.finish(run[0], row_stride, stack.count * run.len()) };
            }
        }
        self.prefetches += prefetches;
    }
}

/// Prefetches, in so many `steps`, the rows of A that follow a stack whose first is `row`. It follows the last segment,
/// since the lines that the others read have been read before.
#[inline(always)]
fn next_rows<T>(
    segments: &[Segment],
    row: *const T,
    stack: Stack,
    steps: usize,
) -> Option<Prefetch<T>> {
    let (_, offset) = segments.iter().rev().find_map(|segment| segment.source)?;
    let len = stack.count.wrapping_mul(stack.lhs_step);
    let start = row.wrapping_add(offset).wrapping_add(len).wrapping_add(stack.lhs_step);
    let step = len.wrapping_mul(size_of::<T>()).div_ceil(steps.max(1));
    (step <= 64).then_some(Prefetch { start, step })
}

/// Fills `segments` for the positions that have the taps of `sample` in the padding. Returns what they read, relative
/// to a position's address. Their offsets are from the start of that.
fn find_segments(
    patches: &Patches,
    runs: &[ColumnRun],
    sample: &Point,
    segments: &mut List<Segment>,
) -> Range<isize> {
    let add_padding = |segments: &mut List<Segment>, len| match segments.last_mut() {
        _ if len == 0 => {}
        Some(last @ Segment { source: None, .. }) => last.len += len,
        _ => segments.push(Segment { source: None, len }),
    };
    segments.clear();
    let (mut start, mut end) = (isize::MAX, isize::MIN);
    for run in runs {
        let present = run.present(patches, sample);
        add_padding(segments, present.start);
        if !present.is_empty() {
            let first = run.start(sample).wrapping_add_unsigned(present.start);
            segments.push(Segment { source: Some((0, first.cast_unsigned())), len: present.len() });
            (start, end) = (start.min(first), end.max(first + present.len() as isize));
        }
        add_padding(segments, run.len - present.end);
    }
    for (_, offset) in segments.iter_mut().filter_map(|segment| segment.source.as_mut()) {
        *offset = offset.wrapping_sub(start.cast_unsigned());
    }
    start..end
}

/// Tiles that cover `rows`, as heights and how many there are of each. The ordinary ones are nearly equal, because
/// a short tile has too few accumulators to hide the latency of `fma`.
#[inline(always)]
fn tiling(rows: usize, has_tall_tile: bool) -> [(usize, usize); 3] {
    let tall = match rows % TALL_MR {
        _ if !has_tall_tile => 0,
        1..4 => (rows / TALL_MR).saturating_sub(1),
        _ => rows / TALL_MR,
    };
    let rest = rows - tall * TALL_MR;
    let tiles = rest.div_ceil(MR);
    let height = rest.checked_div(tiles).unwrap_or(0);
    let taller = rest - tiles * height;
    [(TALL_MR, tall), (height + 1, taller), (height, tiles - taller)]
}
