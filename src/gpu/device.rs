//! An open device: its context, pipeline cache, stream and buffer pool.

use std::path::Path;
use std::sync::{Arc, Mutex};

use wgpu::BufferUsages;

use super::context::{Context, Quirks, lock};
use super::disk_cache::DiskCache;
use super::pipelines::PipelineCache;
use super::pool::{Allocation, BufferPool, FOR_SHADERS};
use super::receipts::Receipts;
use super::stream::Stream;
use crate::error::{KernelError, Result};

pub struct Device {
    pub context: Arc<Context>,
    pub(super) pool: Arc<Mutex<BufferPool>>,
    pub(super) stream: Stream,
    pub pipelines: PipelineCache,
}

impl Device {
    pub fn open(
        context: Arc<Context>,
        memory_limit: usize,
        shader_folder: Option<&Path>,
        quirks: Quirks,
    ) -> Result<Arc<Self>> {
        let disk =
            shader_folder.map(|folder| DiskCache::open(&context, folder)).transpose()?.flatten();
        let pipelines = PipelineCache::new(context.clone(), disk, quirks.refuses);
        let fails_silently =
            quirks.fails_silently || context.handle.adapter_info().backend == wgpu::Backend::Metal;
        let receipts = fails_silently.then(|| Receipts::new(&context, &pipelines)).transpose()?;
        let pool = Arc::new(Mutex::new(BufferPool::new(memory_limit)));
        let stream = Stream::new(context.clone(), pool.clone(), receipts);
        context.check()?;
        Ok(Arc::new(Self { context, pool, stream, pipelines }))
    }

    /// The size of the largest tensor that a shader can use.
    pub fn largest_binding(&self) -> usize {
        self.context.largest_binding
    }

    /// Submits the pending dispatches, and waits for them.
    pub fn synchronize(&self) -> Result<()> {
        self.context.wait(self.stream.submit(|_| ())?)
    }

    /// Loses the device, as a driver reset would.
    #[cfg(feature = "internals")]
    pub fn destroy(&self) {
        self.context.handle.destroy();
    }

    /// Leaves out the next pass of eager dispatches, and reports nothing.
    #[cfg(feature = "internals")]
    pub fn drop_a_pass(&self) {
        self.stream.drop_a_pass();
    }

    /// The bytes of all buffers, idle ones included.
    pub fn allocated_bytes(&self) -> usize {
        lock(&self.pool).bytes
    }

    /// The submissions so far, and the buffers made.
    #[cfg(feature = "internals")]
    pub fn counts(&self) -> [u64; 2] {
        let pool = lock(&self.pool);
        [pool.batch, pool.created]
    }

    pub fn release_idle(&self) -> Result<()> {
        lock(&self.pool).shrink(0);
        self.synchronize()
    }

    /// Room for a shader to write `len` bytes.
    pub(super) fn allocate(&self, len: usize) -> Result<Allocation> {
        self.obtain(len, FOR_SHADERS, false)
    }

    /// A buffer of at least `len` bytes, from the pool if it has one. With `settled`, it is one
    /// that no pending dispatch uses.
    pub(super) fn obtain(
        &self,
        len: usize,
        usage: BufferUsages,
        settled: bool,
    ) -> Result<Allocation> {
        if len > self.context.largest_binding {
            return Err(KernelError::OutOfDeviceMemory { bytes: len });
        }
        // Sizes come in eight steps to each doubling, so that near ones can share buffers.
        let step = (len.next_power_of_two() / 16).max(256);
        let size = len.max(1).next_multiple_of(step).min(self.context.largest_binding);
        let idle = lock(&self.pool).reuse(size, usage, settled);
        let create = || lock(&self.pool).create(&self.context, size, usage);
        let buffer = match idle {
            Some(buffer) => buffer,
            None => create().or_else(|_| {
                self.release_idle()?;
                create()
            })?,
        };
        Ok(Allocation::new(buffer, len, &self.pool))
    }
}
