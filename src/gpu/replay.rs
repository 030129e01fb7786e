//! How a GPU replays a program.

use std::sync::Arc;

use super::Gpu;
use super::frame::Frame;
use super::step_by_step::StepByStep;
use crate::error::Result;
use crate::plan::{Execute, Instruction, Plan, Program, Replay, Runner};

impl Replay for Gpu {
    fn most_inputs(&self) -> usize {
        self.most_buffers() - 1
    }

    fn prepare(&self, program: &Program) -> Result<()> {
        program.constants().try_for_each(|constant| self.upload(constant))
    }

    fn runner(&self, program: Arc<Program>) -> Result<Box<dyn Runner>> {
        Ok(match self.can_record(&program) {
            true => Box::new(Frame::new(self, program)?),
            false => Box::new(StepByStep::new(self, program)),
        })
    }
}

impl Gpu {
    fn can_record(&self, program: &Program) -> bool {
        let runs_here = |Instruction { plan, inputs, .. }: &Instruction| {
            // A shader replaces a bad value by a valid one, which an empty range does not have.
            !matches!(plan, Plan::Check(check) if check.rule.range()[1] == 0)
                && self.can_bind(plan, inputs.iter().map(|argument| program.size_of(argument)))
        };
        let fits_staging = |sizes: &[usize]| {
            let spare = 4 * (sizes.len() + program.instructions.len());
            sizes.iter().fold(spare, |total, &size| total.saturating_add(size))
                <= self.device.largest_binding()
        };
        program.instructions.iter().all(runs_here)
            && program.state.iter().all(|values| values.size() <= self.device.largest_binding())
            && [&program.input_bytes, &program.output_bytes]
                .into_iter()
                .all(|sizes| fits_staging(&sizes[..sizes.len() - program.state.len()]))
    }
}
