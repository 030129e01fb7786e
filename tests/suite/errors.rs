//! A bad argument gives an error that names the operation, the argument, and what was expected and
//! found.

pub mod mutations;
mod spatial;

use samebits::{KernelError, Pixels, Tensor};
use serde_json::{Value as Json, json};

use crate::backends::{self, Named};
use crate::compare::{Verdict, check_each, ones, tensor};
use crate::golden;
use crate::table::Case;

/// The argument at fault, and text that the error's `expected` and `found` must contain.
pub type Blame<'a> = [&'a str; 3];

pub fn check_error<T>(result: Result<T, KernelError>, op: &str, blame: Blame<'_>) -> Verdict {
    let Err(error) = result else { return Err("it was accepted".into()) };
    let message = error.to_string();
    if let KernelError::InvalidArgument { operation, argument, expected, found } = &error
        && (*operation, *argument) == (op, blame[0])
        && expected.contains(blame[1])
        && found.contains(blame[2])
        && [op, argument, expected, found].iter().all(|part| message.contains(part))
    {
        return Ok(());
    }
    Err(format!("wanted {op} to blame {blame:?}, got: {message}"))
}

#[track_caller]
pub fn refused<'a>(cases: impl IntoIterator<Item = (Case, Blame<'a>)>) {
    check_each(cases, |(case, blame)| {
        backends::check_all(case, |found| check_error(found, &case.op, *blame))
    });
}

/// A golden case with an input of another shape.
pub fn shaped(name: &str, input: &str, shape: &[usize]) -> Case {
    golden::case(name).with(input, ones(shape))
}

/// A golden case with another option.
pub fn set(name: &str, option: &str, value: impl Into<Json>) -> Case {
    golden::case(name).set(option, value)
}

#[test]
fn shapes_that_do_not_broadcast() {
    for op in ["add", "sub", "mul", "div", "add_backward", "sub_backward", "mul_backward"] {
        refused([(shaped(&format!("{op}/same"), "rhs", &[3, 7]), ["rhs", "11", "7"])]);
    }
}

#[test]
fn an_upstream_of_another_shape_even_with_as_many_elements() {
    // The gradient of a sum takes any upstream that broadcasts to the original shape.
    refused([(
        shaped("reduce_sum_backward", "upstream", &[30]),
        ["upstream", "[2, 3, 5]", "[30]"],
    )]);
    // These take the shape of their forward's result from `upstream`.
    let free = [
        "reduce_sum_backward",
        "bias_backward",
        "dropout_backward",
        "embedding_backward",
        "adaptive_avg_pool_backward",
        "adaptive_max_pool_backward",
        "pixel_shuffle_backward",
        "pixel_unshuffle_backward",
    ];
    let has_one_right_shape =
        |case: &Case| case.inputs.contains_key("upstream") && !free.contains(&case.op.as_str());
    check_each(golden::cases().filter(has_one_right_shape), |case| {
        let right = case.tensor("upstream").shape();
        let reversed = right.iter().rev().copied().collect();
        let others = [reversed, vec![right.iter().product()], [&[1], right].concat()];
        others.iter().filter(|shape| *shape != right).try_for_each(|shape| {
            let blame = ["upstream", &format!("{right:?}"), &format!("{shape:?}")];
            let case = case.clone().with("upstream", ones(shape));
            backends::check_all(&case, |found| check_error(found, &case.op, blame))
        })
    });
}

#[test]
fn bad_matmuls() {
    refused([
        (shaped("matmul_2d", "lhs", &[13]), ["lhs", "", "[13]"]),
        (shaped("matmul_2d", "rhs", &[2, 13, 19]), ["rhs", "", "[2, 13, 19]"]),
        (shaped("matmul_2d", "rhs", &[12, 19]), ["rhs", "13", "12"]),
        (shaped("matmul_backward", "rhs", &[8, 9]), ["rhs", "7", "8"]),
        (shaped("linear/tokens", "input", &[]), ["input", "", "[]"]),
        (shaped("linear/tokens", "weight", &[12, 18]), ["weight", "11", "12"]),
        (shaped("linear/tokens", "bias", &[17]), ["bias", "18", "17"]),
        (
            shaped("linear_fused/everything", "residual", &[3, 2, 18]),
            ["residual", "[2, 3, 18]", "[3, 2, 18]"],
        ),
        (shaped("linear_fused/everything", "mean", &[17]), ["mean", "18", "17"]),
    ]);
}

#[test]
fn bad_convolutions() {
    let (plain, grouped, fused) =
        ("conv/defaults", "conv/grouped", "conv_fused/everything_1_groups");
    refused([
        (shaped(plain, "input", &[4, 3]), ["input", "", "[4, 3]"]),
        (shaped(plain, "input", &[1, 1, 1, 4, 5, 3]), ["input", "", "[1, 1, 1, 4, 5, 3]"]),
        (shaped(plain, "kernel", &[2, 3, 4]), ["kernel", "", "[2, 3, 4]"]),
        (shaped(plain, "kernel", &[2, 3, 7, 4]), ["kernel", "3", "7"]),
        (shaped(plain, "kernel", &[2, 9, 3, 4]), ["kernel", "5", "9"]),
        (shaped(plain, "kernel", &[0, 3, 3, 4]), ["kernel", "", "0"]),
        (shaped(plain, "bias", &[7]), ["bias", "4", "7"]),
        (shaped(plain, "bias", &[2, 2]), ["bias", "4", "[2, 2]"]),
        (set(plain, "stride", [1, 0]), ["stride", "", "0"]),
        (set(plain, "stride", [1, 1, 1]), ["stride", "2", ""]),
        (set(plain, "dilation", 0), ["dilation", "", "0"]),
        (set(plain, "dilation", [1, 4]), ["kernel", "5", "9"]),
        (set(plain, "padding", json!([[1, 1], [1, 1], [1, 1]])), ["padding", "2", ""]),
        (set(plain, "groups", 0), ["groups", "", "0"]),
        (set(grouped, "groups", 4), ["groups", "6", "4"]),
        (shaped(grouped, "kernel", &[2, 3, 2, 10]), ["groups", "10", "3"]),
        (shaped(fused, "residual", &[2, 4, 3, 6]), ["residual", "[2, 3, 4, 6]", "[2, 4, 3, 6]"]),
        (shaped(fused, "variance", &[5]), ["variance", "6", "5"]),
    ]);
}

#[test]
fn bad_core_convolutions() {
    let (depthwise, separable) = ("depthwise_conv2d_nhwc", "separable_conv2d_nhwc");
    let (transposed, deformable) = ("transpose_conv2d_nhwc", "deformable_conv2d_nhwc");
    let gradient = "conv2d_input_backward/dense";
    for name in ["conv2d_nhwc", depthwise, separable, transposed, gradient] {
        refused([[0, 1], [1, 0]].map(|stride| (set(name, "stride", stride), ["stride", "", "0"])));
    }
    for name in ["conv2d_nhwc", depthwise, separable, transposed, deformable] {
        refused([(shaped(name, "input", &[2, 5, 3]), ["input", "", "[2, 5, 3]"])]);
    }
    refused([
        (shaped("conv2d_nhwc", "kernel", &[7, 2, 3, 5]), ["kernel", "5", "7"]),
        (shaped("conv2d_nhwc", "kernel", &[3, 2, 4, 5]), ["kernel", "3", "4"]),
        (shaped("conv2d_nhwc", "bias", &[6]), ["bias", "5", "6"]),
        (shaped(depthwise, "kernel", &[3, 2, 8, 1]), ["kernel", "9", "8"]),
        (shaped(depthwise, "kernel", &[3, 6, 9, 1]), ["kernel", "5", "6"]),
        (shaped(depthwise, "bias", &[8]), ["bias", "9", "8"]),
        (shaped(separable, "depthwise_kernel", &[3, 2, 4, 2]), ["depthwise_kernel", "3", "4"]),
        (shaped(separable, "depthwise_bias", &[3]), ["depthwise_bias", "6", "3"]),
        (shaped(separable, "pointwise_kernel", &[1, 1, 3, 5]), ["pointwise_kernel", "6", "3"]),
        (shaped(separable, "pointwise_kernel", &[2, 2, 6, 5]), ["pointwise_kernel", "1", "2"]),
        (shaped(separable, "pointwise_bias", &[6]), ["pointwise_bias", "5", "6"]),
        (shaped(transposed, "input", &[2, 0, 4, 3]), ["input", "", "0"]),
        (shaped(transposed, "kernel", &[3, 2, 5, 4]), ["kernel", "3", "5"]),
        (shaped(transposed, "bias", &[3]), ["bias", "4", "3"]),
        (set(deformable, "stride", 0), ["stride", "", "0"]),
        (shaped(deformable, "weight", &[3, 2, 5, 4]), ["weight", "3", "5"]),
        (
            shaped(deformable, "offsets", &[2, 5, 3, 12]),
            ["offsets", "[2, 3, 5, 12]", "[2, 5, 3, 12]"],
        ),
        (shaped(deformable, "bias", &[3]), ["bias", "4", "3"]),
        (set(gradient, "input_shape", [5, 6, 3]), ["input_shape", "", "[5, 6, 3]"]),
        (shaped(gradient, "kernel", &[3, 2, 7, 4]), ["kernel", "3", "7"]),
    ]);
}

#[test]
fn bad_pools() {
    for kind in ["max", "avg"] {
        let (general, core) = (&format!("{kind}_pool/defaults"), &format!("{kind}_pool2d_nhwc"));
        let global = &format!("global_{kind}_pool/2d");
        for name in [general, core] {
            refused([
                (set(name, "stride", [0, 1]), ["stride", "", "0"]),
                (set(name, "kernel", [2, 0]), ["kernel", "", "0"]),
                (set(name, "kernel", [2, 9]), ["kernel", "7", "9"]),
                (shaped(name, "input", &[5, 7]), ["input", "", "[5, 7]"]),
            ]);
        }
        refused([
            (set(general, "kernel", [2, 2, 2]), ["kernel", "2", ""]),
            (set(general, "dilation", 0), ["dilation", "", "0"]),
            (shaped(global, "input", &[5, 7]), ["input", "", "[5, 7]"]),
            (shaped(global, "input", &[1, 0, 4, 3]), ["input", "", "[1, 0, 4, 3]"]),
        ]);
    }
}

#[test]
fn bad_norms() {
    let (layer, rms) = ("layer_norm_last_dim", "rms_norm_last_dim");
    let (batch, group) = ("batch_norm2d_nhwc", "group_norm_nhwc/2_groups");
    for (name, channels) in [(layer, "37"), (rms, "37"), (batch, "19"), (group, "6")] {
        let parameters = golden::case(name).inputs.into_keys().filter(|input| input != "input");
        for parameter in parameters {
            refused([(shaped(name, &parameter, &[5]), [&parameter, channels, "5"])]);
        }
        refused([
            (set(name, "epsilon", -1.0), ["epsilon", "", "-1"]),
            (shaped(name, "input", &[]), ["input", "", "[]"]),
        ]);
    }
    refused([
        (set(group, "num_groups", 0), ["num_groups", "", "0"]),
        (set(group, "num_groups", 4), ["num_groups", "6", "4"]),
    ]);
    for op in ["softmax", "log_softmax", "logsumexp"] {
        refused([(shaped(&format!("{op}_last_dim/rows"), "input", &[]), ["input", "", "[]"])]);
    }
}

#[test]
fn bad_attention() {
    for name in ["scaled_dot_product_attention/biased", "flash_attention/biased"] {
        refused([
            (shaped(name, "query", &[1, 4, 3]), ["query", "", "[1, 4, 3]"]),
            (shaped(name, "key", &[7, 2]), ["key", "3", "2"]),
            (shaped(name, "value", &[6, 5]), ["value", "7", "6"]),
            (shaped(name, "mask", &[7, 4]), ["mask", "[4, 7]", "[7, 4]"]),
        ]);
    }
}

#[test]
fn bad_embeddings() {
    let name = "embedding_lookup/rank_1";
    refused([(shaped(name, "weight", &[30]), ["weight", "", "[30]"])]);
    for index in [-1.0, 1.9, f32::NAN, 6.0, f32::INFINITY] {
        let case = golden::case(name).with("indices", tensor(&[3], &[0.0, index, 5.0]));
        refused([(case, ["indices", "6", &index.to_string()])]);
    }
}

#[test]
fn a_dropout_probability_outside_zero_to_one() {
    check_each([-0.1, 1.1, f32::NAN, f32::INFINITY], |&p| {
        backends::all().iter().try_for_each(|Named { backend, .. }| {
            [true, false].into_iter().try_for_each(|training| {
                check_error(
                    backend.dropout(&ones(&[4]), p, 0, training),
                    "dropout",
                    ["p", "1", &p.to_string()],
                )
            })
        })
    });
}

#[test]
fn layout_changes_of_the_wrong_rank() {
    refused([
        (shaped("transpose_2d", "input", &[2, 3, 4]), ["input", "", "[2, 3, 4]"]),
        (shaped("nchw_to_nhwc/rank_4", "input", &[2, 3]), ["input", "", "[2, 3]"]),
        (shaped("nhwc_to_nchw/rank_4", "input", &[1; 6]), ["input", "", "[1, 1, 1, 1, 1, 1]"]),
        (shaped("kernel_from_pytorch/rank_4", "weight", &[7]), ["weight", "", "[7]"]),
    ]);
}

#[test]
fn bad_pictures() {
    refused([
        (set("resize_pixels/bilinear_down", "size", [0, 4]), ["height", "", "0"]),
        (set("resize_pixels/bilinear_down", "size", [4, 0]), ["width", "", "0"]),
        (set("normalize_pixels/rgb", "mean", [0.5, 0.5]), ["mean", "3", "2"]),
        (set("normalize_pixels/rgb", "std", [0.5; 4]), ["std", "3", "4"]),
    ]);
}

#[test]
fn pixels_that_reach_outside_their_bytes() {
    let bytes = [0; 24];
    let whole = Pixels::new(&bytes, 2, 4, 3).unwrap();
    let huge = usize::MAX;
    let attempts = [
        Pixels::new(&bytes, 2, 5, 3),
        Pixels::new(&bytes, huge, huge, 3),
        Pixels::new(&bytes, huge / 2 + 3, 4, 3),
        Pixels::strided(&bytes, 2, 4, 3, 11),
        Pixels::strided(&bytes, 2, 4, 3, 13),
        Pixels::strided(&bytes, 3, 2, 3, huge / 2 + 1),
        whole.crop(1, 0, 2, 4),
        whole.crop(0, 1, 2, 4),
        whole.crop(huge, huge, 2, 2),
    ];
    check_each(0..attempts.len(), |&index| match &attempts[index] {
        Err(KernelError::InvalidArgument { .. } | KernelError::TooLarge { .. }) => Ok(()),
        Err(other) => Err(other.to_string()),
        Ok(_) => Err("it was accepted".into()),
    });
}

#[test]
fn a_shape_that_does_not_fit_the_values() {
    check_error(Tensor::from_vec([2, 3], vec![0.0; 5]), "from_vec", ["shape", "5", "[2, 3]"])
        .unwrap();
    check_error(ones(&[5]).reshape([2, 3]), "reshape", ["shape", "5", "[2, 3]"]).unwrap();
}
