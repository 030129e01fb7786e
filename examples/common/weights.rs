//! Named tensors, kept in a safetensors file or drawn from a seed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use samebits::StoredType::{BF16, F16, F32, F64};
use samebits::{KernelError, SafetensorsReader, SafetensorsWriter, Tensor};

const MAX_FILE_BYTES: u64 = 2 << 30;

/// Gives the tensor of a name and shape, in PyTorch's layout.
pub type TensorLoader<'a> = dyn FnMut(&str, &[usize]) -> Result<Tensor> + 'a;

/// A model's tensors by name, in the layout they were saved in.
#[derive(Clone, Default)]
pub struct Weights {
    /// Checkpoints hold integer counters too, so another type is an error only when it is asked for.
    tensors: BTreeMap<String, Result<Tensor, String>>,
    /// The text entries of the file's header.
    pub metadata: BTreeMap<String, String>,
}

impl Weights {
    /// Reads a safetensors file of up to 2 GiB.
    pub fn read(path: &Path) -> Result<Self> {
        let size = fs::metadata(path)?.len();
        ensure!(size <= MAX_FILE_BYTES, "it has {size} bytes; the limit is {MAX_FILE_BYTES}");
        SafetensorsReader::open(path).and_then(Self::load).map_err(without_path)
    }

    /// Parses the content of a safetensors file.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        SafetensorsReader::from_bytes(bytes).and_then(Self::load).map_err(without_path)
    }

    fn load(file: SafetensorsReader) -> Result<Self, KernelError> {
        let mut tensors = BTreeMap::new();
        for name in file.names() {
            let tensor = match file.stored_type(name) {
                Ok(F16 | BF16 | F32 | F64) => Ok(file.read(name)?),
                Ok(other) => Err(format!("tensor `{name}` is {other:?}; expected floats")),
                Err(unreadable) => Err(without_path(unreadable).to_string()),
            };
            tensors.insert(name.to_owned(), tensor);
        }
        Ok(Self { tensors, metadata: file.metadata().clone() })
    }

    /// The content of a safetensors file, with every tensor as F32.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut file = SafetensorsWriter::new();
        for name in self.names() {
            file.add(name, self.get(name)?)?;
        }
        for (key, value) in &self.metadata {
            file.set_metadata(key, value);
        }
        Ok(file.to_bytes()?)
    }

    /// Untrained values, the same on every machine, for each tensor that `build` asks for.
    pub fn seeded<T>(
        seed: u64,
        build: impl FnOnce(&mut TensorLoader<'_>) -> Result<T>,
    ) -> Result<Self> {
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

    /// Calls `build` with a loader of these tensors. Fails if it leaves one unused, unless the name
    /// ends in one of `optional_suffixes`. A larger network has all the tensors of a smaller one, so its
    /// file would otherwise load, run and be wrong.
    pub fn build<T>(
        &self,
        network: impl Display,
        optional_suffixes: &[&str],
        build: impl FnOnce(&mut TensorLoader<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut unused: BTreeSet<_> = self
            .names()
            .filter(|name| !optional_suffixes.iter().any(|suffix| name.ends_with(suffix)))
            .collect();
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
            Some(Err(reason)) => bail!("{reason}"),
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

    /// The tensors of these names.
    pub fn all(&self, names: &[String]) -> Result<Vec<Tensor>> {
        names.iter().map(|name| self.get(name).cloned()).collect()
    }

    /// Makes the tensors of these names parameters to differentiate for, and returns them.
    pub fn track(&mut self, names: &[String]) -> Result<Vec<Tensor>> {
        for name in names {
            self.insert(name, self.get(name)?.tracked());
        }
        self.all(names)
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

/// Strips the path from an error, because the callers add it along with their own context.
fn without_path(error: KernelError) -> anyhow::Error {
    match error {
        KernelError::File { reason, .. } => anyhow!(reason),
        other => other.into(),
    }
}
