//! A dispatch: a compute pipeline, its bound buffers, and a grid of workgroups.

use std::sync::Arc;

use super::context::Context;
use super::pipelines::{PARAMETER_BYTES, Pipeline};
use crate::error::Result;

/// A dispatch's workgroups, across and down, and about how many multiply-adds of a native GEMM they are worth.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub groups: [u32; 2],
    pub work: u64,
}

impl Default for Grid {
    fn default() -> Self {
        Self { groups: [1, 1], work: 0 }
    }
}

pub(super) struct Dispatch {
    pipeline: Arc<Pipeline>,
    bindings: wgpu::BindGroup,
    parameter_offset: u32,
    pub grid: Grid,
}

impl Dispatch {
    /// The parameters, which lie in a buffer at an offset, are binding 0. `buffers` follow them.
    pub(super) fn new<'a>(
        context: &Context,
        pipeline: Arc<Pipeline>,
        (buffer, offset): (&'a wgpu::Buffer, usize),
        buffers: impl Iterator<Item = &'a wgpu::Buffer>,
        grid: Grid,
    ) -> Result<Self> {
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
        let bindings = context.guard(0, || context.handle.create_bind_group(&descriptor))?;
        Ok(Self { pipeline, bindings, parameter_offset: offset as u32, grid })
    }
}

/// Appends a dispatch's parameters to those of others, and returns where they start.
pub(super) fn append_parameters(context: &Context, all: &mut Vec<u8>, parameters: &[u32]) -> usize {
    let offset =
        all.len().next_multiple_of(context.limits.min_uniform_buffer_offset_alignment as usize);
    all.resize(offset, 0);
    all.extend_from_slice(bytemuck::cast_slice(parameters));
    offset
}

/// Cuts `dispatches` into runs that have at most `most_work` each, or are one dispatch.
pub(super) fn submissions(
    mut dispatches: &[Dispatch],
    most_work: u64,
) -> impl Iterator<Item = &[Dispatch]> {
    std::iter::from_fn(move || {
        let mut work = 0;
        let fitting = dispatches.iter().take_while(|dispatch| {
            work += dispatch.grid.work;
            work <= most_work
        });
        dispatches.split_off(..fitting.count().max(1))
    })
}

/// Encodes dispatches as one pass.
pub(super) fn encode<'a>(
    encoder: &mut wgpu::CommandEncoder,
    dispatches: impl IntoIterator<Item = &'a Dispatch>,
    timestamp_writes: Option<wgpu::ComputePassTimestampWrites>,
) {
    let descriptor = wgpu::ComputePassDescriptor { label: None, timestamp_writes };
    let mut pass = encoder.begin_compute_pass(&descriptor);
    for Dispatch { pipeline, bindings, parameter_offset, grid } in dispatches {
        pass.set_pipeline(&pipeline.handle);
        pass.set_bind_group(0, bindings, &[*parameter_offset]);
        pass.dispatch_workgroups(grid.groups[0], grid.groups[1], 1);
    }
}
