//! ResNet-18 and ResNet-50, with the tensor names of timm and torchvision.

use std::fmt;

use anyhow::{Context, Result};
use samebits::{
    Activation, Backend, BatchNorm2dParams, ConvOptions, CpuBackend, Epilogue, PoolOptions, Tensor,
};

use super::hub::HubFile;
use super::weights::{TensorLoader, Weights};

const STEM_CHANNELS: usize = 64;
const NORM_EPSILON: f32 = 1e-5;
const SEEDED_CLASSES: usize = 1000;

/// Which ResNet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Architecture {
    /// 18 layers, a download of 47 MB
    Resnet18,
    /// 50 layers, a download of 102 MB
    Resnet50,
}

impl Architecture {
    /// Its weights on Hugging Face, trained on ImageNet.
    pub fn pretrained(self) -> HubFile {
        match self {
            Self::Resnet18 => HubFile {
                repository: "timm/resnet18.a1_in1k",
                commit: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
                name: "model.safetensors",
                sha256: "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
            },
            Self::Resnet50 => HubFile {
                repository: "timm/resnet50.a1_in1k",
                commit: "767268603ca0cb0bfe326fa87277f19c419566ef",
                name: "model.safetensors",
                sha256: "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
            },
        }
    }

    /// Untrained weights for 1,000 classes, the same on every machine.
    pub fn seeded_weights(self, seed: u64) -> Result<Weights> {
        Weights::seeded(seed, |source| {
            ResNet::build(self, SEEDED_CLASSES, &mut |name, shape| {
                in_our_layout(&CpuBackend, source(name, shape)?)
            })
        })
    }

    fn blocks_per_stage(self) -> [usize; 4] {
        match self {
            Self::Resnet18 => [2, 2, 2, 2],
            Self::Resnet50 => [3, 4, 6, 3],
        }
    }

    /// The convolutions on one block's main path.
    fn block(self, width: usize, stride: usize) -> Vec<ConvShape> {
        let conv = |outputs, size, stride| ConvShape { outputs, size, stride };
        match self {
            Self::Resnet18 => vec![conv(width, 3, stride), conv(width, 3, 1)],
            Self::Resnet50 => {
                vec![conv(width, 1, 1), conv(width, 3, stride), conv(4 * width, 1, 1)]
            }
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Resnet18 => "resnet18",
            Self::Resnet50 => "resnet50",
        })
    }
}

/// A network that is ready to run on any backend.
pub struct ResNet {
    architecture: Architecture,
    stem: ConvNorm,
    blocks: Vec<Block>,
    head_weight: Tensor,
    head_bias: Tensor,
}

impl ResNet {
    /// Builds the network that the weights describe, with however many classes they have.
    pub fn load(weights: &Weights) -> Result<Self> {
        Self::load_on(&CpuBackend, weights)
    }

    /// [`load`](Self::load), with the kernels brought to their layout by `backend`, which may record that.
    pub fn load_on(backend: &dyn Backend, weights: &Weights) -> Result<Self> {
        let architecture = match weights.get("layer1.0.conv3.weight") {
            Ok(_) => Architecture::Resnet50,
            Err(_) => Architecture::Resnet18,
        };
        Self::load_as(backend, architecture, weights)
            .context("they are not a ResNet-18 or ResNet-50 with timm's tensor names")
    }

    fn load_as(
        backend: &dyn Backend,
        architecture: Architecture,
        weights: &Weights,
    ) -> Result<Self> {
        let classes = weights.get("fc.bias")?.len();
        // A checkpoint of the `finetune` example also holds the optimiser's moments.
        weights.build(architecture, &[".num_batches_tracked", "_moment"], |source| {
            Self::build(architecture, classes, &mut |name, shape| {
                in_our_layout(backend, source(name, shape)?)
            })
        })
    }

    fn build(
        architecture: Architecture,
        classes: usize,
        source: &mut TensorLoader<'_>,
    ) -> Result<Self> {
        let stem_shape = ConvShape { outputs: STEM_CHANNELS, size: 7, stride: 2 };
        let stem = ConvNorm::build("conv1", "bn1", 3, stem_shape, source)?;
        let mut channels = STEM_CHANNELS;
        let mut blocks = Vec::new();
        for (stage, count) in architecture.blocks_per_stage().into_iter().enumerate() {
            for index in 0..count {
                let stride = if stage > 0 && index == 0 { 2 } else { 1 };
                let shapes = architecture.block(STEM_CHANNELS << stage, stride);
                let name = format!("layer{}.{index}", stage + 1);
                let block = Block::build(&name, channels, &shapes, source)?;
                channels = block.last.outputs();
                blocks.push(block);
            }
        }
        let head_weight = source("fc.weight", &[classes, channels])?;
        let head_bias = source("fc.bias", &[classes])?;
        Ok(Self { architecture, stem, blocks, head_weight, head_bias })
    }

    /// Which ResNet this is.
    pub fn architecture(&self) -> Architecture {
        self.architecture
    }

    /// The number of logits for each picture.
    pub fn classes(&self) -> usize {
        self.head_bias.len()
    }

    /// Takes normalised pictures `[N, H, W, 3]` to logits `[N, classes]`.
    pub fn forward(&self, backend: &dyn Backend, input: &Tensor) -> Result<Tensor> {
        self.head(backend, &self.features(backend, input)?)
    }

    /// All but the last layer.
    pub fn features(&self, backend: &dyn Backend, input: &Tensor) -> Result<Tensor> {
        let stem = backend.relu(&self.stem.forward(backend, input)?);
        self.after_stem(backend, &stem, Block::forward)
    }

    /// The last layer.
    pub fn head(&self, backend: &dyn Backend, features: &Tensor) -> Result<Tensor> {
        Ok(backend.linear(features, &self.head_weight, Some(&self.head_bias))?)
    }

    /// The same bits through [`Epilogue`]s: what a compiled pipeline makes of `forward` by itself.
    pub fn forward_fused(&self, backend: &dyn Backend, input: &Tensor) -> Result<Tensor> {
        let stem = self.stem.fused(backend, input, relu())?;
        self.head(backend, &self.after_stem(backend, &stem, Block::fused)?)
    }

    fn after_stem(
        &self,
        backend: &dyn Backend,
        stem: &Tensor,
        through: fn(&Block, &dyn Backend, &Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let mut features = backend.max_pool(stem, &PoolOptions::new(3).stride(2).padding(1))?;
        for block in &self.blocks {
            features = through(block, backend, &features)?;
        }
        let [batch, channels] = [0, 3].map(|axis| features.shape()[axis]);
        Ok(backend.global_avg_pool(&features)?.reshape([batch, channels])?)
    }
}

fn in_our_layout(backend: &dyn Backend, weight: Tensor) -> Result<Tensor> {
    Ok(if weight.rank() > 1 { backend.kernel_from_pytorch(&weight)? } else { weight })
}

fn relu<'a>() -> Epilogue<'a> {
    Epilogue::new().activation(Activation::Relu)
}

/// A residual block.
struct Block {
    leading: Vec<ConvNorm>,
    last: ConvNorm,
    downsample: Option<ConvNorm>,
}

impl Block {
    fn build(
        name: &str,
        inputs: usize,
        shapes: &[ConvShape],
        source: &mut TensorLoader<'_>,
    ) -> Result<Self> {
        let mut layers = Vec::new();
        let mut outputs = inputs;
        for (number, &shape) in (1..).zip(shapes) {
            let conv = format!("{name}.conv{number}");
            let norm = format!("{name}.bn{number}");
            layers.push(ConvNorm::build(&conv, &norm, outputs, shape, source)?);
            outputs = shape.outputs;
        }
        let stride = shapes.iter().map(|shape| shape.stride).product();
        let downsample = (stride > 1 || outputs != inputs).then(|| {
            let [conv, norm] = [0, 1].map(|index| format!("{name}.downsample.{index}"));
            ConvNorm::build(&conv, &norm, inputs, ConvShape { outputs, size: 1, stride }, source)
        });
        let last = layers.pop().context("a block needs a convolution")?;
        Ok(Self { leading: layers, last, downsample: downsample.transpose()? })
    }

    fn forward(&self, backend: &dyn Backend, input: &Tensor) -> Result<Tensor> {
        let shortcut = match &self.downsample {
            Some(layer) => layer.forward(backend, input)?,
            None => input.clone(),
        };
        let mut features = input.clone();
        for layer in &self.leading {
            features = backend.relu(&layer.forward(backend, &features)?);
        }
        Ok(backend.relu(&backend.add(&self.last.forward(backend, &features)?, &shortcut)?))
    }

    fn fused(&self, backend: &dyn Backend, input: &Tensor) -> Result<Tensor> {
        let shortcut = match &self.downsample {
            Some(layer) => layer.fused(backend, input, Epilogue::new())?,
            None => input.clone(),
        };
        let mut features = input.clone();
        for layer in &self.leading {
            features = layer.fused(backend, &features, relu())?;
        }
        self.last.fused(backend, &features, relu().residual(&shortcut))
    }
}

#[derive(Clone, Copy)]
struct ConvShape {
    outputs: usize,
    size: usize,
    stride: usize,
}

/// A convolution and its batch norm.
struct ConvNorm {
    kernel: Tensor,
    options: ConvOptions,
    gamma: Tensor,
    beta: Tensor,
    mean: Tensor,
    variance: Tensor,
}

impl ConvNorm {
    fn build(
        conv: &str,
        norm: &str,
        inputs: usize,
        ConvShape { outputs, size, stride }: ConvShape,
        source: &mut TensorLoader<'_>,
    ) -> Result<Self> {
        let kernel = source(&format!("{conv}.weight"), &[outputs, inputs, size, size])?;
        let mut per_channel = |field| source(&format!("{norm}.{field}"), &[outputs]);
        Ok(Self {
            kernel,
            options: ConvOptions::new().stride(stride).padding(size / 2),
            gamma: per_channel("weight")?,
            beta: per_channel("bias")?,
            mean: per_channel("running_mean")?,
            variance: per_channel("running_var")?,
        })
    }

    fn outputs(&self) -> usize {
        self.gamma.len()
    }

    fn norm(&self) -> BatchNorm2dParams<'_> {
        let Self { gamma, beta, mean, variance, .. } = self;
        BatchNorm2dParams { gamma, beta, mean, variance, epsilon: NORM_EPSILON }
    }

    fn forward(&self, backend: &dyn Backend, input: &Tensor) -> Result<Tensor> {
        Ok(backend
            .batch_norm(&backend.conv(input, &self.kernel, None, &self.options)?, self.norm())?)
    }

    fn fused<'a>(
        &'a self,
        backend: &dyn Backend,
        input: &Tensor,
        epilogue: Epilogue<'a>,
    ) -> Result<Tensor> {
        Ok(backend.conv_fused(
            input,
            &self.kernel,
            None,
            &self.options,
            &epilogue.batch_norm(self.norm()),
        )?)
    }
}
