//! Methods on `Tensor` for the commonest one-line calls. They run on the calling thread.

use crate::backend::{Backend, CpuBackend};
use crate::error::Result;
use crate::tensor::Tensor;

/// ```
/// let x = samebits::Tensor::from_vec([1, 2], vec![4.0, 16.0])?;
/// assert_eq!(x.sqrt().reciprocal().neg().scale(4.0).data(), [-2.0, -1.0]);
/// assert_eq!(x.div(&x)?.transpose_2d()?.sum(), 2.0);
/// # Ok::<(), samebits::KernelError>(())
/// ```
impl Tensor {
    /// [`Backend::neg`] on the calling thread.
    #[must_use]
    pub fn neg(&self) -> Self {
        CpuBackend.neg(self)
    }

    /// [`Backend::div`] on the calling thread.
    pub fn div(&self, rhs: &Self) -> Result<Self> {
        CpuBackend.div(self, rhs)
    }

    /// [`Backend::sqrt`] on the calling thread.
    #[must_use]
    pub fn sqrt(&self) -> Self {
        CpuBackend.sqrt(self)
    }

    /// [`Backend::reciprocal`] on the calling thread.
    #[must_use]
    pub fn reciprocal(&self) -> Self {
        CpuBackend.reciprocal(self)
    }

    /// [`Backend::mul_scalar`] on the calling thread.
    #[must_use]
    pub fn scale(&self, factor: f32) -> Self {
        CpuBackend.mul_scalar(self, factor)
    }

    /// The value of [`Backend::sum_all`], on the calling thread.
    ///
    /// # Panics
    /// If the tensor holds an error.
    #[track_caller]
    pub fn sum(&self) -> f32 {
        CpuBackend.sum_all(self).data()[0]
    }

    /// [`Backend::transpose_2d`] on the calling thread.
    pub fn transpose_2d(&self) -> Result<Self> {
        CpuBackend.transpose_2d(self)
    }
}
