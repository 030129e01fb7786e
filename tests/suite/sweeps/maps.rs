//! Operations that make each output from one element of each input.

use super::{around, channel_counts, drawn, positive, with_gradient};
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
    "log1p",
    "expm1",
    "gelu_tanh",
    "relu6",
    "hardswish",
    "hardsigmoid",
    "softplus",
];

/// Around the vector widths, and the chunks that threads are given.
fn lengths() -> Vec<usize> {
    [around(&[1, 4, 8, 16, 32, 64, 512, 1024, 2048]), vec![40_003]].concat()
}

fn functions() -> impl Iterator<Item = Case> {
    let activations =
        ACTIVATIONS.iter().map(|&(name, _)| Case::new("activate").set("activation", name));
    let with_a_number = [("mul_scalar", "scalar"), ("leaky_relu", "slope"), ("elu", "alpha")]
        .map(|(op, option)| Case::new(op).set(option, 0.3));
    FUNCTIONS.iter().map(|op| Case::new(op)).chain(activations).chain(with_a_number)
}

pub fn unary(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for length in lengths() {
        let shape = &[length][..];
        for case in functions() {
            let input = match case.op.as_str() {
                "sqrt" | "log" | "log1p" => positive(random, shape),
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

/// Gradients of activations, random numbers and optimiser steps.
pub fn training(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for length in [around(&[1, 16, 1024]), vec![40_003]].concat() {
        let shape = &[length][..];
        for &(name, _) in ACTIVATIONS {
            let case = drawn(random, "activation_backward", &[("upstream", shape)]);
            cases
                .push(case.with("input", random.uniform(shape, -8.0..8.0)).set("activation", name));
        }
        let dropout = drawn(random, "dropout_backward", &[("upstream", shape)]).set("p", 0.3);
        let seeded = [
            dropout.set("training", true),
            Case::new("random_uniform").set("shape", shape).set("low", -0.7).set("high", 0.4),
            Case::new("random_normal").set("shape", shape).set("mean", 0.3).set("std", 1.7),
        ];
        cases.extend(seeded.map(|case| case.set("seed", random.bits())));

        let step = drawn(random, "sgd_step", &[("parameter", shape), ("gradient", shape)]);
        let step = step.set("learning_rate", 0.03).set("weight_decay", random.pick(&[0.0, 0.1]));
        let sgd = step.clone().with("velocity", random.tensor(shape)).set("momentum", 0.9);
        cases.push(sgd.set("nesterov", random.coin()));
        let adamw = step.for_op("adamw_step").set("step", random.size(1..=50));
        let adamw = adamw.with("first_moment", random.tensor(shape));
        cases.push(adamw.with("second_moment", positive(random, shape)));
    }
    for channels in channel_counts() {
        let shape = [random.size(1..=3), random.pick(&[5, 1025]), channels];
        let slope = if random.coin() { vec![channels] } else { broadcastable(random, &shape) };
        let case = drawn(random, "prelu", &[("input", &shape), ("slope", &slope)]);
        cases.extend(with_gradient(random, case));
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
pub fn broadcastable(random: &mut Random, full: &[usize]) -> Vec<usize> {
    let dropped = if random.coin() { 0 } else { random.size(0..=full.len()) };
    full[dropped..].iter().map(|&size| random.pick(&[1, size, size])).collect()
}

/// The shape that two operands broadcast to.
pub fn broadcast(lhs: &[usize], rhs: &[usize]) -> Vec<usize> {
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
