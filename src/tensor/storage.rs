//! What tensors share: the values, and copies of them that executors have prepared.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::Buffer;
use crate::error::{KernelError, Result};

/// Values that are not on the host.
pub trait Remote: Any + Send + Sync {
    fn read(&self) -> Result<Buffer>;
}

type Derived = Arc<dyn Any + Send + Sync>;

/// The values of one or more tensors, or the error that took their place.
pub struct Storage {
    /// In bytes.
    size: usize,
    /// Filled from `remote` when first read.
    host: OnceLock<Buffer>,
    /// Where the values are if they did not start on the host, or why there are none.
    remote: Option<Result<Box<dyn Remote>>>,
    /// Packed weights and uploads. They live as long as the values stay unchanged.
    derived: Mutex<Vec<Derived>>,
}

// Values never change behind a shared reference, so a panic cannot leave them half written.
impl std::panic::RefUnwindSafe for Storage {}

impl Storage {
    fn new(
        size: usize,
        host: OnceLock<Buffer>,
        remote: Option<Result<Box<dyn Remote>>>,
    ) -> Arc<Self> {
        Arc::new(Self { size, host, remote, derived: Mutex::default() })
    }

    pub fn on_host(buffer: Buffer) -> Arc<Self> {
        Self::new(buffer.bytes().len(), buffer.into(), None)
    }

    pub fn on_device(size: usize, values: impl Remote) -> Arc<Self> {
        Self::new(size, OnceLock::new(), Some(Ok(Box::new(values))))
    }

    pub fn failed(error: KernelError) -> Arc<Self> {
        Self::new(0, OnceLock::new(), Some(Err(error)))
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The error held in place of values, if there is one.
    pub fn check(&self) -> Result<()> {
        match &self.remote {
            Some(Err(error)) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// The values, if they can be had without waiting for a device.
    pub fn already_on_host(&self) -> Option<&Buffer> {
        self.host.get()
    }

    pub fn into_host(self) -> Option<Buffer> {
        self.host.into_inner()
    }

    pub fn remote<T: Remote>(&self) -> Option<&T> {
        let remote: &dyn Any = &**self.remote.as_ref()?.as_ref().ok()?;
        remote.downcast_ref()
    }

    pub fn host(&self) -> Result<&Buffer> {
        if let (None, Some(remote)) = (self.host.get(), &self.remote) {
            let buffer = remote.as_ref().map_err(Clone::clone)?.read()?;
            return Ok(self.host.get_or_init(|| buffer));
        }
        Ok(self.host.get().expect("values that are not remote are on the host"))
    }

    /// The values for writing: copied first if shared, and with no other copy of them left.
    pub fn make_mut(this: &mut Arc<Self>) -> Result<&mut Buffer> {
        this.host()?;
        if Arc::get_mut(this).is_none() {
            *this = Self::on_host(Buffer::copy_of(this.host()?.bytes())?);
        }
        let storage = Arc::get_mut(this).expect("the storage was just made unique");
        storage.remote = None;
        storage.derived = Mutex::default();
        Ok(storage.host.get_mut().expect("the values were just read"))
    }

    fn all_derived(&self) -> MutexGuard<'_, Vec<Derived>> {
        self.derived.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The derived copy that `matches`, if one has been made.
    pub fn already_derived<T: Any + Send + Sync>(
        &self,
        matches: impl Fn(&T) -> bool,
    ) -> Option<Arc<T>> {
        find(&self.all_derived(), matches)
    }

    /// The derived copy that `matches`, made by `make` the first time.
    pub fn derived<T: Any + Send + Sync>(
        &self,
        matches: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        if let Some(found) = self.already_derived(&matches) {
            return Ok(found);
        }
        // Made outside the lock: `make` may itself derive from this storage.
        let made = Arc::new(make()?);
        let mut all = self.all_derived();
        Ok(find(&all, matches).unwrap_or_else(|| {
            all.push(made.clone());
            made
        }))
    }
}

fn find<T: Any + Send + Sync>(all: &[Derived], matches: impl Fn(&T) -> bool) -> Option<Arc<T>> {
    let found = all.iter().find(|item| item.downcast_ref().is_some_and(&matches))?;
    found.clone().downcast::<T>().ok()
}
