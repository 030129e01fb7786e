//! A model's inputs, from files or from a seed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use samebits::{Backend, CpuBackend, NpyReader, StoredType, TensorOps};

use super::console::note;
use super::pictures::Normalization;
use crate::{DataType, Dimension, Model, Signature, Value};

#[derive(Args)]
pub struct Inputs {
    /// An input: a .npy file, an ONNX .pb tensor, a JPEG or a PNG. A model's only input needs no name.
    #[arg(long = "input", value_name = "NAME=FILE")]
    files: Vec<String>,
    /// The shape of a random input, or that to which a picture is resized.
    #[arg(long = "shape", value_name = "NAME=1,3,224,224")]
    shapes: Vec<String>,
    #[command(flatten)]
    normalization: Normalization,
}

pub type NamedInputs<'a> = Vec<(&'a str, Value)>;

/// What follows `NAME=` in each argument, by name. Names and paths may hold `=` themselves.
fn by_name<'a>(
    flag: &str,
    arguments: &'a [String],
    model: &'a Model,
) -> Result<HashMap<&'a str, &'a str>> {
    let inputs = model.inputs();
    let mut given = HashMap::new();
    for argument in arguments {
        let split = |input: &'a Signature| {
            Some((&*input.name, argument.strip_prefix(&input.name)?.strip_prefix('=')?))
        };
        let is_bare = !argument.contains('=') || Path::new(argument).exists();
        let (name, rest) = match (
            inputs
                .iter()
                .chain(model.overridable_inputs())
                .filter_map(split)
                .max_by_key(|(name, _)| name.len()),
            inputs,
        ) {
            (Some(found), _) => found,
            (None, [only]) if is_bare => (&*only.name, &**argument),
            (None, _) => {
                let names: Vec<_> = inputs.iter().map(|input| &input.name).collect();
                bail!(
                    "{flag} {argument}: expected NAME= first, with one of the model's inputs, {names:?}"
                )
            }
        };
        ensure!(given.insert(name, rest).is_none(), "{flag} is given twice for {name:?}");
    }
    Ok(given)
}

pub fn parse_shape(text: &str) -> Result<Vec<usize>> {
    let lens =
        text.trim_matches(['[', ']']).split([',', 'x']).map(str::trim).filter(|_| !text.is_empty());
    lens.map(|len| {
        len.parse().map_err(|_| anyhow!("--shape {text}: expected lengths such as 1,3,224,224"))
    })
    .collect()
}

impl Inputs {
    /// Whether `path` is the file of an input.
    pub fn reads(&self, model: &Model, path: &Path) -> bool {
        let Ok(path) = path.canonicalize() else { return false };
        let mut files = by_name("--input", &self.files, model).into_iter().flatten();
        files.any(|(_, file)| Path::new(file).canonicalize().is_ok_and(|file| file == path))
    }

    /// Reads every input of `model`. With `seeded`, one that has no file is random, and not an error.
    pub fn read<'a>(&self, model: &'a Model, seeded: bool) -> Result<NamedInputs<'a>> {
        let files = by_name("--input", &self.files, model)?;
        let shapes = by_name("--shape", &self.shapes, model)?;
        let shape_of =
            |input: &Signature| shapes.get(&*input.name).map(|text| parse_shape(text)).transpose();
        let mut values = HashMap::new();
        let mut symbols = HashMap::new();
        let mut has_picture = false;
        // An optional input, or one that has a weight, is there only if it is asked for.
        let is_given = |input: &&Signature| {
            files.contains_key(&*input.name) || shapes.contains_key(&*input.name)
        };
        let required = model.inputs().iter().filter(|input| !input.is_optional || is_given(input));
        let inputs: Vec<_> =
            required.chain(model.overridable_inputs().iter().filter(is_given)).collect();
        for &input in &inputs {
            let mut shape = shape_of(input)?;
            if let Some(path) = files.get(&*input.name).map(PathBuf::from) {
                let value =
                    of_file(&self.normalization, &path, input, shape.as_deref(), &mut has_picture);
                let value = value.with_context(|| format!("input {:?}", input.name))?;
                let found = value.shape();
                ensure!(
                    shape.is_none_or(|shape| shape == found),
                    "input {:?} has shape {found:?}, not that of --shape",
                    input.name
                );
                shape = Some(found.into());
                values.insert(&input.name, value);
            }
            for (axis, len) in input.shape.iter().flatten().zip(shape.unwrap_or_default()) {
                if let Dimension::Symbolic(symbol) = axis {
                    symbols.insert(&**symbol, len);
                }
            }
        }
        ensure!(
            has_picture || !self.normalization.is_given(),
            "--mean and --std apply to pictures, and no input is one"
        );
        let value = |(seed, input): (usize, &'a Signature)| {
            let value = match (values.remove(&input.name), shape_of(input)?) {
                (Some(value), _) => value,
                (None, _) if !seeded => bail!(
                    "input {0:?} ({input}) is missing: give it with --input {0}=FILE",
                    input.name
                ),
                (None, Some(shape)) => random(input, &shape, seed as u64)?,
                (None, None) => random(input, &default_shape(input, &symbols)?, seed as u64)?,
            };
            Ok((&*input.name, value))
        };
        inputs.into_iter().enumerate().map(value).collect()
    }
}

/// An array, an ONNX tensor or a picture.
pub fn of_file(
    normalization: &Normalization,
    path: &Path,
    input: &Signature,
    shape: Option<&[usize]>,
    is_picture: &mut bool,
) -> Result<Value> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    if extension == "pb" {
        return Ok(match input.load_proto(path)? {
            Value::Double(values) if input.data_type != DataType::Float64 => {
                note_narrowing(path);
                Value::Float(CpuBackend.cast(&values))
            }
            value => value,
        });
    }
    match NpyReader::open(path) {
        Ok(array) => of_array(&array, input, path),
        Err(error) if extension == "npy" || extension == "npz" => Err(error.into()),
        Err(_) => {
            *is_picture = true;
            normalization.read(path, input, shape)
        }
    }
}

fn note_narrowing(path: &Path) {
    note(format_args!("note: {} holds float64, which is converted to float32", path.display()));
}

fn of_array(array: &NpyReader, input: &Signature, path: &Path) -> Result<Value> {
    use StoredType::*;
    let stored = array.stored_type();
    let wanted = input.data_type;
    Ok(match stored {
        F16 | BF16 | F32 | F64 if wanted == DataType::Float64 => array.read::<f64>()?.into(),
        F16 | BF16 | F32 | F64 if wanted.is_float() => {
            if stored == F64 {
                note_narrowing(path);
            }
            Value::Float(array.read()?)
        }
        Bool if wanted == DataType::Bool => Value::Bool(array.read()?),
        U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 if wanted.is_integer() => {
            Value::Long(array.read()?)
        }
        _ => bail!("expected {input}, but {} holds {stored} {:?}", path.display(), array.shape()),
    })
}

/// An open first axis is a batch of one.
fn default_shape(input: &Signature, symbols: &HashMap<&str, usize>) -> Result<Vec<usize>> {
    let len = |(index, axis): (usize, &Dimension)| match axis {
        Dimension::Fixed(len) => Some(*len),
        Dimension::Symbolic(symbol) if symbols.contains_key(&**symbol) => Some(symbols[&**symbol]),
        _ => (index == 0).then_some(1),
    };
    let shape = input.shape.as_ref().and_then(|shape| shape.iter().enumerate().map(len).collect());
    shape.with_context(|| format!("input {0:?} is {input}: size it with --shape {0}=…", input.name))
}

/// Bytes take any value. Other integers may be indices, so they are 0 or 1.
fn random(input: &Signature, shape: &[usize], seed: u64) -> Result<Value> {
    let count = shape.iter().fold(1_usize, |count, &len| count.saturating_mul(len));
    ensure!(
        count <= i32::MAX as usize,
        "input {:?} of shape {shape:?} has more than {} elements",
        input.name,
        i32::MAX
    );
    let whole = |end| {
        CpuBackend.random_uniform(shape, 0.0, end, seed).map(|values| CpuBackend.floor(&values))
    };
    Ok(match input.data_type {
        data_type if data_type.is_float() => {
            Value::Float(CpuBackend.random_normal(shape, 0.0, 1.0, seed)?)
        }
        DataType::Bool => Value::Bool(CpuBackend.cast(&whole(2.0)?)),
        DataType::Uint8 => Value::Int(CpuBackend.cast(&whole(256.0)?)),
        _ => Value::Int(CpuBackend.cast(&whole(2.0)?)),
    })
}
