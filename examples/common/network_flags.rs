//! The flags that choose a ResNet, and its loading.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::console::note;
use super::hub::Hub;
use super::resnet::{Architecture, ResNet};
use super::weights::Weights;

/// Which ResNet to run.
#[derive(clap::Args)]
pub struct NetworkFlags {
    /// The network [default: the one in --weights, else resnet18]
    #[arg(long)]
    model: Option<Architecture>,
    /// A safetensors file with timm's tensor names, in place of the download
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
}

impl NetworkFlags {
    /// The network, and whether its weights are trained ones rather than seeded.
    pub fn load(&self, hub: &Hub) -> Result<(ResNet, bool)> {
        if let Some(path) = &self.weights {
            let network = Weights::read(path)
                .and_then(|weights| ResNet::load(&weights))
                .with_context(|| format!("cannot use the weights in {}", path.display()))?;
            let found = network.architecture();
            let asked = self.model.unwrap_or(found);
            ensure!(asked == found, "--model is {asked}, but {} holds a {found}", path.display());
            return Ok((network, true));
        }

        let architecture = self.model.unwrap_or(Architecture::Resnet18);
        let load = |bytes: Vec<u8>| ResNet::load(&Weights::parse(&bytes)?);
        match hub.fetch(&architecture.pretrained()).and_then(load) {
            Ok(network) => Ok((network, true)),
            Err(error) => {
                note(format_args!(
                    "{error:#}\nGoing on with seeded weights: the classes mean \
                 nothing. To use a local model, pass --weights FILE."
                ));
                Ok((ResNet::load(&architecture.seeded_weights(0)?)?, false))
            }
        }
    }
}
