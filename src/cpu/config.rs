//! When work is worth spreading over threads. None of this changes a result.

/// When a matmul or a convolution runs on several threads. It changes speed only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParallelMatmulConfig {
    /// Smaller results are computed on the calling thread. This also sets the size of a task: at least
    /// 1,024 times this many multiply-adds. Work too small for two such tasks stays on the calling thread.
    pub min_parallel_output_elements: usize,
    /// Sums of fewer products are computed on the calling thread.
    pub min_parallel_shared_dim: usize,
}

impl ParallelMatmulConfig {
    /// Always the calling thread.
    pub const fn disabled() -> Self {
        Self { min_parallel_output_elements: usize::MAX, min_parallel_shared_dim: usize::MAX }
    }
}

impl Default for ParallelMatmulConfig {
    fn default() -> Self {
        Self { min_parallel_output_elements: 256, min_parallel_shared_dim: 1 }
    }
}

/// When any other operation runs on several threads. It changes speed only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParallelElementwiseConfig {
    /// Work that takes less time than adding this many elements stays on the calling thread.
    pub min_parallel_elements: usize,
}

impl ParallelElementwiseConfig {
    /// Always the calling thread.
    pub const fn disabled() -> Self {
        Self { min_parallel_elements: usize::MAX }
    }
}

impl Default for ParallelElementwiseConfig {
    fn default() -> Self {
        Self { min_parallel_elements: 1 << 16 }
    }
}

/// Both thresholds of a [`ThreadedCpuBackend`](crate::ThreadedCpuBackend).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ThreadedCpuBackendConfig {
    /// For matmuls and convolutions.
    pub matmul: ParallelMatmulConfig,
    /// For everything else.
    pub elementwise: ParallelElementwiseConfig,
}

impl From<ParallelMatmulConfig> for ThreadedCpuBackendConfig {
    fn from(matmul: ParallelMatmulConfig) -> Self {
        Self { matmul, ..Self::default() }
    }
}

/// Convolutions follow the same threshold, in the proportion that the defaults have.
impl From<ParallelElementwiseConfig> for ThreadedCpuBackendConfig {
    fn from(elementwise: ParallelElementwiseConfig) -> Self {
        let matmul = ParallelMatmulConfig {
            min_parallel_output_elements: elementwise.min_parallel_elements / 256,
            min_parallel_shared_dim: 0,
        };
        Self { matmul, elementwise }
    }
}
