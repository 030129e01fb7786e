//! From a model's message to its graph.

use std::collections::{BTreeSet, HashMap};

use samebits::CpuBackend;

use super::{Graph, Node, Phase, ValueId, schedule};
use crate::array::Array;
use crate::attributes::Attributes;
use crate::data_type::DataType;
use crate::error::{Error, Result, invalid, require};
use crate::file::{self, ModelFolder, proto};
use crate::limits;
use crate::operators::{self, Operator};
use crate::signature::{Dimension, Signature};

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// The symbol table: the id of each value's name.
#[derive(Default)]
struct Names(HashMap<String, ValueId>);

impl Names {
    fn define(&mut self, name: &str) -> Result<ValueId> {
        let id = self.0.len();
        require!(self.0.insert(name.into(), id).is_none(), "the value {name:?} is defined twice");
        Ok(id)
    }

    fn find(&self, name: &str) -> Result<ValueId> {
        self.0.get(name).copied().ok_or_else(|| invalid!("nothing defines the value {name:?}"))
    }
}

/// Maps names to ids. An empty name is ONNX's way to leave out an optional input or output.
fn numbered(
    names: &[String],
    mut id: impl FnMut(&str) -> Result<ValueId>,
) -> Result<Vec<Option<ValueId>>> {
    names.iter().map(|name| (!name.is_empty()).then(|| id(name)).transpose()).collect()
}

impl Graph {
    pub fn import(model: proto::Model, folder: &ModelFolder) -> Result<Self> {
        let graph = model.graph.unwrap_or_default();
        let operators = operators_of(&graph);
        let opset = model.opset_import.iter().find(|opset| is_standard(&opset.domain));
        let opset = match opset.map(|opset| opset.version) {
            Some(opset) if !limits::OPSETS.contains(&opset) => {
                let first = limits::OPSETS.start();
                let last = limits::OPSETS.end();
                let also = operators.err().map(|error| format!("; {error}")).unwrap_or_default();
                return Err(invalid!(
                    "the model has opset {opset}, and {first} to {last} are supported: export it again, or use onnx.version_converter{also}"
                ));
            }
            opset => opset,
        };
        let operators = operators?;
        let opset =
            opset.ok_or_else(|| invalid!("the model names no version of ONNX's operators"))?;
        require!(!graph.output.is_empty(), "the graph has no output");

        let sparse_names = graph.sparse_initializer.iter().map(|tensor| &tensor.values.name);
        let weight_names: Vec<_> =
            graph.initializer.iter().map(|tensor| &tensor.name).chain(sparse_names).collect();
        // Older exporters list the weights among the inputs too.
        let is_weight: BTreeSet<_> = weight_names.iter().copied().collect();
        let inputs = graph.input.iter().filter(|input| !is_weight.contains(&input.name));
        let inputs: Vec<_> =
            inputs.map(|input| signature(input, "input")).collect::<Result<_>>()?;
        let outputs: Vec<_> =
            graph.output.iter().map(|output| signature(output, "output")).collect::<Result<_>>()?;

        let mut names = Names::default();
        for name in inputs.iter().map(|input| &input.name).chain(weight_names.iter().copied()) {
            names.define(name)?;
        }
        let node_outputs =
            graph.node.iter().map(|node| numbered(&node.output, |name| names.define(name)));
        let node_outputs: Vec<_> = node_outputs.collect::<Result<_>>()?;
        let nodes = graph.node.into_iter().zip(operators).zip(node_outputs);
        let nodes = nodes.map(|((node, operator), outputs)| {
            import_node(node, operator, outputs, &names, folder)
        });
        let nodes = nodes.collect::<Result<_>>()?;
        let output_ids: Vec<_> =
            outputs.iter().map(|output| names.find(&output.name)).collect::<Result<_>>()?;
        let (nodes, producers) =
            schedule::schedule(nodes, inputs.len(), &output_ids, names.0.len())?;

        let dense =
            graph.initializer.into_iter().map(|tensor| (file::dense(&tensor, folder), tensor.name));
        let sparse = graph
            .sparse_initializer
            .into_iter()
            .map(|tensor| (file::sparse(&tensor, folder), tensor.values.name));
        let weights = weights(dense.chain(sparse), inputs.len(), &nodes)?;
        let is_from_pytorch = model.producer_name == "pytorch";
        Ok(Self { opset, is_from_pytorch, inputs, outputs, output_ids, weights, nodes, producers })
    }
}

/// Each node's operator, or an error that lists all that are missing, in subgraphs too.
fn operators_of(graph: &proto::Graph) -> Result<Vec<&'static Operator>> {
    let find =
        |node: &proto::Node| operators::find(&node.op_type).filter(|_| is_standard(&node.domain));
    let mut missing = BTreeSet::new();
    let mut graphs = vec![graph];
    while let Some(graph) = graphs.pop() {
        for node in &graph.node {
            graphs.extend(node.attribute.iter().filter_map(|attribute| attribute.g.as_deref()));
            if find(node).is_none() {
                let domain = if is_standard(&node.domain) {
                    String::new()
                } else {
                    format!("{}.", node.domain)
                };
                missing.insert((domain + &node.op_type).escape_debug().to_string());
            }
        }
    }
    match missing.is_empty() {
        true => Ok(graph.node.iter().filter_map(find).collect()),
        false => Err(Error::UnsupportedOperators { names: missing.into_iter().collect() }),
    }
}

fn signature(info: &proto::ValueInfo, role: &str) -> Result<Signature> {
    let read = || {
        let tensor = info
            .kind
            .tensor_type
            .as_ref()
            .ok_or_else(|| invalid!("it is not declared as a tensor"))?;
        let dimension =
            |dimension: &proto::Dimension| match dimension.dim_value.map(usize::try_from) {
                Some(Ok(len)) => Dimension::Fixed(len),
                _ if matches!(&*dimension.dim_param, "" | "?") => Dimension::Unknown,
                _ => Dimension::Symbolic(dimension.dim_param.clone()),
            };
        Ok(Signature {
            name: info.name.clone(),
            data_type: DataType::from_code(tensor.elem_type.into())?,
            shape: tensor.shape.as_ref().map(|shape| shape.dim.iter().map(dimension).collect()),
        })
    };
    read().map_err(|error: Error| error.at(format_args!("{role} {:?}", info.name)))
}

fn import_node(
    node: proto::Node,
    operator: &'static Operator,
    outputs: Vec<Option<ValueId>>,
    names: &Names,
    folder: &ModelFolder,
) -> Result<Node> {
    let name = [&node.name].into_iter().chain(&node.output).find(|name| !name.is_empty());
    let name = name.cloned().unwrap_or_default();
    let read = || {
        let found = node.input.len();
        let most = operator.max_inputs;
        require!(found <= most, "it has {found} inputs, and takes at most {most}");
        let inputs = numbered(&node.input, |name| names.find(name))?;
        Ok((inputs, Attributes::new(node.attribute, operator.attributes, folder)?))
    };
    let (inputs, attributes) =
        read().map_err(|error| error.at(format_args!("{} {name:?}", operator.name)))?;
    Ok(Node { name, operator, inputs, outputs, attributes, phase: Phase::Constant })
}

/// Numbers the weights from `first`, and transposes each to the layout that its kernel reads.
/// Doing that once, here, lets every pipeline share the model's copy.
fn weights(
    weights: impl Iterator<Item = (Result<Array>, String)>,
    first: ValueId,
    nodes: &[Node],
) -> Result<Vec<(ValueId, Array)>> {
    let second_input = |node: &Node| *node.inputs.get(1)?;
    let readers: HashMap<_, _> =
        nodes.iter().filter_map(|node| Some((second_input(node)?, node))).collect();
    let with_order = |id: ValueId, weight: Array| match readers
        .get(&id)
        .and_then(|node| node.operator.weight_order(&node.attributes, weight.rank()))
    {
        Some(order) => weight.with_order(&CpuBackend, &order),
        None => Ok(weight),
    };
    let named = |(id, (weight, name)): (ValueId, (Result<Array>, String))| {
        let weight = weight.and_then(|weight| with_order(id, weight));
        Ok((id, weight.map_err(|error| error.at(format_args!("weight {name:?}")))?))
    };
    (first..).zip(weights).map(named).collect()
}
