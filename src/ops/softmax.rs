//! Softmax and its kin.

use super::{Expr, Operation};
use crate::error::Result;
use crate::tensor::Tensor;

#[derive(Clone, Copy)]
pub enum Form {
    Softmax,
    LogSoftmax,
    LogSumExp,
}

pub fn over_last_axis(op: Operation, input: &Tensor, form: Form) -> Result<Tensor> {
    op.last_dim("input", input)?;
    over_axis(op, input, input.rank() - 1, form)
}

pub fn over_axis(op: Operation, input: &Tensor, axis: usize, form: Form) -> Result<Tensor> {
    op.expect_axis("axis", axis, input.rank())?;
    let x = &Expr::from(input);
    let formula = match form {
        Form::Softmax => softmax(x),
        Form::LogSoftmax => log_softmax(x),
        Form::LogSumExp => logsumexp(x),
    };
    Ok(op.with_gradient(op.along(input.shape(), &[axis], &formula)?, input, |output| {
        let saved = if let Form::LogSumExp = form { input.clone() } else { output };
        move |op, dy| {
            let gradient = match form {
                Form::Softmax => softmax_gradient,
                Form::LogSoftmax => log_softmax_gradient,
                Form::LogSumExp => |dy: &Expr, x: &Expr| softmax(x).mul_flush(dy),
            };
            op.along(saved.shape(), &[axis], &gradient(&dy.into(), &(&saved).into()))
        }
    }))
}

/// `gradient(upstream, output)` along `axis`.
pub fn backward(
    op: Operation,
    upstream: &Tensor,
    output: &Tensor,
    axis: usize,
    gradient: fn(&Expr, &Expr) -> Expr,
) -> Result<Tensor> {
    op.expect_axis("axis", axis, output.rank())?;
    op.expect_shape("upstream", upstream, output.shape())?;
    op.along(output.shape(), &[axis], &gradient(&upstream.into(), &output.into()))
}

pub fn softmax_gradient(dy: &Expr, y: &Expr) -> Expr {
    y.mul_flush(dy - (dy * y).sum())
}

pub fn log_softmax_gradient(dy: &Expr, y: &Expr) -> Expr {
    y.exp().fma(-dy.sum(), dy)
}

pub fn softmax(x: &Expr) -> Expr {
    let e = (x - x.max()).exp();
    e.mul_flush(e.sum().reciprocal())
}

pub fn log_softmax(x: &Expr) -> Expr {
    let shifted = x - x.max();
    &shifted - shifted.exp().sum().log()
}

fn logsumexp(x: &Expr) -> Expr {
    let shift = finite_max(x);
    (x - &shift).exp().sum().log() + shift
}

/// The row's maximum, or 0 where subtracting it would turn infinities into NaN.
pub(super) fn finite_max(x: &Expr) -> Expr {
    let max = x.max();
    max.abs().equal(f32::INFINITY).select(0.0, max)
}
