//! Which tensors are on a device: results that were computed there, and uploads of host tensors.

use std::sync::{Arc, Mutex, Weak};

use super::Gpu;
use super::context::lock;
use super::device::Device;
use super::pool::{Allocation, BufferPool};
use crate::error::Result;
use crate::plan::Input;
use crate::tensor::{Buffer, Remote, Storage};

/// A result that is on a device, and keeps it open.
struct Resident {
    gpu: Gpu,
    allocation: Arc<Allocation>,
}

impl Remote for Resident {
    fn read(&self) -> Result<Buffer> {
        self.gpu.device.read(&self.allocation)
    }
}

/// A host tensor's claim on its copy in [`BufferPool::uploads`].
struct Upload {
    pool: Weak<Mutex<BufferPool>>,
    number: u64,
}

impl Drop for Upload {
    fn drop(&mut self) {
        // Taken out first: dropping the allocation locks the pool again.
        let allocation =
            self.pool.upgrade().and_then(|pool| lock(&pool).uploads.remove(&self.number));
        drop(allocation);
    }
}

impl Device {
    /// The values, if they are a result that was computed on this device.
    fn result<'a>(&self, input: Input<'a>) -> Option<&'a Arc<Allocation>> {
        let Input::Stored(storage) = input else { return None };
        let Resident { gpu, allocation } = storage.remote()?;
        std::ptr::eq(&*gpu.device, self).then_some(allocation)
    }

    fn holds(&self, upload: &Upload) -> bool {
        upload.pool.as_ptr() == Arc::as_ptr(&self.pool)
    }

    /// The values, if they were computed on this device or have been uploaded to it.
    pub(super) fn already_resident(&self, input: Input) -> Option<Arc<Allocation>> {
        let Input::Stored(storage) = input else { return None };
        self.result(input).cloned().or_else(|| {
            let upload = storage.already_derived(|upload| self.holds(upload))?;
            lock(&self.pool).uploads.get(&upload.number).cloned()
        })
    }

    /// Fills `target` with as many bytes of `values`. No upload of them stays behind.
    pub(super) fn overwrite(&self, target: &Allocation, values: &Arc<Storage>) -> Result<()> {
        let source = match self.already_resident(Input::Stored(values)) {
            Some(source) => source,
            None => self.write(values.host()?.bytes())?.into(),
        };
        self.stream.submit(|encoder| target.copy_from(encoder, &source)).map(drop)
    }

    /// It is encoded apart, so that a buffer that wgpu refuses is an error and does not lose the pending work.
    fn copy_between(&self, source: &wgpu::Buffer, target: &wgpu::Buffer, len: usize) -> Result<()> {
        let size = len.next_multiple_of(4) as u64;
        let copy = self
            .context
            .encoded(|encoder| encoder.copy_buffer_to_buffer(source, 0, target, 0, size))?;
        self.stream.submit_before(|_| (), vec![copy.into()]).map(drop)
    }

    /// An input's values on this device. A tensor from elsewhere is uploaded once.
    pub fn resident(&self, input: Input) -> Result<Arc<Allocation>> {
        let Input::Stored(storage) = input else { return self.write(input.bytes()?).map(Arc::new) };
        if let Some(allocation) = self.result(input) {
            return Ok(allocation.clone());
        }
        let is_here = |upload: &Upload| self.holds(upload);
        let upload = storage.derived(is_here, || {
            let allocation = Arc::new(self.write(input.bytes()?)?);
            let pool = &mut *lock(&self.pool);
            pool.next_upload += 1;
            pool.uploads.insert(pool.next_upload, allocation);
            Ok(Upload { pool: Arc::downgrade(&self.pool), number: pool.next_upload })
        })?;
        let allocation = lock(&self.pool).uploads[&upload.number].clone();
        Ok(allocation)
    }
}

impl Gpu {
    /// The executor that computed `storage`, if that was a GPU.
    pub fn owning(storage: &Storage) -> Option<&Self> {
        storage.remote().map(|resident: &Resident| &resident.gpu)
    }

    /// The first `len` bytes of a caller's buffer, as they are once the work submitted so far has run.
    pub fn copy_of_buffer(&self, buffer: &wgpu::Buffer, len: usize) -> Result<Arc<Storage>> {
        let copy = self.device.allocate(len)?;
        self.device.copy_between(buffer, &copy.buffer, len)?;
        Ok(self.storage(copy))
    }

    /// Submits a copy of `values` to the start of a caller's buffer.
    pub fn copy_to_buffer(&self, values: &Arc<Storage>, buffer: &wgpu::Buffer) -> Result<()> {
        let source = self.device.resident(Input::Stored(values))?;
        self.device.copy_between(&source.buffer, buffer, values.size())
    }

    /// The storage of a result that stays on the device.
    pub(super) fn storage(&self, allocation: Allocation) -> Arc<Storage> {
        let len = allocation.len;
        Storage::on_device(len, Resident { gpu: self.clone(), allocation: Arc::new(allocation) })
    }
}
