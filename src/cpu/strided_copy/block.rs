//! Copies that are cut into matrices.
#![allow(unsafe_code)]

use crate::cpu::memory::{Shared, line_start};
use crate::cpu::simd::{Isa, WIDEST, finish_streaming, prefetch};
use crate::cpu::steps::copy_run;
use crate::cpu::transpose::load_transposed;
use crate::cpu::{Cpu, share};
use crate::plan::{Axis, Layout, Region};

/// How many rows ahead of a copy their memory is asked for.
const ROWS_AHEAD: isize = 4;

/// The elements in a block, and the rows that a transposed one has if it can.
#[derive(Clone, Copy)]
pub struct Size {
    len: usize,
    height: usize,
}

impl Size {
    /// It fits the first-level cache.
    pub const CACHED: Self = Self { len: 4096, height: 64 };
    /// Main memory gives its full rate only for long runs, and a transposed block reads down its rows.
    pub const STAGED: Self = Self { len: 16_384, height: 256 };
}

/// The room that [`Block::transpose_staged`] needs.
pub const STAGE_LEN: usize = 2 * Size::STAGED.len;

/// A matrix within a region. Pairs are for the source, then the result.
pub struct Block {
    starts: [usize; 2],
    rows: [Axis; 2],
    columns: [Axis; 2],
}

/// Cuts a region into blocks whose columns are its last axis, and whose rows are the axis along
/// which the source is contiguous, if there is another such.
pub fn for_each_block(cpu: &Cpu, region: &Region, size: Size, task: impl Fn(Block) + Sync) {
    let mut outer = [region.from.clone(), region.to.clone()];
    let columns = outer.each_mut().map(|layout| layout.axes.pop().unwrap_or(Axis::UNIT));
    let contiguous = outer[0].axes.iter().position(|axis| axis.stride == 1);
    let row_axis = contiguous.or(outer[0].axes.len().checked_sub(1));
    let take = |layout: &mut Layout| row_axis.map_or(Axis::UNIT, |axis| layout.axes.remove(axis));
    let rows = outer.each_mut().map(take);

    let widest = match contiguous {
        Some(_) => size.len / rows[0].len.min(size.height),
        None => size.len,
    };
    let width = columns[0].len.min(widest);
    let height = size.len / width;
    let down = rows[0].len.div_ceil(height);
    let across = columns[0].len.div_ceil(width);
    let blocks = outer[0].count() * down * across;
    let tasks = cpu.elementwise_tasks(region.from.count()).min(blocks);
    cpu.run_tasks(tasks, |index| {
        for block in share(blocks, tasks, index) {
            let row = block / across % down * height;
            let column = block % across * width;
            let cut =
                |axis: Axis, from: usize, most| Axis { len: (axis.len - from).min(most), ..axis };
            task(Block {
                starts: [0, 1].map(|side| {
                    let matrix = outer[side].address(block / across / down);
                    step(step(matrix, rows[side], row), columns[side], column)
                }),
                rows: rows.map(|axis| cut(axis, row, height)),
                columns: columns.map(|axis| cut(axis, column, width)),
            });
        }
    });
}

#[inline(always)]
fn step(address: usize, axis: Axis, count: usize) -> usize {
    address.wrapping_add_signed(count as isize * axis.stride)
}

impl Block {
    pub fn is_transposed(&self) -> bool {
        self.rows[0].stride == 1 && self.columns[1].stride == 1 && self.columns[0].stride > 1
    }

    pub fn copy<T: Copy>(&self, source: &[T], out: &Shared<T>) {
        let len = self.columns[0].len;
        for row in 0..self.rows[0].len {
            let [from, to] = [0, 1].map(|side| step(self.starts[side], self.rows[side], row));
            // SAFETY: a valid region writes no address twice, and this block is one task's alone.
            let part = |start, len| unsafe { out.part(start, len) };
            match self.columns.map(|axis| axis.stride) {
                [1, 1] => part(to, len).copy_from_slice(&source[from..from + len]),
                [0, 1] => part(to, len).fill(source[from]),
                _ => (0..len).for_each(|column| {
                    let value = source[step(from, self.columns[0], column)];
                    part(step(to, self.columns[1], column), 1)[0] = value;
                }),
            }
        }
    }

    /// [`copy`](Self::copy) of a transposed block of narrow elements. A picture's three planes are interleaved in vectors.
    #[inline(always)]
    pub fn transpose_narrow<T: Copy>(&self, source: &[T], out: &Shared<T>) {
        let (height, width) = (self.rows[0].len, self.columns[0].len);
        let column = |index| &source[step(self.starts[0], self.columns[0], index)..][..height];
        // SAFETY: a valid region writes no address twice, and this block is one task's alone.
        let part = |start, len| unsafe { out.part(start, len) };
        if (width, self.rows[1].stride) == (3, 3) {
            let planes = column(0).iter().zip(column(1)).zip(column(2));
            for (pixel, ((&a, &b), &c)) in
                part(self.starts[1], 3 * height).as_chunks_mut().0.iter_mut().zip(planes)
            {
                *pixel = [a, b, c];
            }
            return;
        }
        for index in 0..width {
            for (row, &value) in column(index).iter().enumerate() {
                part(step(self.starts[1] + index, self.rows[1], row), 1)[0] = value;
            }
        }
    }

    /// Whether it has several rows, each contiguous on both sides.
    pub fn has_runs(&self) -> bool {
        self.rows[0].len > 1 && self.columns.map(|axis| axis.stride) == [1, 1]
    }

    /// [`copy`](Self::copy) of runs in main memory, where the processor cannot foresee the jumps.
    #[inline(always)]
    pub fn copy_runs<I: Isa>(&self, isa: I, source: &[f32], out: &Shared<f32>) {
        let len = self.columns[0].len;
        for row in 0..self.rows[0].len {
            let [from, to] = [0, 1].map(|side| step(self.starts[side], self.rows[side], row));
            let source = &source[from..from + len];
            // SAFETY: a valid region writes no address twice, and this block is one task's alone.
            let out = unsafe { out.part(to, len) };
            let ahead = [(source.as_ptr(), 0), (out.as_ptr(), 1)]
                .map(|(run, side)| run.wrapping_offset(ROWS_AHEAD * self.rows[side].stride));
            for at in (0..len).step_by(I::LANES) {
                ahead.iter().for_each(|run| prefetch(run.wrapping_add(at)));
                isa.store(&mut out[at..], isa.load(&source[at..]));
            }
        }
    }

    #[inline(always)]
    pub fn transpose<I: Isa>(&self, isa: I, source: &[f32], out: &Shared<f32>) {
        for row in (0..self.rows[0].len).step_by(I::LANES) {
            for column in (0..self.columns[0].len).step_by(I::LANES) {
                self.transpose_square(isa, source, out, [row, column]);
            }
        }
    }

    #[inline(always)]
    fn transpose_square<I: Isa>(
        &self,
        isa: I,
        source: &[f32],
        out: &Shared<f32>,
        [row, column]: [usize; 2],
    ) {
        let width = I::LANES.min(self.columns[0].len - column);
        let first = step(self.starts[0] + row, self.columns[0], column);
        let square = load_transposed(isa, source, first, self.columns[0].stride, width);
        for (index, &vector) in square[..I::LANES].iter().enumerate() {
            if row + index < self.rows[0].len {
                let to = step(self.starts[1] + column, self.rows[1], row + index);
                // SAFETY: a valid region writes no address twice, and this block is one task's alone.
                isa.store(unsafe { out.part(to, width) }, vector);
            }
        }
    }

    /// [`transpose`](Self::transpose) in main memory. The source is read in its own order into `stage`,
    /// from where whole lines go past the caches, so that the result is never read.
    #[inline(always)]
    pub fn transpose_staged<I: Isa>(
        &self,
        isa: I,
        source: &[f32],
        out: &Shared<f32>,
        stage: &mut [f32],
    ) {
        let rows = self.rows[0].len;
        let columns = self.columns[0].len;
        // The spare line keeps the rows off the same cache sets.
        let pitch = if columns < WIDEST { columns } else { columns + WIDEST };
        let staged = Self {
            starts: [self.starts[0], 0],
            rows: [self.rows[0], Axis { len: rows, stride: pitch as isize }],
            ..*self
        };
        let target = &Shared::new(stage);
        for column in (0..columns).step_by(I::LANES) {
            for row in (0..rows).step_by(I::LANES) {
                for next in column + WIDEST..column + WIDEST + I::LANES {
                    prefetch(source.as_ptr().wrapping_add(step(
                        self.starts[0] + row,
                        self.columns[0],
                        next,
                    )));
                }
                staged.transpose_square(isa, source, target, [row, column]);
            }
        }
        for (row, values) in stage.chunks(pitch).take(rows).enumerate() {
            // SAFETY: a valid region writes no address twice, and this block is one task's alone.
            let out = unsafe { out.part(step(self.starts[1], self.rows[1], row), columns) };
            let head = line_start(out).min(columns);
            let end = columns - (columns - head) % WIDEST;
            for at in (head..end).step_by(I::LANES) {
                // SAFETY: these are whole lines of `out`, and the fence follows.
                unsafe { isa.stream(out.as_mut_ptr().add(at), isa.load(&values[at..])) };
            }
            for edge in [0..head, end..columns] {
                copy_run(isa, &values[edge.start..], &mut out[edge.clone()], edge.len());
            }
        }
        finish_streaming();
    }
}
