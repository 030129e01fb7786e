//! The `bench` command.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use samebits::{Profile, StepTime};
use serde_json::json;

use super::backends::{BackendArguments, note_fallbacks};
use super::console::{say, word};
use super::inputs::Inputs;
use super::model::ModelArguments;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    model: ModelArguments,
    #[command(flatten)]
    inputs: Inputs,
    /// How many runs to time, after one that is not.
    #[arg(long, default_value = "20")]
    runs: NonZeroUsize,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
    /// Time each step as well.
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    backend: BackendArguments,
}

fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

fn timed<T, E>(work: impl FnOnce() -> Result<T, E>) -> Result<(T, f64), E> {
    let start = Instant::now();
    Ok((work()?, ms(start.elapsed())))
}

fn rows(profile: &Profile) -> Vec<serde_json::Value> {
    let row = |row: &StepTime| {
        let StepTime { step, time, flops, bytes, .. } = row;
        json!({"node": step.label(), "operations": step.operations(), "shape": step.shape(), "ms": ms(*time), "flops": flops, "bytes": bytes})
    };
    profile.steps.iter().map(row).collect()
}

pub fn bench(arguments: &Arguments) -> Result<()> {
    let (model, load_ms) = timed(|| arguments.model.load())?;
    let inputs = arguments.inputs.read(&model, true)?;
    let shapes: Vec<_> = inputs.iter().map(|(name, value)| (*name, value.shape())).collect();
    let (backend, open_ms) = timed(|| arguments.backend.open())?;
    let (session, compile_ms) = timed(|| {
        let mut session = arguments.model.compile(&model, &backend)?;
        if inputs.iter().all(|(_, value)| value.as_sequence().is_none()) {
            session.prepare(&shapes)?;
        }
        anyhow::Ok(session)
    })?;
    let (outputs, first_ms) = timed(|| session.run(&inputs))?;
    note_fallbacks(&backend);
    let mut times = Vec::new();
    for _ in 0..arguments.runs.get() {
        times.push(timed(|| session.run(&inputs))?.1);
    }
    times.sort_by(f64::total_cmp);
    let runs = times.len();
    let median_ms = (times[(runs - 1) / 2] + times[runs / 2]) / 2.0;
    let min_ms = times[0];
    let max_ms = times[runs - 1];
    let profile = arguments.profile.then(|| session.profile(&inputs)).transpose()?;
    let mut digests = serde_json::Map::new();
    for (output, value) in model.outputs().iter().zip(&outputs) {
        let digest = value.try_digest()?.to_string();
        if !arguments.json {
            say(format_args!("digest {} {digest}", word(&output.name)))?;
        }
        digests.insert(output.name.clone(), digest.into());
    }

    if arguments.json {
        return Ok(say(json!({
            "backend": backend.to_string(), "runs": runs, "digests": digests,
            "median_ms": median_ms, "min_ms": min_ms, "max_ms": max_ms,
            "load_ms": load_ms, "open_ms": open_ms, "compile_ms": compile_ms, "first_ms": first_ms,
            "profile": profile.as_ref().map(rows),
        }))?);
    }
    profile.iter().try_for_each(say)?;
    say(format_args!(
        "load {load_ms:.0} ms, open {open_ms:.0} ms, compile {compile_ms:.0} ms, first run {first_ms:.3} ms"
    ))?;
    Ok(say(format_args!(
        "{runs} runs on {backend}: median {median_ms:.3} ms, from {min_ms:.3} to {max_ms:.3}"
    ))?)
}
