//! The two CPU backends.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use super::{Backend, BackwardOps, Executor};
use crate::cpu::{
    Cpu, InstructionSet, ParallelElementwiseConfig, ParallelMatmulConfig, ThreadedCpuBackendConfig,
    Vectors, Workers,
};
use crate::error::{KernelError, Result};
use crate::plan::IntegerUnit;

/// More threads than this is a mistake, and starting them would take minutes.
const MOST_THREADS: usize = 1024;

/// Runs on the calling thread, with the widest vectors that the processor has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuBackend;

impl Backend for CpuBackend {}
impl BackwardOps for CpuBackend {}

/// Runs on several threads, the calling one among them. Clones share the threads.
///
/// ```
/// use samebits::{Backend, CpuBackend, Tensor, ThreadedCpuBackend};
///
/// let threaded = ThreadedCpuBackend::new(std::thread::available_parallelism()?)?;
/// let x = Tensor::filled([300, 300], 0.1)?;
/// assert!(threaded.matmul_2d(&x, &x)?.same_bits(&CpuBackend.matmul_2d(&x, &x)?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct ThreadedCpuBackend(Cpu);

impl ThreadedCpuBackend {
    /// Starts a pool of its own, of at most 1,024 threads.
    pub fn new(threads: NonZeroUsize) -> Result<Self> {
        Self::with_full_config(threads, ThreadedCpuBackendConfig::default())
    }

    /// As [`new`](Self::new), with this threshold for matmuls and convolutions.
    pub fn with_config(threads: NonZeroUsize, matmul: ParallelMatmulConfig) -> Result<Self> {
        Self::with_full_config(threads, matmul.into())
    }

    /// As [`new`](Self::new), with both thresholds.
    pub fn with_full_config(
        threads: NonZeroUsize,
        config: ThreadedCpuBackendConfig,
    ) -> Result<Self> {
        let threads = threads.get();
        if threads > MOST_THREADS {
            let expected = format_args!("at most {MOST_THREADS}");
            return Err(KernelError::invalid(
                "ThreadedCpuBackend::new",
                "threads",
                expected,
                threads,
            ));
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|index| format!("samebits-{index}"))
            .build()
            .map_err(|error| KernelError::ThreadPool { threads, reason: error.to_string() })?;
        Ok(Self::from_pool(Arc::new(pool), config))
    }

    /// Shares a rayon pool of yours. An operation never waits for a thread that is busy with
    /// other work.
    pub fn from_pool(pool: Arc<rayon::ThreadPool>, config: ThreadedCpuBackendConfig) -> Self {
        Self(Cpu::threaded(Workers::new(pool), config))
    }

    /// Held to one of [`InstructionSet::available`], to check that it gives the same bits.
    pub fn with_instruction_set(self, set: InstructionSet) -> Result<Self> {
        let vectors = Vectors::available().find(|vectors| vectors.instruction_set() == set);
        let vectors = vectors.ok_or_else(|| {
            let expected =
                format_args!("one that this processor has, {:?}", InstructionSet::available());
            KernelError::invalid("with_instruction_set", "set", expected, format_args!("{set:?}"))
        })?;
        Ok(Self(Cpu { vectors, ..self.0 }))
    }

    /// With no better unit than `limit` for 8-bit codes. That changes only the speed.
    ///
    /// ```
    /// # use samebits::*;
    /// let backend = ThreadedCpuBackend::new(std::num::NonZeroUsize::MIN)?;
    /// assert_eq!(backend.with_integer_limit(IntegerUnit::Widening).integer_units(), [IntegerUnit::Widening]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[must_use]
    pub fn with_integer_limit(self, limit: IntegerUnit) -> Self {
        Self(Cpu { integer_limit: limit, ..self.0 })
    }

    /// The units that its instruction set has, up to its limit. It uses the last.
    pub fn integer_units(&self) -> Vec<IntegerUnit> {
        self.0.integer_units().collect()
    }

    /// The instruction set in use.
    pub fn instruction_set(&self) -> InstructionSet {
        self.0.vectors.instruction_set()
    }

    /// How many threads an operation may use.
    pub fn threads(&self) -> usize {
        self.0.threads()
    }

    /// The threshold for matmuls and convolutions.
    pub fn matmul_config(&self) -> ParallelMatmulConfig {
        self.0.config.matmul
    }

    /// The threshold for everything else.
    pub fn elementwise_config(&self) -> ParallelElementwiseConfig {
        self.0.config.elementwise
    }

    /// Runs `body` on one of the pool's threads, so that rayon calls of your own use the pool too.
    pub fn install<R: Send>(&self, body: impl FnOnce() -> R + Send) -> R {
        match &self.0.workers {
            Some(workers) => workers.install(body),
            None => body(),
        }
    }
}

impl fmt::Debug for ThreadedCpuBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadedCpuBackend")
            .field("threads", &self.threads())
            .field("instruction_set", &self.instruction_set())
            .field("config", &self.0.config)
            .finish()
    }
}

impl Backend for ThreadedCpuBackend {
    fn executor(&self) -> Executor<'_> {
        Executor(&self.0)
    }
}

impl BackwardOps for ThreadedCpuBackend {}

impl ThreadedCpuBackend {
    /// On at most `threads` threads of rayon's current pool, for the `_with_config` functions.
    pub(crate) fn on_current_pool(
        config: impl Into<ThreadedCpuBackendConfig>,
        threads: usize,
    ) -> Self {
        Self(Cpu::threaded(Workers::current().at_most(threads), config.into()))
    }
}
