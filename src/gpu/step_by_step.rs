//! Running a program eagerly. For programs with a tensor too large to bind, whose steps go to the CPU.

use std::sync::Arc;

use super::Gpu;
use crate::error::Result;
use crate::plan::{Execute, InputBuffer, Instruction, Location, OutputBuffer, Program, Runner};
use crate::tensor::Storage;

pub struct StepByStep {
    gpu: Gpu,
    program: Arc<Program>,
    state: Vec<Arc<Storage>>,
}

impl StepByStep {
    pub fn new(gpu: &Gpu, program: Arc<Program>) -> Self {
        Self { gpu: gpu.clone(), state: program.state.clone(), program }
    }
}

impl Runner for StepByStep {
    fn run(
        &mut self,
        inputs: &[InputBuffer],
        outputs: &mut [OutputBuffer],
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let mut next = self.state.clone();
        self.program.step_through(inputs, &self.state, |number, inputs| {
            go_on()?;
            let Instruction { plan, location, .. } = &self.program.instructions[number];
            let result = self.gpu.run(plan, inputs)?;
            if let Location::Output(index) = *location {
                match index.checked_sub(outputs.len()) {
                    Some(index) => next[index] = result.clone(),
                    None => outputs[index].bytes.copy_from_slice(result.host()?.bytes()),
                }
            }
            Ok(result)
        })?;
        self.state = next;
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
        self.state.iter().map(|values| 2 * values.size()).sum()
    }
}
