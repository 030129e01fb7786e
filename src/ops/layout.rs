//! Reordering axes.

use super::{Operation, View};
use crate::error::Result;
use crate::tensor::{Shape, Tensor};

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
