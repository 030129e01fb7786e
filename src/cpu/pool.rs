//! Pooling, with vectors across the channels.

use bytemuck::cast_slice;

use super::Cpu;
use super::simd::{Isa, dispatch};
use crate::plan::{Pool, PoolKind, Span, Word};

/// Vectors pooled side by side, which hides the latency of each one's chain.
const GROUP: usize = 4;

pub fn run(cpu: &Cpu, plan: &Pool, inputs: &[&[u8]], out: &mut [f32]) {
    let source: &[f32] = cast_slice(inputs[0]);
    cpu.fill(out, plan.channels, plan.largest_window().max(1), |start, out| match plan.kind {
        PoolKind::Max => {
            dispatch!(cpu.vectors, |isa| pixels::<_, Max>(isa, plan, source, start, out))
        }
        PoolKind::Average => {
            dispatch!(cpu.vectors, |isa| pixels::<_, Average>(isa, plan, source, start, out))
        }
    });
}

trait Combine {
    const START: f32;

    fn step<I: Isa>(so_far: Word<I::Vector>, value: Word<I::Vector>) -> Word<I::Vector>;

    #[inline(always)]
    fn finish<I: Isa>(result: Word<I::Vector>, _divisor: f32) -> Word<I::Vector> {
        result
    }
}

struct Max;

impl Combine for Max {
    const START: f32 = f32::NEG_INFINITY;

    #[inline(always)]
    fn step<I: Isa>(best: Word<I::Vector>, value: Word<I::Vector>) -> Word<I::Vector> {
        value.equal(value).then(best.at_least(value), value)
    }
}

struct Average;

impl Combine for Average {
    const START: f32 = 0.0;

    #[inline(always)]
    fn step<I: Isa>(sum: Word<I::Vector>, value: Word<I::Vector>) -> Word<I::Vector> {
        sum + value
    }

    #[inline(always)]
    fn finish<I: Isa>(sum: Word<I::Vector>, divisor: f32) -> Word<I::Vector> {
        sum / divisor
    }
}

/// The values that one output pixel reads.
#[derive(Clone, Copy)]
struct Window {
    first: usize,
    counts: [u32; 3],
    strides: [usize; 3],
    divisor: f32,
}

#[inline(always)]
fn pixels<I: Isa, C: Combine>(isa: I, plan: &Pool, source: &[f32], start: usize, out: &mut [f32]) {
    let ([depth, height, width], channels) = (&plan.axes, plan.channels);
    let (line, plane) = (width.input * channels, height.input * width.input * channels);
    let strides = [depth.step * plane, height.step * line, width.step * channels];
    let mut done = 0;
    while done < out.len() {
        let pixel = (start + done) / channels;
        let row = pixel / width.spans.len();
        let slice = row / height.spans.len();
        let (z, y) =
            (depth.spans[slice % depth.spans.len()], height.spans[row % height.spans.len()]);
        let image = slice / depth.spans.len() * depth.input;
        let row_start = (image + z.first as usize) * plane + y.first as usize * line;
        let spans = width.spans[pixel % width.spans.len()..].iter();
        for &Span { first, count, divisor } in spans.take((out.len() - done) / channels) {
            let mut window = Window {
                first: row_start + first as usize * channels,
                counts: [z.count, y.count, count],
                strides,
                divisor: z.divisor as f32 * y.divisor as f32 * divisor as f32,
            };
            // A last, partial vector runs on into the next pixel, which then overwrites it.
            let end = done + channels;
            while done < end {
                let (rest, wide) = (&mut out[done..], end - done >= GROUP * I::LANES);
                let len = match wide {
                    true => pool::<I, C, GROUP>(isa, window, source, rest),
                    false => pool::<I, C, 1>(isa, window, source, rest),
                };
                window.first += len;
                done += len;
            }
            done = end;
        }
    }
}

/// Pools `N` vectors of channels, and returns how many channels that is.
#[inline(always)]
fn pool<I: Isa, C: Combine, const N: usize>(
    isa: I,
    window: Window,
    source: &[f32],
    out: &mut [f32],
) -> usize {
    let mut results = [Word(isa.splat(C::START)); N];
    for z in 0..window.counts[0] as usize {
        for y in 0..window.counts[1] as usize {
            let row = window.first + z * window.strides[0] + y * window.strides[1];
            for x in 0..window.counts[2] as usize {
                let values = &source[row + x * window.strides[2]..];
                let values = if N > 1 { &values[..N * I::LANES] } else { values };
                for (index, result) in results.iter_mut().enumerate() {
                    *result = C::step::<I>(*result, Word(isa.load(&values[index * I::LANES..])));
                }
            }
        }
    }
    for (index, result) in results.into_iter().enumerate() {
        isa.store(&mut out[index * I::LANES..], C::finish::<I>(result, window.divisor).0);
    }
    N * I::LANES
}
