//! Which of a program's results share a buffer.
//!
//! A dispatch cannot read and write one buffer, so results share whole buffers rather than an arena. The largest
//! are placed first, each in the smallest buffer that is free throughout its life.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::plan::{Argument, Location, Plan, Program};

/// The buffers that are tried for a result, which keeps the time linear.
const MOST_TRIED: usize = 256;

pub struct Sharing {
    /// The size of each buffer, largest first.
    pub sizes: Vec<usize>,
    /// For each instruction, the buffer of its result.
    pub buffers: Vec<usize>,
}

impl Sharing {
    pub fn of(program: &Program) -> Self {
        let instructions = &program.instructions;
        // The last instruction that needs each result. Outputs and checked values are read after the run.
        let mut ends: Vec<_> = (0..instructions.len()).collect();
        for (number, instruction) in instructions.iter().enumerate() {
            let end = if matches!(instruction.plan, Plan::Check(_)) { usize::MAX } else { number };
            for argument in &instruction.inputs {
                if let Argument::Result(earlier) = *argument {
                    ends[earlier] = ends[earlier].max(end);
                }
            }
            if matches!(instruction.location, Location::Output(_)) {
                ends[number] = usize::MAX;
            }
        }

        let bytes = |number: usize| instructions[number].plan.output_bytes();
        let mut order: Vec<_> = (0..instructions.len()).collect();
        order.sort_by_key(|&number| Reverse(bytes(number)));
        let mut sharing = Self { sizes: Vec::new(), buffers: vec![0; instructions.len()] };
        // For each buffer, the lives that it holds, as each one's end by its start.
        let mut lives: Vec<BTreeMap<usize, usize>> = Vec::new();
        for number in order {
            let is_free = |lives: &BTreeMap<_, _>| {
                lives.range(..=ends[number]).next_back().is_none_or(|(_, &end)| end < number)
            };
            let free =
                (0..lives.len()).rev().take(MOST_TRIED).find(|&buffer| is_free(&lives[buffer]));
            let buffer = free.unwrap_or_else(|| {
                sharing.sizes.push(bytes(number));
                lives.push(BTreeMap::new());
                lives.len() - 1
            });
            lives[buffer].insert(number, ends[number]);
            sharing.buffers[number] = buffer;
        }
        sharing
    }
}
