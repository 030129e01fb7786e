//! Lets another process take turns with us. A request is a JSON array on one line, and its reply
//! is one line too: `{"ok": RESULT}` or `{"error": MESSAGE}`.
//!
//! | Request | Effect | Result |
//! |---|---|---|
//! | `["layers"]` | | The names of the layers |
//! | `["layer", NAME]` | Selects a layer | Its `op` and `options` |
//! | `["resnet", PATH]` | Selects the ResNet in a safetensors file | |
//! | `["save", PATH]` | Writes the selection's `in/ARGUMENT` and `out/INDEX` as safetensors | |
//! | `["time", CALLS]` | Runs the selection, after one untimed call | Seconds per call |

use std::collections::BTreeMap;
use std::hint::black_box;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use samebits::SafetensorsWriter;
use serde_json::{Value as Json, json};

use crate::engine::Engine;
use crate::layers::Layer;
use crate::resnet::ResNet;
use crate::table::{self, Case, Random, Value};
use crate::timing;
use crate::weights::Weights;

enum Selection {
    Layer(Case),
    ResNet(Box<ResNet>, Value),
}

impl Selection {
    fn inputs(&self) -> BTreeMap<String, Value> {
        match self {
            Self::Layer(case) => case.inputs.clone(),
            Self::ResNet(_, input) => [("input".into(), input.clone())].into(),
        }
    }

    fn run(&self, engine: &Engine) -> Result<Vec<Value>> {
        Ok(match self {
            Self::Layer(case) => table::run(engine.backend(), case)?,
            Self::ResNet(model, input) => {
                vec![engine.network(|backend| model.forward_fused(backend, input.float()))?.into()]
            }
        })
    }
}

struct Server<'a> {
    engine: &'a Engine,
    layers: &'a [Layer],
    batch: usize,
    selection: Option<Selection>,
}

pub fn serve(engine: &Engine, layers: &[Layer], batch: usize) -> Result<()> {
    let mut server = Server { engine, layers, batch, selection: None };
    for line in io::stdin().lines() {
        let reply = match server.answer(&line?) {
            Ok(result) => json!({ "ok": result }),
            Err(error) => json!({ "error": format!("{error:#}") }),
        };
        writeln!(io::stdout(), "{reply}")?;
    }
    Ok(())
}

impl Server<'_> {
    fn answer(&mut self, line: &str) -> Result<Json> {
        let request: Json = serde_json::from_str(line).context("a request is a JSON array")?;
        match (request[0].as_str(), &request[1]) {
            (Some("layers"), _) => Ok(self.layers.iter().map(Layer::name).collect()),
            (Some("layer"), Json::String(name)) => {
                let layer = self.layers.iter().find(|layer| layer.name() == name);
                let case = layer.with_context(|| format!("no layer is named {name}"))?.case()?;
                let description = json!({ "op": case.op, "options": case.options });
                self.selection = Some(Selection::Layer(case));
                Ok(description)
            }
            (Some("resnet"), Json::String(path)) => {
                let model = ResNet::load(&Weights::read(Path::new(path))?)?;
                let input = Random::new(0).uniform(&[self.batch, 224, 224, 3], -2.0..2.0);
                self.selection = Some(Selection::ResNet(Box::new(model), input.into()));
                Ok(Json::Null)
            }
            (Some("save"), Json::String(path)) => self.save(Path::new(path)).map(|()| Json::Null),
            (Some("time"), Json::Number(calls)) => {
                let calls =
                    calls.as_u64().filter(|&calls| calls > 0).context("calls is 1 or more")?;
                let selection = self.selection()?;
                let mut call = || {
                    selection
                        .run(self.engine)
                        .map(black_box)
                        .and_then(|_| self.engine.synchronize())
                };
                Ok(timing::turn(&mut call, calls.try_into()?)?.into())
            }
            _ => bail!("unknown request {request}"),
        }
    }

    fn selection(&self) -> Result<&Selection> {
        self.selection.as_ref().context("no layer or model is selected")
    }

    fn save(&self, path: &Path) -> Result<()> {
        let selection = self.selection()?;
        let (inputs, outputs) = (selection.inputs(), selection.run(self.engine)?);
        let on_cpu = selection.run(&self.engine.with_threads(1)?)?;
        let same = outputs.iter().map(Value::digest).eq(on_cpu.iter().map(Value::digest));
        ensure!(same, "{} does not give the bits of one CPU thread", self.engine);
        let named_inputs = inputs.iter().map(|(name, value)| (format!("in/{name}"), value));
        let named_outputs =
            outputs.iter().enumerate().map(|(i, value)| (format!("out/{i}"), value));
        let mut file = SafetensorsWriter::new();
        for (name, value) in named_inputs.chain(named_outputs) {
            match value {
                Value::Float(tensor) => file.add(&name, tensor),
                Value::Index(tensor) => file.add(&name, tensor),
                Value::Byte(tensor) => file.add(&name, tensor),
                Value::Mask(tensor) => file.add(&name, tensor),
                Value::F16(tensor) => file.add(&name, tensor),
                Value::Bf16(tensor) => file.add(&name, tensor),
            }?;
        }
        Ok(file.save(path)?)
    }
}
