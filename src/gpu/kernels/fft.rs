//! The launcher for the FFT: a dispatch for each pass, from one scratch buffer to the next.

use std::sync::Arc;

use crate::error::Result;
use crate::gpu::Gpu;
use crate::gpu::launch::Launch;
use crate::gpu::pool::Allocation;
use crate::gpu::shader::{Declaration, File};
use crate::plan::{Fft, FftPass, Signal};

/// The size of the complex values between two passes.
pub fn fft_scratch_bytes(plan: &Fft) -> usize {
    plan.lane.bytes(plan.shape_of(Signal::Complex).iter().product())
}

pub fn run(gpu: &Gpu, plan: &Fft, inputs: &[Arc<Allocation>], out: &Allocation) -> Result<()> {
    let passes = plan.passes();
    let radices = passes.iter().rev().fold(0, |radices, pass| radices << 4 | pass.radix);
    let mut source = inputs[0].clone();
    for FftPass { radix, span } in passes {
        let is_last = radix * span == plan.len;
        let scratch = (!is_last).then(|| gpu.scratch(fft_scratch_bytes(plan))).transpose()?;
        let from = if span == 1 { plan.input } else { Signal::Complex };
        let to = if is_last { plan.output } else { Signal::Complex };
        let butterflies = plan.outer * (plan.len / radix) * plan.inner;
        Launch::on_lanes(gpu, File::Fft, plan.lane)
            .declare(Declaration::Butterfly(radix))
            .constant("RADIX", radix)
            .literal("scale", plan.scale)
            .parameter("butterflies", butterflies)
            .parameter("len", plan.len)
            .parameter("inner", plan.inner)
            .parameter("span", span)
            .parameter("radices", radices)
            .parameter("inverse", plan.inverse.into())
            .parameter("hermitian", (from == Signal::Hermitian).into())
            .parameter("source_entries", from.entries(plan.len))
            .parameter("source_parts", from.parts())
            .parameter("out_entries", to.entries(plan.len))
            .parameter("out_parts", to.parts())
            .input("source", &*source, plan.lane.into())
            .input("roots", &*inputs[1], plan.lane.into())
            .run_each(scratch.as_deref().unwrap_or(out), plan.lane.into(), butterflies)?;
        source = scratch.unwrap_or(source);
    }
    Ok(())
}
