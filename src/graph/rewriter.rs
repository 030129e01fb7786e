//! A graph while it is being rewritten.

use std::sync::Arc;

use super::{Graph, Node, Work};
use crate::tensor::Storage;

/// Counts the readers of each node, and removes a node as soon as it has none.
pub(super) struct GraphRewriter {
    pub nodes: Vec<Node>,
    /// How often each node is a plan's input or the graph's output.
    readers: Vec<usize>,
}

impl GraphRewriter {
    /// A copy of `recorded` without its dead nodes.
    pub fn new(recorded: &Graph) -> Self {
        let len = recorded.nodes.len();
        let mut graph = Self { nodes: vec![Node::Gone; len], readers: vec![0; len] };
        recorded.outputs.iter().for_each(|&(_, node)| graph.readers[node] += 1);
        for (index, node) in recorded.nodes.iter().enumerate().rev() {
            if graph.readers[index] > 0 {
                graph.replace(index, node.clone());
            }
        }
        graph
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

    /// Replaces the work at `index` by what `rewrite` returns, if it returns any. Says whether it
    /// did.
    pub fn rewrite(
        &mut self,
        index: usize,
        rewrite: impl FnOnce(&Self, &Work) -> Option<Work>,
    ) -> bool {
        let new = self.work(index).and_then(|work| rewrite(self, work));
        new.map(|work| self.replace(index, Node::Work(Arc::new(work)))).is_some()
    }
}
