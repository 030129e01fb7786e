//! A training step of ResNet-18, called eagerly: forward, backward, and SGD with momentum. Weights have
//! torchvision's names, and this crate's layouts.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use samebits::{
    BackwardOps, BatchNorm2dParams, ConvOptions, CrossEntropyOptions, IndexTensor, NormParams,
    PoolOptions, SgdOptions, Tensor,
};
use samebits_examples::weights::Weights;

const EPSILON: f32 = 1e-5;

pub struct Training {
    weights: BTreeMap<String, Tensor>,
    velocities: BTreeMap<String, Tensor>,
}

/// A convolution and its batch norm, with what their gradients need.
struct ConvNormActivations {
    names: [String; 2],
    options: ConvOptions,
    input: Tensor,
    convolved: Tensor,
    mean: Tensor,
    variance: Tensor,
}

struct Step<'a> {
    backend: &'a dyn BackwardOps,
    state: &'a mut Training,
}

impl Training {
    pub fn new(weights: &Weights) -> Result<Self> {
        let named = weights.names().map(|name| Ok((name.into(), weights.get(name)?.clone())));
        Ok(Self { weights: named.collect::<Result<_>>()?, velocities: BTreeMap::new() })
    }

    /// Returns the loss, and the first kernel's momentum buffer, which depends on every layer.
    pub fn step(
        &mut self,
        backend: &dyn BackwardOps,
        images: &Tensor,
        labels: &IndexTensor,
    ) -> Result<[Tensor; 2]> {
        let mut step = Step { backend, state: self };
        let (stem, normalised) = step.forward(["conv1".into(), "bn1".into()], images, 2)?;
        let activated = backend.relu(&normalised);
        let pool = &PoolOptions::new(3).stride(2).padding(1);
        let mut features = backend.max_pool(&activated, pool)?;
        let mut blocks = Vec::new();
        for index in 0..8 {
            let names = |layers: [&str; 2]| {
                layers.map(|name| format!("layer{}.{}.{name}", 1 + index / 2, index % 2))
            };
            let downsamples = index > 0 && index % 2 == 0;
            let (first, hidden) =
                step.forward(names(["conv1", "bn1"]), &features, 1 + usize::from(downsamples))?;
            let (second, branch) =
                step.forward(names(["conv2", "bn2"]), &backend.relu(&hidden), 1)?;
            let shortcut = downsamples
                .then(|| step.forward(names(["downsample.0", "downsample.1"]), &features, 2));
            let (shortcut, skipped) = shortcut.transpose()?.unzip();
            features = backend.relu(&backend.add(&branch, &skipped.unwrap_or(features))?);
            blocks.push((first, second, shortcut, features.clone()));
        }
        let pooled = backend.global_avg_pool(&features)?;
        let options = &CrossEntropyOptions::new();
        let flat = pooled.reshape([labels.len(), 512])?;
        let head = step.weight("fc", "weight")?;
        let logits = backend.linear(&flat, &head, Some(&step.weight("fc", "bias")?))?;
        let loss = backend.cross_entropy(&logits, labels, options)?;

        let upstream =
            backend.cross_entropy_backward(&Tensor::scalar(1.0), &logits, labels, options)?;
        let linear = backend.linear_backward(&upstream, &flat, &head)?;
        step.sgd_update("fc", "weight", &linear.weight)?;
        step.sgd_update("fc", "bias", &linear.bias)?;
        let mut upstream = backend
            .global_avg_pool_backward(&linear.input.reshape(pooled.shape())?, features.shape())?;
        for (first, second, shortcut, output) in blocks.into_iter().rev() {
            let joined = backend.relu_backward(&upstream, &output)?;
            let hidden = backend.relu_backward(&step.backward(&second, &joined)?, &second.input)?;
            let skipped = shortcut.map(|unit| step.backward(&unit, &joined)).transpose()?;
            upstream = backend.add(&step.backward(&first, &hidden)?, &skipped.unwrap_or(joined))?;
        }
        let upstream = backend.max_pool_backward(&upstream, &activated, pool)?;
        step.backward_weights(&stem, &backend.relu_backward(&upstream, &activated)?)?;
        Ok([loss, self.velocities["conv1.weight"].clone()])
    }
}

impl Step<'_> {
    fn weight(&self, layer: &str, field: &str) -> Result<Tensor> {
        let name = format!("{layer}.{field}");
        self.state.weights.get(&name).cloned().with_context(|| format!("no weight is named {name}"))
    }

    fn sgd_update(&mut self, layer: &str, field: &str, gradient: &Tensor) -> Result<()> {
        let name = format!("{layer}.{field}");
        let weight = self.weight(layer, field)?;
        let velocity = self
            .state
            .velocities
            .remove(&name)
            .map_or_else(|| Tensor::zeros(weight.shape()), Ok)?;
        let options = SgdOptions::new(1e-4).momentum(0.9);
        let (weight, velocity) = self.backend.sgd_step(&weight, gradient, &velocity, &options)?;
        self.state.weights.insert(name.clone(), weight);
        self.state.velocities.insert(name, velocity);
        Ok(())
    }

    fn forward(
        &mut self,
        names: [String; 2],
        input: &Tensor,
        stride: usize,
    ) -> Result<(ConvNormActivations, Tensor)> {
        let backend = self.backend;
        let kernel = self.weight(&names[0], "weight")?;
        let options = ConvOptions::new().stride(stride).padding(kernel.shape()[0] / 2);
        let convolved = backend.conv(input, &kernel, None, &options)?;
        let fields = ["weight", "bias", "running_mean", "running_var"];
        let [gamma, beta, mean, variance] = fields.map(|field| self.weight(&names[1], field));
        let norm = backend
            .batch_norm_train(&convolved, NormParams::new(&gamma?).beta(&beta?).epsilon(EPSILON))?;
        let count = convolved.len() / norm.mean.len();
        let running = backend.update_running_stats(
            &mean?,
            &variance?,
            &norm.mean,
            &norm.variance,
            count,
            0.1,
        )?;
        for (field, values) in fields[2..].iter().zip([running.0, running.1]) {
            self.state.weights.insert(format!("{}.{field}", names[1]), values);
        }
        let input = input.clone();
        let mean = norm.mean;
        let variance = norm.variance;
        Ok((ConvNormActivations { names, options, input, convolved, mean, variance }, norm.output))
    }

    /// Updates the layer's weights, and returns the gradient of the convolution's result.
    fn backward_weights(
        &mut self,
        unit: &ConvNormActivations,
        upstream: &Tensor,
    ) -> Result<Tensor> {
        let ConvNormActivations { names: [conv, norm], options, input, convolved, mean, variance } =
            unit;
        let gamma = &self.weight(norm, "weight")?;
        let beta = &self.weight(norm, "bias")?;
        let params = BatchNorm2dParams { gamma, beta, mean, variance, epsilon: EPSILON };
        let gradients = self.backend.batch_norm_train_backward(upstream, convolved, params)?;
        let kernel = self.weight(conv, "weight")?;
        let by_kernel =
            self.backend.conv_weight_backward(&gradients.input, input, kernel.shape(), options)?;
        self.sgd_update(conv, "weight", &by_kernel)?;
        self.sgd_update(norm, "weight", &gradients.gamma)?;
        self.sgd_update(norm, "bias", &gradients.beta)?;
        Ok(gradients.input)
    }

    /// Updates the layer's weights, and returns the gradient of its input.
    fn backward(&mut self, unit: &ConvNormActivations, upstream: &Tensor) -> Result<Tensor> {
        let kernel = self.weight(&unit.names[0], "weight")?;
        let upstream = self.backward_weights(unit, upstream)?;
        Ok(self.backend.conv_input_backward(
            &upstream,
            &kernel,
            unit.input.shape(),
            &unit.options,
        )?)
    }
}
