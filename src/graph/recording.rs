//! The executor that records plans as graph nodes instead of running them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Graph, Node, Port, Step, Work};
use crate::error::{KernelError, Result};
use crate::plan::{Execute, Input, Origin, Plan};
use crate::tensor::{Buffer, DType, Element, Remote, Storage, TypedTensor, count_of};

pub struct Recording {
    /// Its address tells this recording's values from another's.
    identity: Arc<()>,
    state: Mutex<RecordingState>,
    piece_len: usize,
    prefers_quads: bool,
}

#[derive(Default)]
struct RecordingState {
    graph: Graph,
    /// The node of each constant, by the address of the storage that the node keeps alive.
    constants: HashMap<usize, usize>,
    /// The names in use, each with whether it names an output.
    names: HashSet<(bool, String)>,
    label: Option<Arc<str>>,
}

/// What a recorded tensor has in place of values.
struct Recorded {
    recording: Arc<()>,
    node: usize,
    operation: &'static str,
}

impl Remote for Recorded {
    fn read(&self) -> Result<Buffer> {
        Err(KernelError::OnlyRecorded { operation: self.operation })
    }
}

impl Recording {
    /// Operations lower as they would for `target`.
    pub fn new(target: &dyn Execute) -> Self {
        Self {
            identity: Arc::default(),
            state: Mutex::default(),
            piece_len: target.piece_len(),
            prefers_quads: target.prefers_quads(),
        }
    }

    fn state(&self) -> MutexGuard<'_, RecordingState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn input<T: Element>(&self, name: &str, shape: &[usize]) -> Result<TypedTensor<T>> {
        const OPERATION: &str = "Recorder::input";
        count_of::<T>(OPERATION, shape)?;
        let state = &mut *self.state();
        let port = state.port(OPERATION, false, name, shape, T::DTYPE)?;
        let bytes = port.bytes();
        let node = state.push(Node::Input(state.graph.inputs.len()));
        state.graph.inputs.push(port);
        Ok(TypedTensor::from_storage(shape, self.storage(node, bytes, OPERATION)))
    }

    pub fn output<T: Element>(&self, name: &str, tensor: &TypedTensor<T>) -> Result<()> {
        let state = &mut *self.state();
        let node = self.node(state, Input::Stored(tensor.storage()))?;
        let port = state.port("Recorder::output", true, name, tensor.shape(), T::DTYPE)?;
        state.graph.outputs.push((port, node));
        Ok(())
    }

    pub fn label(&self, label: &str) {
        self.state().label = (!label.is_empty()).then(|| label.into());
    }

    pub fn finish(self) -> Graph {
        std::mem::take(&mut self.state().graph)
    }

    fn storage(&self, node: usize, bytes: usize, operation: &'static str) -> Arc<Storage> {
        Storage::on_device(bytes, Recorded { recording: self.identity.clone(), node, operation })
    }

    /// The node of `input`. A tensor that this recording did not produce becomes a constant.
    fn node(&self, state: &mut RecordingState, input: Input) -> Result<usize> {
        let storage = input.to_storage()?;
        storage.check()?;
        if let Some(&Recorded { ref recording, node, operation }) = storage.remote() {
            let is_mine = Arc::ptr_eq(recording, &self.identity);
            return is_mine.then_some(node).ok_or(KernelError::OnlyRecorded { operation });
        }
        let next = state.graph.nodes.len();
        let node = *state.constants.entry(Arc::as_ptr(&storage).addr()).or_insert(next);
        Ok(if node == next { state.push(Node::Constant(storage)) } else { node })
    }
}

impl RecordingState {
    fn push(&mut self, node: Node) -> usize {
        self.graph.nodes.push(node);
        self.graph.nodes.len() - 1
    }

    fn port(
        &mut self,
        operation: &'static str,
        is_output: bool,
        name: &str,
        shape: &[usize],
        dtype: DType,
    ) -> Result<Port> {
        if !self.names.insert((is_output, name.into())) {
            return Err(KernelError::invalid(
                operation,
                "name",
                "a new name",
                format_args!("{name:?} again"),
            ));
        }
        Ok(Port { name: name.into(), shape: shape.into(), dtype })
    }
}

impl Execute for Recording {
    fn run(&self, plan: &Plan, inputs: &[Input]) -> Result<Arc<Storage>> {
        let origin =
            Origin { operation: "a plan", shape: &[plan.output_bytes()], dtype: DType::U8 };
        self.run_for(origin, plan, inputs)
    }

    fn run_for(&self, origin: Origin, plan: &Plan, inputs: &[Input]) -> Result<Arc<Storage>> {
        let state = &mut *self.state();
        let inputs = inputs.iter().map(|&input| self.node(state, input)).collect::<Result<_>>()?;
        let node = state.push(Node::Work(Arc::new(Work {
            plan: plan.clone(),
            inputs,
            step: Step::new(origin, state.label.clone()),
        })));
        Ok(self.storage(node, plan.output_bytes(), origin.operation))
    }

    fn piece_len(&self) -> usize {
        self.piece_len
    }

    fn prefers_quads(&self) -> bool {
        self.prefers_quads
    }

    fn upload(&self, storage: &Arc<Storage>) -> Result<()> {
        storage.check()
    }
}
