//! What the optimisers take and give.

use crate::tensor::Tensor;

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
