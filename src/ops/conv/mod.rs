//! Convolutions, and their transposes.

mod geometry;
mod options;

use geometry::Channels;
pub(super) use geometry::Geometry;
pub use options::{ConvOptions, SeparableConv2dParams};

use super::epilogue::Layer;
use super::window::{PerAxis, split_images};
use super::{Operation, View};
use crate::error::Result;
use crate::plan::Layout;
use crate::tensor::Tensor;

/// Below this many outputs for each channel, a depthwise convolution repeats its input's channels,
/// so that vectors can run across all outputs.
const FEW_OUTPUTS: usize = 8;

pub fn conv(
    op: Operation,
    input: &Tensor,
    kernel: &Tensor,
    options: &ConvOptions,
    layer: Layer,
) -> Result<Tensor> {
    let mut geometry = Geometry::new(op, input.shape(), kernel.shape(), options)?;
    let mut input = input.clone();
    if let Channels { groups: groups @ 2.., inputs: 1, outputs: outputs @ 2..FEW_OUTPUTS } =
        geometry.channels
    {
        input =
            op.copy(View::shaped(&input, &[input.len(), 1]).broadcast(&[input.len(), outputs]))?;
        geometry.channels = Channels { groups: groups * outputs, inputs: 1, outputs: 1 };
    }
    layer.run(op, &geometry.output_shape(), [&(&input).into(), &kernel.into()], || {
        vec![geometry.forward()]
    })
}

pub fn input_backward(
    op: Operation,
    upstream: &Tensor,
    kernel: &Tensor,
    input_shape: &[usize],
    options: &ConvOptions,
) -> Result<Tensor> {
    let geometry = Geometry::new(op, input_shape, kernel.shape(), options)?;
    op.expect_shape("upstream", upstream, &geometry.output_shape())?;
    let Channels { groups, inputs, outputs } = geometry.channels;
    let [depth, height, width] = geometry.window.axes.map(|axis| axis.kernel);
    Layer::biased(None).run(op, input_shape, [&upstream.into(), &kernel.into()], || {
        let stored = Layout::contiguous(&[depth, height, width, inputs, groups, outputs]);
        geometry.transposed(&stored.permuted(&[0, 1, 2, 4, 5, 3]))
    })
}

pub fn conv2d(
    op: Operation,
    input: &Tensor,
    kernel: &Tensor,
    bias: Option<&Tensor>,
    stride: [usize; 2],
) -> Result<Tensor> {
    op.dims::<4>("input", input, "[N, H, W, C]")?;
    conv(op, input, kernel, &ConvOptions::new().stride(stride), Layer::biased(bias))
}

pub fn conv2d_input_backward(
    op: Operation,
    upstream: &Tensor,
    kernel: &Tensor,
    input_shape: &[usize],
    stride: [usize; 2],
) -> Result<Tensor> {
    if input_shape.len() != 4 {
        return Err(op.wrong_shape("input_shape", "rank 4, [N, H, W, C]", input_shape));
    }
    input_backward(op, upstream, kernel, input_shape, &ConvOptions::new().stride(stride))
}

pub fn depthwise2d(
    op: Operation,
    input: &Tensor,
    kernel: &Tensor,
    bias: Option<&Tensor>,
    stride: [usize; 2],
) -> Result<Tensor> {
    let [.., channels] = op.dims::<4>("input", input, "[N, H, W, C]")?;
    let [height, width, kernel_channels, multiplier] =
        op.dims("kernel", kernel, "[KH, KW, C, M]")?;
    if kernel_channels != channels {
        let expected = format_args!("[KH, KW, {channels}, M], for an input of {channels} channels");
        return Err(op.wrong_shape("kernel", expected, kernel.shape()));
    }
    let grouped = kernel.reshape([height, width, channels.min(1), channels * multiplier])?;
    conv(
        op,
        input,
        &grouped,
        &ConvOptions::new().stride(stride).groups(channels.max(1)),
        Layer::biased(bias),
    )
}

pub fn separable2d(
    op: Operation,
    input: &Tensor,
    params: SeparableConv2dParams,
    stride: [usize; 2],
) -> Result<Tensor> {
    let SeparableConv2dParams {
        depthwise_kernel,
        depthwise_bias,
        pointwise_kernel,
        pointwise_bias,
    } = params;
    let spread =
        depthwise2d(op, input, depthwise_kernel, depthwise_bias, stride).map_err(|error| {
            error.renaming("kernel", "depthwise_kernel").renaming("bias", "depthwise_bias")
        })?;
    let [.., outputs] =
        op.dims::<4>("pointwise_kernel", pointwise_kernel, "[1, 1, C * M, C_out]")?;
    op.expect_shape("pointwise_kernel", pointwise_kernel, &[1, 1, spread.shape()[3], outputs])?;
    conv2d(op, &spread, pointwise_kernel, pointwise_bias, [1, 1])
        .map_err(|error| error.renaming("bias", "pointwise_bias"))
}

pub fn transpose_conv2d(
    op: Operation,
    input: &Tensor,
    kernel: &Tensor,
    bias: Option<&Tensor>,
    stride: [usize; 2],
) -> Result<Tensor> {
    op.dims::<4>("input", input, "[N, H, W, C]")?;
    let (images, spatial, _) = split_images(op, "input", input.shape())?;
    let (Channels { groups, inputs, outputs }, taps) =
        Channels::of(op, input.shape(), kernel.shape(), 1)?;
    let options = ConvOptions::new().stride(stride);
    options.stride.resolve(op, "stride", 2, 1)?;
    PerAxis::from(taps).resolve(op, "kernel", 2, 1)?;
    let [height, width] = [0, 1]
        .map(|axis| (spatial[axis] - 1).saturating_mul(stride[axis]).saturating_add(taps[axis]));
    // It is the input gradient of the convolution that goes the other way.
    let shape = [images, height, width, outputs];
    let geometry = Geometry::new(op, &shape, &[taps[0], taps[1], outputs, inputs], &options)?;
    Layer::biased(bias).run(op, &shape, [&input.into(), &kernel.into()], || {
        let stored = Layout::contiguous(&[1, taps[0], taps[1], inputs, groups, outputs]);
        geometry.transposed(&stored.permuted(&[0, 1, 2, 4, 3, 5]))
    })
}
