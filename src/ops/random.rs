//! Operations that draw random numbers.

use super::{Expr, Operation};
use crate::error::Result;
use crate::plan::Op;
use crate::tensor::{Tensor, element_count};

/// A draw of `Op::Uniform` or `Op::Normal` for each position of `shape`, fixed by the seed and the
/// position's index.
pub(super) fn draw(
    op: Operation,
    distribution: Op,
    (argument, shape): (&'static str, &[usize]),
    seed: u64,
) -> Result<Expr> {
    if element_count(op.name, shape)? as u64 > 1 << 32 {
        return Err(op.wrong_shape(argument, "at most 2³² elements", shape));
    }
    let [low, high] = [seed, seed >> 32].map(|half| (half as i32).into());
    Ok(Expr::apply(distribution, [Expr::index(shape), low, high]))
}

pub fn uniform(op: Operation, shape: &[usize], low: f32, high: f32, seed: u64) -> Result<Tensor> {
    op.expect_within("low", low, ..)?;
    op.expect_within("high", high, f64::from(low)..)?;
    let expected = format_args!("a finite distance from `low`, {low}");
    op.require((high - low).is_finite(), "high", expected, high)?;
    let value = draw(op, Op::Uniform, ("shape", shape), seed)?.fma(high - low, low);
    op.map(shape, &value.at_most(high.next_down().max(low)))
}

pub fn normal(op: Operation, shape: &[usize], mean: f32, std: f32, seed: u64) -> Result<Tensor> {
    op.expect_within("mean", mean, ..)?;
    op.expect_within("std", std, 0.0..)?;
    op.map(shape, &draw(op, Op::Normal, ("shape", shape), seed)?.fma(std, mean))
}

pub fn dropout(op: Operation, input: &Tensor, p: f32, seed: u64, training: bool) -> Result<Tensor> {
    op.require((0.0..=1.0).contains(&p), "p", "a probability from 0 to 1", p)?;
    if !training || p == 0.0 {
        return input.reshape(input.shape());
    }
    let dropped = draw(op, Op::Uniform, ("input", input.shape()), seed)?.less(p);
    op.map(input.shape(), &dropped.select(0.0, Expr::from(input) * (1.0 / (1.0 - p))))
}
