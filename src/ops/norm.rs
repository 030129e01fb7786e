//! Normalisation layers.

use super::{Expr, Operation, View};
use crate::error::Result;
use crate::tensor::Tensor;

/// Batch norm from stored statistics. Each tensor is `[C]`.
#[derive(Clone, Copy, Debug)]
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

fn check(
    op: Operation,
    channels: usize,
    vectors: &[(&'static str, &Tensor)],
    epsilon: f32,
) -> Result<()> {
    vectors.iter().try_for_each(|(name, vector)| op.expect_shape(name, vector, &[channels]))?;
    op.require(
        epsilon.is_finite() && epsilon >= 0.0,
        "epsilon",
        "a finite number, 0 or more",
        epsilon,
    )
}

impl BatchNorm2dParams<'_> {
    /// `gamma / sqrt(variance + epsilon)`, once all is checked.
    pub(super) fn scale(&self, op: Operation, channels: usize) -> Result<Tensor> {
        let Self { gamma, beta, mean, variance, epsilon } = *self;
        check(
            op,
            channels,
            &[("gamma", gamma), ("beta", beta), ("mean", mean), ("variance", variance)],
            epsilon,
        )?;
        op.map(&[channels], &(Expr::from(gamma) / (Expr::from(variance) + epsilon).sqrt()))
    }
}

pub fn batch_norm2d(op: Operation, input: &Tensor, params: BatchNorm2dParams) -> Result<Tensor> {
    let [.., channels] = op.dims::<4>("input", input, "[N, H, W, C]")?;
    let scale = params.scale(op, channels)?;
    op.map(input.shape(), &(Expr::from(input) - params.mean).fma(&scale, params.beta))
}

/// `x / sqrt(mean(x²) + epsilon)` along rows of `len`.
fn unit_power(x: &Expr, len: usize, epsilon: f32) -> Expr {
    x * ((x * x).sum() / len as f32 + epsilon).sqrt().reciprocal()
}

pub fn layer_norm(op: Operation, input: &Tensor, params: LayerNormLastDimParams) -> Result<Tensor> {
    let LayerNormLastDimParams { gamma, beta, epsilon } = params;
    let len = op.last_dim("input", input)?;
    check(op, len, &[("gamma", gamma), ("beta", beta)], epsilon)?;
    let x = Expr::from(input);
    let normal = unit_power(&(&x - x.sum() / len as f32), len, epsilon);
    op.along(input.shape(), &[input.rank() - 1], &normal.fma(gamma, beta))
}

pub fn rms_norm(op: Operation, input: &Tensor, params: RmsNormLastDimParams) -> Result<Tensor> {
    let len = op.last_dim("input", input)?;
    check(op, len, &[("gamma", params.gamma)], params.epsilon)?;
    let normal = unit_power(&input.into(), len, params.epsilon);
    op.along(input.shape(), &[input.rank() - 1], &(normal * params.gamma))
}

pub fn group_norm(op: Operation, input: &Tensor, params: GroupNormNhwcParams) -> Result<Tensor> {
    let GroupNormNhwcParams { gamma, beta, num_groups: groups, epsilon } = params;
    let [images, height, width, channels] = op.dims("input", input, "[N, H, W, C]")?;
    check(op, channels, &[("gamma", gamma), ("beta", beta)], epsilon)?;
    let expected = format_args!("a divisor of the {channels} channels");
    op.require(groups > 0 && channels.is_multiple_of(groups), "num_groups", expected, groups)?;
    if input.is_empty() {
        return input.reshape(input.shape());
    }

    let shape = [images, height * width, groups, channels / groups];
    let per_channel = [images, 1, groups, channels / groups];
    // Pixels are summed first, for each channel: that pass reads memory in order.
    let group_mean = |expr: &Expr| -> Result<Tensor> {
        let sums: Tensor = op.along(&shape, &[1], &expr.sum())?;
        op.along(&per_channel, &[3], &(Expr::from(&sums).sum() / (shape[1] * shape[3]) as f32))
    };
    let x = Expr::from(View::shaped(input, &shape));
    let mean: Tensor = op.copy(View::from(&group_mean(&x)?).broadcast(&per_channel))?;
    let centred = x - &mean;
    let deviation = (Expr::from(&group_mean(&(&centred * &centred))?) + epsilon).sqrt();
    let scale: Tensor =
        op.map(&per_channel, &(Expr::from(View::shaped(gamma, &shape[2..])) / deviation))?;
    op.map::<f32>(&shape, &centred.fma(&scale, View::shaped(beta, &shape[2..])))?
        .reshape(input.shape())
}
