//! The items of a batch stay apart in the norms, attention, the losses and their gradients.
//!
//! Many of these also return sums over the batch, which are zero for an empty one.

use samebits::{CpuBackend, Tensor};

use crate::compare::{Verdict, check_each, on_cpu, same_bits};
use crate::table::{self, Case, Outcome, Value};
use crate::{backends, golden, sweeps};

/// The inputs that can have a batch axis. The last five may broadcast along it.
const BATCHED: [&str; 18] = [
    "input",
    "output",
    "upstream",
    "query",
    "key",
    "value",
    "logits",
    "log_probs",
    "targets",
    "target",
    "logsumexp",
    "input_lengths",
    "target_lengths",
    "mask",
    "bias",
    "lhs",
    "rhs",
    "slope",
];

/// How many of the first outputs have a part for each item.
fn itemised_outputs(case: &Case) -> usize {
    let rank = |name| case.input(name).shape().len();
    let unreduced = case.options.get("reduction").is_some_and(|name| name == "none");
    let itemised = match case.op.trim_end_matches("_backward") {
        "attention" | "attention_with_logsumexp" | "attention_backward_from_output" => {
            return usize::MAX;
        }
        "group_norm" | "instance_norm" | "batch_norm" => true,
        "layer_norm" | "rms_norm" => rank("input") > rank("gamma"),
        "softmax" | "log_softmax" => case.options["axis"] != 0,
        "linear" => rank("input") > 1 && case.op == "linear_backward",
        "prelu" => rank("input") > rank("slope"),
        "batched_matmul" => {
            let ranks = [rank("lhs"), rank("rhs")];
            case.op == "batched_matmul" && !ranks.contains(&1) && ranks != [2, 2]
        }
        "cross_entropy" => unreduced && rank("targets") > 0,
        "mse_loss" | "ctc_loss" | "dynamic_ctc_loss" => unreduced,
        _ => false,
    };
    itemised.into()
}

/// CTC puts time first.
fn batch_axis(case: &Case, value: &Value) -> usize {
    (case.op.contains("ctc_loss") && value.shape().len() == 3).into()
}

/// The last `count` items.
fn last(case: &Case, value: &Value, count: usize) -> Value {
    let (axis, mut shape) = (batch_axis(case, value), value.shape().to_vec());
    let inner: usize = shape[axis + 1..].iter().product();
    let (all, kept) = (shape[axis] * inner, count * inner);
    shape[axis] = count;
    value.rearranged(&shape, |i| i / kept * all + all - kept + i % kept)
}

/// The case with only its last `count` items, and a check of what that gives.
fn shortened(case: &Case, count: usize) -> (Case, impl Fn(Outcome) -> Verdict + use<>) {
    let (outputs, itemised) = (on_cpu(case), itemised_outputs(case));
    let mut short = case.clone();
    for (name, input) in &mut short.inputs {
        let Some(position) = BATCHED.iter().position(|batched| batched == name) else { continue };
        let stretches = input.shape().len() < outputs[0].shape().len() || input.shape()[0] == 1;
        if position < BATCHED.len() - 5 || !stretches {
            *input = last(case, input, count);
        }
    }
    for name in ["input_lengths", "target_lengths"] {
        if let Some(lengths) = case.optional::<Vec<usize>>(name) {
            short = short.set(name, &lengths[lengths.len() - count..]);
        }
    }
    let expected = outputs.iter().enumerate().filter_map(|(index, output)| match count {
        _ if index < itemised => Some(last(case, output, count)),
        0 => Some(Tensor::zeros(output.shape()).unwrap().into()),
        _ => None,
    });
    let expected: Vec<_> = expected.collect();
    let check = move |found: Outcome| {
        same_bits(found.map(|found| found[..expected.len()].to_vec()), &expected)
    };
    (short, check)
}

fn is_batch(case: &Case) -> bool {
    itemised_outputs(case) > 0 && {
        let first = &on_cpu(case)[0];
        first.shape()[batch_axis(case, first)] > 1
    }
}

#[test]
fn an_item_gives_the_same_bits_alone_as_in_a_batch() {
    check_each(golden::cases().filter(is_batch), |case| {
        let (alone, check) = shortened(case, 1);
        backends::check_bulk(&alone, check)
    });
    check_each(sweeps::ordinary().into_iter().filter(is_batch), |case| {
        let (alone, check) = shortened(case, 1);
        check(table::run(&CpuBackend, &alone))
    });
}

#[test]
fn an_empty_batch_gives_empty_results_and_zero_sums() {
    check_each(golden::cases().filter(is_batch), |case| {
        let (empty, check) = shortened(case, 0);
        backends::check_bulk(&empty, check)
    });
}
