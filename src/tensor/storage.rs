//! What tensors share: the values, and copies of them that executors have prepared.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use super::Buffer;
use crate::error::{KernelError, Result};

/// The values of one or more tensors, or the error that took their place.
pub struct Storage {
    host: Result<Buffer>,
    /// Packed weights and the like. They live as long as the values stay unchanged.
    derived: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Storage {
    pub fn on_host(buffer: Buffer) -> Arc<Self> {
        Arc::new(Self { host: Ok(buffer), derived: Mutex::default() })
    }

    pub fn failed(error: KernelError) -> Arc<Self> {
        Arc::new(Self { host: Err(error), derived: Mutex::default() })
    }

    /// The error held in place of values, if there is one.
    pub fn check(&self) -> Result<()> {
        self.host().map(drop)
    }

    pub fn host(&self) -> Result<&Buffer> {
        self.host.as_ref().map_err(Clone::clone)
    }

    /// The values for writing: copied first if shared, and with nothing derived from them left.
    pub fn make_mut(this: &mut Arc<Self>) -> Result<&mut Buffer> {
        if Arc::get_mut(this).is_none() {
            *this = Self::on_host(Buffer::copy_of(this.host()?.bytes())?);
        }
        let storage = Arc::get_mut(this).expect("the storage was just made unique");
        storage.derived = Mutex::default();
        storage.host.as_mut().map_err(|error| error.clone())
    }

    /// The derived copy that `matches`, made by `make` the first time.
    pub fn derived<T: Any + Send + Sync>(
        &self,
        matches: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let lock = || self.derived.lock().unwrap_or_else(PoisonError::into_inner);
        let find = |all: &[Arc<dyn Any + Send + Sync>]| {
            let found = all.iter().find(|item| item.downcast_ref().is_some_and(&matches))?;
            found.clone().downcast::<T>().ok()
        };
        if let Some(found) = find(&lock()) {
            return Ok(found);
        }
        // Made outside the lock: `make` may itself derive from this storage.
        let made = Arc::new(make()?);
        let mut all = lock();
        Ok(find(&all).unwrap_or_else(|| {
            all.push(made.clone());
            made
        }))
    }
}
