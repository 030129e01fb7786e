//! The losses: edge cases and refusals.

use std::f32::consts::LN_2;

use crate::backends::{self, Named};
use crate::compare::{check_each, on_cpu, ones, same_bits, same_bits_in_bulk, tensor};
use crate::edge_cases::{INF, NAN, filled, gives, gives_about, vector};
use crate::errors::{Blame, check_error, refused, set, shaped};
use crate::golden;
use crate::indexing::indices;
use crate::pipelines::Recorded;
use crate::sweeps::losses::with_tensor_lengths;
use crate::table::Case;

/// One item, and two classes that are equally likely at every step.
fn coin_tosses(steps: usize, target: &[i32]) -> Case {
    Case::new("ctc_loss")
        .with("log_probs", filled(&[steps, 1, 2], -LN_2))
        .with("targets", indices(&[1, target.len()], target))
        .set("input_lengths", [steps])
        .set("target_lengths", [target.len()])
        .set("reduction", "none")
}

#[test]
fn ctc_needs_a_blank_between_equal_labels() {
    gives(coin_tosses(2, &[1, 1]), [vector(&[INF])]);
    gives_about(coin_tosses(3, &[1, 1]), vector(&[3.0 * LN_2]));
}

#[test]
fn an_empty_ctc_target_is_all_blanks() {
    gives_about(coin_tosses(3, &[]), vector(&[3.0 * LN_2]));
    // The mean divides by the target's length, or by 1.
    gives_about(coin_tosses(3, &[]).set("reduction", "mean"), filled(&[], 3.0 * LN_2));
}

#[test]
fn ctc_counts_every_alignment_of_a_long_input() {
    // One label in 300 steps is a run with any start and any end. Each has a probability of 2⁻³⁰⁰.
    let loss = 300.0 * 2_f64.ln() - (300.0 * 301.0 / 2.0_f64).ln();
    gives_about(coin_tosses(300, &[1]), vector(&[loss as f32]));
}

fn cross_entropy(logits: &[f32], target: i32) -> Case {
    let case = Case::new("cross_entropy").with("logits", tensor(&[1, logits.len()], logits));
    case.with("targets", indices(&[1], &[target])).with("upstream", ones(&[]))
}

#[test]
fn cross_entropy_copes_with_huge_and_impossible_logits() {
    let case = cross_entropy(&[1000.0, -INF, -1000.0], 2);
    gives(case.clone(), [filled(&[], 2000.0)]);
    gives(case.for_op("cross_entropy_backward"), [tensor(&[1, 3], &[1.0, 0.0, -1.0])]);
    gives(cross_entropy(&[1000.0, -INF, -1000.0], 1), [filled(&[], INF)]);
}

#[test]
fn the_mean_loss_of_nothing_is_nan_and_its_sum_is_zero() {
    let classified = Case::new("cross_entropy").with("logits", ones(&[0, 3]));
    let squared = Case::new("mse_loss").with("input", ones(&[0, 3])).with("target", ones(&[0, 3]));
    for case in [classified.with("targets", indices(&[0], &[])), squared] {
        gives(case.clone().set("reduction", "sum"), [filled(&[], 0.0)]);
        gives(case, [filled(&[], NAN)]);
    }
}

#[test]
fn bad_cross_entropies() {
    // Unlike PyTorch, we ignore no target unless asked to.
    refused([(cross_entropy(&[0.0; 3], -100), ["targets", "3", "-100"])]);
    for name in ["cross_entropy/everything_mean", "cross_entropy_backward/everything_mean"] {
        let targets = |shape, last| {
            golden::case(name).with("targets", indices(shape, &[0, 1, 2, 3, 4, last]))
        };
        refused([
            (targets(&[2, 3], 5), ["targets", "5", "5"]),
            (targets(&[2, 3], -1), ["targets", "5", "-1"]),
            (targets(&[3, 2], 0), ["targets", "[2, 3]", "[3, 2]"]),
            (shaped(name, "logits", &[]), ["logits", "", "[]"]),
            (shaped(name, "class_weights", &[4]), ["class_weights", "5", "4"]),
            (set(name, "label_smoothing", 1.5), ["label_smoothing", "1", "1.5"]),
            (set(name, "label_smoothing", -0.5), ["label_smoothing", "0", "-0.5"]),
        ]);
    }
}

#[test]
fn a_squared_error_does_not_broadcast() {
    for name in ["mse_loss/mean", "mse_loss_backward/mean"] {
        refused([(shaped(name, "target", &[3, 7]), ["target", "[2, 3, 7]", "[3, 7]"])]);
    }
}

#[test]
fn bad_ctc_arguments() {
    for name in ["ctc_loss/defaults", "ctc_loss_backward/defaults"] {
        let all = |shape: &[usize], label| {
            golden::case(name).with("targets", indices(shape, &vec![label; shape.iter().product()]))
        };
        refused([
            (shaped(name, "log_probs", &[8, 5]), ["log_probs", "", "[8, 5]"]),
            (all(&[12], 1), ["targets", "", "[12]"]),
            (all(&[2, 4], 1), ["targets", "3", "2"]),
            (all(&[3, 4], 5), ["targets", "5", "5"]),
            (all(&[3, 4], -1), ["targets", "", "-1"]),
            (set(name, "blank", 3), ["targets", "blank", "3"]),
            (set(name, "blank", 5), ["blank", "5", "5"]),
            (set(name, "input_lengths", [8, 5]), ["input_lengths", "3", ""]),
            (set(name, "input_lengths", [8, 9, 3]), ["input_lengths", "8", "9"]),
            (set(name, "target_lengths", [4, 2, 0, 0]), ["target_lengths", "3", ""]),
            (set(name, "target_lengths", [5, 2, 0]), ["target_lengths", "4", "5"]),
        ]);
    }
}

#[test]
fn ctc_lengths_as_tensors_give_the_same_bits() {
    let mut cases: Vec<_> =
        golden::cases().filter(|case| case.op.starts_with("ctc_loss")).collect();
    // With lengths on the host, no work is done past the longest. With tensors it is.
    let shortened =
        |case: Case| case.set("input_lengths", [5, 0, 3]).set("target_lengths", [1, 0, 0]);
    cases.extend(cases.clone().into_iter().map(shortened));
    cases.extend([coin_tosses(3, &[]), coin_tosses(0, &[1])]);
    check_each(cases, |case| same_bits_in_bulk(&with_tensor_lengths(case.clone()), &on_cpu(case)));
}

/// A golden case with each kind of bad value among its lengths and labels.
fn bad_ctc_values(name: &str) -> [(Case, Blame<'static>); 6] {
    let lengths = |input, values: [i32; 3]| golden::case(name).with(input, indices(&[3], &values));
    let targets = |label| golden::case(name).with("targets", indices(&[3, 4], &[label; 12]));
    [
        (lengths("input_lengths", [8, 9, 3]), ["input_lengths", "0..9", "9 at position 1"]),
        (lengths("input_lengths", [8, 5, -1]), ["input_lengths", "0..9", "-1 at position 2"]),
        (lengths("target_lengths", [5, 2, 0]), ["target_lengths", "0..5", "5 at position 0"]),
        // The longer target takes in a -1 that was padding.
        (lengths("target_lengths", [4, 3, 0]), ["targets", "0..5", "-1 at position 6"]),
        (targets(5), ["targets", "0..5", "5 at position 0"]),
        (targets(0), ["targets - blank", "no zeros", "0 at position 0"]),
    ]
}

const DYNAMIC_CTCS: [&str; 2] = ["dynamic_ctc_loss/defaults", "dynamic_ctc_loss_backward/defaults"];

#[test]
fn bad_ctc_tensors() {
    for name in DYNAMIC_CTCS {
        refused(bad_ctc_values(name));
        refused([(set(name, "blank", 3), ["targets - blank", "no zeros", "position 1"])]);
        refused(["input_lengths", "target_lengths"].map(|input| {
            (golden::case(name).with(input, indices(&[2], &[1, 1])), [input, "[3]", "[2]"])
        }));
    }
}

#[test]
fn one_ctc_pipeline_takes_any_lengths_and_refuses_bad_ones() {
    for name in DYNAMIC_CTCS {
        let case = golden::case(name);
        let other = case.clone().with("input_lengths", indices(&[3], &[4, 8, 0]));
        let other = other.with("target_lengths", indices(&[3], &[2, 1, 0]));
        let mut recorded = Recorded::case(&case).unwrap();
        for Named { backend, .. } in backends::bulk() {
            let mut workspace = recorded.compile(backend.as_ref()).workspace().unwrap();
            let mut replay = |case: &Case| {
                recorded.inputs = case.inputs.values().cloned().collect();
                recorded.run(&mut workspace)
            };
            for (bad, blame) in bad_ctc_values(name) {
                check_error(replay(&bad), &case.op, blame).unwrap();
            }
            for good in [&case, &other] {
                same_bits(replay(good), &on_cpu(good)).unwrap();
            }
        }
    }
}
