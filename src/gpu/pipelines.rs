//! Compiling shaders, and keeping them.
#![allow(unsafe_code)]

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use super::adapter::GpuMode;
use super::context::{Context, lock};
use super::disk_cache::DiskCache;
use super::shader::{Declaration, Key};
use super::source;
use crate::error::{KernelError, Result};

/// The room for one dispatch's parameters: seven operands of 32 axes, and more.
pub const PARAMETER_BYTES: usize = 4096;

pub struct Pipeline {
    pub handle: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

/// Every shader that has been compiled for a device.
pub struct PipelineCache {
    context: Arc<Context>,
    /// With the error of each that the driver has refused.
    compiled: Mutex<HashMap<Key, Result<Arc<Pipeline>>>>,
    disk: Option<DiskCache>,
    has_unsaved: AtomicBool,
    /// See [`Quirks::refuses`](super::context::Quirks).
    refused: Option<&'static str>,
}

impl Drop for PipelineCache {
    fn drop(&mut self) {
        self.save();
    }
}

impl PipelineCache {
    pub(super) fn new(
        context: Arc<Context>,
        disk: Option<DiskCache>,
        refused: Option<&'static str>,
    ) -> Self {
        Self { context, compiled: Mutex::default(), disk, has_unsaved: false.into(), refused }
    }

    /// The pipeline for `key`, which is compiled on first use.
    pub(super) fn get(&self, key: &Key) -> Result<Arc<Pipeline>> {
        if let Some(known) = lock(&self.compiled).get(key) {
            return known.clone();
        }
        let mut source = source::write(key);
        if key.mode == GpuMode::Native
            && self.refused.is_some_and(|name| format!("{:?}", key.file).starts_with(name))
        {
            source += "this is not WGSL";
        }
        let cache = self.disk.as_ref().map(|disk| &disk.handle);
        let pipeline = self
            .context
            .guard(0, || compile(&self.context.handle, key, source, cache))
            .map(Arc::new);
        if matches!(pipeline, Ok(_) | Err(KernelError::Device { .. })) {
            lock(&self.compiled).insert(key.clone(), pipeline.clone());
            self.has_unsaved.store(true, Relaxed);
        }
        pipeline
    }

    /// The native shaders that the driver has refused, each with its reason.
    pub fn refusals(&self) -> Vec<String> {
        let compiled = lock(&self.compiled);
        let native = compiled.iter().filter(|(key, _)| key.mode == GpuMode::Native);
        let refusals = native.filter_map(|(key, outcome)| {
            Some(format!("{:?}: {}", key.file, outcome.as_ref().err()?))
        });
        let mut refusals: Vec<_> = refusals.collect();
        refusals.sort();
        refusals.dedup();
        refusals
    }

    #[cfg(feature = "internals")]
    pub fn count(&self) -> usize {
        lock(&self.compiled).len()
    }

    /// A cache that cannot be written costs only time, so that is no error.
    pub fn save(&self) {
        if let Some(disk) = self.disk.as_ref().filter(|_| self.has_unsaved.swap(false, Relaxed)) {
            let _ = self.context.guard(0, || disk.save());
        }
    }

    /// Compiles on every core. A failure shows when [`get`](Self::get) asks for that pipeline.
    pub(super) fn compile_ahead(&self, mut keys: HashSet<&Key>) {
        let known = lock(&self.compiled);
        keys.retain(|key| !known.contains_key(key));
        drop(known);
        if keys.is_empty() {
            return;
        }
        // Without a pool, `get` compiles each when it is asked for.
        if let Ok(pool) = ThreadPoolBuilder::new().build() {
            pool.install(|| keys.into_iter().par_bridge().for_each(|key| drop(self.get(key))));
        }
        self.save();
    }
}

fn compile(
    device: &wgpu::Device,
    key: &Key,
    source: String,
    cache: Option<&wgpu::PipelineCache>,
) -> Pipeline {
    let parameters =
        (wgpu::BufferBindingType::Uniform, true, wgpu::BufferSize::new(PARAMETER_BYTES as u64));
    let storage = |read_only| (wgpu::BufferBindingType::Storage { read_only }, false, None);
    let buffers = key.declarations.iter().filter_map(|declaration| match declaration {
        Declaration::Input(_, access) => access.map(|access| storage(!access.is_writable())),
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
    let source = wgpu::ShaderSource::Wgsl(source.into());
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
        cache,
    });
    Pipeline { handle, layout }
}
