//! Pools, gathers and scatters.

use samebits::internals::{Blend, Gather, Op, Pool, PoolKind, Scatter, Update, Width};

use super::scalar::{apply, fma};
use super::{Memory, coordinates};

pub fn pool(plan: &Pool, inputs: &[Memory]) -> Vec<u32> {
    let [d, h, w] = &plan.axes;
    let output = |index| {
        let shape = [plan.images, d.spans.len(), h.spans.len(), w.spans.len(), plan.channels];
        let [image, z, y, x, channel] = coordinates(index, shape);
        let spans = [d.spans[z], h.spans[y], w.spans[x]];
        let counts = spans.map(|span| span.count as usize);
        let pixels = (0..counts.iter().product()).map(|tap| {
            let axes = plan.axes.iter().zip(spans).zip(coordinates(tap, counts));
            axes.fold(0, |pixel, ((axis, span), tap)| {
                pixel * axis.input + span.first as usize + tap * axis.step
            })
        });
        let address =
            |pixel| (image * d.input * h.input * w.input + pixel) * plan.channels + channel;
        let value = |pixel| inputs[0].float(address(pixel));
        let values = pixels.clone().map(value);
        let result = match plan.kind {
            PoolKind::Max => values
                .fold(f32::NEG_INFINITY, |best, x| if x > best || x.is_nan() { x } else { best }),
            PoolKind::ByteMax => unreachable!("only a pipeline pools codes"),
            PoolKind::Average => {
                values.fold(0.0, |sum, x| sum + x)
                    / spans.iter().map(|span| span.divisor as f32).product::<f32>()
            }
            PoolKind::ArgMax => {
                let beats = |a: f32, b: f32| a > b || (a.is_nan() && !b.is_nan());
                let best =
                    pixels.reduce(|best, at| if beats(value(at), value(best)) { at } else { best });
                return best.map_or(u32::MAX, |pixel| pixel as u32);
            }
            PoolKind::Route => {
                let own = (z * shape[2] + y) * shape[3] + x;
                let routed = pixels.filter(|&pixel| inputs[1].int(address(pixel)) == own as i32);
                routed.fold(0.0, |sum, pixel| sum + value(pixel))
            }
        };
        result.to_bits()
    };
    (0..plan.output_len()).map(output).collect()
}

pub fn gather(plan: &Gather, inputs: &[Memory]) -> Vec<u32> {
    let output = |index| {
        let [outer, row, inner] = coordinates(index, [plan.outer, plan.rows, plan.inner]);
        let first = if plan.tables_per_outer { outer * plan.rows + row } else { row };
        let base = plan.source_offset + outer * plan.source_outer_stride + inner;
        let mut taps =
            (0..plan.taps).map(|tap| first + tap * plan.tap_stride()).filter_map(|entry| {
                Some((
                    base + usize::try_from(inputs[1].int(entry)).ok()? * plan.source_row_stride,
                    entry,
                ))
            });
        match plan.blend {
            Blend::Copy(width) => {
                taps.next().map_or(0, |(address, _)| inputs[0].bits(width, address) as u32)
            }
            Blend::Weighted => {
                let add = |sum, (address, entry)| {
                    fma(inputs[0].float(address), inputs[2].float(entry), sum)
                };
                taps.fold(0.0, add).to_bits()
            }
            Blend::FixedPoint => {
                let products = taps.map(|(address, entry)| {
                    inputs[0].bits(Width::Bits8, address) as i32 * inputs[2].int(entry)
                });
                ((products.sum::<i32>() + (1 << 21)) >> 22).clamp(0, 255) as u32
            }
        }
    };
    (0..plan.output_len()).map(output).collect()
}

pub fn scatter(plan: &Scatter, inputs: &[Memory]) -> Vec<u64> {
    let [weights, initial] = plan.optional_inputs(inputs);
    let start = |at| initial.map_or(0, |initial| initial.bits(plan.lane, at));
    let mut sums: Vec<u64> = (0..plan.output_len()).map(start).collect();
    let step = |op, a, b| apply(op, plan.lane, [a, b, 0]);
    let shape = [plan.outer, plan.rows, plan.taps, plan.inner];
    for [outer, row, tap, inner] in (0..shape.iter().product()).map(|at| coordinates(at, shape)) {
        let entry = (tap * plan.tables() + outer % plan.tables()) * plan.rows + row;
        let Ok(destination) = usize::try_from(inputs[1].int(entry)) else { continue };
        let from = (outer * plan.rows + row) * plan.inner + inner;
        let to = (outer * plan.destinations + destination) * plan.inner + inner;
        let value = inputs[0].bits(plan.lane, from);
        sums[to] = match plan.update {
            Update::Weighted => apply(
                Op::Fma,
                plan.lane,
                [value, weights.unwrap().bits(plan.lane, entry), sums[to]],
            ),
            Update::Combine(reduction) => step(reduction.op(), sums[to], value),
            Update::Replace => value,
            Update::ComplexProduct if inner % 2 == 1 => continue,
            Update::ComplexProduct => {
                let [a, b, c, d] =
                    [sums[to], sums[to + 1], value, inputs[0].bits(plan.lane, from + 1)];
                sums[to + 1] = step(Op::Add, step(Op::Mul, a, d), step(Op::Mul, b, c));
                step(Op::Sub, step(Op::Mul, a, c), step(Op::Mul, b, d))
            }
        };
    }
    sums
}
