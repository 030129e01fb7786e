//! Convolution of codes.

use std::ops::Range;

use super::Grid;
use super::layout::reshape;
use super::sums::{Layer, Operand, Products, Sums};
use crate::error::Result;
use crate::ops::conv::depthwise::grouped;
use crate::ops::conv::{ConvOptions, ConvTransposeOptions, Geometry};
use crate::ops::{Operation, View};
use crate::tensor::{
    IndexTensor, Number, QuantizedTensor, Shape, Tensor, TypedTensor, WHOLE_AXIS, element_count,
};

/// A convolution's options, which say which way it runs.
#[derive(Clone, Copy)]
pub enum Direction<'a> {
    Forward(&'a ConvOptions),
    Transposed(&'a ConvTransposeOptions),
}

impl Direction<'_> {
    /// The geometry, and the shape of the result.
    fn over(self, op: Operation, input: &[usize], kernel: &[usize]) -> Result<(Geometry, Shape)> {
        Ok(match self {
            Self::Forward(options) => {
                options.expect_direct(op)?;
                let geometry = Geometry::new(op, input, kernel, options)?;
                (geometry, geometry.output_shape())
            }
            Self::Transposed(options) => {
                let reverse = Geometry::reversing(op, input, kernel, options)?;
                (reverse, reverse.input_shape())
            }
        })
    }
}

/// `[N, spatial…, groups, inputs]` by `[taps, inputs, groups, outputs]`.
struct Windows<'a> {
    /// `[N, spatial…, groups, outputs]`
    shape: Shape,
    kernel: &'a [usize],
    direction: Direction<'a>,
}

/// With its last axis cut into `groups`.
fn in_groups(shape: &[usize], groups: usize) -> Shape {
    let (channels, pixels) = shape.split_last().expect("images have channels");
    pixels.iter().copied().chain([groups, channels / groups]).collect()
}

impl Products for Windows<'_> {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn summed_axes(&self) -> Range<usize> {
        0..2
    }

    fn sample_axes(&self) -> Range<usize> {
        0..1
    }

    fn layer(&self, op: Operation, lhs: &[usize], rhs: &[usize]) -> Result<Layer> {
        let [_, inputs, groups, outputs] =
            op.dims_of("kernel", rhs, "[taps, inputs, groups, outputs]")?;
        let input = [&lhs[..lhs.len() - 2], &[groups * inputs]].concat();
        let kernel = [self.kernel, &[inputs, groups * outputs]].concat();
        let (geometry, shape) = self.direction.over(op, &input, &kernel)?;
        let gemms = match self.direction {
            Direction::Forward(_) => vec![geometry.forward(&geometry.kernel())],
            Direction::Transposed(_) => geometry.input_gradient(&geometry.reversed_kernel())?,
        };
        let channels = groups * outputs;
        Ok(Layer { shape: in_groups(&shape, groups), channels, gemms, rhs_is_weights: true })
    }
}

/// What `finish` makes of the convolution's sums, with the groups' channels joined again.
fn convolve<T: Number>(
    op: Operation,
    input: &QuantizedTensor,
    kernel: &QuantizedTensor,
    direction: Direction,
    finish: impl FnOnce(Sums<Windows>) -> Result<TypedTensor<T>>,
) -> Result<TypedTensor<T>> {
    let (geometry, shape) = direction.over(op, input.shape(), kernel.shape())?;
    let groups = geometry.channels.groups;
    let rank = geometry.window.rank;
    element_count(op.name, &shape)?;
    for (argument, tensor, spatial) in
        [("input", input, 1..=rank), ("kernel", kernel, 0..=rank - 1)]
    {
        let is_even = Grid::of(op, tensor)?.block[spatial].iter().all(|&side| side == WHOLE_AXIS);
        let found = format_args!("{:?}", tensor.params.granularity);
        op.require(is_even, argument, "scales that do not change along the spatial axes", found)?;
    }
    let taps = &kernel.shape()[..rank];
    let input = &reshape(op, input, &in_groups(input.shape(), groups))?;
    let matrices = [taps.iter().product(), kernel.shape()[rank], kernel.shape()[rank + 1]];
    let kernel = &reshape(op, kernel, &in_groups(&matrices, groups))?;
    let products = Windows { shape: in_groups(&shape, groups), kernel: taps, direction };
    let lhs = Operand::new(op, input, rank + 2)?;
    let rhs = Operand::new(op, kernel, 1)?;
    finish(Sums { op, lhs, rhs, products, argument: "kernel" })?.reshape(shape)
}

pub fn exact(
    op: Operation,
    input: &QuantizedTensor,
    kernel: &QuantizedTensor,
    options: &ConvOptions,
) -> Result<IndexTensor> {
    convolve(op, input, kernel, Direction::Forward(options), |sums| sums.exact())
}

pub fn scaled(
    op: Operation,
    input: &QuantizedTensor,
    kernel: &QuantizedTensor,
    bias: Option<&Tensor>,
    direction: Direction,
) -> Result<Tensor> {
    convolve(op, input, kernel, direction, |sums| {
        let channels = &sums.products.shape[sums.products.shape.len() - 2..];
        bias.map(|bias| op.expect_shape("bias", bias, &[channels[0] * channels[1]])).transpose()?;
        sums.scaled(bias.map(|bias| View::shaped(bias, channels)))
    })
}

pub fn depthwise(
    op: Operation,
    input: &QuantizedTensor,
    kernel: &QuantizedTensor,
    bias: Option<&Tensor>,
    options: &ConvOptions,
) -> Result<Tensor> {
    let (shape, options) =
        grouped(op, ("input", input.shape()), ("kernel", kernel.shape()), options)?;
    scaled(op, input, &reshape(op, kernel, &shape)?, bias, Direction::Forward(&options))
}
