//! The `Backend` trait: the signature and documentation of every forward operation.

mod backward;
mod cpu;
mod executor;
#[cfg(feature = "gpu")]
mod gpu;

pub use backward::BackwardOps;
pub use cpu::{CpuBackend, ThreadedCpuBackend};
pub use executor::Executor;
#[cfg(feature = "gpu")]
pub use gpu::{GpuBackend, GpuOptions};

use crate::error::Result;
use crate::ops::activation::{self, Activation};
use crate::ops::conv::{self, ConvOptions, SeparableConv2dParams};
use crate::ops::epilogue::{Epilogue, Layer};
use crate::ops::filter::ResizeFilter;
use crate::ops::norm::{
    self, BatchNorm2dParams, GroupNormNhwcParams, LayerNormLastDimParams, RmsNormLastDimParams,
};
use crate::ops::pixels::{self, Pixels};
use crate::ops::pool::{self, PoolOptions};
use crate::ops::{attention, deformable, elementwise, embedding, layout, matmul, random, softmax};
use crate::plan::{Op, PoolKind};
use crate::tensor::{ByteTensor, Tensor};

/// A place to run operations. Every backend gives the same bits, within the [two limits](crate#the-promise).
///
/// Activations are channels-last. A method that returns a plain [`Tensor`] reports a failure
/// through that tensor, at the next call that returns a `Result`.
///
/// Every method is provided, so your own type can wrap a backend and override just a few:
///
/// ```
/// use samebits::{Backend, BackwardOps, Executor, Tensor, ThreadedCpuBackend};
///
/// struct Logged(ThreadedCpuBackend);
///
/// impl Backend for Logged {
///     fn executor(&self) -> Executor<'_> {
///         self.0.executor()
///     }
///
///     fn relu(&self, input: &Tensor) -> Tensor {
///         println!("relu of {:?}", input.shape());
///         self.0.relu(input)
///     }
/// }
///
/// impl BackwardOps for Logged {}
/// ```
pub trait Backend {
    /// Where the provided methods run: by default, on the calling thread.
    fn executor(&self) -> Executor<'_> {
        Executor::default()
    }

    /// `lhs + rhs`, with NumPy broadcasting.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = Tensor::from_vec([2], vec![10.0, 20.0])?;
    /// let b = Tensor::from_vec([2], vec![2.0, 4.0])?;
    /// assert_eq!(CpuBackend.add(&a, &b)?.data(), [12.0, 24.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn add(&self, lhs: &Tensor, rhs: &Tensor) -> Result<Tensor> {
        elementwise::binary(self.executor().begin("add"), Op::Add, lhs, rhs)
    }

    /// `lhs - rhs`, with NumPy broadcasting.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = Tensor::from_vec([2], vec![10.0, 20.0])?;
    /// let b = Tensor::from_vec([2], vec![2.0, 4.0])?;
    /// assert_eq!(CpuBackend.sub(&a, &b)?.data(), [8.0, 16.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn sub(&self, lhs: &Tensor, rhs: &Tensor) -> Result<Tensor> {
        elementwise::binary(self.executor().begin("sub"), Op::Sub, lhs, rhs)
    }

    /// `lhs * rhs`, with NumPy broadcasting.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = Tensor::from_vec([2], vec![10.0, 20.0])?;
    /// let b = Tensor::from_vec([2], vec![2.0, 4.0])?;
    /// assert_eq!(CpuBackend.mul(&a, &b)?.data(), [20.0, 80.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn mul(&self, lhs: &Tensor, rhs: &Tensor) -> Result<Tensor> {
        elementwise::binary(self.executor().begin("mul"), Op::Mul, lhs, rhs)
    }

    /// `lhs / rhs`, with NumPy broadcasting.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = Tensor::from_vec([2], vec![10.0, 20.0])?;
    /// let b = Tensor::from_vec([2], vec![2.0, 4.0])?;
    /// assert_eq!(CpuBackend.div(&a, &b)?.data(), [5.0, 5.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn div(&self, lhs: &Tensor, rhs: &Tensor) -> Result<Tensor> {
        elementwise::binary(self.executor().begin("div"), Op::Div, lhs, rhs)
    }

    /// `-x`
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![1.0, -2.0])?;
    /// assert_eq!(CpuBackend.neg(&x).data(), [-1.0, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn neg(&self, input: &Tensor) -> Tensor {
        elementwise::unary(self.executor().begin("neg"), Op::Neg, input)
    }

    /// The square root, correctly rounded.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![4.0, 9.0])?;
    /// assert_eq!(CpuBackend.sqrt(&x).data(), [2.0, 3.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn sqrt(&self, input: &Tensor) -> Tensor {
        elementwise::unary(self.executor().begin("sqrt"), Op::Sqrt, input)
    }

    /// `1 / x`, correctly rounded.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![2.0, 4.0])?;
    /// assert_eq!(CpuBackend.reciprocal(&x).data(), [0.5, 0.25]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn reciprocal(&self, input: &Tensor) -> Tensor {
        elementwise::reciprocal(self.executor().begin("reciprocal"), input)
    }

    /// `x * factor`
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![1.0, 2.0])?;
    /// assert_eq!(CpuBackend.mul_scalar(&x, 3.0).data(), [3.0, 6.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn mul_scalar(&self, input: &Tensor, factor: f32) -> Tensor {
        elementwise::mul_scalar(self.executor().begin("mul_scalar"), input, factor)
    }

    /// `eˣ`, within 2 ULP. A result that would be subnormal is 0.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![0.0, -100.0])?;
    /// assert_eq!(CpuBackend.exp(&x).data(), [1.0, 0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn exp(&self, input: &Tensor) -> Tensor {
        elementwise::unary(self.executor().begin("exp"), Op::Exp, input)
    }

    /// The natural logarithm, within 2 ULP.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1], vec![1.0])?;
    /// assert_eq!(CpuBackend.log(&x).data(), [0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn log(&self, input: &Tensor) -> Tensor {
        elementwise::unary(self.executor().begin("log"), Op::Log, input)
    }

    /// The error function, within 4 ULP.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![0.0, -5.0])?;
    /// assert_eq!(CpuBackend.erf(&x).data(), [0.0, -1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn erf(&self, input: &Tensor) -> Tensor {
        elementwise::unary(self.executor().begin("erf"), Op::Erf, input)
    }

    /// `max(x, 0)`. NaN and -0 pass through.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![-1.0, 2.0])?;
    /// assert_eq!(CpuBackend.relu(&x).data(), [0.0, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn relu(&self, input: &Tensor) -> Tensor {
        activation::carrying(self.executor().begin("relu"), input, Activation::Relu)
    }

    /// `1 / (1 + exp(-x))`, within 4 ULP. A result that would be subnormal is 0.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![0.0, 100.0])?;
    /// assert_eq!(CpuBackend.sigmoid(&x).data(), [0.5, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn sigmoid(&self, input: &Tensor) -> Tensor {
        activation::carrying(self.executor().begin("sigmoid"), input, Activation::Sigmoid)
    }

    /// `tanh(x)`, within 4 ULP.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![0.0, 45.0])?;
    /// assert_eq!(CpuBackend.tanh_act(&x).data(), [0.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn tanh_act(&self, input: &Tensor) -> Tensor {
        activation::carrying(self.executor().begin("tanh_act"), input, Activation::Tanh)
    }

    /// `x * sigmoid(1.702 x)`, the quick approximation of GELU. Most models were trained with
    /// [`gelu_erf`](Self::gelu_erf).
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![0.0, 20.0])?;
    /// assert_eq!(CpuBackend.gelu(&x).data(), [0.0, 20.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn gelu(&self, input: &Tensor) -> Tensor {
        activation::carrying(self.executor().begin("gelu"), input, Activation::Gelu)
    }

    /// `x * Φ(x)`, the exact GELU and PyTorch's default.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![0.0, 11.0])?;
    /// assert_eq!(CpuBackend.gelu_erf(&x).data(), [0.0, 11.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn gelu_erf(&self, input: &Tensor) -> Tensor {
        activation::carrying(self.executor().begin("gelu_erf"), input, Activation::GeluErf)
    }

    /// `x * sigmoid(x)`
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![0.0, 20.0])?;
    /// assert_eq!(CpuBackend.silu(&x).data(), [0.0, 20.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn silu(&self, input: &Tensor) -> Tensor {
        activation::carrying(self.executor().begin("silu"), input, Activation::Silu)
    }

    /// `x * tanh(softplus(x))`
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![0.0, 20.0])?;
    /// assert_eq!(CpuBackend.mish(&x).data(), [0.0, 20.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn mish(&self, input: &Tensor) -> Tensor {
        activation::carrying(self.executor().begin("mish"), input, Activation::Mish)
    }

    /// Any [`Activation`], with the bits of the method of the same name.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([3], vec![-1.0, 2.0, 7.0])?;
    /// assert_eq!(CpuBackend.activate(&x, Activation::Relu6)?.data(), [0.0, 2.0, 6.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn activate(&self, input: &Tensor, activation: Activation) -> Result<Tensor> {
        activation::activate(self.executor().begin("activate"), input, activation)
    }

    /// The sum of all elements, as a tensor of shape `[]`.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.sum_all(&Tensor::ones([2, 3])?).data(), [6.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn sum_all(&self, input: &Tensor) -> Tensor {
        elementwise::sum_all(self.executor().begin("sum_all"), input)
    }

    /// Softmax over the last axis. A row of -∞ alone gives NaN.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.softmax_last_dim(&Tensor::ones([1, 2])?)?.data(), [0.5, 0.5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn softmax_last_dim(&self, input: &Tensor) -> Result<Tensor> {
        softmax::over_last_axis(self.executor().begin("softmax_last_dim"), input, softmax::softmax)
    }

    /// The logarithm of softmax over the last axis.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![0.0, -200.0])?;
    /// assert_eq!(CpuBackend.log_softmax_last_dim(&x)?.data(), [0.0, -200.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn log_softmax_last_dim(&self, input: &Tensor) -> Result<Tensor> {
        softmax::over_last_axis(
            self.executor().begin("log_softmax_last_dim"),
            input,
            softmax::log_softmax,
        )
    }

    /// `log(sum(exp(x)))` over the last axis, which is kept with length 1.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.logsumexp_last_dim(&Tensor::ones([4, 3])?)?.shape(), [4, 1]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn logsumexp_last_dim(&self, input: &Tensor) -> Result<Tensor> {
        softmax::over_last_axis(
            self.executor().begin("logsumexp_last_dim"),
            input,
            softmax::logsumexp,
        )
    }

    /// Layer norm over the last axis.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![10.0, 14.0])?;
    /// let (gamma, beta) = (&Tensor::ones([2])?, &Tensor::zeros([2])?);
    /// let params = LayerNormLastDimParams { gamma, beta, epsilon: 0.0 };
    /// assert_eq!(CpuBackend.layer_norm_last_dim(&x, params)?.data(), [-1.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn layer_norm_last_dim(
        &self,
        input: &Tensor,
        params: LayerNormLastDimParams,
    ) -> Result<Tensor> {
        norm::layer_norm(self.executor().begin("layer_norm_last_dim"), input, params)
    }

    /// RMS norm over the last axis.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![4.0, -4.0])?;
    /// let params = RmsNormLastDimParams { gamma: &Tensor::ones([2])?, epsilon: 0.0 };
    /// assert_eq!(CpuBackend.rms_norm_last_dim(&x, params)?.data(), [1.0, -1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn rms_norm_last_dim(&self, input: &Tensor, params: RmsNormLastDimParams) -> Result<Tensor> {
        norm::rms_norm(self.executor().begin("rms_norm_last_dim"), input, params)
    }

    /// Batch norm of `[N, H, W, C]` from given statistics.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 1, 1, 2], vec![3.0, 5.0])?;
    /// let (gamma, beta) = (&Tensor::ones([2])?, &Tensor::zeros([2])?);
    /// let (mean, variance) = (&Tensor::ones([2])?, &Tensor::filled([2], 4.0)?);
    /// let params = BatchNorm2dParams { gamma, beta, mean, variance, epsilon: 0.0 };
    /// assert_eq!(CpuBackend.batch_norm2d_nhwc(&x, params)?.data(), [1.0, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn batch_norm2d_nhwc(&self, input: &Tensor, params: BatchNorm2dParams) -> Result<Tensor> {
        norm::batch_norm2d(self.executor().begin("batch_norm2d_nhwc"), input, params)
    }

    /// Group norm of `[N, H, W, C]`.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 1, 1, 2], vec![3.0, 5.0])?;
    /// let (gamma, beta) = (&Tensor::ones([2])?, &Tensor::zeros([2])?);
    /// let params = GroupNormNhwcParams { gamma, beta, num_groups: 1, epsilon: 0.0 };
    /// assert_eq!(CpuBackend.group_norm_nhwc(&x, params)?.data(), [-1.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn group_norm_nhwc(&self, input: &Tensor, params: GroupNormNhwcParams) -> Result<Tensor> {
        norm::group_norm(self.executor().begin("group_norm_nhwc"), input, params)
    }

    /// The maximum of each window of `[N, H, W, C]`, without padding.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(CpuBackend.max_pool2d_nhwc(&x, 2, 2, 1, 1)?.data(), [4.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn max_pool2d_nhwc(
        &self,
        input: &Tensor,
        kernel_h: usize,
        kernel_w: usize,
        stride_h: usize,
        stride_w: usize,
    ) -> Result<Tensor> {
        pool::pool2d(
            self.executor().begin("max_pool2d_nhwc"),
            PoolKind::Max,
            input,
            [kernel_h, kernel_w],
            [stride_h, stride_w],
        )
    }

    /// The maximum of each window of `[N, spatial…, C]`, over one to three spatial axes. A window
    /// with a NaN gives NaN.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// let pooled = CpuBackend.max_pool(&x, &PoolOptions::new(2).padding(1))?;
    /// assert_eq!(pooled.data(), [1.0, 2.0, 3.0, 4.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn max_pool(&self, input: &Tensor, options: &PoolOptions) -> Result<Tensor> {
        pool::pool(self.executor().begin("max_pool"), PoolKind::Max, input, options)
    }

    /// The maximum of each channel of each image. The spatial axes are kept with length 1.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(CpuBackend.global_max_pool(&x)?.data(), [4.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn global_max_pool(&self, input: &Tensor) -> Result<Tensor> {
        pool::global(self.executor().begin("global_max_pool"), PoolKind::Max, input)
    }

    /// The mean of each window of `[N, H, W, C]`, without padding.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(CpuBackend.avg_pool2d_nhwc(&x, 2, 2, 1, 1)?.data(), [2.5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn avg_pool2d_nhwc(
        &self,
        input: &Tensor,
        kernel_h: usize,
        kernel_w: usize,
        stride_h: usize,
        stride_w: usize,
    ) -> Result<Tensor> {
        pool::pool2d(
            self.executor().begin("avg_pool2d_nhwc"),
            PoolKind::Average,
            input,
            [kernel_h, kernel_w],
            [stride_h, stride_w],
        )
    }

    /// The mean of each window of `[N, spatial…, C]`, over one to three spatial axes.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// let pooled = CpuBackend.avg_pool(&x, &PoolOptions::new(2).padding(1))?;
    /// assert_eq!(pooled.data(), [0.25, 0.5, 0.75, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn avg_pool(&self, input: &Tensor, options: &PoolOptions) -> Result<Tensor> {
        pool::pool(self.executor().begin("avg_pool"), PoolKind::Average, input, options)
    }

    /// The mean of each channel of each image. The spatial axes are kept with length 1.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(CpuBackend.global_avg_pool(&x)?.data(), [2.5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn global_avg_pool(&self, input: &Tensor) -> Result<Tensor> {
        pool::global(self.executor().begin("global_avg_pool"), PoolKind::Average, input)
    }

    /// Convolution of `[N, spatial…, C_in]` with `[spatial…, C_in / groups, C_out]`, over one to
    /// three spatial axes. `bias` is `[C_out]`.
    ///
    /// The first call packs the kernel, and the copy stays with that tensor until it is changed or
    /// dropped.
    ///
    /// ```
    /// # use samebits::*;
    /// let (x, kernel) = (Tensor::ones([1, 8, 8, 3])?, Tensor::ones([3, 3, 3, 16])?);
    /// let y = CpuBackend.conv(&x, &kernel, None, &ConvOptions::new().stride(2).padding(1))?;
    /// assert_eq!(y.shape(), [1, 4, 4, 16]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn conv(
        &self,
        input: &Tensor,
        kernel: &Tensor,
        bias: Option<&Tensor>,
        options: &ConvOptions,
    ) -> Result<Tensor> {
        conv::conv(self.executor().begin("conv"), input, kernel, options, Layer::biased(bias))
    }

    /// [`conv`](Self::conv) and an [`Epilogue`] in one pass, with the bits of the separate layers.
    ///
    /// ```
    /// # use samebits::*;
    /// let (x, kernel) = (Tensor::ones([1, 4, 1])?, Tensor::filled([1, 1, 1], -3.0)?);
    /// let epilogue = Epilogue::new().residual(&x).activation(Activation::Relu);
    /// let y = CpuBackend.conv_fused(&x, &kernel, None, &ConvOptions::new(), &epilogue)?;
    /// assert_eq!(y.data(), [0.0; 4]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn conv_fused(
        &self,
        input: &Tensor,
        kernel: &Tensor,
        bias: Option<&Tensor>,
        options: &ConvOptions,
        epilogue: &Epilogue,
    ) -> Result<Tensor> {
        conv::conv(
            self.executor().begin("conv_fused"),
            input,
            kernel,
            options,
            Layer::new(bias, epilogue),
        )
    }

    /// Convolution of `[N, H, W, C_in]` with `[KH, KW, C_in, C_out]`, without padding.
    /// [`conv`](Self::conv) has every option.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// let kernel = Tensor::ones([2, 2, 1, 1])?;
    /// assert_eq!(CpuBackend.conv2d_nhwc(&x, &kernel, None, 1, 1)?.data(), [10.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn conv2d_nhwc(
        &self,
        input: &Tensor,
        kernel: &Tensor,
        bias: Option<&Tensor>,
        stride_h: usize,
        stride_w: usize,
    ) -> Result<Tensor> {
        conv::conv2d(
            self.executor().begin("conv2d_nhwc"),
            input,
            kernel,
            bias,
            [stride_h, stride_w],
        )
    }

    /// Depthwise convolution with `[KH, KW, C, M]`, without padding. Channel `c` gives the outputs
    /// `c * M + m`.
    ///
    /// ```
    /// # use samebits::*;
    /// let (x, kernel) = (Tensor::ones([1, 5, 5, 4])?, Tensor::ones([3, 3, 4, 2])?);
    /// assert_eq!(CpuBackend.depthwise_conv2d_nhwc(&x, &kernel, None, 1, 1)?.shape(), [1, 3, 3, 8]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn depthwise_conv2d_nhwc(
        &self,
        input: &Tensor,
        kernel: &Tensor,
        bias: Option<&Tensor>,
        stride_h: usize,
        stride_w: usize,
    ) -> Result<Tensor> {
        conv::depthwise2d(
            self.executor().begin("depthwise_conv2d_nhwc"),
            input,
            kernel,
            bias,
            [stride_h, stride_w],
        )
    }

    /// A depthwise convolution, then a 1×1 convolution.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// let params = SeparableConv2dParams {
    ///     depthwise_kernel: &Tensor::ones([2, 2, 1, 1])?,
    ///     depthwise_bias: None,
    ///     pointwise_kernel: &Tensor::ones([1, 1, 1, 2])?,
    ///     pointwise_bias: None,
    /// };
    /// assert_eq!(CpuBackend.separable_conv2d_nhwc(&x, params, 1, 1)?.data(), [10.0, 10.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn separable_conv2d_nhwc(
        &self,
        input: &Tensor,
        params: SeparableConv2dParams,
        stride_h: usize,
        stride_w: usize,
    ) -> Result<Tensor> {
        conv::separable2d(
            self.executor().begin("separable_conv2d_nhwc"),
            input,
            params,
            [stride_h, stride_w],
        )
    }

    /// Transposed convolution with `[KH, KW, C_in, C_out]`. The result is `(H - 1) * stride_h + KH`
    /// high.
    ///
    /// ```
    /// # use samebits::*;
    /// let (x, kernel) = (Tensor::ones([1, 4, 4, 8])?, Tensor::ones([2, 2, 8, 3])?);
    /// assert_eq!(CpuBackend.transpose_conv2d_nhwc(&x, &kernel, None, 2, 2)?.shape(), [1, 8, 8, 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn transpose_conv2d_nhwc(
        &self,
        input: &Tensor,
        kernel: &Tensor,
        bias: Option<&Tensor>,
        stride_h: usize,
        stride_w: usize,
    ) -> Result<Tensor> {
        conv::transpose_conv2d(
            self.executor().begin("transpose_conv2d_nhwc"),
            input,
            kernel,
            bias,
            [stride_h, stride_w],
        )
    }

    /// Convolution whose taps are moved by `offsets`, `[N, OH, OW, KH * KW * 2]`: (dy, dx) for each
    /// tap. Samples are bilinear, and zero outside the input or where an offset is not finite.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// let (weight, offsets) = (Tensor::ones([1, 1, 1, 1])?, Tensor::filled([1, 1, 1, 2], 0.5)?);
    /// assert_eq!(CpuBackend.deformable_conv2d_nhwc(&x, &weight, &offsets, None, 2, 0)?.data(), [2.5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn deformable_conv2d_nhwc(
        &self,
        input: &Tensor,
        weight: &Tensor,
        offsets: &Tensor,
        bias: Option<&Tensor>,
        stride: usize,
        padding: usize,
    ) -> Result<Tensor> {
        let options = ConvOptions::new().stride(stride).padding(padding);
        deformable::conv2d(
            self.executor().begin("deformable_conv2d_nhwc"),
            input,
            weight,
            offsets,
            bias,
            &options,
        )
    }

    /// `[M, K] × [K, N]`. For weights that come again, [`linear`](Self::linear) packs them only
    /// once.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = Tensor::from_vec([2, 2], vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(CpuBackend.matmul_2d(&a, &a)?.data(), [7.0, 10.0, 15.0, 22.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn matmul_2d(&self, lhs: &Tensor, rhs: &Tensor) -> Result<Tensor> {
        matmul::matmul_2d(self.executor().begin("matmul_2d"), lhs, rhs)
    }

    /// `[…, in] × [in, out] + bias`. The weight is packed once, as a [`conv`](Self::conv) kernel
    /// is.
    ///
    /// ```
    /// # use samebits::*;
    /// let (x, weight) = (Tensor::ones([2, 5, 8])?, Tensor::ones([8, 3])?);
    /// assert_eq!(CpuBackend.linear(&x, &weight, None)?.shape(), [2, 5, 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn linear(&self, input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        matmul::linear(self.executor().begin("linear"), input, weight, Layer::biased(bias))
    }

    /// [`linear`](Self::linear) and an [`Epilogue`] in one pass, with the bits of the separate
    /// layers.
    ///
    /// ```
    /// # use samebits::*;
    /// let (x, weight) = (Tensor::ones([1, 8])?, Tensor::ones([8, 2])?);
    /// let epilogue = Epilogue::new().activation(Activation::Relu6);
    /// assert_eq!(CpuBackend.linear_fused(&x, &weight, None, &epilogue)?.data(), [6.0, 6.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn linear_fused(
        &self,
        input: &Tensor,
        weight: &Tensor,
        bias: Option<&Tensor>,
        epilogue: &Epilogue,
    ) -> Result<Tensor> {
        matmul::linear(
            self.executor().begin("linear_fused"),
            input,
            weight,
            Layer::new(bias, epilogue),
        )
    }

    /// `softmax(query × keyᵀ / √d + mask) × value`, for matrices. `mask` broadcasts to `[seq_q,
    /// seq_k]`, and a row that is all -∞ gives zeros.
    ///
    /// ```
    /// # use samebits::*;
    /// let (query, key) = (Tensor::ones([1, 4])?, Tensor::ones([2, 4])?);
    /// let value = Tensor::from_vec([2, 1], vec![1.0, 3.0])?;
    /// assert_eq!(CpuBackend.scaled_dot_product_attention(&query, &key, &value, None)?.data(), [2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn scaled_dot_product_attention(
        &self,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        mask: Option<&Tensor>,
    ) -> Result<Tensor> {
        attention::attention(
            self.executor().begin("scaled_dot_product_attention"),
            query,
            key,
            value,
            mask,
        )
    }

    /// The same as [`scaled_dot_product_attention`](Self::scaled_dot_product_attention). Both work
    /// through a strip of queries at a time, so memory is linear in the sequence.
    ///
    /// ```
    /// # use samebits::*;
    /// let (query, key) = (Tensor::ones([1, 4])?, Tensor::ones([2, 4])?);
    /// let value = Tensor::from_vec([2, 1], vec![1.0, 3.0])?;
    /// assert_eq!(CpuBackend.flash_attention(&query, &key, &value, None)?.data(), [2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn flash_attention(
        &self,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        mask: Option<&Tensor>,
    ) -> Result<Tensor> {
        attention::attention(self.executor().begin("flash_attention"), query, key, value, mask)
    }

    /// The rows of `weight` at `indices`, which are whole numbers. The result is `[indices…, dim]`.
    ///
    /// ```
    /// # use samebits::*;
    /// let weight = Tensor::from_vec([2, 2], vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(CpuBackend.embedding_lookup(&weight, &Tensor::scalar(1.0))?.data(), [3.0, 4.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn embedding_lookup(&self, weight: &Tensor, indices: &Tensor) -> Result<Tensor> {
        embedding::lookup(self.executor().begin("embedding_lookup"), weight, indices)
    }

    /// In training, zeroes each element with probability `p` and scales the others by `1 / (1 -
    /// p)`. The mask depends only on `seed` and each element's index.
    ///
    /// ```
    /// # use samebits::*;
    /// let dropped = CpuBackend.dropout(&Tensor::ones([100])?, 0.5, 7, true)?;
    /// assert!(dropped.data().iter().all(|&x| x == 0.0 || x == 2.0));
    /// # Ok::<(), KernelError>(())
    /// ```
    fn dropout(&self, input: &Tensor, p: f32, seed: u64, training: bool) -> Result<Tensor> {
        random::dropout(self.executor().begin("dropout"), input, p, seed, training)
    }

    /// A matrix with its rows as columns.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.transpose_2d(&Tensor::ones([2, 3])?)?.shape(), [3, 2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn transpose_2d(&self, input: &Tensor) -> Result<Tensor> {
        layout::transpose_2d(self.executor().begin("transpose_2d"), input)
    }

    /// `[N, C, spatial…]` to `[N, spatial…, C]`.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.nchw_to_nhwc(&Tensor::ones([1, 3, 4, 5])?)?.shape(), [1, 4, 5, 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn nchw_to_nhwc(&self, input: &Tensor) -> Result<Tensor> {
        layout::nchw_to_nhwc(self.executor().begin("nchw_to_nhwc"), input)
    }

    /// `[N, spatial…, C]` to `[N, C, spatial…]`.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.nhwc_to_nchw(&Tensor::ones([1, 4, 5, 3])?)?.shape(), [1, 3, 4, 5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn nhwc_to_nchw(&self, input: &Tensor) -> Result<Tensor> {
        layout::nhwc_to_nchw(self.executor().begin("nhwc_to_nchw"), input)
    }

    /// A PyTorch convolution's or linear layer's weight, `[out, in, spatial…]`, as `[spatial…, in,
    /// out]`.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.kernel_from_pytorch(&Tensor::ones([64, 3, 7, 7])?)?.shape(), [7, 7, 3, 64]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn kernel_from_pytorch(&self, weight: &Tensor) -> Result<Tensor> {
        layout::kernel_from_pytorch(self.executor().begin("kernel_from_pytorch"), weight)
    }

    /// A picture resized to `[height, width, C]`, with exactly the pixels of Pillow's
    /// `Image.resize`. Channels are resized apart: alpha gets no special treatment.
    ///
    /// ```
    /// # use samebits::*;
    /// let pixels = Pixels::new(&[10, 30], 1, 2, 1)?;
    /// assert_eq!(CpuBackend.resize_pixels(pixels, 1, 1, ResizeFilter::Bicubic)?.data(), [20]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn resize_pixels(
        &self,
        pixels: Pixels,
        height: usize,
        width: usize,
        filter: ResizeFilter,
    ) -> Result<ByteTensor> {
        pixels::resize(self.executor().begin("resize_pixels"), pixels, [height, width], filter)
    }

    /// `(x / 255 - mean) / std` for each channel, as `[1, H, W, C]`, in one pass.
    ///
    /// ```
    /// # use samebits::*;
    /// let pixels = Pixels::new(&[0, 255], 1, 2, 1)?;
    /// assert_eq!(CpuBackend.normalize_pixels(pixels, &[0.5], &[0.5])?.data(), [-1.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn normalize_pixels(&self, pixels: Pixels, mean: &[f32], std: &[f32]) -> Result<Tensor> {
        pixels::normalize(self.executor().begin("normalize_pixels"), pixels, mean, std)
    }
}
