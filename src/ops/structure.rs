//! Moving the elements of a tensor of any type.

use super::{Operation, View};
use crate::error::Result;
use crate::tensor::{Element, TypedTensor};

pub fn permute<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    order: &[usize],
) -> Result<TypedTensor<T>> {
    let rank = input.rank();
    let complete = order.len() == rank && (0..rank).all(|axis| order.contains(&axis));
    let expected = format_args!("each of the {rank} axes once");
    op.require(complete, "order", expected, format_args!("{order:?}"))?;
    op.copy(View::from(input).permuted(order))
}

pub fn concatenate<T: Element>(
    op: Operation,
    inputs: &[&TypedTensor<T>],
    axis: usize,
) -> Result<TypedTensor<T>> {
    let first =
        inputs.first().ok_or_else(|| op.invalid("inputs", "a tensor or more", "none"))?.shape();
    op.expect_axis("axis", axis, first.len())?;
    for shape in inputs.iter().map(|input| input.shape()) {
        let agrees = |index: usize| index == axis || shape[index] == first[index];
        if shape.len() != first.len() || !(0..first.len()).all(agrees) {
            let expected = format_args!("the shape of the first, {first:?}, but for axis {axis}");
            return Err(op.wrong_shape("inputs", expected, shape));
        }
    }
    op.join(inputs.iter().map(|&input| input.into()).collect(), axis)
}

pub fn slice<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    [starts, limits, strides]: [&[usize]; 3],
) -> Result<TypedTensor<T>> {
    let (shape, mut view) = (input.shape(), View::from(input));
    for (argument, numbers) in [("starts", starts), ("limits", limits), ("strides", strides)] {
        let expected = format_args!("a number for each axis of {shape:?}");
        op.require(numbers.len() == shape.len(), argument, expected, format_args!("{numbers:?}"))?;
    }
    for (axis, &len) in shape.iter().enumerate() {
        let (start, limit, stride) = (starts[axis], limits[axis], strides[axis]);
        op.require(limit <= len, "limits", format_args!("at most {len} for axis {axis}"), limit)?;
        op.require(
            start <= limit,
            "starts",
            format_args!("at most {limit} for axis {axis}"),
            start,
        )?;
        op.require(stride > 0, "strides", format_args!("at least 1 for axis {axis}"), stride)?;
        view.layout =
            view.layout.sliced(axis, start, (limit - start).div_ceil(stride), stride as isize);
    }
    op.copy(view)
}
