//! The ResNets against timm, and the comparison of backends.

use std::cell::Cell;

use samebits::{CpuBackend, Picture, Tensor};
use samebits_examples::backends::{self, Comparison};
use samebits_examples::hub::Hub;
use samebits_examples::imagenet::{class_names, top_classes};
use samebits_examples::preprocess::Preprocessing;
use samebits_examples::resnet::{Architecture, ResNet};
use samebits_examples::weights::{Weights, seeded_tensor};

use super::{assert_fails_with, from_timm, largest_error};

const LOGIT_TOLERANCE: f32 = 5e-5;

fn check_seeded(architecture: Architecture, digest: &str) {
    let network = ResNet::load(&architecture.seeded_weights(0).unwrap()).unwrap();
    assert_eq!(network.architecture(), architecture);
    let pictures = |count| seeded_tensor(0, "input", &[count, 65, 47, 3], 0.0, 2.0).unwrap();
    let logits = network.forward(&CpuBackend, &pictures(1)).unwrap();
    let error = largest_error(&logits, &from_timm(&architecture.to_string()));
    assert!(error <= LOGIT_TOLERANCE, "off by {error}");
    assert_eq!(logits.digest().to_string(), digest);

    let batch = pictures(3);
    for (name, backend) in backends::all(false).unwrap() {
        let forward = |input: &Tensor| network.forward(backend.as_ref(), input).unwrap();
        let together = forward(&batch);
        assert_eq!(together.shape(), [3, 1000]);
        for (picture, row) in batch.data().chunks(65 * 47 * 3).zip(together.data().chunks(1000)) {
            let picture = Tensor::from_vec([1, 65, 47, 3], picture.to_vec()).unwrap();
            let row = Tensor::from_vec([1, 1000], row.to_vec()).unwrap();
            assert!(row.same_bits(&forward(&picture)), "{name}: the batch changes the bits");
        }
        assert!(forward(&pictures(1)).same_bits(&logits), "{name} differs");
        assert_eq!(forward(&pictures(0)).shape(), [0, 1000]);
    }
}

#[test]
fn seeded_resnet18_matches_timm_and_keeps_its_bits() {
    check_seeded(
        Architecture::Resnet18,
        "d3ebda914a734a78fe7d2ed9e30c0e267d20aa96700974a8cd155888c8037826",
    );
}

#[test]
fn seeded_resnet50_matches_timm_and_keeps_its_bits() {
    check_seeded(
        Architecture::Resnet50,
        "5126d9a81bd01b7bfa1ca3249736c58d94d22f63fed43c9c9bb18d715ed9af13",
    );
}

#[test]
fn backends_that_differ_in_one_bit_fail_the_comparison() {
    let backends = backends::all(false).unwrap();
    let zero = Tensor::scalar(0.0);
    let agreeing = Comparison::run(&backends, |_| Ok(zero.clone())).unwrap();
    agreeing.ensure_same_bits().unwrap();
    assert!(agreeing.to_string().contains(&format!("\ndigest threaded {} ", zero.digest())));

    let calls = Cell::new(0);
    let differing = Comparison::run(&backends, |_| {
        calls.set(calls.get() + 1);
        Ok(Tensor::scalar(if calls.get() <= 2 { 0.0 } else { -0.0 }))
    });
    assert_fails_with(differing.unwrap().ensure_same_bits(), "cpu and threaded differ");
}

#[test]
fn classes_are_ranked_by_logit() {
    let top = |logits: &[f32]| top_classes(&Tensor::from_vec([1, 4], logits.to_vec()).unwrap(), 3);
    assert_eq!(top(&[-900.0, 7.0, -800.0, 7.0]).unwrap(), [(1, 0.5), (3, 0.5), (2, 0.0)]);
    assert_fails_with(top(&[0.0, f32::NAN, 0.0, 0.0]), "not finite");
}

/// `SAMEBITS_REFERENCE_DIR` names a folder with `chelsea.png`, scikit-image's cat, and
/// `chelsea.safetensors`: timm's `input` for it, and PyTorch's f64 logits `resnet18` and `resnet50`.
#[test]
fn pretrained_resnets_match_pytorch_on_a_photograph() {
    let Some(folder) = crate::skip::data_folder("SAMEBITS_REFERENCE_DIR") else { return };
    let reference = Weights::read(&folder.join("chelsea.safetensors")).unwrap();
    let stored_input = reference.get("input").unwrap();
    let picture = Picture::open(folder.join("chelsea.png")).unwrap();
    let input = Preprocessing::TIMM_RESNET.apply(&CpuBackend, picture.pixels().unwrap()).unwrap();
    let error = largest_error(&input, stored_input);
    println!("input: largest error {error:e}");
    assert!(error <= 1e-6);

    let hub = Hub::from_environment();
    let names = class_names(&hub).unwrap();
    for architecture in [Architecture::Resnet18, Architecture::Resnet50] {
        let weights = Weights::parse(&hub.fetch(&architecture.pretrained()).unwrap());
        let network = ResNet::load(&weights.unwrap()).unwrap();
        let logits = network.forward(&CpuBackend, stored_input).unwrap();
        let error = largest_error(&logits, reference.get(&architecture.to_string()).unwrap());
        println!("{architecture}: largest error {error:e}");
        assert!(error <= LOGIT_TOLERANCE);
        let top = top_classes(&network.forward(&CpuBackend, &input).unwrap(), 1).unwrap();
        assert_eq!(names[top[0].0], "Egyptian cat");
    }
}
