//! Pools, their indices and their gradients.

use samebits::IndexTensor;
use serde_json::json;

use super::{INF, NAN, filled, gives, line, on};
use crate::compare::{check_each, on_cpu, ones, same_bits_everywhere, tensor};
use crate::errors::{refused, set};
use crate::indexing::indices;
use crate::table::Case;
use crate::{golden, sweeps};

#[test]
fn ceil_mode_makes_no_window_of_padding_alone() {
    let pool = on("max_pool", line(&[1.0, 2.0, 3.0, 4.0, 5.0])).set("kernel", 2).set("stride", 2);
    gives(pool.set("padding", 1).set("ceil_mode", true), [line(&[1.0, 3.0, 5.0])]);
}

#[test]
fn max_pool_passes_nan_on_from_any_place_in_any_channel() {
    for channels in 1..=17 {
        for place in 0..4 {
            let mut window = [1.0, 2.0, 5.0, 6.0];
            window[place] = NAN;
            let input = tensor(&[1, 2, 2, channels], &window.map(|x| vec![x; channels]).concat());
            for op in ["max_pool", "max_pool2d_nhwc", "global_max_pool"] {
                let pool = on(op, input.clone()).set("kernel", [2, 2]).set("stride", [2, 2]);
                gives(pool, [filled(&[1, 1, 1, channels], NAN)]);
            }
        }
    }
}

#[test]
fn max_pool_of_minus_infinity_is_minus_infinity() {
    for op in ["max_pool", "global_max_pool"] {
        gives(on(op, filled(&[1, 2, 2, 1], -INF)).set("kernel", 2), [filled(&[1; 4], -INF)]);
    }
}

#[test]
fn average_pool_counts_padding_on_one_side() {
    let pool = on("avg_pool", ones(&[1, 2, 2, 1])).set("kernel", 2).set("stride", 1);
    let pool = pool.set("padding", json!([[0, 1], [0, 1]])).set("count_include_pad", true);
    gives(pool, [tensor(&[1, 2, 2, 1], &[1.0, 0.5, 0.5, 0.25])]);
}

#[test]
fn a_maximum_has_the_index_of_its_first_place() {
    // Minus infinity alone, a tie, both zeros, and a NaN among larger numbers.
    let windows = [
        ([-INF; 4], 0),
        ([1.0, 2.0, 2.0, 2.0], 1),
        ([-1.0, -1.0, 0.0, -0.0], 2),
        ([1.0, NAN, 5.0, INF], 1),
    ];
    for (window, place) in windows {
        for channels in [1, 17] {
            let spread = |values: [f32; 4]| {
                tensor(&[1, 2, 2, channels], &values.map(|x| vec![x; channels]).concat())
            };
            let (shape, pool) = ([1, 1, 1, channels], on("max_pool_with_indices", spread(window)));
            let indices = IndexTensor::from_vec(shape, vec![place as i32; channels]).unwrap();
            let expected = [filled(&shape, window[place]).into(), indices.into()];
            let pool = pool.set("kernel", 2).with("upstream", filled(&shape, 3.0));
            check_each([&pool], |pool| same_bits_everywhere(pool, &expected));

            let mut gradient = [0.0; 4];
            gradient[place] = 3.0;
            for op in
                ["max_pool_backward", "adaptive_max_pool_backward", "global_max_pool_backward"]
            {
                gives(pool.clone().for_op(op), [spread(gradient)]);
            }
        }
    }
}

#[test]
fn the_first_of_two_zeros_wins_a_window() {
    let pool = on("max_pool", line(&[-0.0, 0.0, 0.0, -0.0])).set("kernel", 2);
    gives(pool.clone(), [line(&[-0.0, 0.0])]);
    let backward = pool.for_op("max_pool_backward").with("upstream", line(&[1.0, 2.0]));
    gives(backward, [line(&[1.0, 0.0, 2.0, 0.0])]);
}

#[test]
fn padding_never_takes_the_gradient_of_minus_infinity() {
    let pool = on("max_pool_backward", line(&[-INF; 3])).with("upstream", line(&[1.0, 2.0]));
    gives(pool.set("kernel", 3).set("stride", 2).set("padding", 1), [line(&[1.0, 2.0, 0.0])]);
}

#[test]
fn an_infinite_gradient_reaches_the_maximum_alone() {
    let pool =
        on("max_pool_backward", line(&[1.0, 2.0, 4.0, 3.0])).with("upstream", line(&[INF, NAN]));
    gives(pool.set("kernel", 2), [line(&[0.0, INF, NAN, 0.0])]);
}

#[test]
fn an_average_that_counts_padding_has_an_even_gradient() {
    let pool = Case::new("avg_pool_backward").with("upstream", ones(&[1, 5, 5, 2]));
    let pool = pool.set("input_shape", [1, 4, 4, 2]).set("kernel", 2).set("stride", 1);
    gives(pool.set("padding", 1).set("count_include_pad", true), [ones(&[1, 4, 4, 2])]);
}

#[test]
fn adaptive_windows_overlap() {
    let ramp = line(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0]);
    gives(on("adaptive_avg_pool", ramp.clone()).set("size", [3]), [line(&[1.5, 4.5, 7.5])]);
    gives(on("adaptive_max_pool", ramp).set("size", [3]), [line(&[3.0, 6.0, 9.0])]);
}

#[test]
fn saved_indices_give_the_bits_of_the_input() {
    let cases =
        sweeps::ordinary().into_iter().filter(|case| case.op == "max_pool_backward_from_indices");
    check_each(cases, |case| {
        same_bits_everywhere(case, &on_cpu(&case.clone().for_op("max_pool_backward")))
    });
}

#[test]
fn a_window_that_does_not_hold_its_saved_index_passes_no_gradient() {
    let case = Case::new("max_pool_backward_from_indices").with("upstream", line(&[1.0, 2.0, 3.0]));
    let case = case.with("indices", indices(&[1, 3, 1], &[-1, 3, 0]));
    gives(
        case.set("input_shape", [1, 6, 1]).set("kernel", 2),
        [line(&[0.0, 0.0, 0.0, 2.0, 0.0, 0.0])],
    );
}

#[test]
fn bad_saved_indices() {
    let name = "max_pool_backward_from_indices/defaults";
    let all = |shape: [usize; 4], index| {
        golden::case(name).with("indices", IndexTensor::filled(shape, index).unwrap())
    };
    refused([
        (all([2, 2, 2, 3], 35), ["indices", "-1..35", "35 at position 0"]),
        (all([2, 2, 2, 3], -2), ["indices", "-1..35", "-2 at position 0"]),
        (all([2, 2, 3, 2], 0), ["indices", "[2, 2, 2, 3]", "[2, 2, 3, 2]"]),
        (set(name, "input_shape", [2, 5]), ["input_shape", "", "[2, 5]"]),
        (set(name, "input_shape", [2, 7, 7, 3]), ["upstream", "[2, 3, 2, 3]", "[2, 2, 2, 3]"]),
    ]);
}
