//! The order of the nodes, and which of them are needed.

use super::{Node, ValueId};
use crate::error::{Result, invalid};

/// Sorts the nodes, and drops those that `outputs` do not need.
pub fn in_order(nodes: Vec<Node>, outputs: &[ValueId], values: usize) -> Result<Vec<Node>> {
    Ok(without_dead_nodes(topologically_sorted(nodes, values)?, outputs, values))
}

pub fn producers(nodes: &[Node], values: usize) -> Vec<Option<usize>> {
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
        let mut stack = vec![(root, nodes[root].reads())];
        while let Some((index, inputs)) = stack.last_mut() {
            match inputs
                .find_map(|id| producers[id].filter(|&producer| positions[producer].is_none()))
            {
                Some(producer) if is_visited[producer] => {
                    return Err(invalid!("the graph has a cycle through {}", nodes[producer]));
                }
                Some(producer) => {
                    is_visited[producer] = true;
                    stack.push((producer, nodes[producer].reads()));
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
            node.reads().for_each(|id| is_needed[id] = true);
        }
    }
    nodes.retain(is_used);
    nodes
}
