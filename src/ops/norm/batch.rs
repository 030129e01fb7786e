//! Batch norm: statistics for each channel, over everything else.

use super::params::affine;
use super::{BatchNorm2dParams, BatchNormOutput, NormGradients, NormParams, channels};
use crate::error::Result;
use crate::ops::optimiser::LEAST_STATE;
use crate::ops::{Expr, Operation};
use crate::tensor::{Shape, Tensor};

fn scale(op: Operation, params: NormParams, variance: &Tensor) -> Result<Tensor> {
    let deviation = (Expr::from(variance) + params.epsilon).sqrt();
    op.map(variance.shape(), &(Expr::from(params.gamma) / deviation))
}

impl BatchNorm2dParams<'_> {
    /// `gamma / sqrt(variance + epsilon)`, once all is checked.
    pub(in crate::ops) fn scale(&self, op: Operation, channels: usize) -> Result<Tensor> {
        let params = NormParams::new(self.gamma).beta(self.beta).epsilon(self.epsilon);
        params.check(op, &[channels])?;
        op.expect_shape("mean", self.mean, &[channels])?;
        op.expect_shape("variance", self.variance, &[channels])?;
        scale(op, params, self.variance)
    }
}

/// How many values each channel has.
fn count(input: &Tensor) -> f32 {
    input.shape()[..input.rank() - 1].iter().product::<usize>() as f32
}

pub fn stored(op: Operation, input: &Tensor, params: BatchNorm2dParams) -> Result<Tensor> {
    let scale = params.scale(op, channels(op, input, 2)?)?;
    let output =
        op.map(input.shape(), &(Expr::from(input) - params.mean).fma(&scale, params.beta))?;
    let [gamma, beta, mean, variance] = params.tensors();
    let inputs = [input, gamma, beta, mean, variance];
    Ok(op.with_rule(output, &inputs.map(|input| Some(input.storage())), |_| {
        let saved = inputs.map(Tensor::clone);
        let epsilon = params.epsilon;
        move |op, upstream, gradients| {
            let [input, gamma, beta, mean, variance] = &saved;
            let found = backward(
                op,
                upstream,
                input,
                BatchNorm2dParams { gamma, beta, mean, variance, epsilon },
                false,
            )?;
            let per_channel = |expr: Expr| op.map::<f32>(gamma.shape(), &expr);
            gradients.give(3, || per_channel(-(Expr::from(&found.beta) * &scale)))?;
            gradients.give(4, || {
                per_channel(
                    Expr::from(&found.gamma) * gamma / (Expr::from(variance) + epsilon) * -0.5,
                )
            })?;
            gradients.give_all([found.input, found.gamma, found.beta])
        }
    }))
}

pub fn stored2d(op: Operation, input: &Tensor, params: BatchNorm2dParams) -> Result<Tensor> {
    op.dims::<4>("input", input, "[N, H, W, C]")?;
    stored(op, input, params)
}

pub fn train(op: Operation, input: &Tensor, params: NormParams) -> Result<BatchNormOutput> {
    let per_channel = [channels(op, input, 2)?];
    params.check(op, &per_channel)?;
    let mean_of = |expr: &Expr| -> Result<Tensor> {
        op.map(&per_channel, &(Expr::from(&op.sum_leading(input.shape(), 1, expr)?) / count(input)))
    };
    let mean = mean_of(&input.into())?;
    let centred = Expr::from(input) - &mean;
    let variance = mean_of(&(&centred * &centred))?;
    let output =
        op.map(input.shape(), &affine(&centred, &scale(op, params, &variance)?, params.beta))?;
    let statistics = [mean.detach(), variance.detach()];
    let output =
        params.with_rule(op, output, input, move |op, dy, x, NormParams { gamma, epsilon, .. }| {
            let [mean, variance] = &statistics;
            // No gradient depends on beta.
            backward(
                op,
                dy,
                x,
                BatchNorm2dParams { gamma, beta: gamma, mean, variance, epsilon },
                true,
            )
        });
    let count = count(input);
    let variance = op.with_gradient(variance, input, |_| {
        let [x, mean] = [input, &mean].map(Tensor::detach);
        move |op, dy| op.map(x.shape(), &((Expr::from(&x) - &mean) * 2.0 * dy / count))
    });
    let mean = op.with_gradient(mean, input, |_| {
        let shape = Shape::from(input.shape());
        move |op, dy| op.map(&shape, &(Expr::from(dy) / count))
    });
    Ok(BatchNormOutput { output, mean, variance })
}

/// In `training` the statistics depend on the input too.
pub fn backward(
    op: Operation,
    upstream: &Tensor,
    input: &Tensor,
    params: BatchNorm2dParams,
    training: bool,
) -> Result<NormGradients> {
    let scale = params.scale(op, channels(op, input, 2)?)?;
    op.expect_shape("upstream", upstream, input.shape())?;
    let per_channel = |expr: Expr| op.map::<f32>(scale.shape(), &expr);
    let dy = Expr::from(upstream);
    let centred = Expr::from(input) - params.mean;
    let beta = op.sum_leading(input.shape(), 1, &dy)?;
    let moment = Expr::from(&op.sum_leading(input.shape(), 1, &(&dy * &centred))?);
    let padded_variance = Expr::from(params.variance) + params.epsilon;
    let direction = match training {
        true => {
            let mean = per_channel(Expr::from(&beta) / count(input))?;
            centred.fma(&per_channel(&moment / -count(input) / &padded_variance)?, dy - &mean)
        }
        false => dy,
    };
    let input = op.map(input.shape(), &(direction * &scale))?;
    Ok(NormGradients { input, gamma: per_channel(moment / padded_variance.sqrt())?, beta })
}

/// Each pair is a mean and a variance.
pub fn update_running_stats(
    op: Operation,
    running: [&Tensor; 2],
    batch: [&Tensor; 2],
    count: usize,
    momentum: f32,
) -> Result<(Tensor, Tensor)> {
    let op = op.untracked();
    let shape = op.dims::<1>("running_mean", running[0], "[C]")?;
    for (argument, tensor) in
        [("running_variance", running[1]), ("mean", batch[0]), ("variance", batch[1])]
    {
        op.expect_shape(argument, tensor, &shape)?;
    }
    op.require(count >= 2, "count", "at least 2 values for each channel", count)?;
    op.expect_within("momentum", momentum, 0.0..=1.0)?;
    let unbiased = count as f64 / (count - 1) as f64;
    let [mean, variance] = [(0, 1.0), (1, unbiased)].map(|(index, correction)| {
        let kept = Expr::from(running[index]).flush(LEAST_STATE) * (1.0 - momentum);
        let share = (f64::from(momentum) * correction) as f32;
        op.map(
            &shape,
            &Expr::from(batch[index]).flush(LEAST_STATE).fma(share, kept).flush(LEAST_STATE),
        )
    });
    Ok((mean?, variance?))
}
