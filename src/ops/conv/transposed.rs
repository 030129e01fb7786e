//! Transposed convolution: the input gradient of the convolution that goes the other way.

use super::geometry::Channels;
use super::{ConvTransposeOptions, Geometry};
use crate::error::Result;
use crate::ops::epilogue::GemmOptions;
use crate::ops::{Operation, View};
use crate::tensor::Tensor;

pub fn conv(
    op: Operation,
    input: &Tensor,
    kernel: &Tensor,
    options: &ConvTransposeOptions,
    layer: GemmOptions,
) -> Result<Tensor> {
    let reverse = Geometry::reversing(op, input.shape(), kernel.shape(), options)?;
    let product = |op: Operation, layer: GemmOptions| {
        layer.run(op, &reverse.input_shape(), [&input.into(), &kernel.into()], || {
            reverse.input_gradient(&reverse.reversed_kernel())
        })
    };
    layer.with_rule(op, [input, kernel], product, || {
        let options = options.clone();
        move |op, dy, [input, kernel], side| match side {
            0 => input_backward(op, dy, kernel, input.shape(), &options),
            _ => weight_backward(op, dy, input, kernel.shape(), &options),
        }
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
    conv(op, input, kernel, &ConvTransposeOptions::new().stride(stride), GemmOptions::biased(bias))
}

pub fn input_backward(
    op: Operation,
    upstream: &Tensor,
    kernel: &Tensor,
    input_shape: &[usize],
    options: &ConvTransposeOptions,
) -> Result<Tensor> {
    let reverse = Geometry::reversing(op, input_shape, kernel.shape(), options)
        .map_err(|error| error.renaming("input", "input_shape"))?;
    op.expect_shape("upstream", upstream, &reverse.input_shape())?;
    GemmOptions::biased(None).run(op, input_shape, [&upstream.into(), &kernel.into()], || {
        Ok(vec![reverse.forward(&reverse.reversed_kernel())])
    })
}

pub fn weight_backward(
    op: Operation,
    upstream: &Tensor,
    input: &Tensor,
    kernel_shape: &[usize],
    options: &ConvTransposeOptions,
) -> Result<Tensor> {
    let reverse = Geometry::reversing(op, input.shape(), kernel_shape, options)
        .map_err(|error| error.renaming("kernel", "kernel_shape"))?;
    op.expect_shape("upstream", upstream, &reverse.input_shape())?;
    let Channels { groups, inputs, outputs } = reverse.channels;
    let taps = reverse.window.axes.iter().map(|axis| axis.kernel).product();
    let gradient: Tensor = GemmOptions::default().run(
        op,
        &[taps, inputs, groups * outputs],
        [&upstream.into(), &input.into()],
        || Ok(vec![reverse.kernel_gradient()]),
    )?;
    let swapped = View::from(&gradient).split(2, [groups, outputs]).permuted(&[0, 3, 2, 1]);
    op.copy::<f32>(swapped)?.reshape(kernel_shape)
}
