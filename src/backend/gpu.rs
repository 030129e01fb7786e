//! The GPU backend, and the self-check that picks its mode.

use std::fmt;
use std::sync::Arc;

use super::{Backend, BackwardOps, Executor};
use crate::cpu::Cpu;
use crate::error::{KernelError, Result};
use crate::gpu::{self, Device, Gpu, GpuAdapter, GpuMode};
use crate::ops::probes::{self, F64_PROBES, PROBES, Probe};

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
        let reason = match options.mode {
            Some(GpuMode::Emulated) => "it was asked for".into(),
            demanded => match native.self_check(&PROBES)? {
                None => {
                    return Ok(Self {
                        reason: "the self-check gave the CPU's bits".into(),
                        ..native.with_checked_f64()?
                    });
                }
                Some(reason) if demanded.is_none() => reason,
                Some(reason) => {
                    return Err(KernelError::NativeModeRefused {
                        adapter: native.adapter.to_string(),
                        reason,
                    });
                }
            },
        };
        Ok(Self::on(native.gpu.device.clone(), native.adapter, GpuMode::Emulated, &reason))
    }

    pub(crate) fn unchecked(options: &GpuOptions, mode: GpuMode) -> Result<Self> {
        let adapter = options
            .adapter
            .as_ref()
            .or_else(|| gpu::adapters().first())
            .ok_or(KernelError::NoAdapter)?;
        let device = Device::open(adapter, options.memory_limit.unwrap_or(usize::MAX))?;
        Ok(Self::on(device, adapter.clone(), mode, "it was not checked"))
    }

    /// Emulates `f64` unless the adapter's own gives the CPU's bits. A driver that claims `f64` and then
    /// refuses a shader for it has failed that check too.
    fn with_checked_f64(self) -> Result<Self> {
        let passes = self.gpu.f64_mode == GpuMode::Native
            && match self.self_check(&F64_PROBES) {
                Err(KernelError::Device { .. }) => false,
                difference => difference?.is_none(),
            };
        let mut gpu = Gpu::clone(&self.gpu);
        gpu.f64_mode = if passes { GpuMode::Native } else { GpuMode::Emulated };
        Ok(Self { gpu: Arc::new(gpu), ..self })
    }

    fn on(device: Arc<Device>, adapter: GpuAdapter, mode: GpuMode, reason: &str) -> Self {
        let oversize = Cpu::sequential().clone();
        Self {
            gpu: Arc::new(Gpu::new(device, mode, Box::new(oversize))),
            adapter,
            reason: reason.into(),
        }
    }

    /// The first probe whose result differs from the CPU's, in words.
    fn self_check(&self, probes: &[Probe]) -> Result<Option<String>> {
        let [cpu, gpu] =
            [Executor::default(), self.executor()].map(|executor| executor.begin("the self-check"));
        let samples = probes::samples(cpu)?;
        for probe in probes {
            let expected = (probe.run)(cpu, &samples)?;
            let found = (probe.run)(gpu, &samples)?;
            let len = expected.len() / probe.names.len();
            let rows = expected.try_data()?.chunks(len).zip(found.try_data()?.chunks(len));
            for (name, (expected, found)) in probe.names.iter().zip(rows) {
                let differs = |(a, b): &(&f32, &f32)| {
                    a.to_bits() != b.to_bits() && !(a.is_nan() && b.is_nan())
                };
                let wrong = expected.iter().zip(found).filter(differs).count();
                if wrong > 0 {
                    return Ok(Some(format!(
                        "its own {name} differs from the CPU's for {wrong} of {len} values"
                    )));
                }
            }
        }
        Ok(None)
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
