//! A model's graph, checked and in order.

mod import;
mod schedule;

use std::fmt;

pub use schedule::Stage;

use crate::array::Array;
use crate::attributes::Attributes;
use crate::operators::Operator;
use crate::signature::Signature;

/// A value's number. The graph's inputs come first, in their order.
pub type Id = usize;

pub struct Graph {
    pub opset: i64,
    pub is_from_pytorch: bool,
    pub inputs: Vec<Signature>,
    pub outputs: Vec<Signature>,
    pub output_ids: Vec<Id>,
    pub weights: Vec<(Id, Array)>,
    /// Those that an output needs, each after those that it reads.
    pub nodes: Vec<Node>,
    /// For each value, the node that makes it.
    pub makers: Vec<Option<usize>>,
}

pub struct Node {
    /// Its own, or else that of its first output.
    pub name: String,
    pub operator: &'static Operator,
    /// With gaps where optional ones are left out.
    pub inputs: Vec<Option<Id>>,
    pub outputs: Vec<Option<Id>>,
    pub attributes: Attributes,
    pub stage: Stage,
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.operator.name, self.name)
    }
}
