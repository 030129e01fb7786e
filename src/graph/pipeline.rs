//! A compiled graph, and the memory that runs it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::fixed_steps::FixedSteps;
use super::port::expect_fitting;
use super::reports::{Savings, Size};
use super::strided_inputs::with_located;
use super::{Port, Profile, State, Step, StepTime, Trace};
use crate::error::{KernelError, Result};
use crate::plan::{Input, InputBuffer, Instruction, Program, Replay, check_float_mode};

/// A profile gives each step's least time in this many runs.
const PROFILED_RUNS: usize = 5;

/// A [`Graph`](super::Graph) compiled for one backend. Clones and threads share its weights, and each
/// runs it through a [`Workspace`](super::Workspace) of its own. It prints its steps, what was fused and its memory.
#[derive(Clone)]
pub struct Pipeline(pub(super) Arc<Compiled>);

pub(super) struct Compiled {
    pub executor: Box<dyn Replay>,
    pub program: Arc<Program>,
    /// One for each instruction.
    pub steps: Vec<Step>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub state: Vec<State>,
    pub fixed_steps: FixedSteps,
    pub savings: Savings,
}

impl Pipeline {
    /// In the order in which [`Workspace::run`](super::Workspace::run) takes them.
    pub fn inputs(&self) -> &[Port] {
        &self.0.inputs
    }

    /// In the order in which [`Workspace::run`](super::Workspace::run) takes them.
    pub fn outputs(&self) -> &[Port] {
        &self.0.outputs
    }

    /// What each [`Workspace`](super::Workspace) keeps from one run to the next, in the order in which it was declared.
    pub fn state(&self) -> impl Iterator<Item = &Port> {
        self.0.state.iter().filter(|state| state.fixed_step.is_none()).map(|state| &state.port)
    }

    /// The passes of one run, in order.
    ///
    /// ```
    /// # use samebits::*;
    /// # let recorder = Recorder::new();
    /// # let x = recorder.input("x", [2])?;
    /// # recorder.output("y", &recorder.relu(&recorder.neg(&x)))?;
    /// # let pipeline = recorder.finish().compile(&CpuBackend)?;
    /// assert_eq!(pipeline.steps()[0].operations(), ["neg", "relu"]);
    /// # Ok::<(), KernelError>(())
    /// ```
    pub fn steps(&self) -> &[Step] {
        &self.0.steps
    }

    /// The size of the arena that holds all intermediate results on a CPU.
    pub fn arena_bytes(&self) -> usize {
        self.0.program.arena_bytes
    }

    /// The size of the constants that the steps read. A CPU keeps a packed copy of weights as well.
    pub fn constant_bytes(&self) -> usize {
        let constants =
            self.0.program.constants().map(|storage| (Arc::as_ptr(storage), storage.size()));
        constants.collect::<HashMap<_, _>>().values().sum()
    }

    /// Times each step: within a run by a GPU's own clock, or else on its own, with its inputs in cache.
    ///
    /// ```
    /// # use samebits::*;
    /// # let recorder = Recorder::new();
    /// # let x = recorder.input("x", [2])?;
    /// # recorder.output("y", &recorder.relu(&recorder.neg(&x)))?;
    /// # let pipeline = recorder.finish().compile(&CpuBackend)?;
    /// println!("{}", pipeline.profile(&[(&Tensor::ones([2])?).into()])?);
    /// # Ok::<(), KernelError>(())
    /// ```
    pub fn profile(&self, inputs: &[InputBuffer<'_>]) -> Result<Profile> {
        self.expect_inputs("Pipeline::profile", inputs)?;
        with_located(inputs, |_| false, |inputs| self.profile_dense(inputs))
    }

    fn profile_dense(&self, inputs: &[InputBuffer]) -> Result<Profile> {
        let program = &self.0.program;
        let mut runner = self.0.executor.runner(program.clone())?;
        let mut least = vec![Duration::MAX; self.steps().len()];
        for _ in 0..PROFILED_RUNS {
            let Some(times) = runner.step_times(inputs)? else {
                least = self.times_alone(inputs)?;
                break;
            };
            least.iter_mut().zip(times).for_each(|(least, time)| *least = time.min(*least));
        }
        let row = |((step, instruction), time): ((&Step, &Instruction), Duration)| {
            let read = instruction.inputs.iter().map(|source| program.size_of(source)).sum();
            StepTime::new(step.clone(), &instruction.plan, read, time)
        };
        Ok(Profile {
            steps: self.steps().iter().zip(&program.instructions).zip(least).map(row).collect(),
        })
    }

    fn times_alone(&self, inputs: &[InputBuffer]) -> Result<Vec<Duration>> {
        let Compiled { executor, program, .. } = &*self.0;
        let mut times = Vec::new();
        program.step_through(inputs, &program.state, |number, inputs| {
            let plan = &program.instructions[number].plan;
            let mut least = Duration::MAX;
            let mut timed = || {
                let start = Instant::now();
                let result = executor.run(plan, inputs)?;
                executor.synchronize()?;
                least = least.min(start.elapsed());
                Ok(result)
            };
            let result =
                (1..PROFILED_RUNS).try_for_each(|_| timed().map(drop)).and_then(|()| timed());
            times.push(least);
            result
        })?;
        Ok(times)
    }

    /// The digest of each step's result. Where two backends disagree, the first step that differs is
    /// the cause.
    ///
    /// ```
    /// # use samebits::*;
    /// # let recorder = Recorder::new();
    /// # let x = recorder.input("x", [2])?;
    /// # recorder.output("y", &recorder.relu(&recorder.neg(&x)))?;
    /// # let pipeline = recorder.finish().compile(&CpuBackend)?;
    /// let trace = pipeline.trace(&[(&Tensor::ones([2])?).into()])?;
    /// assert_eq!(trace.steps[0].1, Tensor::zeros([2])?.digest());
    /// # Ok::<(), KernelError>(())
    /// ```
    pub fn trace(&self, inputs: &[InputBuffer<'_>]) -> Result<Trace> {
        self.expect_inputs("Pipeline::trace", inputs)?;
        let Compiled { executor, program, .. } = &*self.0;
        let mut steps = Vec::new();
        let digest = |number: usize, inputs: &[Input]| {
            let step = &self.steps()[number];
            let result = executor.run(&program.instructions[number].plan, inputs)?;
            steps.push((step.clone(), step.digest(result.clone())?));
            Ok(result)
        };
        with_located(
            inputs,
            |_| false,
            |inputs| program.step_through(inputs, &program.state, digest),
        )?;
        Ok(Trace { steps })
    }

    pub(super) fn expect_inputs(
        &self,
        operation: &'static str,
        inputs: &[InputBuffer],
    ) -> Result<()> {
        check_float_mode()?;
        let given = inputs.iter().map(|input| (input.dtype, input.shape, input.values.size()));
        expect_fitting(operation, "inputs", self.inputs(), given)?;
        inputs.iter().try_for_each(|input| match input.values {
            // A replay keeps no history, so a gradient through it would silently be lost.
            Input::Stored(storage) if storage.is_tracked() => {
                let expected = "constants: `detach` them, or record the gradients too";
                Err(KernelError::invalid(operation, "inputs", expected, "a tracked tensor"))
            }
            Input::Stored(storage) => storage.check(),
            Input::Borrowed(_) => Ok(()),
        })
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inputs().iter().try_for_each(|port| writeln!(f, "input {port}"))?;
        self.state().try_for_each(|port| writeln!(f, "state {port}"))?;
        self.steps()
            .iter()
            .enumerate()
            .try_for_each(|(number, step)| writeln!(f, "{number:>5}  {step}"))?;
        self.outputs().iter().try_for_each(|port| writeln!(f, "output {port}"))?;
        writeln!(f, "steps: {} ({})", self.steps().len(), self.0.savings)?;
        write!(
            f,
            "memory: arena {}, constants {}",
            Size(self.arena_bytes()),
            Size(self.constant_bytes())
        )
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline")
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish_non_exhaustive()
    }
}
