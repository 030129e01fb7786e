//! Threaded backends whose thresholds force work onto, or off, their threads.

use std::num::NonZeroUsize;

use samebits::{
    ParallelElementwiseConfig, ParallelMatmulConfig, ThreadedCpuBackend, ThreadedCpuBackendConfig,
};

/// Thresholds at zero: even the smallest operation is shared out.
pub const ALWAYS_PARALLEL: ThreadedCpuBackendConfig = ThreadedCpuBackendConfig {
    matmul: ParallelMatmulConfig { min_parallel_output_elements: 0, min_parallel_shared_dim: 0 },
    elementwise: ParallelElementwiseConfig { min_parallel_elements: 0 },
};

pub fn never_parallel() -> ThreadedCpuBackendConfig {
    ThreadedCpuBackendConfig {
        matmul: ParallelMatmulConfig::disabled(),
        elementwise: ParallelElementwiseConfig::disabled(),
    }
}

pub fn threaded(threads: usize, config: ThreadedCpuBackendConfig) -> ThreadedCpuBackend {
    ThreadedCpuBackend::with_full_config(NonZeroUsize::new(threads).unwrap(), config).unwrap()
}
