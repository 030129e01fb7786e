//! The GPU executor: a shader for each primitive, run through wgpu.
//!
//! A plan goes to its launcher in `kernels`, which describes each dispatch with a `launch::Launch`.
//! `source` generates the WGSL for that description, and `pipelines` compiles and caches it. The
//! dispatch then joins the `stream` or, when a pipeline is being prepared for `replay`, a
//! `command_list`.

mod adapter;
mod clock;
mod command_list;
mod context;
mod device;
mod disk_cache;
mod dispatch;
mod frame;
mod kernels;
mod launch;
mod pipelines;
mod pool;
mod receipts;
mod replay;
mod residency;
mod shader;
mod sharing;
mod source;
mod step_by_step;
mod stream;
mod trace;
mod traced;
mod transfer;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

pub use adapter::{GpuAdapter, GpuMode, adapters};
pub use context::{Context, Quirks};
pub use device::Device;
pub use kernels::{ATTENTION_TILE_COUNT, MATRIX_TILE_COUNT, TILE_COUNT};

use crate::error::{KernelError, Result};
use crate::plan::{Execute, Input, IntegerUnit, Plan, Replay};
use crate::tensor::{Storage, Width};
use command_list::CommandList;
use kernels::NO_FAULT;

/// A device, and the mode that its shaders compute in.
#[derive(Clone)]
pub struct Gpu {
    pub device: Arc<Device>,
    pub mode: GpuMode,
    /// The mode of shaders with 64-bit lanes. It is native only if `mode` is.
    pub f64_mode: GpuMode,
    pub integer_unit: IntegerUnit,
    /// For the self-check: the tile that every kernel with tiles takes, by its number among that kernel's.
    pub forced_tile: Option<usize>,
    /// For the self-check: whether every shader is specialised for its sizes, as a pipeline's are.
    pub always_specialises: bool,
    /// Whether a plan whose native shader does not compile is emulated.
    falls_back: bool,
    /// Runs the plans whose tensors are too large to bind.
    oversize: Arc<dyn Execute + Send>,
    oversize_plans: Arc<AtomicU64>,
    /// Where dispatches go while they are being recorded for replay.
    command_list: Option<Arc<Mutex<CommandList>>>,
}

impl Gpu {
    pub fn new(device: Arc<Device>, mode: GpuMode, oversize: Box<dyn Execute + Send>) -> Self {
        Self {
            f64_mode: if device.context.handle.features().contains(context::F64_FEATURES) {
                mode
            } else {
                GpuMode::Emulated
            },
            integer_unit: match device.context.has_matrices && mode == GpuMode::Native {
                true => IntegerUnit::Matrix,
                false => IntegerUnit::DotProduct,
            },
            falls_back: true,
            forced_tile: None,
            always_specialises: false,
            device,
            mode,
            oversize: oversize.into(),
            oversize_plans: Arc::default(),
            command_list: None,
        }
    }

    pub fn emulated(&self) -> Self {
        let (mode, f64_mode) = (GpuMode::Emulated, GpuMode::Emulated);
        Self { mode, f64_mode, integer_unit: IntegerUnit::DotProduct, ..self.clone() }
    }

    pub fn without_fallback(&self) -> Self {
        Self { falls_back: false, ..self.clone() }
    }

    /// The most buffers that a shader may have.
    fn most_buffers(&self) -> usize {
        self.device.context.limits.max_storage_buffers_per_shader_stage as usize
    }

    fn mode_for(&self, lane: Width) -> GpuMode {
        if lane.is_wide() { self.f64_mode } else { self.mode }
    }

    pub fn oversize_plans(&self) -> u64 {
        self.oversize_plans.load(Relaxed)
    }

    fn can_bind(&self, plan: &Plan, mut input_sizes: impl Iterator<Item = usize>) -> bool {
        let fits = |bytes: usize| bytes <= self.device.largest_binding();
        let own_needs_fit = match plan {
            Plan::Pool(pool) => fits(pool.axes.iter().map(|axis| size_of_val(&*axis.spans)).sum()),
            Plan::Scatter(scatter) => fits(kernels::Tables::from(scatter).sorted_bytes()),
            Plan::Contraction(plan) if plan.winograd => fits(kernels::winograd_bytes(plan)),
            // A broadcast operand is read in place, so no buffer bounds the depth.
            Plan::Contraction(plan) => {
                plan.gemms.iter().all(|gemm| i32::try_from(gemm.depth()).is_ok())
            }
            Plan::ByteContraction(plan) => fits(kernels::byte_scratch_bytes(plan)),
            Plan::Attention(plan) => fits(kernels::attention_state_bytes(self, plan)),
            Plan::Fft(fft) => fits(kernels::fft_scratch_bytes(fft)),
            Plan::TopK(top_k) => fits(kernels::Tables::from(top_k).sorted_bytes()),
            Plan::Suppress(plan) => {
                fits(kernels::Tables::from(plan).sorted_bytes())
                    && fits(kernels::progress_bytes(plan))
            }
            Plan::Resample(plan) => fits(kernels::carried_bytes(plan)),
            // Shaders count positions in 32 bits. With broadcast or packed operands, no buffer
            // bounds that count.
            _ => plan.formula().is_none_or(|formula| u32::try_from(formula.len).is_ok()),
        };
        own_needs_fit && fits(plan.output_bytes()) && input_sizes.all(fits)
    }
}

impl Execute for Gpu {
    fn run(&self, plan: &Plan, inputs: &[Input]) -> Result<Arc<Storage>> {
        if !self.can_bind(plan, inputs.iter().map(|input| input.size())) {
            let result = self.oversize.run(plan, inputs)?;
            self.oversize_plans.fetch_add(1, Relaxed);
            return Ok(result);
        }
        let buffers: SmallVec<[_; 8]> =
            inputs.iter().map(|&input| self.device.resident(input)).collect::<Result<_>>()?;
        let out = self.device.allocate(plan.output_bytes())?;
        let fault = match kernels::run(self, plan, &buffers, &out) {
            // The driver has refused a shader. The cache keeps its reason for the caller.
            Err(KernelError::Device { .. }) if self.mode == GpuMode::Native && self.falls_back => {
                kernels::run(&self.emulated(), plan, &buffers, &out)
            }
            launched => launched,
        };
        // A bad value is reported at once, as on the CPU. That waits for the device only if the values
        // were computed on it.
        if let (Some(fault), Plan::Check(check)) = (fault?, plan) {
            let only_on_device =
                matches!(inputs[0], Input::Stored(storage) if storage.already_on_host().is_none());
            if !only_on_device || self.device.read(&fault)?.bytes() != NO_FAULT {
                check.verify(inputs[0].bytes()?)?;
            }
        }
        Ok(self.storage(out))
    }

    fn replayer(&self) -> Option<Box<dyn Replay>> {
        Some(Box::new(self.clone()))
    }

    fn piece_len(&self) -> usize {
        (self.device.largest_binding() / 4).min(1 << 24)
    }

    fn upload(&self, storage: &Arc<Storage>) -> Result<()> {
        if storage.size() <= self.device.largest_binding() {
            self.device.resident(Input::Stored(storage))?;
        }
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        self.device.synchronize()
    }
}
