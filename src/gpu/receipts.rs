//! Noticing a submission that failed without a word.
//!
//! wgpu's Metal backend takes a command buffer that ended in an error for one that has completed, so its results
//! would be read as if they were there. So each pass ends by adding one to a counter, and each submission by
//! reading that back.

use std::sync::Arc;

use wgpu::BufferUsages;

use super::adapter::GpuMode;
use super::context::Context;
use super::dispatch::Dispatch;
use super::pipelines::{PARAMETER_BYTES, PipelineCache};
use super::shader::{Access, BARRIER_PARAMETERS, Declaration, File, GRID_PARAMETERS, Key};
use crate::error::Result;
use crate::tensor::Width;

pub struct Receipts {
    counter: wgpu::Buffer,
    /// The last dispatch of each pass.
    pub dispatch: Dispatch,
}

fn buffer(context: &Context, size: usize, usage: BufferUsages) -> wgpu::Buffer {
    let descriptor =
        wgpu::BufferDescriptor { label: None, size: size as u64, usage, mapped_at_creation: false };
    context.handle.create_buffer(&descriptor)
}

impl Receipts {
    pub fn new(context: &Context, pipelines: &PipelineCache) -> Result<Self> {
        let parameters = GRID_PARAMETERS.into_iter().chain(BARRIER_PARAMETERS);
        let parameters = parameters.map(|name| Declaration::Parameter(name.into()));
        let declarations = parameters.chain([Declaration::Output(Access::Words)]).collect();
        let key = Key {
            mode: GpuMode::Emulated,
            lane: Width::Bits32,
            file: File::Receipt,
            declarations,
            fixed: None,
        };
        let [counter, parameters] = context.guard(PARAMETER_BYTES, || {
            [
                buffer(context, 4, BufferUsages::STORAGE | BufferUsages::COPY_SRC),
                buffer(context, PARAMETER_BYTES, BufferUsages::UNIFORM),
            ]
        })?;
        let dispatch = Dispatch::new(
            context,
            pipelines.get(&key)?,
            (&parameters, 0),
            [&counter].into_iter(),
            Default::default(),
        )?;
        Ok(Self { counter, dispatch })
    }

    /// Commands that mark the device as lost unless `passes` have ended before them.
    pub fn expecting(&self, context: &Arc<Context>, passes: u32) -> wgpu::CommandBuffer {
        let staging = buffer(context, 4, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let mut encoder = context.handle.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(&self.counter, 0, &staging, 0, 4);
        let (context, read) = (Arc::downgrade(context), staging.clone());
        encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, .., move |_| {
            let agrees = read.get_mapped_range(..).is_ok_and(|view| *view == passes.to_le_bytes());
            if let Some(context) = context.upgrade().filter(|_| !agrees) {
                context.abandon("a submission did not run to its end");
            }
        });
        encoder.finish()
    }
}
