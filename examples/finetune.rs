//! Fine-tunes a pretrained ResNet-18 on a folder of pictures, with the same bits on every backend.
//!
//! ```text
//! cargo run --release --example finetune [-- FOLDER]
//! ```

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use samebits_examples::console::exit_with;
use samebits_examples::hub::{ENVIRONMENT_HELP, Hub};
use samebits_examples::resnet::Architecture;
use samebits_examples::training::finetune::{self, FineTuning, SCHEDULED_STEPS};
use samebits_examples::training::folder::Dataset;
use samebits_examples::training::program::{self, Flags};
use samebits_examples::weights::Weights;

/// Fine-tunes a pretrained ResNet-18. Every backend ends with the same weights.
#[derive(Parser)]
#[command(allow_negative_numbers = true, after_help = ENVIRONMENT_HELP)]
struct Arguments {
    /// A folder with a subfolder of JPEG or PNG files for each class [default: shapes that this
    /// program draws]
    folder: Option<PathBuf>,
    /// The step to stop at, counting those before a resume. The schedule does not depend on it
    #[arg(long, value_name = "N", default_value_t = SCHEDULED_STEPS)]
    steps: u32,
    /// A safetensors file with timm's tensor names, in place of the download
    #[arg(long, value_name = "FILE", conflicts_with = "resume")]
    weights: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

fn main() -> ExitCode {
    exit_with(finetune(&Arguments::parse()))
}

fn finetune(&Arguments { ref folder, steps, ref weights, ref flags }: &Arguments) -> Result<()> {
    flags.settings.or_default().check()?;
    let backend = &flags.open_backend()?;
    let dataset = &folder.as_deref().map_or_else(Dataset::drawn, Dataset::read)?;
    let start =
        |pretrained: Weights| finetune::start(flags.settings.or_default(), &pretrained, dataset);
    let run = match (&flags.resume, weights) {
        (Some(path), _) => finetune::resume(path, flags.settings, steps, dataset)?,
        (None, Some(path)) => Weights::read(path)
            .and_then(start)
            .with_context(|| format!("cannot use the weights in {}", path.display()))?,
        (None, None) => {
            let download = Hub::from_environment().fetch(&Architecture::Resnet18.pretrained());
            start(Weights::parse(
                &download.context("no pretrained model; --weights FILE takes a local one")?,
            )?)?
        }
    };
    program::train(FineTuning::new(backend, run, dataset)?, backend, flags, steps)
}
