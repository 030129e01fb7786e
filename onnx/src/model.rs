//! A loaded model.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use prost::bytes::Bytes;
use samebits::Backend;

use crate::error::{Error, Result};
use crate::file::{self, Metadata, ModelFolder};
use crate::graph::{self, Interface, Schedule, ValueId};
use crate::pass::Pass;
use crate::rewrites::integer::dequantizers;
use crate::signature::Signature;
use crate::value::Value;

/// An ONNX model whose operators are all supported. Clones and sessions share its weights.
#[derive(Clone)]
#[doc(alias = "ModelProto")]
pub struct Model {
    pub(crate) interface: Arc<Interface>,
    pub(crate) schedule: Arc<Schedule>,
    /// A model runs even if this is damaged.
    metadata: Arc<Result<Metadata>>,
}

impl Model {
    /// Reads a model, and any weight files that it names within its folder.
    #[doc(alias = "commit_from_file")]
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (model, source) = file::read_model(path)?;
        Self::import(model, source, &ModelFolder::of(path))
    }

    /// Decodes a model that holds its own weights.
    #[doc(alias("CreateSessionFromArray", "commit_from_memory"))]
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let source = Bytes::from(bytes.into());
        Self::import(file::decode_model(source.clone())?, source, &ModelFolder::default())
    }

    pub(crate) fn import(
        model: file::proto::Model,
        source: Bytes,
        folder: &ModelFolder,
    ) -> Result<Self> {
        let metadata = Metadata::decode(&source).into();
        drop(source);
        let (graph, interface) = graph::import(model, folder)?;
        let schedule = Schedule::of_model(graph.into(), &interface, &[], false);
        Ok(Self { interface: interface.into(), schedule: schedule.into(), metadata })
    }

    /// The same model, with each layer that it has in QDQ form summed in integers, and with bytes between those
    /// layers. That is several times quicker. It rounds otherwise than the floats that the file spells out, so it
    /// has other digests, which are again the same on every backend.
    #[must_use]
    #[doc(alias("int8", "QDQ"))]
    pub fn in_integers(&self) -> Self {
        let schedule = Schedule::of_model(self.schedule.graph.clone(), &self.interface, &[], true);
        Self { schedule: schedule.into(), ..self.clone() }
    }

    /// The schedule of a run that replaces these weights.
    pub(crate) fn schedule_overriding(&self, weights: &[ValueId]) -> Arc<Schedule> {
        if weights.is_empty() {
            return self.schedule.clone();
        }
        let Schedule { graph, in_integers, .. } = &*self.schedule;
        Schedule::of_model(graph.clone(), &self.interface, weights, *in_integers).into()
    }

    /// How many of its convolutions and matmuls read both operands from a `DequantizeLinear`. Those are
    /// what [`in_integers`](Self::in_integers) is for.
    pub fn qdq_layers(&self) -> usize {
        let graph = &*self.schedule.graph;
        graph.nodes.iter().filter_map(|node| dequantizers(graph, node)).count()
    }

    /// What its file says of it, or why that could not be read.
    #[doc(alias = "get_modelmeta")]
    pub fn metadata(&self) -> Result<&Metadata, &Error> {
        (*self.metadata).as_ref()
    }

    /// What [`Session::run`](crate::Session::run) must be given, but for those that are optional.
    #[doc(alias = "get_inputs")]
    pub fn inputs(&self) -> &[Signature] {
        &self.interface.inputs
    }

    /// The inputs that have a weight of their name. A run uses the weight unless it is given one.
    #[doc(alias = "get_overridable_initializers")]
    pub fn overridable_inputs(&self) -> &[Signature] {
        &self.interface.overridable
    }

    /// What [`Session::run`](crate::Session::run) returns, in order.
    #[doc(alias = "get_outputs")]
    pub fn outputs(&self) -> &[Signature] {
        &self.interface.outputs
    }

    /// Runs it node by node on `backend`, with the bits of a session. On a
    /// [`Recorder`](samebits::Recorder) that makes it part of the caller's own pipeline, if none of its
    /// shapes or branches depends on data. An output is held as wide as it is declared.
    ///
    /// ```no_run
    /// use samebits_onnx::Model;
    /// use samebits_onnx::samebits::*;
    ///
    /// let recorder = Recorder::new();
    /// let image: Tensor = recorder.input("image", [1, 3, 224, 224])?;
    /// let outputs = Model::load("resnet50.onnx")?.forward(&recorder, &[("image", image.into())])?;
    /// recorder.output("best", &recorder.argmax(outputs[0].as_float().unwrap(), 1)?)?;
    /// let mut workspace = recorder.finish().compile(&CpuBackend)?.workspace()?;
    ///
    /// let (image, mut best) = (vec![0.0_f32; 3 * 224 * 224], [0_i32]);
    /// workspace.run(&[image[..].into()], &mut [(&mut best[..]).into()])?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn forward(&self, backend: &dyn Backend, inputs: &[(&str, Value)]) -> Result<Vec<Value>> {
        let pass = Pass::on(backend);
        let outputs = pass.graph(&self.schedule, pass.admit(self.inputs(), inputs)?)?;
        Ok(outputs.iter().map(Value::as_declared).collect())
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish_non_exhaustive()
    }
}
