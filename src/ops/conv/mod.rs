//! Convolutions and their gradients.

pub mod depthwise;
mod geometry;
mod options;
pub mod transposed;

use geometry::Channels;
pub(super) use geometry::Geometry;
pub use options::{ConvAlgorithm, ConvOptions, ConvTransposeOptions, SeparableConv2dParams};

use super::epilogue::GemmOptions;
use super::{Expr, Operation, View};
use crate::error::Result;
use crate::tensor::Tensor;

/// Below this many outputs for each channel, a depthwise convolution repeats its input's channels,
/// so that vectors can run across all outputs.
const FEW_OUTPUTS: usize = 8;

/// For a depthwise convolution with a channel multiplier of 2 to 7, repeats each input channel so that
/// the multiplier becomes 1, and updates `geometry`. That suits the depthwise kernels, and changes no bit.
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

/// [`Geometry`] describes the convolution as a GEMM, and [`GemmOptions::run`] makes that a plan.
pub fn conv(
    op: Operation,
    input: &Tensor,
    kernel: &Tensor,
    options: &ConvOptions,
    layer: GemmOptions,
) -> Result<Tensor> {
    let product = |op: Operation, layer: GemmOptions| {
        let mut geometry = Geometry::new(op, input.shape(), kernel.shape(), options)?;
        let input = widened(op, input, &mut geometry)?;
        // Without channels there is nothing to transform.
        let winograd = options.algorithm == ConvAlgorithm::Winograd && !kernel.is_empty();
        let gemms = || Ok(vec![geometry.forward(&geometry.kernel())]);
        GemmOptions { winograd, ..layer }.run(
            op,
            &geometry.output_shape(),
            [&input, &kernel.into()],
            gemms,
        )
    };
    layer.with_rule(op, [input, kernel], product, || {
        let options = options.clone();
        move |op, dy, [input, kernel], side| match side {
            0 => input_backward(op, dy, kernel, input.shape(), &options),
            _ => weight_backward(op, dy, input, kernel.shape(), &options),
        }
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
    GemmOptions::biased(None).run(op, input_shape, [&upstream.into(), &kernel.into()], || {
        geometry.input_gradient(&geometry.kernel())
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
    GemmOptions::default()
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
    conv(op, input, kernel, &ConvOptions::new().stride(stride), GemmOptions::biased(bias))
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
