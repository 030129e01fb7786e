//! The `samebits` command.

use std::fs;

use samebits::{NpyOptions, NpyReader, StoredType, Tensor};
use tempfile::TempDir;

use crate::build::{
    Encoded, FLOAT, Outcome, assert_says, case, floats, model, node, port, samebits, tensor,
};

/// A folder with a model that negates `x` into `output`, and x.npy as float64.
fn negation(shape: &[i64], output: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    model((FLOAT, shape), vec![node("Neg", &["x"], output)], vec![]).save(folder.path());
    let options = NpyOptions::new().stored_type(StoredType::F64);
    tensor(&[1, 2], &[1.0, -2.0]).save_npy(folder.path().join("x.npy"), &options).unwrap();
    folder
}

fn command(folder: &TempDir, name: &str, flags: &[&str]) -> Outcome {
    samebits(folder.path(), &[&[name, "model.onnx"], flags].concat())
}

fn saved(folder: &TempDir, name: &str) -> Tensor {
    NpyReader::open(folder.path().join(name)).unwrap().read().unwrap()
}

#[test]
fn run_prints_and_saves_each_output_and_holds_it_to_a_digest() {
    let (folder, expected) = (negation(&[-1, 2], "y"), tensor(&[1, 2], &[-1.0, 2.0]));
    let digest = expected.digest().to_string();
    let outcome = command(&folder, "run", &["--input", "x=x.npy", "--expect", &digest]);
    assert!(outcome.passed, "{outcome:?}");
    assert_eq!(outcome.out, format!("digest y {digest}\n"));
    assert_says(outcome.err, &["note", "float64"]);
    assert_eq!(saved(&folder, "y.npy"), expected);

    let outcome = command(&folder, "run", &["--input=x.npy", "--expect", &"0".repeat(64)]);
    assert!(!outcome.passed);
    assert_says(outcome.err, &[&digest, "was expected"]);
    assert_says(command(&folder, "run", &["--input=y.npy"]).err, &["would replace the input"]);
    assert_says(command(&folder, "run", &[]).err, &["missing", "--input x="]);
}

#[test]
fn an_outputs_name_cannot_leave_the_folder_or_forge_a_line() {
    let folder = negation(&[1, 2], "../a\ndigest b");
    let outcome = command(&folder, "run", &["--input=x.npy", "--output-dir=out"]);
    assert_eq!(outcome.out.lines().count(), 1);
    assert_eq!(saved(&folder, "out/..%2Fa%0Adigest%20b.npy").data(), [-1.0, 2.0]);
}

#[test]
fn a_picture_is_normalised_into_the_models_layout() {
    let folder = negation(&[1, 3, 1, 2], "y");
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, 2, 1);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header().unwrap().write_image_data(&[255, 0, 0, 255, 255, 0]).unwrap();
    fs::write(folder.path().join("picture.png"), bytes).unwrap();
    let flags = ["--input=picture.png", "--mean=0.5", "--std=0.5,0.25,0.125"];
    assert!(command(&folder, "run", &flags).passed);
    let expected = tensor(&[1, 3, 1, 2], &[-1.0, -1.0, 2.0, -2.0, 4.0, 4.0]);
    assert_eq!(saved(&folder, "y.npy"), expected);
}

#[test]
fn verify_and_bench_agree_on_seeded_inputs() {
    let folder = negation(&[-1, 2], "y");
    let bench = command(&folder, "bench", &["--shape=x=5,2", "--runs=3", "--json", "--profile"]);
    let report: serde_json::Value = serde_json::from_str(&bench.out).unwrap();
    assert!(report["median_ms"].as_f64().unwrap() > 0.0);
    assert_eq!(report["profile"][0]["shape"], serde_json::json!([5, 2]));

    let verify = command(&folder, "verify", &["--shape=x=5,2"]);
    assert!(verify.passed, "{verify:?}");
    let digest = report["digests"]["y"].as_str().unwrap();
    assert_says(verify.out, &[&format!("digest y {digest} threaded:2"), "backends agree"]);
    assert_says(samebits(folder.path(), &["devices"]).out, &["instruction sets"]);
}

#[test]
fn verify_names_the_first_node_that_meets_a_subnormal() {
    let folder = tempfile::tempdir().unwrap();
    let nodes = vec![
        node("Neg", &["x"], "a"),
        node("Mul", &["a", "a"], "square"),
        node("Sqrt", &["square"], "y"),
    ];
    model((FLOAT, &[1]), nodes, vec![]).save(folder.path());
    let report = |x| {
        tensor(&[1], &[x]).save_npy(folder.path().join("x.npy"), &NpyOptions::new()).unwrap();
        command(&folder, "verify", &["--input=x.npy", "--skip-software-gpu"]).err
    };
    assert_says(report(1e-18), &["subnormals: none"]);
    assert_says(report(1e-20), &["subnormals: met at 2 node(s), first at Mul \"square\""]);
}

#[test]
fn subnormals_are_sought_in_a_weight_that_an_input_replaces() {
    let mut network =
        model((FLOAT, &[1]), vec![node("Mul", &["x", "w"], "y")], vec![floats("w", &[1], &[1.0])]);
    network.graph.as_mut().unwrap().input.push(port("w", FLOAT, Some(&[1])));
    let (network, tiny) = (network.load().unwrap(), || tensor(&[1], &[1e-20]).into());
    assert_eq!(network.subnormals(&[("x", tiny())]).unwrap(), []);
    assert_eq!(network.subnormals(&[("x", tiny()), ("w", tiny())]).unwrap().len(), 1);
}

#[test]
fn traces_part_at_the_first_layer_that_differs() {
    let nodes = vec![
        node("Abs", &["x"], "a"),
        node("Softmax", &["x"], "b"),
        node("MatMul", &["b", "a"], "y"),
    ];
    let network = model((FLOAT, &[2, 2]), nodes, vec![]).load().unwrap();
    let session = network.compile(&samebits::CpuBackend).unwrap();
    let trace = |first| session.trace(&[("x", tensor(&[2, 2], &[first, 2.0, 3.0, 4.0]).into())]);
    let [one, again, negated] = [1.0, 1.0, -1.0].map(|first| trace(first).unwrap());
    assert_eq!(one.first_difference(&again), None);
    assert_says(one.first_difference(&negated).unwrap(), &["Softmax"]);
}

#[test]
fn check_fails_on_a_wrong_output() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("test_data_set_0")).unwrap();
    let copy = |name, file| fs::copy(case(name).join(file), folder.path().join(file)).unwrap();
    copy("qdq", "model.onnx");
    copy("qdq", "test_data_set_0/input_0.pb");
    copy("transformer_14", "test_data_set_0/output_0.pb");
    let outcome = samebits(folder.path(), &["check", "."]);
    assert!(!outcome.passed && outcome.out.ends_with("0 passed, 1 failed\n"), "{outcome:?}");
}
