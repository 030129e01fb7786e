//! A small convolutional network: its tensors, its forward pass and its loss.
//!
//! It has SiLU and average pools because they are smooth. With ReLU and max pools one rounding can
//! reroute a gradient, and within 20 steps PyTorch's own f32 and f64 losses are 1e-3 apart.

use anyhow::Result;
use samebits::{
    Activation, Autodiff, Backend, BatchNorm2dParams, ConvOptions, CrossEntropyOptions, NormParams,
    PoolOptions, Tensor,
};

use super::shapes::{Batch, SHAPES};
use crate::weights::{Weights, seeded_tensor};

const FEATURES: usize = 64;
const NORM_EPSILON: f32 = 1e-5;
const NORM_MOMENTUM: f32 = 0.1;
const LABEL_SMOOTHING: f32 = 0.1;
const HEAD_WEIGHT: &str = "head.weight";
const HEAD_BIAS: &str = "head.bias";

/// After these come a global average, dropout and a linear layer.
const BLOCKS: [Block; 6] = [
    Block { name: "conv1", kernel: [3, 3, 1, 16], depthwise: false, pooled: true },
    Block { name: "conv2", kernel: [3, 3, 16, 32], depthwise: false, pooled: true },
    Block { name: "depthwise3", kernel: [3, 3, 32, 1], depthwise: true, pooled: false },
    Block { name: "pointwise3", kernel: [1, 1, 32, 64], depthwise: false, pooled: false },
    Block { name: "depthwise4", kernel: [3, 3, 64, 1], depthwise: true, pooled: false },
    Block { name: "pointwise4", kernel: [1, 1, 64, FEATURES], depthwise: false, pooled: false },
];

/// Tensors with the names that they have in the network's [`Weights`].
pub type NamedTensors = Vec<(String, Tensor)>;

/// Which features one step drops.
#[derive(Clone, Copy)]
pub struct Dropout {
    /// The share that is dropped.
    pub probability: f32,
    /// Decides the mask.
    pub seed: u64,
}

/// The results of one batch's forward and backward pass.
pub struct BatchGradients {
    /// The mean loss, of shape `[]`.
    pub loss: Tensor,
    /// The loss's gradient for each parameter.
    pub gradients: Vec<Tensor>,
    /// The running statistics, with this batch counted in.
    pub statistics: NamedTensors,
}

/// The parameters before training.
pub fn initial_parameters(seed: u64) -> Result<NamedTensors> {
    let random = |name: String, shape: &[usize], fan_in: usize| -> Result<_> {
        let tensor = seeded_tensor(seed, &name, shape, 0.0, (1.0 / fan_in as f32).sqrt())?;
        Ok((name, tensor))
    };
    let mut parameters = vec![
        random(HEAD_WEIGHT.into(), &[FEATURES, SHAPES.len()], FEATURES)?,
        (HEAD_BIAS.into(), Tensor::zeros([SHAPES.len()])?),
    ];
    for block in &BLOCKS {
        let fan_in = block.kernel.iter().product::<usize>() / block.outputs();
        parameters.extend([
            random(block.named("kernel"), &block.kernel, fan_in)?,
            (block.named("gamma"), Tensor::ones([block.outputs()])?),
            (block.named("beta"), Tensor::zeros([block.outputs()])?),
        ]);
    }
    Ok(parameters)
}

/// The running statistics before training.
pub fn initial_statistics() -> Result<NamedTensors> {
    let mut statistics = Vec::new();
    for block in &BLOCKS {
        statistics.extend([
            (block.named("running_mean"), Tensor::zeros([block.outputs()])?),
            (block.named("running_variance"), Tensor::ones([block.outputs()])?),
        ]);
    }
    Ok(statistics)
}

/// Takes pictures to logits `[N, classes]`, with the running statistics and no dropout.
pub fn predict(backend: &dyn Backend, weights: &Weights, pictures: &Tensor) -> Result<Tensor> {
    let mut features = pictures.clone();
    for block in &BLOCKS {
        let convolved = block.convolve(backend, weights, &features)?;
        let normalised = backend.batch_norm(&convolved, block.running_norm(weights)?)?;
        features = block.finish(backend, &normalised)?;
    }
    head(backend, weights, &global_average(backend, &features)?)
}

/// Runs a batch forward with its own statistics, and differentiates its loss for `parameters`.
pub fn learn(
    backend: &dyn Backend,
    weights: &Weights,
    parameters: &[String],
    Batch { pictures, labels }: &Batch,
    Dropout { probability, seed }: Dropout,
) -> Result<BatchGradients> {
    let mut weights = weights.clone();
    let tracked = weights.track(parameters)?;
    let mut statistics = Vec::new();
    let mut features = pictures.clone();
    for block in &BLOCKS {
        let convolved = block.convolve(backend, &weights, &features)?;
        let normalised = block.normalise(backend, &weights, &convolved, &mut statistics)?;
        features = block.finish(backend, &normalised)?;
    }
    let kept = backend.dropout(&global_average(backend, &features)?, probability, seed, true)?;
    let options = CrossEntropyOptions::new().label_smoothing(LABEL_SMOOTHING);
    let loss = backend.cross_entropy(&head(backend, &weights, &kept)?, labels, &options)?;
    Ok(BatchGradients { gradients: backend.gradients(&loss, &tracked)?, loss, statistics })
}

fn global_average(backend: &dyn Backend, features: &Tensor) -> Result<Tensor> {
    Ok(backend.global_avg_pool(features)?.reshape([features.shape()[0], FEATURES])?)
}

fn head(backend: &dyn Backend, weights: &Weights, features: &Tensor) -> Result<Tensor> {
    Ok(backend.linear(features, weights.get(HEAD_WEIGHT)?, Some(weights.get(HEAD_BIAS)?))?)
}

fn halving() -> PoolOptions {
    PoolOptions::new(2).stride(2)
}

/// A convolution, a batch norm, SiLU, and perhaps a pool that halves the picture.
struct Block {
    name: &'static str,
    kernel: [usize; 4],
    depthwise: bool,
    pooled: bool,
}

impl Block {
    fn named(&self, field: &str) -> String {
        format!("{}.{field}", self.name)
    }

    fn outputs(&self) -> usize {
        self.kernel[if self.depthwise { 2 } else { 3 }]
    }

    fn options(&self) -> ConvOptions {
        ConvOptions::new().padding(self.kernel[0] / 2)
    }

    fn running_norm<'a>(&self, weights: &'a Weights) -> Result<BatchNorm2dParams<'a>> {
        Ok(BatchNorm2dParams {
            gamma: weights.get(&self.named("gamma"))?,
            beta: weights.get(&self.named("beta"))?,
            mean: weights.get(&self.named("running_mean"))?,
            variance: weights.get(&self.named("running_variance"))?,
            epsilon: NORM_EPSILON,
        })
    }

    fn convolve(&self, backend: &dyn Backend, weights: &Weights, input: &Tensor) -> Result<Tensor> {
        let kernel = weights.get(&self.named("kernel"))?;
        Ok(match self.depthwise {
            true => backend.depthwise_conv(input, kernel, None, &self.options())?,
            false => backend.conv(input, kernel, None, &self.options())?,
        })
    }

    /// The steps after the norm.
    fn finish(&self, backend: &dyn Backend, normalised: &Tensor) -> Result<Tensor> {
        let activated = backend.activate(normalised, Activation::Silu)?;
        Ok(if self.pooled { backend.avg_pool(&activated, &halving())? } else { activated })
    }

    /// Normalises by the batch's own statistics, and appends the running ones with those counted in.
    fn normalise(
        &self,
        backend: &dyn Backend,
        weights: &Weights,
        input: &Tensor,
        statistics: &mut NamedTensors,
    ) -> Result<Tensor> {
        let BatchNorm2dParams { gamma, beta, mean, variance, epsilon } =
            self.running_norm(weights)?;
        let norm =
            backend.batch_norm_train(input, NormParams::new(gamma).beta(beta).epsilon(epsilon))?;
        let count = input.len() / self.outputs();
        let (mean, variance) = backend.update_running_stats(
            mean,
            variance,
            &norm.mean,
            &norm.variance,
            count,
            NORM_MOMENTUM,
        )?;
        statistics.extend([
            (self.named("running_mean"), mean),
            (self.named("running_variance"), variance),
        ]);
        Ok(norm.output)
    }
}
