//! Running a graph, a part at a time.

mod cache;
mod program;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use cache::Cache;
pub use program::Program;
use samebits::{Backend, CompileOptions, CpuBackend, InputBuffer, KernelError, Pipeline, Recorder};

use crate::array::Item;
use crate::error::{Error, Result, invalid};
use crate::graph::{Context, Node, Part, Schedule, Subgraph};
use crate::lowering::{check_guards, literals};
use crate::operators::Body;
use crate::scope::Scope;
use crate::signature::Signature;

/// Stops the runs that it is given to, from any thread. Its clones are the same token.
#[derive(Clone, Debug, Default)]
#[doc(alias("RunOptions", "terminate"))]
pub struct CancelToken(Arc<AtomicBool>);

impl CancelToken {
    /// One that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes each run end with [`Error::Cancelled`] at its next step on a CPU, or its next part on a GPU.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// What a run is about to do, or has done.
pub enum Event<'a> {
    Pipeline(&'a Pipeline, &'a [InputBuffer<'a>]),
    Eager(&'a Node, &'a Item),
}

pub type Observer<'a> = &'a dyn Fn(Event) -> Result<()>;

/// One run of a model.
pub struct Run<'a> {
    pub backend: &'a dyn Backend,
    /// The backend that the recordings are tuned for.
    pub tuning: &'a dyn Backend,
    pub options: &'a CompileOptions,
    pub cache: &'a Cache,
    /// From [`Cache::now`].
    pub started: u64,
    pub is_cancelled: &'a dyn Fn() -> bool,
    pub observer: Observer<'a>,
}

fn scope_with(schedule: &Schedule, inputs: Vec<Item>) -> Scope<'_> {
    let mut scope = Scope::new(&schedule.graph, &literals(schedule).values);
    for (&id, item) in schedule.inputs.iter().zip(inputs) {
        let item = match item {
            Item::Tensor(array) if array.bytes.is_some() && !schedule.only_pipelines_read(id) => {
                Item::Tensor(array.widened(&CpuBackend))
            }
            item => item,
        };
        scope.values.insert(id, item);
    }
    scope
}

impl Run<'_> {
    /// Compiles the first part, for inputs that need not have values.
    pub fn prepare(&self, schedule: &Schedule, inputs: Vec<Item>) -> Result<Arc<Program>> {
        let lease = self.lease(schedule, 0, &scope_with(schedule, inputs))?;
        Ok(lease.program.clone())
    }

    fn lease(&self, schedule: &Schedule, part: usize, scope: &Scope) -> Result<cache::Lease<'_>> {
        let compile = || {
            let recorder = Recorder::tuned_for(self.tuning);
            Program::new(schedule, part, scope, recorder, self.backend, self.options)
        };
        self.cache.lease(program::key(schedule, part, scope)?, self.started, compile)
    }

    fn expect_not_cancelled(&self) -> Result<()> {
        if (self.is_cancelled)() { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub fn graph(&self, schedule: &Schedule, inputs: Vec<Item>) -> Result<Vec<Item>> {
        let mut scope = scope_with(schedule, inputs);
        for (number, part) in schedule.parts.iter().enumerate() {
            self.expect_not_cancelled()?;
            for node in part.eager.iter().map(|&index| &schedule.graph.nodes[index]) {
                self.eagerly(node, &mut scope, self.observer)?;
            }
            if !part.exports.is_empty() {
                let mut lease = self.lease(schedule, number, &scope)?;
                match lease.run(schedule, part, &scope, self.observer, self.is_cancelled) {
                    Ok(results) => scope.values.extend(results),
                    Err(Error::Kernel(KernelError::Cancelled)) => return Err(Error::Cancelled),
                    Err(error) => return Err(self.with_its_node(error, schedule, part, scope)),
                }
            }
            part.expiring.iter().for_each(|id| drop(scope.values.remove(id)));
        }
        let output =
            |&id| scope.item(id).cloned().ok_or_else(|| invalid!("an output has no value"));
        schedule.graph.outputs.iter().map(output).collect()
    }

    fn eagerly(&self, node: &Node, scope: &mut Scope, observer: Observer) -> Result<()> {
        if !scope.is_live(node) {
            return Ok(());
        }
        let run = || {
            let body =
                node.body.as_deref().map(|subgraph| BoundBody { run: self, subgraph, scope });
            let context =
                Context { body: body.as_ref().map(|body| body as &dyn Body), ..Context::default() };
            let (results, guards) = node.lower(&scope.inputs(node), self.backend, context)?;
            check_guards(guards)?;
            results.iter().try_for_each(|result| observer(Event::Eager(node, result)))?;
            Ok(results)
        };
        let results = run().map_err(|error: Error| error.at(node))?;
        let variable = |item| {
            if let Item::Tensor(array) = item { Item::Tensor(array.variable()) } else { item }
        };
        scope.set_outputs(node, results.into_iter().map(variable));
        Ok(())
    }

    /// A pipeline that refuses its data, such as a bad index, does not say where. The part's nodes are
    /// run one by one to find out.
    fn with_its_node(
        &self,
        error: Error,
        schedule: &Schedule,
        part: &Part,
        mut scope: Scope,
    ) -> Error {
        if !matches!(error, Error::Kernel(KernelError::InvalidArgument { .. })) {
            return error;
        }
        let is_folded = &literals(schedule).is_folded;
        let nodes: Vec<_> = part
            .recorded
            .iter()
            .filter(|&&index| !is_folded[index])
            .map(|&index| &schedule.graph.nodes[index])
            .collect();
        let reads = nodes
            .iter()
            .enumerate()
            .flat_map(|(place, node)| node.reads().map(move |id| (id, place)));
        let last_reads: std::collections::HashMap<_, _> = reads.collect();
        for (place, node) in nodes.iter().enumerate() {
            match self.eagerly(node, &mut scope, &|_| Ok(())) {
                Ok(()) => node
                    .reads()
                    .filter(|id| last_reads[id] == place)
                    .for_each(|id| drop(scope.values.remove(&id))),
                Err(Error::At { cause, .. })
                    if matches!(*cause, Error::Kernel(KernelError::InvalidArgument { .. })) =>
                {
                    return cause.at(node);
                }
                Err(_) => break,
            }
        }
        error
    }
}

/// A loop's body, with the values that it captures.
struct BoundBody<'a> {
    run: &'a Run<'a>,
    subgraph: &'a Subgraph,
    scope: &'a Scope<'a>,
}

impl Body for BoundBody<'_> {
    fn run(&self, inputs: Vec<Item>) -> Result<Vec<Item>> {
        let captures =
            self.subgraph.captures.iter().map(|&id| self.scope.item(id).cloned()).collect();
        self.run.graph(&self.subgraph.schedule, self.subgraph.inputs(inputs, captures)?)
    }

    fn outputs(&self) -> &[Option<Signature>] {
        &self.subgraph.outputs
    }
}
