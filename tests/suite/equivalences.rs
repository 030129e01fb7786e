//! Different routes to one result give the same bits.

mod adjoints;
mod spatial;

use samebits::{Backend, CpuBackend, Tensor};

use crate::backends::{self, Named};
use crate::compare::{Verdict, check_each, on_cpu, same_bits, same_bits_in_bulk};
use crate::sweeps::windows::{Conv, conv_geometries};
use crate::table::{self, Case, Random, Value};
use crate::{golden, sweeps};

/// The golden cases and the sweeps, special values included, of these operations.
pub fn cases_of(ops: &[&str]) -> impl Iterator<Item = Case> {
    let all = golden::cases().chain(sweeps::ordinary()).chain(sweeps::special());
    all.filter(|case| ops.contains(&case.op.as_str()))
}

/// Operations that treat each item along the first axis of `input` on its own.
const ITEM_BY_ITEM: &str = "\
    neg relu sqrt reciprocal exp log erf tanh_act sigmoid silu mish gelu gelu_erf activate \
    mul_scalar relu_backward nchw_to_nhwc nhwc_to_nchw linear linear_fused \
    softmax_last_dim log_softmax_last_dim logsumexp_last_dim \
    layer_norm_last_dim rms_norm_last_dim batch_norm2d_nhwc group_norm_nhwc \
    conv conv_fused conv2d_nhwc depthwise_conv2d_nhwc separable_conv2d_nhwc \
    transpose_conv2d_nhwc deformable_conv2d_nhwc \
    max_pool avg_pool max_pool2d_nhwc avg_pool2d_nhwc global_max_pool global_avg_pool \
    conv_transpose conv_transpose_fused depthwise_conv separable_conv deformable_conv \
    max_pool_with_indices adaptive_max_pool adaptive_avg_pool \
    interpolate grid_sample unfold pixel_shuffle pixel_unshuffle";

/// Gradients that do the same along the first axis of `upstream`.
const GRADIENTS_ITEM_BY_ITEM: &str = "\
    conv2d_input conv_input conv_transpose_input depthwise_conv_input \
    max_pool avg_pool adaptive_max_pool adaptive_avg_pool global_max_pool global_avg_pool \
    interpolate grid_sample_input grid_sample_grid unfold pixel_shuffle pixel_unshuffle";

/// The inputs whose first axis counts independent items, as that of every output does. There are
/// none for an operation that is not named here.
pub fn batched_inputs(case: &Case) -> &'static [&'static str] {
    let is_in = |names: &str, op| names.split(' ').any(|name| Some(name) == op);
    match case.op.as_str() {
        "matmul_2d" => &["lhs"],
        "scaled_dot_product_attention" | "flash_attention" => &["query", "mask"],
        "roi_align" => &["boxes", "images"],
        "max_pool_backward_from_indices" => &["upstream", "indices"],
        op if is_in(GRADIENTS_ITEM_BY_ITEM, op.strip_suffix("_backward")) => {
            &["upstream", "input", "grid"]
        }
        op if is_in(ITEM_BY_ITEM, Some(op)) && case.input("input").shape().len() > 1 => {
            &["input", "residual", "offsets", "mask", "grid", "upstream"]
        }
        _ => &[],
    }
}

fn last_item(batch: &Value) -> Value {
    let shape = [&[1], &batch.shape()[1..]].concat();
    let len: usize = shape.iter().product();
    batch.rearranged(&shape, |element| (batch.shape()[0] - 1) * len + element)
}

/// The case with a batch of `size`, made by passing each batched input through `change`.
pub fn rebatched(case: &Case, size: usize, change: impl Fn(&Value) -> Value) -> Case {
    let mut changed = case.clone();
    for (name, input) in &mut changed.inputs {
        if batched_inputs(case).contains(&name.as_str()) {
            *input = change(input);
        }
    }
    if let Some(shape) = changed.options.get_mut("input_shape") {
        shape[0] = size.into();
    }
    changed
}

/// The last item of the batch gives the same bits alone as among the others.
pub fn check_alone(case: &Case) -> Verdict {
    let expected: Vec<_> = on_cpu(case).iter().map(last_item).collect();
    same_bits_in_bulk(&rebatched(case, 1, last_item), &expected)
}

#[test]
fn an_item_gives_the_same_bits_alone_as_in_a_batch() {
    let is_batch = |case: &Case| {
        batched_inputs(case).first().is_some_and(|name| case.input(name).shape()[0] > 1)
    };
    check_each(golden::cases().chain(sweeps::ordinary()).filter(is_batch), check_alone);
}

#[test]
fn a_fused_epilogue_gives_the_bits_of_the_separate_operations() {
    let output = |case: Case| on_cpu(&case).remove(0).float().clone();
    check_each(cases_of(&["conv_fused", "conv_transpose_fused", "linear_fused"]), |fused| {
        let step = |op: &str, input: Tensor| fused.clone().for_op(op).with("input", input);
        let mut bare = fused.clone().for_op(fused.op.trim_end_matches("_fused"));
        let bias = bare.inputs.remove("bias");
        let mut value = output(bare);
        let shape = value.shape().to_vec();
        if let Some(bias) = bias {
            value = CpuBackend.add(&value, bias.float()).unwrap();
        }
        if fused.inputs.contains_key("gamma") {
            let (channels, positions) = shape.split_last().unwrap();
            let image = value.reshape([1, 1, positions.iter().product(), *channels]).unwrap();
            value = output(step("batch_norm2d_nhwc", image)).reshape(&shape).unwrap();
        }
        if let Some(residual) = fused.optional_tensor("residual") {
            value = CpuBackend.add(&value, residual).unwrap();
        }
        if fused.options.contains_key("activation") {
            value = output(step("activate", value));
        }
        same_bits_in_bulk(fused, &[value.into()])
    });
}

/// The coordinates of a row-major index.
fn coordinates(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut coordinates = vec![0; shape.len()];
    for (coordinate, size) in coordinates.iter_mut().zip(shape).rev() {
        (*coordinate, index) = (index % size, index / size);
    }
    coordinates
}

/// One group's windows: a row for each output position, with zeros for the padding.
fn unfold(conv: &Conv, input: &Tensor, group: usize) -> Tensor {
    let positions = &conv.output_shape()[..=conv.axes.len()];
    let kernel: Vec<_> = conv.axes.iter().map(|axis| axis.kernel).collect();
    let (rows, taps) = (positions.iter().product(), kernel.iter().product());
    let mut values = Vec::new();
    for position in (0..rows).map(|row| coordinates(row, positions)) {
        for tap in (0..taps).map(|tap| coordinates(tap, &kernel)) {
            let pixel = conv.axes.iter().enumerate().try_fold(position[0], |outer, (i, axis)| {
                let padded = position[i + 1] * axis.stride + tap[i] * axis.dilation;
                let inside = padded.checked_sub(axis.padding[0]).filter(|&at| at < axis.size)?;
                Some(outer * axis.size + inside)
            });
            match pixel.map(|pixel| (pixel * conv.groups + group) * conv.inputs) {
                Some(start) => values.extend(&input.data()[start..][..conv.inputs]),
                None => values.resize(values.len() + conv.inputs, 0.0),
            }
        }
    }
    Tensor::from_vec([rows, taps * conv.inputs], values).unwrap()
}

/// For each group, `lhs(group)` times the group's columns of `rhs`, in the same columns of the result.
fn by_groups(conv: &Conv, shape: &[usize], rhs: &Value, lhs: impl Fn(usize) -> Tensor) -> Tensor {
    let channels = conv.groups * conv.outputs;
    let mut result = Tensor::zeros(shape).unwrap();
    for group in 0..conv.groups {
        let lhs = lhs(group);
        let in_group = |i| i / conv.outputs * channels + group * conv.outputs + i % conv.outputs;
        let rhs = rhs.rearranged(&[lhs.shape()[1], conv.outputs], in_group);
        let product = CpuBackend.matmul_2d(&lhs, rhs.float()).unwrap();
        let result = result.data_mut();
        product.data().iter().enumerate().for_each(|(i, &value)| result[in_group(i)] = value);
    }
    result
}

pub fn check_unfolded(conv: &Conv, random: &mut Random) -> Verdict {
    let mut case = conv.case(random);
    case.inputs.remove("bias");
    let patches = |group| unfold(conv, case.tensor("input"), group);
    let expected = by_groups(conv, &conv.output_shape(), case.input("kernel"), patches);
    same_bits_in_bulk(&case, &[expected.into()])
}

#[test]
fn a_convolution_is_the_matmul_of_its_unfolded_input() {
    let mut random = Random::new(100);
    check_each(conv_geometries(&mut random), |conv| check_unfolded(conv, &mut random));
}

#[test]
fn the_core_forms_are_special_cases_of_the_general_ones() {
    for (special, general) in [
        ("conv2d_nhwc", "conv"),
        ("conv2d_input_backward", "conv_input_backward"),
        ("transpose_conv2d_nhwc", "conv_transpose"),
        ("depthwise_conv2d_nhwc", "depthwise_conv"),
        ("separable_conv2d_nhwc", "separable_conv"),
        ("max_pool2d_nhwc", "max_pool"),
        ("avg_pool2d_nhwc", "avg_pool"),
        ("flash_attention", "scaled_dot_product_attention"),
    ] {
        check_each(cases_of(&[special]), |case| {
            same_bits(Ok(on_cpu(case)), &on_cpu(&case.clone().for_op(general)))
        });
    }
}

#[test]
fn silu_is_x_times_sigmoid() {
    let finite = |case: &Case| case.tensor("input").data().iter().all(|x| x.is_finite());
    check_each(cases_of(&["silu"]).filter(finite), |case| {
        let x = case.tensor("input");
        same_bits_in_bulk(case, &[CpuBackend.mul(x, &CpuBackend.sigmoid(x)).unwrap().into()])
    });
}

/// The case with inputs that share nothing, so that none has been packed.
fn unshared(case: &Case) -> Case {
    let copy =
        |(name, input): (&String, &Value)| (name.clone(), input.rearranged(input.shape(), |i| i));
    Case { inputs: case.inputs.iter().map(copy).collect(), ..case.clone() }
}

#[test]
fn writing_to_an_input_after_use_leaves_nothing_stale() {
    check_each(golden::cases(), |original| {
        for Named { name: backend_name, backend, .. } in backends::bulk() {
            let mut case = unshared(original);
            table::run(backend.as_ref(), &case).unwrap();
            for name in original.inputs.keys() {
                let Some(Value::Float(tensor)) = case.inputs.get_mut(name) else { continue };
                tensor.data_mut().reverse();
                same_bits(table::run(backend.as_ref(), &case), &on_cpu(&unshared(&case)))
                    .map_err(|why| format!("on {backend_name}, after writing {name}: {why}"))?;
            }
        }
        Ok(())
    });
}

/// A reshaped tensor shares its storage, and with it whatever was packed for another shape or use.
#[test]
fn one_weight_tensor_can_serve_under_several_shapes() {
    let mut random = Random::new(101);
    let weights = random.tensor(&[2 * 2 * 6 * 12]);
    let uses = [
        ("conv", [2, 2, 6, 12], 6, 1),
        ("conv", [2, 2, 6, 12], 12, 2),
        ("conv", [2, 2, 12, 6], 12, 1),
        ("conv", [4, 6, 1, 12], 12, 12),
        ("conv", [4, 6, 1, 12], 1, 1),
        ("transpose_conv2d_nhwc", [2, 2, 6, 12], 6, 1),
        ("depthwise_conv2d_nhwc", [2, 2, 6, 12], 6, 1),
    ];
    let mut cases = Vec::new();
    for stride in [[1, 1], [2, 1], [1, 2]] {
        for (op, shape, channels, groups) in uses {
            let case = sweeps::drawn(&mut random, op, &[("input", &[1, 6, 7, channels])]);
            cases.push(
                case.with("kernel", weights.reshape(shape).unwrap())
                    .set("groups", groups)
                    .set("stride", stride),
            );
        }
    }
    for [k, n] in [[24, 12], [12, 24]] {
        let shapes = [("lhs", &[5, k][..]), ("upstream", &[5, n])];
        let case = sweeps::drawn(&mut random, "matmul_2d", &shapes)
            .with("rhs", weights.reshape([k, n]).unwrap());
        cases.extend([case.clone().for_op("matmul_backward"), case]);
    }
    check_each(cases, |case| same_bits_in_bulk(case, &on_cpu(&unshared(case))));
}

/// Elsewhere `matrixmultiply` rounds each product.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[test]
fn matmul_gives_the_bits_of_matrixmultiply() {
    #[cfg(target_arch = "x86_64")]
    if !(is_x86_feature_detected!("fma") && is_x86_feature_detected!("avx2")) {
        return crate::skip::cannot_run("this CPU lacks FMA or AVX2");
    }
    let matmuls = sweeps::ordinary().into_iter().filter(|case| case.op == "matmul_2d");
    check_each(matmuls, |case| {
        let (lhs, rhs) = (case.tensor("lhs"), case.tensor("rhs"));
        let mut product = Tensor::zeros([lhs.shape()[0], rhs.shape()[1]]).unwrap();
        <f32 as crate::blas::Blas>::gemm(lhs, rhs, product.data_mut());
        same_bits_in_bulk(case, &[product.into()])
    });
}
