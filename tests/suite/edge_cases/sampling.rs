//! Interpolation, and samples at positions that a caller supplies.

use super::{INF, NAN, filled, gives, gives_about, line, on};
use crate::compare::{on_cpu, ones, tensor};
use crate::table::Case;

#[test]
fn aligned_corners_work_on_a_single_row() {
    let resize = on("interpolate", tensor(&[1, 1, 3, 1], &[0.0, 1.0, 2.0])).set("size", [1, 5]);
    gives(
        resize.set("mode", "linear").set("align_corners", true),
        [tensor(&[1, 1, 5, 1], &[0.0, 0.5, 1.0, 1.5, 2.0])],
    );
}

/// A rounded scale would pick a neighbour wherever a position lands on a whole number.
#[test]
fn nearest_picks_by_whole_number_arithmetic() {
    for (from, to) in [(214, 428), (2, 98), (49, 147), (14, 46), (26, 22), (4099, 3)] {
        let ramp = |len: usize, at: &dyn Fn(usize) -> usize| {
            line(&(0..len).map(|i| at(i) as f32).collect::<Vec<_>>())
        };
        let resize = on("interpolate", ramp(from, &|i| i)).set("size", to);
        gives(resize.clone(), [ramp(to, &|i| i * from / to)]);
        gives(resize.set("mode", "nearest_exact"), [ramp(to, &|i| (2 * i + 1) * from / (2 * to))]);
    }
}

#[test]
fn nearest_copies_bits() {
    let resize = on("interpolate", line(&[-0.0, INF, NAN])).set("scale", [2.0]);
    gives(resize, [line(&[-0.0, -0.0, INF, INF, NAN, NAN])]);
}

#[test]
fn the_cubic_coefficient_follows_antialiasing() {
    // The filter at 7/4, 5/4, 3/4 and 1/4 of a pixel.
    let sharp = [-0.03515625, -0.10546875, 0.26171875, 0.87890625];
    let soft = [-0.0234375, -0.0703125, 0.2265625, 0.8671875];
    let mut impulse = [0.0; 9];
    impulse[4] = 1.0;
    for (antialias, rising) in [(false, sharp), (true, soft)] {
        let mut expected = [&[0.0; 5][..], &rising].concat();
        expected.extend(expected.clone().iter().rev());
        let resize = on("interpolate", line(&impulse)).set("scale", [2.0]).set("mode", "cubic");
        gives(resize.set("antialias", antialias), [line(&expected)]);
    }
}

/// The sample, and both gradients, of a 2×2 picture at one position.
fn check_sample(case: &Case, pair: [f32; 2], sample: f32, input_gradient: [f32; 4]) {
    let case = case.clone().with("grid", tensor(&[1, 1, 1, 2], &pair));
    let case = case.with("upstream", ones(&[1; 4])).set("input_shape", [1, 2, 2, 1]);
    gives(case.clone(), [filled(&[1; 4], sample)]);
    gives(
        case.clone().for_op("grid_sample_input_backward"),
        [tensor(&[1, 2, 2, 1], &input_gradient)],
    );
    gives_about(case.for_op("grid_sample_grid_backward"), filled(&[1, 1, 1, 2], 0.0));
}

#[test]
fn wild_grid_positions_read_nothing_outside() {
    let picture = on("grid_sample", tensor(&[1, 2, 2, 1], &[1.0, 2.0, 3.0, 4.0]));
    for mode in ["linear", "nearest", "cubic"] {
        let padded = |padding| picture.clone().set("mode", mode).set("padding", padding);
        for (padding, wilds) in [
            ("zeros", &[NAN, INF, -INF, 1e30, -1e30, 4_294_967_296.0][..]),
            ("reflection", &[NAN, INF, -INF]),
            ("border", &[NAN]),
        ] {
            for pair in wilds.iter().flat_map(|&wild| [[wild, 0.25], [0.25, wild]]) {
                check_sample(&padded(padding), pair, 0.0, [0.0; 4]);
            }
        }
        for far in [INF, 1e30] {
            check_sample(&padded("border"), [far, -far], 2.0, [0.0, 1.0, 0.0, 0.0]);
        }
    }
}

#[test]
fn wild_offsets_read_nothing() {
    let conv =
        on("deformable_conv2d_nhwc", ones(&[1, 3, 3, 2])).with("weight", ones(&[3, 3, 2, 1]));
    let conv = conv.set("stride", 1).set("padding", 0);
    for wild in [1e30, -1e30, 4_294_967_296.0, INF, -INF, NAN] {
        for pair in [[wild, 0.0], [0.0, wild], [wild, wild]] {
            let case = conv.clone().with("offsets", tensor(&[1, 1, 1, 18], &pair.repeat(9)));
            // Only a NaN position leaves open whether the sample is outside.
            let unknown = wild.is_nan() && on_cpu(&case)[0].numbers()[0].is_nan();
            gives(case, [filled(&[1; 4], if unknown { NAN } else { 0.0 })]);
        }
    }
}

#[test]
fn wild_offsets_have_no_gradient() {
    let conv =
        on("deformable_conv_backward", ones(&[1, 3, 3, 2])).with("kernel", ones(&[3, 3, 2, 1]));
    let conv = conv.with("upstream", ones(&[1; 4])).with("mask", ones(&[1, 1, 1, 9]));
    for wild in [1e30, -1e30, 4_294_967_296.0, INF, -INF, NAN] {
        for pair in [[wild, 0.25], [0.25, wild]] {
            let case = conv.clone().with("offsets", tensor(&[1, 1, 1, 18], &pair.repeat(9)));
            let [input, kernel, offsets, mask] = ["input", "kernel", "offsets", "mask"]
                .map(|name| filled(case.input(name).shape(), 0.0));
            gives(case, [input, kernel, offsets, ones(&[1]), mask]);
        }
    }
}
