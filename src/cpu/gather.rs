//! Gathers: `out[o, r, i] = Σₜ source[o, indices[t, r], i] × weights[t, r]`, with vectors along `i`.
//!
//! A row's last, partial vector runs on into the next row, which then overwrites it. So three
//! channels cost one vector and no masking.
#![allow(unsafe_code)]

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::Cpu;
use super::list::List;
use super::simd::{Isa, WIDEST, dispatch};
use crate::plan::{Blend, FIXED_POINT_BITS, Gather, Word};
use crate::tensor::Width;

/// Vectors blended side by side, which shares the tables' lookups and hides each chain's latency.
const GROUP: usize = 4;
/// Rows that are blended side by side where each is within a vector.
const SHORT_ROWS: usize = 8;

pub fn run(cpu: &Cpu, plan: &Gather, inputs: &[&[u8]], out: &mut [u8]) {
    let weights = inputs.get(2).map_or(&[][..], |bytes| cast_slice(bytes));
    let tables = &Tables { plan, indices: cast_slice(inputs[1]), weights };
    let cost = plan.taps.max(1) * (WIDEST / plan.inner).max(1);
    let unit = if shares_lookups(plan) { GROUP * plan.rows * plan.inner } else { plan.inner };
    match plan.blend {
        Blend::Copy(Width::Bits32) => copy::<u32>(cpu, tables, cost, inputs[0], out),
        Blend::Copy(Width::Bits16) => copy::<u16>(cpu, tables, cost, inputs[0], out),
        Blend::Copy(_) => copy::<u8>(cpu, tables, cost, inputs[0], out),
        Blend::Weighted => cpu.fill(cast_slice_mut(out), unit, cost, |start, out| {
            dispatch!(cpu.vectors, |isa| blend::<_, f32>(
                isa,
                tables,
                cast_slice(inputs[0]),
                start,
                out
            ));
        }),
        Blend::FixedPoint => cpu.fill(out, unit, cost, |start, out| {
            dispatch!(cpu.vectors, |isa| blend::<_, u8>(isa, tables, inputs[0], start, out));
        }),
    }
}

/// Whether to group vectors across the outer axis, because a row is too short to fill a group.
fn shares_lookups(plan: &Gather) -> bool {
    !plan.tables_per_outer && plan.inner <= WIDEST && plan.outer >= GROUP
}

struct Tables<'a> {
    plan: &'a Gather,
    indices: &'a [i32],
    weights: &'a [f32],
}

impl Tables<'_> {
    /// For each output row from the one at `start`: its place in the tables, and where its source
    /// rows begin.
    #[inline(always)]
    fn rows(&self, start: usize) -> impl Iterator<Item = (usize, usize)> {
        let plan = self.plan;
        let mut outer = start / plan.inner / plan.rows;
        let mut row = start / plan.inner % plan.rows;
        std::iter::repeat_with(move || {
            let entry = if plan.tables_per_outer { outer * plan.rows + row } else { row };
            let source = plan.source_offset + outer * plan.source_outer_stride;
            (outer, row) = if row + 1 == plan.rows { (outer + 1, 0) } else { (outer, row + 1) };
            (entry, source)
        })
    }

    /// How far into the source the row of a table entry lies, unless the tap is left out.
    #[inline(always)]
    fn row_offset(&self, entry: usize) -> Option<usize> {
        Some(usize::try_from(self.indices[entry]).ok()? * self.plan.source_row_stride)
    }
}

fn copy<T: Pod + Send + Sync>(
    cpu: &Cpu,
    tables: &Tables,
    cost: usize,
    source: &[u8],
    out: &mut [u8],
) {
    let (source, inner): (&[T], _) = (cast_slice(source), tables.plan.inner);
    cpu.fill(cast_slice_mut(out), inner, cost, |start, out| {
        for (out, (entry, base)) in out.chunks_exact_mut(inner).zip(tables.rows(start)) {
            match (tables.row_offset(entry), out) {
                (Some(offset), [value]) => *value = source[base + offset],
                (Some(offset), out) => out.copy_from_slice(&source[base + offset..][..out.len()]),
                (None, out) => out.fill(T::zeroed()),
            }
        }
    });
}

/// The arithmetic of a blend, by the type of its values.
trait Sample: Sized {
    /// The bits that a sum starts from.
    const START: u32;

    fn add<I: Isa>(isa: I, sum: Word<I::Vector>, values: &[Self], weight: f32) -> Word<I::Vector>;

    fn store<I: Isa>(isa: I, sum: Word<I::Vector>, out: &mut [Self]);
}

impl Sample for f32 {
    const START: u32 = 0;

    #[inline(always)]
    fn add<I: Isa>(isa: I, sum: Word<I::Vector>, values: &[f32], weight: f32) -> Word<I::Vector> {
        Word(isa.load(values)).fma(weight, sum)
    }

    #[inline(always)]
    fn store<I: Isa>(isa: I, sum: Word<I::Vector>, out: &mut [f32]) {
        isa.store(out, sum.0);
    }
}

impl Sample for u8 {
    const START: u32 = 1 << (FIXED_POINT_BITS - 1);

    #[inline(always)]
    fn add<I: Isa>(isa: I, sum: Word<I::Vector>, values: &[u8], weight: f32) -> Word<I::Vector> {
        let values = if values.len() >= I::LANES {
            isa.widen(values)
        } else {
            let mut padded = [0; WIDEST];
            padded[..values.len()].copy_from_slice(values);
            isa.widen(&padded)
        };
        Word(values).int_mul(weight).int_add(sum)
    }

    #[inline(always)]
    fn store<I: Isa>(isa: I, sum: Word<I::Vector>, out: &mut [u8]) {
        let level = sum.int_less(0).then(0, sum >> FIXED_POINT_BITS);
        let lanes = isa.lanes(level.int_less(255).then(level, 255).0);
        let mut bytes = [0; WIDEST];
        for (byte, lane) in bytes.iter_mut().zip(lanes) {
            *byte = lane.to_bits() as u8;
        }
        match out.get_mut(..I::LANES) {
            Some(out) => out.copy_from_slice(&bytes[..I::LANES]),
            None => out.copy_from_slice(&bytes[..out.len()]),
        }
    }
}

#[inline(always)]
fn blend<I: Isa, T: Sample>(
    isa: I,
    tables: &Tables,
    source: &[T],
    mut start: usize,
    mut out: &mut [T],
) {
    let plan = tables.plan;
    let inner = tables.plan.inner;
    if shares_lookups(plan) {
        let line = plan.rows * inner;
        let mut groups = out.chunks_exact_mut(GROUP * line);
        for lines in &mut groups {
            for (first, (entry, base)) in (0..line).step_by(inner).zip(tables.rows(start)) {
                for done in (0..inner).step_by(I::LANES) {
                    let sums = sums::<I, T, GROUP>(
                        isa,
                        tables,
                        entry,
                        source,
                        base + done,
                        plan.source_outer_stride,
                    );
                    for (index, &sum) in sums.iter().enumerate() {
                        T::store(
                            isa,
                            sum,
                            &mut lines[index * line + first + done..(index + 1) * line],
                        );
                    }
                }
            }
            start += GROUP * line;
        }
        out = groups.into_remainder();
    }
    while inner <= I::LANES && !out.is_empty() {
        let (entry, base) = tables.rows(start).next().unwrap_or_default();
        let rows = (plan.rows - start / inner % plan.rows).min(out.len() / inner);
        if rows < SHORT_ROWS {
            break;
        }
        let (line, rest) = out.split_at_mut(rows * inner);
        // The last tile goes over some rows again, rather than be a partial one.
        for row in (0..rows).step_by(SHORT_ROWS).map(|row| row.min(rows - SHORT_ROWS)) {
            blend_short_rows::<I, T>(
                isa,
                tables,
                entry + row,
                source.get(base..).unwrap_or_default(),
                &mut line[row * inner..],
            );
        }
        start += line.len();
        out = rest;
    }
    let mut taps = List::<_>::new();
    for (first, (entry, base)) in (0..out.len()).step_by(inner).zip(tables.rows(start)) {
        let done = inner - inner % (GROUP * I::LANES);
        if done > 0 {
            // A long row looks its taps up once.
            let entries = (0..plan.taps).map(|tap| entry + tap * plan.tap_stride());
            let tap = |entry| {
                Some((&source[base + tables.row_offset(entry)?..][..done], tables.weights[entry]))
            };
            taps.clear();
            entries.filter_map(tap).for_each(|tap| taps.push(tap));
            blend_row::<I, T>(isa, &taps, &mut out[first..][..done]);
        }
        for done in (done..inner).step_by(I::LANES) {
            let [sum] = sums::<I, T, 1>(isa, tables, entry, source, base + done, 0);
            T::store(isa, sum, &mut out[first + done..]);
        }
    }
}

/// Blends the rows of some consecutive table entries, each within a vector. Their loads are apart
/// in memory, and are best waited for together.
#[inline(always)]
fn blend_short_rows<I: Isa, T: Sample>(
    isa: I,
    tables: &Tables,
    entry: usize,
    source: &[T],
    out: &mut [T],
) {
    let Gather { taps, inner, source_row_stride, .. } = *tables.plan;
    let whole_rows = source.len().saturating_sub(I::LANES) / source_row_stride.max(1);
    let mut sums = [Word(isa.splat(f32::from_bits(T::START))); SHORT_ROWS];
    for entry in (0..taps).map(|tap| entry + tap * tables.plan.tap_stride()) {
        let indices = &tables.indices[entry..][..SHORT_ROWS];
        let weights = &tables.weights[entry..][..SHORT_ROWS];
        for (row, sum) in sums.iter_mut().enumerate() {
            let index = indices[row] as usize;
            if index < whole_rows {
                // SAFETY: a whole vector of such a row lies within the source.
                let values = unsafe {
                    source.get_unchecked(index * source_row_stride..).get_unchecked(..I::LANES)
                };
                *sum = T::add(isa, *sum, values, weights[row]);
            } else if indices[row] >= 0 {
                rarely();
                *sum = T::add(isa, *sum, &source[index * source_row_stride..], weights[row]);
            }
        }
    }
    for (row, &sum) in sums.iter().enumerate() {
        T::store(isa, sum, &mut out[row * inner..]);
    }
}

/// Blends rows that have `out`'s length, which is whole groups.
#[inline(always)]
fn blend_row<I: Isa, T: Sample>(isa: I, taps: &[(&[T], f32)], out: &mut [T]) {
    let len = GROUP * I::LANES;
    for (group, out) in out.chunks_exact_mut(len).enumerate() {
        let mut sums = [Word(isa.splat(f32::from_bits(T::START))); GROUP];
        for &(row, weight) in taps {
            let values = &row[group * len..(group + 1) * len];
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = T::add(isa, *sum, &values[index * I::LANES..][..I::LANES], weight);
            }
        }
        for (index, &sum) in sums.iter().enumerate() {
            T::store(isa, sum, &mut out[index * I::LANES..][..I::LANES]);
        }
    }
}

/// Blends `N` vectors that lie `step` apart in the source, by the same taps.
#[inline(always)]
fn sums<I: Isa, T: Sample, const N: usize>(
    isa: I,
    tables: &Tables,
    entry: usize,
    source: &[T],
    base: usize,
    step: usize,
) -> [Word<I::Vector>; N] {
    let mut sums = [Word(isa.splat(f32::from_bits(T::START))); N];
    let tap_stride = tables.plan.tap_stride();
    for tap in 0..tables.plan.taps {
        let entry = entry + tap * tap_stride;
        let Some(offset) = tables.row_offset(entry) else { continue };
        let values = &source[base + offset..];
        let weight = tables.weights[entry];
        // One check serves all the vectors, except at the very end of the source.
        if let Some(values) = values.get(..(N - 1) * step + I::LANES) {
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = T::add(isa, *sum, &values[index * step..][..I::LANES], weight);
            }
        } else {
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = T::add(isa, *sum, &values[index * step..], weight);
            }
        }
    }
    sums
}

/// Marks a branch as unlikely.
#[cold]
fn rarely() {}
