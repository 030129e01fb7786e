//! Finding graphics adapters.

use std::fmt;
use std::sync::{Arc, LazyLock};

/// How a [`GpuBackend`](crate::GpuBackend) does its arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GpuMode {
    /// On the adapter's floating-point units, at full speed. They may treat a subnormal input or
    /// intermediate (a magnitude under 1.2e-38) as zero, and the bits may then differ from the CPU's.
    Native,
    /// In integers: the CPU's bits on any adapter, subnormals included, and far slower.
    Emulated,
}

impl fmt::Display for GpuMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Native => "native",
            Self::Emulated => "emulated",
        })
    }
}

/// A GPU, or a program that stands in for one. It prints as its name, interface and driver.
#[derive(Clone)]
pub struct GpuAdapter {
    pub(super) handle: wgpu::Adapter,
    info: Arc<wgpu::AdapterInfo>,
}

impl From<wgpu::Adapter> for GpuAdapter {
    fn from(handle: wgpu::Adapter) -> Self {
        Self { info: handle.get_info().into(), handle }
    }
}

impl GpuAdapter {
    /// The name that its driver gives it.
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// Whether it runs on the CPU, as lavapipe and WARP do.
    pub fn is_software(&self) -> bool {
        self.info.device_type == wgpu::DeviceType::Cpu
    }
}

impl fmt::Display for GpuAdapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wgpu::AdapterInfo { name, backend, driver, driver_info, .. } = &*self.info;
        write!(f, "{name} ({backend:?}, {driver} {driver_info})")
    }
}

impl fmt::Debug for GpuAdapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GpuAdapter").field(&self.to_string()).finish()
    }
}

/// Discrete cards first, and software last.
pub fn adapters() -> &'static [GpuAdapter] {
    // Loading the drivers is slow, and some do not survive being unloaded.
    static ADAPTERS: LazyLock<Vec<GpuAdapter>> = LazyLock::new(|| {
        if wgpu::Instance::enabled_backend_features().is_empty() {
            return Vec::new();
        }
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            backends: wgpu::Backends::PRIMARY,
            flags: wgpu::InstanceFlags::empty(),
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        let handles = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
        let mut all: Vec<_> = handles.into_iter().map(GpuAdapter::from).collect();
        all.sort_by_key(|adapter| match adapter.info.device_type {
            wgpu::DeviceType::DiscreteGpu => 0,
            wgpu::DeviceType::IntegratedGpu => 1,
            wgpu::DeviceType::Cpu => 3,
            _ => 2,
        });
        all
    });
    &ADAPTERS
}
