//! The `TensorOps` trait: the signature and documentation of the tensor algebra.

use super::Backend;
use crate::error::Result;
use crate::ops::structure;
use crate::tensor::{Element, TypedTensor};

/// Tensor algebra, which every [`Backend`] has, `dyn Backend` included.
pub trait TensorOps: Backend {
    /// Axis `i` of the result is axis `order[i]` of the input.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.permute(&Tensor::ones([2, 3, 4])?, &[2, 0, 1])?.shape(), [4, 2, 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn permute<T: Element>(
        &self,
        input: &TypedTensor<T>,
        order: &[usize],
    ) -> Result<TypedTensor<T>> {
        structure::permute(self.executor().begin("permute"), input, order)
    }

    /// Joins tensors, whose other axes agree, along `axis`.
    ///
    /// ```
    /// # use samebits::*;
    /// let (a, b) = (Tensor::zeros([2, 1])?, Tensor::ones([2, 1])?);
    /// assert_eq!(CpuBackend.concatenate(&[&a, &b], 1)?.data(), [0.0, 1.0, 0.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn concatenate<T: Element>(
        &self,
        inputs: &[&TypedTensor<T>],
        axis: usize,
    ) -> Result<TypedTensor<T>> {
        structure::concatenate(self.executor().begin("concatenate"), inputs, axis)
    }

    /// Along each axis, every `stride`th entry from `start` up to but not including `limit`.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([5], vec![0, 1, 2, 3, 4])?;
    /// assert_eq!(CpuBackend.slice(&x, &[1], &[5], &[2])?.data(), [1, 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn slice<T: Element>(
        &self,
        input: &TypedTensor<T>,
        starts: &[usize],
        limits: &[usize],
        strides: &[usize],
    ) -> Result<TypedTensor<T>> {
        structure::slice(self.executor().begin("slice"), input, [starts, limits, strides])
    }
}

impl<B: Backend + ?Sized> TensorOps for B {}
