//! Pooling: `out[pixel, c]` combines `image[window of pixel, c]`, with vectors across the channels `c`.

use bytemuck::{cast_slice, cast_slice_mut};

use super::Cpu;
use super::memory::UNCACHED_WORDS;
use super::simd::{Isa, WIDEST, dispatch, prefetch};
use crate::plan::{Arithmetic, Pool, PoolKind, Span, Word};

/// Vectors pooled side by side, which hides the latency of each one's chain.
const GROUP: usize = 4;
/// How many values ahead a large input is fetched: a page, at whose end the processor stops by itself.
const AHEAD: usize = 1024;

pub fn run(cpu: &Cpu, plan: &Pool, inputs: &[&[u8]], out: &mut [u8]) {
    fn with<C: Combine>(cpu: &Cpu, plan: &Pool, inputs: &[&[u8]], out: &mut [u8]) {
        let sources = [inputs[0], inputs[inputs.len() - 1]].map(cast_slice);
        let cost = plan.largest_window().max(1);
        cpu.fill(cast_slice_mut(out), plan.channels, cost, |start, out| {
            dispatch!(cpu.vectors, |isa| pixels::<_, C>(isa, plan, sources, start, out));
        });
    }

    match plan.kind {
        PoolKind::Max => with::<Max>(cpu, plan, inputs, out),
        PoolKind::Average => with::<Average>(cpu, plan, inputs, out),
        PoolKind::ArgMax => with::<ArgMax>(cpu, plan, inputs, out),
        PoolKind::Route => with::<Route>(cpu, plan, inputs, out),
        PoolKind::ByteMax => {
            cpu.fill(out, plan.channels, plan.largest_window() / 4 + 1, |start, out| {
                dispatch!(cpu.vectors, |_isa| largest_bytes(plan, inputs[0], start, out));
            });
        }
    }
}

/// The values that one output pixel reads. Pixels are numbered within their image.
#[derive(Clone, Copy)]
struct Window {
    output: u32,
    first: usize,
    counts: [u32; 3],
    steps: [usize; 3],
    divisor: f32,
}

/// What a window has come to so far: a value, and the pixel where it was found.
type State<A> = [Word<A>; 2];

trait Combine {
    const START: f32;
    const READS_INDICES: bool = false;

    /// Takes in `pixel`'s value and, if it reads them, its index.
    fn step<A: Arithmetic>(state: State<A>, tap: State<A>, pixel: u32, window: &Window)
    -> State<A>;

    #[inline(always)]
    fn finish<A: Arithmetic>([value, _]: State<A>, _: &Window) -> Word<A> {
        value
    }
}

struct Max;

impl Combine for Max {
    const START: f32 = f32::NEG_INFINITY;

    #[inline(always)]
    fn step<A: Arithmetic>([best, at]: State<A>, [x, _]: State<A>, _: u32, _: &Window) -> State<A> {
        [x.equal(x).then(best.at_least(x), x), at]
    }
}

struct ArgMax;

impl Combine for ArgMax {
    const START: f32 = f32::NEG_INFINITY;

    #[inline(always)]
    fn step<A: Arithmetic>(
        state: State<A>,
        tap: State<A>,
        pixel: u32,
        window: &Window,
    ) -> State<A> {
        let [best, at] = state;
        let at = best.equal(best).then(tap[0].less_equal(best).then(at, pixel), at);
        [Max::step(state, tap, pixel, window)[0], at]
    }

    #[inline(always)]
    fn finish<A: Arithmetic>([_, at]: State<A>, window: &Window) -> Word<A> {
        if window.counts.contains(&0) { at.constant(u32::MAX) } else { at }
    }
}

struct Average;

impl Combine for Average {
    const START: f32 = 0.0;

    #[inline(always)]
    fn step<A: Arithmetic>([sum, at]: State<A>, [x, _]: State<A>, _: u32, _: &Window) -> State<A> {
        [sum + x, at]
    }

    #[inline(always)]
    fn finish<A: Arithmetic>([sum, _]: State<A>, window: &Window) -> Word<A> {
        if window.divisor == 1.0 { sum } else { sum / window.divisor }
    }
}

struct Route;

impl Combine for Route {
    const START: f32 = 0.0;
    const READS_INDICES: bool = true;

    #[inline(always)]
    fn step<A: Arithmetic>(
        [sum, at]: State<A>,
        tap: State<A>,
        _: u32,
        window: &Window,
    ) -> State<A> {
        [sum + tap[1].int_equal(window.output).then(tap[0], 0.0), at]
    }
}

/// Visits the output pixels that hold `len` values from `start`. It gives each one's window, the address of its
/// image, and its own place among those values.
#[inline(always)]
fn for_each_window(
    plan: &Pool,
    start: usize,
    len: usize,
    mut visit: impl FnMut(&Window, usize, usize),
) {
    let [depth, height, width] = &plan.axes;
    let channels = plan.channels;
    let line = width.input;
    let plane = height.input * width.input;
    let steps = [depth.step * plane, height.step * line, width.step];
    let outputs = depth.spans.len() * height.spans.len() * width.spans.len();
    let mut done = 0;
    while done < len {
        let image = (start + done) / channels / outputs;
        let pixel = (start + done) / channels % outputs;
        let row = pixel / width.spans.len();
        let z = depth.spans[row / height.spans.len()];
        let y = height.spans[row % height.spans.len()];
        let row_start = z.first as usize * plane + y.first as usize * line;
        let base = image * depth.input * plane * channels;
        let spans = width.spans[pixel % width.spans.len()..].iter().zip(pixel..);
        for (&Span { first, count, divisor }, output) in spans.take((len - done) / channels) {
            let window = &Window {
                output: output as u32,
                first: row_start + first as usize,
                counts: [z.count, y.count, count],
                steps,
                divisor: z.divisor as f32 * y.divisor as f32 * divisor as f32,
            };
            visit(window, base, done);
            done += channels;
        }
    }
}

#[inline(always)]
fn pixels<I: Isa, C: Combine>(
    isa: I,
    plan: &Pool,
    sources: [&[f32]; 2],
    start: usize,
    out: &mut [f32],
) {
    let channels = plan.channels;
    for_each_window(
        plan,
        start,
        out.len(),
        #[inline(always)]
        |window, base, place| {
            // A last, partial vector runs on into the next pixel, which then overwrites it.
            let mut channel = 0;
            while channel < channels {
                let from = base + channel;
                let out = &mut out[place + channel..];
                channel += match channels - channel >= GROUP * I::LANES {
                    true => pool::<I, C, GROUP>(isa, window, sources, from, channels, out),
                    false => pool::<I, C, 1>(isa, window, sources, from, channels, out),
                };
            }
        },
    );
}

#[inline(always)]
fn largest_bytes(plan: &Pool, source: &[u8], start: usize, out: &mut [u8]) {
    /// Takes whole runs of `N` channels from `channel` on, and returns where it stopped.
    #[inline(always)]
    fn runs<const N: usize>(
        window: &Window,
        image: &[u8],
        out: &mut [u8],
        mut channel: usize,
    ) -> usize {
        while channel + N <= out.len() {
            let mut best = [0; N];
            for z in 0..window.counts[0] as usize {
                for y in 0..window.counts[1] as usize {
                    let row = window.first + z * window.steps[0] + y * window.steps[1];
                    for x in 0..window.counts[2] as usize {
                        let first = (row + x * window.steps[2]) * out.len() + channel;
                        let bytes = &image[first..first + N];
                        best = std::array::from_fn(|index| bytes[index].max(best[index]));
                    }
                }
            }
            out[channel..channel + N].copy_from_slice(&best);
            channel += N;
        }
        channel
    }

    for_each_window(
        plan,
        start,
        out.len(),
        #[inline(always)]
        |window, base, place| {
            let (image, out) = (&source[base..], &mut out[place..place + plan.channels]);
            let channel = runs::<64>(window, image, out, 0);
            let channel = runs::<16>(window, image, out, channel);
            runs::<1>(window, image, out, channel);
        },
    );
}

/// Pools `N` vectors of channels, which are at `from` in pixel 0. Returns how many channels that is.
#[inline(always)]
fn pool<I: Isa, C: Combine, const N: usize>(
    isa: I,
    window: &Window,
    [values, indices]: [&[f32]; 2],
    from: usize,
    pitch: usize,
    out: &mut [f32],
) -> usize {
    #[inline(always)]
    fn vectors<I: Isa, const N: usize>(source: &[f32], address: usize) -> &[f32] {
        if N > 1 { &source[address..address + N * I::LANES] } else { &source[address..] }
    }

    let start = Word(isa.splat(C::START));
    let is_large = values.len() >= UNCACHED_WORDS;
    let mut states = [[start, start.constant(window.first as u32)]; N];
    for z in 0..window.counts[0] as usize {
        for y in 0..window.counts[1] as usize {
            let row = window.first + z * window.steps[0] + y * window.steps[1];
            for x in 0..window.counts[2] as usize {
                let pixel = row + x * window.steps[2];
                let values = vectors::<I, N>(values, from + pixel * pitch);
                if is_large {
                    for line in (0..N * I::LANES).step_by(WIDEST) {
                        prefetch(values.as_ptr().wrapping_add(AHEAD + line));
                    }
                }
                let indices = match C::READS_INDICES {
                    true => vectors::<I, N>(indices, from + pixel * pitch),
                    false => values,
                };
                for (index, state) in states.iter_mut().enumerate() {
                    let value = Word(isa.load(&values[index * I::LANES..]));
                    let tap = match C::READS_INDICES {
                        true => [value, Word(isa.load(&indices[index * I::LANES..]))],
                        false => [value; 2],
                    };
                    *state = C::step(*state, tap, pixel as u32, window);
                }
            }
        }
    }
    let out = if N > 1 { &mut out[..N * I::LANES] } else { out };
    for (index, &state) in states.iter().enumerate() {
        isa.store(&mut out[index * I::LANES..], C::finish(state, window).0);
    }
    N * I::LANES
}
