//! Convolutions and their gradients.

pub mod depthwise;
mod geometry;
mod options;
pub mod transposed;

use geometry::Channels;
pub(super) use geometry::Geometry;
pub use options::{ConvAlgorithm, ConvOptions, ConvTransposeOptions, SeparableConv2dParams};

use super::epilogue::Layer;
use super::{Expr, Operation, View};
use crate::error::Result;
use crate::tensor::Tensor;

/// Below this many outputs for each channel, a depthwise convolution repeats its input's channels,
/// so that vectors can run across all outputs.
const FEW_OUTPUTS: usize = 8;

/// The input, or one with repeated channels and the geometry changed to suit. The bits are the same.
fn widened(op: Operation, input: &Tensor, geometry: &mut Geometry) -> Result<View> {
    let Channels { groups: groups @ 2.., inputs: 1, outputs: outputs @ 2..FEW_OUTPUTS } =
        geometry.channels
    else {
        return Ok(input.into());
    };
    geometry.channels = Channels { groups: groups * outputs, inputs: 1, outputs: 1 };
    let repeated = View::shaped(input, &[input.len(), 1]).broadcast(&[input.len(), outputs]);
    Ok((&op.copy::<f32>(repeated)?).into())
}

pub fn conv(
    op: Operation,
    input: &Tensor,
    kernel: &Tensor,
    options: &ConvOptions,
    layer: Layer,
) -> Result<Tensor> {
    let mut geometry = Geometry::new(op, input.shape(), kernel.shape(), options)?;
    let input = widened(op, input, &mut geometry)?;
    // Without channels there is nothing to transform.
    let winograd = options.algorithm == ConvAlgorithm::Winograd && !kernel.is_empty();
    Layer { winograd, ..layer }.run(op, &geometry.output_shape(), [&input, &kernel.into()], || {
        Ok(vec![geometry.forward(&geometry.kernel())])
    })
}

pub fn input_backward(
    op: Operation,
    upstream: &Tensor,
    kernel: &Tensor,
    input_shape: &[usize],
    options: &ConvOptions,
) -> Result<Tensor> {
    let geometry = Geometry::new(op, input_shape, kernel.shape(), options)
        .map_err(|error| error.renaming("input", "input_shape"))?;
    op.expect_shape("upstream", upstream, &geometry.output_shape())?;
    Layer::biased(None).run(op, input_shape, [&upstream.into(), &kernel.into()], || {
        geometry.transposed(&geometry.kernel())
    })
}

pub fn weight_backward(
    op: Operation,
    upstream: &Tensor,
    input: &Tensor,
    kernel_shape: &[usize],
    options: &ConvOptions,
) -> Result<Tensor> {
    let mut geometry = Geometry::new(op, input.shape(), kernel_shape, options)
        .map_err(|error| error.renaming("kernel", "kernel_shape"))?;
    op.expect_shape("upstream", upstream, &geometry.output_shape())?;
    let input = widened(op, input, &mut geometry)?;
    Layer::default()
        .run(op, kernel_shape, [&input, &upstream.into()], || Ok(vec![geometry.kernel_gradient()]))
}

pub fn bias_backward(op: Operation, upstream: &Tensor) -> Result<Tensor> {
    op.last_dim("upstream", upstream)?;
    op.sum_leading(upstream.shape(), 1, &Expr::from(upstream))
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
    op.dims_of::<4>("input_shape", input_shape, "[N, H, W, C]")?;
    input_backward(op, upstream, kernel, input_shape, &ConvOptions::new().stride(stride))
}
