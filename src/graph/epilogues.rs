//! Fusing bias, batch norm, residual and activation into the contraction before them.

use super::Work;
use super::draft::Draft;
use super::formulas::is_flat;
use crate::plan::{
    Contraction, Finish, Formula, Layout, Multiply, Node, Op, Plan, Product, Stages,
};
use crate::tensor::Width;

/// A map, and the contraction whose sums are one of its nodes.
struct Pair<'a> {
    formula: &'a Formula,
    inputs: &'a [usize],
    sums: usize,
    contraction: &'a Contraction,
}

/// The contraction before `map`, with the map as one more stage.
pub(super) fn as_a_stage(draft: &Draft, map: &Work) -> Option<Work> {
    let Plan::Map(formula, Width::Word) = &map.plan else { return None };
    // Where two contractions meet, the other's operands need not be kept.
    let mut candidates: Vec<_> = (0..formula.program.nodes.len())
        .filter_map(|node| Some((read(formula, &map.inputs, node)?, node)))
        .collect();
    candidates.sort_by_key(|&((input, _), _)| std::cmp::Reverse(input));
    candidates.into_iter().find_map(|((input, layout), sums)| {
        let producer = draft.work(input).filter(|_| draft.only_feeds(input, map))?;
        let Plan::Contraction(contraction @ Contraction { multiply: Multiply::Float, .. }) =
            &producer.plan
        else {
            return None;
        };
        let pair = Pair { formula, inputs: &map.inputs, sums, contraction };
        let (stages, operands) = pair.stage().filter(|(_, operands)| {
            is_flat(layout, contraction.len) && !operands.contains(&input)
        })?;
        Some(Work {
            plan: Plan::Contraction(Contraction { stages, ..contraction.clone() }),
            inputs: [&producer.inputs[..], &operands].concat(),
            step: map.step.after(&producer.step),
        })
    })
}

/// The graph's node whose words a formula's node reads, and where.
fn read<'a>(formula: &'a Formula, inputs: &[usize], node: usize) -> Option<(usize, &'a Layout)> {
    let Node::Operand(index) = formula.program.nodes[node] else { return None };
    let (input, Width::Word) = formula.operands[index].input? else { return None };
    Some((inputs[input], &formula.operands[index].layout))
}

impl Pair<'_> {
    /// The stages with the whole map after them, and the inputs that this adds.
    fn stage(&self) -> Option<(Stages, Vec<usize>)> {
        let (nodes, stages) = (&self.formula.program.nodes, self.contraction.stages);
        let (&Node::Apply(op, [a, b, c]), None) = (nodes.last()?, stages.finish) else {
            return None;
        };
        let before_norm = !stages.norm && !stages.scale && !stages.residual;
        let other_of = |wanted: Op| {
            let mut pairs = [(a, b), (b, a)].into_iter();
            pairs.find(|pair| op == wanted && pair.0 == self.sums).map(|pair| pair.1)
        };
        let addend = other_of(Op::Add);

        if let Some(bias) =
            addend.and_then(|node| self.per_channel(node)).filter(|_| before_norm && !stages.bias)
        {
            return Some((Stages { bias: true, ..stages }, vec![bias]));
        }
        if let Some(scale) =
            other_of(Op::Mul).and_then(|node| self.per_channel(node)).filter(|_| before_norm)
        {
            return Some((Stages { scale: true, ..stages }, vec![scale]));
        }
        if let (Op::Fma, Node::Apply(Op::Sub, [sums, mean, _]), true) = (op, nodes[a], before_norm)
            && sums == self.sums
        {
            let vectors = [mean, b, c]
                .into_iter()
                .map(|node| self.per_channel(node))
                .collect::<Option<_>>()?;
            return Some((Stages { norm: true, ..stages }, vectors));
        }
        if let Some((residual, layout)) =
            addend.and_then(|node| read(self.formula, self.inputs, node))
        {
            let fits = !stages.residual && is_flat(layout, self.contraction.len);
            return fits.then(|| (Stages { residual: true, ..stages }, vec![residual]));
        }
        let parameter = |place: usize, node: usize| match nodes[node] {
            _ if place >= op.arity() => Some(0.0),
            Node::Constant(index) => Some(f32::from_bits(self.formula.constants[index])),
            _ => None,
        };
        let finish = Finish { op, parameters: [parameter(1, b)?, parameter(2, c)?] };
        (a == self.sums).then(|| (Stages { finish: Some(finish), ..stages }, Vec::new()))
    }

    /// The vector that `node` reads, if it has a value for each of the contraction's channels.
    fn per_channel(&self, node: usize) -> Option<usize> {
        let &Contraction { ref products, len, channels, .. } = self.contraction;
        let (vector, layout) = read(self.formula, self.inputs, node)?;
        let wanted =
            Layout::contiguous(&[channels]).broadcast(&[len / channels, channels]).coalesced();
        // A channelwise product's kernels take the number of its batch entry for the channel.
        let follows = |product| {
            columns_are_channels(product, channels)
                && (!self.contraction.is_channelwise(product) || product.batches() == channels)
        };
        (*layout == wanted && products.iter().all(follows)).then_some(vector)
    }
}

/// Whether every row of a batch entry starts at one channel, and ends before the channels do.
fn columns_are_channels(product: &Product, channels: usize) -> bool {
    let rows_align = product
        .out
        .axes
        .iter()
        .all(|axis| axis.len <= 1 || axis.stride.unsigned_abs().is_multiple_of(channels));
    let shift: usize =
        product.batch.iter().map(|axis| (axis.len - 1) * (axis.strides[2] % channels)).sum();
    rows_align
        && product.out.offset.is_multiple_of(channels)
        && shift + product.columns.len <= channels
}
