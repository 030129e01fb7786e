//! Multi-head attention: edge cases, other routes to the same bits, and refusals.

mod definition;
#[cfg(target_os = "linux")]
mod memory;

use samebits::{AttentionOptions, Backend, BackwardOps, CpuBackend, MaskTensor, Tensor};

use crate::backends;
use crate::compare::{check_each, on_cpu, ones, same_bits, same_bits_everywhere};
use crate::edge_cases::{INF, filled, gives, vector};
use crate::equivalences::cases_of;
use crate::errors::{refused, set, shaped};
use crate::golden;
use crate::sweeps::drawn;
use crate::table::{Case, Random, Value};

/// One head of one image, with one value at each place.
fn head(values: &[f32]) -> Tensor {
    vector(values).reshape([1, 1, values.len(), 1]).unwrap()
}

fn with_equal_scores(queries: usize, values: &[f32]) -> Case {
    let case = Case::new("attention").with("query", ones(&[1, 1, queries, 2]));
    case.with("key", ones(&[1, 1, values.len(), 2])).with("value", head(values))
}

fn mask(shape: &[usize], attends: impl Fn(usize) -> bool) -> MaskTensor {
    MaskTensor::from_vec(shape, (0..shape.iter().product()).map(attends).collect()).unwrap()
}

#[test]
fn the_causal_forms_align_with_the_first_and_the_last_key() {
    let case = with_equal_scores(1, &[1.0, 2.0, 3.0]);
    gives(case.clone().set("causal", "top_left"), [head(&[1.0])]);
    gives(case.set("causal", "bottom_right"), [head(&[2.0])]);
}

#[test]
fn a_wholly_masked_row_gives_zeros_and_takes_no_part_in_the_gradients() {
    let shapes: [(&str, &[usize]); 4] = [
        ("query", &[1, 2, 3, 4]),
        ("key", &[1, 2, 5, 4]),
        ("value", &[1, 2, 5, 6]),
        ("upstream", &[1, 2, 3, 6]),
    ];
    let plain = drawn(&mut Random::new(0), "attention_with_logsumexp", &shapes);
    let hidden = [
        plain.clone().with("mask", mask(&[3, 5], |_| false)),
        plain.clone().with("bias", filled(&[5], -INF)),
        plain.with("mask", mask(&[], |_| false)).set("soft_cap", 2.0),
    ];
    for case in hidden {
        gives(case.clone(), [filled(&[1, 2, 3, 6], 0.0), filled(&[1, 2, 3], -INF)]);
        let zeros = shapes[..3].iter().map(|(_, shape)| filled(shape, 0.0));
        gives(case.for_op("attention_backward"), zeros);
    }
}

#[test]
fn the_one_key_after_300_masked_ones_gets_all_the_weight() {
    let values: Vec<_> = (0..=300).map(|key| key as f32).collect();
    let case = with_equal_scores(1, &values).with("mask", mask(&[301], |key| key == 300));
    gives(case.clone(), [head(&[300.0])]);
    let mut to_the_last = [0.0; 301];
    to_the_last[300] = 7.0;
    gives(
        case.for_op("attention_backward").with("upstream", head(&[7.0])),
        [filled(&[1, 1, 1, 2], 0.0), filled(&[1, 1, 301, 2], 0.0), head(&to_the_last)],
    );
}

#[test]
fn a_causal_group_of_queries_skips_only_the_keys_that_none_of_them_sees() {
    // A weight of zero on an infinite value gives NaN, unless the product is skipped.
    check_each([(255, 0), (256, 256)], |&(infinite, untouched)| {
        let mut values = [1.0; 300];
        values[infinite] = INF;
        let case = with_equal_scores(300, &values).set("causal", "top_left");
        backends::check_all(&case, |found| {
            let finite = found.unwrap()[0].numbers().iter().filter(|x| x.is_finite()).count();
            (finite == untouched).then_some(()).ok_or(format!("{finite} outputs are finite"))
        })
    });
}

#[test]
fn the_rank_2_form_is_one_head_of_one_image() {
    let as_head = |value: &Value| value.rearranged(&[&[1, 1], value.shape()].concat(), |i| i);
    check_each(cases_of(&["flash_attention"]), |case| {
        let mut general = Case::new("attention");
        for (name, input) in &case.inputs {
            general = general.with(if name == "mask" { "bias" } else { name }, as_head(input));
        }
        same_bits(Ok(on_cpu(&general)), &[as_head(&on_cpu(case)[0])])
    });
}

#[test]
fn asking_for_the_log_sum_exp_leaves_the_output_as_it_is() {
    check_each(cases_of(&["attention_with_logsumexp"]), |case| {
        same_bits(Ok(on_cpu(&case.clone().for_op("attention"))), &on_cpu(case)[..1])
    });
}

#[test]
fn a_shared_head_gives_the_bits_of_its_copies() {
    check_each(["attention/biased", "attention/everything"].map(golden::case), |case| {
        let heads = case.input("query").shape()[1];
        let mut copied = case.clone();
        for name in ["key", "value"] {
            let &[images, shared, keys, width] = case.input(name).shape() else { unreachable!() };
            let len = keys * width;
            let source = |i| i / len / (heads / shared) * len + i % len;
            let copies = case.input(name).rearranged(&[images, heads, keys, width], source);
            copied = copied.with(name, copies);
        }
        same_bits_everywhere(&copied, &on_cpu(case))
    });
}

#[test]
fn saved_results_of_other_shapes() {
    let name = "attention_backward_from_output/everything";
    refused([
        (shaped(name, "output", &[2, 6, 4, 3]), ["output", "[2, 6, 4, 2]", "[2, 6, 4, 3]"]),
        (shaped(name, "logsumexp", &[2, 6, 4, 1]), ["logsumexp", "[2, 6, 4]", "[2, 6, 4, 1]"]),
    ]);
}

#[test]
fn bad_arguments() {
    for op in [
        "attention",
        "attention_with_logsumexp",
        "attention_backward",
        "attention_backward_from_output",
    ] {
        let name = &format!("{op}/everything");
        let misfit = mask(&[5, 4], |_| true);
        refused([
            (shaped(name, "query", &[6, 4, 3]), ["query", "", "[6, 4, 3]"]),
            (shaped(name, "key", &[2, 2, 5, 7]), ["key", "3", "7"]),
            (shaped(name, "key", &[7, 2, 5, 3]), ["key", "2", "7"]),
            (
                shaped(name, "key", &[2, 4, 5, 3]).with("value", ones(&[2, 4, 5, 2])),
                ["key", "6", "4"],
            ),
            (shaped(name, "value", &[2, 2, 7, 2]), ["value", "5", "7"]),
            (shaped(name, "value", &[2, 3, 5, 2]), ["value", "2", "3"]),
            (shaped(name, "bias", &[2, 2, 4, 5]), ["bias", "[2, 6, 4, 5]", "[2, 2, 4, 5]"]),
            (golden::case(name).with("mask", misfit), ["mask", "[2, 6, 4, 5]", "[5, 4]"]),
            (set(name, "scale", 1e39), ["scale", "", "inf"]),
            (set(name, "soft_cap", 0.0), ["soft_cap", "", "0"]),
            (set(name, "soft_cap", -1.5), ["soft_cap", "", "-1.5"]),
        ]);
    }
}

#[test]
fn an_empty_result_takes_no_work_however_long_its_other_axes() {
    for (query, key) in
        [([1 << 55, 1, 0, 1], [1 << 55, 1, 0, 1]), ([1, 1, 1 << 30, 0], [1, 1, 1 << 16, 0])]
    {
        let [query, key] = [query, key].map(|shape| Tensor::zeros(shape).unwrap());
        let options = &AttentionOptions::new();
        let output = CpuBackend.attention(&query, &key, &key, options).unwrap();
        assert_eq!(output.shape(), query.shape());
        let gradients =
            CpuBackend.attention_backward(&output, &query, &key, &key, options).unwrap();
        assert_eq!(gradients.key.shape(), key.shape());
    }
}

#[test]
fn a_query_with_no_softmax_gets_the_fallback() {
    use samebits::{AttentionOptions, Backend, CpuBackend, Tensor};
    let ones = |tokens| Tensor::ones([1, 1, tokens, 1]).unwrap();
    let bias =
        Tensor::from_vec([4, 1], vec![0.0, f32::NEG_INFINITY, f32::INFINITY, f32::NAN]).unwrap();
    let fallback = Tensor::scalar(7.0);
    let options = AttentionOptions::new().bias(&bias).fallback(&fallback);
    assert_eq!(
        CpuBackend.attention(&ones(4), &ones(2), &ones(2), &options).unwrap().data(),
        [1.0, 7.0, 7.0, 7.0]
    );
}
