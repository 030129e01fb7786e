//! Where each of a program's results lies, and for how long.

use super::arena::Arena;
use crate::error::{KernelError, Result};
use crate::plan::{Argument, Instruction, Location, Replay};

/// The most steps that an executor is offered to run together.
const MOST_BANDED: usize = 8;

/// Places the results that are not outputs, and returns the arena's size.
pub(super) fn place(instructions: &mut [Instruction], executor: &dyn Replay) -> Result<usize> {
    mark_expiring(instructions);
    mark_banded(instructions, executor);
    lay_out(instructions).ok_or(KernelError::OutOfMemory { bytes: usize::MAX })
}

fn mark_expiring(instructions: &mut [Instruction]) {
    let mut is_read_later = vec![false; instructions.len()];
    for Instruction { inputs, expiring, .. } in instructions.iter_mut().rev() {
        for argument in inputs {
            if let Argument::Result(earlier) = *argument
                && !std::mem::replace(&mut is_read_later[earlier], true)
            {
                expiring.push(earlier);
            }
        }
    }
}

fn mark_banded(instructions: &mut [Instruction], executor: &dyn Replay) {
    let mut first = 0;
    while first < instructions.len() {
        let hands_on = |&number: &usize| {
            let Instruction { inputs, expiring, .. } = &instructions[number];
            let is_previous = |argument: &Argument| matches!(argument, &Argument::Result(earlier) if earlier + 1 == number);
            matches!(instructions[number - 1].location, Location::Arena(_))
                && expiring.contains(&(number - 1))
                && inputs.iter().rposition(is_previous) == Some(0)
        };
        let followers =
            (first + 1..instructions.len().min(first + MOST_BANDED)).take_while(hands_on);
        let plans: Vec<_> =
            [first].into_iter().chain(followers).map(|number| &instructions[number].plan).collect();
        let last = first + executor.banded(&plans) - 1;
        instructions[first..last]
            .iter_mut()
            .for_each(|instruction| instruction.location = Location::Next);
        first = last + 1;
    }
}

/// Fills in where each result lies in the arena, and returns the arena's size.
fn lay_out(instructions: &mut [Instruction]) -> Option<usize> {
    let mut arena = Arena::default();
    let mut expired = Vec::new();
    for number in 0..instructions.len() {
        let Instruction { plan, location, expiring, .. } = &mut instructions[number];
        expired.extend_from_slice(expiring);
        match location {
            Location::Arena(offset) => *offset = arena.take(plan.output_bytes())?,
            Location::Output(_) => {}
            // Steps that run together read their inputs until the last is done.
            Location::Next => continue,
        }
        for earlier in expired.drain(..) {
            if let Instruction { plan, location: Location::Arena(offset), .. } =
                &instructions[earlier]
            {
                arena.give_back(*offset, plan.output_bytes());
            }
        }
    }
    Some(arena.bytes)
}
