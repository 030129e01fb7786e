//! Device buffers: reusing them, and moving tensors in and out.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, Weak, mpsc};

use wgpu::BufferUsages;

use super::device::{Device, failure, lock};
use crate::error::{KernelError, Result};
use crate::plan::Input;
use crate::tensor::{Buffer, Remote, Storage};

/// The most that idle buffers may hold together.
const POOL_BYTES: usize = 2 << 30;
/// The most idle buffers, which bounds the search for one.
const POOL_BUFFERS: usize = 1024;
/// Transfers go in pieces of this size, so that they need little memory of their own.
const TRANSFER_BYTES: usize = 32 << 20;

const FOR_SHADERS: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);
pub(super) const FOR_WRITING: BufferUsages = BufferUsages::MAP_WRITE.union(BufferUsages::COPY_SRC);
pub(super) const FOR_PARAMETERS: BufferUsages = BufferUsages::UNIFORM.union(BufferUsages::COPY_DST);
pub(super) const FOR_READING: BufferUsages = BufferUsages::MAP_READ.union(BufferUsages::COPY_DST);

/// One device's books.
pub struct Memory {
    /// Oldest first, each with the batch that was being recorded when it fell idle.
    idle: VecDeque<(wgpu::Buffer, u64)>,
    idle_bytes: usize,
    /// In use or idle.
    bytes: usize,
    limit: usize,
    /// How many buffers have ever been made.
    created: u64,
    /// The number of the batch that is being recorded.
    pub(super) batch: u64,
    /// Copies of host tensors. They are kept here so that they go when the device does.
    uploads: HashMap<u64, Arc<Allocation>>,
    next_upload: u64,
}

impl Memory {
    pub fn new(limit: usize) -> Self {
        let (idle, uploads) = Default::default();
        Self { idle, idle_bytes: 0, bytes: 0, limit, created: 0, batch: 0, uploads, next_upload: 0 }
    }

    fn take(&mut self, index: usize) -> Option<wgpu::Buffer> {
        let (buffer, _) = self.idle.remove(index)?;
        self.idle_bytes -= buffer.size() as usize;
        Some(buffer)
    }

    /// Frees the oldest idle buffers until they hold no more than `bytes`.
    fn shrink(&mut self, bytes: usize) {
        while self.idle_bytes > bytes || self.idle.len() > POOL_BUFFERS {
            self.bytes -= self.take(0).map_or(0, |buffer| buffer.size() as usize);
        }
    }
}

/// A buffer that goes back to the pool when dropped.
pub struct Allocation {
    pub buffer: wgpu::Buffer,
    /// The bytes in use.
    len: usize,
    memory: Weak<Mutex<Memory>>,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let Some(memory) = self.memory.upgrade() else { return };
        let memory = &mut *lock(&memory);
        memory.idle.push_back((self.buffer.clone(), memory.batch));
        memory.idle_bytes += self.buffer.size() as usize;
        memory.shrink(POOL_BYTES);
    }
}

/// A result that is on a device, and keeps it open.
struct Resident {
    device: Arc<Device>,
    allocation: Arc<Allocation>,
}

impl Remote for Resident {
    fn read(&self) -> Result<Buffer> {
        self.device.read(&self.allocation)
    }
}

/// A host tensor's claim on its copy in [`Memory::uploads`].
struct Upload {
    memory: Weak<Mutex<Memory>>,
    number: u64,
}

impl Drop for Upload {
    fn drop(&mut self) {
        // Taken out first: dropping the allocation locks the books again.
        let allocation =
            self.memory.upgrade().and_then(|memory| lock(&memory).uploads.remove(&self.number));
        drop(allocation);
    }
}

impl Device {
    /// The bytes of all buffers, idle ones included.
    pub fn allocated_bytes(&self) -> usize {
        lock(&self.memory).bytes
    }

    /// The submissions so far, and the buffers made.
    #[cfg(feature = "internals")]
    pub fn counts(&self) -> [u64; 2] {
        let memory = lock(&self.memory);
        [memory.batch, memory.created]
    }

    pub fn release_idle(&self) -> Result<()> {
        lock(&self.memory).shrink(0);
        self.synchronize()
    }

    /// Room for a shader to write `len` bytes.
    pub(super) fn allocate(&self, len: usize) -> Result<Allocation> {
        self.obtain(len, FOR_SHADERS, false)
    }

    /// With `settled`, a buffer that no recorded work can still be waiting to use.
    pub(super) fn obtain(
        &self,
        len: usize,
        usage: BufferUsages,
        settled: bool,
    ) -> Result<Allocation> {
        if len > self.largest_binding {
            return Err(KernelError::OutOfDeviceMemory { bytes: len });
        }
        // Sizes come in eight steps to each doubling, so that near ones can share buffers.
        let step = (len.next_power_of_two() / 16).max(256);
        let size = len.max(1).next_multiple_of(step).min(self.largest_binding);
        let mut memory = lock(&self.memory);
        let suits = |(buffer, batch): &(wgpu::Buffer, u64)| {
            buffer.size() == size as u64
                && buffer.usage() == usage
                && (!settled || *batch < memory.batch)
        };
        let idle = memory.idle.iter().rposition(suits).and_then(|index| memory.take(index));
        drop(memory);
        let buffer = match idle {
            Some(buffer) => buffer,
            None => self.create(size, usage).or_else(|_| {
                self.release_idle()?;
                self.create(size, usage)
            })?,
        };
        Ok(Allocation { buffer, len, memory: Arc::downgrade(&self.memory) })
    }

    fn create(&self, bytes: usize, usage: BufferUsages) -> Result<wgpu::Buffer> {
        let mut memory = lock(&self.memory);
        if bytes > memory.limit - memory.bytes {
            return Err(KernelError::OutOfDeviceMemory { bytes });
        }
        let descriptor = wgpu::BufferDescriptor {
            label: None,
            size: bytes as u64,
            usage,
            mapped_at_creation: false,
        };
        let buffer = self.guard(bytes, || self.handle.create_buffer(&descriptor))?;
        memory.bytes += bytes;
        memory.created += 1;
        Ok(buffer)
    }

    pub(super) fn write(&self, bytes: &[u8]) -> Result<Allocation> {
        self.write_for(bytes, FOR_SHADERS)
    }

    pub(super) fn write_for(&self, bytes: &[u8], usage: BufferUsages) -> Result<Allocation> {
        // A write overtakes work that is recorded but not yet submitted.
        let allocation = self.obtain(bytes.len(), usage, true)?;
        let (words, rest) = bytes.split_at(bytes.len() & !3);
        let mut last = [0; 4];
        last[..rest.len()].copy_from_slice(rest);
        let mut offset = 0;
        for piece in words.chunks(TRANSFER_BYTES).chain((!rest.is_empty()).then_some(&last[..])) {
            self.guard(piece.len(), || self.queue.write_buffer(&allocation.buffer, offset, piece))?;
            self.note_staged(piece.len(), TRANSFER_BYTES)?;
            offset += piece.len() as u64;
        }
        Ok(allocation)
    }

    pub(super) fn read(&self, allocation: &Allocation) -> Result<Buffer> {
        let mut host = Buffer::reused(allocation.len)?;
        let staging = self.obtain(allocation.len.min(TRANSFER_BYTES), FOR_READING, false)?;
        for (index, piece) in host.bytes_mut().chunks_mut(TRANSFER_BYTES).enumerate() {
            let offset = (index * TRANSFER_BYTES) as u64;
            let size = piece.len().next_multiple_of(4) as u64;
            let submission = self.submit(|encoder| {
                encoder.copy_buffer_to_buffer(&allocation.buffer, offset, &staging.buffer, 0, size);
            })?;
            self.mapped(&staging, wgpu::MapMode::Read, Some(submission), |buffer| {
                buffer
                    .get_mapped_range(..size)
                    .map(|view| piece.copy_from_slice(&view[..piece.len()]))
            })?;
        }
        Ok(host)
    }

    /// Lends `staging` to the host. `last` is the submission that uses it, unless that has ended.
    pub(super) fn mapped<E: std::fmt::Display>(
        &self,
        staging: &Allocation,
        mode: wgpu::MapMode,
        last: Option<wgpu::SubmissionIndex>,
        access: impl FnOnce(&wgpu::Buffer) -> Result<(), E>,
    ) -> Result<()> {
        let (sender, mapped) = mpsc::channel();
        let buffer = &staging.buffer;
        self.guard(0, || buffer.map_async(mode, .., move |outcome| drop(sender.send(outcome))))?;
        match last {
            Some(submission) => self.wait(submission)?,
            None => self
                .guard(0, || self.handle.poll(wgpu::PollType::Poll))?
                .map(drop)
                .map_err(failure)?,
        }
        mapped.recv().map_err(failure)?.map_err(failure)?;
        let accessed = self.guard(0, || {
            let accessed = access(buffer);
            buffer.unmap();
            accessed
        });
        accessed?.map_err(failure)
    }

    /// The values, if they are a result that was computed on this device.
    fn result<'a>(&self, input: Input<'a>) -> Option<&'a Arc<Allocation>> {
        let Input::Stored(storage) = input else { return None };
        let Resident { device, allocation } = storage.remote()?;
        std::ptr::eq(&**device, self).then_some(allocation)
    }

    fn holds(&self, upload: &Upload) -> bool {
        upload.memory.as_ptr() == Arc::as_ptr(&self.memory)
    }

    /// The values, if they were computed on this device or have been uploaded to it.
    pub(super) fn already_resident(&self, input: Input) -> Option<Arc<Allocation>> {
        let Input::Stored(storage) = input else { return None };
        self.result(input).cloned().or_else(|| {
            let upload = storage.already_derived(|upload| self.holds(upload))?;
            lock(&self.memory).uploads.get(&upload.number).cloned()
        })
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
            let memory = &mut *lock(&self.memory);
            memory.next_upload += 1;
            memory.uploads.insert(memory.next_upload, allocation);
            Ok(Upload { memory: Arc::downgrade(&self.memory), number: memory.next_upload })
        })?;
        let allocation = lock(&self.memory).uploads[&upload.number].clone();
        Ok(allocation)
    }

    pub(super) fn storage(self: &Arc<Self>, allocation: Allocation) -> Arc<Storage> {
        Storage::on_device(
            allocation.len,
            Resident { device: self.clone(), allocation: Arc::new(allocation) },
        )
    }
}
