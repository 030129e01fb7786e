//! Operations that draw random numbers.

use super::{Expr, Operation};
use crate::error::Result;
use crate::plan::Op;
use crate::tensor::Tensor;

/// A number in [0, 1) for each position of `shape`, fixed by the seed and the position's index.
pub(super) fn uniform(
    op: Operation,
    argument: &'static str,
    shape: &[usize],
    seed: u64,
) -> Result<Expr> {
    if shape.iter().product::<usize>() as u64 > 1 << 32 {
        return Err(op.wrong_shape(argument, "at most 2³² elements", shape));
    }
    Ok(Expr::apply(
        Op::Uniform,
        [Expr::index(shape), (seed as i32).into(), ((seed >> 32) as i32).into()],
    ))
}

pub fn dropout(op: Operation, input: &Tensor, p: f32, seed: u64, training: bool) -> Result<Tensor> {
    op.require((0.0..=1.0).contains(&p), "p", "a probability from 0 to 1", p)?;
    if !training || p == 0.0 {
        return input.reshape(input.shape());
    }
    let dropped = uniform(op, "input", input.shape(), seed)?.less(p);
    op.map(input.shape(), &dropped.select(0.0, Expr::from(input) * (1.0 / (1.0 - p))))
}
