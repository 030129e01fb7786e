//! Operations that add up rows, channels or everything.

use super::{around, channel_counts, drawn, maybe, positive, with_batch_norm, with_gradient};
use crate::table::{Case, Random};

/// Around the vector widths, a sum's 32 lanes and chunks of 1,024, and the longest row that is
/// worked on in one piece.
fn lengths() -> Vec<usize> {
    [around(&[2, 4, 8, 16, 32, 64, 512, 1024, 2048, 8192]), vec![33 * 1024 + 5]].concat()
}

/// From here the chunk sums fill more than one chunk themselves.
const THREE_LEVELS: usize = 1024 * 1024;

pub fn sums(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for length in [lengths(), around(&[THREE_LEVELS]), vec![2 * THREE_LEVELS + 1030]].concat() {
        cases.push(drawn(random, "sum_all", &[("input", &[length])]));
    }
    let mut shapes: Vec<_> =
        lengths().iter().map(|&n| vec![2, n, random.pick(&[1, 3, 8, 17])]).collect();
    shapes.extend(channel_counts().iter().map(|&channels| vec![3, 7, 5, channels]));
    shapes.extend([vec![2, 3, 4, 5, 257], vec![1, 1025, 1024, 2]]);
    for shape in shapes {
        let case = drawn(random, "global_avg_pool", &[("input", &shape)]);
        cases.extend([case.clone().for_op("global_max_pool"), case]);
    }
    cases
}

pub fn softmaxes_and_norms(random: &mut Random) -> Vec<Case> {
    let mut shapes: Vec<_> = lengths().iter().map(|&n| [random.size(1..=5), n]).collect();
    shapes.extend([[0, 5], [1025, 3], [300, 40], [1, THREE_LEVELS + 1]]);
    let mut cases = Vec::new();
    for shape in shapes {
        let input = random.uniform(&shape, -6.0..9.0);
        for op in ["softmax_last_dim", "log_softmax_last_dim", "logsumexp_last_dim"] {
            cases.push(Case::new(op).with("input", input.clone()));
        }
        let rms = drawn(random, "rms_norm_last_dim", &[("gamma", &shape[1..])]);
        let rms = rms.with("input", input).set("epsilon", 1e-5);
        cases.push(
            rms.clone().for_op("layer_norm_last_dim").with("beta", random.tensor(&shape[1..])),
        );
        cases.push(rms);
    }
    for channels in [channel_counts(), around(&[512, 1024])].concat() {
        let shape = [random.size(1..=3), random.size(1..=5), random.size(1..=9), channels];
        let case = drawn(random, "batch_norm2d_nhwc", &[("input", &shape)]);
        cases.push(with_batch_norm(random, case, channels));
    }
    for width in around(&[2, 8, 32, 256, 1024]) {
        for per_group in [1, 3, 4, 17, 32] {
            let groups = random.pick(&[1, 2, 5]);
            let channels = &[groups * per_group][..];
            let input = &[random.size(1..=2), random.size(1..=2), width, channels[0]][..];
            let case = drawn(
                random,
                "group_norm_nhwc",
                &[("input", input), ("gamma", channels), ("beta", channels)],
            );
            cases.push(case.set("num_groups", groups).set("epsilon", 1e-5));
        }
    }
    cases
}

/// Fewer than `lengths`, for operations whose folds those have already been through.
pub fn edge_lengths() -> Vec<usize> {
    [vec![1], around(&[16, 32, 1024, 8192])].concat()
}

pub fn softmaxes_on_any_axis(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for length in edge_lengths() {
        for inner in [1, random.pick(&[3, 17])] {
            let shape = &[random.size(1..=3), length, inner][..2 + usize::from(inner > 1)];
            for (op, outputs) in [("softmax", 0.0..1.0), ("log_softmax", -9.0..0.0)] {
                let forward = Case::new(op).with("input", random.uniform(shape, -6.0..9.0));
                let backward = drawn(random, &format!("{op}_backward"), &[("upstream", shape)]);
                let backward = backward.with("output", random.uniform(shape, outputs));
                cases.extend([forward, backward].map(|case| case.set("axis", 1)));
            }
        }
    }
    cases
}

fn norm(random: &mut Random, op: &str, shape: &[usize], normalised: &[usize]) -> Case {
    let case = drawn(random, op, &[("input", shape), ("gamma", normalised)]);
    maybe(random, case, "beta", normalised)
}

/// The input's gradient folds along a row, and those of gamma and beta across the rows.
pub fn norms_with_gradients(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for length in edge_lengths() {
        let few = random.pick(&[2, 3, 17]);
        for op in ["layer_norm", "rms_norm"] {
            let row = random.pick(&[vec![length], vec![2, length.div_ceil(2)]]);
            for (rows, row) in [(few, &row[..]), (length, &[few])] {
                let case = norm(random, op, &[&[rows], row].concat(), row);
                cases.extend(with_gradient(random, case));
            }
        }
        let many = length.min(1025);
        for [pixels, channels] in [[length, few], [few, many]] {
            let shape = [random.size(1..=2), pixels, channels];
            let instance = norm(random, "instance_norm", &shape, &[channels]);
            let groups = random.size(1..=2);
            let grouped = [shape[0], pixels, groups * channels];
            let group = norm(random, "group_norm", &grouped, &grouped[2..]).set("groups", groups);
            let stored = drawn(random, "batch_norm", &[("input", &shape)]);
            let stored = with_batch_norm(random, stored, channels);
            for case in [instance, group, stored] {
                cases.extend(with_gradient(random, case));
            }
            cases.push(cases[cases.len() - 1].clone().for_op("batch_norm_train_backward"));
            cases.push(norm(random, "batch_norm_train", &shape, &[channels]));
        }
        let shape = &[many][..];
        let update =
            drawn(random, "update_running_stats", &[("running_mean", shape), ("mean", shape)]);
        let update = update.with("running_variance", positive(random, shape));
        let update = update.with("variance", positive(random, shape));
        cases.push(update.set("count", length + 1).set("momentum", 0.1));
    }
    cases
}
