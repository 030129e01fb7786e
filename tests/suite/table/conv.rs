//! Convolutions: plain, fused, depthwise, separable, transposed and deformable.

use samebits::{BackwardOps, ConvOptions, SeparableConv2dParams};

use super::case::set_if;
use super::matmul::epilogue;
use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [input, kernel, upstream] =
        ["input", "kernel", "upstream"].map(|name| move || case.tensor(name));
    let bias = case.optional_tensor("bias");
    let stride = |axis: usize| case.option::<[usize; 2]>("stride")[axis];
    Some(match case.op.as_str() {
        "conv" => backend.conv(input(), kernel(), bias, &options(case)).outcome(),
        "conv_fused" => {
            backend.conv_fused(input(), kernel(), bias, &options(case), &epilogue(case)).outcome()
        }
        "conv2d_nhwc" => {
            backend.conv2d_nhwc(input(), kernel(), bias, stride(0), stride(1)).outcome()
        }
        "depthwise_conv2d_nhwc" => {
            backend.depthwise_conv2d_nhwc(input(), kernel(), bias, stride(0), stride(1)).outcome()
        }
        "transpose_conv2d_nhwc" => {
            backend.transpose_conv2d_nhwc(input(), kernel(), bias, stride(0), stride(1)).outcome()
        }
        "separable_conv2d_nhwc" => {
            let params = SeparableConv2dParams {
                depthwise_kernel: case.tensor("depthwise_kernel"),
                depthwise_bias: case.optional_tensor("depthwise_bias"),
                pointwise_kernel: case.tensor("pointwise_kernel"),
                pointwise_bias: case.optional_tensor("pointwise_bias"),
            };
            backend.separable_conv2d_nhwc(input(), params, stride(0), stride(1)).outcome()
        }
        "deformable_conv2d_nhwc" => {
            let (weight, offsets) = (case.tensor("weight"), case.tensor("offsets"));
            let (stride, padding) = (case.option("stride"), case.option("padding"));
            backend
                .deformable_conv2d_nhwc(input(), weight, offsets, bias, stride, padding)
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

fn options(case: &Case) -> ConvOptions {
    let options = set_if(ConvOptions::new(), case.per_axis("stride"), ConvOptions::stride);
    let options = set_if(options, case.per_axis("dilation"), ConvOptions::dilation);
    let options = set_if(options, case.padding(), ConvOptions::padding);
    set_if(options, case.optional("groups"), ConvOptions::groups)
}
