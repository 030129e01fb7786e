//! Holding an adapter to the CPU's bits before any of a caller's work runs on it.

use std::thread::available_parallelism;

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use super::Executor;
use crate::error::{KernelError, Result};
use crate::gpu::{ATTENTION_TILE_COUNT, Gpu, GpuMode, MATRIX_TILE_COUNT, TILE_COUNT};
use crate::ops::probes::{self, Probe};
use crate::plan::IntegerUnit;
use crate::tensor::Tensor;

/// A probe, and the executor whose shaders it tries.
type Check = (Probe, Gpu);

/// `probe` with general shaders, as eager calls have, and with specialised ones, as pipelines have.
fn both_forms(probe: Probe, gpu: &Gpu) -> [Check; 2] {
    [false, true].map(|always_specialises| {
        let mut gpu = gpu.clone();
        gpu.always_specialises = always_specialises;
        (probe, gpu)
    })
}

/// The two forms take turns, since compiling is most of the time that opening takes.
fn on_each_tile(probe: Probe, gpu: &Gpu, tiles: usize) -> impl Iterator<Item = Check> {
    (0..tiles).map(move |tile| {
        let mut gpu = gpu.clone();
        (gpu.forced_tile, gpu.always_specialises) = (Some(tile), tile % 2 == 0);
        (probe, gpu)
    })
}

/// What differs from the CPU in native mode, in words.
#[derive(Default)]
pub struct Faults {
    /// Rules out native mode altogether.
    pub native: Option<String>,
    /// These rule out the adapter's own `f64`, and its matrix units.
    pub f64: Option<String>,
    pub matrix: Option<String>,
}

pub fn native_faults(gpu: &Gpu) -> Result<Faults> {
    on_every_core(|| {
        // An adapter that fails will most likely fail this one, which spares it the rest.
        if let native @ Some(_) = first_fault(&[(probes::EXPRESSIONS, gpu.clone())])? {
            return Ok(Faults { native, ..Faults::default() });
        }
        let checks = [kernel_checks(gpu), f64_checks(gpu), matrix_checks(gpu)];
        let faults = checks.par_iter().map(|checks| first_fault(checks));
        let mut faults = faults.collect::<Result<Vec<_>>>()?.into_iter();
        let [native, f64, matrix] = [(); 3].map(|()| faults.next().flatten());
        Ok(Faults { native, f64, matrix })
    })
}

fn kernel_checks(gpu: &Gpu) -> Vec<Check> {
    let mut gpu = gpu.clone();
    gpu.integer_unit = IntegerUnit::DotProduct;
    let kernels = [
        probes::CONVOLUTION,
        probes::DEPTHWISE,
        probes::WINOGRAD,
        probes::SOFTMAX,
        probes::CODES,
        probes::DEPTHWISE_CODES,
    ];
    let checks = kernels.into_iter().flat_map(|probe| both_forms(probe, &gpu));
    let [_, specialised] = both_forms(probes::EXPRESSIONS, &gpu);
    let checks =
        checks.chain([specialised]).chain(on_each_tile(probes::CONVOLUTION, &gpu, TILE_COUNT));
    checks.chain(on_each_tile(probes::ATTENTION, &gpu, ATTENTION_TILE_COUNT)).collect()
}

fn matrix_checks(gpu: &Gpu) -> Vec<Check> {
    let checks = on_each_tile(probes::LARGEST_SUMS, gpu, MATRIX_TILE_COUNT)
        .chain(both_forms(probes::CODES, gpu));
    checks.filter(|_| gpu.integer_unit == IntegerUnit::Matrix).collect()
}

fn f64_checks(gpu: &Gpu) -> Vec<Check> {
    let probes = probes::F64_PROBES.into_iter().filter(|_| gpu.f64_mode == GpuMode::Native);
    probes.map(|probe| (probe, gpu.clone())).collect()
}

/// Emulated mode rests on integer arithmetic alone, but a driver can get that wrong too.
pub fn emulated_fault(gpu: &Gpu) -> Result<Option<String>> {
    let probes = [probes::SUBNORMALS, probes::CONVOLUTION, probes::SOFTMAX, probes::CODES];
    on_every_core(|| first_fault(&probes.map(|probe| (probe, gpu.clone()))))
}

/// Most of a check's time is its compiling. The pool is not rayon's global one, which is the caller's to set up.
fn on_every_core<R: Send>(checks: impl FnOnce() -> Result<R> + Send) -> Result<R> {
    let threads = available_parallelism().map_or(1, usize::from);
    let pool = ThreadPoolBuilder::new().num_threads(threads).build();
    pool.map_err(|error| KernelError::ThreadPool { threads, reason: error.to_string() })?
        .install(checks)
}

fn first_fault(checks: &[Check]) -> Result<Option<String>> {
    let samples = &probes::samples(Executor::default().begin("the self-check"))?;
    let faults = checks.par_iter().with_max_len(1).map(|check| fault(check, samples));
    faults.find_map_first(Result::transpose).transpose()
}

/// How the probe's result differs from the CPU's, in words. A shader that does not compile is a fault too.
fn fault((probe, gpu): &Check, samples: &Tensor) -> Result<Option<String>> {
    let run = |executor: Executor| (probe.run)(executor.begin("the self-check"), samples);
    let expected = run(Executor::default())?;
    let found = match run(Executor(&gpu.without_fallback())) {
        Err(KernelError::Device { reason }) => {
            return Ok(Some(format!(
                "its shader for {} does not compile: {reason}",
                probe.names[0]
            )));
        }
        found => found?,
    };
    let len = expected.len() / probe.names.len();
    let rows = expected.try_data()?.chunks(len).zip(found.try_data()?.chunks(len));
    Ok(probe.names.iter().zip(rows).find_map(|(name, (expected, found))| {
        let differs =
            |(a, b): &(&f32, &f32)| a.to_bits() != b.to_bits() && !(a.is_nan() && b.is_nan());
        let wrong = expected.iter().zip(found).filter(differs).count();
        let tile = gpu.forced_tile.map(|tile| format!(" on tile {tile}")).unwrap_or_default();
        (wrong > 0).then(|| {
            format!("its own {name}{tile} differs from the CPU's for {wrong} of {len} values")
        })
    }))
}
