//! Copy elision: removes a copy that only rearranges values, by changing the strides of its reader
//! or its producer.

use super::Work;
use super::layouts::{is_flat, view_of};
use super::rewriter::GraphRewriter;
use crate::plan::{DotKind, Plan, StridedCopy};
use crate::tensor::Width;

/// A step lists all that was fused into it, so a long run of copies is cut at this length.
const MOST_OPERATIONS: usize = 16;

/// `reader`, changed to read a copy's input in place of the copy.
pub(super) fn reading_in_place(graph: &GraphRewriter, reader: &Work) -> Option<Work> {
    // Every input is examined again after each rewrite, so these limits keep the pass linear.
    if reader.inputs.len() > MOST_OPERATIONS || reader.step.operations().len() > 2 * MOST_OPERATIONS
    {
        return None;
    }
    reader.inputs.iter().enumerate().find_map(|(index, &node)| {
        let copy =
            graph.work(node).filter(|copy| copy.step.operations().len() < MOST_OPERATIONS)?;
        let view = view_of(&copy.plan)?;
        let mut plan = reader.plan.clone();
        let changes_nothing = |source: &Work| {
            source.plan.output() == copy.plan.output() && is_flat(&view, copy.plan.output().0)
        };
        match &mut plan {
            // As when a transpose has undone another.
            _ if graph.work(copy.inputs[0]).is_some_and(changes_nothing) => {}
            // A copy that others still need is quicker to read whole than its source is.
            Plan::StridedCopy(StridedCopy { regions, width, .. })
                if *width == copy.plan.output().1
                    && (graph.only_feeds(node, reader)
                        || regions[index].from.count() < view.count()) =>
            {
                regions[index] = regions[index].through(&view)?;
            }
            Plan::Contraction(plan)
                if index < 2
                    && (plan.dot, plan.winograd) == (DotKind::F32, false)
                    && view.innermost().stride == 1 =>
            {
                let [gemm] = &mut *plan.gemms else { return None };
                gemm.read_through(index, &view)?;
            }
            Plan::Attention(plan) => plan.read_through(index, &view)?,
            _ => return None,
        }
        let mut inputs = reader.inputs.clone();
        inputs[index] = copy.inputs[0];
        Some(Work { plan, inputs, step: reader.step.after(&copy.step) })
    })
}

/// Fuses `copy` into the map that feeds it: the map computes its values in the order of the copy.
pub(super) fn as_a_map(graph: &GraphRewriter, copy: &Work) -> Option<Work> {
    let view = view_of(&copy.plan).filter(|view| view.innermost().stride == 1)?;
    let map = graph.work(copy.inputs[0]).filter(|_| graph.only_feeds(copy.inputs[0], copy))?;
    let Plan::Map(formula, Width::Bits32) = &map.plan else { return None };
    if copy.plan.output() != map.plan.output() || map.step.operations().len() >= MOST_OPERATIONS {
        return None;
    }
    let mut formula = formula.clone();
    for operand in &mut formula.operands {
        operand.layout = view.through(&operand.layout)?.coalesced();
    }
    let plan = Plan::Map(formula, Width::Bits32);
    let inputs = map.inputs.clone();
    Some(Work { plan, inputs, step: copy.step.after(&map.step) })
}

/// Fuses `copy` into the attention that feeds it, which then stores its heads where the copy would.
pub(super) fn into_attention(graph: &GraphRewriter, copy: &Work) -> Option<Work> {
    let view = view_of(&copy.plan)?;
    let producer = graph.work(copy.inputs[0]).filter(|_| graph.only_feeds(copy.inputs[0], copy))?;
    let Plan::Attention(plan) = &producer.plan else { return None };
    let mut plan = plan.clone();
    (copy.plan.output() == producer.plan.output()).then_some(())?;
    plan.write_through(&view)?;
    let inputs = producer.inputs.clone();
    Some(Work { plan: Plan::Attention(plan), inputs, step: copy.step.after(&producer.step) })
}
