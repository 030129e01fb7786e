//! Packing B into panels of NR columns, so that the microkernel reads it as one contiguous stream.
//!
//! Weights are packed once, and the copy is kept with their storage. Any other B is packed by each
//! task, a K block at a time.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::Job;
use super::im2col::Addresses;
use crate::cpu::memory::{for_each_piece, line_start};
use crate::cpu::simd::{Lane, Simd, WIDEST, dispatch, prefetch};
use crate::cpu::transpose::load_transposed;
use crate::error::Result;
use crate::plan::{Axis, Layout};
use crate::tensor::Buffer;

/// How many rows ahead of its copying a packer prefetches. Rows that are a page or so apart each start
/// with a cache miss, which the processor does not foresee.
pub const ROWS_AHEAD: usize = 12;

/// Asks for `len` values from `start`, which need not lie within `values`.
#[inline(always)]
pub fn prefetch_run<T>(values: &[T], start: usize, len: usize) {
    let first = values.as_ptr().wrapping_add(start);
    (0..len).step_by(64 / size_of::<T>()).for_each(|at| prefetch(first.wrapping_add(at)));
}

/// A whole right operand, as `[batch][panel][k][column]`. A narrow last panel takes whole vectors.
pub struct Packed {
    key: Key,
    buffer: Buffer,
    start: usize,
    /// The size of one batch entry.
    matrix_len: usize,
    is_finite: bool,
}

/// All that decides what a packed operand holds, besides its values.
#[derive(PartialEq)]
struct Key {
    lanes: usize,
    nr: usize,
    batch: Layout,
    k_layout: Layout,
    columns: Axis,
}

impl Key {
    fn of(Job { cpu, gemm, .. }: &Job) -> Self {
        Self {
            lanes: cpu.vectors.lanes(),
            nr: cpu.vectors.nr(),
            batch: Layout::new(0, gemm.batch_axes(1)),
            k_layout: gemm.rhs.clone(),
            columns: gemm.columns,
        }
    }
}

impl Packed {
    pub fn serves(&self, job: &Job) -> bool {
        self.key == Key::of(job)
    }

    pub fn panels(&self) -> Panels<'_> {
        let values: &[f32] = bytemuck::cast_slice(self.buffer.bytes());
        Panels {
            values: &values[self.start..],
            matrix_len: self.matrix_len,
            is_finite: self.is_finite,
        }
    }
}

/// The values of a packed operand, wherever they are kept.
#[derive(Clone, Copy)]
pub struct Panels<'a> {
    pub values: &'a [f32],
    pub matrix_len: usize,
    /// Whether they are known to be finite, which lets a kernel pass over the padding.
    pub is_finite: bool,
}

impl<'a> Panels<'a> {
    /// Everything from the panel that starts at `column`.
    pub fn from<T: Lane>(self, batch: usize, column: usize, depth: usize) -> &'a [T] {
        &bytemuck::cast_slice(self.values)[batch * self.matrix_len + column * depth..]
    }
}

pub fn all(job: &Job) -> Result<Packed> {
    let gemm = job.gemm;
    let key = Key::of(job);
    let Key { lanes, nr, .. } = key;
    let depth = gemm.depth();
    let columns = gemm.columns.len;
    let matrix_len = depth * columns.next_multiple_of(lanes);
    let len = gemm.batches() * matrix_len;
    let mut buffer = Buffer::reused((len + WIDEST) * 4)?;
    let values: &mut [f32] = bytemuck::cast_slice_mut(buffer.bytes_mut());
    let start = line_start(values);

    let panels = columns.div_ceil(nr);
    let tasks = job.task_count(1).min(job.cpu.elementwise_tasks(matrix_len));
    let piece_len = panels.div_ceil(tasks) * nr * depth;
    // A kernel of one tap seldom has padding, and is not worth the search.
    let is_finite = AtomicBool::new(depth > gemm.lhs.channels);
    for (batch, matrix) in values[start..start + len].chunks_mut(matrix_len.max(1)).enumerate() {
        for_each_piece(job.cpu, matrix, piece_len, |first, out| {
            let piece = first / depth..columns.min((first + out.len()) / depth);
            panels_of(job, gemm.batch_offsets(batch)[1], 0..depth, piece, out);
            let out = &*out;
            let largest = || {
                dispatch!(job.cpu.vectors, |_isa| out
                    .iter()
                    .fold(0, |most, value| value.abs().to_bits().max(most)))
            };
            if is_finite.load(Relaxed) && largest() >= f32::INFINITY.to_bits() {
                is_finite.store(false, Relaxed);
            }
        });
    }
    Ok(Packed { key, buffer, start, matrix_len, is_finite: is_finite.into_inner() })
}

/// Packs rows `k_range` of `columns` as `[panel][k][column]`. The lanes past the last column get
/// zeros.
pub fn panels_of<T: Lane>(
    job: &Job<T>,
    offset: usize,
    k_range: Range<usize>,
    columns: Range<usize>,
    out: &mut [T],
) {
    if k_range.is_empty() {
        return;
    }
    let block = Block { job, offset, k_range, columns };
    match (job.gemm.columns.stride, job.gemm.rhs.innermost().stride) {
        (1, _) => dispatch!(job.cpu.vectors, T, |isa| block.copy_rows(isa, out)),
        (_, 1) => dispatch!(job.cpu.vectors, T, |isa| block.transpose_rows(isa, out)),
        _ => dispatch!(job.cpu.vectors, T, |isa| block.gather_rows(isa, out)),
    }
}

/// Some rows and columns of one batch entry's B.
struct Block<'a, T> {
    job: &'a Job<'a, T>,
    offset: usize,
    k_range: Range<usize>,
    columns: Range<usize>,
}

impl<T: Lane> Block<'_, T> {
    /// Where the vector of columns from `column` on goes: its place in the first row, and the
    /// distance between rows.
    #[inline(always)]
    fn place<I: Simd<Lane = T>>(&self, column: usize) -> (usize, usize) {
        let width = I::LANES * I::NR_VECTORS;
        let column = column - self.columns.start;
        let panel = column - column % width;
        let pitch = (self.columns.len() - panel).next_multiple_of(I::LANES).min(width);
        (panel * self.k_range.len() + column % width, pitch)
    }

    #[inline(always)]
    fn address(&self, row: usize, column: usize) -> usize {
        (self.offset + row).wrapping_add_signed(column as isize * self.job.gemm.columns.stride)
    }

    #[inline(always)]
    fn copy_rows<I: Simd<Lane = T>>(&self, isa: I, out: &mut [T]) {
        let width = I::LANES * I::NR_VECTORS;
        let mut rows = Addresses::new(&self.job.gemm.rhs, self.k_range.start);
        let ahead = ROWS_AHEAD as isize * self.job.gemm.rhs.innermost().stride;
        for k in 0..self.k_range.len() {
            let first = self.offset + rows.advance() + self.columns.start;
            prefetch_run(
                self.job.operands.rhs,
                first.wrapping_add_signed(ahead),
                self.columns.len(),
            );
            let row = &self.job.operands.rhs[first..first + self.columns.len()];
            let panels = row.chunks_exact(width);
            let rest = row.len() % width;
            for (index, panel) in panels.enumerate() {
                out[(index * self.k_range.len() + k) * width..][..width].copy_from_slice(panel);
            }
            let last =
                (row.len() - rest) * self.k_range.len() + k * rest.next_multiple_of(I::LANES);
            for (index, values) in row[row.len() - rest..].chunks(I::LANES).enumerate() {
                isa.store(&mut out[last + index * I::LANES..][..I::LANES], isa.load(values));
            }
        }
    }

    #[inline(always)]
    fn transpose_rows<I: Simd<Lane = T>>(&self, isa: I, out: &mut [T]) {
        let layout = &self.job.gemm.rhs;
        let stride = self.job.gemm.columns.stride;
        let run_len = layout.innermost().len;
        for column in self.columns.clone().step_by(I::LANES) {
            let (place, pitch) = self.place::<I>(column);
            let width = self.columns.end - column;
            let mut k = self.k_range.start;
            while k < self.k_range.end {
                let run = (run_len - k % run_len).min(self.k_range.end - k);
                let first = self.address(layout.address(k), column);
                for done in (0..run).step_by(I::LANES) {
                    let square =
                        load_transposed(isa, self.job.operands.rhs, first + done, stride, width);
                    let target = place + (k + done - self.k_range.start) * pitch;
                    for (row, &vector) in square[..I::LANES].iter().enumerate() {
                        if done + row < run {
                            isa.store(&mut out[target + row * pitch..][..I::LANES], vector);
                        }
                    }
                }
                k += run;
            }
        }
    }

    #[inline(always)]
    fn gather_rows<I: Simd<Lane = T>>(&self, _: I, out: &mut [T]) {
        let mut rows = Addresses::new(&self.job.gemm.rhs, self.k_range.start);
        for k in 0..self.k_range.len() {
            let row = rows.advance();
            for first in self.columns.clone().step_by(I::LANES) {
                let (place, pitch) = self.place::<I>(first);
                let lanes = &mut out[place + k * pitch..][..I::LANES];
                lanes.fill(T::default());
                for (lane, column) in lanes.iter_mut().zip(first..self.columns.end) {
                    *lane = self.job.operands.rhs[self.address(row, column)];
                }
            }
        }
    }
}
