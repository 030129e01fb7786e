//! Losses between each prediction and its own target, with their gradients.

use super::Reduction;
use crate::error::Result;
use crate::ops::{Expr, Operation};
use crate::tensor::Tensor;

/// The options of [`binary_cross_entropy`](crate::TrainingOps::binary_cross_entropy).
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct BinaryCrossEntropyOptions<'a> {
    /// The mean by default.
    pub reduction: Reduction,
    /// A factor for the loss of positive targets. It broadcasts to the logits: `[C]` gives each class
    /// its own.
    pub positive_weight: Option<&'a Tensor>,
}

impl<'a> BinaryCrossEntropyOptions<'a> {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// With this reduction.
    #[must_use]
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// With this factor for positive targets.
    #[must_use]
    pub fn positive_weight(self, positive_weight: &'a Tensor) -> Self {
        Self { positive_weight: Some(positive_weight), ..self }
    }
}

/// The options of [`focal_loss`](crate::TrainingOps::focal_loss).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct FocalOptions {
    /// The mean by default.
    pub reduction: Reduction,
    /// The weight, from 0 to 1, of positive targets. Negative ones get the rest. 0.25 by default.
    pub alpha: Option<f32>,
    /// The power of the miss that scales each loss. 2 by default.
    pub gamma: f32,
}

impl Default for FocalOptions {
    fn default() -> Self {
        Self { reduction: Reduction::Mean, alpha: Some(0.25), gamma: 2.0 }
    }
}

impl FocalOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// With this reduction.
    #[must_use]
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// With this weight for positive targets, or with no weights.
    #[must_use]
    pub fn alpha(self, alpha: Option<f32>) -> Self {
        Self { alpha, ..self }
    }

    /// With this power.
    #[must_use]
    pub fn gamma(self, gamma: f32) -> Self {
        Self { gamma, ..self }
    }
}

#[derive(Clone)]
enum Loss {
    Squared,
    Absolute,
    Huber(f32),
    /// With the weight of positive targets.
    Binary(Option<Tensor>),
    Focal(FocalOptions),
}

impl Loss {
    /// The loss of the prediction `x` for the target `t`, and its derivatives for both.
    fn at(&self, x: &Expr, t: &Expr) -> [Expr; 3] {
        let error = x - t;
        let of_error = |loss: Expr, slope: Expr| [loss, slope.clone(), -slope];
        match *self {
            Self::Squared => of_error(&error * &error, &error * 2.0),
            Self::Absolute => of_error(error.abs(), error.sign()),
            Self::Huber(delta) => {
                let slope = error.clamp(-delta, delta);
                of_error(&slope * slope.fma(-0.5, &error), slope)
            }
            Self::Binary(ref weight) => {
                let weighted = |term: Expr| weight.iter().fold(term, |term, weight| term * weight);
                let if_positive = weighted((-x).softplus());
                let if_negative = x.softplus();
                [
                    t * &if_positive + t.complement() * &if_negative,
                    t.complement() * x.sigmoid() - t * weighted((-x).sigmoid()),
                    if_positive - if_negative,
                ]
            }
            Self::Focal(FocalOptions { alpha, gamma, .. }) => {
                let [entropy, by_x, by_t] = Self::Binary(None).at(x, t);
                let yes = x.sigmoid();
                let no = (-x).sigmoid();
                let miss = t * &no + t.complement() * &yes;
                let focus = miss.pow(gamma);
                let by_miss = miss.equal(0.0).select(0.0, &entropy * (&focus / &miss * gamma));
                let by_x = by_x * &focus + &by_miss * (t.fma(-2.0, 1.0) * (&yes * &no));
                let by_t = by_t * &focus + by_miss * (no - yes);
                let loss = entropy * focus;
                let Some(alpha) = alpha else { return [loss, by_x, by_t] };
                let tilt = 2.0 * alpha - 1.0;
                let weight = t.fma(tilt, 1.0 - alpha);
                [&loss * &weight, by_x * &weight, by_t * weight + loss * tilt]
            }
        }
    }

    fn of(
        self,
        op: Operation,
        tensors @ [input, target]: [&Tensor; 2],
        reduction: Reduction,
    ) -> Result<Tensor> {
        op.expect_shape("target", target, input.shape())?;
        let [each, ..] = self.at(&input.into(), &target.into());
        let loss = reduction.apply(op, input.shape(), &each, (input.len() as f32).into())?;
        let weight = if let Self::Binary(weight) = &self { weight.as_ref() } else { None };
        let inputs = [Some(input), Some(target), weight].map(|input| input.map(Tensor::storage));
        Ok(op.with_rule(loss, &inputs, |_| {
            let loss = self.clone();
            let tensors = tensors.map(Tensor::clone);
            move |op, upstream, gradients| {
                gradients.refuse(op, 2, "positive_weight")?;
                let gradient =
                    |side| loss.gradient(op, upstream, tensors.each_ref(), side, reduction);
                (0..2).try_for_each(|side| gradients.give(side, || gradient(side)))
            }
        }))
    }

    /// For the input (side 0) or the target.
    fn gradient(
        &self,
        op: Operation,
        upstream: &Tensor,
        [input, target]: [&Tensor; 2],
        side: usize,
        reduction: Reduction,
    ) -> Result<Tensor> {
        op.expect_shape("target", target, input.shape())?;
        let each = &reduction.backward(op, input.shape(), upstream, (input.len() as f32).into())?;
        let slope = &self.at(&input.into(), &target.into())[1 + side];
        // A sigmoid's tail reaches the subnormals, where a GPU may part from the CPU.
        let has_tails = matches!(self, Self::Binary(_) | Self::Focal(_));
        op.map(input.shape(), &if has_tails { slope.mul_flush(each) } else { slope * each })
    }
}

pub fn mse(op: Operation, tensors: [&Tensor; 2], reduction: Reduction) -> Result<Tensor> {
    Loss::Squared.of(op, tensors, reduction)
}

pub fn mse_backward(
    op: Operation,
    upstream: &Tensor,
    tensors: [&Tensor; 2],
    reduction: Reduction,
) -> Result<Tensor> {
    Loss::Squared.gradient(op, upstream, tensors, 0, reduction)
}

pub fn l1(op: Operation, tensors: [&Tensor; 2], reduction: Reduction) -> Result<Tensor> {
    Loss::Absolute.of(op, tensors, reduction)
}

pub fn huber(
    op: Operation,
    tensors: [&Tensor; 2],
    delta: f32,
    reduction: Reduction,
) -> Result<Tensor> {
    op.expect_positive("delta", delta)?;
    Loss::Huber(delta).of(op, tensors, reduction)
}

pub fn binary_cross_entropy(
    op: Operation,
    tensors: [&Tensor; 2],
    options: &BinaryCrossEntropyOptions,
) -> Result<Tensor> {
    if let Some(weight) = options.positive_weight {
        op.expect_stretches("positive_weight", weight.shape(), tensors[0].shape())?;
    }
    Loss::Binary(options.positive_weight.cloned()).of(op, tensors, options.reduction)
}

pub fn focal(op: Operation, tensors: [&Tensor; 2], options: &FocalOptions) -> Result<Tensor> {
    options.alpha.map_or(Ok(()), |alpha| op.expect_within("alpha", alpha, 0.0..=1.0))?;
    op.expect_within("gamma", options.gamma, 0.0..)?;
    Loss::Focal(*options).of(op, tensors, options.reduction)
}
