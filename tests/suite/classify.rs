//! The code behind the `classify` example.

#[path = "../../examples/common/mod.rs"]
pub mod common;

mod hub;
mod network;
mod pictures;
mod weights;

use std::path::{Path, PathBuf};

use samebits::Tensor;

use common::weights::Weights;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/classify").join(name)
}

/// A result that timm computed; see `generate.py` among the fixtures.
fn from_timm(name: &str) -> Tensor {
    Weights::read(&fixture("expected.safetensors")).unwrap().get(name).unwrap().clone()
}

/// The largest absolute difference, or NaN if there is one.
fn largest_error(found: &Tensor, expected: &Tensor) -> f32 {
    assert_eq!(found.shape(), expected.shape());
    let errors = found.data().iter().zip(expected.data()).map(|(a, b)| (a - b).abs());
    errors.max_by(f32::total_cmp).unwrap()
}

#[track_caller]
fn assert_fails_with<T>(result: anyhow::Result<T>, cause: &str) {
    let Err(error) = result else { panic!("no error; expected {cause:?}") };
    let message = format!("{error:#}");
    assert!(message.contains(cause), "{message:?} does not say {cause:?}");
}
