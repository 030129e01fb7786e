//! `cargo bench -- pipelines`: what compiling gains, and what it costs.

use std::hint::black_box;

use anyhow::{Result, ensure};
use samebits::{Backend, ConvOptions, Graph, Recorder, Tensor, TensorOps};
use samebits_examples::resnet::{Architecture, ResNet};
use samebits_testing::table::Random;

use crate::ceilings::{COPY_TRAFFIC, large_copy};
use crate::engine::Engine;
use crate::timing::{self, Call, Paired};

trait Network: Fn(&dyn Backend, &[Tensor]) -> Result<Tensor> {}
impl<F: Fn(&dyn Backend, &[Tensor]) -> Result<Tensor>> Network for F {}

fn record(inputs: &[Tensor], network: &impl Network) -> Result<Graph> {
    let recorder = Recorder::new();
    let stand_ins = inputs
        .iter()
        .enumerate()
        .map(|(index, input)| recorder.input(&index.to_string(), input.shape()));
    recorder.output("output", &network(&recorder, &stand_ins.collect::<Result<Vec<_>, _>>()?)?)?;
    Ok(recorder.finish())
}

/// A replay, once it has been seen to give the eager bits.
fn replay<'a, N: Network>(
    engine: &Engine,
    inputs: &'a [Tensor],
    network: N,
) -> Result<impl Call + use<'a, N>> {
    let mut workspace = record(inputs, &network)?.compile(engine.backend())?.workspace()?;
    let expected = network(engine.backend(), inputs)?;
    let inputs = inputs.iter().map(Into::into).collect::<Vec<_>>();
    let mut output = Tensor::zeros(expected.shape())?;
    workspace.run(&inputs, &mut [(&mut output).into()])?;
    ensure!(output.same_bits(&expected), "replay does not give the eager bits");
    Ok(move || Ok(workspace.run(&inputs, &mut [(&mut output).into()])?))
}

fn row(work: &str, other: &str, Paired { first, second, ratio }: Paired) {
    println!("| {work} | {other} | {:.2} | {:.2} | {ratio:.2} |", first * 1e3, second * 1e3);
}

pub fn report(engine: &Engine, batch: usize) -> Result<()> {
    println!("## {engine}\n\n| Work | Against | ms | ms | Ratio |\n|---|---|--:|--:|--:|");
    resnet(engine, batch)?;
    chain(engine)?;
    compiling(engine)
}

fn resnet(engine: &Engine, batch: usize) -> Result<()> {
    let network = &ResNet::load(&Architecture::Resnet50.seeded_weights(0)?)?;
    let input = &[Random::new(0).tensor(&[batch, 224, 224, 3])];
    let plain = |backend: &dyn Backend, x: &[Tensor]| network.forward(backend, &x[0]);
    let fused = |backend: &dyn Backend, x: &[Tensor]| network.forward_fused(backend, &x[0]);
    let eager =
        |network: &dyn Network| Ok(network(engine.backend(), input)?.try_data().map(drop)?);
    let work = "ResNet-50 in plain layers, replayed";
    let mut ours = replay(engine, input, plain)?;
    row(work, "Hand-fused, replayed", timing::paired(&mut ours, replay(engine, input, fused)?)?);
    row(work, "Hand-fused, eager", timing::paired(&mut ours, || eager(&fused))?);
    row(work, "Plain, eager", timing::paired(&mut ours, || eager(&plain))?);
    Ok(())
}

fn chain(engine: &Engine) -> Result<()> {
    let random = &mut Random::new(0);
    let inputs = &[(); 2].map(|()| random.tensor(&[4096, 4096]));
    let columns = random.tensor(&[4096]);
    let [low, high, offset] = &[-0.5, 0.5, 0.25].map(Tensor::scalar);
    let eight = |backend: &dyn Backend, x: &[Tensor]| {
        let y = backend.clamp(&backend.mul_scalar(&backend.add(&x[0], &x[1])?, 0.7), low, high)?;
        let y = backend.add(&backend.mul(&backend.add(&y, &columns)?, &x[1])?, offset)?;
        Ok(backend.mul(&backend.clamp(&y, low, high)?, &x[0])?)
    };
    let mut add = replay(engine, inputs, |backend: &dyn Backend, x: &[Tensor]| {
        Ok(backend.add(&x[0], &x[1])?)
    })?;
    row(
        "Eight adds, multiplies and clamps on 64 MB",
        "One replayed add",
        timing::paired(replay(engine, inputs, eight)?, &mut add)?,
    );
    let against_copy = timing::paired(add, large_copy(engine.threads()))?;
    let share = (3 * 4 * inputs[0].len()) as f64 / COPY_TRAFFIC / against_copy.ratio;
    row(
        &format!("That add: {:.0}% of the copy rate", 100.0 * share),
        "A copy of 64 MB",
        against_copy,
    );
    Ok(())
}

/// Blocks of five operations, whose results are all kept to the end, as a backward pass keeps them.
fn compiling(engine: &Engine) -> Result<()> {
    let input = &[Tensor::ones([1, 8, 8, 16])?];
    let compile = |operations: usize| -> Result<_> {
        let kernels: Vec<_> = (0..operations / 5)
            .map(|seed| Random::new(seed as u64).tensor(&[1, 1, 16, 16]))
            .collect();
        let network = move |backend: &dyn Backend, x: &[Tensor]| {
            let mut kept = x.to_vec();
            for kernel in &kernels {
                let y = backend.conv(&kept[kept.len() - 1], kernel, None, &ConvOptions::new())?;
                kept.push(backend.mul_scalar(&backend.sigmoid(&backend.relu(&y)), 0.5));
            }
            Ok(kept.iter().rev().try_fold(x[0].clone(), |sum, y| backend.add(&sum, y))?)
        };
        Ok(move || {
            black_box(record(input, &network)?.compile(engine.backend())?);
            Ok(())
        })
    };
    for many in [10_000, 100_000] {
        let work = format!("Recording and compiling {many} operations");
        let few = many / 10;
        row(&work, &few.to_string(), timing::paired(compile(many)?, compile(few)?)?);
    }
    Ok(())
}
