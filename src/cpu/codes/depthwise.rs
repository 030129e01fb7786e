//! Depthwise convolutions of bytes, with any window: `sum[pixel, c] = Σ_tap (image[pixel + tap, c] - z) × w[tap, c]`.
//!
//! Vectors run across the channels. A byte is widened to a lane, whose high half is zero, so one product of
//! pairs multiplies it by its weight. A tap in the padding reads the zero point.
#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::cast_slice;

use super::epilogue::Target;
use super::pack::Weights;
use super::tile::BLOCK_COLUMNS;
use crate::cpu::contraction::im2col::{Addresses, Point, Points};
use crate::cpu::list::List;
use crate::cpu::memory::with_scratch;
use crate::cpu::simd::{Isa, dispatch};
use crate::cpu::{Cpu, share};
use crate::plan::{Arithmetic, Gemm};

/// The pixels that are summed before the epilogue runs.
const BLOCK_PIXELS: usize = 32;

pub fn run(cpu: &Cpu, gemm: &Gemm, lhs: &[u8], weights: Weights, target: &Target) {
    let (pixels, channels) = (gemm.rows(), gemm.batches());
    let wanted = cpu.gemm_tasks(pixels * channels, gemm.depth(), 2 * gemm.depth() + 32);
    let down = wanted.min(pixels.div_ceil(BLOCK_PIXELS));
    let blocks = channels.div_ceil(BLOCK_COLUMNS);
    let across = (cpu.threads().min(wanted) / down).clamp(1, blocks);
    cpu.run_tasks(down * across, |index| {
        let mut taps = Points::taps(&gemm.lhs, 0);
        let taps: List<Point> = (0..gemm.depth()).map(|_| taps.advance()).collect();
        let padding = &[target.plan.zero_point; BLOCK_COLUMNS];
        let task = Task { gemm, lhs, weights, target, taps: &taps, padding };
        let (pixels, blocks) =
            (share(pixels, down, index / across), share(blocks, across, index % across));
        with_scratch(BLOCK_PIXELS * BLOCK_COLUMNS, |sums| {
            dispatch!(cpu.vectors, |isa| task.run(isa, pixels, blocks, sums));
        });
    });
}

#[derive(Clone, Copy)]
struct Task<'a> {
    gemm: &'a Gemm,
    lhs: &'a [u8],
    weights: Weights<'a>,
    target: &'a Target<'a>,
    taps: &'a [Point],
    padding: &'a [u8; BLOCK_COLUMNS],
}

impl Task<'_> {
    #[inline(always)]
    fn run<I: Isa>(&self, isa: I, pixels: Range<usize>, blocks: Range<usize>, sums: &mut [f32]) {
        let mut points = Points::positions(&self.gemm.lhs, 0, pixels.start);
        let mut addresses = Addresses::new(&self.gemm.out, pixels.start);
        let mut positions = [Point::default(); BLOCK_PIXELS];
        let mut out_rows = [0; BLOCK_PIXELS];
        for first in pixels.clone().step_by(BLOCK_PIXELS) {
            let count = BLOCK_PIXELS.min(pixels.end - first);
            for (position, row) in positions.iter_mut().zip(&mut out_rows).take(count) {
                (*position, *row) = (points.advance(), addresses.advance());
            }
            for channel in blocks.clone().map(|block| block * BLOCK_COLUMNS) {
                let channels = BLOCK_COLUMNS.min(self.gemm.batches() - channel);
                let (panel, column_sums) = self.weights.columns(0, channel, channels);
                let mut done = 0;
                while done < channels {
                    let weights = cast_slice(panel).get(done..).unwrap_or_default();
                    let part = Part { first: channel + done, len: channels - done, weights };
                    let (positions, sums) = (&positions[..count], &mut sums[done..]);
                    done += match part.len / I::LANES {
                        4.. => self.sum::<I, 4, true>(isa, part, positions, sums),
                        2.. => self.sum::<I, 2, true>(isa, part, positions, sums),
                        _ => self.sum::<I, 1, false>(isa, part, positions, sums),
                    };
                }
                let zero = (self.target.plan.zero_point.into(), column_sums);
                // SAFETY: tasks have disjoint rectangles, and a valid GEMM writes no address twice.
                unsafe { self.target.store(sums, zero, &out_rows[..count], channel, channel) };
            }
            let channels =
                blocks.start * BLOCK_COLUMNS..self.gemm.batches().min(blocks.end * BLOCK_COLUMNS);
            // SAFETY: as above.
            unsafe { self.target.look_up(&out_rows[..count], channels) };
        }
    }

    /// Sums `V` vectors of channels, which are all `WHOLE` or may be short. Returns how many channels that is.
    #[inline(always)]
    fn sum<I: Isa, const V: usize, const WHOLE: bool>(
        &self,
        isa: I,
        part: Part,
        positions: &[Point],
        sums: &mut [f32],
    ) -> usize {
        let len = if WHOLE { V * I::LANES } else { part.len.min(I::LANES) };
        let patches = &self.gemm.lhs;
        for (position, sums) in positions.iter().zip(sums.chunks_mut(BLOCK_COLUMNS)) {
            let mut totals = [isa.zero(); V];
            let first = position.address.wrapping_add_unsigned(part.first);
            macro_rules! over_taps {
                (|$tap:ident| $is_present:expr) => {
                    for (index, $tap) in self.taps.iter().enumerate() {
                        // SAFETY: a valid plan's images lie within the input, and the panel has a row of
                        // `BLOCK_COLUMNS` for each tap.
                        unsafe {
                            let start = match $is_present {
                                true => self.lhs.as_ptr().offset(first.wrapping_add($tap.address)),
                                false => self.padding.as_ptr(),
                            };
                            let bytes = std::slice::from_raw_parts(start, len);
                            let weights = part.weights.as_ptr().add(index * BLOCK_COLUMNS);
                            for (vector, total) in totals.iter_mut().enumerate() {
                                let codes = isa.widen_some(&bytes[vector * I::LANES..]);
                                let weights = isa.read(weights.add(vector * I::LANES));
                                *total = total.int_add(isa.pair_products(codes, weights));
                            }
                        }
                    }
                };
            }
            match position.inside {
                true => over_taps!(|tap| true),
                false => over_taps!(|tap| (0..3).all(|axis| position.meets(tap, patches, axis))),
            }
            for (vector, total) in totals.into_iter().enumerate() {
                isa.store(&mut sums[vector * I::LANES..][..I::LANES], total);
            }
        }
        len
    }
}

/// The channels of a block from `first` on, and their weights.
#[derive(Clone, Copy)]
struct Part<'a> {
    first: usize,
    len: usize,
    weights: &'a [f32],
}
