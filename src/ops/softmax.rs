//! Softmax and its kin.

use super::{Expr, Operation};
use crate::error::Result;
use crate::tensor::Tensor;

pub fn over_last_axis(op: Operation, input: &Tensor, formula: fn(&Expr) -> Expr) -> Result<Tensor> {
    op.last_dim("input", input)?;
    op.along(input.shape(), &[input.rank() - 1], &formula(&input.into()))
}

pub fn softmax(x: &Expr) -> Expr {
    let e = (x - x.max()).exp();
    e.mul_flush(e.sum().reciprocal())
}

pub fn log_softmax(x: &Expr) -> Expr {
    let shifted = x - x.max();
    &shifted - shifted.exp().sum().log()
}

pub fn logsumexp(x: &Expr) -> Expr {
    let shift = finite_max(x);
    (x - &shift).exp().sum().log() + shift
}

/// The row's maximum, or 0 where subtracting it would turn infinities into NaN.
pub(super) fn finite_max(x: &Expr) -> Expr {
    let max = x.max();
    max.abs().equal(f32::INFINITY).select(0.0, max)
}
