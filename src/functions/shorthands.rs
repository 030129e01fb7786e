//! Methods on `Tensor` for the commonest one-line calls.

use super::placement::Placement;
use crate::backend::Backend;
use crate::error::Result;
use crate::tensor::Tensor;

/// These run where the tensor lives: on the GPU that computed it, and otherwise on the calling thread.
///
/// ```
/// let x = samebits::Tensor::from_vec([1, 2], vec![4.0, 16.0])?;
/// assert_eq!(x.sqrt().reciprocal().neg().scale(4.0).data(), [-2.0, -1.0]);
/// assert_eq!(x.div(&x)?.transpose_2d()?.sum(), 2.0);
/// # Ok::<(), samebits::KernelError>(())
/// ```
impl Tensor {
    /// [`Backend::neg`], where the tensor lives.
    #[must_use]
    pub fn neg(&self) -> Self {
        Placement::of(&[self]).neg(self)
    }

    /// [`Backend::div`], where the tensor lives.
    pub fn div(&self, rhs: &Self) -> Result<Self> {
        Placement::of(&[self, rhs]).div(self, rhs)
    }

    /// [`Backend::sqrt`], where the tensor lives.
    #[must_use]
    pub fn sqrt(&self) -> Self {
        Placement::of(&[self]).sqrt(self)
    }

    /// [`Backend::reciprocal`], where the tensor lives.
    #[must_use]
    pub fn reciprocal(&self) -> Self {
        Placement::of(&[self]).reciprocal(self)
    }

    /// [`Backend::mul_scalar`], where the tensor lives.
    #[must_use]
    pub fn scale(&self, factor: f32) -> Self {
        Placement::of(&[self]).mul_scalar(self, factor)
    }

    /// The value of [`Backend::sum_all`], computed where the tensor lives.
    ///
    /// # Panics
    /// If the tensor holds an error.
    #[track_caller]
    pub fn sum(&self) -> f32 {
        Placement::of(&[self]).sum_all(self).data()[0]
    }

    /// [`Backend::transpose_2d`], where the tensor lives.
    pub fn transpose_2d(&self) -> Result<Self> {
        Placement::of(&[self]).transpose_2d(self)
    }
}
