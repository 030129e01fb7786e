//! Optimiser steps.
//!
//! The state of a unit that gets no gradient decays towards the subnormals, where a GPU may part
//! from the CPU. So every value is made 0 well before it gets there.

use super::{Expr, Operation};
use crate::error::Result;
use crate::tensor::Tensor;

/// 2⁻¹⁰⁰: its product with a factor of 2⁻²⁶ or more is still normal.
pub(super) const LEAST_STATE: f32 = f32::from_bits((127 - 100) << 23);
/// 2⁻⁵⁰, whose square is [`LEAST_STATE`].
const LEAST_SQUARED: f32 = f32::from_bits((127 - 50) << 23);

/// The options of [`sgd_step`](crate::Backend::sgd_step). The defaults are PyTorch's.
///
/// ```
/// let options = samebits::SgdOptions::new(0.1).momentum(0.9).weight_decay(1e-4);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[doc(alias = "SGD")]
pub struct SgdOptions {
    /// The size of a step.
    pub learning_rate: f64,
    /// The share of the velocity that each step keeps. 0 by default.
    pub momentum: f64,
    /// The share of the parameter that is added to its gradient. 0 by default.
    pub weight_decay: f64,
    /// Whether the step looks ahead by the momentum.
    pub nesterov: bool,
}

impl SgdOptions {
    /// Plain descent at this rate.
    pub fn new(learning_rate: f64) -> Self {
        Self { learning_rate, momentum: 0.0, weight_decay: 0.0, nesterov: false }
    }

    /// With this momentum.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// With this weight decay.
    #[must_use]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }

    /// With Nesterov's momentum, or not.
    #[must_use]
    pub fn nesterov(self, nesterov: bool) -> Self {
        Self { nesterov, ..self }
    }
}

/// A learning rate of 0.001.
impl Default for SgdOptions {
    fn default() -> Self {
        Self::new(1e-3)
    }
}

/// The options of [`adamw_step`](crate::Backend::adamw_step). The defaults are PyTorch's.
///
/// ```
/// let options = samebits::AdamWOptions::new(3e-4).beta2(0.95).weight_decay(0.05);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[doc(alias = "AdamW")]
pub struct AdamWOptions {
    /// The size of a step.
    pub learning_rate: f64,
    /// The share of the first moment that each step keeps. 0.9 by default.
    pub beta1: f64,
    /// The share of the second moment that each step keeps. 0.999 by default.
    pub beta2: f64,
    /// Added to the root of the second moment. 1e-8 by default.
    pub epsilon: f64,
    /// Each step shrinks the parameter by this times the learning rate. 0.01 by default.
    pub weight_decay: f64,
}

impl AdamWOptions {
    /// At this rate.
    pub fn new(learning_rate: f64) -> Self {
        Self { learning_rate, beta1: 0.9, beta2: 0.999, epsilon: 1e-8, weight_decay: 0.01 }
    }

    /// With this decay of the first moment.
    #[must_use]
    pub fn beta1(self, beta1: f64) -> Self {
        Self { beta1, ..self }
    }

    /// With this decay of the second moment.
    #[must_use]
    pub fn beta2(self, beta2: f64) -> Self {
        Self { beta2, ..self }
    }

    /// With this added to the divisor.
    #[must_use]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// With this weight decay.
    #[must_use]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }
}

/// A learning rate of 0.001.
impl Default for AdamWOptions {
    fn default() -> Self {
        Self::new(1e-3)
    }
}

/// A parameter and its state after a step of AdamW.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AdamWStep {
    /// The new parameter.
    pub parameter: Tensor,
    /// The running mean of the gradient.
    pub first_moment: Tensor,
    /// The running mean of its square.
    pub second_moment: Tensor,
}

/// Reads and writes tensors of the parameter's shape, without their tiniest values.
struct Update<'a> {
    op: Operation<'a>,
    shape: &'a [usize],
    least: Expr,
}

impl<'a> Update<'a> {
    fn new(op: Operation<'a>, parameter: &'a Tensor) -> Self {
        Self { op, shape: parameter.shape(), least: LEAST_STATE.into() }
    }

    fn read(&self, argument: &'static str, tensor: &Tensor) -> Result<Expr> {
        self.op.expect_shape(argument, tensor, self.shape)?;
        Ok(Expr::from(tensor).flush(&self.least))
    }

    fn write(&self, value: &Expr) -> Result<Tensor> {
        self.op.map(self.shape, &value.flush(&self.least))
    }
}

pub fn sgd(
    op: Operation,
    [parameter, gradient, velocity]: [&Tensor; 3],
    &SgdOptions { learning_rate, momentum, weight_decay, nesterov }: &SgdOptions,
) -> Result<(Tensor, Tensor)> {
    for (argument, value) in
        [("learning_rate", learning_rate), ("momentum", momentum), ("weight_decay", weight_decay)]
    {
        op.expect_within(argument, value, 0.0..)?;
    }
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
    Ok((update.write(&direction.fma(-learning_rate as f32, old))?, velocity))
}

/// By squaring: `powi` rounds differently from one platform to the next.
fn power(base: f64, exponent: u64) -> f64 {
    let step =
        |power: f64, bit: u32| power * power * if exponent >> bit & 1 == 1 { base } else { 1.0 };
    (0..u64::BITS).rev().fold(1.0, step)
}

pub fn adamw(
    op: Operation,
    [parameter, gradient, first, second]: [&Tensor; 4],
    step: u64,
    &AdamWOptions { learning_rate, beta1, beta2, epsilon, weight_decay }: &AdamWOptions,
) -> Result<AdamWStep> {
    op.require(step > 0, "step", "a count that starts at 1", step)?;
    op.expect_within("learning_rate", learning_rate, 0.0..)?;
    op.expect_within("beta1", beta1, 0.0..1.0)?;
    op.expect_within("beta2", beta2, 0.0..1.0)?;
    op.expect_within("epsilon", epsilon, 0.0..)?;
    op.expect_within("weight_decay", weight_decay, 0.0..)?;
    op.expect_shape("gradient", gradient, parameter.shape())?;
    let update = Update::new(op, parameter);
    let gradient = Expr::from(gradient).flush(LEAST_SQUARED);
    let average = |old: Expr, new: &Expr, beta: f64| {
        update.write(&old.fma(beta as f32, new * (1.0 - beta) as f32))
    };
    let first_moment = average(update.read("first_moment", first)?, &gradient, beta1)?;
    let second_moment =
        average(update.read("second_moment", second)?, &(&gradient * &gradient), beta2)?;

    let [first_share, second_share] = [beta1, beta2].map(|beta| 1.0 - power(beta, step));
    let divisor =
        Expr::from(&second_moment).sqrt().fma((1.0 / second_share.sqrt()) as f32, epsilon as f32);
    let direction = (Expr::from(&first_moment) / divisor).flush(&update.least);
    let decayed =
        update.read("parameter", parameter)? * (1.0 - learning_rate * weight_decay) as f32;
    let parameter = update.write(&direction.fma((-learning_rate / first_share) as f32, decayed))?;
    Ok(AdamWStep { parameter, first_moment, second_moment })
}
