//! The `Backend` trait: the signature and documentation of every forward operation.

mod any;
mod autodiff;
mod backward;
mod cpu;
mod executor;
mod frame_ops;
#[cfg(feature = "gpu")]
mod gpu;
mod pointers;
mod quantized_ops;
mod recorder;
#[cfg(feature = "gpu")]
mod self_check;
mod subnormals;
mod tensor_ops;
mod training_ops;

pub use any::AnyBackend;
pub use autodiff::Autodiff;
pub use backward::BackwardOps;
pub use cpu::{CpuBackend, ThreadedCpuBackend};
pub use executor::Executor;
pub use frame_ops::FrameOps;
#[cfg(feature = "gpu")]
pub use gpu::{GpuBackend, GpuOptions};
pub use quantized_ops::QuantizedOps;
pub use recorder::Recorder;
pub use subnormals::SubnormalWatch;
pub use tensor_ops::TensorOps;
pub use training_ops::TrainingOps;

use crate::error::Result;
use crate::ops::activation::{self, Activation};
use crate::ops::attention::{self, AttentionOptions};
use crate::ops::conv::{
    self, ConvOptions, ConvTransposeOptions, SeparableConv2dParams, depthwise, transposed,
};
use crate::ops::epilogue::{Epilogue, GemmOptions};
use crate::ops::filter::ResizeFilter;
use crate::ops::loss::cross_entropy::{self, CrossEntropyOptions};
use crate::ops::loss::ctc::{self, CtcOptions, Lengths, Sequences};
use crate::ops::loss::{Reduction, pairwise};
use crate::ops::matmul::{self, MatmulOptions};
use crate::ops::norm::layer::{self, About};
use crate::ops::norm::{
    BatchNorm2dParams, BatchNormOutput, GroupNormNhwcParams, LayerNormLastDimParams, NormParams,
    RmsNormLastDimParams, batch, group,
};
use crate::ops::optimiser::{self, AdamWOptions, AdamWStep, SgdOptions};
use crate::ops::pixels::{self, Pixels};
use crate::ops::pool::{self, PoolOptions};
use crate::ops::random::{self, Seed};
use crate::ops::resample::deformable::{self, Deformable};
use crate::ops::resample::grid::{self, GridSampleOptions};
use crate::ops::resample::roi_align::{self, RoiAlignOptions};
use crate::ops::resample::{InterpolateOptions, interpolate, unfold};
use crate::ops::softmax::{self, Form};
use crate::ops::suppression::{self, NmsOptions};
use crate::ops::{elementwise, embedding, layout, number};
use crate::plan::{Op, PoolKind};
use crate::tensor::{ByteTensor, IndexTensor, Tensor};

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
///
/// A reference, `Box` or `Arc` of one of this crate's backends, of `dyn Backend` or of
/// `dyn BackwardOps` is a backend too, and reaches the methods that its target overrides.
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
        number::binary(self.executor().begin("add"), Op::Add, lhs, rhs)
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
    #[doc(alias = "subtract")]
    fn sub(&self, lhs: &Tensor, rhs: &Tensor) -> Result<Tensor> {
        number::binary(self.executor().begin("sub"), Op::Sub, lhs, rhs)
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
    #[doc(alias = "multiply")]
    fn mul(&self, lhs: &Tensor, rhs: &Tensor) -> Result<Tensor> {
        number::binary(self.executor().begin("mul"), Op::Mul, lhs, rhs)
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
    #[doc(alias = "divide")]
    fn div(&self, lhs: &Tensor, rhs: &Tensor) -> Result<Tensor> {
        number::binary(self.executor().begin("div"), Op::Div, lhs, rhs)
    }

    /// `-x`
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![1.0, -2.0])?;
    /// assert_eq!(CpuBackend.neg(&x).data(), [-1.0, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "negative")]
    fn neg(&self, input: &Tensor) -> Tensor {
        number::unary(self.executor().begin("neg"), Op::Neg, input)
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
        number::unary(self.executor().begin("sqrt"), Op::Sqrt, input)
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
        number::unary(self.executor().begin("exp"), Op::Exp, input)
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
        number::unary(self.executor().begin("log"), Op::Log, input)
    }

    /// `exp(x) - 1`, within 2 ULP however small `x` is.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.expm1(&Tensor::scalar(1e-10)).data(), [1e-10]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn expm1(&self, input: &Tensor) -> Tensor {
        number::unary(self.executor().begin("expm1"), Op::Expm1, input)
    }

    /// `log(1 + x)`, within 2 ULP however small `x` is.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.log1p(&Tensor::scalar(1e-10)).data(), [1e-10]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn log1p(&self, input: &Tensor) -> Tensor {
        number::unary(self.executor().begin("log1p"), Op::Log1p, input)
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
        number::unary(self.executor().begin("erf"), Op::Erf, input)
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

    /// `min(max(x, 0), 6)`
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![-1.0, 7.0])?;
    /// assert_eq!(CpuBackend.relu6(&x).data(), [0.0, 6.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn relu6(&self, input: &Tensor) -> Tensor {
        activation::carrying(self.executor().begin("relu6"), input, Activation::Relu6)
    }

    /// `x` above 0, else `x * slope`.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![-2.0, 3.0])?;
    /// assert_eq!(CpuBackend.leaky_relu(&x, 0.25).data(), [-0.5, 3.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "LeakyRelu")]
    fn leaky_relu(&self, input: &Tensor, slope: f32) -> Tensor {
        activation::carrying(
            self.executor().begin("leaky_relu"),
            input,
            Activation::LeakyRelu(slope),
        )
    }

    /// [`leaky_relu`](Self::leaky_relu) with a `slope` that broadcasts to the input: `[C]` gives
    /// each channel its own.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::filled([1, 2], -2.0)?;
    /// let slope = Tensor::from_vec([2], vec![0.25, 0.5])?;
    /// assert_eq!(CpuBackend.prelu(&x, &slope)?.data(), [-0.5, -1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn prelu(&self, input: &Tensor, slope: &Tensor) -> Result<Tensor> {
        activation::prelu(self.executor().begin("prelu"), input, slope)
    }

    /// `x` above 0, else `alpha * (exp(x) - 1)`.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![-50.0, 3.0])?;
    /// assert_eq!(CpuBackend.elu(&x, 2.0).data(), [-2.0, 3.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn elu(&self, input: &Tensor, alpha: f32) -> Tensor {
        activation::carrying(self.executor().begin("elu"), input, Activation::Elu(alpha))
    }

    /// `min(max(x + 3, 0), 6) / 6`
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![0.0, 4.0])?;
    /// assert_eq!(CpuBackend.hardsigmoid(&x).data(), [0.5, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn hardsigmoid(&self, input: &Tensor) -> Tensor {
        activation::carrying(self.executor().begin("hardsigmoid"), input, Activation::HardSigmoid)
    }

    /// `x * hardsigmoid(x)`
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![1.5, 4.0])?;
    /// assert_eq!(CpuBackend.hardswish(&x).data(), [1.125, 4.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn hardswish(&self, input: &Tensor) -> Tensor {
        activation::carrying(self.executor().begin("hardswish"), input, Activation::HardSwish)
    }

    /// `log(1 + exp(x))`, without overflow.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![-200.0, 200.0])?;
    /// assert_eq!(CpuBackend.softplus(&x).data(), [0.0, 200.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn softplus(&self, input: &Tensor) -> Tensor {
        activation::carrying(self.executor().begin("softplus"), input, Activation::Softplus)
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
    #[doc(alias("tanh", "Tanh"))]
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
    #[doc(alias = "quick_gelu")]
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
    #[doc(alias("gelu", "Gelu"))]
    fn gelu_erf(&self, input: &Tensor) -> Tensor {
        activation::carrying(self.executor().begin("gelu_erf"), input, Activation::GeluErf)
    }

    /// GELU by the `tanh` approximation: PyTorch's `approximate="tanh"`.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![0.0, 10.0])?;
    /// assert_eq!(CpuBackend.gelu_tanh(&x).data(), [0.0, 10.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "Gelu")]
    fn gelu_tanh(&self, input: &Tensor) -> Tensor {
        activation::carrying(self.executor().begin("gelu_tanh"), input, Activation::GeluTanh)
    }

    /// `x * sigmoid(x)`
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![0.0, 20.0])?;
    /// assert_eq!(CpuBackend.silu(&x).data(), [0.0, 20.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("swish", "Swish"))]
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
    #[doc(alias = "sum")]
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
    #[doc(alias("softmax", "Softmax"))]
    fn softmax_last_dim(&self, input: &Tensor) -> Result<Tensor> {
        softmax::over_last_axis(self.executor().begin("softmax_last_dim"), input, Form::Softmax)
    }

    /// The logarithm of softmax over the last axis.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![0.0, -200.0])?;
    /// assert_eq!(CpuBackend.log_softmax_last_dim(&x)?.data(), [0.0, -200.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("log_softmax", "LogSoftmax"))]
    fn log_softmax_last_dim(&self, input: &Tensor) -> Result<Tensor> {
        softmax::over_last_axis(
            self.executor().begin("log_softmax_last_dim"),
            input,
            Form::LogSoftmax,
        )
    }

    /// `log(sum(exp(x)))` over the last axis, which is kept with length 1.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.logsumexp_last_dim(&Tensor::ones([4, 3])?)?.shape(), [4, 1]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("logsumexp", "ReduceLogSumExp"))]
    fn logsumexp_last_dim(&self, input: &Tensor) -> Result<Tensor> {
        softmax::over_last_axis(self.executor().begin("logsumexp_last_dim"), input, Form::LogSumExp)
    }

    /// Softmax along any axis.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.softmax(&Tensor::ones([2, 3])?, 0)?.data(), [0.5; 6]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn softmax(&self, input: &Tensor, axis: usize) -> Result<Tensor> {
        softmax::over_axis(self.executor().begin("softmax"), input, axis, Form::Softmax)
    }

    /// The logarithm of softmax along any axis, without its underflow.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2, 1], vec![0.0, -200.0])?;
    /// assert_eq!(CpuBackend.log_softmax(&x, 0)?.data(), [0.0, -200.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "LogSoftmax")]
    fn log_softmax(&self, input: &Tensor, axis: usize) -> Result<Tensor> {
        softmax::over_axis(self.executor().begin("log_softmax"), input, axis, Form::LogSoftmax)
    }

    /// Layer norm over the last axis.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![10.0, 14.0])?;
    /// let gamma = &Tensor::ones([2])?;
    /// let beta = &Tensor::zeros([2])?;
    /// let params = LayerNormLastDimParams { gamma, beta, epsilon: 0.0 };
    /// assert_eq!(CpuBackend.layer_norm_last_dim(&x, params)?.data(), [-1.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("LayerNorm", "LayerNormalization"))]
    fn layer_norm_last_dim(
        &self,
        input: &Tensor,
        params: LayerNormLastDimParams,
    ) -> Result<Tensor> {
        layer::last_dim(
            self.executor().begin("layer_norm_last_dim"),
            About::Mean,
            input,
            params.into(),
        )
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
    #[doc(alias("RMSNorm", "RMSNormalization"))]
    fn rms_norm_last_dim(&self, input: &Tensor, params: RmsNormLastDimParams) -> Result<Tensor> {
        layer::last_dim(
            self.executor().begin("rms_norm_last_dim"),
            About::Zero,
            input,
            params.into(),
        )
    }

    /// Batch norm of `[N, H, W, C]` from given statistics.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 1, 1, 2], vec![3.0, 5.0])?;
    /// let gamma = &Tensor::ones([2])?;
    /// let beta = &Tensor::zeros([2])?;
    /// let mean = &Tensor::ones([2])?;
    /// let variance = &Tensor::filled([2], 4.0)?;
    /// let params = BatchNorm2dParams { gamma, beta, mean, variance, epsilon: 0.0 };
    /// assert_eq!(CpuBackend.batch_norm2d_nhwc(&x, params)?.data(), [1.0, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("BatchNorm2d", "BatchNormalization"))]
    fn batch_norm2d_nhwc(&self, input: &Tensor, params: BatchNorm2dParams) -> Result<Tensor> {
        batch::stored2d(self.executor().begin("batch_norm2d_nhwc"), input, params)
    }

    /// Group norm of `[N, H, W, C]`.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 1, 1, 2], vec![3.0, 5.0])?;
    /// let gamma = &Tensor::ones([2])?;
    /// let beta = &Tensor::zeros([2])?;
    /// let params = GroupNormNhwcParams { gamma, beta, num_groups: 1, epsilon: 0.0 };
    /// assert_eq!(CpuBackend.group_norm_nhwc(&x, params)?.data(), [-1.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("GroupNorm", "GroupNormalization"))]
    fn group_norm_nhwc(&self, input: &Tensor, params: GroupNormNhwcParams) -> Result<Tensor> {
        group::norm2d(self.executor().begin("group_norm_nhwc"), input, params)
    }

    /// Layer norm over as many last axes as gamma has.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2], vec![1.0, 5.0])?;
    /// let gamma = Tensor::ones([2])?;
    /// let params = NormParams::new(&gamma).epsilon(0.0);
    /// assert_eq!(CpuBackend.layer_norm(&x, params)?.data(), [-1.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("LayerNorm", "LayerNormalization"))]
    fn layer_norm(&self, input: &Tensor, params: NormParams) -> Result<Tensor> {
        layer::norm(self.executor().begin("layer_norm"), About::Mean, input, params)
    }

    /// RMS norm over as many last axes as gamma has.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::filled([2], 4.0)?;
    /// let gamma = Tensor::ones([2])?;
    /// assert_eq!(CpuBackend.rms_norm(&x, NormParams::new(&gamma).epsilon(0.0))?.data(), [1.0; 2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("RMSNorm", "RMSNormalization"))]
    fn rms_norm(&self, input: &Tensor, params: NormParams) -> Result<Tensor> {
        layer::norm(self.executor().begin("rms_norm"), About::Zero, input, params)
    }

    /// Group norm of `[N, spatial…, C]`, over each image and each of `groups` runs of channels.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 1, 2], vec![1.0, 5.0])?;
    /// let gamma = Tensor::ones([2])?;
    /// let params = NormParams::new(&gamma).epsilon(0.0);
    /// assert_eq!(CpuBackend.group_norm(&x, 1, params)?.data(), [-1.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("GroupNorm", "GroupNormalization"))]
    fn group_norm(&self, input: &Tensor, groups: usize, params: NormParams) -> Result<Tensor> {
        group::norm(self.executor().begin("group_norm"), input, Some(("groups", groups)), params)
    }

    /// Group norm with a group for each channel.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 1], vec![1.0, 5.0])?;
    /// let gamma = Tensor::ones([1])?;
    /// let params = NormParams::new(&gamma).epsilon(0.0);
    /// assert_eq!(CpuBackend.instance_norm(&x, params)?.data(), [-1.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("InstanceNorm2d", "InstanceNormalization"))]
    fn instance_norm(&self, input: &Tensor, params: NormParams) -> Result<Tensor> {
        group::norm(self.executor().begin("instance_norm"), input, None, params)
    }

    /// Batch norm of `[N, spatial…, C]` from stored statistics.
    ///
    /// ```
    /// # use samebits::*;
    /// let zero = Tensor::zeros([1])?;
    /// let one = Tensor::ones([1])?;
    /// let params = BatchNorm2dParams { gamma: &one, beta: &zero, mean: &zero, variance: &one, epsilon: 0.0 };
    /// assert_eq!(CpuBackend.batch_norm(&Tensor::ones([3, 1])?, params)?.data(), [1.0; 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("BatchNorm2d", "BatchNormalization"))]
    fn batch_norm(&self, input: &Tensor, params: BatchNorm2dParams) -> Result<Tensor> {
        batch::stored(self.executor().begin("batch_norm"), input, params)
    }

    /// Batch norm of `[N, spatial…, C]` from the batch's own statistics, which it also returns. An
    /// image's result depends on the rest of the batch.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2, 1], vec![1.0, 5.0])?;
    /// let gamma = Tensor::ones([1])?;
    /// let params = NormParams::new(&gamma).epsilon(0.0);
    /// let batch = CpuBackend.batch_norm_train(&x, params)?;
    /// assert_eq!((batch.output.data(), batch.variance.data()), (&[-1.0, 1.0][..], &[4.0][..]));
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("BatchNorm2d", "native_batch_norm"))]
    fn batch_norm_train(&self, input: &Tensor, params: NormParams) -> Result<BatchNormOutput> {
        batch::train(self.executor().begin("batch_norm_train"), input, params)
    }

    /// The running mean and variance, moved by `momentum` towards those of
    /// [`batch_norm_train`](Self::batch_norm_train). `count` is the values that each channel had.
    /// As in PyTorch, the variance is first made unbiased, and the results are constants.
    ///
    /// ```
    /// # use samebits::*;
    /// let zero = Tensor::zeros([1])?;
    /// let one = Tensor::ones([1])?;
    /// let (mean, variance) = CpuBackend.update_running_stats(&zero, &zero, &one, &one, 2, 0.25)?;
    /// assert_eq!([mean.data(), variance.data()], [[0.25], [0.5]]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("running_mean", "running_var"))]
    fn update_running_stats(
        &self,
        running_mean: &Tensor,
        running_variance: &Tensor,
        mean: &Tensor,
        variance: &Tensor,
        count: usize,
        momentum: f32,
    ) -> Result<(Tensor, Tensor)> {
        batch::update_running_stats(
            self.executor().begin("update_running_stats"),
            [running_mean, running_variance],
            [mean, variance],
            count,
            momentum,
        )
    }

    /// The maximum of each window of `[N, H, W, C]`, without padding.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(CpuBackend.max_pool2d_nhwc(&x, 2, 2, 1, 1)?.data(), [4.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("max_pool2d", "MaxPool"))]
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
    #[doc(alias("max_pool1d", "max_pool2d", "max_pool3d", "MaxPool"))]
    fn max_pool(&self, input: &Tensor, options: &PoolOptions) -> Result<Tensor> {
        pool::sliding(self.executor().begin("max_pool"), PoolKind::Max, input, options)
    }

    /// [`max_pool`](Self::max_pool), and the row-major number within its image of the pixel that
    /// each value came from: the first, in a tie.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 4, 1], vec![1.0, 3.0, 6.0, 2.0])?;
    /// let (values, pixels) = CpuBackend.max_pool_with_indices(&x, &PoolOptions::new(2))?;
    /// assert_eq!((values.data(), pixels.data()), (&[3.0, 6.0][..], &[1, 2][..]));
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("max_pool2d_with_indices", "return_indices"))]
    fn max_pool_with_indices(
        &self,
        input: &Tensor,
        options: &PoolOptions,
    ) -> Result<(Tensor, IndexTensor)> {
        pool::max_with_indices(self.executor().begin("max_pool_with_indices"), input, options)
    }

    /// The maxima of windows that cut each spatial axis into `size` nearly equal parts.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 4, 1], vec![1.0, 3.0, 6.0, 2.0])?;
    /// assert_eq!(CpuBackend.adaptive_max_pool(&x, &[2])?.data(), [3.0, 6.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d"))]
    fn adaptive_max_pool(&self, input: &Tensor, size: &[usize]) -> Result<Tensor> {
        pool::adaptive(self.executor().begin("adaptive_max_pool"), PoolKind::Max, input, size)
    }

    /// The maximum of each channel of each image. The spatial axes are kept with length 1.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(CpuBackend.global_max_pool(&x)?.data(), [4.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "GlobalMaxPool")]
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
    #[doc(alias("avg_pool2d", "AveragePool"))]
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
    #[doc(alias("avg_pool1d", "avg_pool2d", "avg_pool3d", "AveragePool"))]
    fn avg_pool(&self, input: &Tensor, options: &PoolOptions) -> Result<Tensor> {
        pool::sliding(self.executor().begin("avg_pool"), PoolKind::Average, input, options)
    }

    /// The means of windows that cut each spatial axis into `size` nearly equal parts.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 4, 1], vec![1.0, 3.0, 6.0, 2.0])?;
    /// assert_eq!(CpuBackend.adaptive_avg_pool(&x, &[2])?.data(), [2.0, 4.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d"))]
    fn adaptive_avg_pool(&self, input: &Tensor, size: &[usize]) -> Result<Tensor> {
        pool::adaptive(self.executor().begin("adaptive_avg_pool"), PoolKind::Average, input, size)
    }

    /// The mean of each channel of each image. The spatial axes are kept with length 1.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(CpuBackend.global_avg_pool(&x)?.data(), [2.5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "GlobalAveragePool")]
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
    /// let x = Tensor::ones([1, 8, 8, 3])?;
    /// let kernel = Tensor::ones([3, 3, 3, 16])?;
    /// let y = CpuBackend.conv(&x, &kernel, None, &ConvOptions::new().stride(2).padding(1))?;
    /// assert_eq!(y.shape(), [1, 4, 4, 16]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("conv1d", "conv2d", "conv3d", "convolution"))]
    fn conv(
        &self,
        input: &Tensor,
        kernel: &Tensor,
        bias: Option<&Tensor>,
        options: &ConvOptions,
    ) -> Result<Tensor> {
        conv::conv(self.executor().begin("conv"), input, kernel, options, GemmOptions::biased(bias))
    }

    /// [`conv`](Self::conv) and an [`Epilogue`] in one pass, with the bits of the separate layers.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::ones([1, 4, 1])?;
    /// let kernel = Tensor::filled([1, 1, 1], -3.0)?;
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
            GemmOptions::new(bias, epilogue),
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
    #[doc(alias("conv2d", "Conv"))]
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
    /// let x = Tensor::ones([1, 5, 5, 4])?;
    /// let kernel = Tensor::ones([3, 3, 4, 2])?;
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
        depthwise::conv2d(
            self.executor().begin("depthwise_conv2d_nhwc"),
            input,
            kernel,
            bias,
            [stride_h, stride_w],
        )
    }

    /// Depthwise convolution over one to three axes, with `[spatial…, C, M]`. It is
    /// [`conv`](Self::conv) with a group for each channel, which can also fuse an epilogue.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::ones([1, 5, 4])?;
    /// let kernel = Tensor::ones([3, 4, 2])?;
    /// let options = ConvOptions::new().padding(1);
    /// assert_eq!(CpuBackend.depthwise_conv(&x, &kernel, None, &options)?.shape(), [1, 5, 8]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn depthwise_conv(
        &self,
        input: &Tensor,
        kernel: &Tensor,
        bias: Option<&Tensor>,
        options: &ConvOptions,
    ) -> Result<Tensor> {
        depthwise::conv(self.executor().begin("depthwise_conv"), input, kernel, bias, options)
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
        depthwise::separable2d(
            self.executor().begin("separable_conv2d_nhwc"),
            input,
            params,
            [stride_h, stride_w],
        )
    }

    /// [`depthwise_conv`](Self::depthwise_conv) with `options`, then a convolution of one tap. Both
    /// kernels have the input's rank.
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
    /// assert_eq!(CpuBackend.separable_conv(&x, params, &options)?.data(), [12.0, 12.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn separable_conv(
        &self,
        input: &Tensor,
        params: SeparableConv2dParams,
        options: &ConvOptions,
    ) -> Result<Tensor> {
        depthwise::separable(self.executor().begin("separable_conv"), input, params, options)
    }

    /// Transposed convolution with `[KH, KW, C_in, C_out]`. The result is `(H - 1) * stride_h + KH`
    /// high.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::ones([1, 4, 4, 8])?;
    /// let kernel = Tensor::ones([2, 2, 8, 3])?;
    /// assert_eq!(CpuBackend.transpose_conv2d_nhwc(&x, &kernel, None, 2, 2)?.shape(), [1, 8, 8, 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("conv_transpose2d", "ConvTranspose"))]
    fn transpose_conv2d_nhwc(
        &self,
        input: &Tensor,
        kernel: &Tensor,
        bias: Option<&Tensor>,
        stride_h: usize,
        stride_w: usize,
    ) -> Result<Tensor> {
        transposed::conv2d(
            self.executor().begin("transpose_conv2d_nhwc"),
            input,
            kernel,
            bias,
            [stride_h, stride_w],
        )
    }

    /// Transposed convolution over one to three axes, with `[spatial…, C_in / groups, C_out]`.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 1], vec![1.0, -2.0])?;
    /// let kernel = Tensor::ones([2, 1, 1])?;
    /// let options = ConvTransposeOptions::new().stride(2);
    /// assert_eq!(CpuBackend.conv_transpose(&x, &kernel, None, &options)?.data(), [1.0, 1.0, -2.0, -2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "ConvTranspose"))]
    fn conv_transpose(
        &self,
        input: &Tensor,
        kernel: &Tensor,
        bias: Option<&Tensor>,
        options: &ConvTransposeOptions,
    ) -> Result<Tensor> {
        transposed::conv(
            self.executor().begin("conv_transpose"),
            input,
            kernel,
            options,
            GemmOptions::biased(bias),
        )
    }

    /// [`conv_transpose`](Self::conv_transpose) and an [`Epilogue`] in one pass, with the bits of
    /// the separate layers.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 1], vec![1.0, -2.0])?;
    /// let kernel = Tensor::ones([2, 1, 1])?;
    /// let options = ConvTransposeOptions::new().stride(2);
    /// let epilogue = Epilogue::new().activation(Activation::Relu);
    /// let y = CpuBackend.conv_transpose_fused(&x, &kernel, None, &options, &epilogue)?;
    /// assert_eq!(y.data(), [1.0, 1.0, 0.0, 0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn conv_transpose_fused(
        &self,
        input: &Tensor,
        kernel: &Tensor,
        bias: Option<&Tensor>,
        options: &ConvTransposeOptions,
        epilogue: &Epilogue,
    ) -> Result<Tensor> {
        transposed::conv(
            self.executor().begin("conv_transpose_fused"),
            input,
            kernel,
            options,
            GemmOptions::new(bias, epilogue),
        )
    }

    /// Convolution whose taps are moved by `offsets`, `[N, OH, OW, KH * KW * 2]`: (dy, dx) for each
    /// tap. Samples are bilinear, and zero outside the input or where an offset is not finite.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// let weight = Tensor::ones([1, 1, 1, 1])?;
    /// let offsets = Tensor::filled([1, 1, 1, 2], 0.5)?;
    /// assert_eq!(CpuBackend.deformable_conv2d_nhwc(&x, &weight, &offsets, None, 2, 0)?.data(), [2.5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("deform_conv2d", "DeformConv"))]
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
        let layer = Deformable { input, kernel: weight, offsets, mask: None };
        deformable::conv(self.executor().begin("deformable_conv2d_nhwc"), layer, bias, &options)
            .map_err(|error| error.renaming("kernel", "weight"))
    }

    /// 2-D convolution whose taps are moved by `offsets`, `[N, OH, OW, G * KH * KW * 2]`, and
    /// scaled by `mask`, `[N, OH, OW, G * KH * KW]`. Each of the `G` offset groups moves its own
    /// run of input channels.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// let kernel = Tensor::ones([1, 1, 1, 1])?;
    /// let offsets = Tensor::filled([1, 1, 1, 2], 0.5)?;
    /// let mask = Tensor::filled([1, 1, 1, 1], 2.0)?;
    /// let options = ConvOptions::new().stride(2);
    /// assert_eq!(CpuBackend.deformable_conv(&x, &kernel, &offsets, Some(&mask), None, &options)?.data(), [5.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("deform_conv2d", "DeformConv"))]
    fn deformable_conv(
        &self,
        input: &Tensor,
        kernel: &Tensor,
        offsets: &Tensor,
        mask: Option<&Tensor>,
        bias: Option<&Tensor>,
        options: &ConvOptions,
    ) -> Result<Tensor> {
        deformable::conv(
            self.executor().begin("deformable_conv"),
            Deformable { input, kernel, offsets, mask },
            bias,
            options,
        )
    }

    /// The patches that a convolution with these taps would see, as `[N, positions…, taps * C]`. A
    /// patch runs by depth, row, column and then channel. `options.groups` is 1.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 3, 1], vec![1.0, 2.0, 3.0])?;
    /// assert_eq!(CpuBackend.unfold(&x, &[2], &ConvOptions::new())?.data(), [1.0, 2.0, 2.0, 3.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "im2col")]
    fn unfold(&self, input: &Tensor, kernel: &[usize], options: &ConvOptions) -> Result<Tensor> {
        unfold::unfold(self.executor().begin("unfold"), input, kernel, options)
    }

    /// Resizes one to three spatial axes.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 3, 1], vec![0.0, 1.0, 2.0])?;
    /// let options = InterpolateOptions::to_size(5).mode(InterpolateMode::Linear).align_corners(true);
    /// assert_eq!(CpuBackend.interpolate(&x, &options)?.data(), [0.0, 0.5, 1.0, 1.5, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("upsample", "Resize", "Upsample"))]
    fn interpolate(&self, input: &Tensor, options: &InterpolateOptions) -> Result<Tensor> {
        interpolate::interpolate(self.executor().begin("interpolate"), input, options)
    }

    /// Samples each image at the points of `grid`, `[N, points…, axes]`. A point's coordinates run
    /// from -1 to 1 across the image, innermost axis first: (x, y). A NaN samples zeros.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// let centre = Tensor::zeros([1, 1, 1, 2])?;
    /// assert_eq!(CpuBackend.grid_sample(&x, &centre, &GridSampleOptions::new())?.data(), [2.5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "GridSample")]
    fn grid_sample(
        &self,
        input: &Tensor,
        grid: &Tensor,
        options: &GridSampleOptions,
    ) -> Result<Tensor> {
        grid::sample(self.executor().begin("grid_sample"), input, grid, options)
    }

    /// `[N, H, W, C * factor²]` to `[N, H * factor, W * factor, C]`, in PyTorch's order of
    /// channels.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.pixel_shuffle(&Tensor::ones([1, 3, 3, 8])?, 2)?.shape(), [1, 6, 6, 2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "DepthToSpace")]
    fn pixel_shuffle(&self, input: &Tensor, factor: usize) -> Result<Tensor> {
        layout::pixel_shuffle(self.executor().begin("pixel_shuffle"), "input", input, factor)
    }

    /// The inverse of [`pixel_shuffle`](Self::pixel_shuffle).
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.pixel_unshuffle(&Tensor::ones([1, 6, 6, 2])?, 2)?.shape(), [1, 3, 3, 8]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "SpaceToDepth")]
    fn pixel_unshuffle(&self, input: &Tensor, factor: usize) -> Result<Tensor> {
        layout::pixel_unshuffle(self.executor().begin("pixel_unshuffle"), "input", input, factor)
    }

    /// Pools each of `boxes`, `[R, 4]` as (x1, y1, x2, y2), from the image that `images`, `[R]`,
    /// names. The result is `[R, bins down, bins across, C]`.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([1, 2, 2, 1], vec![1.0, 2.0, 3.0, 4.0])?;
    /// let boxes = Tensor::from_vec([1, 4], vec![0.0, 0.0, 1.0, 1.0])?;
    /// let images = IndexTensor::zeros([1])?;
    /// let options = RoiAlignOptions::new(1);
    /// assert_eq!(CpuBackend.roi_align(&x, &boxes, &images, &options)?.data(), [2.5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "RoiAlign")]
    fn roi_align(
        &self,
        input: &Tensor,
        boxes: &Tensor,
        images: &IndexTensor,
        options: &RoiAlignOptions,
    ) -> Result<Tensor> {
        roi_align::roi_align(self.executor().begin("roi_align"), input, boxes, images, options)
    }

    /// The numbers of the `boxes`, `[n, 4]` as (x1, y1, x2, y2), that overlap no better box that
    /// stays, best first. Ties go to the lowest number, and a NaN score ranks first. On a GPU the
    /// overlaps are computed there, and the host waits for them to choose.
    ///
    /// ```
    /// # use samebits::*;
    /// let boxes = Tensor::from_vec([2, 4], vec![0.0, 0.0, 4.0, 4.0, 0.0, 0.0, 4.0, 5.0])?;
    /// let scores = Tensor::from_vec([2], vec![0.6, 0.9])?;
    /// assert_eq!(CpuBackend.non_max_suppression(&boxes, &scores, &NmsOptions::new(0.5))?.data(), [1]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("nms", "NonMaxSuppression"))]
    fn non_max_suppression(
        &self,
        boxes: &Tensor,
        scores: &Tensor,
        options: &NmsOptions,
    ) -> Result<IndexTensor> {
        suppression::suppress(self.executor().begin("non_max_suppression"), boxes, scores, options)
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
    #[doc(alias("mm", "MatMul"))]
    fn matmul_2d(&self, lhs: &Tensor, rhs: &Tensor) -> Result<Tensor> {
        matmul::matmul_2d(self.executor().begin("matmul_2d"), lhs, rhs)
    }

    /// `[…, M, K] × […, K, N]`, with the batch axes broadcast. As in `torch.matmul`, a vector is
    /// one row on the left or one column on the right, and that axis is not in the result.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = Tensor::ones([5, 1, 2, 4])?;
    /// let b = Tensor::ones([6, 3, 4])?;
    /// let options = MatmulOptions::new().transpose_rhs(true);
    /// assert_eq!(CpuBackend.batched_matmul(&a, &b, &options)?.shape(), [5, 6, 2, 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("matmul", "bmm", "MatMul"))]
    fn batched_matmul(
        &self,
        lhs: &Tensor,
        rhs: &Tensor,
        options: &MatmulOptions,
    ) -> Result<Tensor> {
        matmul::batched(self.executor().begin("batched_matmul"), lhs, rhs, options)
    }

    /// `[…, in] × [in, out] + bias`. The weight is packed once, as a [`conv`](Self::conv) kernel
    /// is.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::ones([2, 5, 8])?;
    /// let weight = Tensor::ones([8, 3])?;
    /// assert_eq!(CpuBackend.linear(&x, &weight, None)?.shape(), [2, 5, 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("addmm", "Gemm"))]
    fn linear(&self, input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        matmul::linear(self.executor().begin("linear"), input, weight, GemmOptions::biased(bias))
    }

    /// [`linear`](Self::linear) and an [`Epilogue`] in one pass, with the bits of the separate
    /// layers.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::ones([1, 8])?;
    /// let weight = Tensor::ones([8, 2])?;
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
            GemmOptions::new(bias, epilogue),
        )
    }

    /// `softmax(query × keyᵀ / √d + mask) × value`, for matrices. `mask` broadcasts to `[seq_q,
    /// seq_k]`, and a row that is all -∞ gives zeros.
    ///
    /// ```
    /// # use samebits::*;
    /// let query = Tensor::ones([1, 4])?;
    /// let key = Tensor::ones([2, 4])?;
    /// let value = Tensor::from_vec([2, 1], vec![1.0, 3.0])?;
    /// assert_eq!(CpuBackend.scaled_dot_product_attention(&query, &key, &value, None)?.data(), [2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "sdpa")]
    fn scaled_dot_product_attention(
        &self,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        mask: Option<&Tensor>,
    ) -> Result<Tensor> {
        attention::matrices(
            self.executor().begin("scaled_dot_product_attention"),
            [query, key, value],
            mask,
        )
    }

    /// The same as [`scaled_dot_product_attention`](Self::scaled_dot_product_attention). Both work
    /// through a strip of queries at a time, so memory is linear in the sequence.
    ///
    /// ```
    /// # use samebits::*;
    /// let query = Tensor::ones([1, 4])?;
    /// let key = Tensor::ones([2, 4])?;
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
        attention::matrices(self.executor().begin("flash_attention"), [query, key, value], mask)
    }

    /// Multi-head attention over `[B, heads, S, D]`, in memory that is linear in `S`. Keys and
    /// values may have fewer heads, each shared by a run of the queries' heads. A query that sees
    /// no key gives zeros.
    ///
    /// ```
    /// # use samebits::*;
    /// let query = Tensor::zeros([1, 1, 2, 4])?;
    /// let key = Tensor::ones([1, 1, 2, 4])?;
    /// let value = Tensor::from_vec([1, 1, 2, 1], vec![1.0, 3.0])?;
    /// let options = AttentionOptions::new().causal(Causal::TopLeft);
    /// assert_eq!(CpuBackend.attention(&query, &key, &value, &options)?.data(), [1.0, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("scaled_dot_product_attention", "sdpa"))]
    fn attention(
        &self,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        options: &AttentionOptions,
    ) -> Result<Tensor> {
        attention::attention(self.executor().begin("attention"), [query, key, value], options)
    }

    /// [`attention`](Self::attention), and the log-sum-exp of each query's scores as
    /// `[B, heads, S]`.
    ///
    /// ```
    /// # use samebits::*;
    /// let query = Tensor::zeros([1, 1, 2, 4])?;
    /// let key = Tensor::ones([1, 1, 2, 4])?;
    /// let value = Tensor::from_vec([1, 1, 2, 1], vec![1.0, 3.0])?;
    /// let options = AttentionOptions::new().causal(Causal::TopLeft);
    /// let (_, logsumexp) = CpuBackend.attention_with_logsumexp(&query, &key, &value, &options)?;
    /// assert_eq!(logsumexp.data(), [0.0, std::f32::consts::LN_2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn attention_with_logsumexp(
        &self,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        options: &AttentionOptions,
    ) -> Result<(Tensor, Tensor)> {
        attention::with_logsumexp(
            self.executor().begin("attention_with_logsumexp"),
            [query, key, value],
            options,
        )
    }

    /// The rows of `weight` at `indices`, which are whole numbers. The result is `[indices…, dim]`.
    ///
    /// ```
    /// # use samebits::*;
    /// let weight = Tensor::from_vec([2, 2], vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(CpuBackend.embedding_lookup(&weight, &Tensor::scalar(1.0))?.data(), [3.0, 4.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "embedding")]
    fn embedding_lookup(&self, weight: &Tensor, indices: &Tensor) -> Result<Tensor> {
        embedding::lookup(self.executor().begin("embedding_lookup"), weight, indices, true)
    }

    /// The rows of `weight` at `indices`, as `[indices…, dim]`.
    ///
    /// ```
    /// # use samebits::*;
    /// let weight = Tensor::from_vec([2, 2], vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(CpuBackend.embedding(&weight, &IndexTensor::scalar(1))?.data(), [3.0, 4.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn embedding(&self, weight: &Tensor, indices: &IndexTensor) -> Result<Tensor> {
        embedding::lookup(self.executor().begin("embedding"), weight, indices, false)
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
        random::dropout(self.executor().begin("dropout"), input, p, Seed::Fixed(seed), training)
    }

    /// The cross-entropy of `logits`, `[…, classes]`, against the class numbers `targets`, `[…]`.
    ///
    /// ```
    /// # use samebits::*;
    /// let logits = Tensor::zeros([1, 2])?;
    /// let targets = IndexTensor::ones([1])?;
    /// let options = CrossEntropyOptions::new();
    /// assert_eq!(CpuBackend.cross_entropy(&logits, &targets, &options)?.data(), [std::f32::consts::LN_2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("CrossEntropyLoss", "SoftmaxCrossEntropyLoss"))]
    fn cross_entropy(
        &self,
        logits: &Tensor,
        targets: &IndexTensor,
        options: &CrossEntropyOptions,
    ) -> Result<Tensor> {
        cross_entropy::loss(self.executor().begin("cross_entropy"), logits, targets, options)
    }

    /// The squared differences of two tensors of one shape.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![1.0, 3.0])?;
    /// let target = Tensor::zeros([2])?;
    /// assert_eq!(CpuBackend.mse_loss(&x, &target, Reduction::Mean)?.data(), [5.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "MSELoss")]
    fn mse_loss(&self, input: &Tensor, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
        pairwise::mse(self.executor().begin("mse_loss"), [input, target], reduction)
    }

    /// The CTC loss of `log_probs`, `[T, N, C]`, against `targets`, `[N, S]`. Each sequence uses as
    /// many times and labels as its lengths say. The host reads `targets`, to check them;
    /// [`dynamic_ctc_loss`](Self::dynamic_ctc_loss) does not.
    ///
    /// ```
    /// # use samebits::*;
    /// let log_probs = Tensor::from_vec([1, 1, 2], vec![f32::NEG_INFINITY, 0.0])?;
    /// let targets = IndexTensor::ones([1, 1])?;
    /// let options = CtcOptions::new();
    /// assert_eq!(CpuBackend.ctc_loss(&log_probs, &targets, &[1], &[1], &options)?.data(), [0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "CTCLoss")]
    fn ctc_loss(
        &self,
        log_probs: &Tensor,
        targets: &IndexTensor,
        input_lengths: &[usize],
        target_lengths: &[usize],
        options: &CtcOptions,
    ) -> Result<Tensor> {
        let lengths = Lengths::OnHost([input_lengths, target_lengths]);
        let sequences = Sequences { log_probs, targets, lengths };
        ctc::loss(self.executor().begin("ctc_loss"), sequences, options)
    }

    /// [`ctc_loss`](Self::ctc_loss) with its lengths as tensors, `[N]`, and with the same bits. The
    /// host reads nothing, so the targets and the lengths can be a pipeline's inputs. It does the
    /// work of `T` times and `S` labels, however short the sequences are.
    ///
    /// ```
    /// # use samebits::*;
    /// let log_probs = Tensor::from_vec([1, 1, 2], vec![f32::NEG_INFINITY, 0.0])?;
    /// let targets = IndexTensor::ones([1, 1])?;
    /// let lengths = IndexTensor::ones([1])?;
    /// let loss = CpuBackend.dynamic_ctc_loss(&log_probs, &targets, &lengths, &lengths, &CtcOptions::new())?;
    /// assert_eq!(loss.data(), [0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn dynamic_ctc_loss(
        &self,
        log_probs: &Tensor,
        targets: &IndexTensor,
        input_lengths: &IndexTensor,
        target_lengths: &IndexTensor,
        options: &CtcOptions,
    ) -> Result<Tensor> {
        let lengths = Lengths::Tensors([input_lengths, target_lengths]);
        let sequences = Sequences { log_probs, targets, lengths };
        ctc::loss(self.executor().begin("dynamic_ctc_loss"), sequences, options)
    }

    /// The parameter and its velocity after a step of SGD. The velocity starts as zeros. Values
    /// under 2⁻¹⁰⁰ become 0, so that training never meets a subnormal.
    ///
    /// ```
    /// # use samebits::*;
    /// let one = Tensor::ones([1])?;
    /// let zero = Tensor::zeros([1])?;
    /// let (parameter, velocity) = CpuBackend.sgd_step(&one, &one, &zero, &SgdOptions::new(0.25).momentum(0.9))?;
    /// assert_eq!([parameter.data(), velocity.data()], [[0.75], [1.0]]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "SGD")]
    fn sgd_step(
        &self,
        parameter: &Tensor,
        gradient: &Tensor,
        velocity: &Tensor,
        options: &SgdOptions,
    ) -> Result<(Tensor, Tensor)> {
        optimiser::sgd::step(
            self.executor().begin("sgd_step"),
            [parameter, gradient, velocity],
            options,
        )
    }

    /// Step number `step`, counted from 1, of AdamW. The moments start as zeros. Gradients under
    /// 2⁻⁵⁰ and other values under 2⁻¹⁰⁰ become 0, so that training never meets a subnormal.
    ///
    /// In a pipeline `step` is a constant, and a replay on the moments that an earlier one wrote is an
    /// error. [`update_adamw`](TrainingOps::update_adamw) takes it as a tensor.
    ///
    /// ```
    /// # use samebits::*;
    /// let one = Tensor::ones([1])?;
    /// let zero = Tensor::zeros([1])?;
    /// let next = CpuBackend.adamw_step(&zero, &one, &zero, &zero, 1, &AdamWOptions::new(0.01))?;
    /// assert!((next.parameter.data()[0] + 0.01).abs() < 1e-8);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "AdamW")]
    fn adamw_step(
        &self,
        parameter: &Tensor,
        gradient: &Tensor,
        first_moment: &Tensor,
        second_moment: &Tensor,
        step: u64,
        options: &AdamWOptions,
    ) -> Result<AdamWStep> {
        optimiser::adamw::step(
            self.executor().begin("adamw_step"),
            [parameter, gradient, first_moment, second_moment],
            step,
            options,
        )
    }

    /// Numbers from `low` up to but not including `high`, fixed by `seed` and each element's index.
    ///
    /// ```
    /// # use samebits::*;
    /// let weights = CpuBackend.random_uniform(&[3, 4], -0.1, 0.1, 7)?;
    /// assert!(weights.data().iter().all(|x| (-0.1..0.1).contains(x)));
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("rand", "uniform_", "RandomUniform"))]
    fn random_uniform(&self, shape: &[usize], low: f32, high: f32, seed: u64) -> Result<Tensor> {
        random::uniform(
            self.executor().begin("random_uniform"),
            shape,
            low,
            high,
            Seed::Fixed(seed),
        )
    }

    /// Normally distributed numbers, fixed by `seed` and each element's index. None lies further
    /// out than 5.8 deviations.
    ///
    /// ```
    /// # use samebits::*;
    /// let weights = CpuBackend.random_normal(&[3, 4], 0.0, 0.02, 7)?;
    /// assert!(weights.data().iter().all(|x| x.abs() < 0.12));
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("randn", "normal_", "RandomNormal"))]
    fn random_normal(&self, shape: &[usize], mean: f32, std: f32, seed: u64) -> Result<Tensor> {
        random::normal(self.executor().begin("random_normal"), shape, mean, std, Seed::Fixed(seed))
    }

    /// A matrix with its rows as columns.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.transpose_2d(&Tensor::ones([2, 3])?)?.shape(), [3, 2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("t", "Transpose"))]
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
    #[doc(alias = "channels_last")]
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

    /// A PyTorch transposed convolution's weight, `[in, out / groups, spatial…]`, as
    /// `[spatial…, in / groups, out]`.
    ///
    /// ```
    /// # use samebits::*;
    /// let kernel = CpuBackend.transposed_kernel_from_pytorch(&Tensor::ones([8, 3, 4, 4])?, 2)?;
    /// assert_eq!(kernel.shape(), [4, 4, 4, 6]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn transposed_kernel_from_pytorch(&self, weight: &Tensor, groups: usize) -> Result<Tensor> {
        layout::transposed_kernel_from_pytorch(
            self.executor().begin("transposed_kernel_from_pytorch"),
            weight,
            groups,
        )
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
    #[doc(alias = "resize")]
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
    #[doc(alias("ToTensor", "Normalize"))]
    fn normalize_pixels(&self, pixels: Pixels, mean: &[f32], std: &[f32]) -> Result<Tensor> {
        pixels::normalize(self.executor().begin("normalize_pixels"), pixels, mean, std)
    }
}
