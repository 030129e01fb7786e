//! The values of a graph that have been computed, or recorded, so far.

use std::collections::{HashMap, HashSet};

use crate::array::{Array, Item};
use crate::graph::{Graph, Node, ValueId};

pub struct Scope<'a> {
    pub graph: &'a Graph,
    literals: &'a HashMap<ValueId, Item>,
    pub values: HashMap<ValueId, Item>,
    /// The values that their nodes have recorded here, as they are written.
    pub as_written: HashSet<ValueId>,
}

impl<'a> Scope<'a> {
    pub fn new(graph: &'a Graph, literals: &'a HashMap<ValueId, Item>) -> Self {
        Self { graph, literals, values: HashMap::new(), as_written: HashSet::new() }
    }

    /// `None` if it is in a branch that is not taken, belongs to another part, or has been freed.
    pub fn item(&self, id: ValueId) -> Option<&Item> {
        self.values.get(&id).or_else(|| self.literals.get(&id))
    }

    pub fn get(&self, id: ValueId) -> Option<&Array> {
        self.item(id)?.tensor().ok()
    }

    pub fn inputs(&self, node: &Node) -> Vec<Option<Item>> {
        node.inputs.iter().map(|id| self.item((*id)?).cloned()).collect()
    }

    /// Whether `node` is outside every branch that is not taken.
    pub fn is_live(&self, node: &Node) -> bool {
        node.condition.is_none_or(|flag| {
            self.get(flag).and_then(|flag| flag.read_longs().ok()) == Some(vec![1])
        })
    }

    pub fn set_outputs(&mut self, node: &Node, results: impl IntoIterator<Item = Item>) {
        let outputs = node.outputs.iter().zip(results);
        self.values.extend(outputs.filter_map(|(id, result)| Some(((*id)?, result))));
    }
}
