//! What the norms take and give.

use crate::error::Result;
use crate::ops::{Expr, Operation};
use crate::tensor::Tensor;

/// Batch norm from stored statistics. Each tensor is `[C]`.
#[derive(Clone, Copy, Debug)]
#[doc(alias = "BatchNorm2d")]
pub struct BatchNorm2dParams<'a> {
    /// The scale.
    pub gamma: &'a Tensor,
    /// The shift.
    pub beta: &'a Tensor,
    /// The running mean.
    pub mean: &'a Tensor,
    /// The running variance.
    pub variance: &'a Tensor,
    /// Added to the variance. Finite, and not negative.
    pub epsilon: f32,
}

impl<'a> BatchNorm2dParams<'a> {
    pub(in crate::ops) fn tensors(&self) -> [&'a Tensor; 4] {
        [self.gamma, self.beta, self.mean, self.variance]
    }
}

/// Layer norm over the last axis. Each tensor has that axis's length.
#[derive(Clone, Copy, Debug)]
pub struct LayerNormLastDimParams<'a> {
    /// The scale.
    pub gamma: &'a Tensor,
    /// The shift.
    pub beta: &'a Tensor,
    /// Added to the variance. Finite, and not negative.
    pub epsilon: f32,
}

/// Group norm. Each tensor is `[C]`.
#[derive(Clone, Copy, Debug)]
pub struct GroupNormNhwcParams<'a> {
    /// The scale.
    pub gamma: &'a Tensor,
    /// The shift.
    pub beta: &'a Tensor,
    /// How many groups of consecutive channels there are. It divides `C`.
    pub num_groups: usize,
    /// Added to the variance. Finite, and not negative.
    pub epsilon: f32,
}

/// RMS norm over the last axis.
#[derive(Clone, Copy, Debug)]
pub struct RmsNormLastDimParams<'a> {
    /// The scale, of the last axis's length.
    pub gamma: &'a Tensor,
    /// Added to the mean square. Finite, and not negative.
    pub epsilon: f32,
}

/// The scale, shift and epsilon of a norm that takes its statistics from its input.
///
/// ```
/// let gamma = samebits::Tensor::ones([8])?;
/// let beta = samebits::Tensor::zeros([8])?;
/// let params = samebits::NormParams::new(&gamma).beta(&beta).epsilon(1e-6);
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[doc(alias("LayerNorm", "RMSNorm", "GroupNorm"))]
pub struct NormParams<'a> {
    /// The scale.
    pub gamma: &'a Tensor,
    /// The shift, of the same shape. None by default.
    pub beta: Option<&'a Tensor>,
    /// Added to the variance. Finite, and not negative. 1e-5 by default.
    pub epsilon: f32,
}

impl<'a> NormParams<'a> {
    /// With this scale, and no shift.
    pub fn new(gamma: &'a Tensor) -> Self {
        Self { gamma, beta: None, epsilon: 1e-5 }
    }

    /// With this shift.
    #[must_use]
    pub fn beta(self, beta: &'a Tensor) -> Self {
        Self { beta: Some(beta), ..self }
    }

    /// With this added to the variance.
    #[must_use]
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self { epsilon, ..self }
    }

    /// `output`, with the rule that `backward` is. That takes the upstream gradient and the input.
    pub(super) fn with_rule(
        self,
        op: Operation,
        output: Tensor,
        input: &Tensor,
        backward: impl Fn(Operation, &Tensor, &Tensor, NormParams) -> Result<NormGradients>
        + Send
        + Sync
        + 'static,
    ) -> Tensor {
        let inputs =
            [Some(input), Some(self.gamma), self.beta].map(|input| input.map(Tensor::storage));
        op.with_rule(output, &inputs, |_| {
            let [input, gamma] = [input, self.gamma].map(Tensor::clone);
            let epsilon = self.epsilon;
            move |op, upstream, gradients| {
                let NormGradients { input, gamma, beta } =
                    backward(op, upstream, &input, NormParams::new(&gamma).epsilon(epsilon))?;
                gradients.give_all([input, gamma, beta])
            }
        })
    }

    /// Checks that gamma and beta have `shape`.
    pub(super) fn check(&self, op: Operation, shape: &[usize]) -> Result<()> {
        op.expect_shape("gamma", self.gamma, shape)?;
        self.beta.map_or(Ok(()), |beta| op.expect_shape("beta", beta, shape))?;
        let usable = self.epsilon.is_finite() && self.epsilon >= 0.0;
        op.require(usable, "epsilon", "a finite number, 0 or more", self.epsilon)
    }
}

/// `x * scale + beta`, rounded once.
pub(super) fn affine(x: &Expr, scale: impl Into<Expr>, beta: Option<impl Into<Expr>>) -> Expr {
    match beta {
        Some(beta) => x.fma(scale, beta),
        None => x * scale,
    }
}

impl<'a> From<LayerNormLastDimParams<'a>> for NormParams<'a> {
    fn from(params: LayerNormLastDimParams<'a>) -> Self {
        Self::new(params.gamma).beta(params.beta).epsilon(params.epsilon)
    }
}

impl<'a> From<RmsNormLastDimParams<'a>> for NormParams<'a> {
    fn from(params: RmsNormLastDimParams<'a>) -> Self {
        Self::new(params.gamma).epsilon(params.epsilon)
    }
}

/// What training-mode batch norm gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BatchNormOutput {
    /// In the input's shape.
    pub output: Tensor,
    /// Each channel's mean over the batch.
    pub mean: Tensor,
    /// Each channel's variance about that mean, divided by the count.
    pub variance: Tensor,
}

/// The gradients of a norm.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NormGradients {
    /// In the input's shape.
    pub input: Tensor,
    /// In gamma's shape.
    pub gamma: Tensor,
    /// In gamma's shape, whether or not there was a beta.
    pub beta: Tensor,
}
