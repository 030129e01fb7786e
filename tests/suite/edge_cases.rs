//! Small inputs on which other libraries went wrong, with the right answers. Refusals of bad
//! arguments are in `errors`.

mod convs;
mod detection;
mod pools;
mod sampling;

use std::collections::HashSet;

use samebits::{KernelError, Tensor};

use crate::backends::{self, Named};
use crate::compare::{Tolerance, check_each, close, on_cpu, ones, same_bits_everywhere, tensor};
use crate::equivalences::{batched_inputs, rebatched};
use crate::golden;
use crate::table::{Case, Random, Value};

pub const INF: f32 = f32::INFINITY;
pub const NAN: f32 = f32::NAN;

#[track_caller]
pub fn gives(case: Case, expected: impl IntoIterator<Item = Tensor>) {
    let expected: Vec<_> = expected.into_iter().map(Value::from).collect();
    check_each([case], |case| same_bits_everywhere(case, &expected));
}

/// To the six digits that the expected values are written with.
#[track_caller]
pub fn gives_about(case: Case, expected: Tensor) {
    let (expected, tolerance) = ([expected.into()], Tolerance { relative: 2e-6, of_largest: 0.0 });
    check_each([case], |case| {
        backends::check_all(case, |found| close(found, &expected, tolerance))
    });
}

pub fn on(op: &str, input: Tensor) -> Case {
    Case::new(op).with("input", input)
}

pub fn vector(values: &[f32]) -> Tensor {
    tensor(&[values.len()], values)
}

/// One channel along one spatial axis.
pub fn line(values: &[f32]) -> Tensor {
    tensor(&[1, values.len(), 1], values)
}

pub fn filled(shape: &[usize], value: f32) -> Tensor {
    Tensor::filled(shape, value).unwrap()
}

#[test]
fn an_empty_batch_gives_an_empty_result() {
    let emptied = |value: &Value| value.rearranged(&[&[0], &value.shape()[1..]].concat(), |i| i);
    let cases = golden::cases().filter(|case| !batched_inputs(case).is_empty());
    check_each(cases, |case| {
        let expected: Vec<_> = on_cpu(case).iter().map(emptied).collect();
        same_bits_everywhere(&rebatched(case, 0, emptied), &expected)
    });
}

#[test]
fn gradients_of_broadcast_operands_have_the_operands_shapes() {
    let case = Case::new("add_backward").with("upstream", ones(&[2, 3]));
    let case = case.with("lhs", ones(&[2, 1])).with("rhs", ones(&[1, 3]));
    gives(case, [filled(&[2, 1], 3.0), filled(&[1, 3], 2.0)]);
}

#[test]
fn an_empty_axis_broadcasts_against_one() {
    for op in ["add", "sub", "mul", "div"] {
        gives(Case::new(op).with("lhs", ones(&[0])).with("rhs", ones(&[1])), [ones(&[0])]);
        gives(Case::new(op).with("lhs", ones(&[1])).with("rhs", ones(&[0])), [ones(&[0])]);
    }
    let case = Case::new("mul_backward").with("upstream", ones(&[0]));
    gives(case.with("lhs", ones(&[0])).with("rhs", ones(&[1])), [ones(&[0]), vector(&[0.0])]);
}

#[test]
fn layer_norm_survives_a_large_mean() {
    let norm = on("layer_norm_last_dim", vector(&[40000.0, 40001.0, 40002.0, 40003.0]));
    let norm = norm.with("gamma", ones(&[4])).with("beta", filled(&[4], 0.0)).set("epsilon", 1e-5);
    gives_about(norm, vector(&[-1.341635, -0.447212, 0.447212, 1.341635]));
}

#[test]
fn activations_are_right_far_from_zero() {
    gives(on("tanh_act", vector(&[45.0, 1000.0, -1000.0])), [vector(&[1.0, 1.0, -1.0])]);
    gives(on("gelu_erf", vector(&[11.0, -14.0])), [vector(&[11.0, -0.0])]);
    gives_about(on("gelu_erf", vector(&[-3.0])), vector(&[-0.00404969]));
    gives_about(on("mish", vector(&[-20.0])), vector(&[-4.12231e-8]));
}

#[test]
fn softmax_finds_the_one_finite_value() {
    for place in [0, 54_321, 100_000] {
        let row = |background, value| {
            let mut row = filled(&[100_001], background);
            row.data_mut()[place] = value;
            row
        };
        gives(on("softmax_last_dim", row(-INF, 10.0)), [row(0.0, 1.0)]);
        gives(on("log_softmax_last_dim", row(-INF, 10.0)), [row(-INF, 0.0)]);
        gives(on("logsumexp_last_dim", row(-INF, 10.0)), [vector(&[10.0])]);
    }
}

#[test]
fn softmax_of_minus_infinity_alone_is_nan() {
    gives(on("softmax_last_dim", filled(&[5], -INF)), [filled(&[5], NAN)]);
    gives(on("logsumexp_last_dim", filled(&[5], -INF)), [vector(&[-INF])]);
}

#[test]
fn attention_copes_with_masked_keys() {
    let random = &mut Random::new(0);
    let value = random.tensor(&[301, 3]);
    // The first query sees no key, and the second only the last.
    let mut mask = filled(&[2, 301], -INF);
    mask.data_mut()[2 * 301 - 1] = 0.0;
    let expected = tensor(&[2, 3], &[&[0.0; 3], &value.data()[900..]].concat());
    for op in ["scaled_dot_product_attention", "flash_attention"] {
        let case = Case::new(op)
            .with("query", random.tensor(&[2, 4]))
            .with("key", random.tensor(&[301, 4]));
        gives(case.with("value", value.clone()).with("mask", mask.clone()), [expected.clone()]);
    }
}

#[test]
fn dropout_draws_a_fair_and_fresh_mask_for_each_seed() {
    let input = ones(&[64]);
    for Named { name, backend, .. } in backends::all() {
        let masks: Vec<_> =
            (0..1000).map(|seed| backend.dropout(&input, 0.5, seed, true).unwrap()).collect();
        let first_kept = masks.iter().filter(|mask| mask.data()[0] == 2.0).count();
        // Three standard deviations.
        assert!((453..=547).contains(&first_kept), "on {name}: kept {first_kept} times");
        assert_eq!(
            masks.iter().map(Tensor::digest).collect::<HashSet<_>>().len(),
            1000,
            "on {name}"
        );
    }
}

#[test]
fn a_long_contraction_loses_no_product() {
    let case =
        Case::new("matmul_2d").with("lhs", ones(&[2, 70_000])).with("rhs", ones(&[70_000, 3]));
    gives(case, [filled(&[2, 3], 70_000.0)]);
}

#[test]
fn the_sum_of_forty_million_values_is_right_to_a_millionth() {
    let input = Random::new(0).uniform(&[40_000_000], 0.0..1.0);
    let exact: f64 = input.data().iter().map(|&x| f64::from(x)).sum();
    let error = (f64::from(input.sum()) - exact).abs() / exact;
    assert!(error < 1e-6, "off by {error:e}");
}

/// Without hardware FMA, some implementations of `mul_add` round this twice.
#[test]
fn a_subnormal_multiply_add_rounds_once() {
    let [a, b, c, result] =
        [0x9700_0800, 0x1cff_f001, 0x0001_0002, 0x0001_0001].map(f32::from_bits);
    let case = Case::new("matmul_2d/subnormal").with("lhs", tensor(&[1, 2], &[c, a]));
    gives(case.with("rhs", tensor(&[2, 1], &[1.0, b])), [filled(&[1, 1], result)]);
}

#[test]
fn a_tensor_too_large_for_memory_is_an_error() {
    let too_large =
        |error| matches!(error, KernelError::TooLarge { .. } | KernelError::OutOfMemory { .. });
    // The first overflows an address. The second does not, but no machine has 2⁶⁰ bytes.
    for side in [1 << 32, 1 << 29] {
        for made in
            [Tensor::zeros([side; 2]), Tensor::ones([side; 2]), Tensor::filled([side; 2], 2.0)]
        {
            assert!(made.is_err_and(too_large));
        }
        assert!(Tensor::from_vec([side; 2], Vec::new()).is_err());
        assert!(ones(&[0]).reshape([side; 2]).is_err());
        let results = [
            Case::new("matmul_2d").with("lhs", ones(&[side, 0])).with("rhs", ones(&[0, side])),
            Case::new("reduce_sum_backward")
                .with("upstream", ones(&[]))
                .set("original_shape", [side; 2]),
        ];
        check_each(results, |case| {
            backends::check_all(case, |found| {
                found.is_err_and(too_large).then_some(()).ok_or("not refused".into())
            })
        });
    }
}

#[test]
fn an_infinite_upstream_above_zero_does_not_reach_prelu_s_slope() {
    let case = on("prelu_backward", vector(&[1.0, -1.0])).with("slope", vector(&[0.5]));
    gives(case.with("upstream", vector(&[INF, 1.0])), [vector(&[INF, 0.5]), vector(&[-1.0])]);
}
