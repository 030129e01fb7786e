//! Classifies a picture with a pretrained ResNet, and shows that every backend gives the same bits.
//!
//! ```text
//! cargo run --release --example classify [-- PICTURE]
//! ```

pub mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use samebits::CpuBackend;

use common::backends::{self, Comparison};
use common::console::{exit_with, note, print};
use common::hub::{ENVIRONMENT_HELP, Hub};
use common::imagenet;
use common::picture::Picture;
use common::preprocess::Preprocessing;
use common::resnet::{Architecture, ResNet};
use common::weights::Weights;

/// Classifies a picture with a pretrained ResNet on every backend, and fails if their bits differ.
#[derive(Parser)]
#[command(after_help = ENVIRONMENT_HELP)]
struct Arguments {
    /// A JPEG or PNG of up to 250 million pixels [default: a picture that this program draws]
    picture: Option<PathBuf>,
    /// The network [default: the one in --weights, else resnet18]
    #[arg(long)]
    model: Option<Architecture>,
    /// A safetensors file with timm's tensor names, in place of the download
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Insist on a GPU run, on a software adapter if there is no other (a minute or more)
    #[arg(long)]
    gpu: bool,
}

fn main() -> ExitCode {
    exit_with(classify(&Arguments::parse()))
}

fn classify(arguments: &Arguments) -> Result<()> {
    let (picture, caption) = Picture::open_or_draw(arguments.picture.as_deref())?;
    let input = Preprocessing::TIMM_RESNET.apply(&CpuBackend, picture.pixels()?)?;

    let hub = Hub::from_environment();
    let (network, is_trained) = choose_network(arguments, &hub)?;
    let names = if is_trained && network.classes() == imagenet::CLASSES {
        imagenet::class_names(&hub)
            .inspect_err(|error| note(format_args!("{error:#}\nGoing on without class names.")))
            .ok()
    } else {
        None
    };

    let comparison = Comparison::run(&backends::all(arguments.gpu)?, |backend| {
        network.forward(backend, &input)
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

/// The network, and whether its weights are trained ones rather than seeded.
fn choose_network(arguments: &Arguments, hub: &Hub) -> Result<(ResNet, bool)> {
    if let Some(path) = &arguments.weights {
        let network = Weights::read(path)
            .and_then(|weights| ResNet::load(&weights))
            .with_context(|| format!("cannot use the weights in {}", path.display()))?;
        let found = network.architecture();
        let asked = arguments.model.unwrap_or(found);
        ensure!(asked == found, "--model is {asked}, but {} holds a {found}", path.display());
        return Ok((network, true));
    }

    let architecture = arguments.model.unwrap_or(Architecture::Resnet18);
    let load = |bytes: &[u8]| ResNet::load(&Weights::parse(bytes)?);
    match hub.fetch(architecture.repository(), "model.safetensors", load) {
        Ok(network) => Ok((network, true)),
        Err(error) => {
            note(format_args!(
                "{error:#}\nComparing the backends on seeded weights instead: the classes mean \
                 nothing. To use a local model, pass --weights FILE."
            ));
            Ok((ResNet::load(&architecture.seeded_weights(0)?)?, false))
        }
    }
}
