//! Formulas and reductions.

use samebits::internals::{Formula, Node, Reduce, ReduceOp, Width};

use super::scalar::apply;
use super::{Memory, coordinates};

/// Chunks of 1,024, dealt to 32 lanes that a halving tree joins; then the chunks, by the same rule.
fn reduced(reduction: ReduceOp, width: Width, values: &[u64]) -> u64 {
    if values.len() > 1024 {
        let chunks: Vec<u64> =
            values.chunks(1024).map(|chunk| reduced(reduction, width, chunk)).collect();
        return reduced(reduction, width, &chunks);
    }
    let combine = |a, b| apply(reduction.op(), width, [a, b, 0]);
    let mut lanes = [reduction.identity().at(width); 32];
    for (index, &value) in values.iter().enumerate() {
        lanes[index % 32] = combine(lanes[index % 32], value);
    }
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] = combine(lanes[lane], lanes[lane + half]);
        }
    }
    lanes[0]
}

/// Evaluates each node over the whole domain.
pub fn rows(formula: &Formula, row_len: usize, inputs: &[Memory]) -> Vec<u64> {
    let lane = formula.body.lane;
    let mut values: Vec<Vec<u64>> = Vec::new();
    for (node, &per_row) in formula.body.nodes.iter().zip(&formula.body.per_row) {
        let value_at = |index: usize| match *node {
            Node::Constant(constant) => formula.constants[constant],
            Node::Operand(operand) => {
                let operand = &formula.operands[operand];
                let address = operand.layout.address(index);
                operand.input.map_or(i64::from(address as i32).cast_unsigned(), |(input, width)| {
                    inputs[input].bits(width, address)
                })
            }
            Node::Apply(op, arguments) => {
                apply(op, lane, arguments.map(|argument| values[argument][index]))
            }
            Node::Reduce(kind, argument) => {
                reduced(kind, lane, &values[argument][index * row_len..][..row_len])
            }
            Node::Broadcast(argument) => values[argument][index / row_len],
        };
        values.push(
            (0..if per_row { formula.len / row_len } else { formula.len }).map(value_at).collect(),
        );
    }
    values.pop().unwrap()
}

pub fn reduce(plan: &Reduce, inputs: &[Memory]) -> Vec<u64> {
    let values = rows(&plan.formula, 1, inputs);
    let output = |index| {
        let [outer, chunk, inner] = coordinates(index, [plan.outer, plan.chunks(), plan.inner]);
        let along = chunk * 1024..plan.len.min((chunk + 1) * 1024);
        reduced(
            plan.reduction,
            plan.formula.body.lane,
            &along
                .map(|at| values[(outer * plan.len + at) * plan.inner + inner])
                .collect::<Vec<_>>(),
        )
    };
    (0..plan.output_len()).map(output).collect()
}
