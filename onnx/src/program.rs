//! A graph made ready for inputs of given shapes: its constants, its pipeline, and what runs after.

use std::collections::{BTreeMap, HashMap};

use samebits::{
    Backend, CompileOptions, CpuBackend, IndexTensor, InputBuffer, MaskTensor, Pipeline, Port,
    Recorder, Tensor, Workspace,
};

use crate::array::Array;
use crate::error::{Error, Result};
use crate::graph::{Graph, Node, Phase, ValueId};
use crate::lowering::Lowerer;
use crate::trace::Trace;
use crate::value::{Value, with_tensor};

pub struct Program {
    pub shapes: Vec<Vec<usize>>,
    pub pipeline: Pipeline,
    workspace: Workspace,
    /// What each output of the pipeline is.
    exports: Vec<PipelineOutput>,
    /// The folded constants that an eager node or the caller reads.
    constants: Vec<(ValueId, Array)>,
    /// The last eager node that reads each value that is not an output.
    last_readers: HashMap<ValueId, usize>,
}

enum PipelineOutput {
    /// A value of the graph, and the recorded array, which gives its storage order and type.
    Value(ValueId, Array),
    /// A guard's flag, which must be false: the index of its node, and the error message.
    Guard(usize, String),
}

fn eager_nodes(graph: &Graph) -> impl Iterator<Item = (usize, &Node)> {
    graph.nodes.iter().enumerate().filter(|(_, node)| node.phase == Phase::Eager)
}

fn check_guard(flag: &MaskTensor, node: &Node, reason: &str) -> Result<()> {
    match flag.try_data()?.contains(&true) {
        true => Err(Error::Invalid { reason: reason.into() }.at(node)),
        false => Ok(()),
    }
}

pub fn buffers<'a>(inputs: &[&'a Value]) -> Vec<InputBuffer<'a>> {
    inputs.iter().map(|input| with_tensor!(input, |tensor| tensor.into())).collect()
}

impl Program {
    pub fn new(
        graph: &Graph,
        shapes: Vec<Vec<usize>>,
        recorder: Recorder,
        backend: &dyn Backend,
        options: &CompileOptions,
    ) -> Result<Self> {
        let mut lowerer = Lowerer::new(graph);
        for (id, (input, shape)) in graph.inputs.iter().zip(&shapes).enumerate() {
            let value = match input.data_type {
                data_type if data_type.is_float() => {
                    Value::Float(recorder.input(&input.name, shape)?)
                }
                data_type if data_type.is_integer() => {
                    Value::Int(recorder.input(&input.name, shape)?)
                }
                _ => Value::Bool(recorder.input(&input.name, shape)?),
            };
            lowerer.scope.values[id] = Some(Array::new(value, input.data_type));
        }
        graph
            .weights
            .iter()
            .for_each(|(id, weight)| lowerer.scope.values[*id] = Some(weight.clone()));

        let mut exports = Vec::new();
        let mut export = |value: Value, export: PipelineOutput| {
            exports.push(export);
            with_tensor!(&value, |tensor| recorder.output(&exports.len().to_string(), tensor))
        };
        for (index, node) in
            graph.nodes.iter().enumerate().filter(|(_, node)| node.phase != Phase::Eager)
        {
            recorder.label(&node.to_string());
            for (flag, reason) in lowerer.apply(node, &recorder)? {
                match node.phase {
                    Phase::Constant => check_guard(&flag, node, &reason)?,
                    _ => export(flag.into(), PipelineOutput::Guard(index, reason))?,
                }
            }
        }

        // Each value that outlives the pipeline, with its last reader: an eager node, or `None` for
        // the caller. A later entry replaces an earlier one.
        let reads = eager_nodes(graph).flat_map(|(index, node)| {
            node.inputs.iter().flatten().map(move |&id| (id, Some(index)))
        });
        let readers: BTreeMap<_, _> =
            reads.chain(graph.output_ids.iter().map(|&id| (id, None))).collect();
        let mut constants = Vec::new();
        recorder.label("");
        for (&id, reader) in readers.range(graph.inputs.len()..) {
            match lowerer.scope.values[id].take() {
                Some(array) if array.is_constant => constants.push((id, array)),
                Some(array) => {
                    let array = if reader.is_none() { array.contiguous(&recorder)? } else { array };
                    export(array.value()?, PipelineOutput::Value(id, array))?;
                }
                None => {}
            }
        }
        drop(lowerer);
        let pipeline = recorder.finish().compile_with(backend, options)?;
        let last_readers =
            readers.into_iter().filter_map(|(id, reader)| Some((id, reader?))).collect();
        Ok(Self {
            shapes,
            workspace: pipeline.workspace()?,
            pipeline,
            exports,
            constants,
            last_readers,
        })
    }

    /// `observe` sees each eager node with its results.
    pub fn run(
        &mut self,
        graph: &Graph,
        backend: &dyn Backend,
        inputs: &[&Value],
        mut observe: impl FnMut(&Node, &Array) -> Result<()>,
    ) -> Result<Vec<Value>> {
        let mut results: Vec<_> =
            self.pipeline.outputs().iter().map(zeros_for).collect::<Result<_>>()?;
        let mut outputs: Vec<_> =
            results.iter_mut().map(|result| with_tensor!(result, |tensor| tensor.into())).collect();
        self.workspace.run(&buffers(inputs), &mut outputs)?;
        drop(outputs);

        let mut lowerer = Lowerer::new(graph);
        for (id, (&input, signature)) in inputs.iter().zip(&graph.inputs).enumerate() {
            lowerer.scope.values[id] = Some(Array::new(input.clone(), signature.data_type));
        }
        self.constants
            .iter()
            .for_each(|(id, constant)| lowerer.scope.values[*id] = Some(constant.clone()));
        for (export, result) in self.exports.iter().zip(results) {
            match (export, result) {
                (PipelineOutput::Value(id, recorded), result) => {
                    lowerer.scope.values[*id] = Some(recorded.with_data(result))
                }
                (PipelineOutput::Guard(node, reason), Value::Bool(flag)) => {
                    check_guard(&flag, &graph.nodes[*node], reason)?
                }
                (PipelineOutput::Guard(..), _) => unreachable!("a guard is a mask"),
            }
        }
        for (index, node) in eager_nodes(graph) {
            for (flag, reason) in lowerer.apply(node, backend)? {
                check_guard(&flag, node, &reason)?;
            }
            node.outputs
                .iter()
                .flatten()
                .try_for_each(|&id| observe(node, lowerer.scope.get(id)))?;
            for id in
                node.inputs.iter().flatten().filter(|id| self.last_readers.get(id) == Some(&index))
            {
                lowerer.scope.values[*id] = None;
            }
        }
        let output = |(&id, signature): (&ValueId, &crate::Signature)| {
            let array = lowerer.scope.get(id);
            let array = array.contiguous(if array.is_constant { &CpuBackend } else { backend })?;
            let value = array
                .value()
                .map_err(|error| error.at(format_args!("output {:?}", signature.name)))?;
            with_tensor!(&value, |tensor| tensor.try_data().map(drop))?;
            Ok(value)
        };
        graph.output_ids.iter().zip(&graph.outputs).map(output).collect()
    }

    pub fn trace(
        &mut self,
        graph: &Graph,
        backend: &dyn Backend,
        inputs: &[&Value],
    ) -> Result<Trace> {
        let steps = self.pipeline.trace(&buffers(inputs))?.steps;
        let mut trace: Vec<_> =
            steps.into_iter().map(|(step, digest)| (step.to_string(), digest)).collect();
        self.run(graph, backend, inputs, |node, result| {
            trace.push((node.to_string(), result.value()?.try_digest()?));
            Ok(())
        })?;
        Ok(Trace { steps: trace })
    }
}

fn zeros_for(port: &Port) -> Result<Value> {
    Ok(match port {
        _ if port.holds::<f32>() => Tensor::zeros(port.shape())?.into(),
        _ if port.holds::<i32>() => IndexTensor::zeros(port.shape())?.into(),
        _ => MaskTensor::zeros(port.shape())?.into(),
    })
}
