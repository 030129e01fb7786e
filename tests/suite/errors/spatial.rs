//! Bad arguments to the layers that work across positions, and to their gradients.

use samebits::{
    Backend, CpuBackend, GridSampleOptions, IndexTensor, InterpolateMode, InterpolateOptions,
    NmsOptions, RoiAlignOptions, Tensor,
};

use super::{check_error, refused, set, shaped};
use crate::backends::{self, Named};
use crate::compare::{check_each, ones, tensor};
use crate::golden;

#[test]
fn bad_convolution_gradients() {
    for op in ["conv", "conv_transpose"] {
        let [input, weight] = ["input", "weight"].map(|of| format!("{op}_{of}_backward/defaults"));
        for name in [&input, &weight] {
            refused([
                (set(name, "stride", [1, 0]), ["stride", "", "0"]),
                (set(name, "dilation", [1, 1, 1]), ["dilation", "2", "[1, 1, 1]"]),
                (set(name, "groups", 2), ["groups", "3", "2"]),
            ]);
        }
        refused([
            (set(&input, "input_shape", [4, 3]), ["input_shape", "", "[4, 3]"]),
            (set(&input, "input_shape", [2, 0, 4, 3]), ["input_shape", "", "[2, 0, 4, 3]"]),
            (shaped(&input, "kernel", &[2, 2, 7, 4]), ["kernel", "3", "7"]),
            (shaped(&weight, "input", &[4, 3]), ["input", "", "[4, 3]"]),
            (set(&weight, "kernel_shape", [2, 3, 4]), ["kernel_shape", "", "[2, 3, 4]"]),
            (set(&weight, "kernel_shape", [2, 2, 7, 4]), ["kernel_shape", "3", "7"]),
            (set(&weight, "kernel_shape", [0, 2, 3, 4]), ["kernel_shape", "", "0"]),
        ]);
    }
    refused([
        (
            set("conv_weight_backward/defaults", "kernel_shape", [2, 9, 3, 4]),
            ["kernel_shape", "5", "9"],
        ),
        (shaped("bias_backward/rank_2", "upstream", &[]), ["upstream", "", "[]"]),
    ]);
}

#[test]
fn bad_transposed_convolutions() {
    let (plain, padded) = ("conv_transpose/defaults", "conv_transpose/output_padding");
    let (fused, weight) =
        ("conv_transpose_fused/everything", "transposed_kernel_from_pytorch/rank_4");
    refused([
        (shaped(plain, "input", &[2, 0, 4, 3]), ["input", "", "[2, 0, 4, 3]"]),
        (shaped(plain, "kernel", &[3, 2, 5, 4]), ["kernel", "3", "5"]),
        (shaped(plain, "kernel", &[3, 3, 4]), ["kernel", "", "[3, 3, 4]"]),
        (shaped(plain, "bias", &[3]), ["bias", "4", "3"]),
        (set(plain, "stride", 0), ["stride", "", "0"]),
        (set(plain, "dilation", 0), ["dilation", "", "0"]),
        (set(plain, "padding", 3), ["padding", "", ""]),
        (set(padded, "output_padding", [1, 4]), ["output_padding", "3", "4"]),
        (set(padded, "output_padding", [2, 2]), ["output_padding", "2", "2"]),
        (set(padded, "output_padding", [0, 0, 0]), ["output_padding", "2", "[0, 0, 0]"]),
        (set("conv_transpose/grouped", "groups", 4), ["groups", "6", "4"]),
        (shaped(fused, "residual", &[2, 8, 4, 6]), ["residual", "[2, 4, 8, 6]", "[2, 8, 4, 6]"]),
        (set(weight, "groups", 4), ["groups", "6", "4"]),
        (set(weight, "groups", 0), ["groups", "", "0"]),
        (shaped(weight, "weight", &[6]), ["weight", "", "[6]"]),
    ]);
}

#[test]
fn bad_depthwise_and_separable_convolutions() {
    let [forward, input, weight] =
        ["", "_input_backward", "_weight_backward"].map(|end| format!("depthwise_conv{end}/2d"));
    for name in [&forward, &input] {
        refused([
            (shaped(name, "kernel", &[3, 2, 1, 6]), ["kernel", "3", "[3, 2, 1, 6]"]),
            (shaped(name, "kernel", &[3, 3, 2]), ["kernel", "", "[3, 3, 2]"]),
        ]);
    }
    refused([&forward, &input, &weight].map(|name| (set(name, "groups", 2), ["groups", "3", "2"])));
    refused([
        (shaped(&forward, "bias", &[3]), ["bias", "6", "3"]),
        (set(&input, "input_shape", [5, 3]), ["input_shape", "", "[5, 3]"]),
        (set(&weight, "kernel_shape", [3, 2, 1, 6]), ["kernel_shape", "3", "[3, 2, 1, 6]"]),
    ]);
    for name in ["separable_conv/2d", "separable_conv_backward/2d"] {
        refused([
            (shaped(name, "depthwise_kernel", &[3, 2, 4, 3]), ["depthwise_kernel", "2", "4"]),
            (shaped(name, "depthwise_bias", &[2]), ["depthwise_bias", "6", "2"]),
            (shaped(name, "pointwise_kernel", &[1, 1, 2, 5]), ["pointwise_kernel", "6", "2"]),
            (shaped(name, "pointwise_kernel", &[2, 2, 6, 5]), ["pointwise_kernel", "1", "2"]),
            (shaped(name, "pointwise_bias", &[6]), ["pointwise_bias", "5", "6"]),
        ]);
    }
}

#[test]
fn bad_deformable_convolutions() {
    for name in ["deformable_conv/grouped", "deformable_conv_backward/grouped"] {
        refused([
            (shaped(name, "input", &[2, 4, 6]), ["input", "", "[2, 4, 6]"]),
            (shaped(name, "kernel", &[1, 2, 5, 4]), ["kernel", "3", "5"]),
            (shaped(name, "offsets", &[2, 2, 3, 12]), ["offsets", "[2, 3, 2, ", "[2, 2, 3, 12]"]),
            // Not two for each tap, no offset group, and groups that do not divide the channels.
            (shaped(name, "offsets", &[2, 3, 2, 13]), ["offsets", "", "13"]),
            (shaped(name, "offsets", &[2, 3, 2, 0]), ["offsets", "", "0"]),
            (shaped(name, "offsets", &[2, 3, 2, 16]), ["offsets", "6", ""]),
            (shaped(name, "mask", &[2, 3, 2, 2]), ["mask", "[2, 3, 2, 6]", "[2, 3, 2, 2]"]),
        ]);
    }
    refused([(shaped("deformable_conv/bias", "bias", &[6]), ["bias", "4", "6"])]);
}

#[test]
fn bad_adaptive_pools_and_pool_gradients() {
    for op in ["max_pool_with_indices", "max_pool_backward", "avg_pool_backward"] {
        let name = &format!("{op}/defaults");
        refused([
            (set(name, "stride", [0, 1]), ["stride", "", "0"]),
            (set(name, "kernel", [2, 9]), ["kernel", "7", "9"]),
            (set(name, "padding", [1, 4]), ["padding", "3", "4"]),
        ]);
    }
    for kind in ["max", "avg"] {
        let [forward, backward] =
            ["", "_backward"].map(|end| format!("adaptive_{kind}_pool{end}/2d"));
        refused([
            (set(&forward, "size", [3]), ["size", "2", "[3]"]),
            (set(&forward, "size", [3, 0]), ["size", "", "0"]),
            (shaped(&forward, "input", &[2, 0, 3, 2]), ["input", "", "[2, 0, 3, 2]"]),
        ]);
        // Other channels, another batch, another rank, and no window.
        for shape in [&[2, 3, 2, 5][..], &[1, 6, 5, 2], &[2, 15, 2], &[2, 0, 5, 2]] {
            refused([(
                shaped(&backward, "upstream", shape),
                ["upstream", "", &format!("{shape:?}")],
            )]);
        }
    }
    for name in
        ["max_pool_backward/1d", "adaptive_max_pool_backward/1d", "global_max_pool_backward/1d"]
    {
        refused([(shaped(name, "input", &[2, 3]), ["input", "", "[2, 3]"])]);
        refused([(
            set(&name.replace("max", "avg"), "input_shape", [2, 3]),
            ["input_shape", "", "[2, 3]"],
        )]);
    }
}

#[test]
fn bad_interpolation() {
    for op in ["interpolate", "interpolate_backward"] {
        let [sized, scaled] = ["linear", "nearest_exact"].map(|label| format!("{op}/{label}"));
        refused([
            (set(&sized, "size", [5, 0]), ["size", "", "0"]),
            (set(&sized, "size", [5, 4, 3]), ["size", "2", "[5, 4, 3]"]),
            (set(&scaled, "scale", [2.0, 2.0, 2.0]), ["scale", "2", ""]),
            (set(&scaled, "scale", [0.0; 0]), ["scale", "2", ""]),
            (set(&scaled, "scale", [-2.0]), ["scale", "", "-2"]),
            (set(&scaled, "scale", [0.1]), ["scale", "", "0.1"]),
            (set(&scaled, "antialias", true), ["antialias", "NearestExact", "true"]),
            (set(&scaled, "scale", [1e30]), ["scale", "", ""]),
        ]);
    }
    refused([
        (shaped("interpolate/linear", "input", &[2, 0, 7, 3]), ["input", "", "[2, 0, 7, 3]"]),
        (set("interpolate_backward/linear", "input_shape", [7, 3]), ["input_shape", "", "[7, 3]"]),
    ]);
}

#[test]
fn bad_grids() {
    for op in ["grid_sample", "grid_sample_input_backward", "grid_sample_grid_backward"] {
        // Three coordinates for two axes, another batch, and no axis of coordinates.
        for shape in [&[2, 3, 2, 3][..], &[1, 3, 2, 2], &[]] {
            let case = shaped(&format!("{op}/defaults"), "grid", shape);
            refused([(case, ["grid", "", &format!("{shape:?}")])]);
        }
    }
    refused([
        (shaped("grid_sample/defaults", "input", &[2, 0, 5, 3]), ["input", "", "[2, 0, 5, 3]"]),
        (
            set("grid_sample_input_backward/defaults", "input_shape", [2, 3]),
            ["input_shape", "", "[2, 3]"],
        ),
    ]);
}

#[test]
fn bad_unfolds_and_shuffles() {
    for name in ["unfold/defaults", "unfold_backward/defaults"] {
        refused([
            (set(name, "kernel", [2]), ["kernel", "2", "[2]"]),
            (set(name, "kernel", [2, 0]), ["kernel", "", "0"]),
            (set(name, "kernel", [2, 9]), ["kernel", "5", "9"]),
            (set(name, "groups", 2), ["groups", "1", "2"]),
        ]);
    }
    refused([(
        set("unfold_backward/defaults", "input_shape", [2, 3]),
        ["input_shape", "", "[2, 3]"],
    )]);
    for (name, argument, indivisible) in [
        ("pixel_shuffle", "input", [2, 3, 3, 12]),
        ("pixel_unshuffle", "input", [2, 6, 8, 9]),
        ("pixel_shuffle_backward", "upstream", [2, 8, 6, 9]),
        ("pixel_unshuffle_backward", "upstream", [2, 3, 3, 12]),
    ] {
        refused([
            (set(name, "factor", 0), ["factor", "", "0"]),
            (shaped(name, argument, &[6, 9, 9]), [argument, "", "[6, 9, 9]"]),
            (shaped(name, argument, &indivisible), ["factor", "", "3"]),
        ]);
    }
}

#[test]
fn bad_boxes() {
    for name in ["roi_align/defaults", "roi_align_backward/defaults"] {
        let images = |values: &[i32]| {
            let images = IndexTensor::from_vec([values.len()], values.to_vec()).unwrap();
            golden::case(name).with("images", images)
        };
        let boxes = |far| {
            golden::case(name).with("boxes", tensor(&[4, 4], &[0.0, 0.0, far, far].repeat(4)))
        };
        refused([
            (shaped(name, "boxes", &[4, 5]), ["boxes", "4", "[4, 5]"]),
            (images(&[0, 1, 0]), ["images", "[4]", "[3]"]),
            (images(&[0, 1, 7, 0]), ["images", "2", "7"]),
            (images(&[0, -1, 1, 0]), ["images", "2", "-1"]),
            (boxes(1e6), ["boxes", "", ""]),
            (boxes(f32::INFINITY), ["boxes", "", ""]),
            (set(name, "size", [2, 0]), ["size", "", "0"]),
            (set(name, "size", [2, 2, 2]), ["size", "2", "[2, 2, 2]"]),
            (set(name, "sampling_ratio", usize::MAX), ["sampling_ratio", "", ""]),
        ]);
    }
    let suppression = "non_max_suppression/defaults";
    refused([
        (shaped("roi_align/defaults", "input", &[2, 7, 3]), ["input", "", "[2, 7, 3]"]),
        (
            set("roi_align_backward/defaults", "input_shape", [2, 7, 3]),
            ["input_shape", "", "[2, 7, 3]"],
        ),
        (shaped(suppression, "boxes", &[4, 40]), ["boxes", "4", "[4, 40]"]),
        (set(suppression, "iou_threshold", 1.5), ["iou_threshold", "1", "1.5"]),
        (set(suppression, "iou_threshold", -0.5), ["iou_threshold", "0", "-0.5"]),
        (shaped(suppression, "scores", &[39]), ["scores", "[40]", "[39]"]),
    ]);
}

/// A case's options are JSON, which has no NaN.
#[test]
fn options_that_are_not_numbers() {
    let (input, boxes) = (ones(&[1, 3, 3, 1]), ones(&[1, 4]));
    let images = IndexTensor::from_vec([1], vec![0]).unwrap();
    check_each(0..backends::all().len(), |&index| {
        let Named { backend, .. } = &backends::all()[index];
        let cubic = InterpolateOptions::to_size(2).mode(InterpolateMode::Cubic);
        for (options, argument) in [
            (InterpolateOptions::by_scale(&[f64::NAN]), "scale"),
            (cubic.cubic_coefficient(f64::NAN), "cubic_coefficient"),
        ] {
            check_error(
                backend.interpolate(&input, &options),
                "interpolate",
                [argument, "", "NaN"],
            )?;
        }
        for (options, argument) in [
            (NmsOptions::new(f32::NAN), "iou_threshold"),
            (NmsOptions::new(0.5).score_threshold(f32::NAN), "score_threshold"),
        ] {
            let kept = backend.non_max_suppression(&boxes, &ones(&[1]), &options);
            check_error(kept, "non_max_suppression", [argument, "", "NaN"])?;
        }
        let options = RoiAlignOptions::new(2).spatial_scale(f32::NAN);
        let regions = backend.roi_align(&input, &boxes, &images, &options);
        check_error(regions, "roi_align", ["spatial_scale", "", "NaN"])
    });
}

#[test]
fn sizes_that_would_be_misread() {
    let [long, point] = [(1 << 24) + 1, 1].map(|len| Tensor::zeros([1, len, 1]).unwrap());
    let sampled = CpuBackend.grid_sample(&long, &point, &GridSampleOptions::new());
    check_error(sampled, "grid_sample", ["input", "16777216", "16777217"]).unwrap();

    let mut options = InterpolateOptions::to_size(100);
    options.scale = vec![2.0];
    let resized = CpuBackend.interpolate(&point, &options);
    check_error(resized, "interpolate", ["scale", "100", "2"]).unwrap();
}
