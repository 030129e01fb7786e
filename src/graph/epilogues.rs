//! Epilogue fusion: moving a bias, batch norm, residual or activation into the contraction before it.

use super::Work;
use super::layouts::is_flat;
use super::rewriter::GraphRewriter;
use crate::plan::{
    Contraction, DotKind, EpilogueOperand, EpilogueStep, EpilogueSteps, Formula, Layout, Node, Op,
    Plan,
};
use crate::tensor::Width;

/// The contraction that feeds `map`, with the whole map added to its epilogue.
pub(super) fn fuse_into_contraction(graph: &GraphRewriter, map: &Work) -> Option<Work> {
    let Plan::Map(formula, Width::Bits32) = &map.plan else { return None };
    let mut candidates: Vec<_> = (0..formula.body.nodes.len())
        .filter_map(|node| Some((read(formula, &map.inputs, node)?, node)))
        .collect();
    // Where two contractions meet, take the later one: the earlier one's operands can then be freed.
    candidates.sort_by_key(|&((input, _), _)| std::cmp::Reverse(input));
    candidates.into_iter().find_map(|((input, layout), sums)| {
        let producer = graph.work(input).filter(|_| graph.only_feeds(input, map))?;
        let Plan::Contraction(contraction) = &producer.plan else { return None };
        if contraction.dot != DotKind::F32
            || formula.body.lane.is_wide()
            || !is_flat(layout, contraction.len)
        {
            return None;
        }
        let mut fusion = Fusion {
            formula,
            map_inputs: &map.inputs,
            sums,
            contraction,
            epilogue: contraction.epilogue.clone(),
            inputs: producer.inputs.clone(),
        };
        fusion.append(formula.body.nodes.len() - 1, 0)?;
        let Fusion { epilogue, inputs, .. } = fusion;
        let adds_steps = epilogue != contraction.epilogue;
        (adds_steps && epilogue.is_within_limits() && !inputs.contains(&input)).then(|| Work {
            plan: Plan::Contraction(Contraction { epilogue, ..contraction.clone() }),
            inputs,
            step: map.step.after(&producer.step),
        })
    })
}

/// The graph node whose 32-bit elements a formula's node reads, and their layout.
fn read<'a>(formula: &'a Formula, inputs: &[usize], node: usize) -> Option<(usize, &'a Layout)> {
    let Node::Operand(index) = formula.body.nodes[node] else { return None };
    let (input, Width::Bits32) = formula.operands[index].input? else { return None };
    Some((inputs[input], &formula.operands[index].layout))
}

/// An epilogue while a map's formula is being added to it.
struct Fusion<'a> {
    formula: &'a Formula,
    map_inputs: &'a [usize],
    /// The formula's node that reads the contraction's result.
    sums: usize,
    contraction: &'a Contraction,
    epilogue: EpilogueSteps,
    /// The contraction's inputs, with those of the steps added so far.
    inputs: Vec<usize>,
}

impl Fusion<'_> {
    /// Adds the steps that lead from the sums to `node`, which is `depth` steps before the map's result.
    /// Fails unless they are a chain, with every other argument an epilogue operand.
    fn append(&mut self, node: usize, depth: usize) -> Option<()> {
        if node == self.sums {
            return Some(());
        }
        let nodes = &self.formula.body.nodes;
        let Node::Apply(op, mut arguments) = nodes[node] else { return None };
        if depth == EpilogueSteps::MAX_STEPS {
            return None;
        }
        let is_chain = |node: usize| node == self.sums || matches!(nodes[node], Node::Apply(..));
        if matches!(op, Op::Add | Op::Mul) && is_chain(arguments[1]) {
            arguments.swap(0, 1);
        }
        self.append(arguments[0], depth + 1)?;
        let mut operands = [EpilogueOperand::UNUSED; 2];
        for (operand, &argument) in operands.iter_mut().zip(&arguments[1..op.arity()]) {
            *operand = self.operand(argument)?;
        }
        self.epilogue.0.push(EpilogueStep { op, operands });
        Some(())
    }

    /// `node` as an epilogue operand. The tensor that it reads joins the inputs.
    fn operand(&mut self, node: usize) -> Option<EpilogueOperand> {
        if let Node::Constant(index) = self.formula.body.nodes[node] {
            return Some(EpilogueOperand::Constant(self.formula.constants[index] as u32));
        }
        let (input, layout) = read(self.formula, self.map_inputs, node)?;
        // The first two inputs are the GEMM's operands.
        let number = self.inputs.len() - 2;
        self.inputs.push(input);
        if self.is_per_channel(layout) {
            return Some(EpilogueOperand::PerChannel(number));
        }
        is_flat(layout, self.contraction.len).then_some(EpilogueOperand::PerElement(number))
    }

    fn is_per_channel(&self, layout: &Layout) -> bool {
        let &Contraction { len, channels, .. } = self.contraction;
        let vector = Layout::contiguous(&[channels]).broadcast(&[len / channels, channels]);
        *layout == vector.coalesced() && self.contraction.columns_are_channels()
    }
}
