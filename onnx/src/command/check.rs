//! The `check` command.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use samebits::{AnyBackend, Element, TypedTensor};

use super::backends::BackendArguments;
use super::console::{say, word};
use crate::{Model, Value};

/// The tolerances of ONNX's own test runner.
const RELATIVE_TOLERANCE: f64 = 1e-3;
const ABSOLUTE_TOLERANCE: f64 = 1e-7;

#[derive(Args)]
pub struct Arguments {
    /// Each holds model.onnx and test_data_set_* folders, or holds such cases.
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    backend: BackendArguments,
}

fn subfolders(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        entries.with_context(|| format!("cannot read the folder {}", folder.display()))?;
    paths.retain(|path| path.is_dir());
    paths.sort();
    Ok(paths)
}

fn data_sets(case: &Path) -> Result<Vec<PathBuf>> {
    let mut sets = subfolders(case)?;
    sets.retain(|set| {
        set.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"test_data_set_"))
    });
    Ok(sets)
}

/// A folder that has lost its model or its data still counts as a test case, so that it fails.
fn is_case(folder: &Path) -> bool {
    folder.join("model.onnx").exists() || data_sets(folder).is_ok_and(|sets| !sets.is_empty())
}

fn compare<T: Element + Copy + Display>(
    found: &TypedTensor<T>,
    expected: &TypedTensor<T>,
    agree: impl Fn(T, T) -> bool,
) -> Result<()> {
    ensure!(
        found.shape() == expected.shape(),
        "expected shape {:?}, found {:?}",
        expected.shape(),
        found.shape()
    );
    for (index, (&found, &expected)) in
        found.try_data()?.iter().zip(expected.try_data()?).enumerate()
    {
        ensure!(agree(found, expected), "expected {expected} at position {index}, found {found}");
    }
    Ok(())
}

fn is_close(found: f64, expected: f64) -> bool {
    let allowed = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * expected.abs();
    found == expected
        || (found.is_nan() && expected.is_nan())
        || (expected.is_finite() && (found - expected).abs() <= allowed)
}

fn compare_values(found: &Value, expected: &Value) -> Result<()> {
    if let (Some(found), Some(expected)) = (found.to_double(), expected.to_double()) {
        return compare(&found, &expected, is_close);
    }
    if let (Some(found), Some(expected)) = (found.to_long(), expected.to_long()) {
        return compare(&found, &expected, |a, b| a == b);
    }
    match (found, expected) {
        (Value::Bool(found), Value::Bool(expected)) => compare(found, expected, |a, b| a == b),
        (Value::Sequence(found), Value::Sequence(expected)) => {
            ensure!(
                found.len() == expected.len(),
                "expected {} tensors, found {}",
                expected.len(),
                found.len()
            );
            found
                .iter()
                .zip(expected)
                .try_for_each(|(found, expected)| compare_values(found, expected))
        }
        (Value::Absent, Value::Absent) => Ok(()),
        _ => bail!("it is of another type than was expected"),
    }
}

/// The digests of the outputs.
fn run_case(case: &Path, backend: &AnyBackend) -> Result<Vec<String>> {
    let model = Model::load(case.join("model.onnx"))?;
    let sets = data_sets(case)?;
    ensure!(!sets.is_empty(), "it has no test_data_set_* folder");
    let session = model.compile(backend)?;
    let mut digests = Vec::new();
    for set in sets {
        let file = |role: &str, number: usize| set.join(format!("{role}_{number}.pb"));
        // Any further files override weights.
        let inputs = model.inputs().iter().chain(model.overridable_inputs()).enumerate();
        let inputs = inputs
            .filter(|&(number, _)| number < model.inputs().len() || file("input", number).exists());
        let inputs = inputs
            .map(|(number, input)| Ok((&*input.name, input.load_proto(file("input", number))?)));
        let outputs = session.run(&inputs.collect::<Result<Vec<_>>>()?)?;
        for (number, (found, output)) in outputs.iter().zip(model.outputs()).enumerate() {
            let expected = output.load_proto(file("output", number))?;
            compare_values(found, &expected)
                .with_context(|| format!("output {:?}", output.name))?;
            digests.push(found.try_digest()?.to_string());
        }
    }
    Ok(digests)
}

pub fn check(arguments: &Arguments) -> Result<()> {
    let mut cases = Vec::new();
    // A wildcard also brings the files that lie beside the cases.
    for folder in arguments.folders.iter().filter(|path| !path.is_file()) {
        let found = if is_case(folder) { vec![folder.clone()] } else { subfolders(folder)? };
        let before = cases.len();
        cases.extend(found.into_iter().filter(|folder| is_case(folder)));
        ensure!(
            cases.len() > before,
            "neither {} nor a folder in it holds model.onnx",
            folder.display()
        );
    }
    ensure!(!cases.is_empty(), "expected folders of test data, found only files");
    let backend = arguments.backend.open()?;
    let mut failed = 0;
    for case in &cases {
        let name = word(&case.file_name().unwrap_or(case.as_os_str()).to_string_lossy());
        match run_case(case, &backend) {
            Ok(digests) => say(format_args!("ok {name} {}", digests.join(" ")))?,
            Err(error) => {
                failed += 1;
                say(format_args!("FAILED {name}: {error:#}"))?;
            }
        }
    }
    say(format_args!("{} passed, {failed} failed", cases.len() - failed))?;
    if failed > 0 {
        // The count stays the last line.
        std::process::exit(1);
    }
    Ok(())
}
