//! Classifies a picture with a pretrained ResNet, and shows that every backend gives the same bits.
//!
//! ```text
//! cargo run --release --example classify [-- PICTURE]
//! ```

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use samebits::CpuBackend;
use samebits_examples::backends::{self, Comparison};
use samebits_examples::console::{exit_with, note, print};
use samebits_examples::hub::{ENVIRONMENT_HELP, Hub};
use samebits_examples::imagenet;
use samebits_examples::network_flags::NetworkFlags;
use samebits_examples::picture::open_or_draw;
use samebits_examples::preprocess::Preprocessing;

/// Classifies a picture with a pretrained ResNet on every backend, and fails if their bits differ.
#[derive(Parser)]
#[command(after_help = ENVIRONMENT_HELP)]
struct Arguments {
    /// A JPEG or PNG of up to 250 million pixels [default: a picture that this program draws]
    picture: Option<PathBuf>,
    #[command(flatten)]
    network: NetworkFlags,
    /// Insist on a GPU run, on a software adapter if there is no other (a minute or more)
    #[arg(long)]
    gpu: bool,
}

fn main() -> ExitCode {
    exit_with(classify(&Arguments::parse()))
}

fn classify(arguments: &Arguments) -> Result<()> {
    let (picture, caption) = open_or_draw(arguments.picture.as_deref())?;
    let input = Preprocessing::TIMM_RESNET.apply(&CpuBackend, picture.pixels()?)?;

    let hub = Hub::from_environment();
    let (network, is_trained) = arguments.network.load(&hub)?;
    let names = if is_trained && network.classes() == imagenet::CLASSES {
        imagenet::class_names(&hub)
            .inspect_err(|error| note(format_args!("{error:#}\nGoing on without class names.")))
            .ok()
    } else {
        None
    };

    let comparison =
        Comparison::replay(&backends::all(arguments.gpu)?, &input, |backend, input| {
            network.forward(backend, input)
        })?;

    let weights = if is_trained { "" } else { " with seeded weights" };
    print(format_args!("{}{weights} on {caption}", network.architecture()))?;
    for (class, probability) in imagenet::top_classes(comparison.output(), 5)? {
        let name = names.as_ref().map_or(String::new(), |names| format!("  {}", names[class]));
        print(format_args!("  {probability:.3}  class {class:>3}{name}"))?;
    }
    print(&comparison)?;
    comparison.ensure_same_bits()
}
