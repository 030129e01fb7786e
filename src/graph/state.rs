//! The values that one run of a pipeline hands to the next.

use std::sync::Arc;

use super::Port;
use crate::error::{KernelError, Result};
use crate::tensor::{Element, Storage};

#[derive(Clone)]
pub(super) struct State {
    pub port: Port,
    pub initial: Arc<Storage>,
    /// If it is not the caller's, but holds the checksums of an optimiser step: that step's count.
    pub fixed_step: Option<u64>,
}

impl State {
    /// The number of the state called `name`, which must hold `T`, and have `shape` if that is given.
    pub fn find<T: Element>(
        operation: &'static str,
        all: &[Self],
        name: &str,
        shape: Option<&[usize]>,
    ) -> Result<usize> {
        let is_it = |state: &Self| state.fixed_step.is_none() && state.port.name() == name;
        let index = all.iter().position(is_it).ok_or_else(|| {
            let expected = "a name that was given to `Recorder::state`";
            KernelError::invalid(operation, "name", expected, format_args!("{name:?}"))
        })?;
        let port = &all[index].port;
        let shape = shape.unwrap_or(port.shape());
        if port.holds::<T>() && port.shape() == shape {
            return Ok(index);
        }
        Err(KernelError::invalid(operation, "state", port, format_args!("{} {shape:?}", T::DTYPE)))
    }
}
