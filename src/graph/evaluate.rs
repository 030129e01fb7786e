//! Working out part of a formula on the host, while a graph is compiled.

use bytemuck::cast_slice;

use crate::plan::{Execute, Formula, Input, Layout, Node, Op, Operand, Plan};
use crate::tensor::Width;

/// The bits of `node` at each of `len` positions. `values` gives those of an operand, if they can be had.
pub(super) fn evaluated<'a>(
    host: &dyn Execute,
    formula: &Formula,
    node: usize,
    len: usize,
    values: impl Fn(&Operand) -> Option<&'a [u32]>,
) -> Option<Vec<u32>> {
    let mut part = Formula { len, ..formula.up_to(node) };
    let mut inputs = Vec::new();
    for operand in &mut part.operands {
        let values = values(operand).filter(|values| values.len() == len)?;
        *operand = Operand {
            input: Some((inputs.len(), Width::Bits32)),
            layout: Layout::contiguous(&[len]),
        };
        inputs.push(Input::Borrowed(cast_slice(values)));
    }
    let result = host.run(&Plan::Map(part, Width::Bits32), &inputs).ok()?;
    Some(cast_slice(result.host().ok()?.bytes()).to_vec())
}

fn constant(formula: &Formula, node: usize) -> Option<u32> {
    let Node::Constant(index) = formula.body.nodes[node] else { return None };
    Some(formula.constants[index] as u32)
}

/// The scale and the zero point, if `formula` ends by quantizing with constants, and the node that it quantizes.
pub(super) fn quantizing(formula: &Formula) -> Option<(f32, u8, usize)> {
    let &Node::Apply(Op::Quantize, [x, scale, zero_point]) = formula.body.nodes.last()? else {
        return None;
    };
    Some((f32::from_bits(constant(formula, scale)?), constant(formula, zero_point)? as u8, x))
}

/// The node that `node` holds within constant bounds, as a ReLU does, and what those make of `range`.
pub(super) fn without_bounds(formula: &Formula, node: usize, range: [f32; 2]) -> (usize, [f32; 2]) {
    let bound = |node| constant(formula, node).map(f32::from_bits).filter(|bound| !bound.is_nan());
    let Node::Apply(op, [x, second, third]) = formula.body.nodes[node] else {
        return (node, range);
    };
    let bounds = match op {
        Op::Clamp | Op::Bound => bound(second).zip(bound(third)),
        Op::AtLeast | Op::Maximum => bound(second).zip(Some(f32::INFINITY)),
        Op::AtMost | Op::Minimum => Some(f32::NEG_INFINITY).zip(bound(second)),
        _ => None,
    };
    let Some((floor, ceiling)) = bounds else { return (node, range) };
    let (inner, range) = without_bounds(formula, x, range);
    (inner, range.map(|end| end.max(floor).min(ceiling)))
}

pub(super) const UNBOUNDED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];
