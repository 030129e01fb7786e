//! What the `train` and `finetune` programs share: their flags, their progress and their reports.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use samebits::AnyBackend;

use super::Run;
use super::settings::{SettingFlags, Settings};
use crate::backends;
use crate::console::print;
use crate::files::Destination;
use crate::weights::Weights;

/// Every flag but `--steps`, whose default differs.
#[derive(clap::Args)]
pub struct Flags {
    /// Where the arithmetic runs: cpu, threaded, threaded:N, gpu (even one in software, which is
    /// very slow) or auto (a GPU at full speed if there is one, else threaded)
    #[arg(long, value_name = "NAME", default_value = "threaded")]
    backend: String,
    /// The same as --backend threaded:N [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Those that decide the result.
    #[command(flatten)]
    pub settings: SettingFlags,
    /// Write a checkpoint, a safetensors file, at every report and at the end
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Go on from a checkpoint, with its seed, dropout and batch
    #[arg(long, value_name = "FILE")]
    pub resume: Option<PathBuf>,
}

impl Flags {
    /// The backend that they name.
    pub fn open_backend(&self) -> Result<AnyBackend> {
        let Self { backend, threads, .. } = self;
        let Some(threads) = threads else {
            return backends::open(backend).context("--backend cannot be met");
        };
        ensure!(backend == "threaded", "--threads is only for --backend threaded, not {backend}");
        backends::open(&format!("threaded:{threads}")).context("--threads cannot be met")
    }
}

/// A run on a backend.
pub trait Trainer {
    /// How often the loss and the accuracy are printed, and a checkpoint is written.
    const STEPS_PER_REPORT: u32;

    /// Whether a file is a checkpoint of this program, and so may be replaced.
    fn is_checkpoint(file: &Weights) -> bool;

    /// Learns from the next batch, and returns its loss.
    fn step(&mut self) -> Result<f32>;

    /// The run as it stands.
    fn run(&self) -> Result<Run>;

    /// The file that holds `run`.
    fn checkpoint(&self, run: &Run) -> Result<Weights>;

    /// The share of held-out pictures that `run` gets right.
    fn accuracy(&self, run: &Run) -> Result<f64>;

    /// Which pictures those are.
    fn held_out(&self) -> String;
}

/// Trains up to `last_step`, and ends with the digest of the weights.
pub fn train<T: Trainer>(
    mut trainer: T,
    backend: &AnyBackend,
    flags: &Flags,
    last_step: u32,
) -> Result<()> {
    let destination =
        flags.save.as_deref().map(|path| Destination::new(path, T::is_checkpoint)).transpose()?;
    let Run { settings: Settings { seed, dropout, batch }, steps_done: mut done, .. } =
        trainer.run()?;
    print(format_args!(
        "Training on {backend} from step {done} to {last_step}: seed {seed}, dropout {dropout}, batch {batch}"
    ))?;
    print(format_args!("Accuracy is on {}", trainer.held_out()))?;

    let progress = ProgressBar::new(last_step.into())
        .with_position(done.into())
        .with_style(ProgressStyle::with_template("{wide_bar} step {pos}/{len} {msg} {eta}")?)
        .with_finish(ProgressFinish::AndClear);
    let start = Instant::now();
    loop {
        let steps = (T::STEPS_PER_REPORT - done % T::STEPS_PER_REPORT).min(last_step - done);
        let mut total = 0.0;
        for _ in 0..steps {
            let loss = trainer.step()?;
            total += loss;
            progress.set_message(format!("loss {loss:.4}"));
            progress.inc(1);
        }
        done += steps;
        let run = trainer.run()?;
        if let Some(destination) = &destination {
            destination.save(&trainer.checkpoint(&run)?)?;
        }
        let percent = 100.0 * trainer.accuracy(&run)?;
        let loss = if steps > 0 { format!("{:.4}", total / steps as f32) } else { "-".into() };
        let seconds = start.elapsed().as_secs_f64();
        progress.suspend(|| {
            print(format!(
                "step {done:>4}  loss {loss:>6}  accuracy {percent:5.1}%  {seconds:.1} s"
            ))
        })?;
        if done == last_step {
            progress.finish_and_clear();
            return print(format_args!("digest weights {}", run.weights_digest()?));
        }
    }
}
