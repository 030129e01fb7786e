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
    /// For a tracked tensor, the storage that has its values, and how they were computed. The
    /// fields above are then unused, so that executors and their caches see one storage.
    tracked: Option<(Arc<Storage>, Arc<dyn Any + Send + Sync>)>,
}

// Values never change behind a shared reference, so a panic cannot leave them half written.
impl std::panic::RefUnwindSafe for Storage {}

impl Storage {
    fn new(
        size: usize,
        host: OnceLock<Buffer>,
        remote: Option<Result<Box<dyn Remote>>>,
    ) -> Arc<Self> {
        Arc::new(Self { size, host, remote, derived: Mutex::default(), tracked: None })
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

    /// The same values, with `history` in place of any that they have.
    pub fn with_history(self: &Arc<Self>, history: Arc<dyn Any + Send + Sync>) -> Arc<Self> {
        Arc::new(Self {
            size: self.size,
            host: OnceLock::new(),
            remote: None,
            derived: Mutex::default(),
            tracked: Some((self.untracked().clone(), history)),
        })
    }

    pub fn with_history_of(self: Arc<Self>, other: &Self) -> Arc<Self> {
        other.tracked.iter().fold(self, |values, (_, history)| values.with_history(history.clone()))
    }

    pub fn history<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.tracked.as_ref()?.1.clone().downcast().ok()
    }

    pub fn is_tracked(&self) -> bool {
        self.tracked.is_some()
    }

    /// The same values, with no history.
    pub fn untracked(self: &Arc<Self>) -> &Arc<Self> {
        self.tracked.as_ref().map_or(self, |(values, _)| values)
    }

    fn values(&self) -> &Self {
        self.tracked.as_ref().map_or(self, |(values, _)| values)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The error held in place of values, if there is one.
    pub fn check(&self) -> Result<()> {
        match &self.values().remote {
            Some(Err(error)) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// The values, if they can be had without waiting for a device.
    pub fn already_on_host(&self) -> Option<&Buffer> {
        self.values().host.get()
    }

    pub fn into_host(self) -> Option<Buffer> {
        self.host.into_inner()
    }

    pub fn remote<T: Remote>(&self) -> Option<&T> {
        let remote: &dyn Any = &**self.values().remote.as_ref()?.as_ref().ok()?;
        remote.downcast_ref()
    }

    pub fn host(&self) -> Result<&Buffer> {
        let Self { host, remote, .. } = self.values();
        if let (None, Some(remote)) = (host.get(), remote) {
            let buffer = remote.as_ref().map_err(Clone::clone)?.read()?;
            return Ok(host.get_or_init(|| buffer));
        }
        Ok(host.get().expect("values that are not remote are on the host"))
    }

    /// The values for writing: copied first if shared, and with no other copy of them left.
    pub fn make_mut(this: &mut Arc<Self>) -> Result<&mut Buffer> {
        if this.is_tracked() {
            *this = this.untracked().clone();
        }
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
        self.values().derived.lock().unwrap_or_else(PoisonError::into_inner)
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
