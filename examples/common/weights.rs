//! Named tensors, kept in a safetensors file or drawn from a seed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use half::{bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use samebits::Tensor;

const MAX_FILE_BYTES: u64 = 2 << 30;

/// Gives the tensor of a name and shape, in PyTorch's layout.
pub type Source<'a> = dyn FnMut(&str, &[usize]) -> Result<Tensor> + 'a;

/// A model's tensors by name, in the layout they were saved in.
#[derive(Clone, Default)]
pub struct Weights {
    /// Checkpoints hold integer counters too, so another type is an error only when it is asked for.
    tensors: BTreeMap<String, Result<Tensor, Dtype>>,
    /// The text entries of the file's header.
    pub metadata: BTreeMap<String, String>,
}

impl Weights {
    /// Reads a safetensors file of up to 2 GiB.
    pub fn read(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        ensure!(size <= MAX_FILE_BYTES, "it has {size} bytes; the limit is {MAX_FILE_BYTES}");
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Self::parse(&bytes)
    }

    /// Parses the content of a safetensors file. 16-bit floats are widened, which is exact.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let file = SafeTensors::deserialize(bytes).map_err(|error| diagnose(bytes, &error))?;
        let mut tensors = BTreeMap::new();
        for (name, view) in file.iter() {
            let tensor = match widen(&view) {
                Some(values) => Ok(Tensor::from_vec(view.shape(), values)?),
                None => Err(view.dtype()),
            };
            tensors.insert(name.to_owned(), tensor);
        }
        let (_, header) = SafeTensors::read_metadata(bytes)?;
        Ok(Self { tensors, metadata: header.metadata().clone().into_iter().flatten().collect() })
    }

    /// The content of a safetensors file, with every tensor as F32.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut encoded = Vec::new();
        for name in self.names() {
            let tensor = self.get(name)?;
            let bytes: Vec<u8> = tensor.try_data()?.iter().flat_map(|x| x.to_le_bytes()).collect();
            encoded.push((name, tensor.shape(), bytes));
        }
        let views = encoded.iter().map(|(name, shape, bytes)| {
            Ok((name, TensorView::new(Dtype::F32, shape.to_vec(), bytes)?))
        });
        let metadata = self.metadata.clone().into_iter().collect();
        Ok(safetensors::serialize(views.collect::<Result<Vec<_>>>()?, Some(metadata))?)
    }

    /// Untrained values, the same on every machine, for each tensor that `build` asks for.
    pub fn seeded<T>(seed: u64, build: impl FnOnce(&mut Source<'_>) -> Result<T>) -> Result<Self> {
        const SCALES: [&str; 3] = ["weight", "running_var", "lambda1"];
        let mut weights = Self::default();
        build(&mut |name, shape| {
            let (centre, radius) = match shape {
                // A variance of 1 / fan-in, half of He's, keeps the residual sums from growing.
                [_, inputs @ ..] if !inputs.is_empty() => {
                    (0.0, (3.0 / inputs.iter().product::<usize>() as f32).sqrt())
                }
                _ if SCALES.iter().any(|scale| name.ends_with(scale)) => (1.0, 0.25),
                _ => (0.0, 0.125),
            };
            let tensor = seeded_tensor(seed, name, shape, centre, radius)?;
            weights.insert(name, tensor.clone());
            Ok(tensor)
        })?;
        Ok(weights)
    }

    /// What `build` makes of the tensors. It must ask for all whose names do not end in `spare`:
    /// a larger network has all the tensors of a smaller one, and would run and be wrong.
    pub fn build<T>(
        &self,
        network: impl Display,
        spare: &str,
        build: impl FnOnce(&mut Source<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut unused: BTreeSet<_> = self.names().filter(|name| !name.ends_with(spare)).collect();
        let built = build(&mut |name, shape| {
            unused.remove(name);
            self.shaped(name, shape)
        })?;
        if let Some(name) = unused.first() {
            bail!("a {network} has no tensor `{name}`");
        }
        Ok(built)
    }

    /// The tensors' names, in alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// The tensor of this name.
    pub fn get(&self, name: &str) -> Result<&Tensor> {
        match self.tensors.get(name) {
            Some(Ok(tensor)) => Ok(tensor),
            Some(Err(found)) => bail!("tensor `{name}` is {found:?}; expected F32, F16 or BF16"),
            None => bail!("tensor `{name}` is missing"),
        }
    }

    /// The tensor of this name, which must have this shape.
    pub fn shaped(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let tensor = self.get(name)?;
        let found = tensor.shape();
        ensure!(found == shape, "tensor `{name}` has shape {found:?}; expected {shape:?}");
        Ok(tensor.clone())
    }

    /// Adds a tensor, or replaces the one of that name.
    pub fn insert(&mut self, name: &str, tensor: Tensor) {
        self.tensors.insert(name.to_owned(), Ok(tensor));
    }
}

/// Values spread evenly over `centre ± radius`, which depend only on the arguments.
pub fn seeded_tensor(
    seed: u64,
    name: &str,
    shape: &[usize],
    centre: f32,
    radius: f32,
) -> Result<Tensor> {
    let key = name.bytes().fold(seed, |key, byte| split_mix(key, byte.into()));
    let values = (0..shape.iter().product::<usize>() as u64).map(|index| {
        let signed_unit = (split_mix(key, index) >> 40) as f32 / (1 << 23) as f32 - 1.0;
        centre + radius * signed_unit
    });
    Ok(Tensor::from_vec(shape, values.collect())?)
}

/// Output number `index` of the SplitMix64 generator.
fn split_mix(seed: u64, index: u64) -> u64 {
    let mut bits = seed.wrapping_add((index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

fn widen(view: &TensorView<'_>) -> Option<Vec<f32>> {
    fn convert<const N: usize>(bytes: &[u8], to_f32: impl Fn([u8; N]) -> f32) -> Vec<f32> {
        bytes.as_chunks().0.iter().copied().map(to_f32).collect()
    }
    match view.dtype() {
        Dtype::F32 => Some(convert(view.data(), f32::from_le_bytes)),
        Dtype::F16 => Some(convert(view.data(), |bytes| f16::from_le_bytes(bytes).to_f32())),
        Dtype::BF16 => Some(convert(view.data(), |bytes| bf16::from_le_bytes(bytes).to_f32())),
        _ => None,
    }
}

/// Names the files that people commonly have in place of a safetensors file.
fn diagnose(bytes: &[u8], error: &SafeTensorError) -> anyhow::Error {
    match bytes {
        [] => anyhow!("the file is empty"),
        // A length of eight bytes, then the JSON header.
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => {
            anyhow!("the safetensors file is truncated or damaged ({error})")
        }
        [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..] => anyhow!(
            "it is a PyTorch pickle or a zip archive; use the model's .safetensors file, or \
             convert it with safetensors.torch.save_file"
        ),
        _ if bytes.starts_with(b"version https://git-lfs") => {
            anyhow!("it is a Git LFS pointer; fetch the file itself with `git lfs pull`")
        }
        _ if bytes.trim_ascii_start().starts_with(b"<") => {
            anyhow!("it is a web page, not a safetensors file")
        }
        _ => anyhow!("it is not a safetensors file ({error})"),
    }
}
