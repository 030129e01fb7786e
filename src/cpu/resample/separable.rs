//! Resizing: each of the frame's lines is resized across once, and those lines are blended.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::source::{Offsets, Source};
use super::{Output, packed, read, write};
use crate::cpu::Cpu;
use crate::cpu::list::List;
use crate::cpu::memory::with_scratch;
use crate::cpu::simd::{Isa, WIDEST, dispatch};
use crate::plan::{Sampling, Word};

/// One axis of a table.
#[derive(Clone, Copy)]
struct Taps<'a> {
    fields: &'a [i32],
    pitch: usize,
    /// The frame's last row or column.
    end: i32,
}

impl Taps<'_> {
    #[inline(always)]
    fn is_fill(&self, at: usize) -> bool {
        self.fields[at] < 0
    }

    /// The first tap and the last.
    #[inline(always)]
    fn ends(&self, at: usize) -> [i32; 2] {
        let first = self.fields[at].clamp(0, self.end);
        [first, self.fields[self.pitch + at].clamp(first, self.end)]
    }

    /// Of the first tap, of the last, and of each between them.
    #[inline(always)]
    fn weights(&self, at: usize) -> [u32; 3] {
        [2, 3, 4].map(|field| self.fields[field * self.pitch + at].cast_unsigned())
    }

    fn total(&self, at: usize) -> u32 {
        let ([first, last], [head, tail, between]) = (self.ends(at), self.weights(at));
        head + tail + between * (last - first - 1).max(0).cast_unsigned()
    }
}

pub fn run<const N: usize, const CONVERTS: bool>(
    cpu: &Cpu,
    source: &Source,
    table: &[f32],
    rows: Range<usize>,
    out: &mut Output,
) {
    let plan = source.plan;
    let pitch = plan.table_shape()[3];
    let [down, across] = [0, 1].map(|axis| Taps {
        fields: cast_slice(&table[axis * Sampling::TAP_FIELDS * pitch..]),
        pitch,
        end: plan.frame[axis] as i32 - 1,
    });
    let mut content = (0..plan.size[1]).filter(|&x| !across.is_fill(x));
    let Some(start) = content.next() else { return rows.for_each(|_| out.push(0..0, &[])) };
    let columns = start..content.next_back().unwrap_or(start) + 1;
    let len = columns.len().next_multiple_of(WIDEST);
    let span = across.ends(columns.start)[0]..across.ends(columns.end - 1)[1] + 1;
    let taps = match plan.sampling {
        Sampling::Area { .. } => span.len().next_multiple_of(WIDEST),
        // As when the frame's width is an odd multiple of the result's.
        _ if columns.clone().all(|x| across.weights(x)[1] == 0) => len,
        _ => 2 * len,
    };
    let is_area = matches!(plan.sampling, Sampling::Area { .. });
    let groups = source.groups.len();
    let lens = [groups * taps, groups * taps, 4 * taps, 8 * len, 4 * len, len];
    with_scratch(lens.iter().sum(), |mut scratch| {
        let [offsets, words, spare, lines, sums, pixels] =
            lens.map(|len| scratch.split_off_mut(..len).expect("it has room for all"));
        for (group, offsets) in source.groups.iter().zip(offsets.chunks_exact_mut(taps)) {
            let (offsets, offset) = (cast_slice_mut(offsets), |x| group.offset(1, x));
            offsets.fill(0);
            if is_area {
                offsets.iter_mut().zip(span.clone()).for_each(|(out, x)| *out = offset(x));
            } else {
                tabulate(offsets, len, &columns, |end, x| offset(across.ends(x)[end]));
            }
        }
        if !is_area {
            tabulate(cast_slice_mut(&mut spare[..taps]), len, &columns, |end, x| {
                across.weights(x)[end]
            });
        }
        let offsets = offsets.chunks_exact(taps).map(Offsets::new).collect();
        let mut resizer = Resizer::<N, CONVERTS> {
            source,
            across,
            columns,
            span,
            len,
            taps,
            offsets,
            words,
            spare,
            lines,
            held: [-1; 2],
        };
        dispatch!(cpu.vectors, |isa| for y in rows {
            if down.is_fill(y) {
                out.push(0..0, &[]);
                continue;
            }
            match plan.sampling {
                Sampling::Area { .. } => {
                    resizer.average(isa, down, y, cast_slice_mut(sums), cast_slice_mut(pixels))
                }
                Sampling::Linear => resizer.blend::<_, false>(isa, down, y, pixels),
                Sampling::LinearExact => resizer.blend::<_, true>(isa, down, y, pixels),
                _ => resizer.pick(isa, down, y, pixels),
            }
            out.push(resizer.columns.clone(), pixels);
        });
    });
}

/// Fills a line of `len` for the columns' first taps and then, if there is room, one for their last.
fn tabulate<T>(
    lines: &mut [T],
    len: usize,
    columns: &Range<usize>,
    value: impl Fn(usize, usize) -> T,
) {
    for (end, line) in lines.chunks_exact_mut(len).enumerate() {
        line.iter_mut().zip(columns.clone()).for_each(|(out, x)| *out = value(end, x));
    }
}

struct Resizer<'a, const N: usize, const CONVERTS: bool> {
    source: &'a Source<'a>,
    across: Taps<'a>,
    /// Those of the result that are not the fill.
    columns: Range<usize>,
    /// The frame's columns under them.
    span: Range<i32>,
    /// Their number, and that of their taps, in whole vectors.
    len: usize,
    taps: usize,
    /// For each group of channels: where each tap lies in a line of the frame, and the word there. An
    /// area's taps are its span. Otherwise all first taps are followed by all last ones, unless those
    /// have no weight.
    offsets: List<Offsets<'a>>,
    words: &'a mut [f32],
    /// The taps' weights or, for an area, their levels.
    spare: &'a mut [f32],
    /// An even line of the frame and an odd one, resized across, as `[2, 4, len]`; and which those are.
    lines: &'a mut [f32],
    held: [i32; 2],
}

impl<const N: usize, const CONVERTS: bool> Resizer<'_, N, CONVERTS> {
    /// Where the frame's line `y` starts in `lines`, once it is there.
    #[inline(always)]
    fn line<I: Isa>(&mut self, isa: I, y: i32) -> usize {
        let Self { source, len, taps, .. } = *self;
        let start = (y & 1) as usize * 4 * len;
        if std::mem::replace(&mut self.held[(y & 1) as usize], y) == y {
            return start;
        }
        self.load(y);
        let decoder = source.decoder(self.words, taps);
        let line = &mut self.lines[start..start + N * len];
        if matches!(source.plan.sampling, Sampling::Area { .. }) {
            for at in (0..taps).step_by(I::LANES) {
                for (channel, level) in
                    decoder.levels::<I, N, CONVERTS>(isa, at).into_iter().enumerate()
                {
                    write(isa, self.spare, channel * taps + at, level);
                }
            }
            self.average_across(start);
            return start;
        }
        let weights = &*self.spare;
        for at in (0..len).step_by(I::LANES) {
            let (mut sums, head) =
                (decoder.levels::<I, N, CONVERTS>(isa, at), read(isa, weights, at));
            for sum in &mut sums {
                *sum = sum.int_mul(head);
            }
            if taps > len {
                let tail = read(isa, weights, len + at);
                for (sum, level) in
                    sums.iter_mut().zip(decoder.levels::<I, N, CONVERTS>(isa, len + at))
                {
                    *sum = sum.int_add(level.int_mul(tail));
                }
            }
            for (channel, sum) in sums.into_iter().enumerate() {
                write(isa, line, channel * len + at, sum);
            }
        }
        start
    }

    fn load(&mut self, y: i32) {
        let loads = self.offsets.iter().zip(self.words.chunks_exact_mut(self.taps));
        for (group, (&offsets, words)) in self.source.groups.iter().zip(loads) {
            group.load(group.offset(0, y), offsets, words);
        }
    }

    #[inline(always)]
    fn pick<I: Isa>(&mut self, isa: I, down: Taps, y: usize, pixels: &mut [f32]) {
        self.load(down.ends(y)[0]);
        let decoder = self.source.decoder(self.words, self.taps);
        for at in (0..self.len).step_by(I::LANES) {
            write(isa, pixels, at, packed(decoder.levels::<I, N, CONVERTS>(isa, at)));
        }
    }

    #[inline(always)]
    fn blend<I: Isa, const EXACT: bool>(
        &mut self,
        isa: I,
        down: Taps,
        y: usize,
        pixels: &mut [f32],
    ) {
        let ([first, last], [head, tail, _]) = (down.ends(y), down.weights(y));
        let upper = self.line(isa, first);
        let lower = if tail == 0 { upper } else { self.line(isa, last) };
        let (len, [upper, lower]) = (self.len, [upper, lower].map(|start| &self.lines[start..]));
        for at in (0..len).step_by(I::LANES) {
            let mut levels = [Word(isa.zero()); N];
            for (channel, level) in levels.iter_mut().enumerate() {
                let (upper, lower) =
                    (read(isa, upper, channel * len + at), read(isa, lower, channel * len + at));
                *level = if EXACT {
                    upper.int_mul(head).int_add(lower.int_mul(tail)).int_add(1 << 15) >> 16
                } else {
                    let upper = (upper >> 4).int_mul(head) >> 16;
                    upper.int_add((lower >> 4).int_mul(tail) >> 16).int_add(2) >> 2
                };
            }
            write(isa, pixels, at, packed(levels));
        }
    }

    /// From the levels in `spare` to the line at `start`.
    #[inline(never)]
    fn average_across(&mut self, start: usize) {
        let total = Divisor::new(self.across.total(self.columns.start));
        let lines = cast_slice_mut::<_, u32>(&mut self.lines[start..]).chunks_exact_mut(self.len);
        let levels = cast_slice::<_, u32>(self.spare).chunks_exact(self.taps);
        for (line, levels) in lines.zip(levels).take(self.source.channels) {
            for (out, x) in line.iter_mut().zip(self.columns.clone()) {
                let [first, last] = self.across.ends(x).map(|end| (end - self.span.start) as usize);
                let [head, tail, between] = self.across.weights(x);
                let inner: u32 = levels[first..last].iter().skip(1).sum();
                let sum = levels[first] * head + inner * between + levels[last] * tail;
                *out = total.quotient((sum << 8) + total.value / 2);
            }
        }
    }

    #[inline(always)]
    fn average<I: Isa>(
        &mut self,
        isa: I,
        down: Taps,
        y: usize,
        sums: &mut [u32],
        pixels: &mut [u32],
    ) {
        let ([first, last], [head, tail, between]) = (down.ends(y), down.weights(y));
        let total = Divisor::new(down.total(y));
        let sums = &mut sums[..self.source.channels * self.len];
        sums.fill(128 * total.value);
        for tap in first..last + 1 {
            let weight = if tap == first {
                head
            } else if tap == last {
                tail
            } else {
                between
            };
            let start = self.line(isa, tap);
            for (sum, &mean) in sums.iter_mut().zip(cast_slice::<_, u32>(&self.lines[start..])) {
                *sum = sum.wrapping_add(mean.wrapping_mul(weight));
            }
        }
        for sums in sums.chunks_exact(self.len).rev() {
            for (pixel, &sum) in pixels.iter_mut().zip(sums) {
                *pixel = *pixel << 8 | total.quotient(sum) >> 8;
            }
        }
    }
}

/// Divides by multiplying. That is exact for a divisor of up to 2¹⁵, and a quotient under 2¹⁶.
#[derive(Clone, Copy)]
struct Divisor {
    value: u32,
    reciprocal: u64,
}

impl Divisor {
    fn new(value: u32) -> Self {
        Self { value, reciprocal: (1_u64 << 47).div_ceil(value.max(1).into()) }
    }

    #[inline(always)]
    fn quotient(self, dividend: u32) -> u32 {
        (u64::from(dividend).wrapping_mul(self.reciprocal) >> 47) as u32
    }
}
