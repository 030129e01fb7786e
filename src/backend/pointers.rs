//! References, boxes and `Arc`s of backends are backends.
//!
//! Each pointer type is listed, because a blanket impl over `&B` would clash with a user's own impl
//! for a reference to their type.

#![expect(deprecated, reason = "deprecated methods are forwarded too")]

use std::sync::Arc;

#[cfg(feature = "gpu")]
use super::GpuBackend;
use super::{AnyBackend, Backend, BackwardOps, CpuBackend, Executor, Recorder, ThreadedCpuBackend};
use crate::error::Result;
use crate::ops::activation::Activation;
use crate::ops::attention::{AttentionGradients, AttentionOptions};
use crate::ops::conv::depthwise::SeparableGradients;
use crate::ops::conv::{ConvOptions, ConvTransposeOptions, SeparableConv2dParams};
use crate::ops::epilogue::Epilogue;
use crate::ops::filter::ResizeFilter;
use crate::ops::loss::Reduction;
use crate::ops::loss::cross_entropy::CrossEntropyOptions;
use crate::ops::loss::ctc::CtcOptions;
use crate::ops::matmul::{LinearGradients, MatmulOptions};
use crate::ops::norm::{
    BatchNorm2dParams, BatchNormOutput, GroupNormNhwcParams, LayerNormLastDimParams, NormGradients,
    NormParams, RmsNormLastDimParams,
};
use crate::ops::optimiser::{AdamWOptions, AdamWStep, SgdOptions};
use crate::ops::pixels::Pixels;
use crate::ops::pool::PoolOptions;
use crate::ops::resample::InterpolateOptions;
use crate::ops::resample::deformable::DeformableGradients;
use crate::ops::resample::grid::GridSampleOptions;
use crate::ops::resample::roi_align::RoiAlignOptions;
use crate::ops::suppression::NmsOptions;
use crate::tensor::{ByteTensor, IndexTensor, Tensor};

/// Calls the macro `implement` for each kind of pointer to each type.
macro_rules! for_pointers_to {
    ($implement:ident: $($target:ty),+ $(,)?) => {$(
        $implement!(&$target);
        $implement!(&mut $target);
        $implement!(Box<$target>);
        $implement!(Arc<$target>);
    )+};
}

/// This crate's backends override nothing but `executor`.
macro_rules! forward_executor {
    ($pointer:ty) => {
        impl Backend for $pointer {
            fn executor(&self) -> Executor<'_> {
                (**self).executor()
            }
        }

        impl BackwardOps for $pointer {}
    };
}

/// A trait object may override any method, so a pointer to one forwards them all. The lint reports a
/// method that is missing from the lists below.
macro_rules! forward_methods {
    ($trait:ident for $pointer:ty; $(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        #[deny(clippy::missing_trait_methods)]
        impl $trait for $pointer {$(
            #[inline]
            fn $name(&self, $($argument: $type),*) -> $result {
                (**self).$name($($argument),*)
            }
        )*}
    };
}

macro_rules! forward_backend {
    ($pointer:ty) => { forward_methods! {
        Backend for $pointer;
        fn executor() -> Executor<'_>;
        fn add(lhs: &Tensor, rhs: &Tensor) -> Result<Tensor>;
        fn sub(lhs: &Tensor, rhs: &Tensor) -> Result<Tensor>;
        fn mul(lhs: &Tensor, rhs: &Tensor) -> Result<Tensor>;
        fn div(lhs: &Tensor, rhs: &Tensor) -> Result<Tensor>;
        fn neg(input: &Tensor) -> Tensor;
        fn sqrt(input: &Tensor) -> Tensor;
        fn reciprocal(input: &Tensor) -> Tensor;
        fn mul_scalar(input: &Tensor, factor: f32) -> Tensor;
        fn exp(input: &Tensor) -> Tensor;
        fn log(input: &Tensor) -> Tensor;
        fn expm1(input: &Tensor) -> Tensor;
        fn log1p(input: &Tensor) -> Tensor;
        fn erf(input: &Tensor) -> Tensor;
        fn relu(input: &Tensor) -> Tensor;
        fn relu6(input: &Tensor) -> Tensor;
        fn leaky_relu(input: &Tensor, slope: f32) -> Tensor;
        fn prelu(input: &Tensor, slope: &Tensor) -> Result<Tensor>;
        fn elu(input: &Tensor, alpha: f32) -> Tensor;
        fn hardsigmoid(input: &Tensor) -> Tensor;
        fn hardswish(input: &Tensor) -> Tensor;
        fn softplus(input: &Tensor) -> Tensor;
        fn sigmoid(input: &Tensor) -> Tensor;
        fn tanh_act(input: &Tensor) -> Tensor;
        fn gelu(input: &Tensor) -> Tensor;
        fn gelu_erf(input: &Tensor) -> Tensor;
        fn gelu_tanh(input: &Tensor) -> Tensor;
        fn silu(input: &Tensor) -> Tensor;
        fn mish(input: &Tensor) -> Tensor;
        fn activate(input: &Tensor, activation: Activation) -> Result<Tensor>;
        fn sum_all(input: &Tensor) -> Tensor;
        fn softmax_last_dim(input: &Tensor) -> Result<Tensor>;
        fn log_softmax_last_dim(input: &Tensor) -> Result<Tensor>;
        fn logsumexp_last_dim(input: &Tensor) -> Result<Tensor>;
        fn softmax(input: &Tensor, axis: usize) -> Result<Tensor>;
        fn log_softmax(input: &Tensor, axis: usize) -> Result<Tensor>;
        fn layer_norm_last_dim(input: &Tensor, params: LayerNormLastDimParams) -> Result<Tensor>;
        fn rms_norm_last_dim(input: &Tensor, params: RmsNormLastDimParams) -> Result<Tensor>;
        fn batch_norm2d_nhwc(input: &Tensor, params: BatchNorm2dParams) -> Result<Tensor>;
        fn group_norm_nhwc(input: &Tensor, params: GroupNormNhwcParams) -> Result<Tensor>;
        fn layer_norm(input: &Tensor, params: NormParams) -> Result<Tensor>;
        fn rms_norm(input: &Tensor, params: NormParams) -> Result<Tensor>;
        fn group_norm(input: &Tensor, groups: usize, params: NormParams) -> Result<Tensor>;
        fn instance_norm(input: &Tensor, params: NormParams) -> Result<Tensor>;
        fn batch_norm(input: &Tensor, params: BatchNorm2dParams) -> Result<Tensor>;
        fn batch_norm_train(input: &Tensor, params: NormParams) -> Result<BatchNormOutput>;
        fn update_running_stats(
            running_mean: &Tensor, running_variance: &Tensor, mean: &Tensor, variance: &Tensor,
            count: usize, momentum: f32
        ) -> Result<(Tensor, Tensor)>;
        fn max_pool2d_nhwc(
            input: &Tensor, kernel_h: usize, kernel_w: usize, stride_h: usize, stride_w: usize
        ) -> Result<Tensor>;
        fn max_pool(input: &Tensor, options: &PoolOptions) -> Result<Tensor>;
        fn max_pool_with_indices(
            input: &Tensor, options: &PoolOptions
        ) -> Result<(Tensor, IndexTensor)>;
        fn adaptive_max_pool(input: &Tensor, size: &[usize]) -> Result<Tensor>;
        fn global_max_pool(input: &Tensor) -> Result<Tensor>;
        fn avg_pool2d_nhwc(
            input: &Tensor, kernel_h: usize, kernel_w: usize, stride_h: usize, stride_w: usize
        ) -> Result<Tensor>;
        fn avg_pool(input: &Tensor, options: &PoolOptions) -> Result<Tensor>;
        fn adaptive_avg_pool(input: &Tensor, size: &[usize]) -> Result<Tensor>;
        fn global_avg_pool(input: &Tensor) -> Result<Tensor>;
        fn conv(
            input: &Tensor, kernel: &Tensor, bias: Option<&Tensor>, options: &ConvOptions
        ) -> Result<Tensor>;
        fn conv_fused(
            input: &Tensor, kernel: &Tensor, bias: Option<&Tensor>, options: &ConvOptions,
            epilogue: &Epilogue
        ) -> Result<Tensor>;
        fn conv2d_nhwc(
            input: &Tensor, kernel: &Tensor, bias: Option<&Tensor>, stride_h: usize,
            stride_w: usize
        ) -> Result<Tensor>;
        fn depthwise_conv2d_nhwc(
            input: &Tensor, kernel: &Tensor, bias: Option<&Tensor>, stride_h: usize,
            stride_w: usize
        ) -> Result<Tensor>;
        fn depthwise_conv(
            input: &Tensor, kernel: &Tensor, bias: Option<&Tensor>, options: &ConvOptions
        ) -> Result<Tensor>;
        fn separable_conv2d_nhwc(
            input: &Tensor, params: SeparableConv2dParams, stride_h: usize, stride_w: usize
        ) -> Result<Tensor>;
        fn separable_conv(
            input: &Tensor, params: SeparableConv2dParams, options: &ConvOptions
        ) -> Result<Tensor>;
        fn transpose_conv2d_nhwc(
            input: &Tensor, kernel: &Tensor, bias: Option<&Tensor>, stride_h: usize,
            stride_w: usize
        ) -> Result<Tensor>;
        fn conv_transpose(
            input: &Tensor, kernel: &Tensor, bias: Option<&Tensor>,
            options: &ConvTransposeOptions
        ) -> Result<Tensor>;
        fn conv_transpose_fused(
            input: &Tensor, kernel: &Tensor, bias: Option<&Tensor>,
            options: &ConvTransposeOptions, epilogue: &Epilogue
        ) -> Result<Tensor>;
        fn deformable_conv2d_nhwc(
            input: &Tensor, weight: &Tensor, offsets: &Tensor, bias: Option<&Tensor>,
            stride: usize, padding: usize
        ) -> Result<Tensor>;
        fn deformable_conv(
            input: &Tensor, kernel: &Tensor, offsets: &Tensor, mask: Option<&Tensor>,
            bias: Option<&Tensor>, options: &ConvOptions
        ) -> Result<Tensor>;
        fn unfold(input: &Tensor, kernel: &[usize], options: &ConvOptions) -> Result<Tensor>;
        fn interpolate(input: &Tensor, options: &InterpolateOptions) -> Result<Tensor>;
        fn grid_sample(
            input: &Tensor, grid: &Tensor, options: &GridSampleOptions
        ) -> Result<Tensor>;
        fn pixel_shuffle(input: &Tensor, factor: usize) -> Result<Tensor>;
        fn pixel_unshuffle(input: &Tensor, factor: usize) -> Result<Tensor>;
        fn roi_align(
            input: &Tensor, boxes: &Tensor, images: &IndexTensor, options: &RoiAlignOptions
        ) -> Result<Tensor>;
        fn non_max_suppression(
            boxes: &Tensor, scores: &Tensor, options: &NmsOptions
        ) -> Result<IndexTensor>;
        fn matmul_2d(lhs: &Tensor, rhs: &Tensor) -> Result<Tensor>;
        fn batched_matmul(lhs: &Tensor, rhs: &Tensor, options: &MatmulOptions) -> Result<Tensor>;
        fn linear(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor>;
        fn linear_fused(
            input: &Tensor, weight: &Tensor, bias: Option<&Tensor>, epilogue: &Epilogue
        ) -> Result<Tensor>;
        fn scaled_dot_product_attention(
            query: &Tensor, key: &Tensor, value: &Tensor, mask: Option<&Tensor>
        ) -> Result<Tensor>;
        fn flash_attention(
            query: &Tensor, key: &Tensor, value: &Tensor, mask: Option<&Tensor>
        ) -> Result<Tensor>;
        fn attention(
            query: &Tensor, key: &Tensor, value: &Tensor, options: &AttentionOptions
        ) -> Result<Tensor>;
        fn attention_with_logsumexp(
            query: &Tensor, key: &Tensor, value: &Tensor, options: &AttentionOptions
        ) -> Result<(Tensor, Tensor)>;
        fn embedding_lookup(weight: &Tensor, indices: &Tensor) -> Result<Tensor>;
        fn embedding(weight: &Tensor, indices: &IndexTensor) -> Result<Tensor>;
        fn dropout(input: &Tensor, p: f32, seed: u64, training: bool) -> Result<Tensor>;
        fn cross_entropy(
            logits: &Tensor, targets: &IndexTensor, options: &CrossEntropyOptions
        ) -> Result<Tensor>;
        fn mse_loss(input: &Tensor, target: &Tensor, reduction: Reduction) -> Result<Tensor>;
        fn ctc_loss(
            log_probs: &Tensor, targets: &IndexTensor, input_lengths: &[usize],
            target_lengths: &[usize], options: &CtcOptions
        ) -> Result<Tensor>;
        fn dynamic_ctc_loss(
            log_probs: &Tensor, targets: &IndexTensor, input_lengths: &IndexTensor,
            target_lengths: &IndexTensor, options: &CtcOptions
        ) -> Result<Tensor>;
        fn sgd_step(
            parameter: &Tensor, gradient: &Tensor, velocity: &Tensor, options: &SgdOptions
        ) -> Result<(Tensor, Tensor)>;
        fn adamw_step(
            parameter: &Tensor, gradient: &Tensor, first_moment: &Tensor, second_moment: &Tensor,
            step: u64, options: &AdamWOptions
        ) -> Result<AdamWStep>;
        fn random_uniform(shape: &[usize], low: f32, high: f32, seed: u64) -> Result<Tensor>;
        fn random_normal(shape: &[usize], mean: f32, std: f32, seed: u64) -> Result<Tensor>;
        fn transpose_2d(input: &Tensor) -> Result<Tensor>;
        fn nchw_to_nhwc(input: &Tensor) -> Result<Tensor>;
        fn nhwc_to_nchw(input: &Tensor) -> Result<Tensor>;
        fn kernel_from_pytorch(weight: &Tensor) -> Result<Tensor>;
        fn transposed_kernel_from_pytorch(weight: &Tensor, groups: usize) -> Result<Tensor>;
        fn resize_pixels(
            pixels: Pixels, height: usize, width: usize, filter: ResizeFilter
        ) -> Result<ByteTensor>;
        fn normalize_pixels(pixels: Pixels, mean: &[f32], std: &[f32]) -> Result<Tensor>;
    }};
}

macro_rules! forward_backward_ops {
    ($pointer:ty) => { forward_methods! {
        BackwardOps for $pointer;
        fn relu_backward(upstream: &Tensor, forward_input: &Tensor) -> Result<Tensor>;
        fn sigmoid_backward(upstream: &Tensor, forward_output: &Tensor) -> Result<Tensor>;
        fn tanh_backward(upstream: &Tensor, forward_output: &Tensor) -> Result<Tensor>;
        fn exp_backward(upstream: &Tensor, forward_output: &Tensor) -> Result<Tensor>;
        fn activation_backward(
            upstream: &Tensor, input: &Tensor, activation: Activation
        ) -> Result<Tensor>;
        fn prelu_backward(
            upstream: &Tensor, input: &Tensor, slope: &Tensor
        ) -> Result<(Tensor, Tensor)>;
        fn softmax_backward(upstream: &Tensor, output: &Tensor, axis: usize) -> Result<Tensor>;
        fn log_softmax_backward(upstream: &Tensor, output: &Tensor, axis: usize) -> Result<Tensor>;
        fn reduce_sum_axes_backward(upstream: &Tensor, input_shape: &[usize], axes: &[usize]) -> Result<Tensor>;
        fn reduce_sum_backward(upstream: &Tensor, original_shape: &[usize]) -> Result<Tensor>;
        fn add_backward(upstream: &Tensor, lhs: &Tensor, rhs: &Tensor) -> Result<(Tensor, Tensor)>;
        fn sub_backward(upstream: &Tensor, lhs: &Tensor, rhs: &Tensor) -> Result<(Tensor, Tensor)>;
        fn mul_backward(upstream: &Tensor, lhs: &Tensor, rhs: &Tensor) -> Result<(Tensor, Tensor)>;
        fn matmul_backward(
            upstream: &Tensor, lhs: &Tensor, rhs: &Tensor
        ) -> Result<(Tensor, Tensor)>;
        fn batched_matmul_backward(
            upstream: &Tensor, lhs: &Tensor, rhs: &Tensor, options: &MatmulOptions
        ) -> Result<(Tensor, Tensor)>;
        fn linear_backward(
            upstream: &Tensor, input: &Tensor, weight: &Tensor
        ) -> Result<LinearGradients>;
        fn conv2d_input_backward(
            upstream: &Tensor, kernel: &Tensor, input_shape: &[usize], stride_h: usize,
            stride_w: usize
        ) -> Result<Tensor>;
        fn conv_input_backward(
            upstream: &Tensor, kernel: &Tensor, input_shape: &[usize], options: &ConvOptions
        ) -> Result<Tensor>;
        fn conv_weight_backward(
            upstream: &Tensor, input: &Tensor, kernel_shape: &[usize], options: &ConvOptions
        ) -> Result<Tensor>;
        fn bias_backward(upstream: &Tensor) -> Result<Tensor>;
        fn conv_transpose_input_backward(
            upstream: &Tensor, kernel: &Tensor, input_shape: &[usize],
            options: &ConvTransposeOptions
        ) -> Result<Tensor>;
        fn conv_transpose_weight_backward(
            upstream: &Tensor, input: &Tensor, kernel_shape: &[usize],
            options: &ConvTransposeOptions
        ) -> Result<Tensor>;
        fn depthwise_conv_input_backward(
            upstream: &Tensor, kernel: &Tensor, input_shape: &[usize], options: &ConvOptions
        ) -> Result<Tensor>;
        fn depthwise_conv_weight_backward(
            upstream: &Tensor, input: &Tensor, kernel_shape: &[usize], options: &ConvOptions
        ) -> Result<Tensor>;
        fn separable_conv_backward(
            upstream: &Tensor, input: &Tensor, params: SeparableConv2dParams,
            options: &ConvOptions
        ) -> Result<SeparableGradients>;
        fn deformable_conv_backward(
            upstream: &Tensor, input: &Tensor, kernel: &Tensor, offsets: &Tensor,
            mask: Option<&Tensor>, options: &ConvOptions
        ) -> Result<DeformableGradients>;
        fn max_pool_backward(
            upstream: &Tensor, input: &Tensor, options: &PoolOptions
        ) -> Result<Tensor>;
        fn max_pool_backward_from_indices(
            upstream: &Tensor, indices: &IndexTensor, input_shape: &[usize], options: &PoolOptions
        ) -> Result<Tensor>;
        fn adaptive_max_pool_backward(upstream: &Tensor, input: &Tensor) -> Result<Tensor>;
        fn global_max_pool_backward(upstream: &Tensor, input: &Tensor) -> Result<Tensor>;
        fn avg_pool_backward(
            upstream: &Tensor, input_shape: &[usize], options: &PoolOptions
        ) -> Result<Tensor>;
        fn adaptive_avg_pool_backward(upstream: &Tensor, input_shape: &[usize]) -> Result<Tensor>;
        fn global_avg_pool_backward(upstream: &Tensor, input_shape: &[usize]) -> Result<Tensor>;
        fn unfold_backward(
            upstream: &Tensor, input_shape: &[usize], kernel: &[usize], options: &ConvOptions
        ) -> Result<Tensor>;
        fn interpolate_backward(
            upstream: &Tensor, input_shape: &[usize], options: &InterpolateOptions
        ) -> Result<Tensor>;
        fn grid_sample_input_backward(
            upstream: &Tensor, grid: &Tensor, input_shape: &[usize], options: &GridSampleOptions
        ) -> Result<Tensor>;
        fn grid_sample_grid_backward(
            upstream: &Tensor, input: &Tensor, grid: &Tensor, options: &GridSampleOptions
        ) -> Result<Tensor>;
        fn pixel_shuffle_backward(upstream: &Tensor, factor: usize) -> Result<Tensor>;
        fn pixel_unshuffle_backward(upstream: &Tensor, factor: usize) -> Result<Tensor>;
        fn roi_align_backward(
            upstream: &Tensor, boxes: &Tensor, images: &IndexTensor, input_shape: &[usize],
            options: &RoiAlignOptions
        ) -> Result<Tensor>;
        fn batch_norm_backward(
            upstream: &Tensor, input: &Tensor, params: BatchNorm2dParams
        ) -> Result<NormGradients>;
        fn batch_norm_train_backward(
            upstream: &Tensor, input: &Tensor, params: BatchNorm2dParams
        ) -> Result<NormGradients>;
        fn layer_norm_backward(
            upstream: &Tensor, input: &Tensor, params: NormParams
        ) -> Result<NormGradients>;
        fn rms_norm_backward(
            upstream: &Tensor, input: &Tensor, params: NormParams
        ) -> Result<NormGradients>;
        fn group_norm_backward(
            upstream: &Tensor, input: &Tensor, groups: usize, params: NormParams
        ) -> Result<NormGradients>;
        fn instance_norm_backward(
            upstream: &Tensor, input: &Tensor, params: NormParams
        ) -> Result<NormGradients>;
        fn attention_backward(
            upstream: &Tensor, query: &Tensor, key: &Tensor, value: &Tensor,
            options: &AttentionOptions
        ) -> Result<AttentionGradients>;
        fn attention_backward_from_output(
            upstream: &Tensor, query: &Tensor, key: &Tensor, value: &Tensor, output: &Tensor,
            logsumexp: &Tensor, options: &AttentionOptions
        ) -> Result<AttentionGradients>;
        fn embedding_backward(
            upstream: &Tensor, indices: &IndexTensor, rows: usize
        ) -> Result<Tensor>;
        fn dropout_backward(upstream: &Tensor, p: f32, seed: u64, training: bool) -> Result<Tensor>;
        fn cross_entropy_backward(
            upstream: &Tensor, logits: &Tensor, targets: &IndexTensor,
            options: &CrossEntropyOptions
        ) -> Result<Tensor>;
        fn mse_loss_backward(
            upstream: &Tensor, input: &Tensor, target: &Tensor, reduction: Reduction
        ) -> Result<Tensor>;
        fn ctc_loss_backward(
            upstream: &Tensor, log_probs: &Tensor, targets: &IndexTensor,
            input_lengths: &[usize], target_lengths: &[usize], options: &CtcOptions
        ) -> Result<Tensor>;
        fn dynamic_ctc_loss_backward(
            upstream: &Tensor, log_probs: &Tensor, targets: &IndexTensor,
            input_lengths: &IndexTensor, target_lengths: &IndexTensor, options: &CtcOptions
        ) -> Result<Tensor>;
    }};
}

for_pointers_to!(forward_executor: AnyBackend, CpuBackend, Recorder, ThreadedCpuBackend);
#[cfg(feature = "gpu")]
for_pointers_to!(forward_executor: GpuBackend);

for_pointers_to!(forward_backend:
    dyn Backend + '_,
    dyn Backend + Send + '_,
    dyn Backend + Sync + '_,
    dyn Backend + Send + Sync + '_,
    dyn BackwardOps + '_,
    dyn BackwardOps + Send + '_,
    dyn BackwardOps + Sync + '_,
    dyn BackwardOps + Send + Sync + '_,
);

for_pointers_to!(forward_backward_ops:
    dyn BackwardOps + '_,
    dyn BackwardOps + Send + '_,
    dyn BackwardOps + Sync + '_,
    dyn BackwardOps + Send + Sync + '_,
);
