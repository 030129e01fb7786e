//! The stream of eager work: it batches dispatches into few submissions.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::context::{Context, lock};
use super::dispatch::{Dispatch, Grid, append_parameters, encode, submissions};
use super::pipelines::{PARAMETER_BYTES, Pipeline};
use super::pool::BufferPool;
use super::receipts::Receipts;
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
    receipts: Option<Receipts>,
    pending: Mutex<Pending>,
}

/// Encoded commands, and whether they hold a pass of dispatches.
pub struct Commands {
    buffer: wgpu::CommandBuffer,
    has_pass: bool,
}

impl From<wgpu::CommandBuffer> for Commands {
    fn from(buffer: wgpu::CommandBuffer) -> Self {
        Self { buffer, has_pass: false }
    }
}

/// The batch that has not been submitted yet, and the submissions that may not have finished.
#[derive(Default)]
struct Pending {
    parameters: Vec<u8>,
    dispatches: Vec<Dispatch>,
    /// The bytes that uploads have queued since the last submission.
    staged: usize,
    /// The work of the dispatches.
    work: u64,
    /// How many passes have been submitted.
    passes: u32,
    /// Whether to leave out the next pass, as a submission that fails would.
    drops_a_pass: bool,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
}

impl Stream {
    pub fn new(
        context: Arc<Context>,
        pool: Arc<Mutex<BufferPool>>,
        receipts: Option<Receipts>,
    ) -> Self {
        let parameter_buffer = context.handle.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: (BATCH * PARAMETER_BYTES) as u64,
            usage: wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        Self { context, pool, parameter_buffer, receipts, pending: Mutex::default() }
    }

    #[cfg(feature = "internals")]
    pub fn drop_a_pass(&self) {
        lock(&self.pending).drops_a_pass = true;
    }

    fn encode_pass(&self, encoder: &mut wgpu::CommandEncoder, dispatches: &[Dispatch]) {
        let receipt = self.receipts.as_ref().map(|receipts| &receipts.dispatch);
        encode(encoder, dispatches.iter().chain(receipt), None);
    }

    /// `dispatches` in passes, each short enough for a submission.
    pub(super) fn encoded(&self, dispatches: &[Dispatch]) -> Result<Vec<Commands>> {
        let encoded = |pass| {
            let buffer = self.context.encoded(|encoder| self.encode_pass(encoder, pass))?;
            Ok(Commands { buffer, has_pass: true })
        };
        submissions(dispatches, self.context.most_work).map(encoded).collect()
    }

    /// Adds a dispatch to the batch, and submits the batch if that fills it.
    pub(super) fn push(
        &self,
        pipeline: Arc<Pipeline>,
        parameters: &[u32],
        buffers: &[&wgpu::Buffer],
        grid: Grid,
    ) -> Result<()> {
        let pending = &mut *lock(&self.pending);
        if pending.work > 0 && pending.work + grid.work > self.context.most_work {
            self.flush(pending, |_| (), Vec::new())?;
        }
        pending.work += grid.work;
        let before = pending.parameters.len();
        let offset = append_parameters(&self.context, &mut pending.parameters, parameters);
        let dispatch = Dispatch::new(
            &self.context,
            pipeline,
            (&self.parameter_buffer, offset),
            buffers.iter().copied(),
            grid,
        );
        pending.dispatches.push(dispatch.inspect_err(|_| pending.parameters.truncate(before))?);
        if pending.dispatches.len() == BATCH {
            self.flush(pending, |_| (), Vec::new())?;
        }
        Ok(())
    }

    /// Counts an upload, and submits once more than `most` bytes are waiting.
    pub(super) fn note_staged(&self, bytes: usize, most: usize) -> Result<()> {
        let pending = &mut *lock(&self.pending);
        pending.staged += bytes;
        if pending.staged >= most {
            let submission = self.flush(pending, |_| (), Vec::new())?;
            self.context.wait(submission)?;
        }
        Ok(())
    }

    /// Submits the pending dispatches, followed by what `then` encodes.
    pub(super) fn submit(
        &self,
        then: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<wgpu::SubmissionIndex> {
        self.submit_before(then, Vec::new())
    }

    /// As [`submit`](Self::submit), followed by `later`. Each pass of those but the first starts a
    /// submission, and the last one is returned.
    pub(super) fn submit_before(
        &self,
        then: impl FnOnce(&mut wgpu::CommandEncoder),
        mut later: Vec<Commands>,
    ) -> Result<wgpu::SubmissionIndex> {
        let pending = &mut *lock(&self.pending);
        let take_a_pass = |later: &mut Vec<Commands>| {
            let passes = later.iter().enumerate().filter(|(_, commands)| commands.has_pass);
            let rest =
                later.split_off(passes.map(|(index, _)| index).nth(1).unwrap_or(later.len()));
            std::mem::replace(later, rest)
        };
        if pending.work > 0 && later.iter().any(|commands| commands.has_pass) {
            self.flush(pending, |_| (), Vec::new())?;
        }
        let mut submission = self.flush(pending, then, take_a_pass(&mut later))?;
        while !later.is_empty() {
            submission = self.flush(pending, |_| (), take_a_pass(&mut later))?;
        }
        Ok(submission)
    }

    fn flush(
        &self,
        pending: &mut Pending,
        then: impl FnOnce(&mut wgpu::CommandEncoder),
        later: Vec<Commands>,
    ) -> Result<wgpu::SubmissionIndex> {
        let submission = self.context.guard(0, || {
            let mut encoder = self.context.handle.create_command_encoder(&Default::default());
            if !pending.dispatches.is_empty() {
                self.context.queue.write_buffer(&self.parameter_buffer, 0, &pending.parameters);
                pending.passes = pending.passes.wrapping_add(1);
                if !std::mem::take(&mut pending.drops_a_pass) {
                    self.encode_pass(&mut encoder, &pending.dispatches);
                }
            }
            then(&mut encoder);
            let passes = later.iter().filter(|commands| commands.has_pass).count();
            pending.passes = pending.passes.wrapping_add(passes as u32);
            let receipt = self
                .receipts
                .as_ref()
                .map(|receipts| receipts.expecting(&self.context, pending.passes));
            let later = later.into_iter().map(|commands| commands.buffer);
            self.context.queue.submit([encoder.finish()].into_iter().chain(later).chain(receipt))
        });
        pending.dispatches.clear();
        pending.parameters.clear();
        pending.staged = 0;
        pending.work = 0;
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
