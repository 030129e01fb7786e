//! Resampling a frame, a line of the result at a time.
//!
//! ```text
//! for each line of the result, on any thread
//!     copy the word at each tap from the frame     `source`, scalar: no instruction set gathers faster
//!     convert and blend, with vectors across x     `separable` or `points`
//!     interleave the channels, and normalise       `Output`
//! ```
//!
//! Scratch lines are `f32` in type alone: each holds integers, and is padded to whole vectors.

mod points;
mod separable;
mod source;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::Cpu;
use super::simd::Isa;
use crate::plan::{Arithmetic, Resample, Sampling, Word};
use source::Source;

/// A pixel takes about as long as this many additions for each of its values.
const COST: usize = 16;

pub fn run(cpu: &Cpu, plan: &Resample, inputs: &[&[u8]], out: &mut [u8]) {
    let [height, width] = plan.size;
    let line_bytes = plan.width().bytes(width * plan.output_channels());
    let source = &Source::new(plan, inputs);
    let table_len: usize = plan.table_shape()[1..].iter().product();
    let tables: &[f32] = cast_slice(inputs[plan.table_input()]);
    let floats = inputs.get(plan.table_input() + 1).map(|floats| cast_slice(floats));
    cpu.fill(out, line_bytes, COST / plan.width().bytes(1), |start, mut out| {
        let mut line = start / line_bytes;
        while !out.is_empty() {
            let rows = line % height..height.min(line % height + out.len() / line_bytes);
            let table = &tables[line / height * table_len..][..table_len];
            line += rows.len();
            let bytes = out.split_off_mut(..rows.len() * line_bytes).expect("they are within it");
            let out = &mut Output { plan, floats, bytes };
            // With these as constants, a vector's channels stay in registers.
            let run = match (source.channels, source.converts()) {
                (3, false) => lines::<3, false>,
                (3, true) => lines::<3, true>,
                (1, false) => lines::<1, false>,
                (_, false) => lines::<4, false>,
                (_, true) => lines::<4, true>,
            };
            run(cpu, source, table, rows, out);
        }
    });
}

/// `N` is at least the result's channels.
fn lines<const N: usize, const CONVERTS: bool>(
    cpu: &Cpu,
    source: &Source,
    table: &[f32],
    rows: Range<usize>,
    out: &mut Output,
) {
    match source.plan.sampling {
        Sampling::Points { blends } => {
            points::run::<N, CONVERTS>(cpu, source, table, blends, rows, out)
        }
        _ => separable::run::<N, CONVERTS>(cpu, source, table, rows, out),
    }
}

/// Each pixel's levels as the bytes of a word.
#[inline(always)]
fn packed<A: Arithmetic, const N: usize>(levels: [Word<A>; N]) -> Word<A> {
    let mut pixel = levels[N - 1];
    for channel in (0..N - 1).rev() {
        pixel = pixel << 8 | levels[channel];
    }
    pixel
}

/// The vector at `at` in a scratch line.
#[inline(always)]
fn read<I: Isa>(isa: I, line: &[f32], at: usize) -> Word<I::Vector> {
    Word(isa.load(&line[at..at + I::LANES]))
}

#[inline(always)]
fn write<I: Isa>(isa: I, line: &mut [f32], at: usize, value: Word<I::Vector>) {
    isa.store(&mut line[at..at + I::LANES], value.0);
}

/// The lines of the result that are still to be written.
struct Output<'a> {
    plan: &'a Resample,
    /// For each channel, the value of each level.
    floats: Option<&'a [[f32; 256]]>,
    bytes: &'a mut [u8],
}

impl Output<'_> {
    /// Writes the next line: `pixels` in `columns`, and the fill around them. A pixel has a level in each
    /// of its bytes.
    #[inline(never)]
    fn push(&mut self, columns: Range<usize>, pixels: &[f32]) {
        let pixels = cast_slice(&pixels[..columns.len()]);
        match self.plan.output_channels() {
            1 => self.push_channels::<1>(columns, pixels),
            2 => self.push_channels::<2>(columns, pixels),
            3 => self.push_channels::<3>(columns, pixels),
            _ => self.push_channels::<4>(columns, pixels),
        }
    }

    fn push_channels<const N: usize>(&mut self, columns: Range<usize>, pixels: &[u32]) {
        fn put<T: Copy>(
            line: &mut [T],
            columns: Range<usize>,
            pixels: &[u32],
            fill: [u8; 4],
            value: impl Fn([u8; 4]) -> T,
        ) {
            line[..columns.start].fill(value(fill));
            line[columns.end..].fill(value(fill));
            for (out, pixel) in line[columns].iter_mut().zip(pixels) {
                *out = value(pixel.to_le_bytes());
            }
        }

        let Resample { size: [_, width], fill, .. } = *self.plan;
        let line =
            self.bytes.split_off_mut(..self.plan.width().bytes(width * N)).expect("a line is left");
        match self.floats.and_then(<[_]>::first_chunk::<N>) {
            Some(floats) => {
                put(cast_slice_mut(line), columns, pixels, fill, |levels| -> [f32; N] {
                    std::array::from_fn(|channel| floats[channel][usize::from(levels[channel])])
                })
            }
            None => put(cast_slice_mut(line), columns, pixels, fill, |levels| -> [u8; N] {
                std::array::from_fn(|channel| levels[channel])
            }),
        }
    }
}
