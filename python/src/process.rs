//! Working without the GIL, and outliving a `fork`.
//!
//! A child has its parent's memory, but neither its threads nor its GPU. So what holds those is abandoned
//! there and made again. If a thread was at work during the fork, any lock may be held for good.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use pyo3::prelude::*;

use crate::errors::{Fail, Result};

/// How many forks lie between the first process and this one.
static FORKS: AtomicUsize = AtomicUsize::new(0);
static AT_WORK: AtomicUsize = AtomicUsize::new(0);
static WAS_FORKED_AT_WORK: AtomicBool = AtomicBool::new(false);

/// To be called in each new child.
#[pyfunction]
pub fn note_fork() {
    FORKS.fetch_add(1, SeqCst);
    WAS_FORKED_AT_WORK.fetch_or(AT_WORK.load(SeqCst) > 0, SeqCst);
}

/// Does `work` while other Python threads run.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    if WAS_FORKED_AT_WORK.load(SeqCst) {
        return Err(Fail::new_err(
            "this process was forked while another thread was in samebits, so it cannot use samebits: \
             start it with the \"spawn\" or \"forkserver\" method",
        ));
    }
    let outcome = py.detach(|| {
        AT_WORK.fetch_add(1, SeqCst);
        let outcome = catch_unwind(AssertUnwindSafe(work));
        AT_WORK.fetch_sub(1, SeqCst);
        outcome
    });
    // PyO3's own exception for a panic is one that `except Exception` lets through.
    Ok(outcome.map_err(|_| Fail::new_err("samebits has a fault, which it has printed"))??)
}

/// A value that only the process that made it uses or drops.
pub struct ProcessLocal<T> {
    forks: usize,
    value: Option<T>,
}

impl<T> ProcessLocal<T> {
    pub const NONE: Self = Self { forks: 0, value: None };

    pub fn new(value: T) -> Self {
        Self { forks: FORKS.load(SeqCst), value: Some(value) }
    }

    pub fn is_inherited(&self) -> bool {
        self.value.is_some() && self.forks != FORKS.load(SeqCst)
    }

    pub fn get(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| !self.is_inherited())
    }

    pub fn get_or_make(&mut self, make: impl FnOnce() -> Result<T>) -> Result<&mut T> {
        if self.get().is_none() {
            *self = Self::new(make()?);
        }
        Ok(self.value.as_mut().expect("it has been made"))
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}
