//! A backend that shows the plans which operations lower to.

use std::sync::{Arc, Mutex};

use samebits::internals::{Execute, Input, Plan, Storage, executor};
use samebits::{Backend, BackwardOps, Executor, KernelError};

use crate::reference::ReferenceBackend;

/// A plan, and the bytes of each of its inputs.
pub type Call = (Plan, Vec<Vec<u8>>);

#[derive(Default)]
pub struct Spy(Mutex<Vec<Call>>);

/// The plans that `operation` runs, in order.
pub fn calls_of<T>(operation: impl FnOnce(&Spy) -> Result<T, KernelError>) -> Vec<Call> {
    let spy = Spy::default();
    operation(&spy).unwrap();
    spy.0.into_inner().unwrap()
}

impl Execute for Spy {
    fn run(&self, plan: &Plan, inputs: &[Input]) -> Result<Arc<Storage>, KernelError> {
        let bytes = inputs.iter().map(|input| input.bytes().unwrap().to_vec()).collect();
        self.0.lock().unwrap().push((plan.clone(), bytes));
        ReferenceBackend.run(plan, inputs)
    }
}

impl Backend for Spy {
    fn executor(&self) -> Executor<'_> {
        executor(self)
    }
}

impl BackwardOps for Spy {}
