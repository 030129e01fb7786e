//! Channels-last computer-vision kernels that give the same bits on every CPU, thread count,
//! batch size and GPU.
//!
//! Every operation is a method of [`Backend`], and every gradient of [`BackwardOps`]. Each backend
//! also has the tensor algebra of [`TensorOps`] and the integer arithmetic of [`QuantizedOps`].
//! [`Autodiff`] differentiates any code that uses these, and [`TrainingOps`] has the rest of a training loop.
//! [`FrameOps`] goes from a camera's frame to boxes, and a [`TensorView`] reads the caller's memory in place.
//! Work that repeats can be written down by a [`Recorder`], fused, and replayed without allocating.
//!
//! ```
//! use samebits::{Backend, ConvOptions, CpuBackend, Tensor, ThreadedCpuBackend};
//!
//! let image = Tensor::filled([1, 32, 32, 3], 0.3)?;
//! let kernel = Tensor::filled([3, 3, 3, 16], 0.1)?;
//! let layer = |backend: &dyn Backend| backend.conv(&image, &kernel, None, &ConvOptions::new().padding(1));
//!
//! let threaded = ThreadedCpuBackend::new(std::thread::available_parallelism()?)?;
//! assert_eq!(layer(&CpuBackend)?.digest(), layer(&threaded)?.digest());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # The promise
//!
//! A result depends on the operation's inputs and options alone: not on the backend, the threads,
//! the instruction set, the build, the rest of the batch, or fusion. Two limits:
//!
//! 1. A NaN appears in the same places everywhere, but its sign and payload may differ, so
//!    [`Tensor::digest`] and [`Tensor::same_bits`] count all NaNs as one value.
//! 2. A GPU in native mode may treat a subnormal input or intermediate (a magnitude under 1.2e-38)
//!    as zero, and the bits may then differ. Emulated mode has no such limit.
//!
//! `docs/numerics.md` gives the order of every sum.

// A call goes from `backend` (the public methods) through `ops` (checks and lowering) and `plan` (the
// primitives) to `cpu`, or to `gpu` and `shaders/`. `graph` fuses recorded plans. For GEMM and convolution,
// start at `plan/contraction.rs`.
mod backend;
#[cfg_attr(feature = "internals", allow(missing_docs))]
mod cpu;
mod error;
mod functions;
#[cfg(feature = "gpu")]
mod gpu;
mod graph;
mod interop;
mod ops;
#[cfg_attr(feature = "internals", allow(missing_docs))]
mod plan;
#[cfg_attr(feature = "internals", allow(missing_docs))]
mod tensor;
mod training;

pub use backend::{
    AnyBackend, Autodiff, Backend, BackwardOps, CpuBackend, Executor, FrameOps, QuantizedOps,
    Recorder, SubnormalWatch, TensorOps, ThreadedCpuBackend, TrainingOps,
};
pub use cpu::{
    InstructionSet, ParallelElementwiseConfig, ParallelMatmulConfig, Subnormals,
    ThreadedCpuBackendConfig,
};
pub use error::KernelError;
pub use functions::*;
pub use graph::{
    CompileOptions, Graph, Outputs, Pipeline, Port, Profile, Step, StepTime, Trace, Workspace,
};
pub use half::{bf16, f16};
#[cfg(any(feature = "npy", feature = "safetensors"))]
pub use interop::file::StoredType;
#[cfg(feature = "npy")]
pub use interop::npy::{NpyOptions, NpyReader};
#[cfg(feature = "pictures")]
pub use interop::picture::Picture;
#[cfg(feature = "safetensors")]
pub use interop::safetensors::{SafetensorsReader, SafetensorsWriter};
pub use num_complex::Complex;
pub use ops::activation::Activation;
pub use ops::attention::{AttentionGradients, AttentionOptions, Causal};
pub use ops::conv::depthwise::SeparableGradients;
pub use ops::conv::{ConvAlgorithm, ConvOptions, ConvTransposeOptions, SeparableConv2dParams};
pub use ops::dot::DotDimensions;
pub use ops::epilogue::Epilogue;
pub use ops::fft::FftNorm;
pub use ops::filter::ResizeFilter;
pub use ops::frame::{
    ColorSpace, Frame, FrameBytes, FrameOptions, Interpolation, Mapping, PixelFormat,
};
pub use ops::function::{BinaryOp, UnaryOp};
pub use ops::indexing::{IndexDimensions, ScatterMode};
pub use ops::loss::Reduction;
pub use ops::loss::cross_entropy::CrossEntropyOptions;
pub use ops::loss::ctc::CtcOptions;
pub use ops::loss::pairwise::{BinaryCrossEntropyOptions, FocalOptions};
pub use ops::matmul::{LinearGradients, MatmulOptions};
pub use ops::norm::{
    BatchNorm2dParams, BatchNormOutput, GroupNormNhwcParams, LayerNormLastDimParams, NormGradients,
    NormParams, RmsNormLastDimParams,
};
pub use ops::number::Comparison;
pub use ops::optimiser::{AdamWOptions, AdamWStep, SgdOptions};
pub use ops::pad::{Pad, PadMode};
pub use ops::pixels::Pixels;
pub use ops::pool::PoolOptions;
pub use ops::quantized::matmul::MatmulOperand;
pub use ops::reduce::Extreme;
pub use ops::resample::deformable::DeformableGradients;
pub use ops::resample::grid::{GridSampleOptions, SampleMode, SamplePadding};
pub use ops::resample::roi_align::RoiAlignOptions;
pub use ops::resample::{CoordinateMode, InterpolateMode, InterpolateOptions, NearestRounding};
pub use ops::sequence::CumsumOptions;
pub use ops::suppression::{KeptBoxes, NmsOptions};
pub use ops::window::{Padding, PerAxis};
pub use plan::{InputBuffer, IntegerUnit, OutputBuffer, TensorView};
pub use tensor::{
    ByteTensor, DType, Digest, Element, Float, Granularity, IndexTensor, MaskTensor, Number,
    QuantParams, QuantScheme, QuantType, QuantizedTensor, Scalar, Tensor, TypedTensor, WHOLE_AXIS,
    release_buffers,
};
pub use training::{Schedule, ShardSum, derive_seed};
#[cfg(feature = "gpu")]
pub use {
    backend::{GpuBackend, GpuOptions},
    gpu::{GpuAdapter, GpuMode},
    wgpu,
};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/frames.md")]
#[doc = include_str!("../docs/pipelines.md")]
#[doc = include_str!("../docs/quantized.md")]
#[doc = include_str!("../docs/training.md")]
struct Manual;

/// Names the set of definitions in `docs/numerics.md`. While it stays the same, so do all digests.
pub const NUMERICS_VERSION: u32 = 1;

/// Plans and executors, for this repository's scalar reference. Any release may change them.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::cpu::{FusedKernel, Workers, fused_kernels};
    pub use crate::plan::*;
    pub use crate::tensor::{Buffer, Storage, Width};

    pub fn executor(execute: &dyn Execute) -> crate::Executor<'_> {
        crate::Executor(execute)
    }

    /// The executor behind a backend, which does not check the plans that it is given.
    ///
    /// # Safety
    /// Each plan that is run on it passes [`Plan::validate`] with its inputs, any indices that are not
    /// on the host are in range, and each program that is replayed is one that the compiler made.
    #[expect(unsafe_code, reason = "an invalid plan is undefined behaviour")]
    pub unsafe fn execute(executor: crate::Executor<'_>) -> &dyn Execute {
        executor.0
    }

    /// Native mode without the self-check, to test its shaders on an adapter that would fail it.
    #[cfg(feature = "gpu")]
    pub fn unchecked_native_gpu() -> Result<crate::GpuBackend, crate::KernelError> {
        crate::GpuBackend::unchecked(&crate::GpuOptions::new(), crate::GpuMode::Native)
    }

    #[cfg(feature = "gpu")]
    pub use crate::gpu::Quirks;

    /// As another kind of device would be driven, and with no self-check.
    #[cfg(feature = "gpu")]
    pub fn gpu_with_quirks(
        mode: crate::GpuMode,
        quirks: Quirks,
    ) -> Result<crate::GpuBackend, crate::KernelError> {
        crate::GpuBackend::unchecked(&crate::GpuOptions { quirks, ..Default::default() }, mode)
    }

    /// Leaves out the next pass of eager dispatches, as a submission that fails silently would.
    #[cfg(feature = "gpu")]
    pub fn drop_a_pass(gpu: &crate::GpuBackend) {
        gpu.device().drop_a_pass();
    }

    /// How many submissions the device has had, and how many buffers have been made on it.
    #[cfg(feature = "gpu")]
    pub fn gpu_counts(gpu: &crate::GpuBackend) -> [u64; 2] {
        gpu.device().counts()
    }

    /// How many shaders have been compiled for the device.
    #[cfg(feature = "gpu")]
    pub fn gpu_shaders(gpu: &crate::GpuBackend) -> usize {
        gpu.device().pipelines.count()
    }

    #[cfg(feature = "gpu")]
    pub fn lose_device(gpu: &crate::GpuBackend) {
        gpu.device().destroy();
    }
}
