//! Our side of `onnx/scripts/training.py`: the gradients of an ONNX model, and its compiled training step.
//!
//! ```text
//! train_step MODEL BATCH BACKEND gradients OUTPUT
//! train_step MODEL BATCH BACKEND sgd|adamw STEPS
//! ```
//!
//! BATCH is a safetensors file of `image`, and of `labels` for cross-entropy or `masks` for a Dice loss.
//! Its metadata lists the initializers to train, as JSON under `parameters`.

use std::error::Error;
use std::time::Instant;

use samebits_onnx::samebits::*;
use samebits_onnx::{Trainable, Weights};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const LEARNING_RATE: f64 = 1e-4;

enum Target {
    Labels(IndexTensor),
    Masks(Tensor),
}

/// `1 - (2 Σ p t + 1) / (Σ p + Σ t + 1)`, where `p` is the sigmoid of the logits.
fn dice(backend: &dyn Backend, logits: &Tensor, masks: &Tensor) -> Result<Tensor> {
    let one = &Tensor::scalar(1.0);
    let chances = backend.sigmoid(logits);
    let shared = backend.mul_scalar(&backend.sum_all(&backend.mul(&chances, masks)?), 2.0);
    let both = backend.add(&backend.sum_all(&chances), &backend.sum_all(masks))?;
    Ok(backend.sub(one, &backend.div(&backend.add(&shared, one)?, &backend.add(&both, one)?)?)?)
}

/// The loss, and its gradient for each parameter.
fn learn(
    backend: &dyn Backend,
    model: &Trainable,
    weights: &mut Weights,
    image: Tensor,
    target: &Target,
) -> Result<(Tensor, Vec<Tensor>)> {
    weights.parameters = weights.parameters.iter().map(Tensor::tracked).collect();
    let outputs =
        model.forward(backend, weights, &[("image", image.into())], &TypedTensor::scalar(0))?;
    let logits = outputs[0].as_float().ok_or("the first output is not of floats")?;
    let loss = match target {
        Target::Labels(labels) => {
            backend.cross_entropy(logits, labels, &CrossEntropyOptions::new())?
        }
        Target::Masks(masks) => dice(backend, logits, masks)?,
    };
    let gradients = backend.gradients(&loss, &weights.parameters)?;
    Ok((loss, gradients))
}

fn record(
    backend: &AnyBackend,
    model: &Trainable,
    image: &Tensor,
    target: &Target,
    is_adamw: bool,
) -> Result<Graph> {
    let recorder = Recorder::tuned_for(backend);
    let image = recorder.input("image", image.shape())?;
    let step = recorder.input("step", [])?;
    let rate = recorder.input("rate", [])?;
    let states = |kind: &str, initial: &[Tensor]| -> Result<Vec<Tensor>> {
        let state = |(index, initial)| Ok(recorder.state(&format!("{kind} {index}"), initial)?);
        initial.iter().enumerate().map(state).collect()
    };
    let Weights { parameters, statistics } = model.weights();
    let zeros: Vec<_> =
        parameters.iter().map(|like| Ok(Tensor::zeros(like.shape())?)).collect::<Result<_>>()?;
    let mut weights = Weights {
        parameters: states("parameter", parameters)?,
        statistics: states("statistic", statistics)?,
    };
    let mut first = states("first", &zeros)?;
    let mut second = states("second", if is_adamw { &zeros } else { &[] })?;
    let (loss, gradients) = learn(&recorder, model, &mut weights, image, target)?;
    let Weights { mut parameters, statistics } = weights;
    match is_adamw {
        true => recorder.update_adamw(
            &mut parameters,
            &gradients,
            [&mut first, &mut second],
            &step,
            &rate,
            &AdamWOptions::default(),
        )?,
        false => recorder.update_sgd(
            &mut parameters,
            &gradients,
            &mut first,
            &rate,
            &SgdOptions::default().momentum(0.9),
        )?,
    }
    for (kind, values) in
        [("parameter", parameters), ("statistic", statistics), ("first", first), ("second", second)]
    {
        values
            .iter()
            .enumerate()
            .try_for_each(|(index, next)| recorder.update(&format!("{kind} {index}"), next))?;
    }
    recorder.output("loss", &loss)?;
    Ok(recorder.finish())
}

/// Prints each step's time and loss, the memory, and a digest of the weights, as JSON.
fn time(backend: &AnyBackend, graph: Graph, image: &Tensor, steps: i32) -> Result<()> {
    let pipeline = graph.compile(backend)?;
    let image = &backend.upload(image)?;
    let rate = &TypedTensor::scalar(LEARNING_RATE);
    if std::env::var_os("SAMEBITS_PROFILE").is_some() {
        eprintln!(
            "{}",
            pipeline.profile(&[image.into(), (&IndexTensor::scalar(1)).into(), rate.into()])?
        );
    }
    let mut workspace = pipeline.workspace()?;
    let mut loss = Tensor::scalar(0.0);
    let mut times = Vec::new();
    let mut losses = Vec::new();
    for step in 1..=steps {
        let start = Instant::now();
        workspace.run(
            &[image.into(), (&IndexTensor::scalar(step)).into(), rate.into()],
            &mut [(&mut loss).into()],
        )?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
        losses.push(loss.data()[0]);
    }
    let mut digests = Vec::new();
    for port in pipeline.state() {
        digests.extend(workspace.state::<f32>(port.name())?.try_digest()?.as_bytes());
    }
    let digest = ByteTensor::from_vec([digests.len()], digests)?.digest().to_string();
    println!(
        "{}",
        serde_json::json!({ "ms": times, "losses": losses, "bytes": workspace.bytes(), "digest": digest })
    );
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [model, batch, backend, job, last] = &arguments[..] else {
        return Err(
            "expected MODEL BATCH BACKEND, and gradients OUTPUT, sgd STEPS or adamw STEPS".into()
        );
    };
    let batch = SafetensorsReader::open(batch)?;
    let names: Vec<String> = serde_json::from_str(
        batch.metadata().get("parameters").ok_or("no parameters are listed")?,
    )?;
    let model = Trainable::load(model, |name, _| names.iter().any(|listed| listed == name))?;
    let backend: AnyBackend = backend.parse()?;
    let image = batch.read("image")?;
    let target = match batch.names().any(|name| name == "labels") {
        true => Target::Labels(batch.read("labels")?),
        false => Target::Masks(batch.read("masks")?),
    };
    if job != "gradients" {
        let graph = record(&backend, &model, &image, &target, job == "adamw")?;
        drop(model);
        return time(&backend, graph, &image, last.parse()?);
    }
    let (_, gradients) = learn(&backend, &model, &mut model.weights().clone(), image, &target)?;
    let mut file = SafetensorsWriter::new();
    model
        .parameter_names()
        .iter()
        .zip(&gradients)
        .try_for_each(|(name, gradient)| file.add(name, gradient))?;
    Ok(file.save(last)?)
}
