//! Stochastic gradient descent, with momentum.

use super::{SgdOptions, Update, checked_rate, expect_as_many, rounded};
use crate::error::Result;
use crate::ops::{Expr, Operation};
use crate::tensor::{Tensor, TypedTensor};

fn check(op: Operation, options: &SgdOptions) -> Result<()> {
    op.expect_within("learning_rate", options.learning_rate, 0.0..)?;
    op.expect_within("momentum", options.momentum, 0.0..)?;
    op.expect_within("weight_decay", options.weight_decay, 0.0..)
}

/// `descent` is the learning rate, negated.
fn stepped(
    op: Operation,
    [parameter, gradient, velocity]: [&Tensor; 3],
    descent: &Expr,
    &SgdOptions { momentum, weight_decay, nesterov, .. }: &SgdOptions,
) -> Result<(Tensor, Tensor)> {
    let update = Update::new(op, parameter);
    let old = update.read("parameter", parameter)?;
    let mut gradient = update.read("gradient", gradient)?;
    if weight_decay > 0.0 {
        gradient = old.fma(weight_decay as f32, gradient).flush(&update.least);
    }
    let moved = update.read("velocity", velocity)?.fma(momentum as f32, &gradient);
    let velocity = update.write(&moved)?;
    let direction = match nesterov {
        true => Expr::from(&velocity).fma(momentum as f32, gradient).flush(&update.least),
        false => Expr::from(&velocity),
    };
    Ok((update.write(&direction.fma(descent, old))?, velocity))
}

pub fn step(
    op: Operation,
    tensors: [&Tensor; 3],
    options: &SgdOptions,
) -> Result<(Tensor, Tensor)> {
    check(op, options)?;
    stepped(op, tensors, &(-options.learning_rate as f32).into(), options)
}

pub fn update(
    op: Operation,
    parameters: &mut [Tensor],
    gradients: &[Tensor],
    velocities: &mut [Tensor],
    rate: &TypedTensor<f64>,
    options: &SgdOptions,
) -> Result<()> {
    check(op, options)?;
    expect_as_many(op, "gradients", gradients, parameters)?;
    expect_as_many(op, "velocities", velocities, parameters)?;
    let descent = &rounded(op, &-checked_rate(op, rate)?)?;
    let step = |at: usize| {
        stepped(op, [&parameters[at], &gradients[at], &velocities[at]], descent, options)
    };
    let steps: Vec<_> = (0..parameters.len()).map(step).collect::<Result<_>>()?;
    for (at, step) in steps.into_iter().enumerate() {
        (parameters[at], velocities[at]) = step;
    }
    Ok(())
}
