//! Strided copies.
#![allow(unsafe_code)]

use bytemuck::{cast_slice, cast_slice_mut};

use super::memory::Shared;
use super::simd::{Isa, dispatch};
use super::transpose::load_transposed;
use super::{Cpu, share};
use crate::plan::{Assemble, Axis, Layout, Piece};
use crate::tensor::Width;

/// Rows and columns of a block that is transposed at once: it fits the first-level cache.
const TRANSPOSED_SIDE: usize = 64;
/// Elements in any other block.
const BLOCK_LEN: usize = 4096;
/// Runs up to this long leave most of a vector empty.
const SHORT_RUN: usize = 4;
/// The most addresses in a pattern.
const PATTERN_LEN: usize = 512;

pub fn run(cpu: &Cpu, plan: &Assemble, inputs: &[&[u8]], out: &mut [u8]) {
    for (piece, &source) in plan.pieces.iter().zip(inputs) {
        if piece.from.count() == 0 {
            continue;
        }
        match plan.width {
            Width::Word if let Some(pattern) = Pattern::of(piece) => {
                pattern.copy(cpu, cast_slice(source), &Shared::new(cast_slice_mut(out)));
            }
            Width::Half => {
                let (source, out) = (cast_slice(source), Shared::<u16>::new(cast_slice_mut(out)));
                for_each_block(cpu, piece, |block| block.copy(source, &out));
            }
            Width::Crumb | Width::Nibble => unreachable!("only formulas move parts of bytes"),
            Width::Byte => {
                let out = Shared::new(out);
                for_each_block(cpu, piece, |block| block.copy(source, &out));
            }
            Width::Word => {
                let (source, out) = (cast_slice(source), &Shared::new(cast_slice_mut(out)));
                for_each_block(cpu, piece, |block| match block.is_transposed() {
                    true => dispatch!(cpu.vectors, |isa| block.transpose(isa, source, out)),
                    false => block.copy(source, out),
                });
            }
        }
    }
}

/// A piece whose runs are too short to be worth a copy or a transpose each. Its last axes fill a
/// stretch of the result, always from the same pattern of addresses.
struct Pattern {
    /// Where each stretch starts in the source and in the result.
    starts: [Layout; 2],
    offsets: Vec<u32>,
    /// The stretches along the axis that was cut, and the length of the last of them.
    cuts: (usize, usize),
}

impl Pattern {
    fn of(Piece { from, to }: &Piece) -> Option<Self> {
        let source_run =
            from.axes.iter().find(|axis| axis.stride == 1).map_or(usize::MAX, |axis| axis.len);
        let is_short = source_run.min(to.innermost().len) <= SHORT_RUN;
        if !is_short
            || from.count() < 4 * PATTERN_LEN
            || from.axes.iter().any(|axis| axis.stride < 0)
        {
            return None;
        }
        let (mut starts, mut inner, mut cuts) =
            ([from.clone(), to.clone()], Layout::default(), None);
        while cuts.is_none()
            && starts[1].axes.last().is_some_and(|axis| axis.stride == inner.count() as isize)
        {
            let (axis, within) = (starts[0].innermost(), inner.count());
            let len = axis.len.min(PATTERN_LEN / within);
            inner.axes.insert(0, Axis { len, ..axis });
            for layout in &mut starts {
                let stride = layout.axes.pop()?.stride * len as isize;
                layout.axes.extend(
                    (len < axis.len).then_some(Axis { len: axis.len.div_ceil(len), stride }),
                );
            }
            cuts = (len < axis.len)
                .then(|| (axis.len.div_ceil(len), ((axis.len - 1) % len + 1) * within));
        }
        let offsets = (0..inner.count())
            .map(|at| u32::try_from(inner.address(at)).ok())
            .collect::<Option<Vec<_>>>()?;
        (offsets.len() >= 8 * SHORT_RUN).then(|| Self {
            starts,
            cuts: cuts.unwrap_or((1, offsets.len())),
            offsets,
        })
    }

    fn copy(&self, cpu: &Cpu, source: &[f32], out: &Shared<f32>) {
        let (stretches, (cuts, last_len)) = (self.starts[0].count(), self.cuts);
        let reaches = [&self.offsets[..], &self.offsets[..last_len]]
            .map(|offsets| (offsets, offsets.iter().max().map_or(0, |&most| most as usize)));
        let tasks = cpu.elementwise_tasks(2 * stretches * self.offsets.len()).min(stretches);
        cpu.run_tasks(tasks, |task| {
            for stretch in share(stretches, tasks, task) {
                let (offsets, reach) = reaches[usize::from(stretch % cuts == cuts - 1)];
                let source = &source[self.starts[0].address(stretch)..][..=reach];
                // SAFETY: a piece names no address twice, and no offset is past `reach`.
                unsafe {
                    let out = out.part(self.starts[1].address(stretch), offsets.len());
                    out.iter_mut()
                        .zip(offsets)
                        .for_each(|(out, &at)| *out = *source.get_unchecked(at as usize));
                }
            }
        });
    }
}

/// A matrix within a piece. Pairs are for the source, then the result.
struct Block {
    starts: [usize; 2],
    rows: [Axis; 2],
    columns: [Axis; 2],
}

/// Cuts a piece into blocks whose columns are its last axis, and whose rows are the axis along
/// which the source is contiguous, if there is another such.
fn for_each_block(cpu: &Cpu, piece: &Piece, task: impl Fn(Block) + Sync) {
    let mut outer = [piece.from.clone(), piece.to.clone()];
    let columns = outer.each_mut().map(|layout| layout.axes.pop().unwrap_or(Axis::UNIT));
    let contiguous = outer[0].axes.iter().position(|axis| axis.stride == 1);
    let row_axis = contiguous.or(outer[0].axes.len().checked_sub(1));
    let take = |layout: &mut Layout| row_axis.map_or(Axis::UNIT, |axis| layout.axes.remove(axis));
    let rows = outer.each_mut().map(take);

    let widest = match contiguous {
        Some(_) => BLOCK_LEN / rows[0].len.min(TRANSPOSED_SIDE),
        None => BLOCK_LEN,
    };
    let width = columns[0].len.min(widest);
    let height = BLOCK_LEN / width;
    let (down, across) = (rows[0].len.div_ceil(height), columns[0].len.div_ceil(width));
    let blocks = outer[0].count() * down * across;
    let tasks = cpu.elementwise_tasks(piece.from.count()).min(blocks);
    cpu.run_tasks(tasks, |index| {
        for block in share(blocks, tasks, index) {
            let (row, column) = (block / across % down * height, block % across * width);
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
    fn is_transposed(&self) -> bool {
        self.rows[0].stride == 1 && self.columns[1].stride == 1 && self.columns[0].stride > 1
    }

    fn copy<T: Copy>(&self, source: &[T], out: &Shared<T>) {
        let len = self.columns[0].len;
        for row in 0..self.rows[0].len {
            let [from, to] = [0, 1].map(|side| step(self.starts[side], self.rows[side], row));
            // SAFETY: a piece names no address twice, and each block goes to one task.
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

    #[inline(always)]
    fn transpose<I: Isa>(&self, isa: I, source: &[f32], out: &Shared<f32>) {
        let (rows, columns) = (self.rows[0].len, self.columns[0].len);
        for row in (0..rows).step_by(I::LANES) {
            for column in (0..columns).step_by(I::LANES) {
                let width = I::LANES.min(columns - column);
                let first = step(self.starts[0] + row, self.columns[0], column);
                let square = load_transposed(isa, source, first, self.columns[0].stride, width);
                for (index, &vector) in square[..I::LANES].iter().enumerate() {
                    if row + index < rows {
                        let to = step(self.starts[1] + column, self.rows[1], row + index);
                        // SAFETY: as in `copy`.
                        isa.store(unsafe { out.part(to, width) }, vector);
                    }
                }
            }
        }
    }
}
