//! Copying bytes between the host and device buffers.

use std::sync::mpsc;

use rayon::prelude::*;
use wgpu::{BufferUsages, WriteOnly};

use super::context::failure;
use super::device::Device;
use super::pool::{Allocation, FOR_READING, FOR_SHADERS};
use crate::error::Result;
use crate::tensor::Buffer;

/// Transfers go in pieces of this size, so that they need little memory of their own.
const TRANSFER_BYTES: usize = 32 << 20;

/// A longer copy is shared among threads. One core alone fills neither the bus nor the memory's bandwidth.
const THREAD_BYTES: usize = 512 << 10;

pub(super) fn copy_bytes(target: &mut [u8], source: &[u8]) {
    if source.len() < 2 * THREAD_BYTES {
        return target.copy_from_slice(source);
    }
    let pieces = target.par_chunks_mut(THREAD_BYTES).zip(source.par_chunks(THREAD_BYTES));
    pieces.for_each(|(target, source)| target.copy_from_slice(source));
}

/// [`copy_bytes`] to mapped memory.
pub(super) fn write_bytes(mut target: WriteOnly<[u8]>, source: &[u8]) {
    if source.len() < 2 * THREAD_BYTES {
        return target.copy_from_slice(source);
    }
    let half = (source.len() / 2).next_multiple_of(4096);
    let (first, second) = target.split_at(half);
    rayon::join(|| write_bytes(first, &source[..half]), || write_bytes(second, &source[half..]));
}

impl Device {
    pub(super) fn write(&self, bytes: &[u8]) -> Result<Allocation> {
        self.write_for(bytes, FOR_SHADERS)
    }

    pub(super) fn write_for(&self, bytes: &[u8], usage: BufferUsages) -> Result<Allocation> {
        // A queue write runs before dispatches that are still pending, so none of them may use this
        // buffer.
        let allocation = self.obtain(bytes.len(), usage, true)?;
        let (words, rest) = bytes.split_at(bytes.len() & !3);
        let mut last = [0; 4];
        last[..rest.len()].copy_from_slice(rest);
        let mut offset = 0;
        for piece in words.chunks(TRANSFER_BYTES).chain((!rest.is_empty()).then_some(&last[..])) {
            self.context.guard(piece.len(), || {
                self.context.queue.write_buffer(&allocation.buffer, offset, piece)
            })?;
            self.stream.note_staged(piece.len(), TRANSFER_BYTES)?;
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
            let submission = self.stream.submit(|encoder| {
                encoder.copy_buffer_to_buffer(&allocation.buffer, offset, &staging.buffer, 0, size);
            })?;
            self.mapped(&staging, wgpu::MapMode::Read, Some(submission), |buffer| {
                buffer
                    .get_mapped_range(..size)
                    .map(|view| copy_bytes(piece, &view[..size as usize][..piece.len()]))
            })?;
        }
        Ok(host)
    }

    /// Maps `staging` for `access`. `last` is the submission that uses it, unless that has
    /// finished.
    pub(super) fn mapped<E: std::fmt::Display>(
        &self,
        staging: &Allocation,
        mode: wgpu::MapMode,
        last: Option<wgpu::SubmissionIndex>,
        access: impl FnOnce(&wgpu::Buffer) -> Result<(), E>,
    ) -> Result<()> {
        let (sender, mapped) = mpsc::channel();
        let buffer = &staging.buffer;
        self.context
            .guard(0, || buffer.map_async(mode, .., move |outcome| drop(sender.send(outcome))))?;
        match last {
            Some(submission) => self.context.wait(submission)?,
            None => self
                .context
                .guard(0, || self.context.handle.poll(wgpu::PollType::Poll))?
                .map(drop)
                .map_err(failure)?,
        }
        mapped.recv().map_err(failure)?.map_err(failure)?;
        let accessed = self.context.guard(0, || {
            let accessed = access(buffer);
            buffer.unmap();
            accessed
        });
        accessed?.map_err(failure)
    }
}
