//! Plans in a fixed order, with a place for each result, and the traits that replay them.

use std::sync::Arc;
use std::time::Duration;

use super::{Execute, Input, InputBuffer, OutputBuffer, Plan};
use crate::error::Result;
use crate::tensor::Storage;

/// What a compiled pipeline does.
pub struct Program {
    pub instructions: Vec<Instruction>,
    /// The size of each input and of each output, for an executor that stages them.
    pub input_bytes: Vec<usize>,

    pub output_bytes: Vec<usize>,
    pub arena_bytes: usize,
    /// The first values of the state. That is the last inputs and the last outputs: a runner keeps
    /// what one run writes, for the next to read.
    pub state: Vec<Arc<Storage>>,
}

pub struct Instruction {
    pub plan: Plan,
    pub inputs: Vec<Argument>,
    pub location: Location,
    /// The instructions whose results nothing reads after this one.
    pub expiring: Vec<usize>,
}

#[derive(Clone)]
pub enum Argument {
    Input(usize),
    Constant(Arc<Storage>),
    /// The result of an earlier instruction.
    Result(usize),
}

/// Where a result goes.
#[derive(Clone, Copy)]
pub enum Location {
    /// This many bytes into the arena: whole cache lines, which no live result shares.
    Arena(usize),
    Output(usize),
    /// To the next instruction alone, which may take it a band at a time. See [`Replay::banded`].
    Next,
}

/// An executor that programs can be compiled for.
pub trait Replay: Execute + Send {
    /// The most inputs that a plan may have.
    fn most_inputs(&self) -> usize {
        usize::MAX
    }

    /// How many plans from the first on it would run together, with no result but the last kept whole.
    /// Each plan's first input is the result of the one before, which nothing else reads.
    fn banded(&self, _plans: &[&Plan]) -> usize {
        1
    }

    /// Packs or uploads the constants. All runners share them.
    fn prepare(&self, program: &Program) -> Result<()>;

    fn runner(&self, program: Arc<Program>) -> Result<Box<dyn Runner>>;
}

/// The memory for one replay at a time.
pub trait Runner: Send {
    /// The buffers have the program's sizes, and leave out the state. After an error that is unchanged.
    /// It calls `go_on` wherever it could stop, and returns an error of that.
    fn run(
        &mut self,
        inputs: &[InputBuffer],
        outputs: &mut [OutputBuffer],
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<()>;

    /// Starts a run that [`wait`](Self::wait) ends, and says whether it has. One that cannot does nothing.
    fn submit(&mut self, _inputs: &[InputBuffer]) -> Result<bool> {
        Ok(false)
    }

    fn wait(&mut self, _outputs: &mut [OutputBuffer]) -> Result<()> {
        unreachable!("it has started no run")
    }

    /// A run whose outputs stay on a device, if it has one. Otherwise it does nothing.
    fn run_on_device(&mut self, _inputs: &[InputBuffer]) -> Result<Option<Vec<Arc<Storage>>>> {
        Ok(None)
    }

    /// Each instruction's time within one run, if the executor has a clock of its own.
    fn step_times(&mut self, _inputs: &[InputBuffer]) -> Result<Option<Vec<Duration>>> {
        Ok(None)
    }

    /// The values of state number `index`. Later runs do not change them.
    fn state(&self, index: usize) -> Result<Arc<Storage>>;

    /// `values` has that state's size.
    fn set_state(&mut self, index: usize, values: &Arc<Storage>) -> Result<()>;

    /// The memory that it holds.
    fn bytes(&self) -> usize;
}

impl Program {
    /// Goes through the instructions as eager calls would, with new storage for each result. `run` is
    /// given an instruction's number and its inputs.
    pub fn step_through(
        &self,
        inputs: &[InputBuffer],
        state: &[Arc<Storage>],
        mut run: impl FnMut(usize, &[Input]) -> Result<Arc<Storage>>,
    ) -> Result<()> {
        let inputs = inputs.iter().map(|input| input.values.to_storage());
        let inputs: Vec<_> = inputs.chain(state.iter().cloned().map(Ok)).collect::<Result<_>>()?;
        let mut results: Vec<Option<Arc<Storage>>> = Vec::new();
        for (number, instruction) in self.instructions.iter().enumerate() {
            let arguments = instruction.inputs.iter().map(|argument| {
                Input::Stored(match argument {
                    Argument::Input(index) => &inputs[*index],
                    Argument::Constant(storage) => storage,
                    Argument::Result(earlier) => results[*earlier].as_ref().expect("it is live"),
                })
            });
            let result = run(number, &arguments.collect::<Vec<_>>())?;
            results.push(Some(result));
            instruction.expiring.iter().for_each(|&earlier| results[earlier] = None);
        }
        Ok(())
    }

    pub fn size_of(&self, argument: &Argument) -> usize {
        match argument {
            Argument::Input(index) => self.input_bytes[*index],
            Argument::Constant(storage) => storage.size(),
            Argument::Result(earlier) => self.instructions[*earlier].plan.output_bytes(),
        }
    }

    /// Each use of a constant.
    pub fn constants(&self) -> impl Iterator<Item = &Arc<Storage>> {
        let arguments = self.instructions.iter().flat_map(|instruction| &instruction.inputs);
        arguments.filter_map(|argument| match argument {
            Argument::Constant(storage) => Some(storage),
            _ => None,
        })
    }
}
