//! Compiling shaders, and keeping them.
#![allow(unsafe_code)]

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::thread;

use super::device::{Device, lock};
use super::launch::{Access, Declaration, Key};
use super::source;
use super::stream::PARAMETER_BYTES;
use crate::error::Result;

pub struct Pipeline {
    pub handle: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

impl Device {
    pub(super) fn pipeline(&self, key: &Key) -> Result<Arc<Pipeline>> {
        if let Some(known) = lock(&self.pipelines).get(key) {
            return Ok(known.clone());
        }
        let pipeline = Arc::new(self.guard(0, || compile(&self.handle, key))?);
        lock(&self.pipelines).insert(key.clone(), pipeline.clone());
        Ok(pipeline)
    }

    /// Compiles on every core. A failure shows when that [`pipeline`](Self::pipeline) is asked for.
    pub(super) fn compile_ahead(&self, mut keys: HashSet<&Key>) {
        let known = lock(&self.pipelines);
        keys.retain(|key| !known.contains_key(key));
        drop(known);
        let threads = thread::available_parallelism().map_or(1, usize::from).min(keys.len());
        let keys = Mutex::new(keys.into_iter());
        let next = || lock(&keys).next();
        let work = || std::iter::from_fn(next).for_each(|key| drop(self.pipeline(key)));
        thread::scope(|scope| {
            // With no more threads to be had, this one does it all.
            (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
            work();
        });
    }
}

fn compile(device: &wgpu::Device, key: &Key) -> Pipeline {
    let parameters =
        (wgpu::BufferBindingType::Uniform, true, wgpu::BufferSize::new(PARAMETER_BYTES as u64));
    let storage = |read_only| (wgpu::BufferBindingType::Storage { read_only }, false, None);
    let buffers = key.declarations.iter().filter_map(|declaration| match declaration {
        Declaration::Input(_, access) => access.map(|access| storage(access != Access::Atomic)),
        Declaration::Output(_) => Some(storage(false)),
        _ => None,
    });
    let entry =
        |(binding, (ty, has_dynamic_offset, min_binding_size))| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset, min_binding_size },
            count: None,
        };
    let entries: Vec<_> = (0..).zip([parameters].into_iter().chain(buffers)).map(entry).collect();
    let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &entries,
    });

    let label = format!("{:?}", key.file);
    let source = wgpu::ShaderSource::Wgsl(source::write(key).into());
    let descriptor = wgpu::ShaderModuleDescriptor { label: Some(&label), source };
    // SAFETY: the shaders are this crate's own. Their loops are bounded, no divisor is zero, and a
    // plan's addresses lie within its buffers.
    let module = unsafe {
        device.create_shader_module_trusted(descriptor, wgpu::ShaderRuntimeChecks::unchecked())
    };
    let handle = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some(&label),
        layout: Some(&device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&layout)],
            immediate_size: 0,
        })),
        module: &module,
        entry_point: Some("main"),
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &[],
            zero_initialize_workgroup_memory: false,
        },
        cache: None,
    });
    Pipeline { handle, layout }
}
