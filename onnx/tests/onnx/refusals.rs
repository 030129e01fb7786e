//! Each fault in a model or an input gets a message that names its cause.

use std::fs;

use prost::Message;
use samebits::{CpuBackend, IndexTensor};
use samebits_onnx::internals::proto;
use samebits_onnx::{Error, Model, Value};

use crate::build::{
    Encoded, FLOAT, INT64, WithAttribute, assert_says, case, floats, longs, model, node, tensor,
};

fn of_nodes(nodes: Vec<proto::Node>) -> proto::Model {
    model((FLOAT, &[-1, 2]), nodes, vec![])
}

#[test]
fn every_missing_operator_is_listed() {
    let nodes = vec![
        node("StringSplit", &["x"], "a"),
        node("Relu", &["a"], "b"),
        node("Adam", &["b"], "y"),
    ];
    let error = of_nodes(nodes).load().unwrap_err();
    assert!(
        matches!(&error, Error::UnsupportedOperators { names, .. } if names.len() == 2),
        "{error}"
    );
    assert_says(error, &["StringSplit", "Adam"]);
}

#[test]
fn a_broken_graph_is_named() {
    let cycle = of_nodes(vec![node("Add", &["x", "y"], "a"), node("Relu", &["a"], "y")]);
    assert_says(cycle.load().unwrap_err(), &["cycle"]);
    assert_says(of_nodes(vec![node("Relu", &["lost"], "y")]).load().unwrap_err(), &["lost"]);
    let mut old = of_nodes(vec![node("Relu", &["x"], "y")]);
    old.opset_import[0].version = 99;
    assert_says(old.load().unwrap_err(), &["opset 99", "29"]);
}

#[test]
fn a_truncated_or_mistaken_file_is_named() {
    let whole = fs::read(case("qdq/model.onnx")).unwrap();
    assert_says(Model::from_bytes(&whole[..whole.len() / 2]).unwrap_err(), &["truncated"]);
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n";
    assert_says(Model::from_bytes(pointer).unwrap_err(), &["Git LFS"]);
    assert_says(Model::from_bytes("<!DOCTYPE html>").unwrap_err(), &["web page"]);
    assert_says(Model::load("absent.onnx").unwrap_err(), &["absent.onnx"]);
}

#[test]
fn no_damaged_byte_causes_a_panic() {
    let whole = fs::read(case("transformer_23/model.onnx")).unwrap();
    let image = Value::load_proto(case("transformer_23/test_data_set_0/input_0.pb")).unwrap();
    let run = |place: &usize| {
        let mut bytes = whole.clone();
        bytes[*place] ^= 1 << (place % 7);
        Model::from_bytes(bytes)?.compile(&CpuBackend)?.run(&[("image", image.clone())])
    };
    let refused = (0..whole.len()).step_by(5).filter(|place| run(place).is_err()).count();
    assert!(refused > 100, "{refused}");
}

#[test]
fn weight_files_are_read_from_the_models_folder_alone() {
    let outer = tempfile::tempdir().unwrap();
    let folder = outer.path().join("model");
    fs::create_dir(&folder).unwrap();
    let bytes = [9.0_f32, 1.0, 2.0].map(f32::to_le_bytes).concat();
    fs::write(folder.join("weights"), &bytes).unwrap();
    fs::write(folder.join("short"), &bytes[..8]).unwrap();
    fs::write(outer.path().join("secret"), &bytes).unwrap();
    let load = |location: &str| {
        let entries = [("location", location), ("offset", "4")];
        let entries =
            entries.map(|(key, value)| proto::Entry { key: key.into(), value: value.into() });
        let mut weight = floats("w", &[2], &[]);
        (weight.external_data, weight.data_location) = (entries.into(), 1);
        let add = model((FLOAT, &[2]), vec![node("Add", &["x", "w"], "y")], vec![weight]);
        Model::load(add.save(&folder))
    };
    let session = load("weights").unwrap().compile(&CpuBackend).unwrap();
    let sum = session.run(&[("x", tensor(&[2], &[10.0, 20.0]).into())]).unwrap();
    assert_eq!(sum, [tensor(&[2], &[11.0, 22.0]).into()]);
    assert_says(load("missing").unwrap_err(), &["cannot read", "missing"]);
    assert_says(load("short").unwrap_err(), &["truncated"]);
    assert_says(load("../secret").unwrap_err(), &["outside"]);
    assert_says(load(outer.path().join("secret").to_str().unwrap()).unwrap_err(), &["outside"]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../secret", folder.join("link")).unwrap();
        assert_says(load("link").unwrap_err(), &["outside"]);
    }
}

#[test]
fn a_wrong_input_is_named() {
    let relu = of_nodes(vec![node("Relu", &["x"], "y")]);
    assert_says(relu.run(tensor(&[1, 3], &[0.0; 3])).unwrap_err(), &["\"x\"", "[1, 3]", "batch"]);
    let ints = IndexTensor::zeros([1, 2]).unwrap();
    assert_says(relu.run(ints).unwrap_err(), &["\"x\"", "float32"]);
    let session = relu.load().unwrap().compile(&CpuBackend).unwrap();
    assert_says(session.run(&[]).unwrap_err(), &["\"x\"", "found nothing"]);
}

#[test]
fn limits_are_checked_before_memory_is_spent() {
    let x = || tensor(&[1], &[0.0]);
    let add = |nodes: &[_], weight| {
        let nodes = nodes.iter().map(|&(name, input, output)| node(name, &[input], output));
        model((FLOAT, &[1]), nodes.chain([node("Add", &["x", "w"], "y")]).collect(), vec![weight])
    };
    assert_says(add(&[], floats("w", &[1 << 40], &[])).run(x()).unwrap_err(), &["limit"]);
    assert_says(add(&[], floats("w", &[1; 33], &[0.0])).run(x()).unwrap_err(), &["limit is 32"]);
    let filled = add(&[("ConstantOfShape", "s", "w")], longs("s", &[2], &[1 << 20, 1 << 20]));
    assert_says(filled.run(x()).unwrap_err(), &["ConstantOfShape", "limit"]);

    let nest = |inner, _| proto::Graph {
        node: vec![node("If", &["x"], "y").graph("then_branch", inner)],
        ..Default::default()
    };
    let mut nested = of_nodes(vec![node("Relu", &["x"], "y")]);
    nested.graph = Some((0..40).fold(proto::Graph::default(), nest));
    assert_says(Model::from_bytes(nested.encode_to_vec()).unwrap_err(), &["nested too deeply"]);
}

#[test]
fn an_attribute_that_nothing_reads_is_refused() {
    // From opset 11 on, the bounds are inputs.
    let clip = of_nodes(vec![node("Clip", &["x"], "y").float("max", 1.0)]);
    assert_says(clip.run(tensor(&[1, 2], &[3.0; 2])).unwrap_err(), &["Clip", "`max`"]);
}

#[test]
fn a_reflection_cannot_pass_what_a_crop_leaves() {
    let pad = vec![node("Pad", &["x", "pads"], "y").text("mode", "reflect")];
    let pad = model((FLOAT, &[4]), pad, vec![longs("pads", &[2], &[-2, 3])]);
    assert_says(pad.run(tensor(&[4], &[0.0; 4])).unwrap_err(), &["Pad", "reflect"]);
}

#[test]
fn a_bad_index_in_a_pipeline_names_its_node() {
    let nodes = vec![node("Abs", &["x"], "places"), node("Gather", &["table", "places"], "picked")];
    let gather = model((INT64, &[1]), nodes, vec![longs("table", &[2], &[5, 6])]);
    assert_says(
        gather.run(IndexTensor::filled([1], 7).unwrap()).unwrap_err(),
        &["Gather \"picked\"", "7"],
    );
}

#[test]
fn functions_cannot_recur_or_expand_without_end() {
    let call = |level: usize, input, output| proto::Node {
        domain: "local".into(),
        ..node(&format!("f{level}"), &[input], output)
    };
    let with_functions = |count: usize, body: &dyn Fn(usize) -> Vec<proto::Node>| {
        let function = |level| proto::Function {
            name: format!("f{level}"),
            domain: "local".into(),
            input: vec!["a".into()],
            output: vec!["b".into()],
            node: if level + 1 < count { body(level) } else { vec![node("Neg", &["a"], "b")] },
            ..Default::default()
        };
        proto::Model {
            functions: (0..count).map(function).collect(),
            ..of_nodes(vec![call(0, "x", "y")])
        }
        .load()
    };
    assert_says(
        with_functions(3, &|level| vec![call(1 - level, "a", "b")]).unwrap_err(),
        &["calls itself"],
    );
    assert_says(
        with_functions(70, &|level| vec![call(level + 1, "a", "b")]).unwrap_err(),
        &["levels", "limit is 64"],
    );
    let doubling = |level| vec![call(level + 1, "a", "c"), call(level + 1, "c", "b")];
    assert_says(with_functions(40, &doubling).unwrap_err(), &["nodes", "limit"]);
}
