//! A training step of ResNet-18, called eagerly: forward, backward, and SGD with momentum. Weights have
//! torchvision's names, and this crate's layouts.

use anyhow::{Context, Result};
use samebits::{
    Autodiff, Backend, ConvOptions, CrossEntropyOptions, IndexTensor, NormParams, PoolOptions,
    SgdOptions, Tensor, TrainingOps, TypedTensor,
};
use samebits_examples::weights::Weights;

pub struct Training {
    weights: Weights,
    parameters: Vec<String>,
    velocities: Vec<Tensor>,
}

impl Training {
    pub fn new(weights: &Weights) -> Result<Self> {
        let is_parameter = |name: &&str| name.ends_with(".weight") || name.ends_with(".bias");
        let parameters: Vec<_> = weights.names().filter(is_parameter).map(String::from).collect();
        let velocities = weights
            .all(&parameters)?
            .iter()
            .map(|weight| Tensor::zeros(weight.shape()))
            .collect::<Result<_, _>>()?;
        Ok(Self { weights: weights.clone(), parameters, velocities })
    }

    /// Returns the loss, and the first kernel's momentum buffer, which depends on every layer.
    pub fn step(
        &mut self,
        backend: &dyn Backend,
        images: &Tensor,
        labels: &IndexTensor,
    ) -> Result<[Tensor; 2]> {
        let mut parameters = self.weights.track(&self.parameters)?;
        let loss = backend.cross_entropy(
            &self.logits(backend, images)?,
            labels,
            &CrossEntropyOptions::new(),
        )?;
        let gradients = backend.gradients(&loss, &parameters)?;
        let options = SgdOptions::default().momentum(0.9);
        backend.update_sgd(
            &mut parameters,
            &gradients,
            &mut self.velocities,
            &TypedTensor::scalar(1e-4),
            &options,
        )?;
        self.parameters
            .iter()
            .zip(parameters)
            .for_each(|(name, next)| self.weights.insert(name, next));
        let first = self
            .parameters
            .iter()
            .position(|name| name == "conv1.weight")
            .context("there is no stem")?;
        Ok([loss.detach(), self.velocities[first].clone()])
    }

    fn logits(&mut self, backend: &dyn Backend, images: &Tensor) -> Result<Tensor> {
        let stem =
            backend.relu(&self.conv_norm(backend, ["conv1".into(), "bn1".into()], images, 2)?);
        let mut features = backend.max_pool(&stem, &PoolOptions::new(3).stride(2).padding(1))?;
        for index in 0..8 {
            let mut layer = |names: [&str; 2], input: &Tensor, stride| {
                let names =
                    names.map(|name| format!("layer{}.{}.{name}", 1 + index / 2, index % 2));
                self.conv_norm(backend, names, input, stride)
            };
            let downsamples = index > 0 && index % 2 == 0;
            let hidden = layer(["conv1", "bn1"], &features, 1 + usize::from(downsamples))?;
            let branch = layer(["conv2", "bn2"], &backend.relu(&hidden), 1)?;
            if downsamples {
                features = layer(["downsample.0", "downsample.1"], &features, 2)?;
            }
            features = backend.relu(&backend.add(&branch, &features)?);
        }
        let pooled = backend
            .global_avg_pool(&features)?
            .reshape([images.shape()[0], features.shape()[3]])?;
        Ok(backend.linear(
            &pooled,
            self.weights.get("fc.weight")?,
            Some(self.weights.get("fc.bias")?),
        )?)
    }

    /// A convolution and its batch norm, whose running statistics it updates.
    fn conv_norm(
        &mut self,
        backend: &dyn Backend,
        [conv, norm]: [String; 2],
        input: &Tensor,
        stride: usize,
    ) -> Result<Tensor> {
        let kernel = self.weights.get(&format!("{conv}.weight"))?;
        let options = ConvOptions::new().stride(stride).padding(kernel.shape()[0] / 2);
        let convolved = backend.conv(input, kernel, None, &options)?;
        let names = ["weight", "bias", "running_mean", "running_var"]
            .map(|field| format!("{norm}.{field}"));
        let [gamma, beta, mean, variance] = names.each_ref().map(|name| self.weights.get(name));
        let batch = backend.batch_norm_train(&convolved, NormParams::new(gamma?).beta(beta?))?;
        let count = convolved.len() / batch.mean.len();
        let (mean, variance) = backend.update_running_stats(
            mean?,
            variance?,
            &batch.mean,
            &batch.variance,
            count,
            0.1,
        )?;
        self.weights.insert(&names[2], mean);
        self.weights.insert(&names[3], variance);
        Ok(batch.output)
    }
}
