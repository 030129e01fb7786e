//! The `run` command.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use samebits::{NpyOptions, StoredType};

use super::backends::{BackendArguments, note_fallbacks};
use super::console::{escaped, say, word};
use super::inputs::Inputs;
use super::model::ModelArguments;
use crate::{DataType, Signature, Value};

/// File systems allow 255 bytes, and a number and the extension follow.
const LONGEST_STEM: usize = 200;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    model: ModelArguments,
    #[command(flatten)]
    inputs: Inputs,
    /// The folder in which to write NAME.npy for each output.
    #[arg(long, value_name = "DIR", default_value = ".")]
    output_dir: PathBuf,
    /// Fail unless an output has this digest. Without names, they go with the outputs in order.
    #[arg(long, value_name = "[NAME=]HEX")]
    expect: Vec<String>,
    #[command(flatten)]
    backend: BackendArguments,
}

/// The number of an output, and the digest that it must have.
fn expectations(arguments: &[String], outputs: &[Signature]) -> Result<Vec<(usize, String)>> {
    let parse = |(position, argument): (usize, &String)| {
        let (output, digest) = match argument.rsplit_once('=') {
            Some((name, digest)) => (
                outputs.iter().position(|output| output.name == name || word(&output.name) == name),
                digest,
            ),
            None => (Some(position).filter(|&position| position < outputs.len()), &**argument),
        };
        let digest = digest.trim().to_ascii_lowercase();
        let is_digest = digest.len() == 64 && digest.bytes().all(|digit| digit.is_ascii_hexdigit());
        ensure!(is_digest, "--expect {argument}: a digest is 64 hexadecimal digits");
        let names = || outputs.iter().map(|output| &output.name).collect::<Vec<_>>();
        Ok((
            output
                .with_context(|| format!("--expect {argument}: the outputs are {:?}", names()))?,
            digest,
        ))
    };
    arguments.iter().enumerate().map(parse).collect()
}

/// Names that stay inside the folder, and differ even where case does not count.
fn file_names(outputs: &[Signature]) -> Vec<String> {
    let mut taken = HashSet::new();
    let name = |(number, output): (usize, &Signature)| {
        let mut stem = escaped(&output.name, |character| {
            character.is_alphanumeric() || "._-".contains(character)
        });
        stem.truncate(stem.floor_char_boundary(LONGEST_STEM));
        if stem.is_empty() || !taken.insert(stem.to_lowercase()) {
            stem += &format!("~{number}");
        }
        stem + ".npy"
    };
    outputs.iter().enumerate().map(name).collect()
}

fn save(value: &Value, data_type: DataType, path: &Path) -> Result<()> {
    let stored = match data_type {
        DataType::Int2 | DataType::Int4 | DataType::Int8 => StoredType::I8,
        DataType::Uint2 | DataType::Uint4 | DataType::Uint8 => StoredType::U8,
        DataType::Int16 => StoredType::I16,
        DataType::Uint16 => StoredType::U16,
        DataType::Int32 => StoredType::I32,
        DataType::Uint32 => StoredType::U32,
        DataType::Uint64 => StoredType::U64,
        DataType::Float16 => StoredType::F16,
        DataType::Float64 => StoredType::F64,
        // NumPy has no bfloat16.
        DataType::Bfloat16 | DataType::Float32 => StoredType::F32,
        _ => StoredType::I64,
    };
    let options = &NpyOptions::new().stored_type(stored);
    Ok(match value {
        Value::Float(tensor) if data_type.is_float() => tensor.save_npy(path, options),
        Value::Float(tensor) => tensor.save_npy(path, &NpyOptions::new()),
        Value::Double(tensor) => tensor.save_npy(path, &NpyOptions::new()),
        Value::Int(tensor) => tensor.save_npy(path, options),
        Value::Long(bits)
            if data_type == DataType::Uint64 && bits.data().iter().any(|&bits| bits < 0) =>
        {
            bail!("cannot save {}: it holds a uint64 beyond the range of int64", path.display())
        }
        Value::Long(tensor) => tensor.save_npy(path, options),
        Value::Sequence(values) => {
            // No stem has a `#`, so these replace no other output.
            let path = |index| {
                path.with_file_name(format!(
                    "{}#{index}.npy",
                    path.file_stem().unwrap_or_default().display()
                ))
            };
            return values
                .iter()
                .enumerate()
                .try_for_each(|(index, value)| save(value, data_type, &path(index)));
        }
        Value::Absent => Ok(()),
        Value::Bool(tensor) => tensor.save_npy(path, &NpyOptions::new()),
        _ => bail!("{data_type} cannot be saved"),
    }?)
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let model = arguments.model.load()?;
    let expected = expectations(&arguments.expect, model.outputs())?;
    let inputs = arguments.inputs.read(&model, false)?;
    let folder = &arguments.output_dir;
    fs::create_dir_all(folder)
        .with_context(|| format!("cannot make the folder {}", folder.display()))?;
    let paths: Vec<_> = file_names(model.outputs()).iter().map(|name| folder.join(name)).collect();
    if let Some(path) = paths.iter().find(|path| arguments.inputs.reads(&model, path)) {
        bail!("an output would replace the input {}; name another --output-dir", path.display());
    }
    let backend = arguments.backend.open()?;
    let values = arguments.model.compile(&model, &backend)?.run(&inputs)?;
    note_fallbacks(&backend);
    let digests: Vec<_> = values.iter().map(Value::try_digest).collect::<Result<_, _>>()?;
    for (number, output) in model.outputs().iter().enumerate() {
        say(format_args!("digest {} {}", word(&output.name), digests[number]))?;
        save(&values[number], output.data_type, &paths[number])?;
    }
    for (number, digest) in expected {
        let name = &model.outputs()[number].name;
        let found = digests[number].to_string();
        ensure!(
            found == digest,
            "output {name:?} has the digest {found}, but {digest} was expected"
        );
    }
    Ok(())
}
