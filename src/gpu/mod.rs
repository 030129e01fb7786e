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
mod dispatch;
mod kernels;
mod launch;
mod pipelines;
mod pool;
mod replay;
mod residency;
mod shader;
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
pub use device::Device;

use crate::error::Result;
use crate::plan::{Execute, Input, Plan, Replay};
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
            device,
            mode,
            oversize: oversize.into(),
            oversize_plans: Arc::default(),
            command_list: None,
        }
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
        // A bad value is reported at once, as on the CPU. That waits for the device only if the values
        // were computed on it.
        if let (Some(fault), Plan::Check(check)) = (kernels::run(self, plan, &buffers, &out)?, plan)
        {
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

    fn prefers_quads(&self) -> bool {
        true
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
