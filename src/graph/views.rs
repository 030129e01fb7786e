//! Copy elision: removes a copy that only rearranges values, by changing the strides of its reader
//! or its producer.

use super::Work;
use super::layouts::view_of;
use super::rewriter::GraphRewriter;
use crate::plan::{Axis, DotKind, Gemm, Layout, Plan, Region, StridedCopy};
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
        match &mut plan {
            // A copy that others still need is quicker to read whole than its source is.
            Plan::StridedCopy(StridedCopy { regions, width, .. })
                if *width == copy.plan.output().1
                    && (graph.only_feeds(node, reader)
                        || regions[index].from.count() < view.count()) =>
            {
                regions[index] = region_through(&regions[index], &view)?;
            }
            Plan::Contraction(plan)
                if index < 2
                    && (plan.dot, plan.winograd) == (DotKind::F32, false)
                    && view.innermost().stride == 1 =>
            {
                let [gemm] = &mut *plan.gemms else { return None };
                operand_through(gemm, index, &view)?;
            }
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

fn region_through(Region { from, to }: &Region, view: &Layout) -> Option<Region> {
    let from = Some(from).filter(|from| from.count() > 0)?.through(view)?;
    // The axes of `from` may have been split, and those of `to` are split to match.
    Some(Region::new(from.clone(), Layout::contiguous(&from.shape()).through(to)?))
}

/// Changes the strides of the left operand or the right one, if its rows stay dense.
fn operand_through(gemm: &mut Gemm, operand: usize, view: &Layout) -> Option<()> {
    let entries: Vec<_> = gemm.batch_axes(operand).collect();
    let Gemm { batch, lhs, rhs, columns, .. } = gemm;
    let (offset, matrix) = match operand {
        0 if lhs.is_plain() => {
            let pixels = Axis { len: lhs.positions(), stride: lhs.pitch as isize };
            (lhs.offset, [pixels, Axis { len: lhs.channels, stride: 1 }])
        }
        1 if rhs.axes.len() == 1 => (rhs.offset, [rhs.axes[0], *columns]),
        _ => return None,
    };
    let old = Layout::new(offset, entries.into_iter().chain(matrix));
    let new = Some(&old).filter(|old| columns.len > 1 && old.count() > 0)?.through(view)?;
    let [entries @ .., down, across] = &*new.axes else { return None };
    let is_dense = across.stride == 1 || (operand == 1 && down.stride == 1);
    if entries.len() != batch.len() || !is_dense || new.axes.iter().any(|axis| axis.stride < 0) {
        return None;
    }
    for (axis, entry) in batch.iter_mut().zip(entries) {
        axis.strides[operand] = entry.stride as usize;
    }
    match operand {
        0 => (lhs.offset, lhs.pitch) = (new.offset, down.stride as usize),
        _ => (*rhs, *columns) = (Layout::new(new.offset, [*down]), *across),
    }
    Some(())
}
