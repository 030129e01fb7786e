//! Lets another process take turns with us. A request is a JSON array on one line, and its reply
//! is one line too: `{"ok": RESULT}` or `{"error": MESSAGE}`.
//!
//! | Request | Effect | Result |
//! |---|---|---|
//! | `["engine"]` | | The backend, in words |
//! | `["layers"]` | | The names of the layers |
//! | `["layer", NAME]` | Selects a layer | Its `op`, `options`, `flops` and `bytes` |
//! | `["model", PATH, OPTIONS]` | Selects an ONNX classifier | Seconds to open the backend, compile and run once |
//! | `["training", PATH]` | Selects a training step of the ResNet-18 in a safetensors file | |
//! | `["check"]` | Fails unless the selection has the CPU's bits | |
//! | `["save", PATH]` | Checks, and writes the selection's `in/ARGUMENT` and `out/INDEX` as safetensors | |
//! | `["time", CALLS]` | Runs the selection, after one untimed call, and waits for each | Seconds per call |
//! | `["queue", CALLS]` | The same, and waits only for the last | Seconds per call |
//! | `["peak"]` | Runs a loop of multiply-adds | Its FLOP/s |

use std::hint::black_box;
use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use samebits::SafetensorsWriter;
use samebits_onnx::Model;
use samebits_testing::table::Value;
use serde_json::{Value as Json, from_value, json};

use crate::engine::Engine;
use crate::layers::{Layer, Work};
use crate::workload::Workload;
use crate::{ceilings, timing};

struct Server<'a> {
    engine: &'a Engine,
    layers: &'a [Layer],
    batch: usize,
    workload: Option<Workload>,
}

pub fn serve(engine: &Engine, layers: &[Layer], batch: usize) -> Result<()> {
    let mut server = Server { engine, layers, batch, workload: None };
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
        let engine = self.engine;
        match (request[0].as_str(), &request[1]) {
            (Some("engine"), _) => Ok(engine.to_string().into()),
            (Some("layers"), _) => Ok(self.layers.iter().map(Layer::name).collect()),
            (Some("layer"), Json::String(name)) => {
                let layer = self.layers.iter().find(|layer| layer.name() == name);
                let case = layer.with_context(|| format!("no layer is named {name}"))?.case()?;
                let workload = self.workload.insert(Workload::layer(engine, case.clone())?);
                let Work { flops, bytes } = Work::of(&case, &workload.outputs);
                Ok(
                    json!({ "op": case.op, "options": case.options, "flops": flops, "bytes": bytes }),
                )
            }
            (Some("model"), Json::String(path)) => {
                let model = Model::load(path)?;
                let options = from_value(request[2].clone())?;
                let start = Instant::now();
                self.workload = Some(Workload::model(engine, model, self.batch, options)?);
                Ok((engine.opening_time + start.elapsed()).as_secs_f64().into())
            }
            (Some("training"), Json::String(path)) => {
                self.workload = Some(Workload::training(engine, Path::new(path), self.batch)?);
                Ok(Json::Null)
            }
            (Some("check"), _) => self.workload()?.check(engine).map(|()| Json::Null),
            (Some("save"), Json::String(path)) => self.save(Path::new(path)).map(|()| Json::Null),
            (Some(way @ ("time" | "queue")), Json::Number(calls)) => {
                let calls =
                    calls.as_u64().filter(|&calls| calls > 0).context("calls is 1 or more")?;
                let (waits, each) = if way == "time" { (calls, 1) } else { (1, calls) };
                let run = &mut self.workload()?.run;
                let mut call = || {
                    (0..each).try_for_each(|_| run(engine).map(black_box).map(drop))?;
                    engine.synchronize()
                };
                Ok((timing::turn(&mut call, waits.try_into()?)? / each as f64).into())
            }
            (Some("peak"), _) => Ok(ceilings::flops_in_one_turn(engine)?.into()),
            _ => bail!("unknown request {request}"),
        }
    }

    fn workload(&mut self) -> Result<&mut Workload> {
        self.workload.as_mut().context("nothing is selected")
    }

    fn save(&mut self, path: &Path) -> Result<()> {
        let engine = self.engine;
        let workload @ Workload { inputs, outputs, .. } = &*self.workload()?;
        workload.check(engine)?;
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
                Value::F64(tensor) => file.add(&name, tensor),
                Value::I64(tensor) => file.add(&name, tensor),
                Value::C64(tensor) => file.add(&name, tensor),
                Value::C128(tensor) => file.add(&name, tensor),
            }?;
        }
        Ok(file.save(path)?)
    }
}
