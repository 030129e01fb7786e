//! A model on a backend.

use std::fmt;

use samebits::{Backend, CompileOptions, Pipeline, Profile, Recorder};

use crate::error::Result;
use crate::model::Model;
use crate::program::{Program, buffers};
use crate::signature::{Signature, check_shapes, in_order};
use crate::trace::Trace;
use crate::value::Value;

/// A [`Model`] compiled for one backend, with the memory for one run at a time. It compiles again
/// whenever the inputs' shapes change, so keep one session for each shape that comes often.
#[doc(alias("InferenceSession", "OrtSession"))]
pub struct Session {
    model: Model,
    backend: Box<dyn Backend + Send>,
    options: CompileOptions,
    program: Option<Program>,
}

impl Model {
    /// Compiles it for `backend`: now if the inputs' shapes are fixed, or else when they are known.
    #[doc(alias = "CreateSession")]
    pub fn compile<B>(&self, backend: &B) -> Result<Session>
    where
        B: Backend + Clone + Send + 'static,
    {
        self.compile_with(backend, &CompileOptions::new())
    }

    /// [`compile`](Self::compile), with options.
    #[doc(alias = "SessionOptions")]
    pub fn compile_with<B>(&self, backend: &B, options: &CompileOptions) -> Result<Session>
    where
        B: Backend + Clone + Send + 'static,
    {
        Session::new(self.clone(), Box::new(backend.clone()), *options)
    }
}

impl Session {
    fn new(
        model: Model,
        backend: Box<dyn Backend + Send>,
        options: CompileOptions,
    ) -> Result<Self> {
        let mut session = Self { model, backend, options, program: None };
        if let Some(shapes) = session.model.inputs().iter().map(Signature::fixed_shape).collect() {
            session.specialize(shapes)?;
        }
        Ok(session)
    }

    /// The model that it runs.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Compiles for inputs of these shapes, ahead of a run. The pipeline prints its steps.
    #[doc(alias = "AddFreeDimensionOverride")]
    pub fn prepare(&mut self, shapes: &[(&str, &[usize])]) -> Result<&Pipeline> {
        let shapes =
            in_order(self.model.inputs(), shapes)?.iter().map(|shape| shape.to_vec()).collect();
        Ok(&self.specialize(shapes)?.0.pipeline)
    }

    /// Takes each input by name, and returns the outputs in the order of [`Model::outputs`].
    pub fn run(&mut self, inputs: &[(&str, Value)]) -> Result<Vec<Value>> {
        let model = self.model.clone();
        let (inputs, shapes) = self.checked_inputs(inputs)?;
        let (program, backend) = self.specialize(shapes)?;
        program.run(&model.0, backend, &inputs, |_, _| Ok(()))
    }

    /// Times each step of the pipeline. Nodes that run after it are left out.
    #[doc(alias("EnableProfiling", "enable_profiling"))]
    pub fn profile(&mut self, inputs: &[(&str, Value)]) -> Result<Profile> {
        let (inputs, shapes) = self.checked_inputs(inputs)?;
        Ok(self.specialize(shapes)?.0.pipeline.profile(&buffers(&inputs))?)
    }

    /// The digest of each step's result. The graph is split into the same steps for every backend,
    /// so where two backends disagree, the first step that differs is the cause.
    pub fn trace(&self, inputs: &[(&str, Value)]) -> Result<Trace> {
        let (inputs, shapes) = self.checked_inputs(inputs)?;
        let graph = &self.model.0;
        check_shapes(self.model.inputs(), &shapes)?;
        let backend = &*self.backend;
        let mut program = Program::new(graph, shapes, Recorder::new(), backend, &self.options)?;
        program.trace(graph, backend, &inputs)
    }

    fn checked_inputs<'a>(
        &self,
        inputs: &'a [(&str, Value)],
    ) -> Result<(Vec<&'a Value>, Vec<Vec<usize>>)> {
        let inputs = in_order(self.model.inputs(), inputs)?;
        for (signature, input) in self.model.inputs().iter().zip(&inputs) {
            signature.check_type(input)?;
        }
        let shapes = inputs.iter().map(|input| input.shape().to_vec()).collect();
        Ok((inputs, shapes))
    }

    fn specialize(&mut self, shapes: Vec<Vec<usize>>) -> Result<(&mut Program, &dyn Backend)> {
        check_shapes(self.model.inputs(), &shapes)?;
        let backend = &*self.backend;
        // A program for other shapes is dropped before compiling, so that both are never in memory.
        let kept = self.program.take().filter(|program| program.shapes == shapes);
        let program = match kept {
            Some(program) => program,
            None => Program::new(
                &self.model.0,
                shapes,
                Recorder::tuned_for(backend),
                backend,
                &self.options,
            )?,
        };
        Ok((self.program.insert(program), backend))
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("model", &self.model).finish_non_exhaustive()
    }
}
