//! Small computations that go wrong where a shader compiler takes liberties with floats.

use super::activation::Activation;
use super::conv::{ConvOptions, conv};
use super::epilogue::{Epilogue, GemmOptions};
use super::{Expr, Operation, View, random, softmax};
use crate::error::Result;
use crate::plan::Op;
use crate::tensor::Tensor;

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
            softmax::over_last_axis(op, &ordinary(op, samples, &[8, 300])?, softmax::softmax)
        },
    },
];

const SAMPLES: usize = 4096;
const SPECIAL: [f32; 8] =
    [0.0, -0.0, 1.0, -1.999_999_9, 1e15, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];

/// Three rows of seeded numbers, which end with every combination of the special ones.
pub fn samples(op: Operation) -> Result<Tensor> {
    let shape = [3, SAMPLES];
    let mut samples: Tensor =
        op.map(&shape, &((random::draw(op, Op::Uniform, ("samples", &shape), 1)? - 0.5) * 7.3))?;
    for (row, values) in samples.try_data_mut()?.chunks_mut(SAMPLES).enumerate() {
        for (index, value) in values.iter_mut().rev().take(SPECIAL.len().pow(3)).enumerate() {
            *value = SPECIAL[index / SPECIAL.len().pow(row as u32) % SPECIAL.len()];
        }
    }
    Ok(samples)
}

fn expressions(op: Operation, samples: &Tensor) -> Result<Tensor> {
    let [a, b, c] = [0, 1, 2].map(|row| Expr::from(View::from(samples).narrowed(0, row, 1)));
    // No two expressions share a product: a product with two uses would keep a compiler from fusing
    // it.
    let rows = [
        a.fma(&b, &c),
        &b * &c + &a,
        (&a + &b) - &a,
        &c * &a + &c * &c,
        &a * 1.1 * 1.3,
        (&b * 1.1).fma(1.3, &c),
        b.fma(&a, 0.0),
        &a / &b,
        a.sqrt(),
        a.equal(&a),
        Expr::apply(Op::Maximum, [a.clone(), b.clone()]),
        a.to_float(),
        Expr::apply(Op::GeluErf, [a.clone()]),
    ];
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
