//! The `verify` command.

use anyhow::Result;
use clap::Args;

use super::console::{note, say, word};
use super::inputs::Inputs;
use super::model::ModelArguments;
use crate::verify::every_backend;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    model: ModelArguments,
    #[command(flatten)]
    inputs: Inputs,
    /// Leave out adapters that are emulated in software, which take minutes for a large model.
    #[arg(long)]
    skip_software_gpu: bool,
}

pub fn verify(arguments: &Arguments) -> Result<()> {
    let model = arguments.model.load()?;
    let inputs = arguments.inputs.read(&model, true)?;
    let skips = arguments.skip_software_gpu;
    let backends = every_backend(|name| {
        let advice =
            if skips { "is left out" } else { "is very slow; --skip-software-gpu leaves it out" };
        note(format_args!("note: the software adapter {name} {advice}"));
        !skips
    })?;
    model.verify(&inputs, &backends, &arguments.model.options(), |name, digests| {
        for (output, digest) in model.outputs().iter().zip(digests) {
            say(format_args!("digest {} {digest} {name}", word(&output.name)))?;
        }
        anyhow::Ok(())
    })?;
    Ok(say(format_args!("all {} backends agree", backends.len()))?)
}
