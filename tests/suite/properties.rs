//! Seeded property tests. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` run more, or other, cases.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use samebits::{Backend, BackwardOps, CpuBackend, Tensor, TensorOps};

use crate::compare::{Verdict, on_cpu, same_bits_in_bulk};
use crate::equivalences::{check_alone, check_unfolded};
use crate::parity;
use crate::sweeps::contractions::{general_dot, matmul, with_epilogue};
use crate::sweeps::windows::{Conv, pool};
use crate::table::{Case, Random};

pub fn config() -> ProptestConfig {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

pub fn holds(case: &Case, check: impl FnOnce(&Case) -> Verdict) -> Result<(), TestCaseError> {
    check(case).map_err(|why| TestCaseError::fail(format!("{case:?}: {why}")))
}

/// A row of any floats at all, NaNs and subnormals included.
fn any_row() -> impl Strategy<Value = Tensor> {
    prop::collection::vec(prop::num::f32::ANY, 1..70)
        .prop_map(|values| Tensor::from_vec([values.len()], values).unwrap())
}

/// Exact for the small whole numbers that it is given.
fn dot(a: &Tensor, b: &Tensor) -> f64 {
    assert_eq!(a.shape(), b.shape());
    a.data().iter().zip(b.data()).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

/// An operand of `dot_general` as a matrix for each batch entry, and its part of the result's shape.
fn matrices(case: &Case, side: usize) -> (Vec<Tensor>, Vec<usize>) {
    let operand = case.tensor(["lhs", "rhs"][side]);
    let [batch, summed] = ["batch", "contracting"].map(|name| {
        case.option::<Vec<[usize; 2]>>(name).iter().map(|pair| pair[side]).collect::<Vec<_>>()
    });
    let is_free = |axis: &usize| !batch.contains(axis) && !summed.contains(axis);
    let free: Vec<_> = (0..operand.rank()).filter(is_free).collect();
    let lengths =
        |axes: &[usize]| axes.iter().map(|&axis| operand.shape()[axis]).collect::<Vec<_>>();
    let [rows, columns] = if side == 0 { [&free, &summed] } else { [&summed, &free] };
    let permuted = CpuBackend.permute(operand, &[&batch[..], rows, columns].concat()).unwrap();
    let shape = [rows, columns].map(|axes| lengths(axes).iter().product::<usize>());
    let entries = permuted.data().chunks(shape[0] * shape[1]);
    let entries = entries.map(|values| Tensor::from_vec(shape, values.to_vec()).unwrap());
    let kept = if side == 0 { [lengths(&batch), lengths(&free)].concat() } else { lengths(&free) };
    (entries.collect(), kept)
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_matmul_matches_the_reference(m in 0..30usize, k in 0..600usize, n in 0..80usize, seed: u64) {
        holds(&matmul(&mut Random::new(seed), [m, k, n]), parity::check)?;
    }

    #[test]
    fn any_convolution_matches_the_reference_and_matmul(seed: u64) {
        let random = &mut Random::new(seed);
        let conv = Conv::draw(random);
        let case = conv.case(random).for_op("conv_fused");
        let case = with_epilogue(random, case, &conv.output_shape());
        holds(&case, parity::check)?;
        holds(&case, check_alone)?;
        holds(&case, |_| check_unfolded(&conv, random))?;
    }

    #[test]
    fn dot_general_is_permuting_and_matmul(seed: u64) {
        let case = general_dot(&mut Random::new(seed));
        let [(left, leading), (right, trailing)] = [0, 1].map(|side| matrices(&case, side));
        let products = left.iter().zip(&right).map(|(a, b)| CpuBackend.matmul_2d(a, b).unwrap());
        let values = products.flat_map(Tensor::into_vec).collect();
        let expected = Tensor::from_vec([leading, trailing].concat(), values).unwrap();
        holds(&case, |case| same_bits_in_bulk(case, &[expected.into()]))?;
    }

    /// The backends include 1, 2, 3 and 7 threads.
    #[test]
    fn a_scatter_takes_repeated_indices_in_order_on_any_number_of_threads(
        (count, rows, width) in (1..400usize, 1..20usize, 1..40usize),
        mode in 0..5usize,
        seed: u64,
    ) {
        let (name, update) = [
            ("replace", (|_, new| new) as fn(f32, f32) -> f32),
            ("add", |old, new| old + new),
            ("multiply", |old, new| old * new),
            ("min", f32::min),
            ("max", f32::max),
        ][mode];
        let random = &mut Random::new(seed);
        let (operand, indices) = (random.tensor(&[rows, width]), random.indices(&[count, 1], rows));
        let updates = random.uniform(&[count, width], 0.9..1.1);
        let mut expected = operand.clone();
        for (at, &new) in updates.data().iter().enumerate() {
            let place = indices.data()[at / width] as usize * width + at % width;
            expected.data_mut()[place] = update(expected.data()[place], new);
        }
        let case = Case::new("scatter").with("operand", operand).with("indices", indices);
        let case = case.with("updates", updates).set("mode", name).set("window_axes", [1]);
        let case = case.set("collapsed_axes", [0]).set("indexed_axes", [0]);
        holds(&case, |case| same_bits_in_bulk(case, &[expected.into()]))?;
    }

    #[test]
    fn any_pool_matches_the_reference(seed: u64) {
        let case = pool(&mut Random::new(seed));
        holds(&case, parity::check)?;
        holds(&case, check_alone)?;
    }

    #[test]
    fn any_floats_match_the_reference(row in any_row()) {
        let functions = ["exp", "log", "erf", "tanh_act", "sigmoid", "gelu_erf", "mish"];
        for op in functions.into_iter().chain(["sum_all", "softmax_last_dim"]) {
            holds(&Case::new(&format!("{op}/subnormal")).with("input", row.clone()), parity::check)?;
        }
    }

    #[test]
    fn activations_are_finite_wherever_their_input_is(row in any_row()) {
        for op in ["relu", "sigmoid", "tanh_act", "silu", "gelu", "gelu_erf", "mish"] {
            let output = on_cpu(&Case::new(op).with("input", row.clone()));
            for (x, y) in row.data().iter().zip(output[0].float().data()) {
                prop_assert!(!x.is_finite() || y.is_finite(), "{op}({x:e}) = {y}");
                prop_assert!(!x.is_nan() || y.is_nan(), "{op}(NaN) = {y}");
            }
        }
    }

    #[test]
    fn softmax_is_a_distribution(len in 1..3000usize, spread in 0.1..200.0f64, seed: u64) {
        let input = Random::new(seed).uniform(&[len], -spread..spread);
        let output = CpuBackend.softmax_last_dim(&input).unwrap();
        prop_assert!(output.data().iter().all(|&p| p == 0.0 || (p.is_normal() && p > 0.0)));
        let total: f64 = output.data().iter().map(|&p| f64::from(p)).sum();
        prop_assert!((total - 1.0).abs() < 1e-6, "the sum is {total}");
    }

    #[test]
    fn layout_changes_undo_each_other(shape in prop::collection::vec(1..9usize, 3..=5), seed: u64) {
        let input = Random::new(seed).tensor(&shape);
        let moved = CpuBackend.nchw_to_nhwc(&input).unwrap();
        prop_assert!(CpuBackend.nhwc_to_nchw(&moved).unwrap().same_bits(&input));
    }

    /// ⟨conv(x), dy⟩ = ⟨x, gradient(dy)⟩, on whole numbers so that nothing is rounded.
    #[test]
    fn the_input_gradient_is_the_adjoint_of_convolution(
        [kh, kw, sh, sw] in prop::array::uniform4(1..5usize),
        [extra_h, extra_w, inputs, outputs] in prop::array::uniform4(1..10usize),
        seed: u64,
    ) {
        let random = &mut Random::new(seed);
        let input = random.whole_numbers(&[2, kh + extra_h - 1, kw + extra_w - 1, inputs], 9);
        let kernel = random.whole_numbers(&[kh, kw, inputs, outputs], 9);
        let output = CpuBackend.conv2d_nhwc(&input, &kernel, None, sh, sw).unwrap();
        let upstream = random.whole_numbers(output.shape(), 9);
        let gradient = CpuBackend.conv2d_input_backward(&upstream, &kernel, input.shape(), sh, sw);
        prop_assert_eq!(dot(&output, &upstream), dot(&input, &gradient.unwrap()));
    }
}
