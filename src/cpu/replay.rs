//! Replaying a script in one arena.

use std::sync::Arc;

use super::contraction::bands;
use super::list::List;
use super::memory::line_start;
use super::simd::WIDEST;
use super::{Cpu, Workers, contraction};
use crate::error::Result;
use crate::plan::{
    Contraction, Execute, Home, Input, InputBuffer, Instruction, OutputBuffer, Plan, Player,
    Replay, Script, Source,
};
use crate::tensor::Buffer;

impl Replay for Cpu {
    fn banded(&self, plans: &[&Plan]) -> usize {
        bands::count(self, plans.iter().map_while(|plan| as_contraction(plan)))
    }

    fn prepare(&self, script: &Script) -> Result<()> {
        script.constants().try_for_each(|constant| self.upload(constant))?;
        script.instructions.iter().try_for_each(|Instruction { plan, inputs, .. }| {
            match (plan, inputs.get(1)) {
                (Plan::Contraction(plan), Some(Source::Constant(weights))) => {
                    contraction::pack_weights(self, plan, Input::Stored(weights))
                }
                _ => Ok(()),
            }
        })
    }

    fn player(&self, script: Arc<Script>) -> Result<Box<dyn Player>> {
        let memory = Buffer::zeroed(script.arena_bytes.saturating_add(4 * WIDEST))?;
        Ok(Box::new(Arena { cpu: self.clone(), script, memory }))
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
    script: Arc<Script>,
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

impl Player for Arena {
    fn play(&mut self, inputs: &[InputBuffer], outputs: &mut [OutputBuffer]) -> Result<()> {
        let _helpers_stay = self.cpu.workers.as_ref().map(Workers::hold);
        let (memory, instructions) = (self.memory.bytes_mut(), &self.script.instructions);
        let first = 4 * line_start(bytemuck::cast_slice(memory));
        let arena = &mut memory[first..];
        for together in instructions.chunk_by(|earlier, _| matches!(earlier.home, Home::Next)) {
            let Instruction { plan, home, .. } = &together[together.len() - 1];
            let ([offset, len], [index, count]) = match *home {
                Home::Arena(offset) => ([offset, plan.output_bytes()], [0, 0]),
                Home::Output(index) => ([0, 0], [index, 1]),
                Home::Next => unreachable!("the last instruction has no next"),
            };
            let ((in_arena, arena), (output, outputs)) =
                (Around::split(arena, offset, len), Around::split(outputs, index, count));
            let locate = |source| match source {
                &Source::Input(index) => inputs[index].values,
                Source::Constant(storage) => Input::Stored(storage),
                &Source::Result(earlier) => Input::Lent(match instructions[earlier].home {
                    Home::Arena(offset) => {
                        &arena.from(offset)[..instructions[earlier].plan.output_bytes()]
                    }
                    Home::Output(index) => outputs.from(index)[0].bytes,
                    Home::Next => bytemuck::cast_slice::<f32, u8>(&[]),
                }),
            };
            let sources = together.iter().flat_map(|instruction| &instruction.inputs);
            let sources: List<Input> = sources.map(locate).collect();
            let out = output.first_mut().map_or(in_arena, |output| output.bytes);
            if together.len() == 1 {
                self.cpu.run_into(plan, &sources, out)?;
                continue;
            }
            let mut sources = &*sources;
            let layers = together.iter().filter_map(|Instruction { plan, inputs, .. }| {
                as_contraction(plan).zip(sources.split_off(..inputs.len()))
            });
            bands::run(&self.cpu, layers, bytemuck::cast_slice_mut(out))?;
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.script.arena_bytes
    }
}
