//! Pools and gathers.

use samebits::internals::{Blend, Gather, Pool, PoolKind, Width};

use super::scalar::fma;
use super::{Memory, coordinates};

pub fn pool(plan: &Pool, inputs: &[Memory]) -> Vec<u32> {
    let [d, h, w] = &plan.axes;
    let output = |index| {
        let shape = [plan.images, d.spans.len(), h.spans.len(), w.spans.len(), plan.channels];
        let [image, z, y, x, channel] = coordinates(index, shape);
        let spans = [d.spans[z], h.spans[y], w.spans[x]];
        let counts = spans.map(|span| span.count as usize);
        let values = (0..counts.iter().product()).map(|tap| {
            let axes = plan.axes.iter().zip(spans).zip(coordinates(tap, counts));
            let pixel = axes.fold(image, |pixel, ((axis, span), tap)| {
                pixel * axis.input + span.first as usize + tap * axis.step
            });
            inputs[0].float(pixel * plan.channels + channel)
        });
        let result = match plan.kind {
            PoolKind::Max => values
                .fold(f32::NEG_INFINITY, |best, x| if x > best || x.is_nan() { x } else { best }),
            PoolKind::Average => {
                values.fold(0.0, |sum, x| sum + x)
                    / spans.iter().map(|span| span.divisor as f32).product::<f32>()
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
            Blend::Copy => {
                taps.next().map_or(0, |(address, _)| inputs[0].bits(Width::Word, address))
            }
            Blend::Weighted => {
                let add = |sum, (address, entry)| {
                    fma(inputs[0].float(address), inputs[2].float(entry), sum)
                };
                taps.fold(0.0, add).to_bits()
            }
            Blend::FixedPoint => {
                let products = taps.map(|(address, entry)| {
                    inputs[0].bits(Width::Byte, address) as i32 * inputs[2].int(entry)
                });
                ((products.sum::<i32>() + (1 << 21)) >> 22).clamp(0, 255) as u32
            }
        }
    };
    (0..plan.output_len()).map(output).collect()
}
