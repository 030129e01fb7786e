//! The backend that records, and the step from its graph to another backend.

use std::fmt;

use super::{Backend, BackwardOps, CpuBackend, Executor};
use crate::cpu::Cpu;
use crate::error::{KernelError, Result};
use crate::graph::{CompileOptions, Graph, Pipeline, Recording};
use crate::tensor::{Element, TypedTensor};

/// A backend that writes operations down, to be compiled and replayed.
///
/// Its results have shapes but no values: reading one is [`KernelError::OnlyRecorded`]. Any other
/// tensor that an operation is given becomes a constant of the graph, with the values that it has now.
///
/// ```
/// use samebits::{Backend, CpuBackend, Recorder, Tensor};
///
/// let weight = Tensor::filled([3, 2], 0.5)?;
/// let recorder = Recorder::new();
/// let x = recorder.input("x", [1, 3])?;
/// recorder.output("y", &recorder.relu(&recorder.matmul_2d(&x, &weight)?))?;
/// let mut workspace = recorder.finish().compile(&CpuBackend)?.workspace()?;
///
/// let x = Tensor::ones([1, 3])?;
/// let mut y = Tensor::zeros([1, 2])?;
/// workspace.run(&[(&x).into()], &mut [(&mut y).into()])?;
/// assert_eq!(y.data(), [1.5, 1.5]);
/// # Ok::<(), samebits::KernelError>(())
/// ```
pub struct Recorder(Recording);

impl Recorder {
    /// An empty recording, [tuned for](Self::tuned_for) one CPU thread.
    pub fn new() -> Self {
        Self::tuned_for(&CpuBackend)
    }

    /// An empty recording in which attention is cut up, and codes are packed, as suits `backend`. That
    /// changes only speed: the graph can be compiled for any backend.
    pub fn tuned_for(backend: &(impl Backend + ?Sized)) -> Self {
        Self(Recording::new(backend.executor().0))
    }

    /// A tensor that stands for the next input of each run.
    pub fn input<T: Element>(
        &self,
        name: &str,
        shape: impl AsRef<[usize]>,
    ) -> Result<TypedTensor<T>> {
        self.0.input(name, shape.as_ref())
    }

    /// Makes `tensor` the next output of each run.
    pub fn output<T: Element>(&self, name: &str, tensor: &TypedTensor<T>) -> Result<()> {
        self.0.output(name, tensor)
    }

    /// A tensor that each [`Workspace`](crate::Workspace) keeps on its device from one run to the next,
    /// such as a weight in training. The first run reads `initial`. States and inputs share their names.
    ///
    /// ```
    /// # use samebits::*;
    /// let recorder = Recorder::new();
    /// let total = recorder.state("total", &Tensor::scalar(1.0))?;
    /// recorder.update("total", &recorder.mul_scalar(&total, 2.0))?;
    /// let mut workspace = recorder.finish().compile(&CpuBackend)?.workspace()?;
    /// (0..3).try_for_each(|_| workspace.run(&[], &mut []))?;
    /// assert_eq!(workspace.state::<f32>("total")?.data(), [8.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    pub fn state<T: Element>(
        &self,
        name: &str,
        initial: &TypedTensor<T>,
    ) -> Result<TypedTensor<T>> {
        self.0.state_input(name, initial)
    }

    /// Makes `next` what the following run reads as the [`state`](Self::state) of this name. Without
    /// this call, that state keeps its values.
    pub fn update<T: Element>(&self, name: &str, next: &TypedTensor<T>) -> Result<()> {
        self.0.update(name, next)
    }

    /// Names the work that is recorded from now on, for profiles and traces. An empty label is none.
    ///
    /// ```
    /// # use samebits::*;
    /// let recorder = Recorder::new();
    /// let x = recorder.input("x", [2])?;
    /// recorder.label("head");
    /// recorder.output("y", &recorder.relu(&x))?;
    /// let pipeline = recorder.finish().compile(&CpuBackend)?;
    /// assert_eq!(pipeline.steps()[0].to_string(), "relu -> f32 [2] in head");
    /// # Ok::<(), KernelError>(())
    /// ```
    pub fn label(&self, label: &str) {
        self.0.label(label);
    }

    /// What has been recorded.
    pub fn finish(self) -> Graph {
        self.0.finish()
    }
}

impl Default for Recorder {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}

impl Backend for Recorder {
    fn executor(&self) -> Executor<'_> {
        Executor(&self.0)
    }
}

impl BackwardOps for Recorder {}

impl Graph {
    /// Drops unused work, folds constants, fuses, lays out memory, and packs or uploads the weights. The
    /// pipeline runs on the backend's [`executor`](Backend::executor), whatever methods it overrides.
    ///
    /// Folding trades memory for time: quantized weights that meet a float operand are kept as floats.
    pub fn compile(&self, backend: &(impl Backend + ?Sized)) -> Result<Pipeline> {
        self.compile_with(backend, &CompileOptions::new())
    }

    /// [`compile`](Self::compile), with options.
    pub fn compile_with(
        &self,
        backend: &(impl Backend + ?Sized),
        options: &CompileOptions,
    ) -> Result<Pipeline> {
        let refusal = || {
            KernelError::invalid(
                "Graph::compile",
                "backend",
                "a CPU or a GPU",
                "one that does not run",
            )
        };
        self.compile_for(
            backend.executor().0.replayer().ok_or_else(refusal)?,
            Cpu::sequential(),
            options,
        )
    }
}
