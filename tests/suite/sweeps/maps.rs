//! Operations that make each output from one element of each input.

use super::{around, channel_counts, drawn, positive};
use crate::table::{ACTIVATIONS, Case, Random};

const FUNCTIONS: &[&str] = &[
    "neg",
    "sqrt",
    "reciprocal",
    "exp",
    "log",
    "erf",
    "relu",
    "sigmoid",
    "tanh_act",
    "gelu",
    "gelu_erf",
    "silu",
    "mish",
];

/// Around the vector widths, and the chunks that threads are given.
fn lengths() -> Vec<usize> {
    [around(&[1, 4, 8, 16, 32, 64, 512, 1024, 2048]), vec![40_003]].concat()
}

fn functions() -> impl Iterator<Item = Case> {
    let activations =
        ACTIVATIONS.iter().map(|&(name, _)| Case::new("activate").set("activation", name));
    let scale = Case::new("mul_scalar").set("scalar", 0.3);
    FUNCTIONS.iter().map(|op| Case::new(op)).chain(activations).chain([scale])
}

pub fn unary(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for length in lengths() {
        let shape = &[length][..];
        for case in functions() {
            let input = match case.op.as_str() {
                "sqrt" | "log" => positive(random, shape),
                _ => random.uniform(shape, -9.0..9.0),
            };
            cases.push(case.with("input", input));
        }
        cases.push(drawn(random, "relu_backward", &[("upstream", shape), ("input", shape)]));
        for op in ["sigmoid_backward", "tanh_backward", "exp_backward"] {
            cases.push(drawn(random, op, &[("upstream", shape), ("output", shape)]));
        }
        cases.push(
            drawn(random, "reduce_sum_backward", &[("upstream", &[])]).set("original_shape", shape),
        );
        let dropout = drawn(random, "dropout", &[("input", shape)]).set("training", true);
        cases.push(dropout.set("p", random.pick(&[0.1, 0.5, 0.9])).set("seed", random.bits()));
    }
    cases
}

/// Functions and arithmetic over every exponent, and over the range where exp underflows.
pub fn any_bits(random: &mut Random) -> Vec<Case> {
    let mut bits = || random.tensor_of(&[4099], |random| f32::from_bits(random.bits() as u32));
    let mut cases: Vec<_> = functions().map(|case| case.with("input", bits())).collect();
    cases.extend(
        ["add", "sub", "mul", "div"]
            .map(|op| Case::new(op).with("lhs", bits()).with("rhs", bits())),
    );
    cases
        .extend(functions().map(|case| case.with("input", random.uniform(&[4099], -110.0..110.0))));
    cases
}

/// An operand that broadcasts to `full`: some axes at 1, and perhaps the first ones left out.
fn broadcastable(random: &mut Random, full: &[usize]) -> Vec<usize> {
    let dropped = if random.coin() { 0 } else { random.size(0..=full.len()) };
    full[dropped..].iter().map(|&size| random.pick(&[1, size, size])).collect()
}

/// The shape that two operands broadcast to.
fn broadcast(lhs: &[usize], rhs: &[usize]) -> Vec<usize> {
    let from_end = |shape: &[usize], axis| shape.iter().rev().nth(axis).copied().unwrap_or(1);
    let size =
        |axis| if from_end(lhs, axis) == 1 { from_end(rhs, axis) } else { from_end(lhs, axis) };
    (0..lhs.len().max(rhs.len())).rev().map(size).collect()
}

pub fn binary(random: &mut Random) -> Vec<Case> {
    let mut shapes: Vec<[Vec<usize>; 2]> = Vec::new();
    for length in lengths() {
        shapes.push([vec![length], vec![length]]);
        shapes.push([vec![3, length], random.pick(&[vec![length], vec![3, 1]])]);
        shapes.push([random.pick(&[vec![], vec![3], vec![length, 1]]), vec![length, 3]]);
    }
    for _ in 0..60 {
        let mut full: Vec<_> = (0..random.size(0..=6)).map(|_| random.size(1..=4)).collect();
        full.push(random.pick(&channel_counts()));
        shapes.push([broadcastable(random, &full), broadcastable(random, &full)]);
    }
    let mut cases = Vec::new();
    for [lhs, rhs] in &shapes {
        for op in ["add", "sub", "mul", "div"] {
            cases.push(drawn(random, op, &[("lhs", lhs), ("rhs", rhs)]));
        }
        for op in ["add_backward", "sub_backward", "mul_backward"] {
            cases.push(drawn(
                random,
                op,
                &[("upstream", &broadcast(lhs, rhs)), ("lhs", lhs), ("rhs", rhs)],
            ));
        }
    }
    cases
}

pub fn moves(random: &mut Random) -> Vec<Case> {
    let sizes = [channel_counts(), around(&[256])].concat();
    let mut cases = Vec::new();
    for &size in &sizes {
        let other = random.pick(&sizes);
        for shape in [[size, other], [other, size], [size, size]] {
            cases.push(drawn(random, "transpose_2d", &[("input", &shape)]));
        }
        let spatial: Vec<_> = (0..random.size(1..=3)).map(|_| random.size(1..=9)).collect();
        let outer = [random.size(1..=3)];
        let first = [&outer[..], &[size], &spatial].concat();
        let last = [&outer[..], &spatial, &[size]].concat();
        cases.push(drawn(random, "nchw_to_nhwc", &[("input", &first)]));
        cases.push(drawn(random, "nhwc_to_nchw", &[("input", &last)]));
        cases.push(drawn(random, "kernel_from_pytorch", &[("weight", &first)]));
        let lookup = drawn(random, "embedding_lookup", &[("weight", &[other, size])]);
        cases.push(lookup.with("indices", random.whole_numbers(&spatial, other)));
    }
    cases
}
