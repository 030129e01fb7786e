//! The executor that records plans as graph nodes instead of running them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Graph, Node, Port, State, Step, Work};
use crate::error::{KernelError, Result};
use crate::plan::{Execute, Input, Origin, Plan};
use crate::tensor::{Buffer, DType, Element, Remote, Storage, TypedTensor, count_of};

pub struct Recording {
    /// Its address tells this recording's values from another's.
    identity: Arc<()>,
    state: Mutex<RecordingState>,
    piece_len: usize,
}

#[derive(Default)]
struct RecordingState {
    graph: Graph,
    /// The node of each constant, by the address of the storage that the node keeps alive.
    constants: HashMap<usize, usize>,
    /// The names in use, each with whether it names an output.
    names: HashSet<(bool, String)>,
    label: Option<Arc<str>>,
    /// For each state of the graph: its node, and that of its next value if it has been given one.
    state_nodes: Vec<(usize, Option<usize>)>,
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
        Self { identity: Arc::default(), state: Mutex::default(), piece_len: target.piece_len() }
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

    pub fn state_input<T: Element>(
        &self,
        name: &str,
        initial: &TypedTensor<T>,
    ) -> Result<TypedTensor<T>> {
        const OPERATION: &str = "Recorder::state";
        let values = initial.storage().untracked();
        values.host()?;
        let state = &mut *self.state();
        let port = state.port(OPERATION, false, name, initial.shape(), T::DTYPE)?;
        let node = state.add_state(State { port, initial: values.clone(), fixed_step: None }, None);
        Ok(TypedTensor::from_storage(initial.shape(), self.storage(node, values.size(), OPERATION)))
    }

    pub fn update<T: Element>(&self, name: &str, next: &TypedTensor<T>) -> Result<()> {
        const OPERATION: &str = "Recorder::update";
        let state = &mut *self.state();
        let index = State::find::<T>(OPERATION, &state.graph.state, name, Some(next.shape()))?;
        if state.state_nodes[index].1.is_some() {
            let found = format_args!("{name:?} again");
            return Err(KernelError::invalid(OPERATION, "name", "each state at most once", found));
        }
        state.state_nodes[index].1 = Some(self.node(state, Input::Stored(next.storage()))?);
        Ok(())
    }

    pub fn label(&self, label: &str) {
        self.state().label = (!label.is_empty()).then(|| label.into());
    }

    pub fn finish(self) -> Graph {
        let RecordingState { mut graph, state_nodes, .. } = std::mem::take(&mut *self.state());
        for (State { port, .. }, (node, next)) in graph.state.iter().zip(state_nodes) {
            graph.nodes[node] = Node::Input(graph.inputs.len());
            graph.inputs.push(port.clone());
            graph.outputs.push((port.clone(), next.unwrap_or(node)));
        }
        graph
    }

    fn storage(&self, node: usize, bytes: usize, operation: &'static str) -> Arc<Storage> {
        Storage::on_device(bytes, Recorded { recording: self.identity.clone(), node, operation })
    }

    /// The node of `input`. A tensor that this recording did not produce becomes a constant.
    fn node(&self, state: &mut RecordingState, input: Input) -> Result<usize> {
        let storage = input.to_storage()?.untracked().clone();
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

    /// Returns its node, which becomes an input once all the others are known.
    fn add_state(&mut self, state: State, next: Option<usize>) -> usize {
        let node = self.push(Node::Gone);
        self.graph.state.push(state);
        self.state_nodes.push((node, next));
        node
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

    fn note_fixed_step(
        &self,
        step: u64,
        checksums: &dyn Fn() -> Result<Arc<Storage>>,
    ) -> Result<()> {
        let checksums = checksums()?;
        let state = &mut *self.state();
        let next = self.node(state, Input::Stored(&checksums))?;
        let port = Port { name: String::new(), shape: [4].as_slice().into(), dtype: DType::I32 };
        let initial = Storage::on_host(Buffer::zeroed(port.bytes())?);
        state.add_state(State { port, initial, fixed_step: Some(step) }, Some(next));
        Ok(())
    }

    fn piece_len(&self) -> usize {
        self.piece_len
    }

    fn upload(&self, storage: &Arc<Storage>) -> Result<()> {
        storage.check()
    }
}
