//! The handle through which a backend says where its work runs.

use std::fmt;

use crate::cpu::Cpu;
use crate::ops::Operation;
use crate::plan::Execute;

/// Where a [`Backend`](crate::Backend)'s provided methods run. A wrapper returns its inner
/// backend's; the default is the calling thread.
#[derive(Clone, Copy)]
pub struct Executor<'a>(pub(crate) &'a dyn Execute);

impl<'a> Executor<'a> {
    pub(crate) fn begin(self, name: &'static str) -> Operation<'a> {
        Operation::new(name, self.0)
    }
}

impl Default for Executor<'_> {
    fn default() -> Self {
        Self(Cpu::sequential())
    }
}

impl fmt::Debug for Executor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executor").finish_non_exhaustive()
    }
}
