//! The order of the nodes, and when each runs.

use super::{Id, Node};
use crate::error::{Result, invalid};

/// When a node's results come to be. This follows from the graph alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// While compiling, on the host: they depend on nothing but the inputs' shapes.
    Constant,
    /// In the pipeline.
    Compiled,
    /// After the pipeline, by eager calls: their shapes, or the work to be done, depend on data.
    Eager,
}

/// The nodes that `outputs` need, in order and with their stages, and the maker of each value.
pub fn schedule(
    nodes: Vec<Node>,
    inputs: usize,
    outputs: &[Id],
    values: usize,
) -> Result<(Vec<Node>, Vec<Option<usize>>)> {
    let mut nodes = needed(sorted(nodes, values)?, outputs, values);
    let mut stages = vec![Stage::Constant; values];
    stages[..inputs].fill(Stage::Compiled);
    for node in &mut nodes {
        let stage_of = |(index, id): (usize, &Option<Id>)| match stages[(*id)?] {
            Stage::Compiled if node.operator.reads.contains(&index) => Some(Stage::Eager),
            Stage::Compiled if node.operator.ignores.contains(&index) => None,
            stage => Some(stage),
        };
        let own =
            if (node.operator.is_eager)(&node.attributes) { Stage::Eager } else { Stage::Constant };
        node.stage = node.inputs.iter().enumerate().filter_map(stage_of).fold(own, Stage::max);
        node.outputs.iter().flatten().for_each(|&id| stages[id] = node.stage);
    }
    let makers = makers(&nodes, values);
    Ok((nodes, makers))
}

fn makers(nodes: &[Node], values: usize) -> Vec<Option<usize>> {
    let mut makers = vec![None; values];
    for (index, node) in nodes.iter().enumerate() {
        node.outputs.iter().flatten().for_each(|&id| makers[id] = Some(index));
    }
    makers
}

/// In the file's order, except that a node waits for those that it reads.
fn sorted(nodes: Vec<Node>, values: usize) -> Result<Vec<Node>> {
    let makers = makers(&nodes, values);
    let (mut is_met, mut places, mut placed) =
        (vec![false; nodes.len()], vec![None; nodes.len()], 0);
    for first in 0..nodes.len() {
        let mut path = Vec::new();
        if !std::mem::replace(&mut is_met[first], true) {
            path.push((first, nodes[first].inputs.iter().flatten()));
        }
        while let Some((index, inputs)) = path.last_mut() {
            match inputs.find_map(|&id| makers[id].filter(|&maker| places[maker].is_none())) {
                Some(maker) if std::mem::replace(&mut is_met[maker], true) => {
                    return Err(invalid!("the graph has a cycle through {}", nodes[maker]));
                }
                Some(maker) => path.push((maker, nodes[maker].inputs.iter().flatten())),
                None => {
                    (places[*index], placed) = (Some(placed), placed + 1);
                    path.pop();
                }
            }
        }
    }
    let mut nodes: Vec<_> = places.into_iter().zip(nodes).collect();
    nodes.sort_by_key(|(place, _)| *place);
    Ok(nodes.into_iter().map(|(_, node)| node).collect())
}

/// Without the nodes, and the optional results, that no output needs.
fn needed(mut nodes: Vec<Node>, outputs: &[Id], values: usize) -> Vec<Node> {
    let mut is_needed = vec![false; values];
    outputs.iter().for_each(|&id| is_needed[id] = true);
    let is_used = |node: &Node| node.outputs.iter().any(Option::is_some);
    for node in nodes.iter_mut().rev() {
        node.outputs.iter_mut().for_each(|output| *output = output.filter(|&id| is_needed[id]));
        if is_used(node) {
            node.inputs.iter().flatten().for_each(|&id| is_needed[id] = true);
        }
    }
    nodes.retain(is_used);
    nodes
}
