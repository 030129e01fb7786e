//! DINOv2, a vision transformer, with the tensor names of the `transformers` library.

use anyhow::{Context, Result, bail, ensure};
use samebits::{
    Activation, AttentionOptions, Backend, ConvOptions, CpuBackend, Epilogue, InterpolateMode,
    InterpolateOptions, NormParams, Tensor, TensorOps,
};

use super::hub::HubFile;
use super::weights::{TensorLoader, Weights};

/// The smallest DINOv2's weights on Hugging Face, a download of 88 MB.
pub const PRETRAINED: HubFile = HubFile {
    repository: "facebook/dinov2-small",
    commit: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    name: "model.safetensors",
    sha256: "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
};

/// The tensors' shapes do not tell how a layer splits into heads. Every DINOv2 has heads this wide.
const HEAD_WIDTH: usize = 64;
const MLP_RATIO: usize = 4;
const NORM_EPSILON: f32 = 1e-6;
const PATCH_KERNEL: &str = "embeddings.patch_embeddings.projection.weight";
const POSITIONS: &str = "embeddings.position_embeddings";

/// The sizes that tell one DINOv2 from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    /// The values in a token.
    pub width: usize,
    /// The number of transformer layers.
    pub layers: usize,
    /// The side of a patch, in pixels.
    pub patch: usize,
    /// The side, in patches, of the square for which position embeddings were learnt.
    pub grid: usize,
}

impl Sizes {
    /// Untrained weights, the same on every machine.
    pub fn seeded_weights(self, seed: u64) -> Result<Weights> {
        Weights::seeded(seed, |source| Dinov2::build(self, source))
    }

    fn of(weights: &Weights) -> Result<Self> {
        let kernel = weights.get(PATCH_KERNEL)?;
        let positions = weights.get(POSITIONS)?;
        let &[width @ (1..), _, patch @ (1..), _] = kernel.shape() else {
            bail!("tensor `{PATCH_KERNEL}` has shape {:?}, unlike a 2-D kernel", kernel.shape());
        };
        ensure!(width % HEAD_WIDTH == 0, "a width of {width} is no multiple of {HEAD_WIDTH}");
        let grid = (positions.len() / width).saturating_sub(1).isqrt().max(1);
        let has = |layer: &usize| weights.get(&format!("encoder.layer.{layer}.norm1.bias")).is_ok();
        Ok(Self { width, layers: (0..).take_while(has).count().max(1), patch, grid })
    }
}

/// A network that is ready to run on any backend.
pub struct Dinov2 {
    sizes: Sizes,
    patches: Affine,
    class_token: Tensor,
    class_position: Tensor,
    /// `[1, grid, grid, width]`.
    patch_positions: Tensor,
    layers: Vec<Layer>,
    norm: Affine,
}

impl Dinov2 {
    /// Builds the network that the weights describe: small, base or large.
    pub fn load(weights: &Weights) -> Result<Self> {
        let build = |sizes| weights.build("DINOv2", &[".mask_token"], |at| Self::build(sizes, at));
        Sizes::of(weights).and_then(build).context(
            "they are not a DINOv2 (small, base or large, without registers) with the tensor names \
             of transformers",
        )
    }

    fn build(sizes: Sizes, source: &mut TensorLoader<'_>) -> Result<Self> {
        let Sizes { width, layers, patch, grid } = sizes;
        let positions = source(POSITIONS, &[1, 1 + grid * grid, width])?;
        let projection = "embeddings.patch_embeddings.projection";
        Ok(Self {
            sizes,
            patches: Affine::build(projection, &[width, 3, patch, patch], source)?,
            class_token: source("embeddings.cls_token", &[1, 1, width])?,
            class_position: tokens_in(&CpuBackend, &positions, 0, 1)?,
            patch_positions: tokens_in(&CpuBackend, &positions, 1, 1 + grid * grid)?
                .reshape([1, grid, grid, width])?,
            layers: (0..layers)
                .map(|index| Layer::build(&format!("encoder.layer.{index}"), width, source))
                .collect::<Result<_>>()?,
            norm: Affine::build("layernorm", &[width], source)?,
        })
    }

    /// Which DINOv2 this is.
    pub fn sizes(&self) -> Sizes {
        self.sizes
    }

    /// Takes normalised pictures `[N, H, W, 3]` to embeddings `[N, width]`: the class token after
    /// the last norm, which `transformers` calls `pooler_output`.
    pub fn forward(&self, backend: &dyn Backend, input: &Tensor) -> Result<Tensor> {
        let mut tokens = self.tokens(backend, input)?;
        for layer in &self.layers {
            tokens = layer.forward(backend, &tokens)?;
        }
        let class = self.norm.layer_norm(backend, &tokens_in(backend, &tokens, 0, 1)?)?;
        Ok(class.reshape([tokens.shape()[0], self.sizes.width])?)
    }

    /// The class token and one for each patch, with their positions added: `[N, tokens, width]`.
    fn tokens(&self, backend: &dyn Backend, input: &Tensor) -> Result<Tensor> {
        let Affine { weight, bias } = &self.patches;
        let options = ConvOptions::new().stride(self.sizes.patch);
        let patches = backend.conv(input, weight, Some(bias), &options)?;
        let [batch, rows, columns, width] = [0, 1, 2, 3].map(|axis| patches.shape()[axis]);

        let resize = InterpolateOptions::to_size([rows, columns]).mode(InterpolateMode::Cubic);
        let positions = backend.interpolate(&self.patch_positions, &resize)?;
        let patches = backend.add(&patches, &positions)?.reshape([batch, rows * columns, width])?;

        let class = backend.add(&self.class_token, &self.class_position)?;
        let class_of_each = backend.add(&class, &Tensor::zeros([batch, 1, 1])?)?;
        Ok(backend.concatenate(&[&class_of_each, &patches], 1)?)
    }
}

/// Tokens `start..end` of `[N, tokens, width]`.
fn tokens_in(backend: &dyn Backend, tokens: &Tensor, start: usize, end: usize) -> Result<Tensor> {
    let limits = [tokens.shape()[0], end, tokens.shape()[2]];
    Ok(backend.slice(tokens, &[0, start, 0], &limits, &[1; 3])?)
}

/// Attention and then an MLP. Each reads the normalised tokens, and is scaled and added to them.
struct Layer {
    attention_norm: Affine,
    query: Affine,
    key: Affine,
    value: Affine,
    merge: Affine,
    attention_scale: Tensor,
    mlp_norm: Affine,
    widen: Affine,
    narrow: Affine,
    mlp_scale: Tensor,
}

impl Layer {
    fn build(name: &str, width: usize, source: &mut TensorLoader<'_>) -> Result<Self> {
        let mut scale = |number| source(&format!("{name}.layer_scale{number}.lambda1"), &[width]);
        let attention_scale = scale(1)?;
        let mlp_scale = scale(2)?;
        let mut affine =
            |part, shape: &[usize]| Affine::build(&format!("{name}.{part}"), shape, source);
        Ok(Self {
            attention_norm: affine("norm1", &[width])?,
            query: affine("attention.attention.query", &[width, width])?,
            key: affine("attention.attention.key", &[width, width])?,
            value: affine("attention.attention.value", &[width, width])?,
            merge: affine("attention.output.dense", &[width, width])?,
            attention_scale,
            mlp_norm: affine("norm2", &[width])?,
            widen: affine("mlp.fc1", &[MLP_RATIO * width, width])?,
            narrow: affine("mlp.fc2", &[width, MLP_RATIO * width])?,
            mlp_scale,
        })
    }

    fn forward(&self, backend: &dyn Backend, tokens: &Tensor) -> Result<Tensor> {
        let attended = self.attend(backend, &self.attention_norm.layer_norm(backend, tokens)?)?;
        let tokens = backend.add(tokens, &backend.mul(&attended, &self.attention_scale)?)?;

        let normalised = self.mlp_norm.layer_norm(backend, &tokens)?;
        let gelu = Epilogue::new().activation(Activation::GeluErf);
        let hidden = self.widen.linear(backend, &normalised, &gelu)?;
        let mixed = self.narrow.linear(backend, &hidden, &Epilogue::new())?;
        Ok(backend.add(&tokens, &backend.mul(&mixed, &self.mlp_scale)?)?)
    }

    fn attend(&self, backend: &dyn Backend, tokens: &Tensor) -> Result<Tensor> {
        const SWAP_TOKENS_AND_HEADS: [usize; 4] = [0, 2, 1, 3];
        let [batch, count, width] = [0, 1, 2].map(|axis| tokens.shape()[axis]);
        let heads = |projection: &Affine| -> Result<Tensor> {
            let projected = projection.linear(backend, tokens, &Epilogue::new())?;
            let split = projected.reshape([batch, count, width / HEAD_WIDTH, HEAD_WIDTH])?;
            Ok(backend.permute(&split, &SWAP_TOKENS_AND_HEADS)?)
        };
        let query = heads(&self.query)?;
        let key = heads(&self.key)?;
        let value = heads(&self.value)?;
        let attended = backend.attention(&query, &key, &value, &AttentionOptions::new())?;
        let joined = backend.permute(&attended, &SWAP_TOKENS_AND_HEADS)?.reshape(tokens.shape())?;
        self.merge.linear(backend, &joined, &Epilogue::new())
    }
}

/// The weight and bias of a convolution, a linear layer or a norm.
struct Affine {
    weight: Tensor,
    bias: Tensor,
}

impl Affine {
    /// `shape` is the weight's, in PyTorch's layout.
    fn build(name: &str, shape: &[usize], source: &mut TensorLoader<'_>) -> Result<Self> {
        let mut weight = source(&format!("{name}.weight"), shape)?;
        if weight.rank() > 1 {
            weight = CpuBackend.kernel_from_pytorch(&weight)?;
        }
        Ok(Self { weight, bias: source(&format!("{name}.bias"), &shape[..1])? })
    }

    fn linear(&self, backend: &dyn Backend, input: &Tensor, then: &Epilogue) -> Result<Tensor> {
        Ok(backend.linear_fused(input, &self.weight, Some(&self.bias), then)?)
    }

    fn layer_norm(&self, backend: &dyn Backend, input: &Tensor) -> Result<Tensor> {
        let params = NormParams::new(&self.weight).beta(&self.bias).epsilon(NORM_EPSILON);
        Ok(backend.layer_norm(input, params)?)
    }
}
