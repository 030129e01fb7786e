//! Warping: each pixel of the result reads the frame at a point of its own.

use std::ops::Range;

use super::source::{Offsets, Source};
use super::{Output, packed, read, write};
use crate::cpu::Cpu;
use crate::cpu::memory::with_scratch;
use crate::cpu::simd::{Isa, WIDEST, dispatch};
use crate::plan::{Arithmetic, Sampling, Word};

const ONE: u32 = 1 << Sampling::BITS;

pub fn run<const N: usize, const CONVERTS: bool>(
    cpu: &Cpu,
    source: &Source,
    table: &[f32],
    blends: bool,
    rows: Range<usize>,
    out: &mut Output,
) {
    let width = source.plan.size[1];
    let len = width.next_multiple_of(WIDEST);
    let groups = source.groups.len();
    let lens = [groups * len, groups * len, 2 * len, 4 * len, len];
    with_scratch(lens.iter().sum(), |mut scratch| {
        let [offsets, words, weights, sums, pixels] =
            lens.map(|len| scratch.split_off_mut(..len).expect("it has room for all"));
        let mut line = Line { source, len, offsets, words, weights, sums };
        dispatch!(cpu.vectors, |isa| for y in rows {
            let points = table[2 * y * width..][..2 * width].split_at(width);
            line.sums.fill(f32::from_bits(ONE * ONE / 2));
            for corner in 0..if blends { 4 } else { 1 } {
                line.locate(isa, points.into(), [corner / 2, corner % 2]);
                line.add::<_, N, CONVERTS>(isa);
            }
            line.finish::<_, N>(isa, pixels);
            out.push(0..width, pixels);
        });
    });
}

/// One corner of each of a line's points.
struct Line<'a> {
    source: &'a Source<'a>,
    len: usize,
    /// For each group of channels: where each corner lies in the frame, and the word there.
    offsets: &'a mut [f32],
    words: &'a mut [f32],
    /// The weights of the corners, and then whether each is within the frame.
    weights: &'a mut [f32],
    /// For each channel.
    sums: &'a mut [f32],
}

/// Along one axis: the pixel `step` on from a point's floor, or 0 outside the frame; its weight; and a
/// mask of whether it is within.
#[inline(always)]
fn tap<A: Arithmetic>(point: Word<A>, step: u32, side: usize) -> [Word<A>; 3] {
    let fraction = point & (ONE - 1);
    // A negative point is shifted to beyond any side.
    let pixel = point.int_add(step * ONE) >> Sampling::BITS;
    let is_within = pixel.int_less(side as u32).then(u32::MAX, 0);
    [
        pixel & is_within,
        if step == 0 { point.constant(ONE).int_sub(fraction) } else { fraction },
        is_within,
    ]
}

impl Line<'_> {
    #[inline(always)]
    fn locate<I: Isa>(&mut self, isa: I, points: [&[f32]; 2], steps: [u32; 2]) {
        let [height, width] = self.source.plan.frame;
        for at in (0..self.len).step_by(I::LANES) {
            let from = at.min(points[0].len());
            let [y, down, has_row] = tap(Word(isa.load(&points[0][from..])), steps[0], height);
            let [x, across, has_column] = tap(Word(isa.load(&points[1][from..])), steps[1], width);
            write(isa, self.weights, at, down.int_mul(across));
            write(isa, self.weights, self.len + at, has_row & has_column);
            for (index, group) in self.source.groups.iter().enumerate() {
                let row = (y >> group.shifts[0]).int_mul(group.strides[0].cast_unsigned());
                let column = (x >> group.shifts[1]).int_mul(group.strides[1].cast_unsigned());
                write(isa, self.offsets, index * self.len + at, row.int_add(column));
            }
        }
    }

    #[inline(always)]
    fn add<I: Isa, const N: usize, const CONVERTS: bool>(&mut self, isa: I) {
        let Self { source, len, .. } = *self;
        let loads = self.offsets.chunks_exact(len).zip(self.words.chunks_exact_mut(len));
        for (group, (offsets, words)) in source.groups.iter().zip(loads) {
            group.load(0, Offsets::new(offsets), words);
        }
        let decoder = source.decoder(self.words, len);
        for at in (0..len).step_by(I::LANES) {
            let weight = read(isa, self.weights, at);
            let is_outside = read(isa, self.weights, len + at).int_equal(0);
            for (channel, level) in
                decoder.levels::<I, N, CONVERTS>(isa, at).into_iter().enumerate()
            {
                let term =
                    is_outside.then(u32::from(source.plan.fill[channel]), level).int_mul(weight);
                let sum = read(isa, self.sums, channel * len + at).int_add(term);
                write(isa, self.sums, channel * len + at, sum);
            }
        }
    }

    /// Rounds the sums, and packs each pixel's levels into a word.
    #[inline(always)]
    fn finish<I: Isa, const N: usize>(&self, isa: I, pixels: &mut [f32]) {
        for at in (0..self.len).step_by(I::LANES) {
            let mut levels = [Word(isa.zero()); N];
            for (channel, level) in levels.iter_mut().enumerate() {
                *level = read(isa, self.sums, channel * self.len + at) >> (2 * Sampling::BITS);
            }
            write(isa, pixels, at, packed(levels));
        }
    }
}
