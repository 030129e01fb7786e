//! The memory that runs a pipeline, and the ways to run it.

use std::fmt;

use super::pipeline::Compiled;
use super::port::expect_fitting;
use super::strided_inputs::{reading_views, with_located};
use super::{Outputs, Pipeline, State};
use crate::error::{KernelError, Result};
use crate::plan::{InputBuffer, Layout, OutputBuffer, Runner};
use crate::tensor::{Buffer, Element, Storage, TypedTensor};

impl Pipeline {
    /// Sets aside all the memory that a run needs. On a GPU this also compiles the shaders.
    pub fn workspace(&self) -> Result<Workspace> {
        Ok(Workspace {
            runner: self.0.executor.runner(self.0.program.clone())?,
            pipeline: self.clone(),
            layouts: vec![None; self.inputs().len()],
            submitted: None,
        })
    }
}

/// A run that has not been waited for.
enum Submitted {
    UnderWay,
    Done(Outputs),
}

/// The memory for running a [`Pipeline`], one call at a time.
pub struct Workspace {
    pipeline: Pipeline,
    runner: Box<dyn Runner>,
    /// The strides that the runner follows in each input that is not dense.
    layouts: Vec<Option<Layout>>,
    submitted: Option<Submitted>,
}

impl Workspace {
    /// Fills `outputs` with the bits that eager calls would give, and returns when they are there. After
    /// an error they hold anything, the state is as it was, and the workspace can be used again.
    ///
    /// The first run with a [view](crate::TensorView) of new strides sets the memory aside again. A new
    /// offset costs nothing.
    ///
    /// ```
    /// # use samebits::*;
    /// # let recorder = Recorder::new();
    /// # let x = recorder.input("x", [2])?;
    /// # recorder.output("y", &recorder.relu(&recorder.neg(&x)))?;
    /// # let pipeline = recorder.finish().compile(&CpuBackend)?;
    /// let mut workspace = pipeline.workspace()?;
    /// let mut y = Tensor::zeros([2])?;
    /// workspace.run(&[[-3.0_f32, 4.0][..].into()], &mut [(&mut y).into()])?;
    /// assert_eq!(y.data(), [3.0, 0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    pub fn run(
        &mut self,
        inputs: &[InputBuffer<'_>],
        outputs: &mut [OutputBuffer<'_>],
    ) -> Result<()> {
        self.run_until(inputs, outputs, &|| false)
    }

    /// [`run`](Self::run), which ends with [`KernelError::Cancelled`] once `is_cancelled` says so. A CPU
    /// asks before each step, and a GPU before it submits the run.
    pub fn run_until(
        &mut self,
        inputs: &[InputBuffer<'_>],
        outputs: &mut [OutputBuffer<'_>],
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<()> {
        const OPERATION: &str = "Workspace::run";
        let go_on = || if is_cancelled() { Err(KernelError::Cancelled) } else { Ok(()) };
        self.expect_ready(OPERATION, inputs)?;
        self.expect_outputs(OPERATION, outputs)?;
        self.with_runner(inputs, |runner, inputs| runner.run(inputs, outputs, &go_on))?;
        self.check_fixed_steps()
    }

    /// [`run_until`](Self::run_until) into new tensors on the host, whose memory need not be cleared first.
    ///
    /// ```
    /// # use samebits::*;
    /// # let recorder = Recorder::new();
    /// # let x = recorder.input("x", [2])?;
    /// # recorder.output("y", &recorder.relu(&recorder.neg(&x)))?;
    /// # let mut workspace = recorder.finish().compile(&CpuBackend)?.workspace()?;
    /// let outputs = workspace.run_to_host(&[[-3.0_f32, 4.0][..].into()], &|| false)?;
    /// assert_eq!(outputs.get::<f32>(0)?.data(), [3.0, 0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    pub fn run_to_host(
        &mut self,
        inputs: &[InputBuffer<'_>],
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Outputs> {
        let pipeline = self.pipeline.clone();
        let ports = pipeline.outputs();
        let mut buffers: Vec<_> =
            ports.iter().map(|port| Buffer::reused(port.bytes())).collect::<Result<_>>()?;
        let outputs = ports.iter().zip(&mut buffers).map(|(port, buffer)| OutputBuffer {
            dtype: port.dtype,
            shape: None,
            bytes: buffer.bytes_mut(),
            usable: Ok(()),
        });
        self.run_until(inputs, &mut outputs.collect::<Vec<_>>(), is_cancelled)?;
        Ok(Outputs { values: buffers.into_iter().map(Storage::on_host).collect(), pipeline })
    }

    /// A run whose outputs stay on a GPU until they are read, as those of eager calls do. It waits for the device
    /// only if the pipeline checks indices. On a CPU it is [`run_to_host`](Self::run_to_host).
    pub fn run_on_device(&mut self, inputs: &[InputBuffer<'_>]) -> Result<Outputs> {
        self.expect_ready("Workspace::run_on_device", inputs)?;
        let Some(values) =
            self.with_runner(inputs, |runner, inputs| runner.run_on_device(inputs))?
        else {
            return self.run_to_host(inputs, &|| false);
        };
        self.check_fixed_steps()?;
        Ok(Outputs { pipeline: self.pipeline.clone(), values })
    }

    /// Starts a run, which [`wait`](Self::wait) ends. On a GPU it returns once the inputs are uploaded, so with two
    /// workspaces one frame's transfers overlap another's work. A CPU does the whole run now.
    ///
    /// ```
    /// # use samebits::*;
    /// # let recorder = Recorder::new();
    /// # let x = recorder.input("x", [1])?;
    /// # recorder.output("y", &recorder.neg(&x))?;
    /// # let pipeline = recorder.finish().compile(&CpuBackend)?;
    /// let frames = [[1.0_f32], [2.0], [3.0]];
    /// let mut workspaces = [pipeline.workspace()?, pipeline.workspace()?];
    /// let mut y = [0.0_f32];
    /// for turn in 0..=frames.len() {
    ///     if let Some(frame) = frames.get(turn) {
    ///         workspaces[turn % 2].submit(&[frame[..].into()])?;
    ///     }
    ///     if let Some(earlier) = turn.checked_sub(1) {
    ///         workspaces[earlier % 2].wait(&mut [(&mut y[..]).into()])?;
    ///         assert_eq!(y[0], -frames[earlier][0]);
    ///     }
    /// }
    /// # Ok::<(), KernelError>(())
    /// ```
    pub fn submit(&mut self, inputs: &[InputBuffer<'_>]) -> Result<()> {
        self.expect_ready("Workspace::submit", inputs)?;
        self.submitted =
            Some(match self.with_runner(inputs, |runner, inputs| runner.submit(inputs))? {
                true => Submitted::UnderWay,
                false => Submitted::Done(self.run_to_host(inputs, &|| false)?),
            });
        Ok(())
    }

    /// Fills `outputs` from the run that [`submit`](Self::submit) started.
    pub fn wait(&mut self, outputs: &mut [OutputBuffer<'_>]) -> Result<()> {
        const OPERATION: &str = "Workspace::wait";
        self.expect_outputs(OPERATION, outputs)?;
        match self.submitted.take() {
            Some(Submitted::UnderWay) => {
                self.runner.wait(outputs).and_then(|()| self.check_fixed_steps())
            }
            Some(Submitted::Done(done)) => {
                outputs.iter_mut().zip(&done.values).try_for_each(|(output, values)| {
                    output.bytes.copy_from_slice(values.host()?.bytes());
                    Ok(())
                })
            }
            None => Err(KernelError::invalid(OPERATION, "self", "a submitted run", "none")),
        }
    }

    fn expect_idle(&self, operation: &'static str) -> Result<()> {
        let refusal =
            |_| Err(KernelError::invalid(operation, "self", "a `wait` first", "a submitted run"));
        self.submitted.as_ref().map_or(Ok(()), refusal)
    }

    fn expect_ready(&self, operation: &'static str, inputs: &[InputBuffer]) -> Result<()> {
        self.expect_idle(operation)?;
        self.pipeline.expect_inputs(operation, inputs)
    }

    fn expect_outputs(&self, operation: &'static str, outputs: &[OutputBuffer]) -> Result<()> {
        let given = outputs
            .iter()
            .map(|output| (output.dtype, output.shape.as_deref(), output.bytes.len()));
        expect_fitting(operation, "outputs", self.pipeline.outputs(), given)?;
        outputs.iter().try_for_each(|output| output.usable.clone())
    }

    /// Calls `run` with a runner that follows the strides of these inputs.
    fn with_runner<T>(
        &mut self,
        inputs: &[InputBuffer],
        run: impl FnOnce(&mut dyn Runner, &[InputBuffer]) -> Result<T>,
    ) -> Result<T> {
        let Self { pipeline, runner, layouts, .. } = self;
        let Compiled { executor, program, .. } = &*pipeline.0;
        with_located(
            inputs,
            |view| view.suits(&**executor),
            |inputs| {
                let given = inputs.iter().map(|input| input.view.map(|view| view.layout));
                if !given.clone().eq(layouts.iter().map(Option::as_ref)) {
                    let mut new =
                        executor.runner(reading_views(program, inputs, &**executor)?.into())?;
                    (0..program.state.len())
                        .try_for_each(|index| new.set_state(index, &runner.state(index)?))?;
                    (*runner, *layouts) = (new, given.map(Option::<&Layout>::cloned).collect());
                }
                run(&mut **runner, inputs)
            },
        )
    }

    fn check_fixed_steps(&self) -> Result<()> {
        let Compiled { state, fixed_steps, .. } = &*self.pipeline.0;
        let mut steps =
            state.iter().enumerate().filter_map(|(index, state)| Some((index, state.fixed_step?)));
        steps.try_for_each(|(index, step)| {
            fixed_steps.check(
                step,
                bytemuck::pod_read_unaligned(self.runner.state(index)?.host()?.bytes()),
            )
        })
    }

    /// The present values of a [state](crate::Recorder::state). On a GPU they stay there until they
    /// are read.
    pub fn state<T: Element>(&self, name: &str) -> Result<TypedTensor<T>> {
        self.expect_idle("Workspace::state")?;
        let all = &self.pipeline.0.state;
        let index = State::find::<T>("Workspace::state", all, name, None)?;
        Ok(TypedTensor::from_storage(all[index].port.shape(), self.runner.state(index)?))
    }

    /// Replaces the values of a [state](crate::Recorder::state), as when resuming from a checkpoint.
    pub fn set_state<T: Element>(&mut self, name: &str, values: &TypedTensor<T>) -> Result<()> {
        self.expect_idle("Workspace::set_state")?;
        let all = &self.pipeline.0.state;
        let index = State::find::<T>("Workspace::set_state", all, name, Some(values.shape()))?;
        self.runner.set_state(index, values.storage().untracked())
    }

    /// The pipeline that it runs.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// The memory that it holds: the arena or a GPU's buffers, and the state.
    pub fn bytes(&self) -> usize {
        self.runner.bytes()
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workspace")
            .field("pipeline", &self.pipeline)
            .field("bytes", &self.bytes())
            .finish()
    }
}
