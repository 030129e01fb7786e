//! Embeds a picture with a pretrained DINOv2, and shows that every backend gives the same bits.
//!
//! ```text
//! cargo run --release --example embed [-- PICTURE]
//! ```

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use samebits::CpuBackend;
use samebits_examples::backends::{self, Comparison};
use samebits_examples::console::{exit_with, print};
use samebits_examples::dinov2::{Dinov2, PRETRAINED, Sizes};
use samebits_examples::files::Destination;
use samebits_examples::hub::{ENVIRONMENT_HELP, Hub};
use samebits_examples::picture::open_or_draw;
use samebits_examples::preprocess::Preprocessing;
use samebits_examples::weights::Weights;

const SAVED_TENSOR: &str = "embedding";
const SHOWN_VALUES: usize = 8;

/// Embeds a picture with a pretrained DINOv2 on every backend, and fails if their bits differ.
#[derive(Parser)]
#[command(after_help = ENVIRONMENT_HELP)]
struct Arguments {
    /// A JPEG or PNG of up to 250 million pixels [default: a picture that this program draws]
    picture: Option<PathBuf>,
    /// A safetensors file with the tensor names of transformers [default: facebook/dinov2-small]
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Write the embedding to a safetensors file, as the tensor `embedding`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Insist on a GPU run, on a software adapter if there is no other (several minutes)
    #[arg(long)]
    gpu: bool,
}

fn main() -> ExitCode {
    exit_with(embed(&Arguments::parse()))
}

fn embed(arguments: &Arguments) -> Result<()> {
    let is_embedding = |file: &Weights| file.names().eq([SAVED_TENSOR]);
    let destination =
        arguments.save.as_deref().map(|path| Destination::new(path, is_embedding)).transpose()?;
    let (picture, caption) = open_or_draw(arguments.picture.as_deref())?;
    let input = Preprocessing::DINOV2.apply(&CpuBackend, picture.pixels()?)?;
    let network = load_network(arguments.weights.as_deref())?;

    let comparison = Comparison::run(&backends::all(arguments.gpu)?, |backend| {
        network.forward(backend, &input)
    })?;
    let values = comparison.output().try_data()?;
    ensure!(values.iter().all(|x| x.is_finite()), "the embedding is not finite; check the weights");

    let Sizes { width, layers, .. } = network.sizes();
    print(format_args!("DINOv2 with {layers} layers on {caption}"))?;
    let start: String = values.iter().take(SHOWN_VALUES).map(|x| format!("{x:.4} ")).collect();
    print(format_args!("  {start}... ({width} values)"))?;
    print(&comparison)?;
    comparison.ensure_same_bits()?;

    let mut file = Weights::default();
    file.insert(SAVED_TENSOR, comparison.output().clone());
    destination.map_or(Ok(()), |destination| destination.save(&file))
}

fn load_network(weights: Option<&Path>) -> Result<Dinov2> {
    match weights {
        Some(path) => Weights::read(path)
            .and_then(|weights| Dinov2::load(&weights))
            .with_context(|| format!("cannot use the weights in {}", path.display())),
        None => Hub::from_environment()
            .fetch(&PRETRAINED)
            .and_then(|bytes| Dinov2::load(&Weights::parse(&bytes)?))
            .map_err(|error| anyhow!("{error:#}\nTo use a local model, pass --weights FILE.")),
    }
}
