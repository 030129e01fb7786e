//! Convolutions and their gradients: plain, depthwise, separable, transposed and deformable.

use samebits::{
    BackwardOps, ConvAlgorithm, ConvOptions, ConvTransposeOptions, SeparableConv2dParams,
};

use super::case::set_if;
use super::matmul::epilogue;
use super::value::IntoOutcome;
use super::{Case, Outcome, Value};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    [forward, backward, core].iter().find_map(|part| part(backend, case))
}

fn forward(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [input, kernel, offsets] =
        ["input", "kernel", "offsets"].map(|name| move || case.tensor(name));
    let [bias, mask] = ["bias", "mask"].map(|name| move || case.optional_tensor(name));
    Some(match case.op.as_str() {
        "conv" => backend.conv(input(), kernel(), bias(), &options(case)).outcome(),
        "conv_fused" => {
            backend.conv_fused(input(), kernel(), bias(), &options(case), &epilogue(case)).outcome()
        }
        "conv_transpose" => {
            backend.conv_transpose(input(), kernel(), bias(), &transposed(case)).outcome()
        }
        "conv_transpose_fused" => backend
            .conv_transpose_fused(input(), kernel(), bias(), &transposed(case), &epilogue(case))
            .outcome(),
        "depthwise_conv" => {
            backend.depthwise_conv(input(), kernel(), bias(), &options(case)).outcome()
        }
        "separable_conv" => {
            backend.separable_conv(input(), separable(case), &options(case)).outcome()
        }
        "deformable_conv" => backend
            .deformable_conv(input(), kernel(), offsets(), mask(), bias(), &options(case))
            .outcome(),
        _ => return None,
    })
}

fn backward(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [upstream, input, kernel] =
        ["upstream", "input", "kernel"].map(|name| move || case.tensor(name));
    let [input_shape, kernel_shape] =
        ["input_shape", "kernel_shape"].map(|name| move || case.option::<Vec<usize>>(name));
    Some(match case.op.as_str() {
        "bias_backward" => backend.bias_backward(upstream()).outcome(),
        "conv_input_backward" => backend
            .conv_input_backward(upstream(), kernel(), &input_shape(), &options(case))
            .outcome(),
        "conv_weight_backward" => backend
            .conv_weight_backward(upstream(), input(), &kernel_shape(), &options(case))
            .outcome(),
        "conv_transpose_input_backward" => backend
            .conv_transpose_input_backward(upstream(), kernel(), &input_shape(), &transposed(case))
            .outcome(),
        "conv_transpose_weight_backward" => backend
            .conv_transpose_weight_backward(upstream(), input(), &kernel_shape(), &transposed(case))
            .outcome(),
        "depthwise_conv_input_backward" => backend
            .depthwise_conv_input_backward(upstream(), kernel(), &input_shape(), &options(case))
            .outcome(),
        "depthwise_conv_weight_backward" => backend
            .depthwise_conv_weight_backward(upstream(), input(), &kernel_shape(), &options(case))
            .outcome(),
        "separable_conv_backward" => backend
            .separable_conv_backward(upstream(), input(), separable(case), &options(case))
            .map(|of| {
                let gradients = [
                    of.input,
                    of.depthwise_kernel,
                    of.depthwise_bias,
                    of.pointwise_kernel,
                    of.pointwise_bias,
                ];
                gradients.map(Value::from).into()
            }),
        "deformable_conv_backward" => {
            let (offsets, mask) = (case.tensor("offsets"), case.optional_tensor("mask"));
            let gradients = backend.deformable_conv_backward(
                upstream(),
                input(),
                kernel(),
                offsets,
                mask,
                &options(case),
            );
            gradients.map(|of| {
                let always = [of.input, of.kernel, of.offsets, of.bias];
                always.into_iter().chain(of.mask).map(Value::from).collect()
            })
        }
        _ => return None,
    })
}

/// The two-axis forms that take their strides as plain arguments.
fn core(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [input, kernel, upstream] =
        ["input", "kernel", "upstream"].map(|name| move || case.tensor(name));
    let bias = || case.optional_tensor("bias");
    let stride = |axis: usize| case.option::<[usize; 2]>("stride")[axis];
    Some(match case.op.as_str() {
        "conv2d_nhwc" => {
            backend.conv2d_nhwc(input(), kernel(), bias(), stride(0), stride(1)).outcome()
        }
        "depthwise_conv2d_nhwc" => {
            backend.depthwise_conv2d_nhwc(input(), kernel(), bias(), stride(0), stride(1)).outcome()
        }
        "transpose_conv2d_nhwc" => {
            backend.transpose_conv2d_nhwc(input(), kernel(), bias(), stride(0), stride(1)).outcome()
        }
        "separable_conv2d_nhwc" => {
            backend.separable_conv2d_nhwc(input(), separable(case), stride(0), stride(1)).outcome()
        }
        "deformable_conv2d_nhwc" => {
            let (weight, offsets) = (case.tensor("weight"), case.tensor("offsets"));
            let (stride, padding) = (case.option("stride"), case.option("padding"));
            backend
                .deformable_conv2d_nhwc(input(), weight, offsets, bias(), stride, padding)
                .outcome()
        }
        "conv2d_input_backward" => {
            let shape: Vec<usize> = case.option("input_shape");
            backend
                .conv2d_input_backward(upstream(), kernel(), &shape, stride(0), stride(1))
                .outcome()
        }
        _ => return None,
    })
}

fn separable(case: &Case) -> SeparableConv2dParams<'_> {
    SeparableConv2dParams {
        depthwise_kernel: case.tensor("depthwise_kernel"),
        depthwise_bias: case.optional_tensor("depthwise_bias"),
        pointwise_kernel: case.tensor("pointwise_kernel"),
        pointwise_bias: case.optional_tensor("pointwise_bias"),
    }
}

pub(super) fn transposed(case: &Case) -> ConvTransposeOptions {
    type Options = ConvTransposeOptions;
    let options = set_if(Options::new(), case.per_axis("stride"), Options::stride);
    let options = set_if(options, case.per_axis("dilation"), Options::dilation);
    let options = set_if(options, case.padding(), Options::padding);
    let options = set_if(options, case.per_axis("output_padding"), Options::output_padding);
    set_if(options, case.optional("groups"), Options::groups)
}

pub fn options(case: &Case) -> ConvOptions {
    let options = set_if(ConvOptions::new(), case.per_axis("stride"), ConvOptions::stride);
    let options = set_if(options, case.per_axis("dilation"), ConvOptions::dilation);
    let options = set_if(options, case.padding(), ConvOptions::padding);
    let winograd = (case.optional("winograd") == Some(true)).then_some(ConvAlgorithm::Winograd);
    let options = set_if(options, winograd, ConvOptions::algorithm);
    set_if(options, case.optional("groups"), ConvOptions::groups)
}
