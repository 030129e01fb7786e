//! The GPU backend.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::self_check::Faults;
use super::{Backend, BackwardOps, Executor, self_check};
use crate::cpu::Cpu;
use crate::error::{KernelError, Result};
use crate::gpu::{self, Context, Device, Gpu, GpuAdapter, GpuMode, Quirks};
use crate::plan::IntegerUnit;
use crate::tensor::{Element, TypedTensor, count_of};

/// How to open a [`GpuBackend`].
///
/// ```no_run
/// use samebits::{GpuBackend, GpuMode, GpuOptions};
///
/// let adapter = GpuBackend::adapters().into_iter().find(|adapter| adapter.name().contains("NVIDIA"));
/// let options = GpuOptions::new().adapter(adapter.unwrap()).mode(GpuMode::Native);
/// let gpu = GpuBackend::with_options(&options)?;
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GpuOptions {
    /// By default, the first of [`GpuBackend::adapters`].
    pub adapter: Option<GpuAdapter>,
    /// By default, native if the adapter passes the self-check, and otherwise emulated.
    pub mode: Option<GpuMode>,
    /// The most bytes of buffers to hold. By default, all that the driver will give.
    pub memory_limit: Option<usize>,
    /// A device of `adapter` that the caller has opened. By default the backend opens its own.
    pub device: Option<wgpu::Device>,
    /// A folder in which compiled shaders are kept for later processes. By default only the driver keeps them.
    pub shader_cache: Option<PathBuf>,
    /// The best unit to use for 8-bit codes. By default, the best that passes the self-check.
    pub integer_limit: Option<IntegerUnit>,
    pub(crate) quirks: Quirks,
}

impl GpuOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// On this adapter.
    #[must_use]
    pub fn adapter(self, adapter: GpuAdapter) -> Self {
        Self { adapter: Some(adapter), ..self }
    }

    /// In this mode or not at all. Native mode must still pass the self-check.
    #[must_use]
    pub fn mode(self, mode: GpuMode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// With this limit on its buffers.
    #[must_use]
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// On the caller's own device and its queue, so that the two can share buffers.
    /// [`GpuBackend::device_descriptor`] asks for all that the backend can use.
    #[must_use]
    pub fn device(self, adapter: &wgpu::Adapter, device: &wgpu::Device) -> Self {
        Self { adapter: Some(adapter.clone().into()), device: Some(device.clone()), ..self }
    }

    /// With compiled shaders kept in `folder`. Only Vulkan allows that; elsewhere it does nothing.
    #[must_use]
    pub fn shader_cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { shader_cache: Some(folder.into()), ..self }
    }

    /// With no better unit than `limit` for 8-bit codes, and at least packed dot products. That changes only the
    /// speed.
    #[must_use]
    pub fn integer_limit(self, limit: IntegerUnit) -> Self {
        Self { integer_limit: Some(limit), ..self }
    }
}

/// Runs on a GPU, with the CPU's bits. Clones share the device, and any thread may use it.
///
/// An operation is queued and returns at once. Its result stays on the device until it is read.
/// Other tensors are uploaded when first used, and again only after they are changed.
///
/// ```
/// use samebits::{Backend, CpuBackend, GpuBackend, Tensor};
///
/// let x = Tensor::filled([64, 64], 0.1)?;
/// if let Ok(gpu) = GpuBackend::new() {
///     println!("{} in {} mode: {}", gpu.adapter(), gpu.mode(), gpu.mode_reason());
///     assert_eq!(gpu.matmul_2d(&x, &x)?.digest(), CpuBackend.matmul_2d(&x, &x)?.digest());
/// }
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Clone)]
pub struct GpuBackend {
    gpu: Arc<Gpu>,
    adapter: GpuAdapter,
    reason: Arc<str>,
    /// What the self-check has turned off within native mode, and why.
    declined: Vec<String>,
}

impl GpuBackend {
    /// Opens the first of [`adapters`](Self::adapters), in the fastest mode that gives the CPU's bits.
    pub fn new() -> Result<Self> {
        Self::with_options(&GpuOptions::new())
    }

    /// Every adapter: discrete cards first, and software last.
    pub fn adapters() -> Vec<GpuAdapter> {
        gpu::adapters().to_vec()
    }

    /// Opens a chosen adapter, or demands a mode.
    pub fn with_options(options: &GpuOptions) -> Result<Self> {
        let native = Self::unchecked(options, GpuMode::Native)?;
        let faults = match options.mode {
            Some(GpuMode::Emulated) => {
                Faults { native: Some("it was asked for".into()), ..Faults::default() }
            }
            _ => self_check::native_faults(&native.gpu)?,
        };
        let backend = match faults.native {
            None => native.without(faults),
            Some(reason) if options.mode == Some(GpuMode::Native) => {
                return Err(KernelError::NativeModeRefused {
                    adapter: native.adapter.to_string(),
                    reason,
                });
            }
            Some(reason) => {
                let gpu = native.gpu.emulated();
                if let Some(fault) = self_check::emulated_fault(&gpu)? {
                    let reason = format!(
                        "{} cannot be used: even in emulated mode, {fault}",
                        native.adapter
                    );
                    return Err(KernelError::Device { reason });
                }
                Self { gpu: gpu.into(), reason: reason.into(), ..native }
            }
        };
        backend.gpu.device.pipelines.save();
        Ok(backend)
    }

    pub(crate) fn unchecked(options: &GpuOptions, mode: GpuMode) -> Result<Self> {
        let adapter = options
            .adapter
            .as_ref()
            .or_else(|| gpu::adapters().first())
            .ok_or(KernelError::NoAdapter)?;
        let context = Context::open(adapter, options.device.as_ref(), options.quirks)?;
        let memory_limit = options.memory_limit.unwrap_or(usize::MAX);
        let device =
            Device::open(context, memory_limit, options.shader_cache.as_deref(), options.quirks)?;
        let mut gpu = Gpu::new(device, mode, Box::new(Cpu::sequential().clone()));
        if options.integer_limit.is_some_and(|limit| limit < IntegerUnit::Matrix) {
            gpu.integer_unit = IntegerUnit::DotProduct;
        }
        Ok(Self {
            gpu: gpu.into(),
            adapter: adapter.clone(),
            reason: "it was not checked".into(),
            declined: Vec::new(),
        })
    }

    /// Gives up the adapter's own `f64`, or its matrix units, if they have a fault.
    fn without(self, faults: Faults) -> Self {
        let mut gpu = Gpu::clone(&self.gpu);
        let mut declined = Vec::new();
        if let Some(fault) = faults.f64 {
            gpu.f64_mode = GpuMode::Emulated;
            declined.push(format!("`f64` is emulated, because {fault}"));
        }
        if let Some(fault) = faults.matrix {
            gpu.integer_unit = IntegerUnit::DotProduct;
            declined.push(format!("the matrix units are not used, because {fault}"));
        }
        Self {
            gpu: gpu.into(),
            reason: "the self-check gave the CPU's bits".into(),
            declined,
            ..self
        }
    }

    /// What to ask of an adapter for [`GpuOptions::device`]. Other features and limits may be added. A device
    /// with fewer works too, but more slowly.
    pub fn device_descriptor(adapter: &wgpu::Adapter) -> wgpu::DeviceDescriptor<'static> {
        Context::descriptor(adapter)
    }

    /// The device in use, on which to make buffers for [`tensor_from_buffer`](Self::tensor_from_buffer) and
    /// [`copy_to_buffer`](Self::copy_to_buffer).
    pub fn wgpu_device(&self) -> &wgpu::Device {
        &self.gpu.device.context.handle
    }

    /// A tensor on the device, with the values at the start of `buffer` once all submitted work has run. They are
    /// copied there, so the buffer is free again at once. It needs the usage `COPY_SRC`.
    pub fn tensor_from_buffer<T: Element + bytemuck::Pod>(
        &self,
        buffer: &wgpu::Buffer,
        shape: impl AsRef<[usize]>,
    ) -> Result<TypedTensor<T>> {
        const OPERATION: &str = "GpuBackend::tensor_from_buffer";
        let bytes = count_of::<T>(OPERATION, shape.as_ref())? * size_of::<T>();
        expect_buffer(OPERATION, buffer, wgpu::BufferUsages::COPY_SRC, bytes)?;
        Ok(TypedTensor::from_storage(shape.as_ref(), self.gpu.copy_of_buffer(buffer, bytes)?))
    }

    /// Submits a copy of `tensor` to the start of `buffer`, which work that is submitted later sees. The buffer
    /// needs the usage `COPY_DST`. Up to three more bytes are overwritten, to make whole words.
    pub fn copy_to_buffer<T: Element>(
        &self,
        tensor: &TypedTensor<T>,
        buffer: &wgpu::Buffer,
    ) -> Result<()> {
        let values = tensor.storage().untracked();
        values.check()?;
        expect_buffer(
            "GpuBackend::copy_to_buffer",
            buffer,
            wgpu::BufferUsages::COPY_DST,
            values.size(),
        )?;
        self.gpu.copy_to_buffer(values, buffer)
    }

    /// The unit that multiplies 8-bit codes.
    pub fn integer_unit(&self) -> IntegerUnit {
        self.gpu.integer_unit
    }

    /// In native mode, a line for each thing that runs in a slower way than the adapter offers, with the cause: a
    /// part of the self-check that failed, or a shader that did not compile. The bits are the same.
    pub fn fallbacks(&self) -> Vec<String> {
        let refusals = self.gpu.device.pipelines.refusals().into_iter();
        let refusals = refusals.map(|refusal| {
            format!("the driver refused a shader, whose steps are emulated: {refusal}")
        });
        self.declined
            .iter()
            .cloned()
            .chain(refusals)
            .filter(|_| self.mode() == GpuMode::Native)
            .collect()
    }

    /// The adapter in use.
    pub fn adapter(&self) -> &GpuAdapter {
        &self.adapter
    }

    /// The mode in use.
    pub fn mode(&self) -> GpuMode {
        self.gpu.mode
    }

    /// How it does the arithmetic of `f64`: on the adapter's own units if [`mode`](Self::mode) is native and
    /// those pass a self-check, subnormals included. The bits are the CPU's either way.
    pub fn f64_mode(&self) -> GpuMode {
        self.gpu.f64_mode
    }

    /// Why that mode was taken.
    pub fn mode_reason(&self) -> &str {
        &self.reason
    }

    /// The size of the largest tensor that the adapter can bind.
    pub fn largest_tensor_bytes(&self) -> usize {
        self.gpu.device.largest_binding()
    }

    /// How many steps have run on the CPU because a tensor was too large to bind. Nothing else does.
    pub fn cpu_fallbacks(&self) -> u64 {
        self.gpu.oversize_plans()
    }

    /// The device memory that tensors and idle buffers hold.
    pub fn allocated_bytes(&self) -> usize {
        self.gpu.device.allocated_bytes()
    }

    /// Frees the buffers that dropped results left for reuse. They hold at most 2 GiB.
    pub fn release_buffers(&self) -> Result<()> {
        self.gpu.device.release_idle()
    }

    #[cfg(feature = "internals")]
    pub(crate) fn device(&self) -> &Device {
        &self.gpu.device
    }
}

fn expect_buffer(
    operation: &'static str,
    buffer: &wgpu::Buffer,
    usage: wgpu::BufferUsages,
    bytes: usize,
) -> Result<()> {
    let size = bytes.next_multiple_of(4) as u64;
    if buffer.usage().contains(usage) && buffer.size() >= size {
        return Ok(());
    }
    let found = format_args!("{} bytes with {:?}", buffer.size(), buffer.usage());
    Err(KernelError::invalid(
        operation,
        "buffer",
        format_args!("{size} bytes or more, with {usage:?}"),
        found,
    ))
}

impl fmt::Debug for GpuBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GpuBackend")
            .field("adapter", &self.adapter)
            .field("mode", &self.mode())
            .finish()
    }
}

impl Backend for GpuBackend {
    fn executor(&self) -> Executor<'_> {
        Executor(&*self.gpu)
    }
}

impl BackwardOps for GpuBackend {}
