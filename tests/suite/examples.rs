//! The code behind the examples.

mod checkpoints;
mod default_run;
mod detection;
mod embedding;
mod files;
mod fine_tuning;
mod hub;
mod network;
mod pictures;
mod replay;
mod training;
mod weights;

use std::path::{Path, PathBuf};

use samebits::{CpuBackend, Pixels, Tensor};
use samebits_examples::preprocess::Preprocessing;
use samebits_examples::weights::Weights;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

fn fixture(name: &str) -> PathBuf {
    fixtures().join("classify").join(name)
}

/// A tensor that one of the Python scripts among the fixtures wrote.
fn expected(file: &str, name: &str) -> Tensor {
    Weights::read(&fixtures().join(file)).unwrap().get(name).unwrap().clone()
}

fn from_timm(name: &str) -> Tensor {
    expected("classify/expected.safetensors", name)
}

/// Preprocesses `pattern` of `seeded.py` among the fixtures.
fn preprocessed_pattern(preprocessing: Preprocessing, height: usize, width: usize) -> Tensor {
    let pattern: Vec<u8> = (0..height * width * 3).map(|i| (i * 37 % 251) as u8).collect();
    preprocessing.apply(&CpuBackend, Pixels::new(&pattern, height, width, 3).unwrap()).unwrap()
}

/// The largest absolute difference, or NaN if there is one.
fn largest_error(found: &Tensor, expected: &Tensor) -> f32 {
    assert_eq!(found.shape(), expected.shape());
    let errors = found.data().iter().zip(expected.data()).map(|(a, b)| (a - b).abs());
    errors.max_by(f32::total_cmp).unwrap()
}

#[track_caller]
fn assert_fails_with<T>(result: Result<T, impl std::fmt::Display>, cause: &str) {
    let Err(error) = result else { panic!("no error; expected {cause:?}") };
    let message = format!("{error:#}");
    assert!(message.contains(cause), "{message:?} does not say {cause:?}");
}
