//! Sums of products.

use samebits::internals::{Contraction, DotKind, EpilogueOperand, Operands, Patches};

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
fn integer_dot(kind: DotKind, lhs: &[f32], rhs: &[f32]) -> u32 {
    let gemms = |(a, b): (&f32, &f32)| {
        let (a, b) = (a.to_le_bytes(), b.to_le_bytes());
        let half =
            |bytes: [u8; 4], at: usize| i64::from(i16::from_le_bytes([bytes[at], bytes[at + 1]]));
        match kind {
            DotKind::I16x2 => half(a, 0) * half(b, 0) + half(a, 2) * half(b, 2),
            _ => (0..4).map(|at| i64::from(a[at]) * i64::from(b[at].cast_signed())).sum(),
        }
    };
    lhs.iter().zip(rhs).map(gemms).sum::<i64>() as u32
}

pub fn epilogue(plan: &Contraction, operands: &Operands<Memory>, address: usize, sum: u32) -> u32 {
    plan.epilogue.0.iter().fold(sum, |x, step| {
        let [second, third] = step.operands.map(|operand| match operand {
            EpilogueOperand::Constant(bits) => bits,
            EpilogueOperand::PerChannel(input) => {
                operands.epilogue[input].float(address % plan.channels).to_bits()
            }
            EpilogueOperand::PerElement(input) => operands.epilogue[input].float(address).to_bits(),
        });
        apply(step.op, [x, second, third])
    })
}

pub fn run(plan: &Contraction, inputs: &[Memory]) -> Vec<u32> {
    let operands = plan.operands(|index| inputs[index]);
    if plan.winograd {
        return super::winograd::run(plan, &operands);
    }
    let mut out = vec![None; plan.len];
    for gemm in &plan.gemms {
        for batch in 0..gemm.batches() {
            let [lhs_offset, rhs_offset, out_offset] = gemm.batch_offsets(batch);
            let rhs_at = |k, column: usize| {
                let row = rhs_offset + gemm.rhs.address(k);
                operands.rhs.float(row.wrapping_add_signed(column as isize * gemm.columns.stride))
            };
            let columns: Vec<Vec<f32>> = (0..gemm.columns.len)
                .map(|column| (0..gemm.depth()).map(|k| rhs_at(k, column)).collect())
                .collect();
            for row in 0..gemm.rows() {
                let lhs_at = |k| {
                    let (position, column) = if gemm.transposed { (k, row) } else { (row, k) };
                    unfolded(&gemm.lhs, operands.lhs, lhs_offset, position, column)
                };
                let lhs: Vec<f32> = (0..gemm.depth()).map(lhs_at).collect();
                for (column, rhs) in columns.iter().enumerate() {
                    let address = out_offset + gemm.out.address(row) + column;
                    let sum = match plan.dot {
                        DotKind::F32 => dot(&lhs, rhs).to_bits(),
                        integers => integer_dot(integers, &lhs, rhs),
                    };
                    out[address] = Some(epilogue(plan, &operands, address, sum));
                }
            }
        }
    }
    out.into_iter().map(|value| value.expect("the products cover the result")).collect()
}
