//! A graph while it is being rewritten.

use std::sync::Arc;

use super::{Graph, Node, Work};
use crate::tensor::Storage;

/// A node goes as soon as nothing reads it.
pub(super) struct Draft {
    pub nodes: Vec<Node>,
    /// How often each node is a plan's input or the graph's output.
    readers: Vec<usize>,
}

impl Draft {
    /// Without the work that no output needs.
    pub fn new(graph: &Graph) -> Self {
        let len = graph.nodes.len();
        let mut draft = Self { nodes: vec![Node::Gone; len], readers: vec![0; len] };
        graph.outputs.iter().for_each(|&(_, node)| draft.readers[node] += 1);
        for (index, node) in graph.nodes.iter().enumerate().rev() {
            if draft.readers[index] > 0 {
                draft.replace(index, node.clone());
            }
        }
        draft
    }

    pub fn work(&self, node: usize) -> Option<&Work> {
        match &self.nodes[node] {
            Node::Work(work) => Some(work),
            _ => None,
        }
    }

    pub fn constant(&self, node: usize) -> Option<&Arc<Storage>> {
        match &self.nodes[node] {
            Node::Constant(storage) => Some(storage),
            _ => None,
        }
    }

    /// Whether `reader` is all that reads `node`.
    pub fn only_feeds(&self, node: usize, reader: &Work) -> bool {
        self.readers[node] == reader.inputs.iter().filter(|&&input| input == node).count()
    }

    pub fn replace(&mut self, index: usize, node: Node) {
        if let Node::Work(work) = &node {
            work.inputs.iter().for_each(|&input| self.readers[input] += 1);
        }
        let mut gone = vec![std::mem::replace(&mut self.nodes[index], node)];
        while let Some(node) = gone.pop() {
            let Node::Work(work) = node else { continue };
            for &input in &work.inputs {
                self.readers[input] -= 1;
                if self.readers[input] == 0 {
                    gone.push(std::mem::take(&mut self.nodes[input]));
                }
            }
        }
    }

    /// Puts what `rewrite` makes of a node's work in its place. Says whether that was anything.
    pub fn rewrite(
        &mut self,
        index: usize,
        rewrite: impl FnOnce(&Self, &Work) -> Option<Work>,
    ) -> bool {
        let new = self.work(index).and_then(|work| rewrite(self, work));
        new.map(|work| self.replace(index, Node::Work(Arc::new(work)))).is_some()
    }
}
