//! DINOv2 and its preprocessing, against the `transformers` library.

use samebits::{CpuBackend, Picture, Tensor};
use samebits_examples::dinov2::{Dinov2, PRETRAINED, Sizes};
use samebits_examples::hub::Hub;
use samebits_examples::preprocess::Preprocessing;
use samebits_examples::weights::{Weights, seeded_tensor};

use super::{assert_fails_with, expected, largest_error, preprocessed_pattern};
use crate::backends;

const TINY: Sizes = Sizes { width: 128, layers: 2, patch: 4, grid: 5 };
/// Forty roundings of values up to 4. GELU's tanh form, in place of the exact one, would miss it.
const TINY_TOLERANCE: f32 = 1e-5;
/// What the example promises.
const PRETRAINED_TOLERANCE: f32 = 1e-4;
/// Four roundings of values up to 2.7. One level of one pixel is 0.017.
const INPUT_TOLERANCE: f32 = 1e-6;

pub fn tiny() -> Dinov2 {
    Dinov2::load(&TINY.seeded_weights(0).unwrap()).unwrap()
}

fn pictures(count: usize, height: usize, width: usize) -> Tensor {
    seeded_tensor(0, "input", &[count, height, width, 3], 0.0, 2.0).unwrap()
}

fn from_transformers(name: &str) -> Tensor {
    expected("embed.safetensors", name)
}

#[track_caller]
fn assert_within(tolerance: f32, what: &str, found: &Tensor, expected: &Tensor) {
    let error = largest_error(found, expected);
    println!("{what}: largest error {error:e}");
    assert!(error <= tolerance, "{what} is off by {error}");
}

#[test]
fn a_seeded_dinov2_matches_transformers() {
    let network = tiny();
    assert_eq!(network.sizes(), TINY);
    // The learnt grid, and one with fewer rows, more columns and pixels left over.
    for (height, width) in [(20, 20), (13, 34)] {
        let name = format!("embedding {height}x{width}");
        let found = network.forward(&CpuBackend, &pictures(2, height, width)).unwrap();
        assert_within(TINY_TOLERANCE, &name, &found, &from_transformers(&name));
    }
}

#[test]
fn an_embedding_has_the_same_bits_on_every_backend_and_in_a_batch() {
    let (network, alone) = (tiny(), pictures(1, 8, 12));
    let on_cpu = network.forward(&CpuBackend, &alone).unwrap();
    for named in backends::all() {
        let found = network.forward(named.backend.as_ref(), &alone).unwrap();
        assert!(found.same_bits(&on_cpu), "{} differs", named.name);
    }
    let mut together = network.forward(&CpuBackend, &pictures(3, 8, 12)).unwrap().into_vec();
    together.truncate(TINY.width);
    assert!(Tensor::from_vec([1, TINY.width], together).unwrap().same_bits(&on_cpu));
}

#[test]
fn preprocessing_matches_transformers() {
    let small = Preprocessing { shorter_side: 11, crop: 8, ..Preprocessing::DINOV2 };
    for (height, width) in [(30, 52), (47, 26), (1, 1)] {
        let name = format!("input {height}x{width}");
        let found = preprocessed_pattern(small, height, width);
        assert_within(INPUT_TOLERANCE, &name, &found, &from_transformers(&name));
    }
    let whole = preprocessed_pattern(Preprocessing::DINOV2, 300, 451);
    let row = Tensor::from_vec([224, 3], whole.data()[223 * 224 * 3..].to_vec()).unwrap();
    assert_within(INPUT_TOLERANCE, "the last row", &row, &from_transformers("last row 300x451"));
}

#[test]
fn another_architecture_is_refused() {
    const KERNEL: &str = "embeddings.patch_embeddings.projection.weight";
    const POSITIONS: &str = "embeddings.position_embeddings";
    let intact = TINY.seeded_weights(0).unwrap();
    let load_with = |name, shape: &[usize]| {
        let mut weights = intact.clone();
        weights.insert(name, Tensor::zeros(shape).unwrap());
        Dinov2::load(&weights)
    };
    load_with("embeddings.mask_token", &[1, 128]).unwrap();
    assert_fails_with(Dinov2::load(&Weights::default()), "not a DINOv2");
    assert_fails_with(load_with("embeddings.register_tokens", &[1, 4, 128]), "no tensor `embed");
    assert_fails_with(load_with("encoder.layer.2.norm1.bias", &[128]), "is missing");
    assert_fails_with(load_with(KERNEL, &[0, 3, 4, 4]), "unlike a 2-D kernel");
    assert_fails_with(load_with(KERNEL, &[96, 3, 4, 4]), "no multiple of 64");
    assert_fails_with(load_with(KERNEL, &[128, 1, 4, 4]), "expected [128, 3, 4, 4]");
    assert_fails_with(load_with(POSITIONS, &[1, 31, 128]), "expected [1, 26, 128]");
    assert_fails_with(load_with(POSITIONS, &[]), "has shape []");
}

/// `SAMEBITS_DINOV2_DIR` names a folder with `chelsea.png`, scikit-image's cat, and what `embed.py`
/// among the fixtures writes for it.
#[test]
fn pretrained_dinov2_matches_transformers_on_a_photograph() {
    let Some(folder) = crate::skip::data_folder("SAMEBITS_DINOV2_DIR") else { return };
    let reference = Weights::read(&folder.join("dinov2.safetensors")).unwrap();
    let [their_input, theirs] = ["input", "embedding"].map(|name| reference.get(name).unwrap());
    let picture = Picture::open(folder.join("chelsea.png")).unwrap();
    let input = Preprocessing::DINOV2.apply(&CpuBackend, picture.pixels().unwrap()).unwrap();
    assert_within(INPUT_TOLERANCE, "the input", &input, their_input);

    let weights = Weights::parse(&Hub::from_environment().fetch(&PRETRAINED).unwrap());
    let network = Dinov2::load(&weights.unwrap()).unwrap();
    let embedding = network.forward(&CpuBackend, their_input).unwrap();
    assert_within(PRETRAINED_TOLERANCE, "the embedding", &embedding, theirs);
}
