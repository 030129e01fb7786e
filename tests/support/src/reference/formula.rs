//! Formulas and folds.

use samebits::internals::{Formula, Node, Reduce, ReduceOp};

use super::scalar::apply;
use super::{Memory, coordinates};

/// Chunks of 1,024, dealt to 32 lanes that fold by halving; then the chunks, by the same rule.
fn fold(fold: ReduceOp, values: &[u32]) -> u32 {
    if values.len() > 1024 {
        let chunks: Vec<u32> = values.chunks(1024).map(|chunk| self::fold(fold, chunk)).collect();
        return self::fold(fold, &chunks);
    }
    let combine = |a, b| apply(fold.op(), [a, b, 0]);
    let mut lanes = [fold.identity(); 32];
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
pub fn rows(formula: &Formula, row_len: usize, inputs: &[Memory]) -> Vec<u32> {
    let mut values: Vec<Vec<u32>> = Vec::new();
    for (node, &per_row) in formula.body.nodes.iter().zip(&formula.body.per_row) {
        let value_at = |index: usize| match *node {
            Node::Constant(constant) => formula.constants[constant],
            Node::Operand(operand) => {
                let operand = &formula.operands[operand];
                let address = operand.layout.address(index);
                operand
                    .input
                    .map_or(address as u32, |(input, width)| inputs[input].bits(width, address))
            }
            Node::Apply(op, arguments) => {
                apply(op, arguments.map(|argument| values[argument][index]))
            }
            Node::Reduce(kind, argument) => {
                fold(kind, &values[argument][index * row_len..][..row_len])
            }
            Node::Broadcast(argument) => values[argument][index / row_len],
        };
        values.push(
            (0..if per_row { formula.len / row_len } else { formula.len }).map(value_at).collect(),
        );
    }
    values.pop().unwrap()
}

pub fn reduce(plan: &Reduce, inputs: &[Memory]) -> Vec<u32> {
    let values = rows(&plan.formula, 1, inputs);
    let output = |index| {
        let [outer, chunk, inner] = coordinates(index, [plan.outer, plan.chunks(), plan.inner]);
        let along = chunk * 1024..plan.len.min((chunk + 1) * 1024);
        fold(
            plan.reduction,
            &along
                .map(|at| values[(outer * plan.len + at) * plan.inner + inner])
                .collect::<Vec<_>>(),
        )
    };
    (0..plan.output_len()).map(output).collect()
}
