//! A whole default training run: it learns, keeps its bits, and makes nothing that a GPU flushes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use samebits::internals::{Execute, Input, Origin, Plan, Storage, execute, executor};
use samebits::{Activation, Backend, CpuBackend, DType, Executor, KernelError, Tensor};
use samebits_examples::training::settings::Settings;
use samebits_examples::training::{Run, SCHEDULED_STEPS};

/// The CPU, keeping the least magnitude, other than zero, in any `f32` result of any plan.
struct Watched {
    /// Its bits less 1. Magnitudes are ordered as their bits are, and the subtraction puts zero last.
    rank: AtomicU32,
}

impl Watched {
    fn new() -> Self {
        Self { rank: AtomicU32::new(f32::MAX.to_bits()) }
    }

    fn least(&self) -> f32 {
        f32::from_bits(self.rank.load(Relaxed) + 1)
    }
}

impl Execute for Watched {
    #[expect(unsafe_code, reason = "it stands in front of an executor")]
    fn run(&self, plan: &Plan, inputs: &[Input]) -> Result<Arc<Storage>, KernelError> {
        // SAFETY: the plan is one that an operation has made for these inputs.
        unsafe { execute(CpuBackend.executor()) }.run(plan, inputs)
    }

    fn run_for(
        &self,
        origin: Origin,
        plan: &Plan,
        inputs: &[Input],
    ) -> Result<Arc<Storage>, KernelError> {
        let result = self.run(plan, inputs)?;
        if origin.dtype == DType::F32 {
            let values =
                result.host()?.bytes().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
            let ranks = values.map(|x| x.abs().to_bits().wrapping_sub(1));
            self.rank.fetch_min(ranks.fold(u32::MAX, u32::min), Relaxed);
        }
        Ok(result)
    }
}

impl Backend for Watched {
    fn executor(&self) -> Executor<'_> {
        executor(self)
    }
}

#[test]
fn the_watch_sees_a_subnormal_and_passes_over_zeros() {
    let backend = Watched::new();
    let values = Tensor::from_vec([4], vec![0.0, -0.0, 1.0, -1e-40]).unwrap();
    backend.activate(&values, Activation::Relu).unwrap();
    assert_eq!(backend.least(), 1.0);
    backend.neg(&values);
    assert_eq!(backend.least(), 1e-40);
}

#[test]
fn the_default_run_learns_the_shapes_without_a_subnormal() {
    let backend = Watched::new();
    let mut run = Run::new(Settings::default()).unwrap();
    assert!(run.held_out_accuracy(&backend).unwrap() < 0.25, "chance is one in eight");
    for _ in 0..SCHEDULED_STEPS {
        run.step(&backend).unwrap();
    }
    let (accuracy, least) = (run.held_out_accuracy(&backend).unwrap(), backend.least());
    println!("accuracy {accuracy}, least magnitude {least:e}");
    assert!(accuracy >= 0.95);
    assert!(least.is_normal());
    let last_line = format!("digest weights {}", run.weights_digest().unwrap());
    let manual = include_str!("../../../docs/train.md");
    assert!(manual.contains(&last_line), "docs/train.md promises another than {last_line}");
}
