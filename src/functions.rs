//! Free functions, for a call or two that needs no backend value.

mod placement;
mod shorthands;

use std::num::NonZeroUsize;

use crate::backend::{Backend, CpuBackend, ThreadedCpuBackend};
use crate::cpu::{Cpu, ParallelElementwiseConfig, ParallelMatmulConfig};
use crate::error::Result;
use crate::ops::activation::Activation;
use crate::ops::conv::SeparableConv2dParams;
use crate::ops::norm::{
    BatchNorm2dParams, GroupNormNhwcParams, LayerNormLastDimParams, RmsNormLastDimParams,
};
use crate::plan::check_float_mode;
use crate::tensor::Tensor;
use placement::{OnDevice, Placement};

/// Each entry is a `Backend` method, its `_with_config` form if it has one, and the arguments of
/// the example in their documentation.
macro_rules! functions {
    ($($(#[$attribute:meta])* fn $name:ident $(, $threaded:ident: $config:ident)? ($($parameters:tt)*) -> $result:ty { $($example:tt)* })*) => {$(
        functions!(@plain $(#[$attribute])* $name ($($parameters)*) -> $result, stringify!($($example)*));
        functions!(@threaded $name $($threaded $config)?, ($($parameters)*) -> $result, stringify!($($example)*));
    )*};
    (@plain $(#[$attribute:meta])* $name:ident ($($argument:ident: $type:ty),*) -> $result:ty, $example:expr) => {
        #[doc = concat!("[`Backend::", stringify!($name), "`] on the GPU that computed an argument, or else on the calling thread.\n\n```\n# use samebits::*;")]
        #[doc = concat!("let result = ", stringify!($name), "(", $example, ");")]
        #[doc = "# Ok::<(), KernelError>(())\n```"]
        $(#[$attribute])*
        pub fn $name($($argument: $type),*) -> $result {
            Placement::of(&[$(&$argument),*]).$name($($argument),*)
        }
    };
    (@threaded $name:ident, $($unused:tt)*) => {};
    (@threaded $name:ident $threaded:ident $config:ident, ($($argument:ident: $type:ty),*) -> $result:ty, $example:expr) => {
        #[doc = concat!("[`Backend::", stringify!($name), "`] on rayon's current pool, wherever the arguments live.\n\n```\n# use samebits::*;")]
        #[doc = concat!("let config = ", stringify!($config), "::default();")]
        #[doc = concat!("let result = ", stringify!($threaded), "(", $example, ", config);")]
        #[doc = "# Ok::<(), KernelError>(())\n```"]
        pub fn $threaded($($argument: $type,)* config: $config) -> $result {
            ThreadedCpuBackend::on_current_pool(config, usize::MAX).$name($($argument),*)
        }
    };
}

functions! {
    fn add, add_with_config: ParallelElementwiseConfig
    (lhs: &Tensor, rhs: &Tensor) -> Result<Tensor>
    { &Tensor::ones([2, 3])?, &Tensor::ones([3])? }

    #[doc(alias = "subtract")]
    fn sub, sub_with_config: ParallelElementwiseConfig
    (lhs: &Tensor, rhs: &Tensor) -> Result<Tensor>
    { &Tensor::ones([2, 3])?, &Tensor::ones([3])? }

    #[doc(alias = "multiply")]
    fn mul, mul_with_config: ParallelElementwiseConfig
    (lhs: &Tensor, rhs: &Tensor) -> Result<Tensor>
    { &Tensor::ones([2, 3])?, &Tensor::ones([3])? }

    #[doc(alias("mm", "MatMul"))]
    fn matmul_2d, matmul_2d_with_config: ParallelMatmulConfig
    (lhs: &Tensor, rhs: &Tensor) -> Result<Tensor>
    { &Tensor::ones([2, 3])?, &Tensor::ones([3, 4])? }

    fn relu, relu_with_config: ParallelElementwiseConfig (input: &Tensor) -> Tensor
    { &Tensor::ones([2, 3])? }

    fn sigmoid, sigmoid_with_config: ParallelElementwiseConfig (input: &Tensor) -> Tensor
    { &Tensor::ones([2, 3])? }

    fn exp, exp_with_config: ParallelElementwiseConfig (input: &Tensor) -> Tensor
    { &Tensor::ones([2, 3])? }

    #[doc(alias("tanh", "Tanh"))]
    fn tanh_act, tanh_act_with_config: ParallelElementwiseConfig (input: &Tensor) -> Tensor
    { &Tensor::ones([2, 3])? }

    #[doc(alias("softmax", "Softmax"))]
    fn softmax_last_dim, softmax_last_dim_with_config: ParallelElementwiseConfig
    (input: &Tensor) -> Result<Tensor>
    { &Tensor::ones([2, 3])? }

    #[doc(alias("log_softmax", "LogSoftmax"))]
    fn log_softmax_last_dim, log_softmax_last_dim_with_config: ParallelElementwiseConfig
    (input: &Tensor) -> Result<Tensor>
    { &Tensor::ones([2, 3])? }

    #[doc(alias("logsumexp", "ReduceLogSumExp"))]
    fn logsumexp_last_dim, logsumexp_last_dim_with_config: ParallelElementwiseConfig
    (input: &Tensor) -> Result<Tensor>
    { &Tensor::ones([2, 3])? }

    #[doc(alias("LayerNorm", "LayerNormalization"))]
    fn layer_norm_last_dim, layer_norm_last_dim_with_config: ParallelElementwiseConfig
    (input: &Tensor, params: LayerNormLastDimParams) -> Result<Tensor>
    { &Tensor::ones([1, 4, 4, 3])?,
      LayerNormLastDimParams { gamma: &Tensor::ones([3])?, beta: &Tensor::ones([3])?, epsilon: 1e-5 } }

    #[doc(alias("RMSNorm", "RMSNormalization"))]
    fn rms_norm_last_dim, rms_norm_last_dim_with_config: ParallelElementwiseConfig
    (input: &Tensor, params: RmsNormLastDimParams) -> Result<Tensor>
    { &Tensor::ones([1, 4, 4, 3])?, RmsNormLastDimParams { gamma: &Tensor::ones([3])?, epsilon: 1e-5 } }

    #[doc(alias("BatchNorm2d", "BatchNormalization"))]
    fn batch_norm2d_nhwc, batch_norm2d_nhwc_with_config: ParallelElementwiseConfig
    (input: &Tensor, params: BatchNorm2dParams) -> Result<Tensor>
    { &Tensor::ones([1, 4, 4, 3])?,
      BatchNorm2dParams { gamma: &Tensor::ones([3])?, beta: &Tensor::ones([3])?,
        mean: &Tensor::ones([3])?, variance: &Tensor::ones([3])?, epsilon: 1e-5 } }

    #[doc(alias("GroupNorm", "GroupNormalization"))]
    fn group_norm_nhwc, group_norm_nhwc_with_config: ParallelElementwiseConfig
    (input: &Tensor, params: GroupNormNhwcParams) -> Result<Tensor>
    { &Tensor::ones([1, 4, 4, 3])?,
      GroupNormNhwcParams { gamma: &Tensor::ones([3])?, beta: &Tensor::ones([3])?,
        num_groups: 3, epsilon: 1e-5 } }

    #[doc(alias("max_pool2d", "MaxPool"))]
    fn max_pool2d_nhwc, max_pool2d_nhwc_with_config: ParallelElementwiseConfig
    (input: &Tensor, kernel_h: usize, kernel_w: usize, stride_h: usize, stride_w: usize)
        -> Result<Tensor>
    { &Tensor::ones([1, 4, 4, 3])?, 2, 2, 2, 2 }

    #[doc(alias("avg_pool2d", "AveragePool"))]
    fn avg_pool2d_nhwc, avg_pool2d_nhwc_with_config: ParallelElementwiseConfig
    (input: &Tensor, kernel_h: usize, kernel_w: usize, stride_h: usize, stride_w: usize)
        -> Result<Tensor>
    { &Tensor::ones([1, 4, 4, 3])?, 2, 2, 2, 2 }

    #[doc(alias("conv2d", "Conv"))]
    fn conv2d_nhwc, conv2d_nhwc_with_config: ParallelElementwiseConfig
    (input: &Tensor, kernel: &Tensor, bias: Option<&Tensor>, stride_h: usize, stride_w: usize)
        -> Result<Tensor>
    { &Tensor::ones([1, 4, 4, 3])?, &Tensor::ones([3, 3, 3, 8])?, None, 1, 1 }

    fn depthwise_conv2d_nhwc, depthwise_conv2d_nhwc_with_config: ParallelElementwiseConfig
    (input: &Tensor, kernel: &Tensor, bias: Option<&Tensor>, stride_h: usize, stride_w: usize)
        -> Result<Tensor>
    { &Tensor::ones([1, 4, 4, 3])?, &Tensor::ones([3, 3, 3, 8])?, None, 1, 1 }

    fn separable_conv2d_nhwc, separable_conv2d_nhwc_with_config: ParallelElementwiseConfig
    (input: &Tensor, params: SeparableConv2dParams, stride_h: usize, stride_w: usize)
        -> Result<Tensor>
    { &Tensor::ones([1, 4, 4, 3])?,
      SeparableConv2dParams {
        depthwise_kernel: &Tensor::ones([3, 3, 3, 1])?, depthwise_bias: None,
        pointwise_kernel: &Tensor::ones([1, 1, 3, 8])?, pointwise_bias: None }, 1, 1 }

    #[doc(alias = "quick_gelu")]
    fn gelu (input: &Tensor) -> Tensor
    { &Tensor::ones([2, 3])? }

    #[doc(alias("swish", "Swish"))]
    fn silu (input: &Tensor) -> Tensor
    { &Tensor::ones([2, 3])? }

    fn mish (input: &Tensor) -> Tensor
    { &Tensor::ones([2, 3])? }

    #[doc(alias("conv_transpose2d", "ConvTranspose"))]
    fn transpose_conv2d_nhwc
    (input: &Tensor, kernel: &Tensor, bias: Option<&Tensor>, stride_h: usize, stride_w: usize)
        -> Result<Tensor>
    { &Tensor::ones([1, 4, 4, 3])?, &Tensor::ones([2, 2, 3, 8])?, None, 2, 2 }

    #[doc(alias("deform_conv2d", "DeformConv"))]
    fn deformable_conv2d_nhwc
    (input: &Tensor, weight: &Tensor, offsets: &Tensor, bias: Option<&Tensor>, stride: usize, padding: usize)
        -> Result<Tensor>
    { &Tensor::ones([1, 4, 4, 3])?, &Tensor::ones([3, 3, 3, 8])?,
      &Tensor::zeros([1, 4, 4, 18])?, None, 1, 1 }

    #[doc(alias = "sdpa")]
    fn scaled_dot_product_attention
    (query: &Tensor, key: &Tensor, value: &Tensor, mask: Option<&Tensor>) -> Result<Tensor>
    { &Tensor::ones([2, 4])?, &Tensor::ones([3, 4])?, &Tensor::ones([3, 8])?, None }

    fn flash_attention
    (query: &Tensor, key: &Tensor, value: &Tensor, mask: Option<&Tensor>) -> Result<Tensor>
    { &Tensor::ones([2, 4])?, &Tensor::ones([3, 4])?, &Tensor::ones([3, 8])?, None }

    #[doc(alias = "embedding")]
    fn embedding_lookup (weight: &Tensor, indices: &Tensor) -> Result<Tensor>
    { &Tensor::ones([10, 4])?, &Tensor::scalar(7.0) }

    fn dropout (input: &Tensor, p: f32, seed: u64, training: bool) -> Result<Tensor>
    { &Tensor::ones([2, 3])?, 0.5, 7, true }
}

/// [`relu`] without a second buffer. A result that is on a GPU is replaced by a new one there.
///
/// ```
/// let mut x = samebits::Tensor::from_vec([2], vec![-1.0, 2.0])?;
/// samebits::relu_inplace(&mut x);
/// assert_eq!(x.data(), [0.0, 2.0]);
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[doc(alias = "relu_")]
pub fn relu_inplace(tensor: &mut Tensor) {
    if tensor.device().is_some() {
        *tensor = relu(tensor);
        return;
    }
    match check_float_mode().and_then(|()| tensor.try_data_mut()) {
        Ok(values) => {
            let (op, constants) = Activation::Relu.as_step();
            Cpu::sequential().apply_in_place(op, constants, values);
        }
        Err(error) => *tensor = Tensor::carrying(tensor.shape(), Err(error)),
    }
}

/// [`matmul_2d`] on the calling thread, wherever the arguments live.
///
/// ```
/// let a = samebits::Tensor::ones([2, 2])?;
/// assert_eq!(samebits::matmul_2d_sequential(&a, &a)?.data(), [2.0; 4]);
/// # Ok::<(), samebits::KernelError>(())
/// ```
pub fn matmul_2d_sequential(lhs: &Tensor, rhs: &Tensor) -> Result<Tensor> {
    CpuBackend.matmul_2d(lhs, rhs)
}

/// [`matmul_2d_with_config`] on at most `threads` threads.
///
/// ```
/// # use samebits::*;
/// let a = Tensor::ones([2, 2])?;
/// let threads = std::num::NonZeroUsize::new(2).unwrap();
/// assert_eq!(matmul_2d_with_threads(&a, &a, threads, Default::default())?.data(), [2.0; 4]);
/// # Ok::<(), KernelError>(())
/// ```
pub fn matmul_2d_with_threads(
    lhs: &Tensor,
    rhs: &Tensor,
    threads: NonZeroUsize,
    config: ParallelMatmulConfig,
) -> Result<Tensor> {
    ThreadedCpuBackend::on_current_pool(config, threads.get()).matmul_2d(lhs, rhs)
}
