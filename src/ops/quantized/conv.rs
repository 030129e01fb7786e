//! Convolution of codes.

use std::ops::Range;

use super::Grid;
use super::layout::reshape;
use super::sums::{Operand, Products, Sums};
use super::words::Words;
use crate::error::Result;
use crate::ops::conv::depthwise::grouped;
use crate::ops::conv::{ConvOptions, Geometry, conv};
use crate::ops::epilogue::GemmOptions;
use crate::ops::pad::{Pad, pad_with};
use crate::ops::{Expr, Operation, View};
use crate::plan::DotKind;
use crate::tensor::{
    IndexTensor, Number, QuantizedTensor, Shape, Tensor, TypedTensor, WHOLE_AXIS, element_count,
};

/// Padding is written out only if it makes the input at most this many times as large.
const MOST_GROWTH: usize = 9;

/// `[N, spatial…, groups, inputs]` by `[taps, inputs, groups, outputs]`.
struct Windows<'a> {
    /// `[N, spatial…, groups, outputs]`
    shape: Shape,
    kernel: &'a [usize],
    options: &'a ConvOptions,
    /// The length of each spatial axis, and its padding before and after.
    axes: Vec<[usize; 3]>,
}

impl Windows<'_> {
    /// Writes the padding out. It stands for the value zero, so its lanes hold just the offset.
    fn padded(&self, op: Operation, words: &Tensor, offset: &Expr) -> Result<Tensor> {
        let mut one_pixel = Shape::from(words.shape());
        let mut padding = vec![Pad::default(); words.rank()];
        for (axis, &[_, before, after]) in (1..).zip(&self.axes) {
            one_pixel[axis] = 1;
            padding[axis] = Pad::new(before as isize, after as isize);
        }
        pad_with(op, words, &padding, &op.map(&one_pixel, &offset.int_mul(0x0101_0101))?)
    }
}

impl Products for Windows<'_> {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn summed_axes(&self) -> Range<usize> {
        0..2
    }

    fn allows_byte_offset(&self) -> bool {
        let size = |len: fn(&[usize; 3]) -> usize| {
            self.axes.iter().map(len).fold(1, usize::saturating_mul)
        };
        size(|axis| axis.iter().sum()) / MOST_GROWTH <= size(|axis| axis[0])
    }

    fn contract(&self, op: Operation, lhs: &Words, rhs: &Tensor, dot: DotKind) -> Result<Tensor> {
        let is_padded = self.axes.iter().any(|&[_, before, after]| before + after > 0);
        let (words, options) = match lhs.offset.as_ref().filter(|_| is_padded) {
            Some(offset) => (self.padded(op, &lhs.words, offset)?, self.options.clone().padding(0)),
            None => (lhs.words.clone(), self.options.clone()),
        };
        let [_, inputs, groups, outputs] =
            op.dims("kernel", rhs, "[taps, inputs, groups, outputs]")?;
        let pixels = self.shape.len() - 2;
        let input = words.reshape([&words.shape()[..pixels], &[groups * inputs]].concat())?;
        let kernel = rhs.reshape([self.kernel, &[inputs, groups * outputs]].concat())?;
        let sums =
            conv(op, &input, &kernel, &options, GemmOptions { dot, ..GemmOptions::default() })?;
        sums.reshape([&self.shape[..pixels], &[groups, outputs]].concat())
    }
}

/// What `finish` makes of the convolution's sums, with the groups' channels joined again.
fn convolve<T: Number>(
    op: Operation,
    input: &QuantizedTensor,
    kernel: &QuantizedTensor,
    options: &ConvOptions,
    finish: impl FnOnce(Sums<Windows>) -> Result<TypedTensor<T>>,
) -> Result<TypedTensor<T>> {
    options.expect_direct(op)?;
    let geometry = Geometry::new(op, input.shape(), kernel.shape(), options)?;
    let channels = geometry.channels;
    let rank = geometry.window.rank;
    let shape = geometry.output_shape();
    element_count(op.name, &shape)?;
    for (argument, tensor, spatial) in
        [("input", input, 1..=rank), ("kernel", kernel, 0..=rank - 1)]
    {
        let is_even = Grid::of(op, tensor)?.block[spatial].iter().all(|&side| side == WHOLE_AXIS);
        let found = format_args!("{:?}", tensor.params.granularity);
        op.require(is_even, argument, "scales that do not change along the spatial axes", found)?;
    }
    let taps = &kernel.shape()[..rank];
    let input = &reshape(
        op,
        input,
        &[&input.shape()[..=rank], &[channels.groups, channels.inputs]].concat(),
    )?;
    let kernel = &reshape(
        op,
        kernel,
        &[taps.iter().product(), channels.inputs, channels.groups, channels.outputs],
    )?;
    let axes = geometry.window.axes.iter().zip(geometry.window.after).skip(3 - rank);
    let products = Windows {
        shape: shape[..=rank].iter().copied().chain([channels.groups, channels.outputs]).collect(),
        kernel: taps,
        options,
        axes: axes.map(|(axis, after)| [axis.input, axis.start.unsigned_abs(), after]).collect(),
    };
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
    convolve(op, input, kernel, options, |sums| sums.exact())
}

pub fn scaled(
    op: Operation,
    input: &QuantizedTensor,
    kernel: &QuantizedTensor,
    bias: Option<&Tensor>,
    options: &ConvOptions,
) -> Result<Tensor> {
    convolve(op, input, kernel, options, |sums| {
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
    scaled(op, input, &reshape(op, kernel, &shape)?, bias, &options)
}
