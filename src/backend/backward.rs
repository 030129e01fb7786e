//! The `BackwardOps` trait: the signature and documentation of every gradient.

use super::Backend;
use crate::error::Result;
use crate::ops::{activation, conv, elementwise, matmul};
use crate::plan::Op;
use crate::tensor::Tensor;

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
    fn relu_backward(&self, upstream: &Tensor, forward_input: &Tensor) -> Result<Tensor> {
        activation::relu_backward(self.executor().begin("relu_backward"), upstream, forward_input)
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

    /// The gradient of a sum: `upstream` broadcast to `original_shape`.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.reduce_sum_backward(&Tensor::scalar(2.0), &[3])?.data(), [2.0; 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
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
    /// let (a, b) = (Tensor::ones([2, 3])?, Tensor::ones([3, 4])?);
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

    /// The gradient of [`conv2d_nhwc`](Backend::conv2d_nhwc) for its input.
    ///
    /// ```
    /// # use samebits::*;
    /// let (upstream, kernel) = (Tensor::ones([1, 1, 1, 1])?, Tensor::ones([1, 2, 1, 1])?);
    /// let gradient = CpuBackend.conv2d_input_backward(&upstream, &kernel, &[1, 1, 3, 1], 1, 2)?;
    /// assert_eq!(gradient.data(), [1.0, 1.0, 0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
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
}
