//! The order in which a formula's nodes are worked out, and the registers that hold them.

use super::chain::can_chain;
use super::fused::{FusedKernel, Leaves, Use};
use crate::cpu::list::List;
use crate::plan::{Axis, CHUNK, Formula, FormulaBody, Node, Operand, ReduceOp};
use crate::tensor::Width;

/// Rows shorter than this are quicker taken many to a vector.
const SHORTEST_FUSED_ROW: usize = 8;

/// One loop over a strip, which computes a node.
#[derive(Clone, Copy)]
pub struct Pass {
    pub node: usize,
    /// The kernel that computes the node from these leaves. With none, it is one step from its arguments.
    pub fused: Option<(FusedKernel, Leaves<Option<usize>>)>,
    /// How many passes from this one on make a chain, or 0 if it is part of none.
    pub chained: usize,
    /// Whether the next pass alone reads it, and just once.
    pub is_forwarded: bool,
}

impl Pass {
    fn new(body: &FormulaBody, nodes: &[Node], node: usize, row_len: usize, result: Use) -> Self {
        let unfused = Self { node, fused: None, chained: 0, is_forwarded: false };
        let read_once =
            |term| nodes.iter().filter(|node| node.arguments().contains(&term)).count() == 1;
        let (tree, wanted) = match nodes[node] {
            _ if body.lane.is_wide() => return unfused,
            _ if node + 1 == nodes.len() && result == Use::Accumulate => (node, result),
            Node::Reduce(ReduceOp::Sum, term) if row_len <= CHUNK && read_once(term) => {
                (term, Use::SumRows)
            }
            Node::Apply(..) if !body.per_row[node] => (node, Use::Store),
            _ => return unfused,
        };
        let fused = FusedKernel::find(nodes, tree, wanted).filter(|(_, leaves)| {
            let by_rows = wanted == Use::SumRows
                || leaves.scalars.iter().flatten().any(|&leaf| body.per_row[leaf]);
            !by_rows || row_len >= SHORTEST_FUSED_ROW
        });
        Self { fused, ..unfused }
    }

    /// The nodes that it reads.
    fn arguments<'a>(&'a self, nodes: &'a [Node]) -> impl Iterator<Item = usize> {
        let own = if self.fused.is_none() { nodes[self.node].arguments() } else { &[] };
        let leaves =
            self.fused.iter().flat_map(|(_, leaves)| leaves.streams.iter().chain(&leaves.scalars));
        own.iter().chain(leaves.flatten()).copied()
    }
}

pub struct Schedule {
    /// They follow the fetching of the operands.
    pub passes: List<Pass>,
    /// For the operands and the passes' nodes.
    pub register_of: List<usize>,
    pub registers: usize,
    /// Whether the last pass adds the results to what is there.
    pub accumulates: bool,
}

/// A map's schedule, for a replay to keep. A [`List`] is too large to keep one for every step.
pub struct KeptSchedule {
    passes: Box<[Pass]>,
    register_of: Box<[usize]>,
    registers: usize,
}

impl From<Schedule> for KeptSchedule {
    fn from(Schedule { passes, register_of, registers, .. }: Schedule) -> Self {
        Self { passes: (*passes).into(), register_of: (*register_of).into(), registers }
    }
}

impl From<&KeptSchedule> for Schedule {
    fn from(kept: &KeptSchedule) -> Self {
        Self {
            passes: kept.passes.iter().copied().collect(),
            register_of: kept.register_of.iter().copied().collect(),
            registers: kept.registers,
            accumulates: false,
        }
    }
}

impl Schedule {
    /// If `summed`, the results are wanted only to be added to running sums.
    pub fn new(Formula { body, operands, .. }: &Formula, row_len: usize, summed: bool) -> Self {
        let nodes = &body.nodes;
        // To a fused kernel, an operand that has one value is a constant.
        let as_matched = |&node: &Node| match node {
            Node::Operand(index) if matches!(operands[index], Operand { input: Some((_, Width::Bits32)), ref layout } if matches!(*layout.axes, [Axis { stride: 0, .. }])) => {
                Node::Constant(0)
            }
            _ => node,
        };
        let matched: List<Node> = nodes.iter().map(as_matched).collect();
        // Fused kernels and chains are compiled for 32-bit lanes alone.
        let is_narrow = !body.lane.is_wide();
        let accumulates = summed
            && is_narrow
            && FusedKernel::find(&matched, nodes.len() - 1, Use::Accumulate).is_some();
        let result = if accumulates { Use::Accumulate } else { Use::Store };
        // The last node to read each, if any does. The caller reads the result.
        let mut last_reader: List<Option<usize>> = List::filled(None, nodes.len());
        last_reader[nodes.len() - 1] = Some(usize::MAX);
        let mut passes = List::<Pass>::new();
        for node in (0..nodes.len()).rev() {
            let pass = last_reader[node].map(|_| Pass::new(body, &matched, node, row_len, result));
            if let Some(pass) = pass.filter(|pass| pass.arguments(nodes).next().is_some()) {
                pass.arguments(nodes)
                    .for_each(|argument| _ = last_reader[argument].get_or_insert(node));
                passes.push(pass);
            }
        }
        passes.reverse();
        if !summed && is_narrow && !body.per_row.contains(&true) {
            chain(&mut passes, nodes, &last_reader);
        }

        // Operands keep their registers, which may serve the next strip too. Others are reused.
        let mut register_of: List<usize> = List::filled(0, nodes.len());
        let mut busy_until: List<Option<usize>> = List::new();
        let is_operand = |node: usize| matches!(nodes[node], Node::Operand(_));
        for node in (0..nodes.len()).filter(|&node| is_operand(node)) {
            register_of[node] = busy_until.len();
            busy_until.push(Some(usize::MAX));
        }
        for node in passes.iter().map(|pass| pass.node).filter(|&node| !is_operand(node)) {
            register_of[node] =
                busy_until.iter().position(|&until| until < Some(node)).unwrap_or_else(|| {
                    busy_until.push(None);
                    busy_until.len() - 1
                });
            busy_until[register_of[node]] = last_reader[node];
        }
        Self { passes, register_of, registers: busy_until.len(), accumulates }
    }
}

/// Marks each run of two or more cheap steps as a chain.
fn chain(passes: &mut [Pass], nodes: &[Node], last_reader: &[Option<usize>]) {
    let is_cheap = |pass: &Pass| matches!((nodes[pass.node], pass.fused), (Node::Apply(op, _), None | Some((FusedKernel::Clamp, _))) if can_chain(op));
    for run in passes.chunk_by_mut(|a, b| is_cheap(a) && is_cheap(b)).filter(|run| run.len() > 1) {
        for index in 0..run.len() {
            let node = run[index].node;
            let next = run.get(index + 1).map(|next| next.node);
            let reads = |next: usize| {
                nodes[next].arguments().iter().filter(|&&argument| argument == node).count()
            };
            let is_forwarded =
                next.is_some_and(|next| last_reader[node] == Some(next) && reads(next) == 1);
            run[index] = Pass { node, fused: None, chained: run.len() - index, is_forwarded };
        }
    }
}
