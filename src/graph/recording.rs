//! The executor that writes plans down.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Graph, Node, Port, Step, Work};
use crate::error::{KernelError, Result};
use crate::plan::{Execute, Input, Origin, Plan};
use crate::tensor::{Buffer, DType, Element, Remote, Storage, TypedTensor, element_count};

pub struct Recording {
    /// Its address tells this recording's values from another's.
    identity: Arc<()>,
    book: Mutex<Book>,
    piece_len: usize,
    prefers_quads: bool,
}

#[derive(Default)]
struct Book {
    graph: Graph,
    /// The node of each constant, by the address of the storage that the node keeps alive.
    constants: HashMap<usize, usize>,
    /// Each with whether it is an output's.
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
        let (identity, book) = Default::default();
        Self {
            identity,
            book,
            piece_len: target.piece_len(),
            prefers_quads: target.prefers_quads(),
        }
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn input<T: Element>(&self, name: &str, shape: &[usize]) -> Result<TypedTensor<T>> {
        const OPERATION: &str = "Recorder::input";
        element_count(OPERATION, shape)?;
        let book = &mut *self.book();
        let port = book.port(OPERATION, false, name, shape, T::DTYPE)?;
        let bytes = port.bytes();
        let node = book.push(Node::Input(book.graph.inputs.len()));
        book.graph.inputs.push(port);
        Ok(TypedTensor::from_storage(shape, self.storage(node, bytes, OPERATION)))
    }

    pub fn output<T: Element>(&self, name: &str, tensor: &TypedTensor<T>) -> Result<()> {
        let book = &mut *self.book();
        let node = self.node(book, Input::Stored(tensor.storage()))?;
        let port = book.port("Recorder::output", true, name, tensor.shape(), T::DTYPE)?;
        book.graph.outputs.push((port, node));
        Ok(())
    }

    pub fn label(&self, label: &str) {
        self.book().label = (!label.is_empty()).then(|| label.into());
    }

    pub fn finish(self) -> Graph {
        std::mem::take(&mut self.book().graph)
    }

    fn storage(&self, node: usize, bytes: usize, operation: &'static str) -> Arc<Storage> {
        Storage::on_device(bytes, Recorded { recording: self.identity.clone(), node, operation })
    }

    /// Values that were not recorded become a constant.
    fn node(&self, book: &mut Book, input: Input) -> Result<usize> {
        let storage = input.to_storage()?;
        storage.check()?;
        if let Some(&Recorded { ref recording, node, operation }) = storage.remote() {
            let is_mine = Arc::ptr_eq(recording, &self.identity);
            return is_mine.then_some(node).ok_or(KernelError::OnlyRecorded { operation });
        }
        let next = book.graph.nodes.len();
        let node = *book.constants.entry(Arc::as_ptr(&storage).addr()).or_insert(next);
        Ok(if node == next { book.push(Node::Constant(storage)) } else { node })
    }
}

impl Book {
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
        let book = &mut *self.book();
        let inputs = inputs.iter().map(|&input| self.node(book, input)).collect::<Result<_>>()?;
        let node = book.push(Node::Work(Arc::new(Work {
            plan: plan.clone(),
            inputs,
            step: Step::new(origin, book.label.clone()),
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
