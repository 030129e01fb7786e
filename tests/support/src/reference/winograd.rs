//! Winograd's convolution, with the matrices as the manual prints them.

use samebits::internals::{Contraction, Operands};

use super::contraction::{dot, epilogue};
use super::scalar::fma;
use super::{Memory, coordinates};

type Matrix = &'static [&'static [f64]];

/// For the inputs, the kernel and the sums.
const TWO_BY_TWO: [Matrix; 3] = [
    &[
        &[-1.0, 0.0, 1.0, 0.0],
        &[0.0, 1.0, 1.0, 0.0],
        &[0.0, -1.0, 1.0, 0.0],
        &[0.0, -1.0, 0.0, 1.0],
    ],
    &[&[-1.0, 0.0, 0.0], &[0.5, 0.5, 0.5], &[0.5, -0.5, 0.5], &[0.0, 0.0, 1.0]],
    &[&[1.0, 1.0, 1.0, 0.0], &[0.0, 1.0, -1.0, 1.0]],
];
const A: f64 = 5.0 / 8.0;
const B: f64 = 3.0 / 2.0;
const A2: f64 = A * A;
const B2: f64 = B * B;
const P: f64 = 2.0 * A2 * (A2 - B2);
const Q: f64 = 2.0 * B2 * (B2 - A2);
const FOUR_BY_FOUR: [Matrix; 3] = [
    &[
        &[A2 * B2, 0.0, -A2 - B2, 0.0, 1.0, 0.0],
        &[0.0, -A * B2, -B2, A, 1.0, 0.0],
        &[0.0, A * B2, -B2, -A, 1.0, 0.0],
        &[0.0, -B * A2, -A2, B, 1.0, 0.0],
        &[0.0, B * A2, -A2, -B, 1.0, 0.0],
        &[0.0, A2 * B2, 0.0, -A2 - B2, 0.0, 1.0],
    ],
    &[
        &[1.0 / (A2 * B2), 0.0, 0.0],
        &[1.0 / P, A / P, A2 / P],
        &[1.0 / P, -A / P, A2 / P],
        &[1.0 / Q, B / Q, B2 / Q],
        &[1.0 / Q, -B / Q, B2 / Q],
        &[0.0, 0.0, 1.0],
    ],
    &[
        &[1.0, 1.0, 1.0, 1.0, 1.0, 0.0],
        &[0.0, A, -A, B, -B, 0.0],
        &[0.0, A2, A2, B2, B2, 0.0],
        &[0.0, A * A2, -A * A2, B * B2, -B * B2, 1.0],
    ],
];

/// `matrix × square × matrixᵀ` in row-major order: down the columns, then along the rows.
fn transform(matrix: Matrix, square: impl Fn(usize, usize) -> f32) -> Vec<f32> {
    let chain = |row: &[f64], value: &dyn Fn(usize) -> f32| {
        let terms = row.iter().enumerate().filter(|(_, entry)| **entry != 0.0);
        terms.fold(0.0, |sum, (index, &entry)| fma(entry as f32, value(index), sum))
    };
    let element = |down, across| chain(across, &|x| chain(down, &|y| square(y, x)));
    matrix.iter().flat_map(|down| matrix.iter().map(move |across| element(down, across))).collect()
}

/// Each element's values in all the channels.
fn by_element(channels: usize, square: impl Fn(usize) -> Vec<f32>) -> Vec<Vec<f32>> {
    let squares: Vec<_> = (0..channels).map(square).collect();
    (0..squares[0].len())
        .map(|index| squares.iter().map(|square| square[index]).collect())
        .collect()
}

pub fn run(plan: &Contraction, operands: &Operands<Memory>) -> Vec<u32> {
    let (patches, columns) = (&plan.gemms[0].lhs, plan.channels);
    let ([_, down, across], channels) = (patches.axes, patches.channels);
    let [inputs, kernel, outputs] =
        if down.output.min(across.output) >= 16 { FOUR_BY_FOUR } else { TWO_BY_TWO };
    let tap = |y, x, channel, column| {
        operands.rhs.float(((3 * y + x) * channels + channel) * columns + column)
    };
    let kernels: Vec<_> = (0..columns)
        .map(|column| {
            by_element(channels, |channel| transform(kernel, |y, x| tap(y, x, channel, column)))
        })
        .collect();
    let (side, mut out) = (outputs.len(), vec![0; plan.len]);
    let squares = [patches.images, down.output.div_ceil(side), across.output.div_ceil(side)];
    for square in 0..squares.iter().product() {
        let [image, top, left] = coordinates(square, squares);
        let pixel = |y: usize, x: usize, channel| {
            let y = (side * top + y).wrapping_add_signed(down.start);
            let x = (side * left + x).wrapping_add_signed(across.start);
            match y < down.input && x < across.input {
                true => operands
                    .lhs
                    .float(((image * down.input + y) * across.input + x) * channels + channel),
                false => 0.0,
            }
        };
        let pixels = by_element(channels, |channel| transform(inputs, |y, x| pixel(y, x, channel)));
        for (column, kernel) in kernels.iter().enumerate() {
            let sums: Vec<f32> = pixels.iter().zip(kernel).map(|(a, b)| dot(a, b)).collect();
            let values = transform(outputs, |y, x| sums[y * inputs.len() + x]);
            for (index, value) in values.into_iter().enumerate() {
                let (y, x) = (side * top + index / side, side * left + index % side);
                if y < down.output && x < across.output {
                    let address =
                        ((image * down.output + y) * across.output + x) * columns + column;
                    out[address] = epilogue(plan, operands, address, value.to_bits());
                }
            }
        }
    }
    out
}
