//! A run's outputs as tensors of their own.

use std::fmt;
use std::sync::Arc;

use super::Pipeline;
use crate::error::{KernelError, Result};
use crate::tensor::{Element, Storage, TypedTensor};

/// What [`Workspace::run_to_host`](super::Workspace::run_to_host) and
/// [`run_on_device`](super::Workspace::run_on_device) return. Later runs do not change it.
#[derive(Clone)]
pub struct Outputs {
    pub(super) pipeline: Pipeline,
    pub(super) values: Vec<Arc<Storage>>,
}

impl Outputs {
    /// Number `index` of [`Pipeline::outputs`], whose elements must be `T`.
    pub fn get<T: Element>(&self, index: usize) -> Result<TypedTensor<T>> {
        let refusal = |expected: String, found: String| {
            KernelError::invalid("Outputs::get", "index", expected, found)
        };
        let port = self.pipeline.outputs().get(index);
        let port = port.ok_or_else(|| {
            refusal(format!("one under {}", self.values.len()), index.to_string())
        })?;
        if !port.holds::<T>() {
            return Err(refusal(format!("an output of {}", T::DTYPE), port.to_string()));
        }
        Ok(TypedTensor::from_storage(port.shape(), self.values[index].clone()))
    }
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Outputs").field(&self.pipeline.outputs()).finish()
    }
}
