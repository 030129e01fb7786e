//! Any operation, with any shapes and options: every backend gives the scalar reference's bits, or its error.
#![no_main]

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use libfuzzer_sys::arbitrary::Unstructured;
use samebits::internals::{Execute, Input, Plan, Storage, executor};
use samebits::{Backend, BackwardOps, Executor, KernelError};
use samebits_fuzz::{BACKENDS, mutations};
use samebits_testing::compare::same_bits;
use samebits_testing::reference::ReferenceBackend;
use samebits_testing::table;

/// The reference, until it has done this many steps.
struct Budget(AtomicUsize);

impl Execute for Budget {
    fn run(&self, plan: &Plan, inputs: &[Input]) -> Result<Arc<Storage>, KernelError> {
        let each = match plan {
            Plan::Contraction(plan) => {
                plan.gemms.iter().map(|gemm| gemm.depth()).max().unwrap_or(0)
            }
            Plan::Pool(pool) => pool.largest_window(),
            Plan::Gather(gather) => gather.taps,
            _ => 8,
        };
        let positions = plan.formula().map_or(plan.output().0, |formula| formula.len);
        let steps = positions.saturating_mul(each.max(8));
        let spent = self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(steps));
        spent.map_err(|_| KernelError::OutOfMemory { bytes: steps })?;
        ReferenceBackend.run(plan, inputs)
    }
}

impl Backend for Budget {
    fn executor(&self) -> Executor<'_> {
        executor(self)
    }
}

impl BackwardOps for Budget {}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(case) = mutations::case(&mut Unstructured::new(bytes)) else { return };
    if std::env::var_os("SHOW_CASE").is_some() {
        eprintln!("{case:?}");
    }
    let expected = table::run(&Budget(1_000_000.into()), &case);
    // A method that returns a plain tensor has its failure inside it.
    let is_held = |outputs: &[table::Value]| outputs.iter().any(table::Value::has_failed);
    if matches!(expected, Err(KernelError::OutOfMemory { .. }))
        || expected.as_deref().is_ok_and(is_held)
    {
        return;
    }
    for backend in &*BACKENDS {
        match (table::run(backend, &case), &expected) {
            (found, Ok(expected)) => {
                assert_eq!(same_bits(found, expected), Ok(()), "{case:?} on {backend}")
            }
            (found, Err(expected)) => {
                assert_eq!(found.err().as_ref(), Some(expected), "{case:?} on {backend}")
            }
        }
    }
});
