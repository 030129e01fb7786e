//! A model on a backend.

use std::cell::RefCell;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use samebits::{Backend, CompileOptions, CpuBackend, Pipeline, Profile, Recorder};

use crate::array::Item;
use crate::error::Result;
use crate::graph::{Interface, Schedule};
use crate::model::Model;
use crate::run::{Cache, CancelToken, Event, Observer, Program, Run};
use crate::signature::{Signature, in_order};
use crate::trace::Trace;
use crate::value::Value;

/// How many sets of overridden weights a session remembers.
const MOST_VARIANTS: usize = 8;

/// A [`Model`] on one backend. It compiles for each new shape of its inputs, and keeps the latest
/// compilations within a bound. Any number of threads can run it at once.
#[doc(alias("InferenceSession", "OrtSession"))]
pub struct Session {
    model: Model,
    /// Gives each run a clone of the backend, which need not be `Sync`.
    backend: Mutex<Box<dyn Fn() -> Box<dyn Backend> + Send>>,
    options: CompileOptions,
    cache: Cache,
    /// The schedules in which some weights are inputs, the latest last.
    variants: Mutex<Vec<Arc<Schedule>>>,
    /// What [`prepare`](Self::prepare) lends.
    prepared: Option<Arc<Program>>,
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
        let backend = backend.clone();
        let mut session = Session {
            model: self.clone(),
            backend: Mutex::new(Box::new(move || Box::new(backend.clone()))),
            options: *options,
            cache: Cache::default(),
            variants: Mutex::default(),
            prepared: None,
        };
        session.prepare_fixed_shapes().map(|()| session)
    }
}

impl Session {
    fn prepare_fixed_shapes(&mut self) -> Result<()> {
        let model = self.model.clone();
        let fixed = |input: &Signature| input.fixed_shape().filter(|_| input.is_tensor());
        if let Some(shapes) = model.inputs().iter().map(fixed).collect::<Option<Vec<_>>>() {
            let names = model.inputs().iter().map(|input| &*input.name);
            self.prepare(&names.zip(shapes.iter().map(Vec::as_slice)).collect::<Vec<_>>())?;
            self.prepared = None;
        }
        Ok(())
    }

    /// The model that it runs.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Compiles for inputs of these shapes, ahead of a run, as far as no shape depends on data. The
    /// pipeline of that first part prints its steps.
    #[doc(alias = "AddFreeDimensionOverride")]
    pub fn prepare(&mut self, shapes: &[(&str, &[usize])]) -> Result<&Pipeline> {
        let (schedule, inputs) = self.admit(shapes, |input, shape| input.placeholder(shape))?;
        self.prepared = None;
        let program =
            self.with_run(&|| false, &|_| Ok(()), |run| run.prepare(&schedule, inputs))?;
        Ok(&self.prepared.insert(program).pipeline)
    }

    /// Takes each input by name, and returns the outputs in the order of [`Model::outputs`].
    pub fn run(&self, inputs: &[(&str, Value)]) -> Result<Vec<Value>> {
        self.run_until(inputs, &CancelToken::new())
    }

    /// [`run`](Self::run), which `token` can stop.
    pub fn run_until(&self, inputs: &[(&str, Value)], token: &CancelToken) -> Result<Vec<Value>> {
        self.outputs(inputs, &|| token.is_cancelled())?.iter().map(Value::of_item).collect()
    }

    /// [`run`](Self::run) for a binding to another language. Each output is held as wide as it is declared,
    /// so none is copied to narrow it. `is_cancelled` is called wherever a token would be checked.
    pub fn run_as_declared(
        &self,
        inputs: &[(&str, Value)],
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Vec<Value>> {
        Ok(self.outputs(inputs, is_cancelled)?.iter().map(Value::as_declared).collect())
    }

    fn outputs(
        &self,
        inputs: &[(&str, Value)],
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Vec<Item>> {
        let (schedule, inputs) = self.admit(inputs, Signature::admit)?;
        self.with_run(is_cancelled, &|_| Ok(()), |run| run.graph(&schedule, inputs))
    }

    /// Times each step of each part's pipeline. The nodes at the cuts between them are left out.
    #[doc(alias("EnableProfiling", "enable_profiling"))]
    pub fn profile(&self, inputs: &[(&str, Value)]) -> Result<Profile> {
        let (schedule, inputs) = self.admit(inputs, Signature::admit)?;
        let whole = RefCell::new(Recorder::new().finish().compile(&CpuBackend)?.profile(&[])?);
        let observer = |event: Event| {
            if let Event::Pipeline(pipeline, inputs) = event {
                whole.borrow_mut().steps.extend(pipeline.profile(inputs)?.steps);
            }
            Ok(())
        };
        self.with_run(&|| false, &observer, |run| run.graph(&schedule, inputs))?;
        Ok(whole.into_inner())
    }

    /// The digest of each step's result. The graph is split into the same steps for every backend,
    /// so where two backends disagree, the first step that differs is the cause.
    pub fn trace(&self, inputs: &[(&str, Value)]) -> Result<Trace> {
        let (schedule, inputs) = self.admit(inputs, Signature::admit)?;
        let steps = RefCell::new(Vec::new());
        let observer = |event: Event| {
            let mut steps = steps.borrow_mut();
            match event {
                Event::Pipeline(pipeline, inputs) => {
                    steps.extend(
                        pipeline
                            .trace(inputs)?
                            .steps
                            .into_iter()
                            .map(|(step, digest)| (step.to_string(), digest)),
                    );
                }
                Event::Eager(node, result) => {
                    steps.push((node.to_string(), Value::of_item(result)?.try_digest()?))
                }
            }
            Ok(())
        };
        self.with_run(&|| false, &observer, |run| {
            Run { tuning: &CpuBackend, cache: &Cache::default(), started: 0, ..run }
                .graph(&schedule, inputs)
        })?;
        Ok(Trace { steps: steps.into_inner() })
    }

    fn with_run<T>(
        &self,
        is_cancelled: &dyn Fn() -> bool,
        observer: Observer,
        work: impl FnOnce(Run) -> T,
    ) -> T {
        let backend = &*self.backend.lock().unwrap_or_else(PoisonError::into_inner)();
        let Self { options, cache, .. } = self;
        work(Run {
            backend,
            tuning: backend,
            options,
            cache,
            started: cache.now(),
            is_cancelled,
            observer,
        })
    }

    /// The schedule for the inputs that are given, and those inputs in its order.
    fn admit<T>(
        &self,
        given: &[(&str, T)],
        admit: impl Fn(&Signature, &T) -> Result<Item>,
    ) -> Result<(Arc<Schedule>, Vec<Item>)> {
        let Interface { inputs, overridable, overridable_ids, .. } = &*self.model.interface;
        let given = in_order(&inputs.iter().chain(overridable).collect::<Vec<_>>(), given)?;
        let (required, optional) = given.split_at(inputs.len());
        let mut items = Vec::new();
        for (input, value) in inputs.iter().zip(required) {
            items.push(value.map_or_else(|| input.left_out(), |value| admit(input, value))?);
        }
        let mut overridden = Vec::new();
        for ((input, &id), value) in overridable.iter().zip(overridable_ids).zip(optional) {
            if let Some(value) = value {
                items.push(admit(input, value)?);
                overridden.push(id);
            }
        }
        if overridden.is_empty() {
            return Ok((self.model.schedule.clone(), items));
        }
        let variants = &mut *self.variants.lock().unwrap_or_else(PoisonError::into_inner);
        let schedule =
            match variants.iter().position(|known| known.inputs[inputs.len()..] == overridden) {
                Some(known) => variants.remove(known),
                None => self.model.schedule_overriding(&overridden),
            };
        variants.drain(..variants.len().saturating_sub(MOST_VARIANTS - 1));
        variants.push(schedule.clone());
        Ok((schedule, items))
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("model", &self.model).finish_non_exhaustive()
    }
}
