//! Small computations that go wrong where a shader compiler takes liberties with floats.

use super::activation::Activation;
use super::attention::{AttentionOptions, attention};
use super::conv::{ConvAlgorithm, ConvOptions, Geometry, conv};
use super::dot::{DotDimensions, dot_general};
use super::epilogue::{Epilogue, GemmOptions};
use super::quantized::matmul;
use super::{Expr, Operation, View, random, softmax};
use crate::error::Result;
use crate::plan::{
    ByteContraction, CodeSum, Dequantizer, Literal, Op, Plan, Quantizer, Recoding, Requantization,
    two_to,
};
use crate::tensor::{
    ByteTensor, Element, QuantParams, QuantType, QuantizedTensor, Stored, Tensor, TypedTensor,
};

/// A computation whose result has a row for each of its names.
#[derive(Clone, Copy)]
pub struct Probe {
    pub names: &'static [&'static str],
    pub run: fn(Operation, &Tensor) -> Result<Tensor>,
}

pub const EXPRESSIONS: Probe = Probe {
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
};
/// For emulated mode, which must keep them.
pub const SUBNORMALS: Probe = Probe { names: &["arithmetic on subnormals"], run: subnormals };

// Real kernels too, because what a compiler fuses depends on what surrounds it.
pub const CONVOLUTION: Probe = Probe {
    names: &["convolution"],
    run: |op, samples| convolution(op, samples, &ConvOptions::new()),
};
pub const DEPTHWISE: Probe = Probe {
    names: &["depthwise convolution"],
    run: |op, samples| convolution(op, samples, &ConvOptions::new().groups(32)),
};
pub const WINOGRAD: Probe = Probe {
    names: &["Winograd convolution"],
    run: |op, samples| {
        convolution(op, samples, &ConvOptions::new().algorithm(ConvAlgorithm::Winograd))
    },
};
/// Its rows have two chunks, which are folded within subgroups and then across them.
pub const SOFTMAX: Probe = Probe {
    names: &["softmax"],
    run: |op, samples| {
        softmax::over_last_axis(op, &ordinary(op, samples, &[3, 1100])?, softmax::Form::Softmax)
    },
};
pub const ATTENTION: Probe = Probe {
    names: &["attention"],
    run: |op, samples| {
        let [query, key] = [70, 260].map(|rows| ordinary(op, samples, &[1, 1, rows, 20]));
        let (query, key) = (&query?, &key?);
        attention(op, [query, key, key], &AttentionOptions::new().scale(0.1))
    },
};
pub const CODES: Probe =
    Probe { names: &["convolution of codes"], run: |op, samples| of_codes(op, samples, 1) };
pub const DEPTHWISE_CODES: Probe = Probe {
    names: &["depthwise convolution of codes"],
    run: |op, samples| of_codes(op, samples, 32),
};
/// For units that sum integers as floats.
pub const LARGEST_SUMS: Probe = Probe { names: &["largest sum of codes"], run: largest_sums };

/// For an adapter's `f64`, which must keep subnormals too. A result holds each value as two words.
pub const F64_PROBES: [Probe; 2] = [
    Probe { names: &["`f64` arithmetic"], run: f64_expressions },
    Probe { names: &["`f64` matmul"], run: f64_matmul },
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

fn convolution(op: Operation, samples: &Tensor, options: &ConvOptions) -> Result<Tensor> {
    let input = ordinary(op, samples, &[1, 16, 16, 32])?;
    let kernel = ordinary(op, samples, &[3, 3, 32 / options.groups, 32])?;
    let bias = ordinary(op, samples, &[32])?;
    let epilogue = Epilogue::new().residual(&input).activation(Activation::Relu);
    conv(op, &input, &kernel, &options.clone().padding(1), GemmOptions::new(Some(&bias), &epilogue))
}

fn subnormals(op: Operation, samples: &Tensor) -> Result<Tensor> {
    let [a, b, c] = [0, 1, 2].map(|row| Expr::from(View::from(samples).narrowed(0, row, 1)));
    let tiny = &a * f32::MIN_POSITIVE;
    op.map(&[1, SAMPLES], &((tiny.fma(&b, &tiny) + &tiny) / &c))
}

/// A layer with a residual, from bytes to bytes. The bytes are those of the samples.
fn of_codes(op: Operation, samples: &Tensor, groups: usize) -> Result<Tensor> {
    let (shape, kernel_shape) = ([1, 6, 6, 32], [3, 3, 32 / groups, 32]);
    let geometry =
        Geometry::new(op, &shape, &kernel_shape, &ConvOptions::new().padding(1).groups(groups))?;
    let quantizer = Quantizer { scale: 0.37, zero_point: 120, least: 3, most: 250 };
    let terms =
        [(0.3, 120), (0.11, 7)].map(|(scale, zero_point)| Dequantizer { scale, zero_point });
    let per_channel = [7, (1e-4 * (groups as f32).sqrt()).to_bits(), 0.3_f32.to_bits()];
    let epilogue = Requantization {
        per_channel: per_channel.map(|bits| [bits; 32]).as_flattened().into(),
        quantizer,
        recoding: Recoding { sum: Some(CodeSum { terms, quantizer }), table: None },
    };
    let codes: ByteTensor = op.run(&shape, &[Some(samples.storage()); 3], |len| {
        Ok(Plan::ByteContraction(ByteContraction {
            gemms: vec![geometry.forward(&geometry.kernel())],
            zero_point: 99,
            len,
            channels: 32,
            rhs_is_weights: false,
            epilogue: Some(epilogue),
        }))
    })?;
    Tensor::from_vec(shape, codes.try_data()?.iter().map(|&code| code.into()).collect())
}

/// Sums of products near ±255 × 128, in which a lost last bit shows. Each is given as its two halves.
fn largest_sums(op: Operation, _: &Tensor) -> Result<Tensor> {
    const DEPTH: usize = 1100;
    let matrix = |shape: [usize; 2], code_type, byte: fn(usize, usize) -> u8| {
        let bytes: Vec<_> =
            (0..shape[0] * shape[1]).map(|at| byte(at / shape[1], at % shape[1])).collect();
        QuantizedTensor::from_bytes(shape, &bytes, &QuantParams::per_tensor(code_type, 1.0, 0)?)
    };
    let lhs = matrix([DEPTH / 25, DEPTH], QuantType::U8, |row, k| 255 - u8::from(k % 7 < row % 8))?;
    let rhs = matrix([DEPTH, 8], QuantType::I8, |k, column| {
        [127, 128, 129, 127 + (k % 3) as u8][column % 4]
    })?;
    let sums = matmul::exact(op, &lhs, &rhs)?;
    let halves =
        sums.try_data()?.iter().flat_map(|&sum| [(sum >> 16) as f32, (sum & 0xffff) as f32]);
    Tensor::from_vec([2 * sums.len()], halves.collect())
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
