//! Reordering axes.

use super::{Operation, View};
use crate::error::Result;
use crate::tensor::{Shape, Tensor, element_count};

pub fn transpose_2d(op: Operation, input: &Tensor) -> Result<Tensor> {
    op.dims::<2>("input", input, "[rows, columns]")?;
    op.copy(View::from(input).transposed())
}

/// The axes of `tensor` in order, if its rank is from `least` to 5.
fn axes(op: Operation, argument: &'static str, tensor: &Tensor, least: usize) -> Result<Shape> {
    if !(least..=5).contains(&tensor.rank()) {
        return Err(op.wrong_shape(argument, format_args!("rank {least} to 5"), tensor.shape()));
    }
    Ok((0..tensor.rank()).collect())
}

pub fn nchw_to_nhwc(op: Operation, input: &Tensor) -> Result<Tensor> {
    let mut order = axes(op, "input", input, 3)?;
    order[1..].rotate_left(1);
    op.copy(View::from(input).permuted(&order))
}

pub fn nhwc_to_nchw(op: Operation, input: &Tensor) -> Result<Tensor> {
    let mut order = axes(op, "input", input, 3)?;
    order[1..].rotate_right(1);
    op.copy(View::from(input).permuted(&order))
}

pub fn kernel_from_pytorch(op: Operation, weight: &Tensor) -> Result<Tensor> {
    let mut order = axes(op, "weight", weight, 2)?;
    order.swap(0, 1);
    order.rotate_left(2);
    op.copy(View::from(weight).permuted(&order))
}

pub fn transposed_kernel_from_pytorch(
    op: Operation,
    weight: &Tensor,
    groups: usize,
) -> Result<Tensor> {
    axes(op, "weight", weight, 3)?;
    let (&[inputs, outputs], taps) =
        weight.shape().split_first_chunk().expect("the rank was checked");
    let expected = format_args!("a divisor of the {inputs} input channels");
    op.require(groups > 0 && inputs.is_multiple_of(groups), "groups", expected, groups)?;
    let stored = [groups, inputs / groups, outputs, taps.iter().product()];
    element_count(op.name, &stored)?;
    let shape: Shape = taps.iter().copied().chain([inputs / groups, groups * outputs]).collect();
    op.copy::<f32>(View::shaped(weight, &stored).permuted(&[3, 1, 0, 2]))?.reshape(shape)
}

/// `argument` is the caller's name for `input`.
pub fn pixel_shuffle(
    op: Operation,
    argument: &'static str,
    input: &Tensor,
    factor: usize,
) -> Result<Tensor> {
    let [images, height, width, channels] = op.dims(argument, input, "[N, H, W, C]")?;
    let area = factor.saturating_mul(factor);
    let expected = format_args!("a number whose square divides the {channels} channels");
    op.require(factor > 0 && channels.is_multiple_of(area), "factor", expected, factor)?;
    let stored = [images, height, width, channels / area, factor, factor];
    element_count(op.name, &stored)?;
    op.copy::<f32>(View::shaped(input, &stored).permuted(&[0, 1, 4, 2, 5, 3]))?.reshape([
        images,
        height * factor,
        width * factor,
        channels / area,
    ])
}

/// `argument` is the caller's name for `input`.
pub fn pixel_unshuffle(
    op: Operation,
    argument: &'static str,
    input: &Tensor,
    factor: usize,
) -> Result<Tensor> {
    let [images, height, width, channels] = op.dims(argument, input, "[N, H, W, C]")?;
    let divides = factor > 0 && height.is_multiple_of(factor) && width.is_multiple_of(factor);
    let expected = format_args!("a divisor of the height {height} and the width {width}");
    op.require(divides, "factor", expected, factor)?;
    let stored = [images, height / factor, factor, width / factor, factor, channels];
    element_count(op.name, &stored)?;
    op.copy::<f32>(View::shaped(input, &stored).permuted(&[0, 1, 3, 5, 2, 4]))?.reshape([
        images,
        height / factor,
        width / factor,
        channels * factor * factor,
    ])
}
