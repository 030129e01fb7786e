//! The pool of device buffers.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};

use wgpu::BufferUsages;

use super::context::{Context, lock};
use crate::error::{KernelError, Result};

/// The most that idle buffers may hold together.
const POOL_BYTES: usize = 2 << 30;
/// The most idle buffers, which bounds the search for one.
const POOL_BUFFERS: usize = 1024;

pub(super) const FOR_SHADERS: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);
pub(super) const FOR_WRITING: BufferUsages = BufferUsages::MAP_WRITE.union(BufferUsages::COPY_SRC);
pub(super) const FOR_PARAMETERS: BufferUsages = BufferUsages::UNIFORM.union(BufferUsages::COPY_DST);
pub(super) const FOR_READING: BufferUsages = BufferUsages::MAP_READ.union(BufferUsages::COPY_DST);

/// One device's idle buffers, and the account of all its memory.
#[derive(Default)]
pub struct BufferPool {
    /// Oldest first, each with the batch that was being recorded when it fell idle.
    idle: VecDeque<(wgpu::Buffer, u64)>,
    idle_bytes: usize,
    /// The bytes of all buffers, in use or idle.
    pub bytes: usize,
    limit: usize,
    /// How many buffers have ever been made.
    pub created: u64,
    /// The number of the batch that is being recorded.
    pub(super) batch: u64,
    /// Copies of host tensors. They are kept here so that they go when the device does.
    pub uploads: HashMap<u64, Arc<Allocation>>,
    pub next_upload: u64,
}

impl BufferPool {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// The most recently idle buffer of this size and usage. With `settled`, one that no pending
    /// dispatch can use.
    pub fn reuse(
        &mut self,
        size: usize,
        usage: BufferUsages,
        settled: bool,
    ) -> Option<wgpu::Buffer> {
        let suits = |(buffer, batch): &(wgpu::Buffer, u64)| {
            buffer.size() == size as u64
                && buffer.usage() == usage
                && (!settled || *batch < self.batch)
        };
        let index = self.idle.iter().rposition(suits)?;
        self.take(index)
    }

    /// A new buffer, unless it would pass the memory limit.
    pub fn create(
        &mut self,
        context: &Context,
        bytes: usize,
        usage: BufferUsages,
    ) -> Result<wgpu::Buffer> {
        if bytes > self.limit - self.bytes {
            return Err(KernelError::OutOfDeviceMemory { bytes });
        }
        let descriptor = wgpu::BufferDescriptor {
            label: None,
            size: bytes as u64,
            usage,
            mapped_at_creation: false,
        };
        let buffer = context.guard(bytes, || context.handle.create_buffer(&descriptor))?;
        self.bytes += bytes;
        self.created += 1;
        Ok(buffer)
    }

    fn take(&mut self, index: usize) -> Option<wgpu::Buffer> {
        let (buffer, _) = self.idle.remove(index)?;
        self.idle_bytes -= buffer.size() as usize;
        Some(buffer)
    }

    /// Frees the oldest idle buffers until they hold no more than `bytes`.
    pub fn shrink(&mut self, bytes: usize) {
        while self.idle_bytes > bytes || self.idle.len() > POOL_BUFFERS {
            self.bytes -= self.take(0).map_or(0, |buffer| buffer.size() as usize);
        }
    }
}

/// A buffer that goes back to the pool when dropped.
pub struct Allocation {
    pub buffer: wgpu::Buffer,
    /// The bytes in use.
    pub len: usize,
    pool: Weak<Mutex<BufferPool>>,
}

impl Allocation {
    pub fn new(buffer: wgpu::Buffer, len: usize, pool: &Arc<Mutex<BufferPool>>) -> Self {
        Self { buffer, len, pool: Arc::downgrade(pool) }
    }

    /// Fills its bytes in use from the start of `source`.
    pub fn copy_from(&self, encoder: &mut wgpu::CommandEncoder, source: &Self) {
        let size = self.len.next_multiple_of(4) as u64;
        encoder.copy_buffer_to_buffer(&source.buffer, 0, &self.buffer, 0, size);
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let Some(pool) = self.pool.upgrade() else { return };
        let pool = &mut *lock(&pool);
        pool.idle.push_back((self.buffer.clone(), pool.batch));
        pool.idle_bytes += self.buffer.size() as usize;
        pool.shrink(POOL_BYTES);
    }
}
