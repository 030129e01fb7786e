//! The `verify` command.

use anyhow::Result;
use clap::Args;
use samebits::Subnormals;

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
    /// Do not look for subnormals, which keeps every node's result in memory.
    #[arg(long)]
    skip_subnormals: bool,
}

fn report_subnormals(nodes: &[(String, Subnormals)]) {
    if nodes.is_empty() {
        note("subnormals: none on these inputs");
    }
    for (kind, what) in
        [(Subnormals::Met, "met"), (Subnormals::Possible, "possible in a partial sum")]
    {
        let mut names = nodes.iter().filter(|(_, seen)| *seen == kind).map(|(name, _)| name);
        if let Some(first) = names.next() {
            note(format_args!(
                "subnormals: {what} at {} node(s), first at {first}; a GPU in native mode may differ there",
                names.count() + 1
            ));
        }
    }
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
    if !arguments.skip_subnormals {
        report_subnormals(&model.subnormals(&inputs)?);
    }
    model.verify(&inputs, &backends, &arguments.model.options(), |name, digests| {
        for (output, digest) in model.outputs().iter().zip(digests) {
            say(format_args!("digest {} {digest} {name}", word(&output.name)))?;
        }
        anyhow::Ok(())
    })?;
    Ok(say(format_args!("all {} backends agree", backends.len()))?)
}
