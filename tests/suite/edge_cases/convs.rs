//! Convolutions and their gradients.

use samebits::Tensor;

use super::{INF, NAN, filled, gives, line, on};
use crate::compare::{check_each, on_cpu, ones, same_bits_everywhere, tensor};
use crate::golden;
use crate::table::{Case, Random, Value};

fn input_gradient(upstream: Tensor, kernel: Tensor, width: usize, stride: usize) -> Case {
    let case = Case::new("conv2d_input_backward").with("upstream", upstream).with("kernel", kernel);
    case.set("input_shape", [1, 1, width, 1]).set("stride", [1, stride])
}

#[test]
fn inputs_that_no_window_reads_get_a_zero_gradient() {
    let expected = tensor(&[1, 1, 7, 1], &[1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0]);
    let case = input_gradient(ones(&[1; 4]), ones(&[1, 4, 1, 1]), 7, 4);
    gives(case.clone().for_op("conv_input_backward"), [expected.clone()]);
    gives(case, [expected]);
}

#[test]
fn no_zero_is_skipped() {
    let kernel = tensor(&[1, 2, 1, 1], &[INF, 1.0]);
    gives(input_gradient(filled(&[1; 4], 0.0), kernel, 2, 2), [tensor(&[1, 1, 2, 1], &[NAN, 0.0])]);

    let padded = on("conv", line(&[1.0, 1.0])).with("kernel", tensor(&[2, 1, 1], &[INF, 1.0]));
    gives(padded.set("padding", 1), [line(&[NAN, INF, INF])]);

    let weights = on("conv_weight_backward", line(&[1.0])).with("upstream", line(&[INF, 1.0]));
    gives(
        weights.set("kernel_shape", [2, 1, 1]).set("padding", 1),
        [tensor(&[2, 1, 1], &[NAN, INF])],
    );
}

/// The middle tap underflows to -0. Adding the padding's product then gives -0 only if that is -0 too.
#[test]
fn the_padding_keeps_its_place_after_a_sum_has_underflowed() {
    let kernel = tensor(&[3, 1, 2], &[1.0, 1.0, 1e-30, 1e-30, 1.0, -1.0]);
    let conv = on("conv", line(&[-1e-30])).with("kernel", kernel).set("padding", 1);
    same_bits_everywhere(&conv, &[tensor(&[1, 1, 2], &[0.0, -0.0]).into()]).unwrap();
}

#[test]
fn an_infinite_weight_over_the_padding_spoils_only_its_own_channel() {
    let kernel = tensor(&[2, 1, 2], &[INF, 1.0, 1.0, 1.0]);
    let expected = tensor(&[1, 3, 2], &[NAN, 1.0, INF, 2.0, INF, 1.0]);
    gives(on("conv", line(&[1.0, 1.0])).with("kernel", kernel).set("padding", 1), [expected]);
}

#[test]
fn same_padding_keeps_the_size_under_dilation() {
    // Each output counts the taps that fall inside the input.
    let inside = |at: usize, size: usize, reach: isize, step: isize| {
        (-reach..=reach)
            .filter(|tap| (0..size as isize).contains(&(at as isize + tap * step)))
            .count()
    };
    let counts: Vec<_> = (0..28 * 31)
        .map(|i| (inside(i / 31, 28, 1, 2) * inside(i % 31, 31, 2, 3)) as f32)
        .collect();
    for padding in ["same_upper", "same_lower"] {
        let conv = on("conv", ones(&[1, 28, 31, 1])).with("kernel", ones(&[3, 5, 1, 1]));
        gives(
            conv.set("dilation", [2, 3]).set("padding", padding),
            [tensor(&[1, 28, 31, 1], &counts)],
        );
    }
}

#[test]
fn same_padding_puts_the_odd_zero_on_the_named_side() {
    let conv =
        on("conv", line(&[1.0, 2.0, 3.0, 4.0])).with("kernel", ones(&[3, 1, 1])).set("stride", 2);
    gives(conv.clone().set("padding", "same_upper"), [line(&[6.0, 7.0])]);
    gives(conv.set("padding", "same_lower"), [line(&[3.0, 9.0])]);
}

#[test]
fn a_group_reads_only_its_own_channels() {
    let conv = on("conv", tensor(&[1, 1, 1, 4], &[0.0, 0.0, 0.0, 1.0]))
        .with("kernel", ones(&[1, 1, 2, 16]));
    gives(conv.set("groups", 2), [tensor(&[1, 1, 1, 16], &[[0.0; 8], [1.0; 8]].concat())]);
}

#[test]
fn deformable_conv_without_offsets_gives_the_bits_of_plain_conv() {
    let random = &mut Random::new(0);
    for (channels, stride, padding) in [(3, 1, 0), (17, 2, 1), (50, 1, 2)] {
        let weight = random.tensor(&[3, 2, channels, 5]);
        let conv = on("conv", random.tensor(&[2, 6, 7, channels])).with("kernel", weight.clone());
        let conv =
            conv.with("bias", random.tensor(&[5])).set("stride", stride).set("padding", padding);
        let plain = on_cpu(&conv)[0].float().clone();
        let offsets = filled(&[&plain.shape()[..3], &[12]].concat(), 0.0);
        gives(
            conv.for_op("deformable_conv2d_nhwc").with("weight", weight).with("offsets", offsets),
            [plain],
        );
    }
}

#[test]
fn output_padding_leaves_the_gradient_in_the_shape_of_the_input() {
    // The padding is as long as a stride, so a plain convolution of `upstream` has a third output.
    let case = Case::new("conv_transpose_input_backward").with("kernel", ones(&[2, 1, 1]));
    let case =
        case.with("upstream", line(&[1.0, 2.0, 4.0, 8.0, 16.0])).set("input_shape", [1, 2, 1]);
    gives(case.set("dilation", 2).set("output_padding", 1), [line(&[5.0, 10.0])]);
}

#[test]
fn an_empty_batch_gives_parameters_a_zero_gradient() {
    let of_parameters = |case: &Case| {
        let ops = ["bias_backward", "separable_conv_backward", "deformable_conv_backward"];
        let is_conv = case.op.contains("conv") && case.op.ends_with("_weight_backward");
        (is_conv || ops.contains(&case.op.as_str())) && case.input("upstream").shape().len() > 1
    };
    let emptied = |value: &Value| filled(&[&[0], &value.shape()[1..]].concat(), 0.0);
    check_each(golden::cases().filter(of_parameters), |case| {
        let mut empty = case.clone();
        for (name, input) in &mut empty.inputs {
            if ["upstream", "input", "offsets", "mask"].contains(&name.as_str()) {
                *input = emptied(input).into();
            }
        }
        // These outputs are the gradients of the input, the offsets and the mask.
        let per_image: &[usize] = match case.op.as_str() {
            "separable_conv_backward" => &[0],
            "deformable_conv_backward" => &[0, 2, 4],
            _ => &[],
        };
        let zeros = |(index, full): (usize, &Value)| match per_image.contains(&index) {
            true => emptied(full).into(),
            false => filled(full.shape(), 0.0).into(),
        };
        same_bits_everywhere(
            &empty,
            &on_cpu(case).iter().enumerate().map(zeros).collect::<Vec<_>>(),
        )
    });
}
