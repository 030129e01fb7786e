//! The launcher for resampling a frame, with one pixel to an invocation. An area of very many taps takes
//! several passes.

use std::sync::Arc;

use super::{LOOP_BUDGET, Pass};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::gpu::pool::Allocation;
use crate::gpu::shader::{Access, File, Name};
use crate::plan::{Channel, Conversion, Resample, Sampling};
use crate::tensor::Width;

fn pixels(plan: &Resample) -> usize {
    plan.images * plan.size[0] * plan.size[1]
}

fn most_taps(plan: &Resample) -> usize {
    if let Sampling::Area { most_taps } = plan.sampling { most_taps } else { 1 }
}

/// The size of the sums that one pass leaves for the next: two vectors for each pixel.
pub fn carried_bytes(plan: &Resample) -> usize {
    if most_taps(plan) > LOOP_BUDGET { pixels(plan).saturating_mul(32) } else { 0 }
}

pub fn run(gpu: &Gpu, plan: &Resample, inputs: &[Arc<Allocation>], out: &Allocation) -> Result<()> {
    let mut carried: Option<Arc<Allocation>> = None;
    for pass in Pass::all(most_taps(plan), LOOP_BUDGET) {
        let sums = (!pass.last).then(|| gpu.scratch(carried_bytes(plan))).transpose()?;
        let mut launch = pass.launch(gpu, File::Resample);
        for index in 0..4 {
            let name = |name| Name(name, Some(index));
            let Channel { input, layout, shifts } = &plan.channels[index % plan.channels.len()];
            let row = plan.conversion.as_ref().and_then(|conversion| conversion.rows.get(index));
            for (factor, &value) in ["a", "b", "c", "d"].into_iter().zip(row.unwrap_or(&[0; 4])) {
                launch.parameter(name(factor), value as usize);
            }
            launch
                .parameter(name("start"), layout.offset)
                .parameter(name("row_stride"), layout.axes[0].stride as usize)
                .parameter(name("column_stride"), layout.axes[1].stride as usize)
                .parameter(name("row_shift"), shifts[0] as usize)
                .parameter(name("column_shift"), shifts[1] as usize)
                .input(name("plane"), &*inputs[*input], Width::Bits8.into());
        }
        let table = plan.table_input();
        let (target, access) =
            sums.as_deref().map_or((out, plan.width().into()), |sums| (sums, Access::Words));
        launch
            .flag("CONVERTS", plan.conversion.is_some())
            .flag("NORMALISES", plan.normalises)
            .flag("LINEAR", plan.sampling == Sampling::Linear)
            .flag(
                "NEAREST",
                matches!(plan.sampling, Sampling::Nearest | Sampling::Points { blends: false }),
            )
            .flag("AREA", matches!(plan.sampling, Sampling::Area { .. }))
            .flag("POINTS", matches!(plan.sampling, Sampling::Points { .. }))
            .constant("COLOUR_BITS", Conversion::BITS as usize)
            .constant("POINT_BITS", Sampling::BITS as usize)
            .constant("TAP_FIELDS", Sampling::TAP_FIELDS)
            .parameter(
                "floor",
                plan.conversion.as_ref().map_or(0, |conversion| conversion.floor.into()),
            )
            .parameter("fill", u32::from_le_bytes(plan.fill) as usize)
            .parameter("pixels", pixels(plan))
            .parameter("channels", plan.output_channels())
            .parameter("height", plan.size[0])
            .parameter("width", plan.size[1])
            .parameter("frame_height", plan.frame[0])
            .parameter("frame_width", plan.frame[1])
            .input("table", &*inputs[table], Access::Words)
            .input("floats", inputs.get(table + 1).map(|floats| &**floats), Access::Words)
            .input("carried", carried.as_deref(), Access::Words)
            .run_each(target, access, pixels(plan))?;
        carried = sums;
    }
    Ok(())
}
