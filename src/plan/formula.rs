//! Elementwise expressions over strided operands, and the three primitives that evaluate them.

use smallvec::SmallVec;

use super::{Layout, Op, ReduceOp};
use crate::tensor::Width;

/// Within a chunk, element `i` is accumulated in lane `i % LANES`. A halving tree then reduces the lanes.
pub const LANES: usize = 32;
/// Reductions take this many elements at a time, then reduce the chunks' results by the same rule.
pub const CHUNK: usize = 1024;
/// The longest row of a [`Rows`] plan: what fits a core's cache or one GPU workgroup.
pub const LONGEST_ROW: usize = 8 * CHUNK;

/// One value of a [`FormulaBody`]. Arguments are indices of earlier nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The formula's operand of this index.
    Operand(usize),
    /// The formula's constant of this index.
    Constant(usize),
    /// Places past the arity repeat the first argument.
    Apply(Op, [usize; 3]),
    /// One value per row, from a value per element.
    Reduce(ReduceOp, usize),
    /// A value per element, from one per row.
    Broadcast(usize),
}

impl Node {
    pub fn arguments(&self) -> &[usize] {
        match self {
            Self::Operand(_) | Self::Constant(_) => &[],
            Self::Apply(op, arguments) => &arguments[..op.arity()],
            Self::Reduce(_, argument) | Self::Broadcast(argument) => std::slice::from_ref(argument),
        }
    }
}

/// A formula without its sizes and constants: all that a shader is compiled for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FormulaBody {
    /// The last node is the result.
    pub nodes: Vec<Node>,
    /// Whether each node has one value per row.
    pub per_row: SmallVec<[bool; 32]>,
    /// 32 or 64 bits: the width of every value. Narrower operands are zero-extended.
    pub lane: Width,
}

impl FormulaBody {
    /// Appends `node` and returns its index.
    pub fn push(&mut self, node: Node) -> usize {
        let per_row = match node {
            Node::Reduce(..) => true,
            Node::Apply(..) => node.arguments().iter().any(|&argument| self.per_row[argument]),
            _ => false,
        };
        self.per_row.push(per_row);
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub fn result_is_per_row(&self) -> bool {
        self.per_row[self.nodes.len() - 1]
    }

    /// Its time per element in additions, roughly.
    pub fn cost(&self) -> usize {
        let costs = self.nodes.iter().zip(&self.per_row).map(|(node, per_row)| match node {
            Node::Apply(op, _) if !per_row => op.cost(),
            Node::Reduce(..) => 1,
            _ => 0,
        });
        costs.sum::<usize>().max(1) * self.lane.words()
    }
}

/// A value at each position of a formula's domain.
#[derive(Clone, Debug, PartialEq)]
pub struct Operand {
    /// The input to read, and the width of its elements; narrow ones are read as unsigned integers. With none,
    /// the value is the address itself, as an `i32` that wraps.
    pub input: Option<(usize, Width)>,
    /// Coalesced on its own, so operands may differ in rank.
    pub layout: Layout,
}

/// A body, bound to operands over a domain of `len` positions.
#[derive(Clone, Debug, Default)]
pub struct Formula {
    pub body: FormulaBody,
    pub operands: Vec<Operand>,
    pub constants: SmallVec<[u64; 8]>,
    pub len: usize,
}

impl Formula {
    /// With `node` for its result, and only the nodes and operands which that needs.
    pub fn up_to(&self, node: usize) -> Self {
        let nodes = &self.body.nodes[..=node];
        let mut is_needed = vec![false; nodes.len()];
        is_needed[node] = true;
        for (index, node) in nodes.iter().enumerate().rev() {
            if is_needed[index] {
                node.arguments().iter().for_each(|&argument| is_needed[argument] = true);
            }
        }
        let mut part = Self { len: self.len, constants: self.constants.clone(), ..Self::default() };
        part.body.lane = self.body.lane;
        let mut moved = vec![0; nodes.len()];
        for index in (0..nodes.len()).filter(|&index| is_needed[index]) {
            moved[index] = part.body.push(match nodes[index] {
                Node::Operand(operand) => {
                    part.operands.push(self.operands[operand].clone());
                    Node::Operand(part.operands.len() - 1)
                }
                Node::Constant(constant) => Node::Constant(constant),
                Node::Apply(op, arguments) => {
                    Node::Apply(op, arguments.map(|argument| moved[argument]))
                }
                Node::Reduce(op, argument) => Node::Reduce(op, moved[argument]),
                Node::Broadcast(argument) => Node::Broadcast(moved[argument]),
            });
        }
        part
    }
}

/// A formula with reductions, over rows of 1 to [`LONGEST_ROW`] consecutive positions.
#[derive(Clone, Debug)]
pub struct Rows {
    pub formula: Formula,
    pub row_len: usize,
}

impl Rows {
    pub fn output_len(&self) -> usize {
        let Formula { body, len, .. } = &self.formula;
        if body.result_is_per_row() { len / self.row_len } else { *len }
    }
}

/// One level of a reduction: a formula without reductions over `[outer, len, inner]`, with each chunk of the
/// middle axis reduced, giving `[outer, chunks, inner]`. No axis is empty.
#[derive(Clone, Debug)]
pub struct Reduce {
    pub formula: Formula,
    pub reduction: ReduceOp,
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
}

impl Reduce {
    pub fn chunks(&self) -> usize {
        self.len.div_ceil(CHUNK)
    }

    pub fn output_len(&self) -> usize {
        self.outer * self.chunks() * self.inner
    }
}
