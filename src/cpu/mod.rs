//! The CPU executor: a kernel family for each primitive.

mod codes;
mod config;
mod contraction;
mod fft;
mod formula;
mod gather;
mod list;
mod memory;
mod pool;
mod replay;
mod resample;
mod scan;
mod scatter;
mod simd;
mod steps;
mod strided_copy;
mod suppress;
mod top_k;
mod transpose;
mod watch;
mod workers;

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use bytemuck::cast_slice_mut;

pub use config::{ParallelElementwiseConfig, ParallelMatmulConfig, ThreadedCpuBackendConfig};
#[cfg(feature = "internals")]
pub use formula::{FusedKernel, fused_kernels};
pub use simd::{InstructionSet, Vectors};
pub use watch::{Subnormals, Watch};
pub use workers::Workers;

use crate::error::Result;
use crate::plan::{Execute, Input, IntegerUnit, Op, Plan, Replay};
use crate::tensor::{Buffer, Storage};
use list::List;

/// More tasks than threads let the quick threads make up for a slow one.
const TASKS_PER_THREAD: usize = 8;

/// An instruction set, and the threads to use it on.
#[derive(Clone)]
pub struct Cpu {
    pub vectors: Vectors,
    /// With none, everything runs on the calling thread.
    pub workers: Option<Workers>,
    pub config: ThreadedCpuBackendConfig,
    /// The best that it may use, if the processor has it.
    pub integer_limit: IntegerUnit,
}

impl Cpu {
    pub fn sequential() -> &'static Self {
        static SEQUENTIAL: LazyLock<Cpu> = LazyLock::new(|| Cpu {
            vectors: Vectors::widest(),
            workers: None,
            config: ThreadedCpuBackendConfig::default(),
            integer_limit: IntegerUnit::Matrix,
        });
        &SEQUENTIAL
    }

    pub fn threaded(workers: Workers, config: ThreadedCpuBackendConfig) -> Self {
        Self { workers: Some(workers), config, ..*Self::sequential() }
    }

    /// `values[i] = op(values[i], constants[0], constants[1])`, on the calling thread.
    pub fn apply_in_place(&self, op: Op, constants: [f32; 2], values: &mut [f32]) {
        steps::update(self.vectors, op, values, constants.map(steps::Values::All));
    }

    pub fn threads(&self) -> usize {
        self.workers.as_ref().map_or(1, Workers::threads)
    }

    /// How many tasks to make of `work`, none much smaller than `grain`.
    fn task_count(&self, work: usize, grain: usize) -> usize {
        match self.threads() {
            1 => 1,
            threads => (work / grain.max(1)).clamp(1, threads * TASKS_PER_THREAD),
        }
    }

    /// How many tasks to make of work that takes as long as `additions`.
    fn elementwise_tasks(&self, additions: usize) -> usize {
        let threshold = self.config.elementwise.min_parallel_elements;
        if additions < threshold { 1 } else { self.task_count(additions, threshold / 4) }
    }

    /// How many tasks to make of a GEMM's `outputs`, each a sum of `depth` products, if one takes as long as
    /// `cost` multiply-adds in the float microkernel.
    fn gemm_tasks(&self, outputs: usize, depth: usize, cost: usize) -> usize {
        let config = self.config.matmul;
        if outputs < config.min_parallel_output_elements || depth < config.min_parallel_shared_dim {
            return 1;
        }
        let grain = config.min_parallel_output_elements.saturating_mul(1024);
        self.task_count(outputs.saturating_mul(cost), grain)
    }

    fn run_tasks(&self, tasks: usize, task: impl Fn(usize) + Sync) {
        match &self.workers {
            Some(workers) if tasks > 1 && workers.threads() > 1 => workers.run(tasks, &task),
            _ => (0..tasks).for_each(task),
        }
    }

    /// Has `task` fill `out` in pieces of whole units, and tells it where each piece starts. An
    /// element takes as long as `cost` additions.
    fn fill<T: Send>(
        &self,
        out: &mut [T],
        unit: usize,
        cost: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) {
        match self.elementwise_tasks(out.len().saturating_mul(cost)) {
            1 => task(0, out),
            tasks => {
                let piece_len = out.len().div_ceil(tasks).next_multiple_of(unit);
                memory::for_each_piece(self, out, piece_len, task);
            }
        }
    }

    /// Runs `plan` into `out`, which has its size and is aligned for its lanes.
    fn run_into(
        &self,
        plan: &Plan,
        kept: Option<&formula::KeptSchedule>,
        inputs: &[Input],
        out: &mut [u8],
    ) -> Result<()> {
        let bytes: List<&[u8]> = inputs.iter().map(|input| input.bytes()).collect::<Result<_>>()?;
        // Calls a kernel with `out` as lanes of a width.
        macro_rules! on_lanes {
            ($lane:expr, $module:ident::$kernel:ident($($argument:expr),*)) => {
                match $lane.is_wide() {
                    true => $module::$kernel::<f64>(self, $($argument,)* &bytes, cast_slice_mut(out)),
                    false => $module::$kernel::<f32>(self, $($argument,)* &bytes, cast_slice_mut(out)),
                }
            };
        }
        match plan {
            Plan::Map(map, width) => on_lanes!(map.body.lane, formula::map(map, *width, kept)),
            Plan::Rows(rows) => on_lanes!(rows.formula.body.lane, formula::rows(rows)),
            Plan::Reduce(reduce) => on_lanes!(reduce.formula.body.lane, formula::reduce(reduce)),
            Plan::StridedCopy(copy) => strided_copy::run(self, copy, &bytes, out),
            Plan::Contraction(plan) => contraction::run(self, plan, inputs, out)?,
            Plan::ByteContraction(plan) => codes::contract(self, plan, inputs, out)?,
            Plan::Attention(plan) => {
                contraction::attention::run(self, plan, &bytes, cast_slice_mut(out))
            }
            Plan::Recode(plan) => codes::recode(self, plan, &bytes, out),
            Plan::Pool(windows) => pool::run(self, windows, &bytes, out),
            Plan::Gather(taps) => gather::run(self, taps, &bytes, out),
            Plan::Scatter(taps) => on_lanes!(taps.lane, scatter::run(taps)),
            Plan::Scan(sums) => on_lanes!(sums.lane, scan::run(sums)),
            Plan::Fft(fft) => on_lanes!(fft.lane, fft::run(fft)),
            Plan::TopK(rows) => top_k::run(self, rows, bytes[0], cast_slice_mut(out))?,
            Plan::Resample(plan) => resample::run(self, plan, &bytes, out),
            Plan::Suppress(plan) => suppress::run(self, plan, &bytes, cast_slice_mut(out))?,
            Plan::Check(check) => {
                for (out, value) in cast_slice_mut(out).iter_mut().zip(check.all(bytes[0])) {
                    *out = value?;
                }
            }
        }
        Ok(())
    }
}

/// Part number `index` of `parts` nearly equal ones.
fn share(len: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (len / parts) + index.min(len % parts);
    start(index)..start(index + 1)
}

impl Execute for Cpu {
    fn run(&self, plan: &Plan, inputs: &[Input]) -> Result<Arc<Storage>> {
        let mut out = Buffer::reused(plan.output_bytes())?;
        self.run_into(plan, None, inputs, out.bytes_mut())?;
        Ok(Storage::on_host(out))
    }

    fn replayer(&self) -> Option<Box<dyn Replay>> {
        Some(Box::new(self.clone()))
    }

    fn reads_host_memory(&self) -> bool {
        true
    }

    fn piece_len(&self) -> usize {
        // A few pieces fit each core's second-level cache.
        self.threads() << 15
    }
}
