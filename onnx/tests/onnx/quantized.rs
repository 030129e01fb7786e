//! The `quantize` command, and its files in floats and in integers.

use std::fs;

use prost::Message;
use samebits::{CpuBackend, NpyOptions, Tensor};
use samebits_onnx::internals::proto;
use samebits_onnx::{Model, Value, every_backend};
use samebits_testing::table::Random;
use tempfile::TempDir;

use crate::build::{
    Encoded, FLOAT, Outcome, WithAttribute, assert_says, floats, model, node, port, samebits,
};

const SHAPE: [usize; 4] = [1, 3, 8, 6];
const UINT8: i32 = 2;

fn ints(node: proto::Node, name: &str, values: &[i64]) -> proto::Node {
    node.with(name, 7, proto::Attribute { ints: values.into(), ..Default::default() })
}

/// One layer of each kind, with a residual, a table, a pool and a join between them.
fn network() -> proto::Model {
    let random = &mut Random::new(0);
    let shapes: [(_, &[i64]); 8] = [
        ("stem", &[8, 3, 3, 3]),
        ("bias", &[8]),
        ("depthwise", &[8, 1, 3, 3]),
        ("lift", &[8, 3, 2, 2]),
        ("mix", &[20, 14, 1, 1]),
        ("hidden", &[20, 12]),
        ("head", &[5, 12]),
        ("offsets", &[5]),
    ];
    let weights = shapes.map(|(name, dims)| {
        floats(
            name,
            dims,
            random.uniform(&[dims.iter().product::<i64>() as usize], -0.4..0.4).data(),
        )
    });
    let nodes = vec![
        ints(node("Conv", &["x", "stem", "bias"], "a"), "pads", &[1; 4]),
        node("Relu", &["a"], "b"),
        node("Identity", &["depthwise"], "shared"),
        ints(node("Conv", &["b", "shared"], "c"), "pads", &[1; 4]).int("group", 8),
        node("Add", &["b", "c"], "d"),
        ints(ints(node("MaxPool", &["d"], "e"), "kernel_shape", &[2, 2]), "strides", &[2, 2]),
        ints(node("ConvTranspose", &["e", "lift"], "f"), "strides", &[2, 2]).int("group", 2),
        node("LeakyRelu", &["f"], "g"),
        node("Concat", &["g", "d"], "h").int("axis", 1),
        node("Conv", &["h", "mix"], "i"),
        node("GlobalAveragePool", &["i"], "j"),
        node("Flatten", &["j"], "k"),
        node("MatMul", &["k", "hidden"], "l"),
        node("Gemm", &["l", "head", "offsets"], "y").int("transB", 1),
    ];
    model((FLOAT, &[-1, 3, 8, 6]), nodes, weights.into())
}

fn sample(seed: u64) -> Tensor {
    Random::new(seed).tensor(&SHAPE)
}

/// With model.onnx, and samples at two depths among other files.
fn folder(model: &proto::Model) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    model.save(folder.path());
    let samples = folder.path().join("samples");
    fs::create_dir_all(samples.join("more")).unwrap();
    for (seed, name) in [(1, "1.npy"), (2, "2.NPY"), (3, "more/3.npy")] {
        sample(seed).save_npy(samples.join(name), &NpyOptions::new()).unwrap();
    }
    [".DS_Store", "._1.npy", "labels.txt"]
        .iter()
        .for_each(|name| fs::write(samples.join(name), "?").unwrap());
    folder
}

fn quantize(folder: &TempDir, flags: &[&str]) -> Outcome {
    samebits(folder.path(), &[&["quantize", "model.onnx", "--calibrate=samples"], flags].concat())
}

fn quantized() -> proto::Model {
    let folder = folder(&network());
    let outcome = quantize(&folder, &[]);
    assert!(outcome.passed, "{outcome:?}");
    proto::Model::decode(&*fs::read(folder.path().join("model-int8.onnx")).unwrap()).unwrap()
}

fn run(model: &Model, inputs: &[(&str, Value)]) -> Vec<Value> {
    model.compile(&CpuBackend).unwrap().run(inputs).unwrap()
}

#[test]
fn quantize_writes_bytes_for_weights_and_reports_the_true_error() {
    let folder = folder(&network());
    let outcome = quantize(&folder, &["-o", "small.onnx"]);
    assert_says(&outcome.out, &["6 layer(s), from 3 sample(s)"]);
    assert_says(&outcome.err, &["1 file(s) of other kinds", "labels.txt"]);
    let file = fs::read(folder.path().join("small.onnx")).unwrap();
    let graph = proto::Model::decode(&*file).unwrap().graph.unwrap();
    let in_floats = graph.initializer.iter().filter(|tensor| tensor.data_type == FLOAT);
    assert!(in_floats.into_iter().all(|tensor| tensor.dims.len() <= 1));
    assert!(graph.node.iter().all(|node| node.op_type != "Identity"));

    let models =
        [network().load().unwrap(), Model::from_bytes(file.clone()).unwrap().in_integers()];
    assert_eq!([0, 6], models.each_ref().map(Model::qdq_layers));
    let [expected, found] = models.map(|model| {
        let logits = (1..=3).map(|seed| run(&model, &[("x", sample(seed).into())]).remove(0));
        logits.flat_map(|logits| logits.as_float().unwrap().data().to_vec()).collect::<Vec<_>>()
    });
    let largest = expected.iter().zip(&found).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
    assert!(
        largest > 0.0 && largest < 0.03 * expected.iter().fold(0.0, |most, x| x.abs().max(most)),
        "{largest}"
    );
    assert_says(&outcome.out, &["error y relative", &format!("largest {largest:.2e}")]);

    assert!(quantize(&folder, &[]).passed);
    assert_eq!(fs::read(folder.path().join("model-int8.onnx")).unwrap(), file);
}

#[test]
fn a_bias_fits_the_sums_of_an_output_whose_weights_have_vanished() {
    let weights = vec![
        floats("w", &[2, 3, 1, 1], &[1.0, 0.5, -1.0, 1e-12, 0.0, 0.0]),
        floats("b", &[2], &[0.5, -3.0]),
    ];
    let folder =
        folder(&model((FLOAT, &[-1, 3, 8, 6]), vec![node("Conv", &["x", "w", "b"], "y")], weights));
    assert!(quantize(&folder, &[]).passed);
    let file = fs::read(folder.path().join("model-int8.onnx")).unwrap();
    let tensors = proto::Model::decode(&*file).unwrap().graph.unwrap().initializer;
    let [data, weights] = ["/x/scale", "/w/scale"].map(|end| {
        let bytes = tensors
            .iter()
            .find(|tensor| tensor.name.ends_with(end))
            .unwrap()
            .raw_data
            .clone()
            .unwrap();
        bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect::<Vec<_>>()
    });
    assert_eq!(weights[0], 1.0 / 127.0);
    assert!(3.0 / (data[0] * weights[1]) < i32::MAX as f32, "{data:?} {weights:?}");
}

#[test]
fn quantize_says_why_it_cannot() {
    let refusal = |model: &proto::Model, flags: &[&str]| {
        let outcome = quantize(&folder(model), flags);
        assert!(!outcome.passed, "{outcome:?}");
        outcome.err
    };
    let of = |nodes, weights| model((FLOAT, &[-1, 3, 8, 6]), nodes, weights);
    assert_says(refusal(&network(), &["-o", "./model.onnx"]), &["would replace the model"]);
    assert_says(refusal(&quantized(), &[]), &["already quantized"]);
    assert_says(
        refusal(&of(vec![node("Neg", &["x"], "y")], vec![]), &[]),
        &["no convolution or matmul"],
    );
    let nodes = vec![node("Log", &["x"], "log"), node("MatMul", &["log", "w"], "y")];
    assert_says(
        refusal(&of(nodes, vec![floats("w", &[6, 1], &[1.0; 6])]), &[]),
        &["\"log\"", "NaN"],
    );
    let mut old = network();
    old.opset_import[0].version = 9;
    assert_says(refusal(&old, &[]), &["opset 9", "needs 10"]);
    let mut other = network();
    other.graph.as_mut().unwrap().input = vec![port("x", FLOAT, Some(&[1, 3, 4, 4]))];
    assert_says(refusal(&other, &[]), &["1.npy", "[1, 3, 8, 6]"]);
}

#[test]
fn integers_have_one_digest_in_sessions_and_in_passes_and_keep_the_batch_apart() {
    let model = quantized().load().unwrap().in_integers();
    let batch = Random::new(9).tensor(&[3, 3, 8, 6]);
    let inputs = [("x", batch.clone().into())];
    let digests =
        model.verify(&inputs, &every_backend(|_| true).unwrap(), &Default::default(), |_, _| {
            Ok::<_, samebits_onnx::Error>(())
        });
    let whole = model.forward(&CpuBackend, &inputs).unwrap().remove(0);
    assert_eq!(digests.unwrap(), [whole.try_digest().unwrap()]);
    let last = Tensor::from_vec(SHAPE, batch.data()[288..].into()).unwrap();
    assert_eq!(
        run(&model, &[("x", last.into())])[0].as_float().unwrap().data(),
        &whole.as_float().unwrap().data()[10..]
    );

    let mut session = model.compile(&CpuBackend).unwrap();
    let steps = session.prepare(&[("x", &SHAPE)]).unwrap().steps().iter().map(ToString::to_string);
    let layers: Vec<_> = steps.filter(|step| step.contains("quantized_")).collect();
    assert!(layers.len() == 7 && layers[..5].iter().all(|step| step.contains("u8")), "{layers:#?}");
}

/// Each layer is cut from the others, and given the codes that the float form gave it.
#[test]
fn each_layers_codes_are_within_one_step_of_the_float_forms() {
    let mut whole = quantized();
    let graph = whole.graph.as_mut().unwrap();
    let quantizers = graph.node.iter().filter(|node| node.op_type == "QuantizeLinear");
    let names: Vec<_> = quantizers.map(|node| node.output[0].clone()).collect();
    graph.output = names.iter().map(|name| port(name, UINT8, None)).collect();
    let x = ("x", Random::new(5).tensor(&[16, 3, 8, 6]).into());
    let expected = run(&whole.load().unwrap(), std::slice::from_ref(&x));

    let graph = whole.graph.as_mut().unwrap();
    let given: Vec<_> = names.iter().map(|name| format!("given {name}")).collect();
    for input in
        graph.node.iter_mut().flat_map(|node| &mut node.input).filter(|input| names.contains(input))
    {
        *input = format!("given {input}");
    }
    graph.input.extend(given.iter().map(|name| port(name, UINT8, None)));
    let inputs: Vec<_> =
        given.iter().map(String::as_str).zip(expected.clone()).chain([x]).collect();
    let found = run(&whole.load().unwrap().in_integers(), &inputs);
    assert_eq!(found.len(), 12);
    for ((name, expected), found) in names.iter().zip(expected).zip(found) {
        let (Value::Int(expected), Value::Int(found)) = (expected, found) else {
            panic!("{name} is not codes")
        };
        assert!(
            expected.data().iter().zip(found.data()).all(|(a, b)| (a - b).abs() <= 1),
            "{name}"
        );
    }
}

#[test]
fn the_command_mentions_integers_only_where_they_would_serve() {
    let folder = folder(&network());
    quantize(&folder, &[]);
    let notes = |arguments: &[&str]| {
        samebits(folder.path(), &[&["run", "--input=samples/1.npy"], arguments].concat()).err
    };
    assert_says(notes(&["model-int8.onnx"]), &["6 quantized layer(s)", "--integer"]);
    assert_eq!(notes(&["model-int8.onnx", "--integer"]) + &notes(&["model.onnx"]), "");
}
