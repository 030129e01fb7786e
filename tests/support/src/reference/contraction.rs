//! Sums of products.

use samebits::internals::{Contraction, Multiply, Operands, Patches};

use super::scalar::{apply, fma};
use super::{Memory, coordinates};

/// An element of the unfolded input. A tap in the padding is a zero.
fn unfolded(
    patches: &Patches,
    input: Memory,
    offset: usize,
    position: usize,
    column: usize,
) -> f32 {
    let [d, h, w] = patches.axes;
    let [mut pixel, outputs @ ..] =
        coordinates(position, [patches.images, d.output, h.output, w.output]);
    let [taps @ .., channel] =
        coordinates(column, [d.kernel, h.kernel, w.kernel, patches.channels]);
    for ((axis, output), tap) in patches.axes.iter().zip(outputs).zip(taps) {
        let at = axis.start + (output * axis.stride) as isize + tap as isize * axis.dilation;
        if at < 0 || at >= axis.input as isize {
            return 0.0;
        }
        pixel = pixel * axis.input + at as usize;
    }
    input.float(patches.offset + offset + pixel * patches.pitch + channel)
}

/// Chains of 256 fused steps from +0, added in order.
pub fn dot(lhs: &[f32], rhs: &[f32]) -> f32 {
    let chain =
        |(a, b): (&[f32], &[f32])| a.iter().zip(b).fold(0.0, |sum, (&a, &b)| fma(a, b, sum));
    lhs.chunks(256).zip(rhs.chunks(256)).map(chain).reduce(|total, sum| total + sum).unwrap_or(0.0)
}

/// The wrapping sum of the products of the integers that the words hold.
fn integer_dot(multiply: Multiply, lhs: &[f32], rhs: &[f32]) -> u32 {
    let products = |(a, b): (&f32, &f32)| {
        let (a, b) = (a.to_le_bytes(), b.to_le_bytes());
        let half =
            |bytes: [u8; 4], at: usize| i64::from(i16::from_le_bytes([bytes[at], bytes[at + 1]]));
        match multiply {
            Multiply::Pairs => half(a, 0) * half(b, 0) + half(a, 2) * half(b, 2),
            _ => (0..4).map(|at| i64::from(a[at]) * i64::from(b[at].cast_signed())).sum(),
        }
    };
    lhs.iter().zip(rhs).map(products).sum::<i64>() as u32
}

pub fn stages(plan: &Contraction, operands: &Operands<Memory>, address: usize, mut x: f32) -> u32 {
    let channel = address % plan.channels;
    if let Some(bias) = operands.bias {
        x += bias.float(channel);
    }
    if let Some([mean, scale, beta]) = operands.norm {
        x = fma(x - mean.float(channel), scale.float(channel), beta.float(channel));
    }
    if let Some(scale) = operands.scale {
        x *= scale.float(channel);
    }
    if let Some(residual) = operands.residual {
        x += residual.float(address);
    }
    plan.stages.finish.map_or(x.to_bits(), |finish| {
        apply(finish.op, [x, finish.parameters[0], finish.parameters[1]].map(f32::to_bits))
    })
}

pub fn run(plan: &Contraction, inputs: &[Memory]) -> Vec<u32> {
    let operands = plan.operands(|index| inputs[index]);
    if plan.winograd {
        return super::winograd::run(plan, &operands);
    }
    let mut out = vec![None; plan.len];
    for product in &plan.products {
        for batch in 0..product.batches() {
            let [lhs_offset, rhs_offset, out_offset] = product.batch_offsets(batch);
            let rhs_at = |k, column: usize| {
                let row = rhs_offset + product.rhs.address(k);
                operands
                    .rhs
                    .float(row.wrapping_add_signed(column as isize * product.columns.stride))
            };
            let columns: Vec<Vec<f32>> = (0..product.columns.len)
                .map(|column| (0..product.depth()).map(|k| rhs_at(k, column)).collect())
                .collect();
            for row in 0..product.rows() {
                let lhs_at = |k| {
                    let (position, column) = if product.transposed { (k, row) } else { (row, k) };
                    unfolded(&product.lhs, operands.lhs, lhs_offset, position, column)
                };
                let lhs: Vec<f32> = (0..product.depth()).map(lhs_at).collect();
                for (column, rhs) in columns.iter().enumerate() {
                    let address = out_offset + product.out.address(row) + column;
                    out[address] = Some(match plan.multiply {
                        Multiply::Float => stages(plan, &operands, address, dot(&lhs, rhs)),
                        integers => integer_dot(integers, &lhs, rhs),
                    });
                }
            }
        }
    }
    out.into_iter().map(|value| value.expect("the products cover the result")).collect()
}
