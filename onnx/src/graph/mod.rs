//! A model's graph, checked and in order.

mod import;
mod schedule;

use std::fmt;

pub use schedule::Phase;

use crate::array::Array;
use crate::attributes::Attributes;
use crate::operators::Operator;
use crate::signature::Signature;

/// A value's number. The graph's inputs come first, in their order.
pub type ValueId = usize;

pub struct Graph {
    pub opset: i64,
    pub is_from_pytorch: bool,
    pub inputs: Vec<Signature>,
    pub outputs: Vec<Signature>,
    pub output_ids: Vec<ValueId>,
    pub weights: Vec<(ValueId, Array)>,
    /// The nodes that some output depends on, in topological order.
    pub nodes: Vec<Node>,
    /// For each value, the index of the node that computes it. Inputs and weights have none.
    pub producers: Vec<Option<usize>>,
}

pub struct Node {
    /// The node's name or, if it has none, that of its first output.
    pub name: String,
    pub operator: &'static Operator,
    /// `None` where an optional input is left out.
    pub inputs: Vec<Option<ValueId>>,
    /// `None` where an output is left out, or nothing reads it.
    pub outputs: Vec<Option<ValueId>>,
    pub attributes: Attributes,
    pub phase: Phase,
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.operator.name, self.name)
    }
}
