//! Trains a small network to tell shapes apart, with the same bits on every backend.
//!
//! ```text
//! cargo run --release --example train [-- --backend cpu|threaded|threaded:N|gpu|auto]
//! ```

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use samebits::{AnyBackend, BackwardOps};
use samebits_examples::backends;
use samebits_examples::console::{exit_with, print};
use samebits_examples::files::Destination;
use samebits_examples::training::checkpoint;
use samebits_examples::training::settings::{SettingFlags, Settings};
use samebits_examples::training::shapes::SHAPES;
use samebits_examples::training::{HELD_OUT_PICTURES, Run, SCHEDULED_STEPS};

const STEPS_PER_REPORT: u32 = 100;

/// Trains a small network to tell shapes apart. Every backend ends with the same weights.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Arguments {
    /// Where the arithmetic runs: cpu, threaded, threaded:N, gpu (even one in software, which is
    /// very slow) or auto (a GPU at full speed if there is one, else threaded)
    #[arg(long, value_name = "NAME", default_value = "threaded")]
    backend: String,
    /// The same as --backend threaded:N [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// The step to stop at, counting those before a resume. The schedule does not depend on it
    #[arg(long, value_name = "N", default_value_t = SCHEDULED_STEPS)]
    steps: u32,
    #[command(flatten)]
    settings: SettingFlags,
    /// Write a checkpoint, a safetensors file, every 100 steps and at the end
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Go on from a checkpoint, with its seed, dropout and batch
    #[arg(long, value_name = "FILE")]
    resume: Option<PathBuf>,
}

fn main() -> ExitCode {
    exit_with(train(&Arguments::parse()))
}

fn train(arguments: &Arguments) -> Result<()> {
    let mut run = match &arguments.resume {
        Some(path) => checkpoint::resume(path, arguments.settings, arguments.steps)?,
        None => Run::new(arguments.settings.or_default())?,
    };
    let backend = open_backend(arguments)?;
    let destination = (arguments.save.as_deref())
        .map(|path| Destination::new(path, checkpoint::is_checkpoint))
        .transpose()?;

    let Settings { seed, dropout, batch } = run.settings();
    print(format_args!(
        "Training on {backend} from step {} to {}: seed {seed}, dropout {dropout}, batch {batch}",
        run.steps_done(),
        arguments.steps
    ))?;
    let shapes = SHAPES.map(|(name, _)| name).join(", ");
    print(format_args!("Accuracy is on {HELD_OUT_PICTURES} held-out pictures of: {shapes}"))?;

    let progress = ProgressBar::new(arguments.steps.into())
        .with_position(run.steps_done().into())
        .with_style(ProgressStyle::with_template("{wide_bar} step {pos}/{len} {msg} {eta}")?)
        .with_finish(ProgressFinish::AndClear);
    let start = Instant::now();
    loop {
        let loss = train_until_report(&mut run, &backend, arguments.steps, &progress)?;
        if let Some(destination) = &destination {
            destination.save(&checkpoint::encode(&run)?)?;
        }
        let percent = 100.0 * run.held_out_accuracy(&backend)?;
        let loss = loss.map_or("-".to_owned(), |loss| format!("{loss:.4}"));
        let step = run.steps_done();
        let seconds = start.elapsed().as_secs_f64();
        progress.suspend(|| {
            print(format!(
                "step {step:>4}  loss {loss:>6}  accuracy {percent:5.1}%  {seconds:.1} s"
            ))
        })?;
        if step == arguments.steps {
            break;
        }
    }
    progress.finish_and_clear();
    print(format_args!("digest weights {}", run.weights_digest()?))
}

fn open_backend(Arguments { backend, threads, .. }: &Arguments) -> Result<AnyBackend> {
    let Some(threads) = threads else {
        return backends::open(backend).context("--backend cannot be met");
    };
    ensure!(backend == "threaded", "--threads is only for --backend threaded, not {backend}");
    backends::open(&format!("threaded:{threads}")).context("--threads cannot be met")
}

/// Steps on to the next report or `last_step`, and returns the mean loss if there was a step.
fn train_until_report(
    run: &mut Run,
    backend: &dyn BackwardOps,
    last_step: u32,
    progress: &ProgressBar,
) -> Result<Option<f32>> {
    let done = run.steps_done();
    let steps = (STEPS_PER_REPORT - done % STEPS_PER_REPORT).min(last_step - done);
    let mut total = 0.0;
    for _ in 0..steps {
        let loss = run.step(backend)?;
        total += loss;
        progress.set_message(format!("loss {loss:.4}"));
        progress.inc(1);
    }
    Ok((steps > 0).then(|| total / steps as f32))
}
