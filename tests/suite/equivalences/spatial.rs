//! The convolutions, pools and rearrangements, each against the others.

use samebits::{Backend, CpuBackend, Tensor};

use super::{by_groups, cases_of, coordinates, unfold};
use crate::compare::{Tolerance, Verdict, check_each, close, on_cpu, ones, same_bits};
use crate::sweeps;
use crate::sweeps::spatial::convs::{gradient_geometries, transpose_of};
use crate::sweeps::spatial::gradients;
use crate::sweeps::windows::{Conv, each};
use crate::table::{Case, Random, Value};

/// On one backend: `parity` holds the others to it.
fn agree(case: &Case, other: &Case) -> Verdict {
    same_bits(Ok(on_cpu(case)), &on_cpu(other))
}

fn output(case: &Case) -> Tensor {
    on_cpu(case)[0].float().clone()
}

fn check_geometries(mut check: impl FnMut(&Conv, &mut Random) -> Verdict) {
    let random = &mut Random::new(102);
    check_each(gradient_geometries(random), |conv| check(conv, random));
}

#[test]
fn unfold_and_a_linear_layer_give_the_bits_of_a_convolution() {
    check_geometries(|conv, random| {
        let case = Conv { groups: 1, ..conv.clone() }.case(random);
        let patches = output(
            &case.clone().for_op("unfold").set("kernel", each(&conv.axes, |axis| axis.kernel)),
        );
        let kernel = case.tensor("kernel");
        let weight = kernel.reshape([kernel.len() / conv.outputs, conv.outputs]).unwrap();
        agree(&case.clone().for_op("linear").with("input", patches).with("weight", weight), &case)
    });
}

#[test]
fn a_weight_gradient_is_the_matmul_of_the_transposed_patches() {
    check_geometries(|conv, random| {
        let forward = conv.case(random);
        let case = gradients(random, &forward, &["weight_backward"]).remove(0);
        let expected =
            by_groups(conv, case.input("kernel").shape(), case.input("upstream"), |group| {
                CpuBackend.transpose_2d(&unfold(conv, case.tensor("input"), group)).unwrap()
            });
        same_bits(Ok(on_cpu(&case)), &[expected.into()])
    });
}

#[test]
fn a_transposed_convolution_is_the_input_gradient_of_the_plain_one() {
    check_geometries(|conv, random| {
        let (transposed, forward) = (transpose_of(conv, random), conv.case(random));
        // The two channel axes change places within each group.
        let Conv { groups, inputs, outputs, .. } = *conv;
        let kernel =
            transposed.input("kernel").rearranged(forward.input("kernel").shape(), |index| {
                let [tap, input, group, output] =
                    coordinates(index, &[usize::MAX, inputs, groups, outputs])[..]
                else {
                    unreachable!()
                };
                ((tap * outputs + output) * groups + group) * inputs + input
            });
        let gradient = gradients(random, &forward, &["input_backward"]).remove(0);
        agree(
            &transposed,
            &gradient.with("kernel", kernel).with("upstream", transposed.tensor("input").clone()),
        )
    });
}

#[test]
fn depthwise_is_one_group_for_each_channel() {
    let ops = ["depthwise_conv", "depthwise_conv_input_backward", "depthwise_conv_weight_backward"];
    let swept = |case: &Case| case.inputs.contains_key("kernel");
    check_each(cases_of(&ops).filter(swept), |case| {
        let (taps, &[channels, multiplier]) =
            case.input("kernel").shape().split_last_chunk().unwrap();
        let shape = [taps, &[1, channels * multiplier]].concat();
        let grouped = case.clone().for_op(case.op.trim_start_matches("depthwise_"));
        let grouped = grouped.with("kernel", case.tensor("kernel").reshape(&shape).unwrap());
        let found = output(case);
        let expected = output(&grouped.set("kernel_shape", shape).set("groups", channels));
        same_bits(Ok(vec![found.reshape(expected.shape()).unwrap().into()]), &[expected.into()])
    });
}

#[test]
fn the_core_deformable_convolution_is_the_general_one() {
    check_each(cases_of(&["deformable_conv2d_nhwc"]), |case| {
        agree(
            case,
            &case.clone().for_op("deformable_conv").with("kernel", case.input("weight").clone()),
        )
    });
}

/// With any groups, dilation and offset groups, and with a mask of ones or none.
#[test]
fn zero_offsets_give_the_bits_of_a_plain_convolution() {
    let ordinary = sweeps::ordinary().into_iter().filter(|case| case.op == "deformable_conv");
    check_each(ordinary, |case| {
        let mut still =
            case.clone().with("offsets", Tensor::zeros(case.input("offsets").shape()).unwrap());
        if let Some(mask) = still.inputs.get_mut("mask") {
            *mask = ones(mask.shape()).into();
        }
        agree(&still, &case.clone().for_op("conv"))
    });
}

#[test]
fn a_max_pool_gives_the_values_at_its_indices() {
    check_each(cases_of(&["max_pool_with_indices"]), |case| {
        let [values, indices] = <[Value; 2]>::try_from(on_cpu(case)).unwrap();
        let (input, places) = (case.tensor("input"), indices.index().data());
        let (images, channels) = (input.shape()[0], input.shape()[input.rank() - 1]);
        let mut named = values.float().clone();
        for (at, value) in named.data_mut().iter_mut().enumerate() {
            let image = at / (places.len() / images);
            // A dilated window can miss the input altogether.
            *value = usize::try_from(places[at]).map_or(f32::NEG_INFINITY, |pixel| {
                input.data()[image * (input.len() / images) + pixel * channels + at % channels]
            });
        }
        let values = [values];
        // As numbers, because a window of the whole input is a fold, which prefers +0 to -0.
        close(Ok(vec![named.into()]), &values, Tolerance::default())?;
        same_bits(Ok(on_cpu(&case.clone().for_op("max_pool"))), &values)
    });
}

#[test]
fn adaptive_global_and_full_window_pools_agree() {
    let ops = [
        "global_avg_pool",
        "global_max_pool",
        "global_avg_pool_backward",
        "global_max_pool_backward",
    ];
    check_each(cases_of(&ops), |global| {
        let shape: Vec<usize> =
            global.optional("input_shape").unwrap_or_else(|| global.input("input").shape().into());
        let spatial = &shape[1..shape.len() - 1];
        let under = |prefix| global.clone().for_op(&global.op.replace("global_", prefix));
        agree(global, &under("").set("kernel", spatial))?;
        agree(global, &under("adaptive_").set("size", vec![1; spatial.len()]))
    });
}

#[test]
fn an_adaptive_pool_that_divides_its_input_is_a_plain_one() {
    let random = &mut Random::new(103);
    for op in ["max_pool", "avg_pool"] {
        let plain =
            sweeps::drawn(random, op, &[("input", &[2, 4, 9, 10, 17])]).set("kernel", [2, 3, 5]);
        let backward = gradients(random, &plain, &["backward"]).remove(0);
        check_each([plain, backward], |case| {
            agree(
                case,
                &case.clone().for_op(&format!("adaptive_{}", case.op)).set("size", [2, 3, 2]),
            )
        });
    }
}

#[test]
fn shuffling_and_unshuffling_undo_each_other() {
    for (op, inverse) in
        [("pixel_shuffle", "pixel_unshuffle"), ("pixel_unshuffle", "pixel_shuffle")]
    {
        check_each(cases_of(&[op]), |case| {
            let back = case.clone().for_op(inverse).with("input", output(case));
            same_bits(Ok(on_cpu(&back)), &[case.input("input").clone()])
        });
    }
}
