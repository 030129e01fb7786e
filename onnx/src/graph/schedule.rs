//! The order of the nodes, and when each runs.

use super::{Node, ValueId};
use crate::error::{Result, invalid};

/// When a node runs. This follows from the graph alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Constant-folded on the host while compiling: it depends on nothing but the inputs' shapes.
    Constant,
    /// In the pipeline.
    Compiled,
    /// After the pipeline, by eager calls: its shapes, or the work to be done, depend on data.
    Eager,
}

/// Sorts the nodes, drops those that `outputs` do not need, and assigns each its phase: the latest
/// of its inputs' phases. Also returns the producer of each value.
pub fn schedule(
    nodes: Vec<Node>,
    inputs: usize,
    outputs: &[ValueId],
    values: usize,
) -> Result<(Vec<Node>, Vec<Option<usize>>)> {
    let mut nodes = without_dead_nodes(topologically_sorted(nodes, values)?, outputs, values);
    let mut phases = vec![Phase::Constant; values];
    phases[..inputs].fill(Phase::Compiled);
    for node in &mut nodes {
        let phase_of = |(index, id): (usize, &Option<ValueId>)| match phases[(*id)?] {
            Phase::Compiled if node.operator.host_inputs.contains(&index) => Some(Phase::Eager),
            Phase::Compiled if node.operator.shape_only_inputs.contains(&index) => None,
            phase => Some(phase),
        };
        let own =
            if (node.operator.is_eager)(&node.attributes) { Phase::Eager } else { Phase::Constant };
        node.phase = node.inputs.iter().enumerate().filter_map(phase_of).fold(own, Phase::max);
        node.outputs.iter().flatten().for_each(|&id| phases[id] = node.phase);
    }
    let producers = producers(&nodes, values);
    Ok((nodes, producers))
}

fn producers(nodes: &[Node], values: usize) -> Vec<Option<usize>> {
    let mut producers = vec![None; values];
    for (index, node) in nodes.iter().enumerate() {
        node.outputs.iter().flatten().for_each(|&id| producers[id] = Some(index));
    }
    producers
}

/// A topological sort that keeps the file's order where it can. It is a depth-first search with an
/// explicit stack, because a long chain of nodes would overflow the call stack.
fn topologically_sorted(nodes: Vec<Node>, values: usize) -> Result<Vec<Node>> {
    let producers = producers(&nodes, values);
    let mut is_visited = vec![false; nodes.len()];
    // A node that is visited and has no position yet is on the stack.
    let mut positions = vec![None; nodes.len()];
    let mut next_position = 0;
    for root in 0..nodes.len() {
        if is_visited[root] {
            continue;
        }
        is_visited[root] = true;
        let mut stack = vec![(root, nodes[root].inputs.iter().flatten())];
        while let Some((index, inputs)) = stack.last_mut() {
            match inputs
                .find_map(|&id| producers[id].filter(|&producer| positions[producer].is_none()))
            {
                Some(producer) if is_visited[producer] => {
                    return Err(invalid!("the graph has a cycle through {}", nodes[producer]));
                }
                Some(producer) => {
                    is_visited[producer] = true;
                    stack.push((producer, nodes[producer].inputs.iter().flatten()));
                }
                None => {
                    positions[*index] = Some(next_position);
                    next_position += 1;
                    stack.pop();
                }
            }
        }
    }
    let mut nodes: Vec<_> = positions.into_iter().zip(nodes).collect();
    nodes.sort_by_key(|(position, _)| *position);
    Ok(nodes.into_iter().map(|(_, node)| node).collect())
}

/// Dead-code elimination: drops the nodes, and the optional results, that no output needs.
fn without_dead_nodes(mut nodes: Vec<Node>, outputs: &[ValueId], values: usize) -> Vec<Node> {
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
