//! Replaying a program in one arena.

use std::sync::Arc;

use super::contraction::bands;
use super::list::List;
use super::memory::line_start;
use super::simd::WIDEST;
use super::{Cpu, Workers, contraction};
use crate::error::Result;
use crate::plan::{
    Argument, Contraction, Execute, Input, InputBuffer, Instruction, Location, OutputBuffer, Plan,
    Program, Replay, Runner,
};
use crate::tensor::Buffer;

impl Replay for Cpu {
    fn banded(&self, plans: &[&Plan]) -> usize {
        bands::count(self, plans.iter().map_while(|plan| as_contraction(plan)))
    }

    fn prepare(&self, program: &Program) -> Result<()> {
        program.constants().try_for_each(|constant| self.upload(constant))?;
        program.instructions.iter().try_for_each(|Instruction { plan, inputs, .. }| {
            match (plan, inputs.get(1)) {
                (Plan::Contraction(plan), Some(Argument::Constant(weights))) => {
                    contraction::pack_weights(self, plan, Input::Stored(weights))
                }
                _ => Ok(()),
            }
        })
    }

    fn runner(&self, program: Arc<Program>) -> Result<Box<dyn Runner>> {
        let memory = Buffer::zeroed(program.arena_bytes.saturating_add(4 * WIDEST))?;
        Ok(Box::new(Arena { cpu: self.clone(), program, memory }))
    }
}

fn as_contraction(plan: &Plan) -> Option<&Contraction> {
    match plan {
        Plan::Contraction(contraction) => Some(contraction),
        _ => None,
    }
}

struct Arena {
    cpu: Cpu,
    program: Arc<Program>,
    memory: Buffer,
}

/// A slice with a part taken out for writing. The rest can still be read.
struct Around<'a, T> {
    before: &'a [T],
    after: &'a [T],
    after_start: usize,
}

impl<'a, T> Around<'a, T> {
    fn split(all: &'a mut [T], start: usize, len: usize) -> (&'a mut [T], Self) {
        let (before, rest) = all.split_at_mut(start);
        let (part, after) = rest.split_at_mut(len);
        (part, Self { before, after, after_start: start + len })
    }

    /// What lies from `start` up to the part, or else to the end.
    fn from(&self, start: usize) -> &'a [T] {
        match start.checked_sub(self.after_start) {
            Some(start) => &self.after[start..],
            None => &self.before[start..],
        }
    }
}

impl Runner for Arena {
    fn run(&mut self, inputs: &[InputBuffer], outputs: &mut [OutputBuffer]) -> Result<()> {
        let _helpers_stay = self.cpu.workers.as_ref().map(Workers::hold);
        let memory = self.memory.bytes_mut();
        let instructions = &self.program.instructions;
        let first = 4 * line_start(bytemuck::cast_slice(memory));
        let arena = &mut memory[first..];
        for together in
            instructions.chunk_by(|earlier, _| matches!(earlier.location, Location::Next))
        {
            let Instruction { plan, location, .. } = &together[together.len() - 1];
            // The result takes a range of the arena or one of the outputs, and an empty range of the other.
            let ([offset, len], [index, count]) = match *location {
                Location::Arena(offset) => ([offset, plan.output_bytes()], [0, 0]),
                Location::Output(index) => ([0, 0], [index, 1]),
                Location::Next => unreachable!("the last instruction has no next"),
            };
            let (in_arena, arena) = Around::split(arena, offset, len);
            let (output, outputs) = Around::split(outputs, index, count);
            let locate = |argument| match argument {
                &Argument::Input(index) => inputs[index].values,
                Argument::Constant(storage) => Input::Stored(storage),
                &Argument::Result(earlier) => {
                    Input::Borrowed(match instructions[earlier].location {
                        Location::Arena(offset) => {
                            &arena.from(offset)[..instructions[earlier].plan.output_bytes()]
                        }
                        Location::Output(index) => outputs.from(index)[0].bytes,
                        Location::Next => bytemuck::cast_slice::<f32, u8>(&[]),
                    })
                }
            };
            let arguments = together.iter().flat_map(|instruction| &instruction.inputs);
            let arguments: List<Input> = arguments.map(locate).collect();
            let out = output.first_mut().map_or(in_arena, |output| output.bytes);
            if together.len() == 1 {
                self.cpu.run_into(plan, &arguments, out)?;
                continue;
            }
            let mut arguments = &*arguments;
            let layers = together.iter().filter_map(|Instruction { plan, inputs, .. }| {
                as_contraction(plan).zip(arguments.split_off(..inputs.len()))
            });
            bands::run(&self.cpu, layers, bytemuck::cast_slice_mut(out))?;
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.program.arena_bytes
    }
}
