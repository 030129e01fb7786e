//! Max and average pooling, and their gradients.

mod options;
mod windows;

pub use options::PoolOptions;
pub use windows::Windows;

use super::table::checked;
use super::{Expr, Operation};
use crate::error::Result;
use crate::plan::{PoolKind, Rule};
use crate::tensor::{IndexTensor, Shape, Tensor};

/// `kind` is `Max` or `Average`.
pub fn pool(op: Operation, kind: PoolKind, input: &Tensor, windows: &Windows) -> Result<Tensor> {
    Ok(op.with_gradient(pooled(op, kind, input, windows)?, input, |_| {
        let saved = (kind == PoolKind::Max).then(|| input.clone());
        let windows = *windows;
        move |op, upstream| match &saved {
            Some(input) => max_backward(op, upstream, input, &windows),
            None => average_backward(op, upstream, &windows),
        }
    }))
}

fn pooled(op: Operation, kind: PoolKind, input: &Tensor, windows: &Windows) -> Result<Tensor> {
    if !windows.is_whole() {
        return windows.forward(op, kind, input);
    }
    // A reduction's error stays small however large the image is.
    let x = Expr::from(input);
    let spatial = 1..input.rank() - 1;
    let pixels: usize = input.shape()[spatial.clone()].iter().product();
    let pooled = if kind == PoolKind::Max { x.max() } else { x.sum() / pixels as f32 };
    op.along(input.shape(), &spatial.collect::<Shape>(), &pooled)
}

pub fn sliding(
    op: Operation,
    kind: PoolKind,
    input: &Tensor,
    options: &PoolOptions,
) -> Result<Tensor> {
    pool(op, kind, input, &Windows::sliding(op, "input", input.shape(), options)?)
}

pub fn pool2d(
    op: Operation,
    kind: PoolKind,
    input: &Tensor,
    kernel: [usize; 2],
    stride: [usize; 2],
) -> Result<Tensor> {
    op.dims::<4>("input", input, "[N, H, W, C]")?;
    sliding(op, kind, input, &PoolOptions::new(kernel).stride(stride))
}

pub fn adaptive(op: Operation, kind: PoolKind, input: &Tensor, size: &[usize]) -> Result<Tensor> {
    pool(op, kind, input, &Windows::adaptive(op, "input", input.shape(), size.into())?)
}

pub fn global(op: Operation, kind: PoolKind, input: &Tensor) -> Result<Tensor> {
    pool(op, kind, input, &Windows::adaptive(op, "input", input.shape(), 1.into())?)
}

/// The pixels in each input image, if an `i32` can number them.
fn numbered_pixels(op: Operation, argument: &'static str, windows: &Windows) -> Result<usize> {
    let shape = windows.input_shape();
    let pixels = shape[1..shape.len() - 1].iter().product();
    op.expect_indexable(argument, pixels, "pixels in an image")?;
    Ok(pixels)
}

fn arg_max(op: Operation, input: &Tensor, windows: &Windows) -> Result<IndexTensor> {
    numbered_pixels(op, "input", windows)?;
    windows.forward(op.untracked(), PoolKind::ArgMax, input)
}

pub fn max_with_indices(
    op: Operation,
    input: &Tensor,
    options: &PoolOptions,
) -> Result<(Tensor, IndexTensor)> {
    let windows = &Windows::sliding(op, "input", input.shape(), options)?;
    Ok((pool(op, PoolKind::Max, input, windows)?, arg_max(op, input, windows)?))
}

pub fn max_backward(
    op: Operation,
    upstream: &Tensor,
    input: &Tensor,
    windows: &Windows,
) -> Result<Tensor> {
    op.expect_shape("upstream", upstream, &windows.output_shape())?;
    windows.backward(op, upstream, Some(&arg_max(op, input, windows)?))
}

pub fn max_backward_from_indices(
    op: Operation,
    upstream: &Tensor,
    indices: &IndexTensor,
    windows: &Windows,
) -> Result<Tensor> {
    op.expect_shape("upstream", upstream, &windows.output_shape())?;
    op.expect_shape("indices", indices, upstream.shape())?;
    let pixels = numbered_pixels(op, "input_shape", windows)?;
    // A window that holds only padding has the index -1.
    let rule = Rule::Whole { first: -1, count: pixels + 1, float: false };
    windows.backward(op, upstream, Some(&checked(op, "indices", indices, rule)?))
}

pub fn average_backward(op: Operation, upstream: &Tensor, windows: &Windows) -> Result<Tensor> {
    op.expect_shape("upstream", upstream, &windows.output_shape())?;
    if upstream.is_empty() {
        return windows.backward(op, upstream, None);
    }
    let shares = op.map(upstream.shape(), &(Expr::from(upstream) / &windows.divisors()?))?;
    windows.backward(op, &shares, None)
}
