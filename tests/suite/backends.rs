//! The one list of backends under test.

use std::sync::LazyLock;

use samebits::{BackwardOps, CpuBackend, InstructionSet};
pub use samebits_testing::threads::{ALWAYS_PARALLEL, never_parallel, threaded};

use crate::compare::Verdict;
use crate::table::{self, Case, Outcome};

pub struct Named {
    pub name: String,
    pub backend: Box<dyn BackwardOps + Send + Sync>,
    /// A GPU in native mode, which is let off the cases that have `subnormal` in their name.
    may_flush: bool,
    is_software_gpu: bool,
}

impl Named {
    fn new(name: impl Into<String>, backend: impl BackwardOps + Send + Sync + 'static) -> Self {
        Self {
            name: name.into(),
            backend: Box::new(backend),
            may_flush: false,
            is_software_gpu: false,
        }
    }
}

/// Every way to run an operation. Tests share these, so they also meet concurrent callers.
pub fn all() -> &'static [Named] {
    static ALL: LazyLock<Vec<Named>> = LazyLock::new(|| {
        let mut all = vec![Named::new("CpuBackend", CpuBackend)];
        for set in InstructionSet::available() {
            for threads in [1, 3] {
                let backend = threaded(threads, ALWAYS_PARALLEL).with_instruction_set(set).unwrap();
                all.push(Named::new(format!("{set}, {threads} threads"), backend));
            }
            let backend = threaded(2, ALWAYS_PARALLEL).with_instruction_set(set).unwrap();
            for unit in backend.integer_units().into_iter().rev().skip(1) {
                all.push(Named::new(
                    format!("{set}, {unit}"),
                    backend.clone().with_integer_limit(unit),
                ));
            }
        }
        for threads in [1, 2, 3, 7] {
            for (label, config) in [("zero", ALWAYS_PARALLEL), ("disabled", never_parallel())] {
                let name = format!("{threads} threads, thresholds {label}");
                all.push(Named::new(name, threaded(threads, config)));
            }
        }
        all.push(Named::new("2 threads, default thresholds", threaded(2, Default::default())));
        #[cfg(feature = "gpu")]
        all.extend(crate::gpu::backends().iter().map(|gpu| Named {
            may_flush: gpu.mode() == samebits::GpuMode::Native,
            is_software_gpu: gpu.adapter().is_software(),
            ..Named::new(format!("the GPU in {} mode", gpu.mode()), gpu.clone())
        }));
        all
    });
    &ALL
}

/// Runs the case on every backend, up to the first whose outcome `check` refuses.
pub fn check_all(case: &Case, check: impl Fn(Outcome) -> Verdict) -> Verdict {
    check_on(all().iter(), case, check)
}

/// The backends for tests that go through the whole table. A software GPU keeps too few compiled
/// shaders for that, so `gpu::whole_table` takes it through the table in order.
/// `SAMEBITS_EXHAUSTIVE=1` puts it through these tests as well.
pub fn bulk() -> impl Iterator<Item = &'static Named> {
    let exhaustive = crate::skip::exhaustive();
    all().iter().filter(move |named| exhaustive || !named.is_software_gpu)
}

/// [`check_all`] on the [`bulk`] backends.
pub fn check_bulk(case: &Case, check: impl Fn(Outcome) -> Verdict) -> Verdict {
    check_on(bulk(), case, check)
}

fn check_on<'a>(
    backends: impl Iterator<Item = &'a Named>,
    case: &Case,
    check: impl Fn(Outcome) -> Verdict,
) -> Verdict {
    let bound = backends.filter(|named| !(named.may_flush && case.name.contains("subnormal")));
    for Named { name, backend, .. } in bound {
        check(table::run(backend.as_ref(), case)).map_err(|why| format!("on {name}: {why}"))?;
    }
    #[cfg(feature = "gpu")]
    assert!(
        crate::gpu::backends().iter().all(|gpu| gpu.cpu_fallbacks() == 0),
        "work went to the CPU"
    );
    Ok(())
}
