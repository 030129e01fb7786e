//! Sums of products.

use std::num::Wrapping;
use std::ops::Add;

use samebits::internals::{
    ByteContraction, Contraction, DotKind, EpilogueOperand, Gemm, Operands, Patches, Width,
};

use super::scalar::{apply, fma};
use super::{Memory, coordinates};

/// An element of the unfolded input, or `None` for a tap in the padding.
fn unfolded(
    patches: &Patches,
    (input, width): (Memory, Width),
    offset: usize,
    position: usize,
    column: usize,
) -> Option<u64> {
    let [d, h, w] = patches.axes;
    let [mut pixel, outputs @ ..] =
        coordinates(position, [patches.images, d.output, h.output, w.output]);
    let [taps @ .., channel] =
        coordinates(column, [d.kernel, h.kernel, w.kernel, patches.channels]);
    for ((axis, output), tap) in patches.axes.iter().zip(outputs).zip(taps) {
        let at = axis.start + (output * axis.stride) as isize + tap as isize * axis.dilation;
        if at < 0 || at >= axis.input as isize {
            return None;
        }
        pixel = pixel * axis.input + at as usize;
    }
    Some(input.bits(width, patches.offset + offset + pixel * patches.pitch + channel))
}

/// Chains of 256 steps from +0, added in order.
fn chained<T: Copy, Sum: Default + Add<Output = Sum>>(
    lhs: &[T],
    rhs: &[T],
    step: impl Fn(T, T, Sum) -> Sum,
) -> Sum {
    let chain = |(a, b): (&[T], &[T])| {
        a.iter().zip(b).fold(Sum::default(), |sum, (&a, &b)| step(a, b, sum))
    };
    lhs.chunks(256).zip(rhs.chunks(256)).map(chain).reduce(Sum::add).unwrap_or_default()
}

pub fn dot(lhs: &[f32], rhs: &[f32]) -> f32 {
    chained(lhs, rhs, fma)
}

fn any_dot(kind: DotKind, lhs: &[u64], rhs: &[u64]) -> u64 {
    let single = |bits: u64| f32::from_bits(bits as u32);
    match kind {
        DotKind::F32 => {
            chained(lhs, rhs, |a, b, sum| fma(single(a), single(b), sum)).to_bits().into()
        }
        DotKind::F64 => {
            chained(lhs, rhs, |a, b, sum| f64::from_bits(a).mul_add(f64::from_bits(b), sum))
                .to_bits()
        }
        _ => chained(lhs, rhs, |a, b, sum: Wrapping<i64>| {
            sum + Wrapping(a.wrapping_mul(b).cast_signed())
        })
        .0
        .cast_unsigned(),
    }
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
        apply(step.op, Width::Bits32, [x, second, third].map(u64::from)) as u32
    })
}

pub fn run(plan: &Contraction, inputs: &[Memory]) -> Vec<u64> {
    let operands = plan.operands(|index| inputs[index]);
    if plan.winograd {
        return super::widened(super::winograd::run(plan, &operands));
    }
    let width = plan.dot.width();
    products(
        &plan.gemms,
        plan.len,
        ([operands.lhs, operands.rhs], width),
        0,
        |address, lhs, rhs| {
            let sum = any_dot(plan.dot, lhs, rhs);
            if width == Width::Bits64 {
                sum
            } else {
                epilogue(plan, &operands, address, sum as u32).into()
            }
        },
    )
}

pub fn of_bytes(plan: &ByteContraction, inputs: &[Memory]) -> Vec<u64> {
    assert!(plan.epilogue.is_none(), "only a pipeline has an epilogue of codes");
    let zero_point = plan.zero_point;
    products(
        &plan.gemms,
        plan.len,
        ([inputs[0], inputs[1]], Width::Bits8),
        zero_point.into(),
        |_, lhs, rhs| {
            let products = lhs
                .iter()
                .zip(rhs)
                .map(|(&a, &b)| (a as i64 - i64::from(zero_point)) * i64::from(b as i8));
            products.sum::<i64>().cast_unsigned()
        },
    )
}

/// What `element` makes of each address of the result, with its row and its column.
fn products(
    gemms: &[Gemm],
    len: usize,
    ([left, right], width): ([Memory; 2], Width),
    padding: u64,
    element: impl Fn(usize, &[u64], &[u64]) -> u64,
) -> Vec<u64> {
    let mut out = vec![None; len];
    for gemm in gemms {
        for batch in 0..gemm.batches() {
            let [lhs_offset, rhs_offset, out_offset] = gemm.batch_offsets(batch);
            let rhs_at = |k, column: usize| {
                let row = rhs_offset + gemm.rhs.address(k);
                right.bits(width, row.wrapping_add_signed(column as isize * gemm.columns.stride))
            };
            let columns: Vec<Vec<u64>> = (0..gemm.columns.len)
                .map(|column| (0..gemm.depth()).map(|k| rhs_at(k, column)).collect())
                .collect();
            for row in 0..gemm.rows() {
                let lhs_at = |k| {
                    let (position, column) = if gemm.transposed { (k, row) } else { (row, k) };
                    unfolded(&gemm.lhs, (left, width), lhs_offset, position, column)
                        .unwrap_or(padding)
                };
                let lhs: Vec<u64> = (0..gemm.depth()).map(lhs_at).collect();
                for (column, rhs) in columns.iter().enumerate() {
                    let address = out_offset + gemm.out.address(row) + column;
                    out[address] = Some(element(address, &lhs, rhs));
                }
            }
        }
    }
    out.into_iter().map(|value| value.expect("the products cover the result")).collect()
}
