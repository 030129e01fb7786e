//! Imported models as functions of their weights. `tests/training/generate.py` is PyTorch's side.

use prost::Message;
use samebits::{Autodiff, Backend, CpuBackend, Recorder, SafetensorsReader, Tensor, TypedTensor};
use samebits_onnx::internals::proto;
use samebits_onnx::{Model, Trainable, Weights};

use crate::build::{
    self, Encoded, FLOAT, INT64, WithAttribute, assert_says, case, floats, longs, node, port,
    tensor,
};

fn load(name: &str) -> (Trainable, Tensor) {
    let folder = case("../training").join(name);
    let image =
        SafetensorsReader::open(folder.join("batch.safetensors")).unwrap().read("image").unwrap();
    (Trainable::load(folder.join("model.onnx"), |_, _| true).unwrap(), image)
}

fn forward(
    backend: &dyn Backend,
    model: &Trainable,
    weights: &mut Weights,
    input: &Tensor,
    seed: i64,
) -> Result<Tensor, samebits_onnx::Error> {
    weights.parameters = weights.parameters.iter().map(Tensor::tracked).collect();
    let inputs = [(&*model.inputs()[0].name, input.clone().into())];
    Ok(model.forward(backend, weights, &inputs, &TypedTensor::scalar(seed))?[0]
        .as_float()
        .unwrap()
        .clone())
}

/// The gradients, and then the new statistics.
fn learn(backend: &dyn Backend, model: &Trainable, image: &Tensor) -> Vec<Tensor> {
    let mut weights = model.weights().clone();
    let logits = forward(backend, model, &mut weights, image, 0).unwrap();
    let loss = backend.sum_all(&backend.mul(&logits, &logits).unwrap());
    [backend.gradients(&loss, &weights.parameters).unwrap(), weights.statistics].concat()
}

#[test]
fn gradients_and_running_means_are_pytorch_s_eagerly_and_compiled() {
    for name in ["unet", "vit", "reader"] {
        let (model, image) = load(name);
        let found = learn(&CpuBackend, &model, &image);
        let names = [model.parameter_names(), model.statistic_names()].concat();
        let expected =
            SafetensorsReader::open(case("../training").join(name).join("expected.safetensors"))
                .unwrap();
        for weight in expected.names() {
            let found = &found[names.iter().position(|known| known == weight).expect(weight)];
            let expected: Tensor = expected.read(weight).unwrap();
            let largest = expected.data().iter().fold(0.0, |largest: f32, x| x.abs().max(largest));
            assert_eq!(found.shape(), expected.shape());
            let mut pairs = found.data().iter().zip(expected.data());
            assert!(pairs.all(|(a, b)| (a - b).abs() <= 1e-5 * largest), "{name}: {weight}");
        }

        let recorder = Recorder::new();
        let recorded = learn(&recorder, &model, &recorder.input("image", image.shape()).unwrap());
        names
            .iter()
            .zip(&recorded)
            .for_each(|(name, result)| recorder.output(name, result).unwrap());
        let mut replayed: Vec<_> =
            found.iter().map(|like| Tensor::zeros(like.shape()).unwrap()).collect();
        let mut workspace = recorder.finish().compile(&CpuBackend).unwrap().workspace().unwrap();
        workspace
            .run(&[(&image).into()], &mut Vec::from_iter(replayed.iter_mut().map(Into::into)))
            .unwrap();
        assert!(found.iter().zip(&replayed).all(|(a, b)| a.same_bits(b)), "{name}");
    }
}

#[test]
fn a_saved_model_has_the_new_weights_and_keeps_all_else() {
    let (model, image) = load("unet");
    let original = std::fs::read(case("../training/unet/model.onnx")).unwrap();
    let same = model.to_bytes(model.weights()).unwrap();
    assert!(
        same.len().abs_diff(original.len()) < 100 && same.starts_with(&original[..12]),
        "the producer is kept"
    );

    let mut weights = model.weights().clone();
    weights.parameters.iter_mut().for_each(|weight| *weight = weight.scale(0.5));
    let logits = forward(&CpuBackend, &model, &mut weights, &image, 0).unwrap();
    let saved = model.to_bytes(&weights).unwrap();
    let reloaded = Trainable::from_bytes(saved.clone(), |_, _| true).unwrap();
    assert_eq!(
        (&reloaded.weights().parameters, &reloaded.weights().statistics),
        (&weights.parameters, &weights.statistics)
    );
    let session = Model::from_bytes(saved).unwrap().compile(&CpuBackend).unwrap();
    assert!(
        session.run(&[("image", image.into())]).unwrap()[0].as_float().unwrap().same_bits(&logits)
    );

    weights.parameters[0] = Tensor::scalar(0.0);
    assert_says(model.to_bytes(&weights).unwrap_err(), &[&model.parameter_names()[0], "found []"]);
    weights.parameters.pop();
    assert_says(model.to_bytes(&weights).unwrap_err(), &["parameters and statistics"]);
}

#[test]
fn weights_in_other_files_are_saved_with_the_model() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("b.bin"), 3_f32.to_le_bytes()).unwrap();
    let mut outside = floats("b", &[1], &[]);
    outside.data_location = 1;
    outside.external_data = vec![proto::Entry { key: "location".into(), value: "b.bin".into() }];
    let nodes = vec![node("Mul", &["x", "a"], "p"), node("Add", &["p", "b"], "y")];
    let path = build::model((FLOAT, &[1]), nodes, vec![floats("a", &[1], &[1.0]), outside])
        .save(folder.path());
    let model = Trainable::load(path, |name, _| name == "a").unwrap();
    let saved = model
        .to_bytes(&Weights { parameters: vec![tensor(&[1], &[2.0])], statistics: vec![] })
        .unwrap();
    let session = Model::from_bytes(saved).unwrap().compile(&CpuBackend).unwrap();
    assert_eq!(
        session.run(&[("x", tensor(&[1], &[5.0]).into())]).unwrap(),
        [tensor(&[1], &[13.0]).into()]
    );
}

fn trainable(
    nodes: Vec<proto::Node>,
    weights: &[(&str, &[i64])],
) -> Result<Trainable, samebits_onnx::Error> {
    let weights = weights
        .iter()
        .map(|(name, dims)| floats(name, dims, &vec![1.0; dims.iter().product::<i64>() as usize]));
    Trainable::from_bytes(
        build::model((FLOAT, &[4]), nodes, weights.collect()).encode_to_vec(),
        |_, _| true,
    )
}

#[test]
fn each_step_s_seed_gives_draws_of_its_own() {
    let nodes = vec![node("RandomUniformLike", &["w"], "noise"), node("Mul", &["noise", "w"], "y")];
    let model = trainable(nodes, &[("w", &[4])]).unwrap();
    let [a, b, again] = [1, 2, 1].map(|seed| {
        forward(&CpuBackend, &model, &mut model.weights().clone(), &tensor(&[4], &[0.0; 4]), seed)
            .unwrap()
    });
    assert!(a != b && a == again);
}

#[test]
fn so_does_each_turn_of_a_loop() {
    let input = vec![port("turn", INT64, None), port("go", 9, None)];
    let output = vec![port("go", 9, None), port("noise", FLOAT, None)];
    let draw = vec![node("RandomUniformLike", &["x"], "noise")];
    let body = proto::Graph { node: draw, input, output, ..Default::default() };
    let nodes = vec![
        node("Loop", &["turns", ""], "all").graph("body", body),
        node("Mul", &["all", "w"], "y"),
    ];
    let weights = vec![longs("turns", &[], &[2]), floats("w", &[1], &[1.0])];
    let file = build::model((FLOAT, &[4]), nodes, weights).encode_to_vec();
    let model = Trainable::from_bytes(file, |_, _| true).unwrap();
    for seed in [1_u64, 2] {
        let x = tensor(&[4], &[0.0; 4]);
        let found = forward(&CpuBackend, &model, &mut model.weights().clone(), &x, seed as i64);
        let name = samebits::ByteTensor::from_vec([5], b"noise".to_vec()).unwrap().digest();
        let own = u64::from_le_bytes(name.as_bytes()[..8].try_into().unwrap());
        let first = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(own);
        let expected = [1, 2].map(|turn| {
            CpuBackend.random_uniform(&[4], 0.0, 1.0, first.wrapping_add(turn)).unwrap().into_vec()
        });
        assert_eq!(found.unwrap().data(), expected.concat());
    }
}

#[test]
fn what_would_cut_a_gradient_is_not_offered_or_is_refused() {
    let resize = node("Resize", &["x", "", "w"], "y");
    assert_says(trainable(vec![resize], &[("w", &[1])]).unwrap_err(), &["no initializer"]);
    let scaled = || node("Mul", &["x", "w"], "p");
    let quantized = vec![
        scaled(),
        node("QuantizeLinear", &["p", "w"], "q"),
        node("DequantizeLinear", &["q", "w"], "y"),
    ];
    for (nodes, operator) in [
        (vec![scaled(), node("Resize", &["p", "", "w"], "y")], "Resize"),
        (quantized, "QuantizeLinear"),
    ] {
        let model = trainable(nodes, &[("w", &[1])]).unwrap();
        let outcome =
            forward(&CpuBackend, &model, &mut model.weights().clone(), &tensor(&[4], &[0.0; 4]), 0);
        assert_says(outcome.unwrap_err(), &[operator, "no gradient rule"]);
    }
}
