//! Depth-first execution: a few layers run together, a band of lines at a time, so that what passes between them stays
//! in the second-level cache. Each output is summed as ever, so no bit changes.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::pack::Packed;
use super::{Job, operands};
use crate::cpu::memory::{Shared, with_scratch};
use crate::cpu::simd::WIDEST;
use crate::cpu::{Cpu, share};
use crate::error::Result;
use crate::plan::{Axis, Contraction, Gemm, Input, Layout, Operands, Patches, WindowAxis};

/// A result with more values than this for each thread would leave the cache before it is read.
const LARGE_RESULT: usize = 128 << 10;
/// The values that the bands between layers may hold, and their weights, with 512-bit vectors. Older
/// cores have half the cache or less.
const HELD: usize = 112 << 10;
const WEIGHTS: usize = 80 << 10;
/// The pixels that stand for a line where no layer has a window.
const PLAIN_LINE: usize = 48;

/// A layer's GEMM, if it turns dense images into dense images.
fn dense_gemm(plan: &Contraction) -> Option<&Gemm> {
    let [gemm @ Gemm { lhs, transposed: false, .. }] = &*plan.gemms else { return None };
    let rows = Layout::new(0, [Axis { len: gemm.rows(), stride: plan.channels as isize }]);
    let slides = lhs.axes[0] == WindowAxis::UNIT && lhs.axes[1].dilation > 0;
    let is_whole = gemm.batch.is_empty() || plan.is_depthwise(gemm);
    let is_dense = lhs.offset == 0 && lhs.pitch == lhs.channels * gemm.batches();
    (plan.rhs_is_weights
        && !plan.winograd
        && gemm.depth() > 0
        && gemm.out == rows
        && slides
        && is_whole
        && is_dense)
        .then_some(gemm)
}

/// The pixels of its input that a layer reads to make `outputs`, which are whole lines of one image.
fn needs(patches: &Patches, outputs: &Range<usize>) -> Range<usize> {
    if patches.is_plain() {
        return outputs.clone();
    }
    let [_, down, across] = patches.axes;
    let line = outputs.start / across.output;
    let lines = outputs.len() / across.output;
    let image = line / down.output;
    let top = line % down.output;
    let end = down.origin(top + lines - 1) + (down.kernel as isize - 1) * down.dilation + 1;
    let pixel =
        |y: isize| (image * down.input + y.clamp(0, down.input as isize) as usize) * across.input;
    pixel(down.origin(top))..pixel(end)
}

/// How the last layer's outputs are cut.
struct Cut {
    /// The pixels of a line, the lines of an image, and those of a band.
    line: usize,
    height: usize,
    band: usize,
}

impl Cut {
    /// The tallest bands that fit the cache, if the layers' lines agree.
    fn of(cpu: &Cpu, gemms: &[&Gemm]) -> Option<Self> {
        let mut windows = gemms.iter().map(|gemm| &gemm.lhs).filter(|lhs| !lhs.is_plain());
        let follows = |earlier: &Patches, later: &Patches| {
            (1..3).all(|axis| earlier.axes[axis].output == later.axes[axis].input)
        };
        let [line, height] = match windows.next() {
            Some(first) => {
                let last = windows
                    .try_fold(first, |earlier, later| follows(earlier, later).then_some(later))?;
                [last.axes[2].output, last.axes[1].output]
            }
            None => [PLAIN_LINE, gemms[0].rows().div_ceil(PLAIN_LINE)],
        };
        let narrowing = if cpu.vectors.lanes() == WIDEST { 1 } else { 2 };
        let weights = gemms.iter().map(|gemm| gemm.batches() * gemm.depth() * gemm.columns.len);
        let fits = |cut: &Self| cut.held(gemms).iter().sum::<usize>() <= HELD / narrowing;
        let cuts = (1..=height).map(|band| Self { line, height, band });
        cuts.take_while(fits).last().filter(|_| weights.sum::<usize>() <= WEIGHTS / narrowing)
    }

    /// The most values of each layer's input that a band reads. The first layer's lie where they are.
    fn held(&self, gemms: &[&Gemm]) -> SmallVec<[usize; 8]> {
        let mut held = SmallVec::from_elem(0, gemms.len());
        let mut pixels = self.band * self.line;
        for (held, Gemm { lhs, .. }) in held.iter_mut().zip(gemms).skip(1).rev() {
            if !lhs.is_plain() {
                let [_, down, across] = lhs.axes;
                let lines = (pixels / across.output - 1) * down.stride
                    + (down.kernel - 1) * down.dilation as usize
                    + 1;
                pixels = lines.min(down.input) * across.input;
            }
            *held = (pixels * lhs.pitch).next_multiple_of(WIDEST);
        }
        held
    }
}

/// How many of `plans`, each of which reads the one before, are best run together.
pub fn count<'a>(cpu: &Cpu, plans: impl Iterator<Item = &'a Contraction>) -> usize {
    let mut gemms = Vec::new();
    let mut passed_on = None;
    for plan in plans {
        let Some(gemm @ Gemm { lhs, .. }) = dense_gemm(plan) else { break };
        let read =
            (lhs.axes.iter().fold(lhs.images, |pixels, axis| pixels * axis.input), lhs.pitch);
        let is_worth_it = |(pixels, channels)| pixels * channels > LARGE_RESULT * cpu.threads();
        // A line whose taps are all in the padding would need no pixel at all.
        let down = lhs.axes[1];
        let last = down.origin(down.output - 1);
        let always_reads = down.start + (down.kernel as isize - 1) * down.dilation >= 0
            && last < down.input as isize;
        gemms.push(gemm);
        if !always_reads
            || passed_on.is_some_and(|passed_on| {
                passed_on != read || !is_worth_it(passed_on) || Cut::of(cpu, &gemms).is_none()
            })
        {
            gemms.pop();
            break;
        }
        passed_on = Some((gemm.rows(), plan.channels));
    }
    gemms.len().max(1)
}

struct Layer<'a> {
    plan: &'a Contraction,
    operands: Operands<&'a [f32]>,
    packed: Option<Arc<Packed>>,
}

/// Some pixels of a layer's input.
struct Window<'a> {
    values: &'a mut [f32],
    pixels: Range<usize>,
}

/// Runs plans that [`count`] accepted. After the first, a plan's first input is not read.
pub fn run<'a>(
    cpu: &Cpu,
    plans: impl Iterator<Item = (&'a Contraction, &'a [Input<'a>])>,
    out: &mut [f32],
) -> Result<()> {
    let out = &Shared::new(out);
    let alone = &Cpu { workers: None, ..*cpu };
    let layer = |(plan, inputs): (&'a Contraction, &'a [Input])| {
        let operands = operands(plan, inputs)?;
        let packed = Job { cpu, plan, gemm: &plan.gemms[0], operands, out }.packed(inputs[1])?;
        Ok(Layer { plan, operands, packed })
    };
    let layers: SmallVec<[Layer; 8]> = plans.map(layer).collect::<Result<_>>()?;
    let gemms: SmallVec<[&Gemm; 8]> = layers.iter().map(|layer| &layer.plan.gemms[0]).collect();
    let cut @ Cut { line, height, band } = &Cut::of(cpu, &gemms).expect("they were counted");
    let held = cut.held(&gemms);
    let last = layers[layers.len() - 1].plan;
    let pixels = last.len / last.channels;
    let threads = cpu.threads();
    let lines = pixels.div_ceil(*line);
    // Each task works out again the lines that it shares with the one above, so they are few.
    let tasks =
        (threads * (lines / threads / 32).clamp(1, if threads > 1 { 8 } else { 1 })).min(lines);

    cpu.run_tasks(tasks, |task| {
        with_scratch(held.iter().sum(), |mut scratch| {
            let window = |&len: &usize| Window {
                values: scratch.split_off_mut(..len).expect("it has room"),
                pixels: 0..0,
            };
            let mut windows: SmallVec<[Window; 8]> = held.iter().map(window).collect();
            let mut own = share(lines, tasks, task);
            while !own.is_empty() {
                let end = own.start + own.len().min(*band).min(height - own.start % height);
                let wanted = own.start * line..pixels.min(end * line);
                // SAFETY: tasks have disjoint lines.
                let out =
                    unsafe { out.part(wanted.start * last.channels, wanted.len() * last.channels) };
                produce(alone, &layers, &mut windows, wanted, out);
                own.start = end;
            }
        });
    });
    Ok(())
}

/// Fills `out` with the last layer's `outputs`, having brought each window down to what they need.
fn produce(
    cpu: &Cpu,
    layers: &[Layer],
    windows: &mut [Window],
    outputs: Range<usize>,
    out: &mut [f32],
) {
    let ([earlier @ .., Layer { plan, operands, packed }], [earlier_windows @ .., window]) =
        (layers, windows)
    else {
        return;
    };
    let mut gemm = plan.gemms[0].clone();
    let inputs = needs(&gemm.lhs, &outputs);
    let pitch = gemm.lhs.pitch;
    let lhs = if earlier.is_empty() {
        &operands.lhs[inputs.start * pitch..inputs.end * pitch]
    } else {
        let kept = window.pixels.end.saturating_sub(inputs.start);
        let old_len = window.pixels.len() * pitch;
        window.values.copy_within(old_len - kept * pitch..old_len, 0);
        window.pixels = inputs.clone();
        if kept < inputs.len() {
            let new = &mut window.values[kept * pitch..inputs.len() * pitch];
            produce(cpu, earlier, earlier_windows, inputs.start + kept..inputs.end, new);
        }
        &window.values[..inputs.len() * pitch]
    };

    let is_plain = gemm.lhs.is_plain();
    let [_, down, across] = &mut gemm.lhs.axes;
    if is_plain {
        *down = WindowAxis::UNIT;
        across.input = outputs.len();
        across.output = outputs.len();
    } else {
        let top = outputs.start / across.output % down.output;
        down.start = down.origin(top).min(0);
        down.input = inputs.len() / across.input;
        down.output = outputs.len() / across.output;
    }
    gemm.lhs.images = 1;
    gemm.out.axes[0].len = outputs.len();
    let mut operands = Operands { lhs, ..*operands };
    if let Some(residual) = plan.epilogue.residual() {
        operands.epilogue[residual] = &operands.epilogue[residual][outputs.start * plan.channels..];
    }
    Job { cpu, plan, gemm: &gemm, operands, out: &Shared::new(out) }.run(packed.as_deref());
}
