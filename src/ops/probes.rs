//! Small computations that go wrong where a shader compiler takes liberties with floats.

use super::activation::Activation;
use super::conv::{ConvOptions, conv};
use super::dot::{DotDimensions, dot_general};
use super::epilogue::{Epilogue, GemmOptions};
use super::{Expr, Operation, View, random, softmax};
use crate::error::Result;
use crate::plan::{Literal, Op, two_to};
use crate::tensor::{Element, Stored, Tensor, TypedTensor};

/// A computation whose result has a row for each of its names.
pub struct Probe {
    pub names: &'static [&'static str],
    pub run: fn(Operation, &Tensor) -> Result<Tensor>,
}

/// Expressions first, then real kernels: what a compiler fuses depends on what surrounds it.
pub const PROBES: [Probe; 4] = [
    Probe {
        names: &[
            "fma(a, b, c)",
            "a * b + c",
            "(a + b) - a",
            "a * b + a * c",
            "(a * 1.1) * 1.3",
            "fma(a * 1.1, 1.3, c)",
            "fma(a, b, 0)",
            "a / b",
            "sqrt(a)",
            "a == a",
            "maximum(a, b)",
            "integer to float",
            "gelu_erf(a)",
        ],
        run: expressions,
    },
    Probe { names: &["a convolution"], run: |op, samples| convolution(op, samples, 1) },
    Probe { names: &["a depthwise convolution"], run: |op, samples| convolution(op, samples, 32) },
    Probe {
        names: &["softmax"],
        run: |op, samples| {
            softmax::over_last_axis(op, &ordinary(op, samples, &[8, 300])?, softmax::Form::Softmax)
        },
    },
];

/// For an adapter's `f64`, which must keep subnormals too. A result holds each value as two words.
pub const F64_PROBES: [Probe; 2] = [
    Probe { names: &["`f64` arithmetic"], run: f64_expressions },
    Probe { names: &["an `f64` matmul"], run: f64_matmul },
];

const SAMPLES: usize = 4096;
const SPECIAL: [f32; 8] =
    [0.0, -0.0, 1.0, -1.999_999_9, 1e15, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];

/// Three rows of seeded numbers, which end with every combination of the special ones.
pub fn samples(op: Operation) -> Result<Tensor> {
    let shape = [3, SAMPLES];
    let mut samples: Tensor = op.map(
        &shape,
        &((random::draw(op, Op::Uniform, ("samples", &shape), &random::Seed::Fixed(1))? - 0.5)
            * 7.3),
    )?;
    for (row, values) in samples.try_data_mut()?.chunks_mut(SAMPLES).enumerate() {
        for (index, value) in values.iter_mut().rev().take(SPECIAL.len().pow(3)).enumerate() {
            *value = SPECIAL[index / SPECIAL.len().pow(row as u32) % SPECIAL.len()];
        }
    }
    Ok(samples)
}

fn expressions(op: Operation, samples: &Tensor) -> Result<Tensor> {
    let [a, b, c] = [0, 1, 2].map(|row| Expr::from(View::from(samples).narrowed(0, row, 1)));
    let mut rows = basic_expressions([&a, &b, &c]);
    rows.push(Expr::apply(Op::GeluErf, [a]));
    side_by_side(op, rows)
}

fn basic_expressions([a, b, c]: [&Expr; 3]) -> Vec<Expr> {
    // No two expressions share a product: a product with two uses would keep a compiler from fusing
    // it.
    vec![
        a.fma(b, c),
        b * c + a,
        (a + b) - a,
        c * a + c * c,
        a * 1.1 * 1.3,
        (b * 1.1).fma(1.3, c),
        b.fma(a, 0.0),
        a / b,
        a.sqrt(),
        a.equal(a),
        Expr::apply(Op::Maximum, [a.clone(), b.clone()]),
        a.to_float(),
    ]
}

/// One formula, with a row for each expression.
fn side_by_side<T: Element>(op: Operation, rows: Vec<Expr>) -> Result<TypedTensor<T>> {
    let shape = [rows.len(), SAMPLES];
    let row = Expr::position(&shape, &[(0, 1)]);
    let pick = |rest: Expr, (index, expr): (i32, Expr)| row.int_add(-index).select(rest, expr);
    op.map(&shape, &(0..).zip(rows).fold(0.into(), pick))
}

/// A tensor of `shape` from the samples that are not special.
fn ordinary(op: Operation, samples: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let values = samples.try_data()?[..SAMPLES - SPECIAL.len().pow(3)].iter().cycle();
    let len = crate::tensor::element_count(op.name, shape)?;
    Tensor::from_vec(shape, values.copied().take(len).collect())
}

fn convolution(op: Operation, samples: &Tensor, groups: usize) -> Result<Tensor> {
    let input = ordinary(op, samples, &[1, 6, 6, 32])?;
    let kernel = ordinary(op, samples, &[3, 3, 32 / groups, 32])?;
    let bias = ordinary(op, samples, &[32])?;
    let epilogue = Epilogue::new().residual(&input).activation(Activation::Relu);
    conv(
        op,
        &input,
        &kernel,
        &ConvOptions::new().padding(1).groups(groups),
        GemmOptions::new(Some(&bias), &epilogue),
    )
}

/// The samples as `f64`, with all of the mantissa in use.
fn widened(samples: &Tensor) -> Result<TypedTensor<f64>> {
    let values = samples.try_data()?.iter().map(|&value| f64::from(value) / 3.0);
    TypedTensor::from_vec(samples.shape(), values.collect())
}

/// With one NaN for all, since a word alone does not show a NaN.
fn as_words(values: &TypedTensor<f64>) -> Result<Tensor> {
    let bits = values.try_data()?.iter().map(|value| value.canonical_bits() as u64);
    let words = bytemuck::pod_collect_to_vec(&bits.collect::<Vec<_>>());
    Tensor::from_vec([2 * values.len()], words)
}

fn f64_expressions(op: Operation, samples: &Tensor) -> Result<Tensor> {
    let samples = &widened(samples)?;
    let [a, b, c] = [0, 1, 2].map(|row| Expr::from(View::from(samples).narrowed(0, row, 1)));
    let mut rows = basic_expressions([&a, &b, &c]);
    let subnormal = &c * Literal::float(two_to(-1022) / 1024.0);
    rows.extend([a.exp(), subnormal.fma(&b, &subnormal) + &subnormal]);
    as_words(&side_by_side(op, rows)?)
}

fn f64_matmul(op: Operation, samples: &Tensor) -> Result<Tensor> {
    let matrix = &widened(&ordinary(op, samples, &[8, 300])?)?;
    as_words(&dot_general(op, matrix, matrix, &DotDimensions::new().contracting(1, 1), [false; 2])?)
}
