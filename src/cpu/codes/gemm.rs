//! The blocked GEMM of bytes.
//!
//! ```text
//! for each task, a rectangle of the result, on any thread
//!     for each block of rows
//!         copy those rows of the im2col matrix, all of K             stay in L1 or L2
//!         for each BLOCK_COLUMNS columns
//!             sums = A × B, by the unit's microkernel                stay in L1
//!             the epilogue turns them into codes
//! ```
//!
//! Unlike the float GEMM it copies A. Bytes are cheap to copy, a matrix unit needs evenly spaced rows, and
//! the copy also widens them where the unit multiplies 16-bit pairs. K is not blocked.
#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::{Pod, cast_slice_mut};

use super::epilogue::Target;
use super::pack::Weights;
use super::tile::{BLOCK_COLUMNS, Tile};
use super::{matrix, vectors};
use crate::cpu::contraction::im2col::{Addresses, ColumnRun, column_runs, position_runs};
use crate::cpu::list::List;
use crate::cpu::memory::with_scratch;
use crate::cpu::simd::{SIGNED_DOT_PRODUCTS, WIDEST, dispatch};
use crate::cpu::{Cpu, share};
use crate::plan::{Gemm, IntegerUnit};

/// The most rows in a block, whose sums take half of L1. It is a multiple of every microkernel's.
const MOST_ROWS: usize = 96;
/// The most bytes of A in a block, which stay in L2 beside some panels of B.
const MOST_BLOCK_BYTES: usize = 256 << 10;
/// The bytes that the copy of A moves at once. It may run this far past the end of a row.
const CHUNK: usize = 32;

pub fn run(cpu: &Cpu, gemm: &Gemm, lhs: &[u8], weights: Weights, target: &Target) {
    let (rows, columns) = (gemm.rows(), gemm.columns.len);
    let tile_rows = weights.format.shape.rows;
    let tiles = rows.div_ceil(tile_rows);
    let panels = columns.div_ceil(WIDEST);
    // The epilogue takes about as long as 32 multiply-adds of floats, and a product a quarter of one.
    let wanted =
        cpu.gemm_tasks(gemm.batches() * rows * columns, gemm.depth(), gemm.depth() / 4 + 32);
    // Each cut repeats the reading of one operand, so the larger one is cut first.
    let threads = cpu.threads().min(wanted).div_ceil(gemm.batches());
    let (down, across) = if columns > rows {
        let across = threads.min(panels.div_ceil(2));
        ((threads / across).min(tiles), across)
    } else {
        let spare = (wanted / gemm.batches()).min(rows / MOST_ROWS) / threads;
        let down = (threads * spare.max(1)).min(tiles);
        (down, (threads / down).clamp(1, panels))
    };
    let task = |index: usize| {
        let tiles = share(tiles, down, index / across % down);
        let panels = share(panels, across, index % across);
        let rows = tiles.start * tile_rows..rows.min(tiles.end * tile_rows);
        let columns = panels.start * WIDEST..columns.min(panels.end * WIDEST);
        let task = Task { cpu, gemm, lhs, weights, target, batch: index / across / down, columns };
        match weights.format.unit {
            IntegerUnit::Matrix => matrix::with_unit(|| task.run(rows)),
            _ => task.run(rows),
        }
    };
    let tasks = gemm.batches() * down * across;
    if wanted == 1 { (0..tasks).for_each(task) } else { cpu.run_tasks(tasks, task) }
}

struct Task<'a> {
    cpu: &'a Cpu,
    gemm: &'a Gemm,
    lhs: &'a [u8],
    weights: Weights<'a>,
    target: &'a Target<'a>,
    batch: usize,
    columns: Range<usize>,
}

impl Task<'_> {
    fn run(&self, rows: Range<usize>) {
        let Self { cpu, gemm, weights, target, .. } = *self;
        let (unit, shape) = (weights.format.unit, weights.format.shape);
        let zero_point = target.plan.zero_point;
        // An odd number of cache lines, to spread the rows over the cache's sets.
        let copied = (gemm.depth() + CHUNK) * weights.format.element_bytes();
        let pitch = (weights.column_bytes.max(copied).div_ceil(64) | 1) * 64;
        let most_rows =
            (MOST_BLOCK_BYTES / pitch).clamp(shape.rows, MOST_ROWS) / shape.rows * shape.rows;
        let height =
            rows.len().div_ceil(rows.len().div_ceil(most_rows)).next_multiple_of(shape.rows);
        let flip = if unit == IntegerUnit::DotProduct && SIGNED_DOT_PRODUCTS { 0x80 } else { 0 };
        // What the copy of A holds for the value zero.
        let zero =
            if unit == IntegerUnit::Widening { 0 } else { i32::from(zero_point) - i32::from(flip) };

        let [lhs_offset, _, out_offset] = gemm.batch_offsets(self.batch);
        let runs: List<ColumnRun> = column_runs(&gemm.lhs, 0..gemm.depth()).collect();
        let mut addresses = Addresses::new(&gemm.out, rows.start);
        let mut out_rows = [0; MOST_ROWS];
        with_scratch(height * (BLOCK_COLUMNS + pitch / 4), |scratch| {
            let (sums, block) = scratch.split_at_mut(height * BLOCK_COLUMNS);
            for top in rows.clone().step_by(height) {
                let out_rows = &mut out_rows[..height.min(rows.end - top)];
                addresses.fill(out_rows, out_offset);
                let copy = RowCopy {
                    task: self,
                    runs: &runs,
                    lhs_offset,
                    rows: top..top + out_rows.len(),
                };
                let block = &mut *block;
                let start = block.as_mut_ptr();
                dispatch!(cpu.vectors, |_isa| match unit {
                    IntegerUnit::Widening => {
                        let widened = |byte| i16::from(byte) - i16::from(zero_point);
                        copy.run(cast_slice_mut(block), pitch / 2, widened)
                    }
                    _ => copy.run(cast_slice_mut(block), pitch, |byte| byte ^ flip),
                });
                for column in self.columns.clone().step_by(BLOCK_COLUMNS) {
                    let columns = BLOCK_COLUMNS.min(self.columns.end - column);
                    let (panels, column_sums) = weights.columns(self.batch, column, columns);
                    target.prefetch(out_rows, column);
                    let tile = Tile {
                        lhs: start.cast(),
                        lhs_pitch: pitch,
                        rows: out_rows.len(),
                        rhs: panels.as_ptr(),
                        panel_bytes: shape.lanes * weights.column_bytes,
                        columns,
                        sums: sums.as_mut_ptr(),
                    };
                    // SAFETY: the block and the sums have `height` rows, a multiple of the shape's, the
                    // panels were sliced with their padding, and `format_for` chose a unit that exists.
                    unsafe {
                        match unit {
                            IntegerUnit::Matrix => matrix::multiply(tile),
                            _ => vectors::multiply(cpu.vectors, unit, tile),
                        }
                    }
                    let channel = out_offset % target.plan.channels + column;
                    // SAFETY: tasks have disjoint rectangles, and a valid GEMM writes no address twice.
                    unsafe { target.store(sums, (zero, column_sums), out_rows, column, channel) };
                }
                // SAFETY: as above.
                unsafe { target.look_up(out_rows, self.columns.clone()) };
            }
        });
    }
}

/// The copy of a block's rows of the im2col matrix.
struct RowCopy<'a> {
    task: &'a Task<'a>,
    runs: &'a [ColumnRun],
    lhs_offset: usize,
    rows: Range<usize>,
}

impl RowCopy<'_> {
    /// What lies past K in a row may be anything, since the weights there are zeros.
    #[inline(always)]
    fn run<T: Pod>(&self, out: &mut [T], pitch: usize, convert: impl Fn(u8) -> T) {
        let Task { gemm, lhs, target, .. } = *self.task;
        let patches = &gemm.lhs;
        let step = patches.axes[2].stride * patches.pitch;
        for positions in position_runs(patches, self.lhs_offset, self.rows.clone()) {
            let mut place = (positions.index - self.rows.start) * pitch;
            for run in self.runs {
                let present = run.present(patches, &positions.first);
                let start =
                    run.start(&positions.first).wrapping_add_unsigned(present.start) as usize;
                let out = &mut out[place..];
                place += run.len;
                let reach =
                    |pitch: usize| (positions.len - 1) * pitch + run.len.next_multiple_of(CHUNK);
                if present.len() == run.len
                    && let Some(bytes) = lhs.get(start..start + reach(step))
                {
                    let (bytes, out) = (bytes.as_ptr(), out[..reach(pitch)].as_mut_ptr());
                    for at in (0..run.len).step_by(CHUNK) {
                        for row in 0..positions.len {
                            // SAFETY: both slices reach past the last row's last chunk.
                            unsafe {
                                let chunk = bytes.add(row * step + at).cast::<[u8; CHUNK]>().read();
                                let chunk: [T; CHUNK] =
                                    std::array::from_fn(|index| convert(chunk[index]));
                                out.add(row * pitch + at).cast::<[T; CHUNK]>().write(chunk);
                            }
                        }
                    }
                    continue;
                }
                for row in 0..positions.len {
                    let out = &mut out[row * pitch..][..run.len];
                    out.fill(convert(target.plan.zero_point));
                    if !present.is_empty() {
                        let pairs = out[present.clone()].iter_mut().zip(&lhs[start + row * step..]);
                        pairs.for_each(|(out, &byte)| *out = convert(byte));
                    }
                }
            }
        }
    }
}
