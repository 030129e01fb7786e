//! The values of a graph that have been computed, or recorded, so far.

use crate::array::Array;
use crate::graph::{Graph, ValueId};

pub struct Scope<'a> {
    pub graph: &'a Graph,
    /// Indexed by [`ValueId`].
    pub values: Vec<Option<Array>>,
}

impl<'a> Scope<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self { graph, values: vec![None; graph.producers.len()] }
    }

    pub fn get(&self, id: ValueId) -> &Array {
        self.values[id].as_ref().expect("nodes come after those that they read")
    }
}
