//! The launchers for pools and gathers. A long window or list of taps takes several passes.
//!
//! - Pool: `out[pixel, c]` reduces `input[tap, c]` over a window, with four channels to an
//!   invocation.
//! - Gather: `out[o, r, i] = Σ_tap weight[tap, r] × input[o, index[tap, r], i]`, with one output to
//!   an invocation.

use std::sync::Arc;

use super::{LOOP_BUDGET, Pass};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::gpu::pool::Allocation;
use crate::gpu::shader::{Access, File};
use crate::plan::{Blend, FIXED_POINT_BITS, Gather, Pool, PoolKind};
use crate::tensor::Width;

pub fn pool(gpu: &Gpu, plan: &Pool, inputs: &[Arc<Allocation>], out: &Allocation) -> Result<()> {
    let spans = plan.axes.iter().flat_map(|axis| &axis.spans);
    let spans: Vec<u32> = spans.flat_map(|span| [span.first, span.count, span.divisor]).collect();
    let spans = gpu.table(bytemuck::cast_slice(&spans))?;
    let pixels = plan.output_len() / plan.channels;
    let vectors = plan.channels.div_ceil(4);
    let access = match (plan.kind, plan.channels.is_multiple_of(4)) {
        (PoolKind::ByteMax, true) => Access::Quads,
        (PoolKind::ByteMax, false) => Width::Bits8.into(),
        (_, is_aligned) => gpu.access(is_aligned),
    };
    Pass::all(plan.largest_window(), LOOP_BUDGET).try_for_each(|pass| {
        pass.launch(gpu, File::Pool)
            .flag("AVERAGE", plan.kind == PoolKind::Average)
            .flag("ARG_MAX", plan.kind == PoolKind::ArgMax)
            .flag("BYTES", plan.kind == PoolKind::ByteMax)
            .flag("ROUTE", plan.kind == PoolKind::Route)
            .parameter("pixels", pixels)
            .parameter("channels", plan.channels)
            .axes("input", plan.axes.each_ref().map(|axis| axis.input))
            .axes("outputs", plan.axes.each_ref().map(|axis| axis.spans.len()))
            .axes("step", plan.axes.each_ref().map(|axis| axis.step))
            .input("source", &*inputs[0], access)
            .input("indices", inputs.get(1).map(|indices| &**indices), access)
            .input("spans", &*spans, Access::Words)
            .run_each(out, access, pixels * vectors)
    })
}

pub fn gather(
    gpu: &Gpu,
    plan: &Gather,
    inputs: &[Arc<Allocation>],
    out: &Allocation,
) -> Result<()> {
    if plan.blend == Blend::Copy(Width::Bits8)
        && [plan.inner, plan.source_offset, plan.source_outer_stride, plan.source_row_stride]
            .iter()
            .all(|len| len % 4 == 0)
    {
        let words = Gather {
            blend: Blend::Copy(Width::Bits32),
            inner: plan.inner / 4,
            source_offset: plan.source_offset / 4,
            source_outer_stride: plan.source_outer_stride / 4,
            source_row_stride: plan.source_row_stride / 4,
            ..*plan
        };
        return gather(gpu, &words, inputs, out);
    }
    let mut carried: Option<Arc<Allocation>> = None;
    for pass in Pass::all(plan.taps, LOOP_BUDGET) {
        // Sums in progress are words, even where the result is bytes.
        let sums = (!pass.last).then(|| gpu.scratch(4 * plan.output_len())).transpose()?;
        let (target, access) =
            sums.as_deref().map_or((out, plan.width().into()), |sums| (sums, Access::Words));
        pass.launch(gpu, File::Gather)
            .flag("WEIGHTED", plan.blend == Blend::Weighted)
            .flag("FIXED_POINT", plan.blend == Blend::FixedPoint)
            .constant("FRACTION_BITS", FIXED_POINT_BITS as usize)
            .parameter("len", plan.output_len())
            .parameter("rows", plan.rows)
            .parameter("inner", plan.inner)
            .parameter("tap_stride", plan.tap_stride())
            .parameter("source_offset", plan.source_offset)
            .parameter("source_outer_stride", plan.source_outer_stride)
            .parameter("source_row_stride", plan.source_row_stride)
            .input("source", &*inputs[0], plan.width().into())
            .input("indices", &*inputs[1], Access::Words)
            .input("weights", inputs.get(2).map(|weights| &**weights), Access::Words)
            .input("carried", carried.as_deref(), Access::Words)
            .run_each(target, access, plan.output_len())?;
        carried = sums;
    }
    Ok(())
}
