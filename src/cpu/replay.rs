//! Replaying a program in one arena.

use std::sync::Arc;

use super::contraction::bands;
use super::formula::{KeptSchedule, kept_schedule};
use super::list::List;
use super::memory::line_start;
use super::simd::WIDEST;
use super::{Cpu, Workers, codes, contraction};
use crate::error::Result;
use crate::plan::{
    Argument, Contraction, Execute, Input, InputBuffer, Instruction, Location, OutputBuffer, Plan,
    Program, Replay, Runner,
};
use crate::tensor::{Buffer, Storage};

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
                (Plan::ByteContraction(plan), Some(Argument::Constant(weights))) => {
                    codes::pack_weights(self, plan, weights)
                }
                _ => Ok(()),
            }
        })
    }

    fn runner(&self, program: Arc<Program>) -> Result<Box<dyn Runner>> {
        let memory = Buffer::zeroed(program.arena_bytes.saturating_add(4 * WIDEST))?;
        let schedules = program
            .instructions
            .iter()
            .map(|instruction| kept_schedule(&instruction.plan))
            .collect();
        let copy =
            |values: &Arc<Storage>| Buffer::copy_of(values.host()?.bytes()).map(Storage::on_host);
        let [state, next] = [(); 2].map(|()| program.state.iter().map(copy).collect::<Result<_>>());
        Ok(Box::new(Arena {
            cpu: self.clone(),
            memory,
            schedules,
            state: state?,
            next: next?,
            program,
        }))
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
    /// For each instruction.
    schedules: Vec<Option<KeptSchedule>>,
    /// A run reads this and writes `next`, so one that fails changes nothing.
    state: Vec<Arc<Storage>>,
    next: Vec<Arc<Storage>>,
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
    fn run(
        &mut self,
        inputs: &[InputBuffer],
        outputs: &mut [OutputBuffer],
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let _helpers_stay = self.cpu.workers.as_ref().map(Workers::hold);
        let memory = self.memory.bytes_mut();
        let instructions = &self.program.instructions;
        let first = 4 * line_start(bytemuck::cast_slice(memory));
        let arena = &mut memory[first..];
        let mut schedules = self.schedules.iter();
        for together in
            instructions.chunk_by(|earlier, _| matches!(earlier.location, Location::Next))
        {
            go_on()?;
            let Instruction { plan, location, .. } = &together[together.len() - 1];
            let kept = schedules.nth(together.len() - 1).and_then(Option::as_ref);
            // The result takes a range of one of these three, and an empty range of the others.
            let given = outputs.len();
            let ([offset, len], [output, one], [state, other]) = match *location {
                Location::Arena(offset) => ([offset, plan.output_bytes()], [0, 0], [0, 0]),
                Location::Output(index) if index < given => ([0, 0], [index, 1], [0, 0]),
                Location::Output(index) => ([0, 0], [0, 0], [index - given, 1]),
                Location::Next => unreachable!("the last instruction has no next"),
            };
            let (in_arena, arena) = Around::split(arena, offset, len);
            let (output, outputs) = Around::split(outputs, output, one);
            let (state, next) = Around::split(&mut self.next, state, other);
            let locate = |argument| match argument {
                &Argument::Input(index) => match index.checked_sub(inputs.len()) {
                    Some(index) => Input::Stored(&self.state[index]),
                    None => inputs[index].values,
                },
                Argument::Constant(storage) => Input::Stored(storage),
                &Argument::Result(earlier) => match instructions[earlier].location {
                    Location::Arena(offset) => Input::Borrowed(
                        &arena.from(offset)[..instructions[earlier].plan.output_bytes()],
                    ),
                    Location::Output(index) if index < given => {
                        Input::Borrowed(outputs.from(index)[0].bytes)
                    }
                    Location::Output(index) => Input::Stored(&next.from(index - given)[0]),
                    Location::Next => Input::Borrowed(bytemuck::cast_slice::<f32, u8>(&[])),
                },
            };
            let arguments = together.iter().flat_map(|instruction| &instruction.inputs);
            let arguments: List<Input> = arguments.map(locate).collect();
            let out = match (output, state) {
                ([output], _) => &mut *output.bytes,
                (_, [state]) => Storage::make_mut(state)?.bytes_mut(),
                _ => in_arena,
            };
            if together.len() == 1 {
                self.cpu.run_into(plan, kept, &arguments, out)?;
                continue;
            }
            let mut arguments = &*arguments;
            let layers = together.iter().filter_map(|Instruction { plan, inputs, .. }| {
                as_contraction(plan).zip(arguments.split_off(..inputs.len()))
            });
            bands::run(&self.cpu, layers, bytemuck::cast_slice_mut(out))?;
        }
        std::mem::swap(&mut self.state, &mut self.next);
        Ok(())
    }

    fn state(&self, index: usize) -> Result<Arc<Storage>> {
        Ok(self.state[index].clone())
    }

    fn set_state(&mut self, index: usize, values: &Arc<Storage>) -> Result<()> {
        values.host()?;
        self.state[index] = values.clone();
        Ok(())
    }

    fn bytes(&self) -> usize {
        let state: usize = self.state.iter().map(|values| values.size()).sum();
        self.program.arena_bytes + 2 * state
    }
}
