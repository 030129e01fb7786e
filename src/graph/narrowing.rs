//! Keeping a quantized network in bytes between its layers.
//!
//! A value that follows elementwise from one tensor of codes is `table[code]`, whatever its steps were. This
//! pass follows such values through maps, copies, gathers and max pools, and moves the codes in their place. Where
//! one is quantized again, the whole way there becomes a lookup, or nothing. So
//!
//! ```text
//! quantize(silu(dequantize(a)))                    is a table
//! quantize(max_pool(dequantize(a)))                is a pool of bytes
//! quantize(join(dequantize(a), dequantize(b)))     is a join of bytes, with a table for each
//! quantize(relu(dequantize(a) + dequantize(b)))    is a sum of codes
//! ```
//!
//! The tables come from the recorded steps themselves, so no bit changes. The float steps stay in the graph,
//! and are dropped later if nothing reads them.

use std::collections::HashMap;
use std::sync::Arc;

use super::evaluate::{UNBOUNDED, evaluated, quantizing, without_bounds};
use super::layouts::is_flat;
use super::{Graph, Node, Port, Step, Work};
use crate::plan::{
    self, Blend, CodeSum, CodeTable, Dequantizer, Execute, Formula, Gather, Layout, Op, Operand,
    Plan, Pool, PoolKind, Quantizer, Recode, Recoding, StridedCopy,
};
use crate::tensor::Width;

/// The value `table[code]`, for each code of a node of the new graph.
#[derive(Clone)]
struct Coded {
    codes: usize,
    len: usize,
    table: Vec<u32>,
}

#[derive(Clone)]
enum Form {
    Coded(Coded),
    /// A copy of values that have different tables.
    Joined(Arc<StridedCopy>, Vec<Coded>),
    /// A sum of two values, held within these bounds.
    Sum([Coded; 2], [f32; 2]),
}

/// `graph`, whose nodes have become `nodes`, with the steps on bytes added.
pub(super) fn narrowed(graph: &Graph, nodes: &[Node], host: &dyn Execute) -> Graph {
    let input_bytes = graph.inputs.iter().map(Port::bytes).collect();
    let mut pass = Narrowing {
        host,
        input_bytes,
        nodes: Vec::new(),
        forms: HashMap::new(),
        lookups: HashMap::new(),
        unsigned: HashMap::new(),
    };
    let mut moved = Vec::new();
    for node in nodes {
        let new = match node {
            Node::Work(work) => {
                let inputs = work.inputs.iter().map(|&input| moved[input]).collect();
                pass.take(Work { plan: work.plan.clone(), inputs, step: work.step.clone() })
            }
            other => pass.push(other.clone()),
        };
        moved.push(new);
    }
    let outputs = graph.outputs.iter().map(|(port, node)| (port.clone(), moved[*node])).collect();
    Graph { nodes: pass.nodes, outputs, inputs: graph.inputs.clone(), state: graph.state.clone() }
}

/// The new graph so far.
struct Narrowing<'a> {
    host: &'a dyn Execute,
    input_bytes: Vec<usize>,
    nodes: Vec<Node>,
    /// What is known of the nodes that hold words.
    forms: HashMap<usize, Form>,
    /// For codes that are looked up from others: the first codes of that line, and the table from those.
    lookups: HashMap<usize, Coded>,
    /// For signed codes: the unsigned ones that they were made from, whose values rise with them.
    unsigned: HashMap<usize, usize>,
}

fn identity() -> Vec<u32> {
    (0..256).collect()
}

fn sign_flip() -> Vec<u32> {
    (0..256).map(|code| code ^ 0x80).collect()
}

impl Narrowing<'_> {
    fn push(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn push_bytes(&mut self, plan: Plan, inputs: Vec<usize>, step: &Step) -> usize {
        let step = step.of_bytes(plan.output().0);
        self.push(Node::Work(Arc::new(Work { plan, inputs, step })))
    }

    /// Returns the node that has the result of `work`.
    fn take(&mut self, work: Work) -> usize {
        let form = match &work.plan {
            Plan::Map(formula, Width::Bits8) if !formula.body.lane.is_wide() => {
                if let Some(codes) = self.as_codes(formula, &work) {
                    return codes;
                }
                None
            }
            Plan::Map(formula, Width::Bits32) if !formula.body.lane.is_wide() => {
                self.mapped(formula, &work).or_else(|| self.summed(formula, &work))
            }
            _ => self.moved(&work),
        };
        let node = self.push(Node::Work(Arc::new(work)));
        self.forms.extend(form.map(|form| (node, form)));
        node
    }

    fn coded(&self, node: usize) -> Option<&Coded> {
        if let Form::Coded(coded) = self.forms.get(&node)? { Some(coded) } else { None }
    }

    /// The form of what `node` of the formula reads, if it reads all of it in order.
    fn read(&self, formula: &Formula, work: &Work, node: usize) -> Option<&Form> {
        let plan::Node::Operand(index) = formula.body.nodes[node] else { return None };
        let Operand { input: Some((input, Width::Bits32)), layout } = &formula.operands[index]
        else {
            return None;
        };
        let input = work.inputs[*input];
        let is_whole =
            matches!(&self.nodes[input], Node::Work(own) if is_flat(layout, own.plan.output().0));
        self.forms.get(&input).filter(|_| is_whole)
    }

    /// A map whose operands all follow from the same codes.
    fn mapped(&mut self, formula: &Formula, work: &Work) -> Option<Form> {
        let result = formula.body.nodes.len() - 1;
        let host = self.host;
        if let [_] = *formula.operands
            && let Some(node) =
                formula.body.nodes.iter().position(|node| matches!(node, plan::Node::Operand(_)))
            && let Some(Form::Joined(copy, parts)) = self.read(formula, work, node)
        {
            let part = |part: &Coded| {
                Some(Coded {
                    table: evaluated(host, formula, result, 256, |_| Some(&part.table))?,
                    ..*part
                })
            };
            return Some(Form::Joined(
                copy.clone(),
                parts.iter().map(part).collect::<Option<_>>()?,
            ));
        }

        let layout = &formula.operands.first()?.layout;
        let operand =
            |operand: &Operand| match operand.input.filter(|_| operand.layout == *layout)? {
                (input, Width::Bits32) => self.coded(work.inputs[input]).cloned(),
                (input, Width::Bits8) => {
                    let codes = work.inputs[input];
                    let len = self.len_of(codes)?;
                    Some(match self.unsigned.get(&codes) {
                        Some(&codes) => Coded { codes, len, table: sign_flip() },
                        None => Coded { codes, len, table: identity() },
                    })
                }
                _ => None,
            };
        let mut operands: Vec<_> = formula.operands.iter().map(operand).collect::<Option<_>>()?;
        if operands.iter().any(|operand| operand.codes != operands[0].codes) {
            operands = operands.iter().map(|operand| self.at_its_origin(operand)).collect();
        }
        let Coded { codes, len, .. } = operands[0];
        operands.iter().all(|operand| operand.codes == codes).then_some(())?;
        let table = evaluated(host, formula, result, 256, |wanted| {
            let index = formula.operands.iter().position(|operand| operand == wanted)?;
            Some(&operands[index].table)
        })?;
        let codes = if is_flat(layout, len) {
            codes
        } else {
            let dense = Layout::contiguous(&layout.shape());
            let copy = StridedCopy::new([[layout, &dense]].into_iter(), formula.len, Width::Bits8);
            self.push_bytes(Plan::StridedCopy(copy), vec![codes], &work.step)
        };
        Some(Form::Coded(Coded { codes, len: formula.len, table }))
    }

    fn len_of(&self, codes: usize) -> Option<usize> {
        match &self.nodes[codes] {
            Node::Work(work) => Some(work.plan.output_bytes()),
            Node::Input(index) => Some(self.input_bytes[*index]),
            _ => None,
        }
    }

    fn at_its_origin(&self, coded: &Coded) -> Coded {
        let Some(origin) = self.lookups.get(&coded.codes) else { return coded.clone() };
        Coded {
            table: origin.table.iter().map(|&code| coded.table[code as usize]).collect(),
            ..*origin
        }
    }

    /// A sum of two coded values, or bounds on one.
    fn summed(&self, formula: &Formula, work: &Work) -> Option<Form> {
        let (terms, bounds) = self.sum_at(formula, work, formula.body.nodes.len() - 1)?;
        Some(Form::Sum(terms, bounds))
    }

    fn sum_at(
        &self,
        formula: &Formula,
        work: &Work,
        node: usize,
    ) -> Option<([Coded; 2], [f32; 2])> {
        let (inner, bounds) = without_bounds(formula, node, UNBOUNDED);
        if let Some(Form::Sum(terms, bounds)) = self.read(formula, work, inner) {
            return Some((terms.clone(), without_bounds(formula, node, *bounds).1));
        }
        let plan::Node::Apply(Op::Add, [a, b, _]) = formula.body.nodes[inner] else { return None };
        let (Form::Coded(a), Form::Coded(b)) =
            (self.read(formula, work, a)?, self.read(formula, work, b)?)
        else {
            return None;
        };
        Some(([a.clone(), b.clone()], bounds))
    }

    /// A copy, a gather or a max pool of coded values.
    fn moved(&mut self, work: &Work) -> Option<Form> {
        let first = self.coded(*work.inputs.first()?)?.clone();
        let mut inputs = work.inputs.clone();
        inputs[0] = first.codes;
        let plan = match &work.plan {
            Plan::StridedCopy(copy) if copy.width == Width::Bits32 => {
                let parts = work.inputs.iter().map(|&input| self.coded(input).cloned());
                let parts: Vec<_> = parts.collect::<Option<_>>()?;
                let copy = StridedCopy { width: Width::Bits8, ..copy.clone() };
                if parts.iter().any(|part| part.table != first.table) {
                    return Some(Form::Joined(copy.into(), parts));
                }
                inputs = parts.iter().map(|part| part.codes).collect();
                Plan::StridedCopy(copy)
            }
            Plan::Gather(gather) if gather.blend == Blend::Copy(Width::Bits32) => {
                // A negative index gives the value 0, which the code 0 need not stand for.
                let Node::Constant(indices) = &self.nodes[work.inputs[1]] else { return None };
                let indices: &[i32] = bytemuck::cast_slice(indices.host().ok()?.bytes());
                indices.iter().all(|&index| index >= 0).then_some(())?;
                Plan::Gather(Gather { blend: Blend::Copy(Width::Bits8), ..*gather })
            }
            Plan::Pool(pool) if pool.kind == PoolKind::Max => {
                let rises =
                    first.table.is_sorted_by(|&a, &b| f32::from_bits(a) < f32::from_bits(b));
                let mut spans = pool.axes.iter().flat_map(|axis| &axis.spans);
                (rises && spans.all(|span| span.count > 0)).then_some(())?;
                Plan::Pool(Pool { kind: PoolKind::ByteMax, ..pool.clone() })
            }
            _ => return None,
        };
        let len = plan.output().0;
        Some(Form::Coded(Coded { codes: self.push_bytes(plan, inputs, &work.step), len, ..first }))
    }

    /// The node with the bytes of a map, if they can be had from codes.
    fn as_codes(&mut self, formula: &Formula, work: &Work) -> Option<usize> {
        match self.mapped(formula, work) {
            Some(Form::Coded(coded)) => Some(self.looked_up(&coded, &work.step)),
            Some(Form::Joined(copy, parts)) => {
                let inputs = parts.iter().map(|part| self.looked_up(part, &work.step)).collect();
                Some(self.push_bytes(Plan::StridedCopy((*copy).clone()), inputs, &work.step))
            }
            _ => {
                let (scale, zero_point, node) = quantizing(formula)?;
                let ([a, b], bounds) = self.sum_at(formula, work, node)?;
                let terms = [as_dequantizer(&a.table)?, as_dequantizer(&b.table)?];
                let sum = CodeSum { terms, quantizer: Quantizer::new(scale, zero_point, bounds)? };
                let plan =
                    Recode { len: a.len, recoding: Recoding { sum: Some(sum), table: None } };
                Some(self.push_bytes(
                    Plan::Recode(plan),
                    vec![a.codes, b.codes],
                    &work.step.named("add"),
                ))
            }
        }
    }

    /// The node with the low bytes of a coded value.
    fn looked_up(&mut self, coded: &Coded, step: &Step) -> usize {
        let coded = Coded { table: coded.table.iter().map(|bits| bits & 0xff).collect(), ..*coded };
        let origin = self.at_its_origin(&coded);
        if let Some(same) = [&coded, &origin].into_iter().find(|coded| coded.table == identity()) {
            return same.codes;
        }
        let table: CodeTable = std::array::from_fn(|code| coded.table[code] as u8);
        let plan =
            Recode { len: coded.len, recoding: Recoding { sum: None, table: Some(table.into()) } };
        let node = self.push_bytes(Plan::Recode(plan), vec![coded.codes], &step.named("lookup"));
        self.lookups.insert(node, origin);
        self.unsigned.extend((coded.table == sign_flip()).then_some((node, coded.codes)));
        node
    }
}

/// The scale and the zero point that give exactly these values, if there are any.
fn as_dequantizer(table: &[u32]) -> Option<Dequantizer> {
    let zero = table.iter().position(|&bits| bits == 0)?;
    let scale = f32::from_bits(table[if zero == 0 { 1 } else { zero - 1 }]).abs();
    let mut values = (0..256).map(|code| ((code - zero as i32) as f32 * scale).to_bits());
    let fits = Quantizer::allows(scale) && table.iter().all(|&bits| values.next() == Some(bits));
    fits.then_some(Dequantizer { scale, zero_point: zero as u8 })
}
