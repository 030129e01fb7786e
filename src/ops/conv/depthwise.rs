//! Depthwise and separable convolution, as grouped convolutions.

use super::{ConvOptions, SeparableConv2dParams, bias_backward};
use crate::error::{KernelError, Result};
use crate::ops::Operation;
use crate::ops::epilogue::GemmOptions;
use crate::ops::window::split_images;
use crate::tensor::{Shape, Tensor, element_count};

/// The gradients of a separable convolution. A bias has one whether or not it was given.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SeparableGradients {
    /// In the input's shape.
    pub input: Tensor,
    /// `[spatial…, C, M]`
    pub depthwise_kernel: Tensor,
    /// `[C * M]`
    pub depthwise_bias: Tensor,
    /// `[1…, C * M, C_out]`
    pub pointwise_kernel: Tensor,
    /// `[C_out]`
    pub pointwise_bias: Tensor,
}

/// The kernel's shape and the options of the grouped convolution. Each shape comes with its name.
pub(in crate::ops) fn grouped(
    op: Operation,
    (input_name, input): (&'static str, &[usize]),
    (kernel_name, kernel): (&'static str, &[usize]),
    options: &ConvOptions,
) -> Result<(Shape, ConvOptions)> {
    let (.., channels) = split_images(op, input_name, input)?;
    element_count(op.name, kernel)?;
    let rank = input.len();
    if kernel.len() != rank || kernel[rank - 2] != channels {
        let expected = format_args!(
            "rank {rank}, [spatial…, {channels}, M], for an input of {channels} channels"
        );
        return Err(op.wrong_shape(kernel_name, expected, kernel));
    }
    let expected = format_args!("1, or one for each of the {channels} channels");
    op.require([1, channels].contains(&options.groups), "groups", expected, options.groups)?;
    let mut shape = Shape::from(kernel);
    shape[rank - 2] = channels.min(1);
    shape[rank - 1] = channels * kernel[rank - 1];
    Ok((shape, options.clone().groups(channels.max(1))))
}

pub fn conv(
    op: Operation,
    input: &Tensor,
    kernel: &Tensor,
    bias: Option<&Tensor>,
    options: &ConvOptions,
) -> Result<Tensor> {
    let (shape, options) =
        grouped(op, ("input", input.shape()), ("kernel", kernel.shape()), options)?;
    super::conv(op, input, &kernel.reshape(shape)?, &options, GemmOptions::biased(bias))
}

pub fn conv2d(
    op: Operation,
    input: &Tensor,
    kernel: &Tensor,
    bias: Option<&Tensor>,
    stride: [usize; 2],
) -> Result<Tensor> {
    op.dims::<4>("input", input, "[N, H, W, C]")?;
    conv(op, input, kernel, bias, &ConvOptions::new().stride(stride))
}

pub fn input_backward(
    op: Operation,
    upstream: &Tensor,
    kernel: &Tensor,
    input_shape: &[usize],
    options: &ConvOptions,
) -> Result<Tensor> {
    let (shape, options) =
        grouped(op, ("input_shape", input_shape), ("kernel", kernel.shape()), options)?;
    super::input_backward(op, upstream, &kernel.reshape(shape)?, input_shape, &options)
}

pub fn weight_backward(
    op: Operation,
    upstream: &Tensor,
    input: &Tensor,
    kernel_shape: &[usize],
    options: &ConvOptions,
) -> Result<Tensor> {
    let (shape, options) =
        grouped(op, ("input", input.shape()), ("kernel_shape", kernel_shape), options)?;
    super::weight_backward(op, upstream, input, &shape, &options)?.reshape(kernel_shape)
}

/// The result of a separable convolution's first step, once the second's shapes are checked too.
fn depthwise_step(
    op: Operation,
    input: &Tensor,
    params: SeparableConv2dParams,
    options: &ConvOptions,
) -> Result<Tensor> {
    let blame = |error: KernelError| {
        error.renaming("kernel", "depthwise_kernel").renaming("bias", "depthwise_bias")
    };
    let depthwise_output =
        conv(op, input, params.depthwise_kernel, params.depthwise_bias, options).map_err(blame)?;
    let outputs = op.last_dim("pointwise_kernel", params.pointwise_kernel)?;
    let mut shape = Shape::from_elem(1, input.rank() - 2);
    shape.extend([depthwise_output.shape()[input.rank() - 1], outputs]);
    op.expect_shape("pointwise_kernel", params.pointwise_kernel, &shape)?;
    if let Some(bias) = params.pointwise_bias {
        op.expect_shape("pointwise_bias", bias, &[outputs])?;
    }
    Ok(depthwise_output)
}

pub fn separable(
    op: Operation,
    input: &Tensor,
    params: SeparableConv2dParams,
    options: &ConvOptions,
) -> Result<Tensor> {
    let depthwise_output = depthwise_step(op, input, params, options)?;
    let layer = GemmOptions::biased(params.pointwise_bias);
    super::conv(op, &depthwise_output, params.pointwise_kernel, &ConvOptions::new(), layer)
}

pub fn separable2d(
    op: Operation,
    input: &Tensor,
    params: SeparableConv2dParams,
    stride: [usize; 2],
) -> Result<Tensor> {
    op.dims::<4>("input", input, "[N, H, W, C]")?;
    separable(op, input, params, &ConvOptions::new().stride(stride))
}

pub fn separable_backward(
    op: Operation,
    upstream: &Tensor,
    input: &Tensor,
    params: SeparableConv2dParams,
    options: &ConvOptions,
) -> Result<SeparableGradients> {
    let first = params.depthwise_kernel;
    let second = params.pointwise_kernel;
    let plain = &ConvOptions::new();
    let depthwise_output = depthwise_step(op, input, params, options)?;
    let depthwise_gradient =
        &super::input_backward(op, upstream, second, depthwise_output.shape(), plain)?;
    Ok(SeparableGradients {
        input: input_backward(op, depthwise_gradient, first, input.shape(), options)?,
        depthwise_kernel: weight_backward(op, depthwise_gradient, input, first.shape(), options)?,
        depthwise_bias: bias_backward(op, depthwise_gradient)?,
        pointwise_kernel: super::weight_backward(
            op,
            upstream,
            &depthwise_output,
            second.shape(),
            plain,
        )?,
        pointwise_bias: bias_backward(op, upstream)?,
    })
}
