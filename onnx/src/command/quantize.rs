//! The `quantize` command.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use samebits::{AnyBackend, CpuBackend, TensorOps};
use walkdir::WalkDir;

use super::console::{escaped, note, say, word};
use super::inputs::{NamedInputs, of_file, parse_shape};
use super::pictures::Normalization;
use crate::quantize::{Calibration, Quantized};
use crate::{Model, Signature, Value};

const EXTENSIONS: [&str; 5] = ["jpeg", "jpg", "npy", "pb", "png"];

#[derive(Args)]
pub struct Arguments {
    /// The .onnx file, in floats.
    model: PathBuf,
    /// Sample inputs, at any depth: JPEGs, PNGs, .npy files or ONNX .pb tensors. For a model with several
    /// inputs it holds a folder for each, of the input's name, whose files are paired in the order of their names.
    #[arg(long, value_name = "FOLDER")]
    calibrate: PathBuf,
    /// Where to write it [default: MODEL-int8.onnx]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The shape to which pictures are resized, if the model does not say.
    #[arg(long, value_name = "1,3,224,224")]
    shape: Option<String>,
    #[command(flatten)]
    normalization: Normalization,
}

/// In the order of their names, which is the same on every machine.
fn sample_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let walk = walk.filter_entry(|entry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    });
    let entries = walk.collect::<Result<Vec<_>, _>>()?;
    let files = entries
        .into_iter()
        .filter(|entry| entry.file_type().is_file())
        .map(|entry| entry.into_path());
    let (samples, others): (Vec<_>, Vec<_>) = files.partition(|path| {
        path.extension()
            .is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)))
    });
    if let Some(first) = others.first() {
        note(format_args!(
            "note: {} file(s) of other kinds are left out, such as {}",
            others.len(),
            first.display()
        ));
    }
    ensure!(!samples.is_empty(), "{} holds no JPEG, PNG, .npy or .pb file", folder.display());
    Ok(samples)
}

/// A list of files for each input.
struct Samples<'a> {
    arguments: &'a Arguments,
    files: Vec<(&'a Signature, Vec<PathBuf>)>,
}

impl<'a> Samples<'a> {
    fn find(arguments: &'a Arguments, model: &'a Model) -> Result<Self> {
        let inputs: Vec<_> = model.inputs().iter().filter(|input| !input.is_optional).collect();
        let files = inputs.iter().map(|&input| {
            // As with outputs, a name cannot lead out of the folder.
            let folder = match inputs.len() {
                1 => arguments.calibrate.clone(),
                _ => arguments.calibrate.join(escaped(&input.name, |character| {
                    character.is_alphanumeric()
                        || "_-".contains(character)
                        || character == '.' && input.name != ".."
                })),
            };
            Ok((input, sample_files(&folder).with_context(|| format!("input {:?}", input.name))?))
        });
        let files: Vec<_> = files.collect::<Result<_>>()?;
        let counts: Vec<_> = files.iter().map(|(_, paths)| paths.len()).collect();
        ensure!(!counts.is_empty(), "the model has no input");
        ensure!(
            counts.iter().all(|&count| count == counts[0]),
            "the inputs have {counts:?} samples, and need the same number"
        );
        Ok(Self { arguments, files })
    }

    fn len(&self) -> usize {
        self.files[0].1.len()
    }

    fn each(&self, mut take: impl FnMut(&NamedInputs) -> Result<()>) -> Result<()> {
        let shape = self.arguments.shape.as_deref().map(parse_shape).transpose()?;
        for sample in 0..self.len() {
            let read = |(input, paths): &(&'a Signature, Vec<PathBuf>)| {
                Ok((
                    &*input.name,
                    of_file(
                        &self.arguments.normalization,
                        &paths[sample],
                        input,
                        shape.as_deref(),
                        &mut false,
                    )?,
                ))
            };
            let taken =
                self.files.iter().map(read).collect::<Result<_>>().and_then(|inputs| take(&inputs));
            taken.with_context(|| format!("sample {}", self.files[0].1[sample].display()))?;
        }
        Ok(())
    }
}

/// How an output of the quantized model differs from the float model's, over all samples.
#[derive(Clone, Default)]
struct Deviation {
    squared_error: f64,
    squared_value: f64,
    largest: f64,
    /// The samples on which the two have different shapes, as lists of boxes may, or are not tensors.
    incomparable: usize,
}

fn numbers(value: &Value) -> Option<Vec<f64>> {
    let numbers = match value {
        Value::Float(values) => CpuBackend.cast(values),
        Value::Double(values) => (**values).clone(),
        Value::Int(values) => CpuBackend.cast(values),
        Value::Long(values) => CpuBackend.cast(values),
        Value::Bool(values) => CpuBackend.cast(values),
        _ => return None,
    };
    numbers.try_into_vec().ok()
}

impl Deviation {
    fn add(&mut self, expected: &Value, found: &Value) {
        let both =
            numbers(expected).zip(numbers(found)).filter(|_| expected.shape() == found.shape());
        let Some((expected, found)) = both else { return self.incomparable += 1 };
        for (expected, found) in expected.into_iter().zip(found) {
            let error = if expected == found { 0.0 } else { (expected - found).abs() };
            self.squared_error += error * error;
            self.squared_value += expected * expected;
            self.largest = self.largest.max(error);
        }
    }

    fn report(&self, name: &str) -> Result<()> {
        let relative = if self.squared_error == 0.0 {
            0.0
        } else {
            (self.squared_error / self.squared_value).sqrt()
        };
        if self.incomparable > 0 {
            note(format_args!(
                "note: {name:?} cannot be compared on {} sample(s)",
                self.incomparable
            ));
        }
        Ok(say(format_args!(
            "error {} relative {relative:.2e} largest {:.2e}",
            word(name),
            self.largest
        ))?)
    }
}

pub fn quantize(arguments: &Arguments) -> Result<()> {
    let path = &arguments.model;
    let output = arguments.output.clone().unwrap_or_else(|| {
        path.with_file_name(format!("{}-int8.onnx", path.file_stem().unwrap_or_default().display()))
    });
    let calibration = Calibration::of(path)?;
    let float = calibration.float_model().clone();
    ensure!(
        output.canonicalize().ok() != Some(path.canonicalize()?),
        "the result would replace the model; name another --output"
    );
    let samples = Samples::find(arguments, &float)?;
    // A GPU may take subnormals for zeros, which could change a range.
    let backend: AnyBackend = "threaded".parse()?;
    samples.each(|inputs| Ok(calibration.observe(&backend, inputs)?))?;
    let Quantized { file, layers } = calibration.finish()?;
    fs::write(&output, &file).with_context(|| format!("cannot write {}", output.display()))?;
    say(format_args!(
        "wrote {}: {layers} layer(s), from {} sample(s)",
        output.display(),
        samples.len()
    ))?;

    let sessions =
        [float.compile(&backend)?, Model::from_bytes(file)?.in_integers().compile(&backend)?];
    let mut deviations = vec![Deviation::default(); float.outputs().len()];
    samples.each(|inputs| {
        let (expected, found) = (sessions[0].run(inputs)?, sessions[1].run(inputs)?);
        for ((deviation, expected), found) in deviations.iter_mut().zip(&expected).zip(&found) {
            deviation.add(expected, found);
        }
        Ok(())
    })?;
    deviations
        .iter()
        .zip(float.outputs())
        .try_for_each(|(deviation, output)| deviation.report(&output.name))
}
