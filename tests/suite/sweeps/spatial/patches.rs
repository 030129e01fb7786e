//! Adaptive pools, the pools' gradients, unfold and pixel shuffle.

use super::{gradients, lengths, with_gradients};
use crate::compare::on_cpu;
use crate::sweeps::windows::{Axis, activations, axes, each, pool, with_window};
use crate::sweeps::{around, channel_counts, drawn};
use crate::table::{Case, Random};

const BACKWARD: &[&str] = &["backward"];

pub fn pools(random: &mut Random) -> Vec<Case> {
    let mut windowed: Vec<_> = (0..60).map(|_| pool(random)).collect();
    let (mut global, mut adaptive) = (Vec::new(), Vec::new());
    for kind in ["max", "avg"] {
        // Up to 17² windows share a pixel.
        let case = drawn(random, &format!("{kind}_pool"), &[("input", &[1, 20, 21, 5])]);
        windowed.push(case.set("kernel", 17).set("stride", 1).set("padding", 8));

        let mut shapes = vec![(vec![2, 70, 35, 3], vec![2, 1]), (vec![1, 2, 1, 3], vec![19, 33])];
        for channels in channel_counts().into_iter().chain([257]) {
            let count = random.size(1..=3);
            let input = activations(random.size(1..=2), lengths(random, count), channels);
            shapes.push((input, lengths(random, count)));
        }
        for (input, size) in shapes {
            let case = drawn(random, &format!("global_{kind}_pool"), &[("input", &input)]);
            adaptive.push(case.clone().for_op(&format!("adaptive_{kind}_pool")).set("size", size));
            global.push(case);
        }
    }
    let mut cases = with_gradients(random, adaptive, BACKWARD);
    for case in windowed.iter().chain(global.iter().step_by(2)) {
        cases.extend(gradients(random, case, BACKWARD));
    }
    windowed.retain(|case| case.op == "max_pool");
    cases.extend(windowed.into_iter().map(|case| case.for_op("max_pool_with_indices")));
    cases
}

/// Each case keeps its input, so that a test can run `max_pool_backward` on it too.
pub fn pools_from_indices(random: &mut Random) -> Vec<Case> {
    let mut forwards: Vec<_> = (0..40).map(|_| pool(random)).collect();
    forwards.retain(|case| case.op == "max_pool");
    let backward = |case: Case| {
        let indices = on_cpu(&case.clone().for_op("max_pool_with_indices")).remove(1);
        gradients(random, &case.with("indices", indices), &["backward_from_indices"])
    };
    forwards.into_iter().flat_map(backward).collect()
}

pub fn unfolds(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for channels in channel_counts() {
        let axes = axes(random, Axis::for_conv);
        let input = activations(random.size(1..=2), each(&axes, |axis| axis.size), channels);
        let case = with_window(drawn(random, "unfold", &[("input", &input)]), &axes);
        cases.push(case.set("kernel", each(&axes, |axis| axis.kernel)));
    }
    with_gradients(random, cases, BACKWARD)
}

pub fn shuffles(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for (channels, factor) in around(&[2, 8, 16, 64]).into_iter().zip([2, 3, 4, 1, 8].repeat(3)) {
        let [batch, height, width] = [2, 3, 9].map(|most| random.size(1..=most));
        for (op, input) in [
            ("pixel_shuffle", [batch, height, width, channels * factor * factor]),
            ("pixel_unshuffle", [batch, height * factor, width * factor, channels]),
        ] {
            cases.push(drawn(random, op, &[("input", &input)]).set("factor", factor));
        }
    }
    with_gradients(random, cases, BACKWARD)
}
