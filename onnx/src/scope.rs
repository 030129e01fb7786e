//! The values of a graph that have been computed, or recorded, so far.

use crate::array::Array;
use crate::graph::{Graph, Id};

pub struct Scope<'a> {
    pub graph: &'a Graph,
    /// Indexed by [`Id`].
    pub values: Vec<Option<Array>>,
}

impl<'a> Scope<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self { graph, values: vec![None; graph.makers.len()] }
    }

    pub fn get(&self, id: Id) -> &Array {
        self.values[id].as_ref().expect("nodes come after those that they read")
    }
}
