//! The stream of eager work: it batches dispatches into few submissions.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::context::{Context, lock};
use super::dispatch::{Dispatch, append_parameters, encode};
use super::pipelines::{PARAMETER_BYTES, Pipeline};
use super::pool::BufferPool;
use crate::error::Result;

/// Enough dispatches to pay for a submission, and few enough that the device starts early.
const BATCH: usize = 24;
/// The most submissions that the host may run ahead by.
const IN_FLIGHT: usize = 32;

pub struct Stream {
    context: Arc<Context>,
    /// The pool counts submissions, to know which idle buffers no pending dispatch uses.
    pool: Arc<Mutex<BufferPool>>,
    /// The parameters of a whole batch. Each batch overwrites the one before, in queue order.
    parameter_buffer: wgpu::Buffer,
    pending: Mutex<Pending>,
}

/// The batch that has not been submitted yet, and the submissions that may not have finished.
#[derive(Default)]
struct Pending {
    parameters: Vec<u8>,
    dispatches: Vec<Dispatch>,
    /// The bytes that uploads have queued since the last submission.
    staged: usize,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
}

impl Stream {
    pub fn new(context: Arc<Context>, pool: Arc<Mutex<BufferPool>>) -> Self {
        let parameter_buffer = context.handle.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: (BATCH * PARAMETER_BYTES) as u64,
            usage: wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        Self { context, pool, parameter_buffer, pending: Mutex::default() }
    }

    /// Adds a dispatch to the batch, and submits the batch if that fills it.
    pub(super) fn push(
        &self,
        pipeline: Arc<Pipeline>,
        parameters: &[u32],
        buffers: &[&wgpu::Buffer],
        groups: [u32; 2],
    ) -> Result<()> {
        let pending = &mut *lock(&self.pending);
        let before = pending.parameters.len();
        let offset = append_parameters(&self.context, &mut pending.parameters, parameters);
        let dispatch = Dispatch::new(
            &self.context,
            pipeline,
            (&self.parameter_buffer, offset),
            buffers.iter().copied(),
            groups,
        );
        pending.dispatches.push(dispatch.inspect_err(|_| pending.parameters.truncate(before))?);
        if pending.dispatches.len() == BATCH {
            self.flush(pending, |_| (), None)?;
        }
        Ok(())
    }

    /// Counts an upload, and submits once more than `most` bytes are waiting.
    pub(super) fn note_staged(&self, bytes: usize, most: usize) -> Result<()> {
        let pending = &mut *lock(&self.pending);
        pending.staged += bytes;
        if pending.staged >= most {
            let submission = self.flush(pending, |_| (), None)?;
            self.context.wait(submission)?;
        }
        Ok(())
    }

    /// Submits the pending dispatches, followed by what `then` encodes.
    pub(super) fn submit(
        &self,
        then: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<wgpu::SubmissionIndex> {
        self.submit_before(then, None)
    }

    /// As [`submit`](Self::submit), with the command buffer `last` at the end.
    pub(super) fn submit_before(
        &self,
        then: impl FnOnce(&mut wgpu::CommandEncoder),
        last: Option<wgpu::CommandBuffer>,
    ) -> Result<wgpu::SubmissionIndex> {
        self.flush(&mut lock(&self.pending), then, last)
    }

    fn flush(
        &self,
        pending: &mut Pending,
        then: impl FnOnce(&mut wgpu::CommandEncoder),
        last: Option<wgpu::CommandBuffer>,
    ) -> Result<wgpu::SubmissionIndex> {
        let submission = self.context.guard(0, || {
            let mut encoder = self.context.handle.create_command_encoder(&Default::default());
            if !pending.dispatches.is_empty() {
                self.context.queue.write_buffer(&self.parameter_buffer, 0, &pending.parameters);
                encode(&mut encoder, &pending.dispatches, None);
            }
            then(&mut encoder);
            self.context.queue.submit([encoder.finish()].into_iter().chain(last))
        });
        pending.dispatches.clear();
        pending.parameters.clear();
        pending.staged = 0;
        lock(&self.pool).batch += 1;
        let submission = submission.map_err(|cause| self.context.abandon(cause))?;
        let submission =
            submission.ok_or_else(|| self.context.abandon("the queue refused a submission"))?;

        pending.in_flight.push_back(submission.clone());
        if pending.in_flight.len() > IN_FLIGHT {
            pending.in_flight.pop_front().map_or(Ok(()), |oldest| self.context.wait(oldest))?;
        }
        Ok(submission)
    }
}
