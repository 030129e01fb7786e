//! Which values become codes.
//!
//! Every layer with weights takes codes. So does each node on the way to one that a runtime can work out on codes, and
//! nothing else: a norm, a softmax and the model's outputs keep their floats.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::survey::Survey;
use crate::error::{Result, require};
use crate::file::proto;

#[derive(Default)]
pub struct Placement<'a> {
    /// For the number of each layer, the axis of its weights along which its outputs lie.
    pub layers: BTreeMap<usize, usize>,
    /// For the number of a node, how many of its first inputs are data that it takes as codes.
    pub coded_inputs: HashMap<usize, usize>,
    /// What the codes of each of those values span.
    pub ranges: HashMap<&'a str, [f32; 2]>,
}

enum Role {
    /// With the axis of its outputs.
    Layer(usize),
    /// It only clamps, which the quantizing after it can do.
    Clamp,
    /// Its results are some of its first input's values, and so can keep their codes.
    Move,
    /// It computes on the codes of all its inputs.
    Arithmetic,
}

fn role(node: &proto::Node, survey: &Survey) -> Option<Role> {
    let is_data = |name: &String| survey.ranges.contains_key(name);
    node.input.first().filter(|name| is_data(name))?;
    let rank =
        node.input.get(1).and_then(|name| survey.weights.get(name)).map(|weights| weights.rank());
    let is_transposed =
        || node.attribute.iter().any(|attribute| attribute.name == "transB" && attribute.i != 0);
    Some(match (&*node.op_type, rank) {
        ("Conv", Some(3..=5)) => Role::Layer(0),
        ("ConvTranspose", Some(3..=5)) | ("MatMul", Some(2)) => Role::Layer(1),
        ("Gemm", Some(2)) => Role::Layer(usize::from(!is_transposed())),
        ("Relu" | "Clip", _) => Role::Clamp,
        (
            "Flatten" | "Identity" | "MaxPool" | "Reshape" | "Resize" | "Slice" | "Split"
            | "Squeeze" | "Transpose" | "Unsqueeze",
            _,
        ) => Role::Move,
        (
            "Add" | "AveragePool" | "Concat" | "GlobalAveragePool" | "HardSigmoid" | "HardSwish"
            | "LeakyRelu" | "Mul" | "Sigmoid" | "Tanh",
            _,
        ) if node.input.iter().all(is_data) => Role::Arithmetic,
        _ => return None,
    })
}

pub fn place<'a>(graph: &'a proto::Graph, survey: &Survey) -> Result<Placement<'a>> {
    let mut placement = Placement::default();
    // The values that are quantized, at once or after a clamp.
    let mut wanted = HashSet::new();
    for &number in survey.order.iter().rev() {
        let node = &graph.node[number];
        let is_wanted = node.output.iter().any(|name| wanted.contains(name));
        let coded = match role(node, survey) {
            Some(Role::Layer(axis)) => {
                placement.layers.insert(number, axis);
                1
            }
            Some(Role::Clamp) if is_wanted => {
                wanted.insert(&node.input[0]);
                continue;
            }
            Some(Role::Move) if is_wanted => 1,
            Some(Role::Arithmetic) if is_wanted => node.input.len(),
            _ => continue,
        };
        wanted.extend(&node.input[..coded]);
        placement.coded_inputs.insert(number, coded);
    }

    for number in &survey.order {
        let (node, Some(&coded)) = (&graph.node[*number], placement.coded_inputs.get(number))
        else {
            continue;
        };
        for name in &node.input[..coded] {
            let range = *placement.ranges.entry(name).or_insert(survey.ranges[name]);
            require!(
                range.iter().all(|end| end.is_finite()),
                "the value {name:?} is infinite or NaN on a sample"
            );
        }
        if let Some(Role::Move) = role(node, survey) {
            let range = placement.ranges[&*node.input[0]];
            placement.ranges.extend(node.output.iter().map(|name| (&**name, range)));
        }
    }
    Ok(placement)
}
