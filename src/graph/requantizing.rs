//! Epilogue fusion for codes: moving the requantization, a residual and a table into the contraction of bytes
//! before them.

use std::sync::Arc;

use super::Work;
use super::evaluate::{UNBOUNDED, evaluated, quantizing, without_bounds};
use super::layouts::is_flat;
use super::rewriter::GraphRewriter;
use crate::plan::{
    ByteContraction, CodeSum, Execute, Formula, Layout, Node, Op, Operand, Plan, Quantizer, Recode,
    Recoding, Requantization,
};
use crate::tensor::Width;

/// The contraction that feeds a map of the form `quantize(bounds(float(sums + offsets) × scales + biases))`, with
/// that as its epilogue.
pub(super) fn into_contraction(
    graph: &GraphRewriter,
    map: &Work,
    host: &dyn Execute,
) -> Option<Work> {
    let Plan::Map(formula, Width::Bits8) = &map.plan else { return None };
    let (scale, zero_point, node) = quantizing(formula)?;
    let (node, bounds) = without_bounds(formula, node, UNBOUNDED);
    let quantizer = Quantizer::new(scale, zero_point, bounds)?;
    let mut varying = formula.operands.iter().filter_map(|operand| {
        let input = map.inputs[operand.input?.0];
        Some((input, graph.work(input)?, operand))
    });
    let (input, producer, sums) = varying.next()?;
    let Plan::ByteContraction(plan @ ByteContraction { epilogue: None, .. }) = &producer.plan
    else {
        return None;
    };
    if !graph.only_feeds(input, map)
        || !is_flat(&sums.layout, plan.len)
        || !plan.columns_are_channels()
    {
        return None;
    }

    let chain = Chain { graph, map, formula, host, plan };
    let (node, biases) = chain
        .step(node, Op::Add)
        .unwrap_or_else(|| (node, vec![(-0.0_f32).to_bits(); plan.channels]));
    let (node, scales) = chain.step(node, Op::Mul)?;
    let Node::Apply(Op::ToFloat, [node, ..]) = formula.body.nodes[node] else { return None };
    let (node, offsets) =
        chain.step(node, Op::IntAdd).unwrap_or_else(|| (node, vec![0; plan.channels]));
    let is_moderate = |&bits: &u32| f32::from_bits(bits).abs() <= Quantizer::LARGEST_FACTOR;
    let reads_sums = matches!(formula.body.nodes[node], Node::Operand(index) if formula.operands[index] == *sums);
    (reads_sums && scales.iter().chain(&biases).all(is_moderate)).then(|| {
        let per_channel = [offsets, scales, biases].concat().into();
        let epilogue =
            Some(Requantization { per_channel, quantizer, recoding: Recoding::default() });
        Work {
            plan: Plan::ByteContraction(ByteContraction { epilogue, ..plan.clone() }),
            inputs: producer.inputs.clone(),
            step: map.step.after(&producer.step),
        }
    })
}

struct Chain<'a> {
    graph: &'a GraphRewriter,
    map: &'a Work,
    formula: &'a Formula,
    host: &'a dyn Execute,
    plan: &'a ByteContraction,
}

impl Chain<'_> {
    /// If `node` is this commuting step, and one argument is constant for each channel: the other argument, and
    /// those constants.
    fn step(&self, node: usize, wanted: Op) -> Option<(usize, Vec<u32>)> {
        let Node::Apply(op, [a, b, _]) = self.formula.body.nodes[node] else { return None };
        let mut orders = [(a, b), (b, a)].into_iter().filter(|_| op == wanted);
        orders.find_map(|(rest, constant)| Some((rest, self.per_channel(constant)?)))
    }

    fn per_channel(&self, node: usize) -> Option<Vec<u32>> {
        let &ByteContraction { len, channels, .. } = self.plan;
        let vector =
            Layout::contiguous(&[channels]).broadcast(&[len / channels, channels]).coalesced();
        evaluated(self.host, self.formula, node, channels, |Operand { input, layout }| {
            let (input, Width::Bits32) = input.filter(|_| *layout == vector)? else { return None };
            let bytes = self.graph.constant(self.map.inputs[input])?.host().ok()?.bytes();
            bytemuck::try_cast_slice(bytes).ok()
        })
    }
}

/// The contraction or the recoding that feeds a recoding, with that added to its own.
pub(super) fn with_recoding(graph: &GraphRewriter, work: &Work) -> Option<Work> {
    let Plan::Recode(Recode { recoding: later, .. }) = &work.plan else { return None };
    // Where two contractions meet, take the later one: the earlier one's operands can then be freed.
    let mut sides: Vec<_> = (0..work.inputs.len()).collect();
    sides.sort_by_key(|&side| std::cmp::Reverse(work.inputs[side]));
    sides.into_iter().find_map(|side| {
        let node = work.inputs[side];
        let other = work.inputs.get(1 - side);
        let producer =
            graph.work(node).filter(|_| graph.only_feeds(node, work) && other != Some(&node))?;
        let mut plan = producer.plan.clone();
        let own = match &mut plan {
            Plan::ByteContraction(ByteContraction { epilogue: Some(epilogue), .. }) => {
                &mut epilogue.recoding
            }
            Plan::Recode(plan) => &mut plan.recoding,
            _ => return None,
        };
        if let Some(sum @ CodeSum { terms, .. }) = later.sum {
            (own.sum.is_none() && own.table.is_none()).then_some(())?;
            own.sum = Some(CodeSum { terms: [terms[side], terms[1 - side]], ..sum });
        }
        if let Some(second) = &later.table {
            let composed =
                own.table.take().map(|first| Arc::new(first.map(|code| second[usize::from(code)])));
            own.table = composed.or_else(|| Some(second.clone()));
        }
        let inputs = producer.inputs.iter().chain(other).copied().collect();
        Some(Work { plan, inputs, step: work.step.after(&producer.step) })
    })
}
