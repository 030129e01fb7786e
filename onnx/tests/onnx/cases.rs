//! Folders of test data: our exported networks, and ONNX's own node tests.

use std::fs;
use std::path::Path;

use samebits::{CpuBackend, TensorOps};
use samebits_onnx::{Model, Value};
use samebits_testing::skip;

use crate::build::{case, samebits};

/// ONNX's reference divides by a fractional length here. ONNX Runtime and PyTorch do not, and nor do we.
const EXCEPTIONS: [&str; 2] = [
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
];

/// What `check` prints, which must be the same on every backend.
fn checked_everywhere(folder: &Path) -> String {
    let mut cases: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    cases.retain(|name| {
        folder.join(name).join("model.onnx").exists() && !EXCEPTIONS.contains(&&**name)
    });
    cases.sort();
    let check = |flags: &[&str]| {
        let arguments = ["check"]
            .into_iter()
            .chain(cases.iter().map(String::as_str))
            .chain(flags.iter().copied());
        let outcome = samebits(folder, &arguments.collect::<Vec<_>>());
        let failures: Vec<_> = outcome.out.lines().filter(|line| !line.starts_with("ok")).collect();
        assert!(outcome.passed, "{flags:?}: {failures:#?} {}", outcome.err);
        outcome.out
    };
    let expected = check(&["--backend=cpu"]);
    let mut others = vec!["--threads=3"];
    if cfg!(feature = "gpu") {
        match samebits(folder, &["devices"]).out.contains("gpu0") {
            true => others.push("--backend=gpu"),
            false => skip::cannot_run("there is no GPU adapter, so only CPUs are compared"),
        }
    }
    for flag in others {
        for (found, expected) in check(&[flag]).lines().zip(expected.lines()) {
            assert_eq!(found, expected, "{flag}");
        }
    }
    expected
}

/// A changed digest here is a breaking change, unless the old result was wrong.
#[test]
fn exported_networks_are_right_and_keep_their_digests() {
    let pinned = include_str!("../cases/digests.txt");
    assert!(checked_everywhere(&case("")).lines().eq(pinned.lines()));
}

#[test]
fn the_corners_of_the_standard_are_right_and_keep_their_digests() {
    let pinned = include_str!("../corners/digests.txt");
    assert!(checked_everywhere(&case("../corners")).lines().eq(pinned.lines()));
}

fn pass_with_one_digest(variable: &str) {
    let Some(folder) = skip::data_folder(variable) else { return };
    assert!(checked_everywhere(&folder).ends_with(" passed, 0 failed\n"));
}

#[test]
fn node_tests_pass_with_one_digest() {
    pass_with_one_digest("ONNX_NODE_TESTS");
}

#[test]
fn further_tests_pass_with_one_digest() {
    pass_with_one_digest("ONNX_FURTHER_TESTS");
}

#[test]
fn reported_faults_pass_with_one_digest() {
    pass_with_one_digest("ONNX_FAULT_TESTS");
}

const NETWORKS: [&str; 5] =
    ["convolutional_11", "convolutional_20", "transformer_14", "transformer_18", "transformer_23"];

fn model(name: &str) -> Model {
    Model::load(case(name).join("model.onnx")).unwrap()
}

#[test]
fn an_image_has_the_same_bits_alone_and_in_a_batch() {
    for name in NETWORKS {
        let session = model(name).compile(&CpuBackend).unwrap();
        let images = Value::load_proto(case(name).join("test_data_set_0/input_0.pb")).unwrap();
        let last = |batch: &Value| {
            let index = samebits::IndexTensor::from_vec([1], vec![1]).unwrap();
            Value::from(CpuBackend.index_select(batch.as_float().unwrap(), 0, &index).unwrap())
        };
        let alone = session.run(&[("image", last(&images))]).unwrap().remove(0);
        let together = session.run(&[("image", images)]).unwrap().remove(0);
        assert_eq!(alone.try_digest().unwrap(), last(&together).try_digest().unwrap(), "{name}");
    }
}

/// How many steps of the compiled network name `operation`.
fn count(name: &str, operation: &str) -> usize {
    let mut session = model(name).compile(&CpuBackend).unwrap();
    let steps = session.prepare(&[("image", &[2, 3, 8, 12])]).unwrap().steps();
    steps.iter().filter(|step| step.operations().contains(&operation)).count()
}

#[test]
fn a_convolutional_network_transposes_only_at_its_ends() {
    for name in &NETWORKS[..2] {
        assert!((1..=2).contains(&count(name, "permute")), "{name}");
    }
}

#[test]
fn spelled_out_layers_become_our_kernels() {
    for name in &NETWORKS[..2] {
        // Left as written, SiLU's product would be a third.
        assert_eq!(count(name, "mul"), if name.ends_with("11") { 2 } else { 1 }, "{name}");
    }
    for name in &NETWORKS[2..] {
        for spelling in ["erf", "tanh_act", "sqrt", "softmax"] {
            assert_eq!(count(name, spelling), 0, "{name} keeps a {spelling}");
        }
        assert!(count(name, "attention") >= 2, "{name}");
    }
}
