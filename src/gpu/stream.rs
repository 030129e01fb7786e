//! Gathering dispatches into few submissions.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::device::{Device, failure, lock};
use super::pipelines::Pipeline;
use crate::error::Result;

/// Enough dispatches to pay for a submission, and few enough that the device starts early.
const BATCH: usize = 24;
/// The most submissions that the host may run ahead by.
const IN_FLIGHT: usize = 32;
/// The room for one dispatch's parameters: seven operands of 32 axes, and more.
pub const PARAMETER_BYTES: usize = 4096;

pub struct Stream {
    /// The parameters of a whole batch. Each batch overwrites the one before, in queue order.
    parameter_buffer: wgpu::Buffer,
    parameters: Vec<u8>,
    dispatches: Vec<Dispatch>,
    /// The bytes that uploads have queued since the last submission.
    staged: usize,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
}

pub(super) struct Dispatch {
    pipeline: Arc<Pipeline>,
    bindings: wgpu::BindGroup,
    parameter_offset: u32,
    groups: [u32; 2],
}

/// Encodes dispatches as one pass.
pub(super) fn encode(
    encoder: &mut wgpu::CommandEncoder,
    dispatches: &[Dispatch],
    timestamp_writes: Option<wgpu::ComputePassTimestampWrites>,
) {
    let descriptor = wgpu::ComputePassDescriptor { label: None, timestamp_writes };
    let mut pass = encoder.begin_compute_pass(&descriptor);
    for Dispatch { pipeline, bindings, parameter_offset, groups } in dispatches {
        pass.set_pipeline(&pipeline.handle);
        pass.set_bind_group(0, bindings, &[*parameter_offset]);
        pass.dispatch_workgroups(groups[0], groups[1], 1);
    }
}

impl Stream {
    pub fn new(device: &wgpu::Device) -> Self {
        let parameter_buffer = device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: (BATCH * PARAMETER_BYTES) as u64,
            usage: wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        let (parameters, dispatches, in_flight) = Default::default();
        Self { parameter_buffer, parameters, dispatches, staged: 0, in_flight }
    }
}

impl Device {
    /// Appends a dispatch's parameters to those of others, and returns where they start.
    pub(super) fn append_parameters(&self, all: &mut Vec<u8>, parameters: &[u32]) -> usize {
        let offset =
            all.len().next_multiple_of(self.limits.min_uniform_buffer_offset_alignment as usize);
        all.resize(offset, 0);
        all.extend_from_slice(bytemuck::cast_slice(parameters));
        offset
    }

    /// The parameters, which lie in a buffer at an offset, are binding 0. `buffers` follow them.
    pub(super) fn bind<'a>(
        &self,
        pipeline: Arc<Pipeline>,
        (buffer, offset): (&'a wgpu::Buffer, usize),
        buffers: impl Iterator<Item = &'a wgpu::Buffer>,
        groups: [u32; 2],
    ) -> Result<Dispatch> {
        let size = wgpu::BufferSize::new(PARAMETER_BYTES as u64);
        let uniform =
            wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset: 0, size });
        let resources = [uniform].into_iter().chain(buffers.map(wgpu::Buffer::as_entire_binding));
        let entries: Vec<_> = (0..)
            .zip(resources)
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        let descriptor =
            wgpu::BindGroupDescriptor { label: None, layout: &pipeline.layout, entries: &entries };
        let bindings = self.guard(0, || self.handle.create_bind_group(&descriptor))?;
        Ok(Dispatch { pipeline, bindings, parameter_offset: offset as u32, groups })
    }

    /// Adds a dispatch to the batch.
    pub(super) fn record(
        &self,
        pipeline: Arc<Pipeline>,
        parameters: &[u32],
        buffers: &[&wgpu::Buffer],
        groups: [u32; 2],
    ) -> Result<()> {
        let stream = &mut *lock(&self.stream);
        let before = stream.parameters.len();
        let offset = self.append_parameters(&mut stream.parameters, parameters);
        let dispatch = self.bind(
            pipeline,
            (&stream.parameter_buffer, offset),
            buffers.iter().copied(),
            groups,
        );
        stream.dispatches.push(dispatch.inspect_err(|_| stream.parameters.truncate(before))?);
        if stream.dispatches.len() == BATCH {
            self.flush(stream, |_| (), None)?;
        }
        Ok(())
    }

    /// Counts an upload, and submits once more than `most` bytes are waiting.
    pub(super) fn note_staged(&self, bytes: usize, most: usize) -> Result<()> {
        let stream = &mut *lock(&self.stream);
        stream.staged += bytes;
        if stream.staged >= most {
            let submission = self.flush(stream, |_| (), None)?;
            self.wait(submission)?;
        }
        Ok(())
    }

    /// What `commands` encodes, ready to be submitted.
    pub(super) fn encoded(
        &self,
        commands: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<wgpu::CommandBuffer> {
        self.guard(0, || {
            let mut encoder = self.handle.create_command_encoder(&Default::default());
            commands(&mut encoder);
            encoder.finish()
        })
    }

    /// Submits what is recorded, followed by what `then` encodes.
    pub(super) fn submit(
        &self,
        then: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<wgpu::SubmissionIndex> {
        self.submit_before(then, None)
    }

    /// The same, with commands that are already encoded at the end.
    pub(super) fn submit_before(
        &self,
        then: impl FnOnce(&mut wgpu::CommandEncoder),
        last: Option<wgpu::CommandBuffer>,
    ) -> Result<wgpu::SubmissionIndex> {
        self.flush(&mut lock(&self.stream), then, last)
    }

    fn flush(
        &self,
        stream: &mut Stream,
        then: impl FnOnce(&mut wgpu::CommandEncoder),
        last: Option<wgpu::CommandBuffer>,
    ) -> Result<wgpu::SubmissionIndex> {
        let submission = self.guard(0, || {
            let mut encoder = self.handle.create_command_encoder(&Default::default());
            if !stream.dispatches.is_empty() {
                self.queue.write_buffer(&stream.parameter_buffer, 0, &stream.parameters);
                encode(&mut encoder, &stream.dispatches, None);
            }
            then(&mut encoder);
            self.queue.submit([encoder.finish()].into_iter().chain(last))
        });
        stream.dispatches.clear();
        stream.parameters.clear();
        stream.staged = 0;
        lock(&self.memory).batch += 1;
        let submission = submission.map_err(|cause| self.abandon(cause))?;
        let submission =
            submission.ok_or_else(|| self.abandon("the queue refused a submission"))?;

        stream.in_flight.push_back(submission.clone());
        if stream.in_flight.len() > IN_FLIGHT {
            stream.in_flight.pop_front().map_or(Ok(()), |oldest| self.wait(oldest))?;
        }
        Ok(submission)
    }

    pub(super) fn wait(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        let start = Instant::now();
        loop {
            let timeout = (start.elapsed() < self.polling_time).then_some(Duration::ZERO);
            let wait = wgpu::PollType::Wait { submission_index: Some(submission.clone()), timeout };
            match self.guard(0, || self.handle.poll(wait))? {
                Err(wgpu::PollError::Timeout) if timeout.is_some() => std::thread::yield_now(),
                outcome => return outcome.map(drop).map_err(failure),
            }
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        self.wait(self.submit(|_| ())?)
    }
}
