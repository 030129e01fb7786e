//! Packing B into panels that a microkernel reads as contiguous streams, with the sum of each column.
//!
//! The sums serve units that multiply raw bytes: `Σ (a - z) b = Σ a b - z Σ b`.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::tile::{BLOCK_COLUMNS, Shape};
use crate::cpu::Cpu;
use crate::cpu::contraction::im2col::Addresses;
use crate::cpu::memory::{expect_scratch, for_each_piece, line_start, with_scratch};
use crate::cpu::simd::{WIDEST, dispatch};
use crate::error::{KernelError, Result};
use crate::plan::{Axis, Gemm, IntegerUnit, Layout};
use crate::tensor::{Buffer, Storage};

#[derive(Clone, Copy, PartialEq)]
pub struct Format {
    pub unit: IntegerUnit,
    pub shape: Shape,
}

impl Format {
    /// The channels are the columns, and each weight has a lane to itself.
    pub fn depthwise() -> Self {
        let shape = Shape { rows: 1, lanes: BLOCK_COLUMNS, group: 1, depth: 1 };
        Self { unit: IntegerUnit::Widening, shape }
    }

    /// The bytes that each `k` takes, in a row of A or a column of B.
    pub fn element_bytes(self) -> usize {
        if self.unit == IntegerUnit::Widening { 4 / self.shape.group } else { 1 }
    }
}

/// All that decides what a packed operand holds, besides its values.
#[derive(PartialEq)]
struct Arrangement {
    format: Format,
    batch: Layout,
    k_layout: Layout,
    columns: Axis,
}

impl Arrangement {
    fn new(gemm: &Gemm, format: Format) -> Self {
        let (batch, columns) = match gemm.is_depthwise() {
            true => (Layout::new(0, []), Axis { len: gemm.batches(), stride: 1 }),
            false => (Layout::new(0, gemm.batch_axes(1)), gemm.columns),
        };
        Self { format, batch, k_layout: gemm.rhs.clone(), columns }
    }

    fn padded_columns(&self) -> usize {
        self.columns.len.next_multiple_of(self.format.shape.lanes.max(WIDEST))
    }

    fn column_words(&self) -> usize {
        let depth = self.k_layout.count().next_multiple_of(self.format.shape.depth);
        depth * self.format.element_bytes() / 4
    }

    /// The panels of every batch entry, and then the sums of every one.
    fn words(&self) -> Result<usize> {
        let columns = self.batch.count().checked_mul(self.padded_columns());
        let words = columns.and_then(|columns| columns.checked_mul(self.column_words() + 1));
        words
            .filter(|&words| words < usize::MAX / 8)
            .ok_or(KernelError::OutOfMemory { bytes: usize::MAX })
    }

    fn fill(&self, cpu: &Cpu, rhs: &[u8], out: &mut [f32]) {
        let Shape { lanes, group, .. } = self.format.shape;
        let columns = self.batch.count() * self.padded_columns();
        let (panels, sums) = out.split_at_mut(columns * self.column_words());
        if panels.is_empty() {
            return sums.fill(0.0);
        }
        let panel_words = lanes * self.column_words();
        let piece = (columns / lanes).div_ceil(cpu.elementwise_tasks(panels.len())) * panel_words;
        for_each_piece(cpu, panels, piece, |first, out| {
            for (number, panel) in (first / panel_words..).zip(out.chunks_mut(panel_words)) {
                let panel = cast_slice_mut(panel);
                dispatch!(cpu.vectors, |_isa| match (group, self.format.element_bytes()) {
                    (1, _) => self.fill_panel::<1, 2, 4>(rhs, number, panel),
                    (2, _) => self.fill_panel::<2, 2, 4>(rhs, number, panel),
                    (4, _) => self.fill_panel::<4, 1, 4>(rhs, number, panel),
                    _ => self.fill_panel::<8, 1, 8>(rhs, number, panel),
                });
            }
        });
        // A lane's weights are signed bytes. A widened one's high byte only repeats its sign.
        let lane_bytes = group * self.format.element_bytes();
        let panels: &[i8] = cast_slice(panels);
        let panels =
            panels.chunks(4 * panel_words).zip(cast_slice_mut::<_, i32>(sums).chunks_mut(lanes));
        for (panel, sums) in panels {
            dispatch!(cpu.vectors, |_isa| match (lane_bytes, self.format.element_bytes()) {
                (4, 1) => add_lanes::<4, 1>(panel, sums),
                (4, _) => add_lanes::<4, 2>(panel, sums),
                _ => add_lanes::<8, 1>(panel, sums),
            });
        }
    }

    /// A lane of `LANE` bytes holds `GROUP` weights of `SIZE` bytes.
    #[inline(always)]
    fn fill_panel<const GROUP: usize, const SIZE: usize, const LANE: usize>(
        &self,
        rhs: &[u8],
        number: usize,
        panel: &mut [u8],
    ) {
        let lanes = self.format.shape.lanes;
        let batch = number * lanes / self.padded_columns();
        let first = number * lanes % self.padded_columns();
        let width = self.columns.len.saturating_sub(first).min(lanes);
        let stride = self.columns.stride as usize;
        let start = self.batch.address(batch) + first * stride;
        let mut addresses = Addresses::new(&self.k_layout, 0);
        let mut left = if width > 0 { self.k_layout.count() } else { 0 };
        for out in panel.as_chunks_mut::<LANE>().0.chunks_mut(lanes) {
            let mut rows = [[0_u8; BLOCK_COLUMNS]; GROUP];
            for row in rows.iter_mut().take(left) {
                let values = &rhs[start + addresses.advance()..];
                match values.first_chunk::<WIDEST>() {
                    Some(run) if (stride, width) == (1, WIDEST) => {
                        row[..WIDEST].copy_from_slice(run)
                    }
                    _ => (0..width).for_each(|column| row[column] = values[column * stride]),
                }
            }
            left = left.saturating_sub(GROUP);
            for (column, lane) in (0..BLOCK_COLUMNS).zip(out) {
                *lane = [0; LANE];
                for (place, row) in rows.iter().enumerate() {
                    let widened = i16::from(row[column].cast_signed()).to_le_bytes();
                    lane[place * SIZE..][..SIZE].copy_from_slice(&widened[..SIZE]);
                }
            }
        }
    }
}

/// Sums every `STEP`th byte of each lane, down a panel.
#[inline(always)]
fn add_lanes<const LANE: usize, const STEP: usize>(panel: &[i8], sums: &mut [i32]) {
    sums.fill(0);
    for row in panel.as_chunks::<LANE>().0.chunks(sums.len()) {
        for (sum, lane) in sums.iter_mut().zip(row) {
            let own: i32 = (0..LANE / STEP).map(|place| i32::from(lane[place * STEP])).sum();
            *sum = sum.wrapping_add(own);
        }
    }
}

/// A packed operand.
#[derive(Clone, Copy)]
pub struct Weights<'a> {
    pub format: Format,
    /// The bytes of a column, with K padded.
    pub column_bytes: usize,
    padded_columns: usize,
    panels: &'a [u8],
    sums: &'a [i32],
}

impl<'a> Weights<'a> {
    fn new(arrangement: &Arrangement, words: &'a [f32]) -> Self {
        let padded_columns = arrangement.padded_columns();
        let (panels, sums) =
            words.split_at(words.len() - arrangement.batch.count() * padded_columns);
        Self {
            format: arrangement.format,
            column_bytes: 4 * arrangement.column_words(),
            padded_columns,
            panels: cast_slice(panels),
            sums: cast_slice(sums),
        }
    }

    /// The panels that hold `count` columns from `column`, which starts one, and the columns' sums.
    pub fn columns(&self, batch: usize, column: usize, count: usize) -> (&'a [u8], &'a [i32]) {
        let first = batch * self.padded_columns + column;
        let padded = count.next_multiple_of(self.format.shape.lanes.max(WIDEST));
        (
            &self.panels[first * self.column_bytes..][..padded * self.column_bytes],
            &self.sums[first..][..count],
        )
    }
}

/// A packed operand that stays with its storage.
pub struct Kept {
    arrangement: Arrangement,
    buffer: Buffer,
}

impl Kept {
    pub fn weights(&self) -> Weights<'_> {
        let words: &[f32] = cast_slice(self.buffer.bytes());
        Weights::new(&self.arrangement, &words[line_start(words)..][..words.len() - WIDEST])
    }
}

pub fn kept(cpu: &Cpu, gemm: &Gemm, format: Format, rhs: &Arc<Storage>) -> Result<Arc<Kept>> {
    let wanted = Arrangement::new(gemm, format);
    rhs.derived(
        |kept: &Kept| kept.arrangement == wanted,
        || {
            let len = wanted.words()?;
            let mut buffer = Buffer::reused(4 * (len + WIDEST))?;
            let words: &mut [f32] = cast_slice_mut(buffer.bytes_mut());
            let start = line_start(words);
            wanted.fill(cpu, rhs.host()?.bytes(), &mut words[start..][..len]);
            Ok(Kept { arrangement: Arrangement::new(gemm, format), buffer })
        },
    )
}

/// Packs an operand for one use.
pub fn with_packed(
    cpu: &Cpu,
    gemm: &Gemm,
    format: Format,
    rhs: &[u8],
    body: impl FnOnce(Weights),
) -> Result<()> {
    let arrangement = Arrangement::new(gemm, format);
    let len = arrangement.words()?;
    expect_scratch(len)?;
    with_scratch(len, |words| {
        arrangement.fill(cpu, rhs, words);
        body(Weights::new(&arrangement, words));
    });
    Ok(())
}
