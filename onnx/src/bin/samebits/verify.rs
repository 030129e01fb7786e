//! The `verify` command.

use anyhow::{Context, Result, bail};
use clap::Args;
use samebits::Digest;
use samebits_onnx::{Session, Value};

use crate::backends;
use crate::console::{say, word};
use crate::inputs::{Inputs, NamedInputs};
use crate::model::ModelArguments;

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

fn digests(session: Session, inputs: &NamedInputs) -> Result<Vec<Digest>> {
    Ok(session.run(inputs)?.iter().map(Value::try_digest).collect::<Result<_, _>>()?)
}

pub fn verify(arguments: &Arguments) -> Result<()> {
    let model = arguments.model.load()?;
    let inputs = arguments.inputs.read(&model, true)?;
    let backends = backends::all(!arguments.skip_software_gpu)?;
    let compile = |backend| anyhow::Ok(arguments.model.compile(&model, backend)?);
    let mut first = None;
    let mut faults = Vec::new();
    for (name, backend) in &backends {
        let found = compile(backend).and_then(|session| digests(session, &inputs));
        let found = found.with_context(|| format!("on {name}"))?;
        for (output, digest) in model.outputs().iter().zip(&found) {
            say(format_args!("digest {} {digest} {name}", word(&output.name)))?;
        }
        if *first.get_or_insert_with(|| found.clone()) != found {
            let [expected, found] = [&backends[0].1, backend]
                .map(|backend| anyhow::Ok(compile(backend)?.trace(&inputs)?));
            let place = match expected?.first_difference(&found?) {
                Some(step) => format!("first at {step}"),
                None => "although the steps agree when they run one by one".into(),
            };
            faults.push(format!("{name} differs from {}, {place}", backends[0].0));
        }
    }
    if !faults.is_empty() {
        bail!("{}", faults.join("; "));
    }
    Ok(say(format_args!("all {} backends agree", backends.len()))?)
}
