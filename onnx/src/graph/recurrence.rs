//! The body of a recurrent layer's loop, which no file spells out.

use super::{Graph, Node, Schedule, Subgraph, ValueId, order};
use crate::operators::TURN_INPUTS;

const LENGTHS: usize = 4;

/// A graph of the one node `steps`. It captures those of the layer's inputs that no turn replaces.
pub fn body(steps: Node, layer_inputs: &[Option<ValueId>]) -> Box<Subgraph> {
    // A value's number is its place among the node's inputs, and the outputs come after those.
    let places = layer_inputs.len().max(TURN_INPUTS[TURN_INPUTS.len() - 1] + 1);
    let outer = |place: usize| layer_inputs.get(place).copied().flatten();
    let is_given =
        |&place: &usize| outer(place).is_some() || TURN_INPUTS.contains(&place) && place != LENGTHS;
    let captured = (0..places).filter(|place| is_given(place) && !TURN_INPUTS.contains(place));
    let outputs: Vec<_> = (places..places + 3).collect();
    let nodes = vec![Node {
        inputs: (0..places).map(|place| Some(place).filter(is_given)).collect(),
        outputs: outputs.iter().copied().map(Some).collect(),
        named_outputs: outputs.len(),
        condition: None,
        ..steps
    }];
    let graph = Graph {
        inputs: TURN_INPUTS.into_iter().chain(captured.clone()).collect(),
        producers: order::producers(&nodes, places + outputs.len()),
        weights: Vec::new(),
        outputs,
        nodes,
    };
    Box::new(Subgraph {
        schedule: Schedule::of_body(graph.into(), false),
        captures: captured.filter_map(outer).collect(),
        outputs: Vec::new(),
    })
}
