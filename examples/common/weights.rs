//! Named tensors, read from a safetensors file or drawn from a seed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use half::{bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use samebits::Tensor;

const MAX_FILE_BYTES: u64 = 2 << 30;

/// A model's tensors by name, in the layout they were saved in.
#[derive(Clone, Default)]
pub struct Weights {
    /// Checkpoints hold integer counters too, so another type is an error only when it is asked for.
    tensors: BTreeMap<String, Result<Tensor, Dtype>>,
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
        Ok(Self { tensors })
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
