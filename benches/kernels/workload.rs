//! What the server can time: a layer, a model or a training step.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use samebits::{CompileOptions, TensorOps};
use samebits_examples::weights::Weights;
use samebits_onnx::Model;
use samebits_testing::table::{self, Case, Random, Value};
use serde::Deserialize;

use crate::engine::Engine;
use crate::training::Training;

type Run = Box<dyn FnMut(&Engine) -> Result<Vec<Value>>>;
type Prepare = Box<dyn Fn(&Engine) -> Result<Run>>;

pub struct Workload {
    pub inputs: BTreeMap<String, Value>,
    /// Those of the first run.
    pub outputs: Vec<Value>,
    pub run: Run,
    prepare: Prepare,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelOptions {
    winograd: bool,
    /// Whether a GPU is sent the input anew for each run.
    from_host: bool,
}

impl Workload {
    fn new(engine: &Engine, inputs: BTreeMap<String, Value>, prepare: Prepare) -> Result<Self> {
        let mut run = prepare(engine)?;
        Ok(Self { inputs, outputs: run(engine)?, run, prepare })
    }

    pub fn layer(engine: &Engine, case: Case) -> Result<Self> {
        let inputs = case.inputs.clone();
        let run = move |engine: &Engine| Ok(table::run(engine.backend(), &case)?);
        Self::new(engine, inputs, Box::new(move |_| Ok(Box::new(run.clone()))))
    }

    pub fn model(
        engine: &Engine,
        model: Model,
        batch: usize,
        options: ModelOptions,
    ) -> Result<Self> {
        let image = Random::new(0).uniform(&[batch, 3, 224, 224], -2.0..2.0);
        let inputs = [("image".into(), image.clone().into())].into();
        let prepare = move |engine: &Engine| -> Result<Run> {
            let compiling = CompileOptions::new().winograd(options.winograd);
            let session = model.compile_with(engine.device(), &compiling)?;
            let image =
                if options.from_host { image.clone() } else { engine.device().upload(&image)? };
            let inputs = [("image", image.into())];
            Ok(Box::new(move |_| match &session.run(&inputs)?[..] {
                [samebits_onnx::Value::Float(logits)] => Ok(vec![logits.clone().into()]),
                _ => bail!("the model is not a classifier"),
            }))
        };
        Self::new(engine, inputs, Box::new(prepare))
    }

    pub fn training(engine: &Engine, path: &Path, batch: usize) -> Result<Self> {
        let weights = Weights::read(path)?;
        let mut random = Random::new(0);
        let images = random.uniform(&[batch, 224, 224, 3], -2.0..2.0);
        let labels = random.indices(&[batch], 1000);
        let inputs =
            [("images".into(), images.clone().into()), ("labels".into(), labels.clone().into())];
        let prepare = move |_: &Engine| -> Result<Run> {
            let mut training = Training::new(&weights)?;
            let images = images.clone();
            let labels = labels.clone();
            Ok(Box::new(move |engine| {
                let outputs = engine.network(|backend| training.step(backend, &images, &labels))?;
                Ok(outputs.map(Value::from).into())
            }))
        };
        Self::new(engine, inputs.into(), Box::new(prepare))
    }

    /// Fails unless the outputs have the bits that another backend gives: the CPU, for a GPU.
    pub fn check(&self, engine: &Engine) -> Result<()> {
        let threads = if engine.is_gpu() { std::thread::available_parallelism()?.get() } else { 1 };
        let cpu = &engine.with_threads(threads)?;
        let expected = (self.prepare)(cpu)?(cpu)?;
        let same = self.outputs.iter().map(Value::digest).eq(expected.iter().map(Value::digest));
        ensure!(same, "{engine} does not give the bits of {cpu}");
        Ok(())
    }
}
