//! Group norm and instance norm: statistics for each image and group of channels.

use super::params::affine;
use super::{GroupNormNhwcParams, NormGradients, NormParams, channels};
use crate::error::Result;
use crate::ops::{Expr, Operation, View};
use crate::tensor::{Tensor, element_count};

/// How many groups the caller asked for, under which name. Instance norm has one for each channel.
pub type Groups = Option<(&'static str, usize)>;

/// An input as `[images, pixels, groups, channels in a group]`.
struct Grouped<'a> {
    op: Operation<'a>,
    shape: [usize; 4],
}

impl<'a> Grouped<'a> {
    fn new(op: Operation<'a>, input: &Tensor, groups: Groups, params: NormParams) -> Result<Self> {
        let channels = channels(op, input, if groups.is_some() { 2 } else { 3 })?;
        params.check(op, &[channels])?;
        let (argument, groups) = groups.unwrap_or(("input", channels.max(1)));
        let expected = format_args!("a divisor of the {channels} channels");
        op.require(groups > 0 && channels.is_multiple_of(groups), argument, expected, groups)?;
        let pixels = input.shape()[1..input.rank() - 1].iter().product();
        let shape = [input.shape()[0], pixels, groups.min(channels), channels / groups];
        element_count(op.name, &shape)?;
        Ok(Self { op, shape })
    }

    fn each(&self, tensor: &Tensor) -> Expr {
        View::shaped(tensor, &self.shape).into()
    }

    fn vector(&self, tensor: &Tensor) -> Expr {
        View::shaped(tensor, &self.shape[2..]).into()
    }

    fn channel_shape(&self) -> [usize; 4] {
        [self.shape[0], 1, self.shape[2], self.shape[3]]
    }

    /// Stores `expr` with a value for each channel, so that a pass over the pixels reads it
    /// contiguously.
    fn per_channel(&self, expr: &Expr) -> Result<Expr> {
        Ok((&self.op.map::<f32>(&self.channel_shape(), expr)?).into())
    }

    /// Pixels are summed first, for each channel: that pass reads memory in order.
    fn channel_sums(&self, expr: &Expr) -> Result<Expr> {
        Ok((&self.op.along::<f32>(&self.shape, &[1], &expr.sum())?).into())
    }

    fn group_mean(&self, channel_sums: &Expr) -> Result<Expr> {
        let mean = channel_sums.sum() / (self.shape[1] * self.shape[3]) as f32;
        Ok((&self.op.along::<f32>(&self.channel_shape(), &[3], &mean)?).into())
    }

    /// The input less its mean, the variance plus epsilon, and gamma over the root of that.
    fn statistics(&self, input: &Tensor, params: NormParams) -> Result<[Expr; 3]> {
        let x = self.each(input);
        let centred = &x - self.per_channel(&self.group_mean(&self.channel_sums(&x)?)?)?;
        let padded_variance =
            self.group_mean(&self.channel_sums(&(&centred * &centred))?)? + params.epsilon;
        let scale = self.per_channel(&(self.vector(params.gamma) / padded_variance.sqrt()))?;
        Ok([centred, padded_variance, scale])
    }
}

pub fn norm(op: Operation, input: &Tensor, groups: Groups, params: NormParams) -> Result<Tensor> {
    let grouped = Grouped::new(op, input, groups, params)?;
    let [centred, _, scale] = grouped.statistics(input, params)?;
    let output = affine(&centred, scale, params.beta.map(|beta| grouped.vector(beta)));
    let output = op.map::<f32>(&grouped.shape, &output)?.reshape(input.shape())?;
    Ok(params
        .with_rule(op, output, input, move |op, dy, x, params| backward(op, dy, x, groups, params)))
}

pub fn norm2d(op: Operation, input: &Tensor, params: GroupNormNhwcParams) -> Result<Tensor> {
    let GroupNormNhwcParams { gamma, beta, num_groups, epsilon } = params;
    op.dims::<4>("input", input, "[N, H, W, C]")?;
    norm(
        op,
        input,
        Some(("num_groups", num_groups)),
        NormParams::new(gamma).beta(beta).epsilon(epsilon),
    )
}

pub fn backward(
    op: Operation,
    upstream: &Tensor,
    input: &Tensor,
    groups: Groups,
    params: NormParams,
) -> Result<NormGradients> {
    let grouped = Grouped::new(op, input, groups, params)?;
    op.expect_shape("upstream", upstream, input.shape())?;
    let [centred, padded_variance, scale] = grouped.statistics(input, params)?;
    let dy = grouped.each(upstream);
    let gamma = grouped.vector(params.gamma);
    let deviation = padded_variance.sqrt();
    let sums = grouped.channel_sums(&dy)?;
    // With no pixels the deviation is NaN, and the sums stay 0.
    let moments = grouped.channel_sums(&(&dy * &centred))?;
    let moments = if input.is_empty() { moments } else { moments / &deviation };
    let level = grouped.per_channel(&(-grouped.group_mean(&(&sums * &gamma))? / deviation))?;
    let tilt =
        grouped.per_channel(&(-grouped.group_mean(&(&moments * gamma))? / padded_variance))?;
    let over_images = |expr: &Expr| {
        op.sum_leading(&grouped.channel_shape(), 2, expr)?.reshape(params.gamma.shape())
    };
    let dx = dy.fma(scale, centred.fma(tilt, level));
    Ok(NormGradients {
        input: op.map::<f32>(&grouped.shape, &dx)?.reshape(input.shape())?,
        gamma: over_images(&moments)?,
        beta: over_images(&sums)?,
    })
}
