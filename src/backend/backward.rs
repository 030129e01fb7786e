//! The `BackwardOps` trait: the signature and documentation of every gradient.

use super::Backend;
use crate::error::Result;
use crate::ops::activation::{self, Activation};
use crate::ops::attention::{self, AttentionGradients, AttentionOptions, Saved};
use crate::ops::conv::depthwise::{self, SeparableGradients};
use crate::ops::conv::{
    self, ConvOptions, ConvTransposeOptions, SeparableConv2dParams, transposed,
};
use crate::ops::loss::cross_entropy::{self, CrossEntropyOptions};
use crate::ops::loss::ctc::{self, CtcOptions, Lengths, Sequences};
use crate::ops::loss::{Reduction, pairwise};
use crate::ops::matmul::{self, LinearGradients, MatmulOptions};
use crate::ops::norm::layer::{self, About};
use crate::ops::norm::{BatchNorm2dParams, NormGradients, NormParams, batch, group};
use crate::ops::pool::{self, PoolOptions, Windows};
use crate::ops::random::{self, Seed};
use crate::ops::resample::deformable::{self, Deformable, DeformableGradients};
use crate::ops::resample::grid::{self, GridSampleOptions};
use crate::ops::resample::roi_align::{self, RoiAlignOptions};
use crate::ops::resample::{InterpolateOptions, interpolate, unfold};
use crate::ops::{elementwise, embedding, layout, reduce, softmax};
use crate::plan::Op;
use crate::tensor::{IndexTensor, Tensor};

/// Gradients. `upstream` is the gradient of the loss for the forward result, and has its shape.
///
/// Every method is provided: a [`Backend`] needs only `impl BackwardOps for MyBackend {}`.
pub trait BackwardOps: Backend {
    /// `upstream` where the input was above 0, else 0.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([2])?;
    /// let saved = Tensor::from_vec([2], vec![-1.0, 2.0])?;
    /// assert_eq!(CpuBackend.relu_backward(&upstream, &saved)?.data(), [0.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "threshold_backward")]
    fn relu_backward(&self, upstream: &Tensor, forward_input: &Tensor) -> Result<Tensor> {
        activation::activation_backward(
            self.executor().begin("relu_backward"),
            upstream,
            forward_input,
            Activation::Relu,
        )
    }

    /// `upstream * y * (1 - y)`
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([2])?;
    /// let saved = Tensor::from_vec([2], vec![0.5, 1.0])?;
    /// assert_eq!(CpuBackend.sigmoid_backward(&upstream, &saved)?.data(), [0.25, 0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn sigmoid_backward(&self, upstream: &Tensor, forward_output: &Tensor) -> Result<Tensor> {
        activation::sigmoid_backward(
            self.executor().begin("sigmoid_backward"),
            upstream,
            forward_output,
        )
    }

    /// `upstream * (1 - y²)`
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([2])?;
    /// let saved = Tensor::from_vec([2], vec![0.5, 1.0])?;
    /// assert_eq!(CpuBackend.tanh_backward(&upstream, &saved)?.data(), [0.75, 0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn tanh_backward(&self, upstream: &Tensor, forward_output: &Tensor) -> Result<Tensor> {
        activation::tanh_backward(self.executor().begin("tanh_backward"), upstream, forward_output)
    }

    /// `upstream * y`
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([2])?;
    /// let saved = Tensor::from_vec([2], vec![0.5, 2.0])?;
    /// assert_eq!(CpuBackend.exp_backward(&upstream, &saved)?.data(), [0.5, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn exp_backward(&self, upstream: &Tensor, forward_output: &Tensor) -> Result<Tensor> {
        activation::exp_backward(self.executor().begin("exp_backward"), upstream, forward_output)
    }

    /// The gradient of any [`Activation`], from the forward pass's input. At a kink it is
    /// PyTorch's.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([2])?;
    /// let x = Tensor::from_vec([2], vec![-1.0, 2.0])?;
    /// let gradient = CpuBackend.activation_backward(&upstream, &x, Activation::LeakyRelu(0.25))?;
    /// assert_eq!(gradient.data(), [0.25, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias(
        "gelu_backward",
        "silu_backward",
        "elu_backward",
        "leaky_relu_backward",
        "hardswish_backward",
        "mish_backward",
        "softplus_backward"
    ))]
    fn activation_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        activation: Activation,
    ) -> Result<Tensor> {
        activation::activation_backward(
            self.executor().begin("activation_backward"),
            upstream,
            input,
            activation,
        )
    }

    /// The gradients of [`prelu`](Backend::prelu) for the input and the slope.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([2])?;
    /// let x = Tensor::from_vec([2], vec![-3.0, 2.0])?;
    /// let (for_x, for_slope) = CpuBackend.prelu_backward(&upstream, &x, &Tensor::scalar(0.25))?;
    /// assert_eq!((for_x.data(), for_slope.data()), (&[0.25, 1.0][..], &[-3.0][..]));
    /// # Ok::<(), KernelError>(())
    /// ```
    fn prelu_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        slope: &Tensor,
    ) -> Result<(Tensor, Tensor)> {
        activation::prelu_backward(self.executor().begin("prelu_backward"), upstream, input, slope)
    }

    /// The gradient of [`softmax`](Backend::softmax), from its result.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::from_vec([2], vec![1.0, 0.0])?;
    /// let y = Tensor::filled([2], 0.5)?;
    /// assert_eq!(CpuBackend.softmax_backward(&upstream, &y, 0)?.data(), [0.25, -0.25]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "_softmax_backward_data")]
    fn softmax_backward(&self, upstream: &Tensor, output: &Tensor, axis: usize) -> Result<Tensor> {
        softmax::backward(
            self.executor().begin("softmax_backward"),
            upstream,
            output,
            axis,
            softmax::softmax_gradient,
        )
    }

    /// The gradient of [`log_softmax`](Backend::log_softmax), from its result.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([2])?;
    /// let y = Tensor::from_vec([2], vec![0.0, -200.0])?;
    /// assert_eq!(CpuBackend.log_softmax_backward(&upstream, &y, 0)?.data(), [-1.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "_log_softmax_backward_data")]
    fn log_softmax_backward(
        &self,
        upstream: &Tensor,
        output: &Tensor,
        axis: usize,
    ) -> Result<Tensor> {
        softmax::backward(
            self.executor().begin("log_softmax_backward"),
            upstream,
            output,
            axis,
            softmax::log_softmax_gradient,
        )
    }

    /// The gradient of [`reduce_sum`](crate::TensorOps::reduce_sum) over `axes` of an input of
    /// `input_shape`. `upstream` may lack those axes, or have them with length 1.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::from_vec([2], vec![1.0, 2.0])?;
    /// let gradient = CpuBackend.reduce_sum_axes_backward(&upstream, &[2, 2], &[1])?;
    /// assert_eq!(gradient.data(), [1.0, 1.0, 2.0, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn reduce_sum_axes_backward(
        &self,
        upstream: &Tensor,
        input_shape: &[usize],
        axes: &[usize],
    ) -> Result<Tensor> {
        reduce::sum_backward(
            self.executor().begin("reduce_sum_axes_backward"),
            upstream,
            input_shape,
            axes,
        )
    }

    /// `upstream` broadcast to `original_shape`, from the right. That is the gradient of a sum only
    /// if the summed axes were the first, or were kept with length 1.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.reduce_sum_backward(&Tensor::scalar(2.0), &[3])?.data(), [2.0; 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[deprecated(note = "it cannot know which axes were summed: use `reduce_sum_axes_backward`")]
    fn reduce_sum_backward(&self, upstream: &Tensor, original_shape: &[usize]) -> Result<Tensor> {
        elementwise::reduce_sum_backward(
            self.executor().begin("reduce_sum_backward"),
            upstream,
            original_shape,
        )
    }

    /// The gradients of [`add`](Backend::add) for `lhs` and `rhs`, each in that operand's shape.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([2])?;
    /// let (_, rhs) = CpuBackend.add_backward(&upstream, &Tensor::ones([2])?, &Tensor::scalar(5.0))?;
    /// assert_eq!(rhs.data(), [2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn add_backward(
        &self,
        upstream: &Tensor,
        lhs: &Tensor,
        rhs: &Tensor,
    ) -> Result<(Tensor, Tensor)> {
        elementwise::binary_backward(
            self.executor().begin("add_backward"),
            Op::Add,
            upstream,
            lhs,
            rhs,
        )
    }

    /// The gradients of [`sub`](Backend::sub) for `lhs` and `rhs`, each in that operand's shape.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([2])?;
    /// let (_, rhs) = CpuBackend.sub_backward(&upstream, &Tensor::ones([2])?, &Tensor::scalar(5.0))?;
    /// assert_eq!(rhs.data(), [-2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn sub_backward(
        &self,
        upstream: &Tensor,
        lhs: &Tensor,
        rhs: &Tensor,
    ) -> Result<(Tensor, Tensor)> {
        elementwise::binary_backward(
            self.executor().begin("sub_backward"),
            Op::Sub,
            upstream,
            lhs,
            rhs,
        )
    }

    /// The gradients of [`mul`](Backend::mul) for `lhs` and `rhs`, each in that operand's shape.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([2])?;
    /// let (_, rhs) = CpuBackend.mul_backward(&upstream, &Tensor::ones([2])?, &Tensor::scalar(5.0))?;
    /// assert_eq!(rhs.data(), [2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn mul_backward(
        &self,
        upstream: &Tensor,
        lhs: &Tensor,
        rhs: &Tensor,
    ) -> Result<(Tensor, Tensor)> {
        elementwise::binary_backward(
            self.executor().begin("mul_backward"),
            Op::Mul,
            upstream,
            lhs,
            rhs,
        )
    }

    /// The gradients of [`matmul_2d`](Backend::matmul_2d) for `lhs` and `rhs`.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = Tensor::ones([2, 3])?;
    /// let b = Tensor::ones([3, 4])?;
    /// let (da, db) = CpuBackend.matmul_backward(&Tensor::ones([2, 4])?, &a, &b)?;
    /// assert_eq!((da.shape(), db.shape()), (a.shape(), b.shape()));
    /// # Ok::<(), KernelError>(())
    /// ```
    fn matmul_backward(
        &self,
        upstream: &Tensor,
        lhs: &Tensor,
        rhs: &Tensor,
    ) -> Result<(Tensor, Tensor)> {
        matmul::matmul_backward(self.executor().begin("matmul_backward"), upstream, lhs, rhs)
    }

    /// The gradients of [`batched_matmul`](Backend::batched_matmul), each in its operand's shape.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([5, 2, 3])?;
    /// let a = Tensor::ones([5, 2, 4])?;
    /// let b = Tensor::ones([4, 3])?;
    /// let (for_a, for_b) = CpuBackend.batched_matmul_backward(&upstream, &a, &b, &MatmulOptions::new())?;
    /// assert_eq!((for_a.data()[0], for_b.data()[0]), (3.0, 10.0));
    /// # Ok::<(), KernelError>(())
    /// ```
    fn batched_matmul_backward(
        &self,
        upstream: &Tensor,
        lhs: &Tensor,
        rhs: &Tensor,
        options: &MatmulOptions,
    ) -> Result<(Tensor, Tensor)> {
        matmul::batched_backward(
            self.executor().begin("batched_matmul_backward"),
            upstream,
            lhs,
            rhs,
            options,
        )
    }

    /// The gradients of [`linear`](Backend::linear).
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([5, 3])?;
    /// let x = Tensor::ones([5, 8])?;
    /// let weight = Tensor::ones([8, 3])?;
    /// assert_eq!(CpuBackend.linear_backward(&upstream, &x, &weight)?.bias.data(), [5.0; 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn linear_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        weight: &Tensor,
    ) -> Result<LinearGradients> {
        matmul::linear_backward(self.executor().begin("linear_backward"), upstream, input, weight)
    }

    /// The gradient of [`conv2d_nhwc`](Backend::conv2d_nhwc) for its input.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([1, 1, 1, 1])?;
    /// let kernel = Tensor::ones([1, 2, 1, 1])?;
    /// let gradient = CpuBackend.conv2d_input_backward(&upstream, &kernel, &[1, 1, 3, 1], 1, 2)?;
    /// assert_eq!(gradient.data(), [1.0, 1.0, 0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "conv2d_input")]
    fn conv2d_input_backward(
        &self,
        upstream: &Tensor,
        kernel: &Tensor,
        input_shape: &[usize],
        stride_h: usize,
        stride_w: usize,
    ) -> Result<Tensor> {
        conv::conv2d_input_backward(
            self.executor().begin("conv2d_input_backward"),
            upstream,
            kernel,
            input_shape,
            [stride_h, stride_w],
        )
    }

    /// The gradient of [`conv`](Backend::conv) for its input.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([1, 2, 1])?;
    /// let options = ConvOptions::new();
    /// let kernel = Tensor::ones([2, 1, 1])?;
    /// assert_eq!(CpuBackend.conv_input_backward(&upstream, &kernel, &[1, 3, 1], &options)?.data(), [1.0, 2.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("conv2d_input", "convolution_backward"))]
    fn conv_input_backward(
        &self,
        upstream: &Tensor,
        kernel: &Tensor,
        input_shape: &[usize],
        options: &ConvOptions,
    ) -> Result<Tensor> {
        conv::input_backward(
            self.executor().begin("conv_input_backward"),
            upstream,
            kernel,
            input_shape,
            options,
        )
    }

    /// The gradient of [`conv`](Backend::conv) for its kernel.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([1, 2, 1])?;
    /// let options = ConvOptions::new();
    /// let x = Tensor::ones([1, 3, 1])?;
    /// assert_eq!(CpuBackend.conv_weight_backward(&upstream, &x, &[2, 1, 1], &options)?.data(), [2.0, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("conv2d_weight", "convolution_backward"))]
    fn conv_weight_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        kernel_shape: &[usize],
        options: &ConvOptions,
    ) -> Result<Tensor> {
        conv::weight_backward(
            self.executor().begin("conv_weight_backward"),
            upstream,
            input,
            kernel_shape,
            options,
        )
    }

    /// The gradient of any layer's bias: the sum over all axes but the last.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.bias_backward(&Tensor::ones([2, 3, 2])?)?.data(), [6.0, 6.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn bias_backward(&self, upstream: &Tensor) -> Result<Tensor> {
        conv::bias_backward(self.executor().begin("bias_backward"), upstream)
    }

    /// The gradient of [`conv_transpose`](Backend::conv_transpose) for its input.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([1, 3, 1])?;
    /// let options = ConvTransposeOptions::new();
    /// let kernel = Tensor::ones([2, 1, 1])?;
    /// assert_eq!(CpuBackend.conv_transpose_input_backward(&upstream, &kernel, &[1, 2, 1], &options)?.data(), [2.0, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn conv_transpose_input_backward(
        &self,
        upstream: &Tensor,
        kernel: &Tensor,
        input_shape: &[usize],
        options: &ConvTransposeOptions,
    ) -> Result<Tensor> {
        transposed::input_backward(
            self.executor().begin("conv_transpose_input_backward"),
            upstream,
            kernel,
            input_shape,
            options,
        )
    }

    /// The gradient of [`conv_transpose`](Backend::conv_transpose) for its kernel.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([1, 3, 1])?;
    /// let options = ConvTransposeOptions::new();
    /// let x = Tensor::ones([1, 2, 1])?;
    /// assert_eq!(CpuBackend.conv_transpose_weight_backward(&upstream, &x, &[2, 1, 1], &options)?.data(), [2.0, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn conv_transpose_weight_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        kernel_shape: &[usize],
        options: &ConvTransposeOptions,
    ) -> Result<Tensor> {
        transposed::weight_backward(
            self.executor().begin("conv_transpose_weight_backward"),
            upstream,
            input,
            kernel_shape,
            options,
        )
    }

    /// The gradient of [`depthwise_conv`](Backend::depthwise_conv) for its input.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([1, 2, 1])?;
    /// let options = ConvOptions::new();
    /// let kernel = Tensor::ones([2, 1, 1])?;
    /// assert_eq!(CpuBackend.depthwise_conv_input_backward(&upstream, &kernel, &[1, 3, 1], &options)?.data(), [1.0, 2.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn depthwise_conv_input_backward(
        &self,
        upstream: &Tensor,
        kernel: &Tensor,
        input_shape: &[usize],
        options: &ConvOptions,
    ) -> Result<Tensor> {
        depthwise::input_backward(
            self.executor().begin("depthwise_conv_input_backward"),
            upstream,
            kernel,
            input_shape,
            options,
        )
    }

    /// The gradient of [`depthwise_conv`](Backend::depthwise_conv) for its kernel.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([1, 2, 1])?;
    /// let options = ConvOptions::new();
    /// let x = Tensor::ones([1, 3, 1])?;
    /// assert_eq!(CpuBackend.depthwise_conv_weight_backward(&upstream, &x, &[2, 1, 1], &options)?.data(), [2.0, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn depthwise_conv_weight_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        kernel_shape: &[usize],
        options: &ConvOptions,
    ) -> Result<Tensor> {
        depthwise::weight_backward(
            self.executor().begin("depthwise_conv_weight_backward"),
            upstream,
            input,
            kernel_shape,
            options,
        )
    }

    /// The gradients of [`separable_conv`](Backend::separable_conv). It computes the depthwise step
    /// again.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = SeparableConv2dParams {
    ///     depthwise_kernel: &Tensor::ones([3, 4, 1])?,
    ///     depthwise_bias: None,
    ///     pointwise_kernel: &Tensor::ones([1, 4, 2])?,
    ///     pointwise_bias: None,
    /// };
    /// let x = Tensor::ones([1, 3, 4])?;
    /// let options = ConvOptions::new();
    /// let gradients = CpuBackend.separable_conv_backward(&Tensor::ones([1, 1, 2])?, &x, params, &options)?;
    /// assert_eq!(gradients.input.data(), [2.0; 12]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn separable_conv_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        params: SeparableConv2dParams,
        options: &ConvOptions,
    ) -> Result<SeparableGradients> {
        depthwise::separable_backward(
            self.executor().begin("separable_conv_backward"),
            upstream,
            input,
            params,
            options,
        )
    }

    /// The gradients of [`deformable_conv`](Backend::deformable_conv).
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// let kernel = Tensor::ones([1, 1, 1, 1])?;
    /// let offsets = Tensor::filled([1, 1, 1, 2], 0.5)?;
    /// let mask = Tensor::filled([1, 1, 1, 1], 2.0)?;
    /// let options = ConvOptions::new().stride(2);
    /// let upstream = Tensor::ones([1, 1, 1, 1])?;
    /// let gradients = CpuBackend.deformable_conv_backward(&upstream, &x, &kernel, &offsets, Some(&mask), &options)?;
    /// assert_eq!(gradients.offsets.data(), [4.0, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn deformable_conv_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        kernel: &Tensor,
        offsets: &Tensor,
        mask: Option<&Tensor>,
        options: &ConvOptions,
    ) -> Result<DeformableGradients> {
        deformable::backward(
            self.executor().begin("deformable_conv_backward"),
            upstream,
            Deformable { input, kernel, offsets, mask },
            options,
        )
    }

    /// The gradient of [`max_pool`](Backend::max_pool). The first of each window's largest values
    /// takes all of it.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 4, 1], vec![1.0, 3.0, 6.0, 2.0])?;
    /// let upstream = Tensor::ones([1, 2, 1])?;
    /// assert_eq!(CpuBackend.max_pool_backward(&upstream, &x, &PoolOptions::new(2))?.data(), [0.0, 1.0, 1.0, 0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "max_pool2d_with_indices_backward")]
    fn max_pool_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        options: &PoolOptions,
    ) -> Result<Tensor> {
        let op = self.executor().begin("max_pool_backward");
        pool::max_backward(
            op,
            upstream,
            input,
            &Windows::sliding(op, "input", input.shape(), options)?,
        )
    }

    /// [`max_pool_backward`](Self::max_pool_backward) from the indices that
    /// [`max_pool_with_indices`](Backend::max_pool_with_indices) returned, with the same bits, so
    /// the input need not be kept. An index is a pixel of the image or -1, and any other is an error.
    /// A window that does not hold the pixel at its index passes no gradient.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 4, 1], vec![1.0, 3.0, 6.0, 2.0])?;
    /// let options = PoolOptions::new(2);
    /// let (_, indices) = CpuBackend.max_pool_with_indices(&x, &options)?;
    /// let gradient = CpuBackend.max_pool_backward_from_indices(&Tensor::ones([1, 2, 1])?, &indices, x.shape(), &options)?;
    /// assert_eq!(gradient.data(), [0.0, 1.0, 1.0, 0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "max_pool2d_with_indices_backward")]
    fn max_pool_backward_from_indices(
        &self,
        upstream: &Tensor,
        indices: &IndexTensor,
        input_shape: &[usize],
        options: &PoolOptions,
    ) -> Result<Tensor> {
        let op = self.executor().begin("max_pool_backward_from_indices");
        let windows = Windows::sliding(op, "input_shape", input_shape, options)?;
        pool::max_backward_from_indices(op, upstream, indices, &windows)
    }

    /// The gradient of [`adaptive_max_pool`](Backend::adaptive_max_pool) to `upstream`'s size.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 4, 1], vec![1.0, 3.0, 6.0, 2.0])?;
    /// let upstream = Tensor::ones([1, 2, 1])?;
    /// assert_eq!(CpuBackend.adaptive_max_pool_backward(&upstream, &x)?.data(), [0.0, 1.0, 1.0, 0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn adaptive_max_pool_backward(&self, upstream: &Tensor, input: &Tensor) -> Result<Tensor> {
        let op = self.executor().begin("adaptive_max_pool_backward");
        pool::max_backward(
            op,
            upstream,
            input,
            &Windows::giving(op, "input", input.shape(), upstream)?,
        )
    }

    /// The gradient of [`global_max_pool`](Backend::global_max_pool).
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 4, 1], vec![1.0, 3.0, 6.0, 2.0])?;
    /// let upstream = Tensor::ones([1, 1, 1])?;
    /// assert_eq!(CpuBackend.global_max_pool_backward(&upstream, &x)?.data(), [0.0, 0.0, 1.0, 0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn global_max_pool_backward(&self, upstream: &Tensor, input: &Tensor) -> Result<Tensor> {
        let op = self.executor().begin("global_max_pool_backward");
        pool::max_backward(
            op,
            upstream,
            input,
            &Windows::adaptive(op, "input", input.shape(), 1.into())?,
        )
    }

    /// The gradient of [`avg_pool`](Backend::avg_pool).
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([1, 2, 1])?;
    /// assert_eq!(CpuBackend.avg_pool_backward(&upstream, &[1, 4, 1], &PoolOptions::new(2))?.data(), [0.5; 4]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "avg_pool2d_backward")]
    fn avg_pool_backward(
        &self,
        upstream: &Tensor,
        input_shape: &[usize],
        options: &PoolOptions,
    ) -> Result<Tensor> {
        let op = self.executor().begin("avg_pool_backward");
        pool::average_backward(
            op,
            upstream,
            &Windows::sliding(op, "input_shape", input_shape, options)?,
        )
    }

    /// The gradient of [`adaptive_avg_pool`](Backend::adaptive_avg_pool) to `upstream`'s size.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([1, 2, 1])?;
    /// assert_eq!(CpuBackend.adaptive_avg_pool_backward(&upstream, &[1, 3, 1])?.data(), [0.5, 1.0, 0.5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn adaptive_avg_pool_backward(
        &self,
        upstream: &Tensor,
        input_shape: &[usize],
    ) -> Result<Tensor> {
        let op = self.executor().begin("adaptive_avg_pool_backward");
        pool::average_backward(
            op,
            upstream,
            &Windows::giving(op, "input_shape", input_shape, upstream)?,
        )
    }

    /// The gradient of [`global_avg_pool`](Backend::global_avg_pool).
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([1, 1, 1])?;
    /// assert_eq!(CpuBackend.global_avg_pool_backward(&upstream, &[1, 4, 1])?.data(), [0.25; 4]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn global_avg_pool_backward(&self, upstream: &Tensor, input_shape: &[usize]) -> Result<Tensor> {
        let op = self.executor().begin("global_avg_pool_backward");
        pool::average_backward(
            op,
            upstream,
            &Windows::adaptive(op, "input_shape", input_shape, 1.into())?,
        )
    }

    /// The gradient of [`unfold`](Backend::unfold), which is PyTorch's `fold`.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([1, 2, 2])?;
    /// let options = ConvOptions::new();
    /// assert_eq!(CpuBackend.unfold_backward(&upstream, &[1, 3, 1], &[2], &options)?.data(), [1.0, 2.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("fold", "col2im", "Col2Im"))]
    fn unfold_backward(
        &self,
        upstream: &Tensor,
        input_shape: &[usize],
        kernel: &[usize],
        options: &ConvOptions,
    ) -> Result<Tensor> {
        unfold::backward(
            self.executor().begin("unfold_backward"),
            upstream,
            input_shape,
            kernel,
            options,
        )
    }

    /// The gradient of [`interpolate`](Backend::interpolate).
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([1, 4, 1])?;
    /// let options = InterpolateOptions::by_scale(&[2.0]);
    /// assert_eq!(CpuBackend.interpolate_backward(&upstream, &[1, 2, 1], &options)?.data(), [2.0, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn interpolate_backward(
        &self,
        upstream: &Tensor,
        input_shape: &[usize],
        options: &InterpolateOptions,
    ) -> Result<Tensor> {
        interpolate::backward(
            self.executor().begin("interpolate_backward"),
            upstream,
            input_shape,
            options,
        )
    }

    /// The gradient of [`grid_sample`](Backend::grid_sample) for its input.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([1, 1, 1, 1])?;
    /// let centre = Tensor::zeros([1, 1, 1, 2])?;
    /// let options = GridSampleOptions::new();
    /// let gradient = CpuBackend.grid_sample_input_backward(&upstream, &centre, &[1, 2, 2, 1], &options)?;
    /// assert_eq!(gradient.data(), [0.25; 4]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "grid_sampler_2d_backward")]
    fn grid_sample_input_backward(
        &self,
        upstream: &Tensor,
        grid: &Tensor,
        input_shape: &[usize],
        options: &GridSampleOptions,
    ) -> Result<Tensor> {
        grid::input_backward(
            self.executor().begin("grid_sample_input_backward"),
            upstream,
            grid,
            input_shape,
            options,
        )
    }

    /// The gradient of [`grid_sample`](Backend::grid_sample) for its grid.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// let upstream = Tensor::ones([1, 1, 1, 1])?;
    /// let centre = Tensor::zeros([1, 1, 1, 2])?;
    /// let options = GridSampleOptions::new();
    /// assert_eq!(CpuBackend.grid_sample_grid_backward(&upstream, &x, &centre, &options)?.data(), [1.0, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "grid_sampler_2d_backward")]
    fn grid_sample_grid_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        grid: &Tensor,
        options: &GridSampleOptions,
    ) -> Result<Tensor> {
        grid::grid_backward(
            self.executor().begin("grid_sample_grid_backward"),
            upstream,
            input,
            grid,
            options,
        )
    }

    /// The gradient of [`pixel_shuffle`](Backend::pixel_shuffle).
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.pixel_shuffle_backward(&Tensor::ones([1, 6, 6, 2])?, 2)?.shape(), [1, 3, 3, 8]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn pixel_shuffle_backward(&self, upstream: &Tensor, factor: usize) -> Result<Tensor> {
        layout::pixel_unshuffle(
            self.executor().begin("pixel_shuffle_backward"),
            "upstream",
            upstream,
            factor,
        )
    }

    /// The gradient of [`pixel_unshuffle`](Backend::pixel_unshuffle).
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.pixel_unshuffle_backward(&Tensor::ones([1, 3, 3, 8])?, 2)?.shape(), [1, 6, 6, 2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn pixel_unshuffle_backward(&self, upstream: &Tensor, factor: usize) -> Result<Tensor> {
        layout::pixel_shuffle(
            self.executor().begin("pixel_unshuffle_backward"),
            "upstream",
            upstream,
            factor,
        )
    }

    /// The gradient of [`roi_align`](Backend::roi_align) for its input.
    ///
    /// ```
    /// # use samebits::*;
    /// let boxes = Tensor::from_vec([1, 4], vec![0.0, 0.0, 1.0, 1.0])?;
    /// let images = IndexTensor::zeros([1])?;
    /// let options = RoiAlignOptions::new(1);
    /// let upstream = Tensor::ones([1, 1, 1, 1])?;
    /// let gradient = CpuBackend.roi_align_backward(&upstream, &boxes, &images, &[1, 2, 2, 1], &options)?;
    /// assert_eq!(gradient.data(), [0.25; 4]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn roi_align_backward(
        &self,
        upstream: &Tensor,
        boxes: &Tensor,
        images: &IndexTensor,
        input_shape: &[usize],
        options: &RoiAlignOptions,
    ) -> Result<Tensor> {
        roi_align::backward(
            self.executor().begin("roi_align_backward"),
            upstream,
            boxes,
            images,
            input_shape,
            options,
        )
    }

    /// The gradients of [`batch_norm`](Backend::batch_norm), whose statistics are constants.
    ///
    /// ```
    /// # use samebits::*;
    /// let zero = Tensor::zeros([1])?;
    /// let one = Tensor::ones([1])?;
    /// let params = BatchNorm2dParams { gamma: &one, beta: &zero, mean: &zero, variance: &one, epsilon: 0.0 };
    /// let x = Tensor::ones([3, 1])?;
    /// assert_eq!(CpuBackend.batch_norm_backward(&x, &x, params)?.input.data(), [1.0; 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn batch_norm_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        params: BatchNorm2dParams,
    ) -> Result<NormGradients> {
        batch::backward(
            self.executor().begin("batch_norm_backward"),
            upstream,
            input,
            params,
            false,
        )
    }

    /// The gradients of [`batch_norm_train`](Backend::batch_norm_train). `params` holds the mean
    /// and variance that it returned.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2, 1], vec![1.0, 5.0])?;
    /// let gamma = Tensor::ones([1])?;
    /// let beta = Tensor::zeros([1])?;
    /// let BatchNormOutput { mean, variance, .. } = &CpuBackend.batch_norm_train(&x, NormParams::new(&gamma))?;
    /// let params = BatchNorm2dParams { gamma: &gamma, beta: &beta, mean, variance, epsilon: 1e-5 };
    /// let gradients = CpuBackend.batch_norm_train_backward(&Tensor::ones([2, 1])?, &x, params)?;
    /// assert_eq!(gradients.input.data(), [0.0; 2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "native_batch_norm_backward")]
    fn batch_norm_train_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        params: BatchNorm2dParams,
    ) -> Result<NormGradients> {
        batch::backward(
            self.executor().begin("batch_norm_train_backward"),
            upstream,
            input,
            params,
            true,
        )
    }

    /// The gradients of [`layer_norm`](Backend::layer_norm).
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2], vec![1.0, 5.0])?;
    /// let gamma = Tensor::ones([2])?;
    /// let gradients = CpuBackend.layer_norm_backward(&Tensor::ones([1, 2])?, &x, NormParams::new(&gamma))?;
    /// assert_eq!(gradients.beta.data(), [1.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "native_layer_norm_backward")]
    fn layer_norm_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        params: NormParams,
    ) -> Result<NormGradients> {
        layer::backward(
            self.executor().begin("layer_norm_backward"),
            About::Mean,
            upstream,
            input,
            params,
        )
    }

    /// The gradients of [`rms_norm`](Backend::rms_norm).
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2], vec![1.0, 5.0])?;
    /// let gamma = Tensor::ones([2])?;
    /// let gradients = CpuBackend.rms_norm_backward(&Tensor::ones([1, 2])?, &x, NormParams::new(&gamma))?;
    /// assert_eq!(gradients.beta.data(), [1.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn rms_norm_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        params: NormParams,
    ) -> Result<NormGradients> {
        layer::backward(
            self.executor().begin("rms_norm_backward"),
            About::Zero,
            upstream,
            input,
            params,
        )
    }

    /// The gradients of [`group_norm`](Backend::group_norm).
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 1, 2], vec![1.0, 5.0])?;
    /// let gamma = Tensor::ones([2])?;
    /// let gradients = CpuBackend.group_norm_backward(&Tensor::ones([1, 1, 2])?, &x, 1, NormParams::new(&gamma))?;
    /// assert_eq!(gradients.beta.data(), [1.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "native_group_norm_backward")]
    fn group_norm_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        groups: usize,
        params: NormParams,
    ) -> Result<NormGradients> {
        group::backward(
            self.executor().begin("group_norm_backward"),
            upstream,
            input,
            Some(("groups", groups)),
            params,
        )
    }

    /// The gradients of [`instance_norm`](Backend::instance_norm).
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 1], vec![1.0, 5.0])?;
    /// let gamma = Tensor::ones([1])?;
    /// let gradients = CpuBackend.instance_norm_backward(&Tensor::ones([1, 2, 1])?, &x, NormParams::new(&gamma))?;
    /// assert_eq!(gradients.beta.data(), [2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn instance_norm_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        params: NormParams,
    ) -> Result<NormGradients> {
        group::backward(
            self.executor().begin("instance_norm_backward"),
            upstream,
            input,
            None,
            params,
        )
    }

    /// The gradients of [`attention`](Backend::attention). It computes the scores again, so memory
    /// stays linear in the sequence.
    ///
    /// ```
    /// # use samebits::*;
    /// let query = Tensor::zeros([1, 1, 2, 4])?;
    /// let key = Tensor::ones([1, 1, 2, 4])?;
    /// let value = Tensor::from_vec([1, 1, 2, 1], vec![1.0, 3.0])?;
    /// let options = AttentionOptions::new().causal(Causal::TopLeft);
    /// let gradients = CpuBackend.attention_backward(&Tensor::ones([1, 1, 2, 1])?, &query, &key, &value, &options)?;
    /// assert_eq!(gradients.value.data(), [1.5, 0.5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn attention_backward(
        &self,
        upstream: &Tensor,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        options: &AttentionOptions,
    ) -> Result<AttentionGradients> {
        attention::backward(
            self.executor().begin("attention_backward"),
            upstream,
            [query, key, value],
            None,
            options,
        )
    }

    /// The gradients of [`attention`](Backend::attention), given the output and the log-sum-exp that
    /// [`attention_with_logsumexp`](Backend::attention_with_logsumexp) returned, as FlashAttention
    /// takes them. It reduces nothing over the keys, and so rounds differently from
    /// [`attention_backward`](Self::attention_backward).
    ///
    /// ```
    /// # use samebits::*;
    /// let query = Tensor::zeros([1, 1, 2, 4])?;
    /// let key = Tensor::ones([1, 1, 2, 4])?;
    /// let value = Tensor::from_vec([1, 1, 2, 1], vec![1.0, 3.0])?;
    /// let options = AttentionOptions::new().causal(Causal::TopLeft);
    /// let (output, logsumexp) = CpuBackend.attention_with_logsumexp(&query, &key, &value, &options)?;
    /// let upstream = Tensor::ones([1, 1, 2, 1])?;
    /// let gradients = CpuBackend.attention_backward_from_output(&upstream, &query, &key, &value, &output, &logsumexp, &options)?;
    /// assert_eq!(gradients.value.data(), [1.5, 0.5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[expect(clippy::too_many_arguments, reason = "the forward call's arguments and its results")]
    fn attention_backward_from_output(
        &self,
        upstream: &Tensor,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        output: &Tensor,
        logsumexp: &Tensor,
        options: &AttentionOptions,
    ) -> Result<AttentionGradients> {
        let op = self.executor().begin("attention_backward_from_output");
        let saved = Some(Saved { output, logsumexp });
        attention::backward(op, upstream, [query, key, value], saved, options)
    }

    /// The gradient of [`embedding`](Backend::embedding) for a weight of so many `rows`.
    ///
    /// ```
    /// # use samebits::*;
    /// let upstream = Tensor::ones([3, 1])?;
    /// let indices = IndexTensor::from_vec([3], vec![2, 0, 2])?;
    /// assert_eq!(CpuBackend.embedding_backward(&upstream, &indices, 3)?.data(), [1.0, 0.0, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "embedding_dense_backward")]
    fn embedding_backward(
        &self,
        upstream: &Tensor,
        indices: &IndexTensor,
        rows: usize,
    ) -> Result<Tensor> {
        embedding::backward(self.executor().begin("embedding_backward"), upstream, indices, rows)
    }

    /// The gradient of [`dropout`](Backend::dropout) with the same arguments, from which it draws
    /// the mask again.
    ///
    /// ```
    /// # use samebits::*;
    /// let ones = Tensor::ones([100])?;
    /// assert_eq!(CpuBackend.dropout_backward(&ones, 0.5, 7, true)?, CpuBackend.dropout(&ones, 0.5, 7, true)?);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn dropout_backward(
        &self,
        upstream: &Tensor,
        p: f32,
        seed: u64,
        training: bool,
    ) -> Result<Tensor> {
        random::dropout(
            self.executor().begin("dropout_backward"),
            upstream,
            p,
            Seed::Fixed(seed),
            training,
        )
    }

    /// The gradient of [`cross_entropy`](Backend::cross_entropy) for the logits. For a loss that is
    /// the end of the chain, `upstream` is `Tensor::scalar(1.0)`.
    ///
    /// ```
    /// # use samebits::*;
    /// let logits = Tensor::zeros([1, 2])?;
    /// let targets = IndexTensor::ones([1])?;
    /// let options = CrossEntropyOptions::new();
    /// let gradient = CpuBackend.cross_entropy_backward(&Tensor::scalar(1.0), &logits, &targets, &options)?;
    /// assert_eq!(gradient.data(), [0.5, -0.5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn cross_entropy_backward(
        &self,
        upstream: &Tensor,
        logits: &Tensor,
        targets: &IndexTensor,
        options: &CrossEntropyOptions,
    ) -> Result<Tensor> {
        cross_entropy::backward(
            self.executor().begin("cross_entropy_backward"),
            upstream,
            logits,
            targets,
            options,
        )
    }

    /// The gradient of [`mse_loss`](Backend::mse_loss) for its input.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![1.0, 3.0])?;
    /// let target = Tensor::zeros([2])?;
    /// let gradient = CpuBackend.mse_loss_backward(&Tensor::scalar(1.0), &x, &target, Reduction::Sum)?;
    /// assert_eq!(gradient.data(), [2.0, 6.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn mse_loss_backward(
        &self,
        upstream: &Tensor,
        input: &Tensor,
        target: &Tensor,
        reduction: Reduction,
    ) -> Result<Tensor> {
        pairwise::mse_backward(
            self.executor().begin("mse_loss_backward"),
            upstream,
            [input, target],
            reduction,
        )
    }

    /// The gradient of [`ctc_loss`](Backend::ctc_loss). Like PyTorch's, it is `exp(log_probs)` less
    /// each class's posterior: the gradient for the logits if `log_probs` is their log-softmax, and
    /// unchanged by that layer's backward.
    ///
    /// ```
    /// # use samebits::*;
    /// let log_probs = Tensor::from_vec([1, 1, 2], vec![f32::NEG_INFINITY, 0.0])?;
    /// let targets = IndexTensor::ones([1, 1])?;
    /// let options = CtcOptions::new();
    /// let gradient = CpuBackend.ctc_loss_backward(&Tensor::scalar(1.0), &log_probs, &targets, &[1], &[1], &options)?;
    /// assert_eq!(gradient.data(), [0.0, 0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn ctc_loss_backward(
        &self,
        upstream: &Tensor,
        log_probs: &Tensor,
        targets: &IndexTensor,
        input_lengths: &[usize],
        target_lengths: &[usize],
        options: &CtcOptions,
    ) -> Result<Tensor> {
        let lengths = Lengths::OnHost([input_lengths, target_lengths]);
        let sequences = Sequences { log_probs, targets, lengths };
        ctc::backward(self.executor().begin("ctc_loss_backward"), upstream, sequences, options)
    }

    /// The gradient of [`dynamic_ctc_loss`](Backend::dynamic_ctc_loss), with the bits of
    /// [`ctc_loss_backward`](Self::ctc_loss_backward).
    ///
    /// ```
    /// # use samebits::*;
    /// let log_probs = Tensor::from_vec([1, 1, 2], vec![f32::NEG_INFINITY, 0.0])?;
    /// let targets = IndexTensor::ones([1, 1])?;
    /// let lengths = IndexTensor::ones([1])?;
    /// let upstream = Tensor::scalar(1.0);
    /// let options = CtcOptions::new();
    /// let gradient = CpuBackend.dynamic_ctc_loss_backward(&upstream, &log_probs, &targets, &lengths, &lengths, &options)?;
    /// assert_eq!(gradient.data(), [0.0, 0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn dynamic_ctc_loss_backward(
        &self,
        upstream: &Tensor,
        log_probs: &Tensor,
        targets: &IndexTensor,
        input_lengths: &IndexTensor,
        target_lengths: &IndexTensor,
        options: &CtcOptions,
    ) -> Result<Tensor> {
        let lengths = Lengths::Tensors([input_lengths, target_lengths]);
        let sequences = Sequences { log_probs, targets, lengths };
        ctc::backward(
            self.executor().begin("dynamic_ctc_loss_backward"),
            upstream,
            sequences,
            options,
        )
    }
}
