//! Arithmetic with broadcasting, and its gradients.

use super::pointwise::sum_to;
use super::reduce::reduce;
use super::{Expr, Operation, View};
use crate::error::Result;
use crate::plan::{Op, ReduceOp};
use crate::tensor::Tensor;

pub fn reciprocal(op: Operation, input: &Tensor) -> Tensor {
    op.each(input, |x| x.reciprocal(), |dy, _, y| -(dy * y * y))
}

pub fn mul_scalar(op: Operation, input: &Tensor, factor: f32) -> Tensor {
    op.each(input, |x| x * factor, move |dy, _, _| dy * factor)
}

pub fn sum_all(op: Operation, input: &Tensor) -> Tensor {
    let sum = input.reshape([input.len()]).and_then(|flat| reduce(op, &flat, &[0], ReduceOp::Sum));
    Tensor::carrying(&[], sum)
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
