//! Post-training quantization: from a float model and sample inputs to a file in QDQ form.
//!
//! Data gets unsigned bytes that span all that the samples gave. Weights get signed ones, with a scale for each
//! output. Every number comes from the kernels, so the file has the same bytes on every machine.

mod placement;
mod scales;
mod survey;
mod writing;

use std::cell::RefCell;
use std::path::Path;

use prost::bytes::Bytes;
use samebits::Backend;

use self::survey::Survey;
use crate::error::{Result, require};
use crate::file::{self, ModelFolder, proto};
use crate::graph::Node;
use crate::model::Model;
use crate::pass::Pass;
use crate::scope::Scope;
use crate::value::Value;

/// The first opset with `QuantizeLinear`, and the first in which it takes a scale for each channel.
const FIRST_OPSET: i64 = 10;
const PER_CHANNEL_OPSET: i64 = 13;

pub struct Calibration {
    /// The file, with all its weights inside.
    source: Bytes,
    graph: proto::Graph,
    opset: i64,
    /// The model, with each node named by its place in `graph`.
    numbered: Model,
    survey: RefCell<Survey>,
}

/// A file in QDQ form.
pub struct Quantized {
    pub file: Vec<u8>,
    pub layers: usize,
}

impl Calibration {
    pub fn of(path: &Path) -> Result<Self> {
        let (_, source) = file::read_model(path)?;
        let source = Bytes::from(file::with_weights(source, &ModelFolder::of(path), &[].into())?);
        let mut numbered = file::decode_model(source.clone())?;
        let standard =
            numbered.opset_import.iter().filter(|opset| matches!(&*opset.domain, "" | "ai.onnx"));
        let opset = standard.map(|opset| opset.version).max().unwrap_or(0);
        require!(
            opset >= FIRST_OPSET,
            "the model has opset {opset}, and QDQ needs {FIRST_OPSET}: export it again, or use onnx.version_converter"
        );
        for (number, node) in
            numbered.graph.iter_mut().flat_map(|graph| &mut graph.node).enumerate()
        {
            let is_quantized =
                node.op_type.contains("uantize") || node.op_type.starts_with("QLinear");
            require!(
                !is_quantized,
                "the model is already quantized: it has a {}",
                node.op_type.escape_debug()
            );
            node.name = format!("#{number} {}", node.name);
        }
        Ok(Self {
            numbered: Model::import(numbered, source.clone(), &ModelFolder::default())?,
            graph: file::decode_model(source.clone())?.graph.unwrap_or_default(),
            source,
            opset,
            survey: RefCell::default(),
        })
    }

    pub fn float_model(&self) -> &Model {
        &self.numbered
    }

    /// Runs the float model on one sample.
    pub fn observe(&self, backend: &dyn Backend, inputs: &[(&str, Value)]) -> Result<()> {
        let observer = |node: &Node, scope: &Scope| {
            let number =
                node.name.strip_prefix('#').and_then(|name| name.split(' ').next()?.parse().ok());
            // A node from a function's body bears the name of the call too.
            let written =
                number.and_then(|number: usize| Some((number, self.graph.node.get(number)?)));
            match written.filter(|(_, written)| written.op_type == node.operator.name) {
                Some((number, written)) => {
                    self.survey.borrow_mut().add(backend, number, written, node, scope)
                }
                None => Ok(()),
            }
        };
        let pass = Pass { observer: Some(&observer), ..Pass::on(backend) };
        pass.graph(&self.numbered.schedule, pass.admit(self.numbered.inputs(), inputs)?).map(drop)
    }

    pub fn finish(self) -> Result<Quantized> {
        let survey = self.survey.into_inner();
        let placement = placement::place(&self.graph, &survey)?;
        let layers = placement.layers.len();
        require!(layers > 0, "the model has no convolution or matmul with float32 weights");
        let file = writing::written(
            self.source,
            &self.graph,
            &survey,
            &placement,
            self.opset >= PER_CHANNEL_OPSET,
        )?;
        Ok(Quantized { file, layers })
    }
}
