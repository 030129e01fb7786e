//! The norms and softmax: edge cases, other routes to the same bits, and refusals.

use samebits::{Backend, CpuBackend, Tensor, TensorOps};

use crate::backends;
use crate::compare::{Tolerance, check_each, close, on_cpu, ones, same_bits};
use crate::edge_cases::{INF, NAN, filled, gives, on, vector};
use crate::equivalences::cases_of;
use crate::errors::{refused, set, shaped};
use crate::golden;
use crate::table::Case;

/// Each norm that takes its own statistics, over one run of these values.
fn norms_of(values: &[f32]) -> [Case; 4] {
    let len = values.len();
    [
        ("layer_norm", &[len][..], len),
        ("group_norm", &[1, len], len),
        ("instance_norm", &[1, len, 1], 1),
        ("batch_norm_train", &[len, 1], 1),
    ]
    .map(|(op, shape, channels)| {
        let case = on(op, vector(values).reshape(shape).unwrap());
        case.with("gamma", ones(&[channels])).set("groups", 1)
    })
}

/// The first output, to the six digits that the expected values are written with.
#[track_caller]
fn first_is_about(cases: impl IntoIterator<Item = Case>, expected: &[f32]) {
    check_each(cases, |case| {
        let expected = [vector(expected).reshape(case.input("input").shape()).unwrap().into()];
        let tolerance = Tolerance { relative: 2e-6, of_largest: 0.0 };
        backends::check_all(case, |found| {
            close(found.map(|outputs| outputs[..1].to_vec()), &expected, tolerance)
        })
    });
}

#[test]
fn every_norm_survives_a_large_mean() {
    let cases = norms_of(&[40000.0, 40001.0, 40002.0, 40003.0]);
    first_is_about(cases, &[-1.341635, -0.447212, 0.447212, 1.341635]);
}

#[test]
fn the_gradient_at_a_constant_input_is_held_by_epsilon() {
    let cases = norms_of(&[0.0; 4]).map(|forward| {
        let upstream = vector(&[1.0, 0.0, 0.0, 0.0]).reshape(forward.input("input").shape());
        let op = format!("{}_backward", forward.op);
        let mut case = forward.for_op(&op).with("upstream", upstream.unwrap());
        if op == "batch_norm_train_backward" {
            for name in ["beta", "mean", "variance"] {
                case = case.with(name, vector(&[0.0]));
            }
        }
        case.set("epsilon", 1e-5)
    });
    first_is_about(cases, &[237.171, -79.057, -79.057, -79.057]);
}

#[test]
fn an_empty_batch_has_no_statistics() {
    let case = on("batch_norm_train", ones(&[0, 4, 3])).with("gamma", ones(&[3]));
    gives(case, [ones(&[0, 4, 3]), filled(&[3], NAN), filled(&[3], NAN)]);
}

#[test]
fn softmax_down_a_column_finds_the_one_finite_value() {
    // The second column has none.
    let columns = |pair: [f32; 2], last| {
        let mut columns = vector(&pair.repeat(100_001)).reshape([100_001, 2]).unwrap();
        columns.data_mut()[200_000] = last;
        columns
    };
    let softmax = on("softmax", columns([-INF; 2], 10.0)).set("axis", 0);
    gives(softmax.clone(), [columns([0.0, NAN], 1.0)]);
    gives(softmax.for_op("log_softmax"), [columns([-INF, NAN], 0.0)]);
}

#[test]
fn the_core_forms_are_special_cases_of_the_general_ones() {
    let ops = ["softmax_last_dim", "log_softmax_last_dim", "layer_norm_last_dim"];
    let others = ["rms_norm_last_dim", "group_norm_nhwc", "batch_norm2d_nhwc"];
    check_each(cases_of(&[ops, others].concat()), |case| {
        let suffixes = ["_last_dim", "2d_nhwc", "_nhwc"];
        let op = suffixes.iter().find_map(|suffix| case.op.strip_suffix(suffix)).unwrap();
        let general = case.clone().for_op(op).set("axis", case.tensor("input").rank() - 1);
        let general = general.set("groups", case.optional::<usize>("num_groups"));
        same_bits(Ok(on_cpu(&general)), &on_cpu(case))
    });
}

#[test]
fn instance_norm_is_group_norm_with_a_group_for_each_channel() {
    check_each(cases_of(&["instance_norm", "instance_norm_backward"]), |case| {
        let grouped = case.clone().for_op(&case.op.replace("instance", "group"));
        same_bits(Ok(on_cpu(&grouped.set("groups", case.tensor("gamma").len()))), &on_cpu(case))
    });
}

#[test]
fn batch_norm_in_training_is_batch_norm_with_the_statistics_that_it_returns() {
    let with_beta = cases_of(&["batch_norm_train"]).filter(|case| case.inputs.contains_key("beta"));
    check_each(with_beta, |case| {
        let [output, mean, variance] = on_cpu(case).try_into().unwrap();
        let stored =
            case.clone().for_op("batch_norm").with("mean", mean).with("variance", variance);
        let epsilon = case.optional("epsilon").unwrap_or(1e-5);
        same_bits(Ok(on_cpu(&stored.set("epsilon", epsilon))), &[output])
    });
}

#[test]
fn softmax_gives_the_same_bits_on_any_axis() {
    check_each(cases_of(&["softmax", "log_softmax"]), |case| {
        let input = case.tensor("input");
        let mut order: Vec<_> = (0..input.rank()).collect();
        order.swap(case.option("axis"), input.rank() - 1);
        let swapped = |tensor: &Tensor| CpuBackend.permute(tensor, &order).unwrap();
        let last = match case.op.as_str() {
            "softmax" => CpuBackend.softmax_last_dim(&swapped(input)),
            _ => CpuBackend.log_softmax_last_dim(&swapped(input)),
        };
        same_bits(Ok(on_cpu(case)), &[swapped(&last.unwrap()).into()])
    });
}

#[test]
fn bad_norms() {
    for suffix in ["", "_backward"] {
        let name = |op: &str, label: &str| format!("{op}{suffix}/{label}");
        let [layer, rms] = ["layer_norm", "rms_norm"].map(|op| name(op, "two_axes"));
        let [group, instance, train] =
            ["group_norm", "instance_norm", "batch_norm_train"].map(|op| name(op, "rank_4"));
        let batch = name("batch_norm", "rank_5");
        for name in [&layer, &rms, &group, &instance, &train, &batch] {
            let case = golden::case(name);
            let right = format!("{:?}", case.input("gamma").shape());
            let vectors = ["gamma", "beta", "mean", "variance"].into_iter();
            for vector in vectors.filter(|&vector| case.inputs.contains_key(vector)) {
                // A vector of gammas alone would be right for the last axis.
                let wanted = if vector == "gamma" { "" } else { &right };
                refused([(shaped(name, vector, &[7]), [vector, wanted, "7"])]);
            }
            refused([(set(name, "epsilon", -1.0), ["epsilon", "", "-1"])]);
        }
        let of_rank = |name: &str, shape: &[usize]| {
            shaped(name, "input", shape).with("upstream", ones(shape))
        };
        refused([
            (shaped(&layer, "gamma", &[1, 2, 3, 4, 5]), ["gamma", "", "[1, 2, 3, 4, 5]"]),
            (shaped(&rms, "gamma", &[5, 4]), ["gamma", "4, 5]", "[5, 4]"]),
            (set(&group, "groups", 0), ["groups", "", "0"]),
            (set(&group, "groups", 4), ["groups", "6", "4"]),
            (of_rank(&group, &[6]), ["input", "", "[6]"]),
            (of_rank(&instance, &[2, 5]), ["input", "", "[2, 5]"]),
            (of_rank(&train, &[5]), ["input", "", "[5]"]),
            (of_rank(&batch, &[5]), ["input", "", "[5]"]),
        ]);
    }
}

#[test]
fn bad_running_statistics() {
    let name = "update_running_stats/24_values";
    for vector in ["running_variance", "mean", "variance"] {
        refused([(shaped(name, vector, &[7]), [vector, "19", "7"])]);
    }
    refused([
        (set(name, "count", 1), ["count", "2", "1"]),
        (set(name, "momentum", 1.5), ["momentum", "1", "1.5"]),
        (set(name, "momentum", -0.5), ["momentum", "0", "-0.5"]),
    ]);
}

#[test]
fn a_softmax_axis_that_is_not_there() {
    for op in ["softmax", "log_softmax", "softmax_backward", "log_softmax_backward"] {
        refused([(set(&format!("{op}/axis_0"), "axis", 3), ["axis", "", "3"])]);
    }
}
