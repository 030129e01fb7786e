//! A model's file with `QuantizeLinear` and `DequantizeLinear` nodes put in, and its float weights taken out.

use std::collections::{HashMap, HashSet};

use prost::Message;
use prost::bytes::Bytes;
use samebits::{Granularity, QuantParams, QuantType, QuantizedTensor};

use super::placement::Placement;
use super::scales::{data_params, weight_codes};
use super::survey::Survey;
use crate::error::Result;
use crate::file::fields::{GRAPH_INITIALIZER, MODEL_GRAPH, with_fields};
use crate::file::{decode, proto};

const GRAPH_NODE: u32 = 1;
const GRAPH_INPUT: u32 = 11;
const NODE_INPUT: u32 = 1;

/// ONNX's numbers for element types, and for an attribute of one integer.
const FLOAT: i32 = 1;
const UINT8: i32 = 2;
const INT8: i32 = 3;
const INT_ATTRIBUTE: i32 = 2;

/// To be appended to an encoded node. Unlike [`proto::Attribute`] it writes a 0, which readers do not assume.
#[derive(Message)]
struct NodeAttributes {
    #[prost(message, repeated, tag = "5")]
    attribute: Vec<IntAttribute>,
}

#[derive(Message)]
struct IntAttribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int64, required, tag = "3")]
    i: i64,
    #[prost(int32, tag = "20")]
    kind: i32,
}

/// The nodes of a graph, and of all the graphs within them.
fn nested(nodes: &[proto::Node]) -> Vec<&proto::Node> {
    let inner = nodes
        .iter()
        .flat_map(|node| &node.attribute)
        .filter_map(|attribute| attribute.g.as_deref());
    nodes.iter().chain(inner.flat_map(|graph| nested(&graph.node))).collect()
}

/// What is added to the graph.
struct Additions {
    /// No name in the model begins with it.
    prefix: String,
    initializers: Vec<proto::Tensor>,
    /// The nodes that are not yet in the list.
    nodes: Vec<Bytes>,
    /// For a value, the axis along which its scales vary and their digest: the name of its dequantized codes.
    dequantized: HashMap<(String, Option<usize>, String), String>,
}

impl Additions {
    fn to(graph: &proto::Graph) -> Self {
        let nodes = nested(&graph.node);
        let names =
            nodes.iter().flat_map(|node| node.input.iter().chain(&node.output).chain([&node.name]));
        let names = names
            .chain(graph.initializer.iter().map(|tensor| &tensor.name))
            .chain(graph.input.iter().map(|input| &input.name));
        let run = names.map(|name| name.bytes().take_while(|&byte| byte == b'q').count()).max();
        let prefix = "q".repeat(run.unwrap_or(0) + 1);
        Self { prefix, initializers: Vec::new(), nodes: Vec::new(), dequantized: HashMap::new() }
    }

    fn name(&self, value: &str, role: &str) -> String {
        format!("{}{}/{value}/{role}", self.prefix, self.dequantized.len())
    }

    fn initializer(
        &mut self,
        name: String,
        data_type: i32,
        shape: &[usize],
        bytes: Vec<u8>,
    ) -> String {
        let dims = shape.iter().map(|&len| len as i64).collect();
        self.initializers.push(proto::Tensor {
            dims,
            data_type,
            name: name.clone(),
            raw_data: Some(bytes.into()),
            ..Default::default()
        });
        name
    }

    /// The names of the scales and the zero points.
    fn parameters(&mut self, value: &str, params: &QuantParams) -> [String; 2] {
        let data_type = if params.code_type() == QuantType::I8 { INT8 } else { UINT8 };
        let scales = params.scales();
        let points = match params.zero_points() {
            Some(points) => points.data().iter().map(|&point| point as u8).collect(),
            None => vec![0; scales.len()],
        };
        let bytes = scales.data().iter().flat_map(|scale| scale.to_le_bytes()).collect();
        [
            self.initializer(self.name(value, "scale"), FLOAT, scales.shape(), bytes),
            self.initializer(self.name(value, "zero_point"), data_type, scales.shape(), points),
        ]
    }

    fn node(
        &mut self,
        op_type: &str,
        input: String,
        parameters: &[String; 2],
        axis: Option<usize>,
        output: String,
    ) -> String {
        let input = [input].into_iter().chain(parameters.clone()).collect();
        let node = proto::Node {
            input,
            output: vec![output.clone()],
            name: output.clone(),
            op_type: op_type.into(),
            ..Default::default()
        };
        let attribute = axis.map(|axis| IntAttribute {
            name: "axis".into(),
            i: axis as i64,
            kind: INT_ATTRIBUTE,
        });
        let attributes = NodeAttributes { attribute: attribute.into_iter().collect() };
        self.nodes.push([node.encode_to_vec(), attributes.encode_to_vec()].concat().into());
        output
    }

    /// The name of `value` once it has been through codes. The first call adds those, by `codes`.
    fn through_codes(
        &mut self,
        value: &str,
        params: &QuantParams,
        codes: impl FnOnce(&mut Self, &[String; 2]) -> Result<String>,
    ) -> Result<String> {
        let axis =
            if let Granularity::Channel(axis) = params.granularity() { Some(*axis) } else { None };
        let key = (value.to_owned(), axis, params.scales().digest().to_string());
        if !self.dequantized.contains_key(&key) {
            let parameters = self.parameters(value, params);
            let codes = codes(self, &parameters)?;
            let output =
                self.node("DequantizeLinear", codes, &parameters, axis, self.name(value, "values"));
            self.dequantized.insert(key.clone(), output);
        }
        Ok(self.dequantized[&key].clone())
    }

    fn data(&mut self, value: &str, params: &QuantParams) -> Result<String> {
        self.through_codes(value, params, |this, parameters| {
            Ok(this.node(
                "QuantizeLinear",
                value.into(),
                parameters,
                None,
                this.name(value, "codes"),
            ))
        })
    }

    fn weights(&mut self, value: &str, codes: &QuantizedTensor) -> Result<String> {
        self.through_codes(value, codes.params(), |this, _| {
            Ok(this.initializer(
                this.name(value, "codes"),
                INT8,
                codes.shape(),
                codes.try_bytes()?.into(),
            ))
        })
    }
}

/// The values that only the layers' float weights needed.
fn unused<'a>(graph: &'a proto::Graph, placement: &Placement) -> HashSet<&'a str> {
    let mut readers = HashMap::<&str, usize>::new();
    let nodes = nested(&graph.node);
    let inner = nodes
        .iter()
        .flat_map(|node| &node.attribute)
        .filter_map(|attribute| attribute.g.as_deref());
    let outputs = inner.chain([graph]).flat_map(|graph| &graph.output).map(|output| &output.name);
    for name in nodes.iter().flat_map(|node| &node.input).chain(outputs) {
        *readers.entry(name).or_default() += 1;
    }
    let single = graph.node.iter().filter(|node| node.output.len() == 1);
    let producers: HashMap<_, _> = single.map(|node| (&*node.output[0], node)).collect();
    let mut dropped: Vec<_> =
        placement.layers.keys().map(|&number| &*graph.node[number].input[1]).collect();
    let mut unused = HashSet::new();
    while let Some(name) = dropped.pop() {
        if *readers.entry(name).and_modify(|count| *count -= 1).or_default() == 0 {
            unused.insert(name);
            dropped.extend(
                producers.get(name).into_iter().flat_map(|node| &node.input).map(String::as_str),
            );
        }
    }
    unused
}

pub fn written(
    model: Bytes,
    graph: &proto::Graph,
    survey: &Survey,
    placement: &Placement,
    is_per_channel: bool,
) -> Result<Vec<u8>> {
    let unused = unused(graph, placement);
    let mut additions = Additions::to(graph);
    let mut nodes = graph.node.iter().enumerate();
    let mut rewritten = |encoded: Bytes| {
        let mut rewritten = |encoded: Bytes| {
            let (number, node) = nodes.next().expect("the graph was decoded from these bytes");
            if matches!(&*node.output, [only] if unused.contains(&**only)) {
                return Ok(Vec::new());
            }
            let mut inputs = node.input.clone();
            for input in &mut inputs[..placement.coded_inputs.get(&number).copied().unwrap_or(0)] {
                *input = additions.data(input, &data_params(placement.ranges[&**input])?)?;
            }
            if let Some(&axis) = placement.layers.get(&number) {
                let data = data_params(placement.ranges[&*node.input[0]])?;
                let bias = node.input.get(2).and_then(|name| survey.weights.get(name));
                let codes = weight_codes(
                    &survey.weights[&inputs[1]],
                    is_per_channel.then_some(axis),
                    bias,
                    &data,
                );
                let codes =
                    codes.map_err(|error| error.at(format_args!("weight {:?}", inputs[1])))?;
                inputs[1] = additions.weights(&inputs[1], &codes)?;
            }
            let mut inputs = inputs.into_iter();
            let node = with_fields(encoded, NODE_INPUT, |_| Ok(inputs.next().map(Bytes::from)))?;
            Ok(additions.nodes.drain(..).chain([node.into()]).collect())
        };
        let graph = with_fields(encoded, GRAPH_NODE, &mut rewritten)?;
        let graph = with_fields(graph.into(), GRAPH_INITIALIZER, |tensor| {
            Ok((!unused.contains(&*decode::<proto::Tensor>(tensor.clone())?.name))
                .then_some(tensor))
        })?;
        let mut graph = with_fields(graph.into(), GRAPH_INPUT, |input| {
            Ok((!unused.contains(&*decode::<proto::ValueInfo>(input.clone())?.name))
                .then_some(input))
        })?;
        let initializer = std::mem::take(&mut additions.initializers);
        graph.extend(proto::Graph { initializer, ..Default::default() }.encode_to_vec());
        Ok([graph.into()])
    };
    with_fields(model, MODEL_GRAPH, &mut rewritten)
}
