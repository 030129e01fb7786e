//! Arithmetic with broadcasting, and its gradients.

use super::number::each;
use super::{Expr, Operation, View};
use crate::error::Result;
use crate::plan::Op;
use crate::tensor::{Shape, Tensor};

pub fn reciprocal(op: Operation, input: &Tensor) -> Tensor {
    each(op, input, |x| x.reciprocal())
}

pub fn mul_scalar(op: Operation, input: &Tensor, factor: f32) -> Tensor {
    each(op, input, |x| x * factor)
}

pub fn sum_all(op: Operation, input: &Tensor) -> Tensor {
    let sum =
        op.along(&[input.len()], &[0], &Expr::from(View::shaped(input, &[input.len()])).sum());
    Tensor::carrying(&[], sum.and_then(|sum| sum.reshape([])))
}

/// Sums `expr` over the axes along which `target` was stretched to `shape`.
pub(super) fn sum_to(
    op: Operation,
    shape: &[usize],
    expr: &Expr,
    target: &[usize],
) -> Result<Tensor> {
    let added = shape.len() - target.len();
    let stretched =
        |&axis: &usize| shape[axis] != axis.checked_sub(added).map_or(1, |own| target[own]);
    let axes: Shape = (0..shape.len()).filter(stretched).collect();
    let sums: Tensor =
        if axes.is_empty() { op.map(shape, expr)? } else { op.along(shape, &axes, &expr.sum())? };
    sums.reshape(target)
}

/// The gradients of `Add`, `Sub` or `Mul`, each in its operand's shape.
pub fn binary_backward(
    op: Operation,
    step: Op,
    upstream: &Tensor,
    lhs: &Tensor,
    rhs: &Tensor,
) -> Result<(Tensor, Tensor)> {
    let shape = op.broadcast("rhs", lhs.shape(), rhs.shape())?;
    op.expect_shape("upstream", upstream, &shape)?;
    lhs.storage().check().and(rhs.storage().check())?;
    let dy = Expr::from(upstream);
    let gradient = |operand: &Tensor, expr: Option<Expr>| match expr {
        None if operand.shape() == upstream.shape() => upstream.reshape(&shape),
        _ => sum_to(op, &shape, expr.as_ref().unwrap_or(&dy), operand.shape()),
    };
    let (left, right) = match step {
        Op::Mul => (Some(&dy * rhs), Some(&dy * lhs)),
        Op::Sub => (None, Some(-&dy)),
        _ => (None, None),
    };
    Ok((gradient(lhs, left)?, gradient(rhs, right)?))
}

pub fn reduce_sum_backward(op: Operation, upstream: &Tensor, shape: &[usize]) -> Result<Tensor> {
    // A lone value of any rank is the gradient of a sum over everything.
    let kept = if upstream.len() == 1 { &[] } else { upstream.shape() };
    op.expect_stretches("upstream", kept, shape)?;
    op.copy(View::shaped(upstream, kept).broadcast(shape))
}
