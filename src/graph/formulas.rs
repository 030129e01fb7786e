//! Fusing elementwise steps and broadcasts into the formula that reads them.
//!
//! The steps of a formula round one by one, so joining two changes no bit.

use std::borrow::Cow;

use super::Work;
use super::layouts::{is_flat, view_of};
use super::rewriter::GraphRewriter;
use crate::plan::{Formula, Layout, Node, Op, Operand, Plan, Reduce, Rows};
use crate::tensor::Width;

/// Fusing stops at these sizes, which keep a strip's values in cache and a shader's parameters in
/// their buffer.
const MOST_NODES: usize = 96;
const MOST_OPERANDS: usize = 15;
const MOST_AXES: usize = 256;

/// A formula that is being put together, and the graph's nodes that it reads.
#[derive(Default)]
struct Builder {
    formula: Formula,
    inputs: Vec<usize>,
}

impl Builder {
    /// Appends `inlined`, and returns its result node. `substitute` may supply a formula node to
    /// use in place of a read of a graph node.
    fn append(
        &mut self,
        inlined: &Formula,
        inputs: &[usize],
        substitute: &mut dyn FnMut(&mut Self, usize) -> Option<usize>,
    ) -> usize {
        let mut moved: Vec<usize> = Vec::new();
        for &node in &inlined.body.nodes {
            let node = match node {
                Node::Operand(index) => {
                    let Operand { input, ref layout } = inlined.operands[index];
                    let input = input.map(|(input, width)| (inputs[input], width));
                    let other = input.and_then(|(input, _)| substitute(self, input));
                    other.unwrap_or_else(|| self.operand(input, layout))
                }
                Node::Constant(index) => self.constant(inlined.constants[index]),
                Node::Apply(op, arguments) => {
                    self.push(Node::Apply(op, arguments.map(|argument| moved[argument])))
                }
                Node::Reduce(op, argument) => self.push(Node::Reduce(op, moved[argument])),
                Node::Broadcast(argument) => self.push(Node::Broadcast(moved[argument])),
            };
            moved.push(node);
        }
        moved[moved.len() - 1]
    }

    fn push(&mut self, node: Node) -> usize {
        self.formula.body.push(node)
    }

    fn constant(&mut self, bits: u64) -> usize {
        self.formula.constants.push(bits);
        self.push(Node::Constant(self.formula.constants.len() - 1))
    }

    /// The node that reads an operand. Two reads of one input with the same layout share a node.
    fn operand(&mut self, input: Option<(usize, Width)>, layout: &Layout) -> usize {
        let input = input.map(|(node, width)| (index_in(&mut self.inputs, node), width));
        let index = index_in(&mut self.formula.operands, Operand { input, layout: layout.clone() });
        let known = self.formula.body.nodes.iter().position(|&node| node == Node::Operand(index));
        known.unwrap_or_else(|| self.push(Node::Operand(index)))
    }

    /// Replaces `Bound` by the cheaper `Clamp`, which has the same result where the bounds are
    /// constants other than NaN and zero.
    fn simplify_bounds(&mut self) {
        let Formula { body, constants, .. } = &mut self.formula;
        for index in 0..body.nodes.len() {
            let is_plain = |bound: usize| matches!(body.nodes[bound], Node::Constant(at) if f32::from_bits(constants[at] as u32).abs() > 0.0);
            if let Node::Apply(Op::Bound, arguments @ [_, floor, ceiling]) = body.nodes[index]
                && is_plain(floor)
                && is_plain(ceiling)
            {
                body.nodes[index] = Node::Apply(Op::Clamp, arguments);
            }
        }
    }

    /// `work`, with this formula in place of its own.
    fn finish(self, work: &Work) -> Work {
        let old = work.plan.formula().expect("only formulas are rebuilt");
        let mut formula = Formula { len: old.len, ..self.formula };
        formula.body.lane = old.body.lane;
        let plan = match work.plan {
            Plan::Rows(Rows { row_len, .. }) => Plan::Rows(Rows { formula, row_len }),
            Plan::Reduce(Reduce { reduction, outer, len, inner, .. }) => {
                Plan::Reduce(Reduce { formula, reduction, outer, len, inner })
            }
            ref map => Plan::Map(formula, map.output().1),
        };
        Work { plan, inputs: self.inputs, step: work.step.clone() }
    }
}

/// The place of `item`, which is added if it is new.
fn index_in<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

/// Inlines the scalar constant tensors that a map reads as constants of its formula.
pub(super) fn with_scalars(graph: &GraphRewriter, work: &Work) -> Option<Work> {
    let Plan::Map(formula, _) = &work.plan else { return None };
    work.inputs
        .iter()
        .find_map(|&node| graph.constant(node).filter(|storage| storage.size() == 4))?;
    let reads_words = |node: usize| {
        let mut reads = formula.operands.iter().filter_map(|operand| operand.input);
        reads.all(|(input, width)| work.inputs[input] != node || width == Width::Bits32)
    };
    let mut builder = Builder::default();
    builder.append(formula, &work.inputs, &mut |builder, node| {
        let scalar =
            graph.constant(node).filter(|storage| storage.size() == 4 && reads_words(node))?;
        Some(
            builder
                .constant(bytemuck::pod_read_unaligned::<u32>(scalar.host().ok()?.bytes()).into()),
        )
    });
    if !formula.body.lane.is_wide() {
        builder.simplify_bounds();
    }
    Some(builder.finish(work))
}

/// A strided copy as a formula, if reading its input in place is as fast as reading the copy: a
/// broadcast, or a slice with contiguous rows.
fn as_view(plan: &Plan) -> Option<Formula> {
    let layout = view_of(plan)?;
    let (len, width) = plan.output();
    matches!(layout.innermost().stride, 0 | 1).then(|| {
        let operands = vec![Operand { input: Some((0, width)), layout }];
        let mut formula = Formula { operands, len, ..Formula::default() };
        formula.body.push(Node::Operand(0));
        formula
    })
}

/// What may be fused into a formula.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Producers {
    Views,
    ViewsAndMaps,
}

/// Producer fusion: `reader`, with the producer of one of its inputs inlined into its formula.
pub(super) fn with_a_producer(
    graph: &GraphRewriter,
    reader: &Work,
    producers: Producers,
    most_inputs: usize,
) -> Option<Work> {
    let formula = reader.plan.formula()?;
    // An emulated `f64` step may be a loop, and a shader's invocation takes 32 terms of a reduction. Many
    // such steps would pass the limit that some drivers set on an invocation's iterations.
    let takes_maps = producers == Producers::ViewsAndMaps
        && (matches!(reader.plan, Plan::Map(..)) || !formula.body.lane.is_wide());
    reader.inputs.iter().find_map(|&node| {
        let producer = graph.work(node)?;
        let (len, width) = producer.plan.output();
        let inlined = match &producer.plan {
            Plan::Map(inlined, _)
                if takes_maps
                    && inlined.body.lane == formula.body.lane
                    && graph.only_feeds(node, reader) =>
            {
                Cow::Borrowed(inlined)
            }
            other => Cow::Owned(as_view(other)?),
        };
        let reads_in_order = |Operand { input, layout }: &Operand| {
            input.is_none_or(|(input, read)| {
                reader.inputs[input] != node || (read == width && is_flat(layout, len))
            })
        };
        if !formula.operands.iter().all(reads_in_order) {
            return None;
        }

        let mut builder = Builder::default();
        let mut result = None;
        let inline = |builder: &mut Builder| {
            let value = builder.append(&inlined, &producer.inputs, &mut |_, _| None);
            if width == formula.body.lane || matches!(inlined, Cow::Owned(_)) {
                return value;
            }
            let mask = builder.constant((1 << width.bits()) - 1);
            builder.push(Node::Apply(Op::And, [value, mask, value]))
        };
        builder.append(formula, &reader.inputs, &mut |builder, input| {
            (input == node).then(|| *result.get_or_insert_with(|| inline(builder)))
        });

        let Formula { body, operands, .. } = &builder.formula;
        let axes: usize = operands.iter().map(|operand| operand.layout.axes.len()).sum();
        let fits = body.nodes.len() <= MOST_NODES
            && operands.len() <= MOST_OPERANDS.min(most_inputs)
            && axes <= MOST_AXES
            // Inlining a copy adds no node, so a run of copies needs a limit of its own.
            && reader.step.operations().len() <= 2 * MOST_NODES;
        fits.then(|| Work { step: reader.step.after(&producer.step), ..builder.finish(reader) })
    })
}
