//! A backend that tells where a GPU's native mode could part from the CPU.

use super::{Backend, BackwardOps, Executor};
use crate::cpu::{Subnormals, Watch};

/// Computes as [`CpuBackend`](crate::CpuBackend) does, but slowly, and notes the subnormal `f32` that its
/// arithmetic meets. A GPU in native mode may take those for zeros, and that is the one way in which it can give
/// other bits.
///
/// ```
/// use samebits::{Backend, SubnormalWatch, Subnormals, Tensor};
///
/// let (watch, x) = (SubnormalWatch::new(), Tensor::filled([4], 1e-20)?);
/// watch.add(&x, &x)?;
/// assert_eq!(watch.take(), Subnormals::None);
/// watch.mul(&x, &x)?;
/// assert_eq!(watch.take(), Subnormals::Met);
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Debug, Default)]
pub struct SubnormalWatch(Watch);

impl SubnormalWatch {
    /// One that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The worst that it has seen since the last call.
    pub fn take(&self) -> Subnormals {
        self.0.take()
    }
}

impl Backend for SubnormalWatch {
    fn executor(&self) -> Executor<'_> {
        Executor(&self.0)
    }
}

impl BackwardOps for SubnormalWatch {}
