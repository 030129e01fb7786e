//! Trains a small network to tell shapes apart, with the same bits on every backend.
//!
//! ```text
//! cargo run --release --example train [-- --backend cpu|threaded|threaded:N|gpu|auto]
//! ```

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use samebits::AnyBackend;
use samebits_examples::console::exit_with;
use samebits_examples::training::program::{self, Flags, Trainer};
use samebits_examples::training::shapes::SHAPES;
use samebits_examples::training::{HELD_OUT_PICTURES, Run, SCHEDULED_STEPS, checkpoint};
use samebits_examples::weights::Weights;

/// Trains a small network to tell shapes apart. Every backend ends with the same weights.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Arguments {
    /// The step to stop at, counting those before a resume. The schedule does not depend on it
    #[arg(long, value_name = "N", default_value_t = SCHEDULED_STEPS)]
    steps: u32,
    #[command(flatten)]
    flags: Flags,
}

fn main() -> ExitCode {
    exit_with(train(&Arguments::parse()))
}

fn train(&Arguments { steps, ref flags }: &Arguments) -> Result<()> {
    let run = match &flags.resume {
        Some(path) => checkpoint::resume(path, flags.settings, steps)?,
        None => Run::new(flags.settings.or_default())?,
    };
    let backend = &flags.open_backend()?;
    program::train(Shapes { run, backend }, backend, flags, steps)
}

struct Shapes<'a> {
    run: Run,
    backend: &'a AnyBackend,
}

impl Trainer for Shapes<'_> {
    const STEPS_PER_REPORT: u32 = 100;

    fn is_checkpoint(file: &Weights) -> bool {
        checkpoint::is_checkpoint(file)
    }

    fn step(&mut self) -> Result<f32> {
        self.run.step(self.backend)
    }

    fn run(&self) -> Result<Run> {
        Ok(self.run.clone())
    }

    fn checkpoint(&self, run: &Run) -> Result<Weights> {
        checkpoint::encode(run)
    }

    fn accuracy(&self, run: &Run) -> Result<f64> {
        run.held_out_accuracy(self.backend)
    }

    fn held_out(&self) -> String {
        format!(
            "{HELD_OUT_PICTURES} held-out pictures of: {}",
            SHAPES.map(|(name, _)| name).join(", ")
        )
    }
}
