//! The launcher for strided copies. The parts of a join share a dispatch, and each invocation moves as many
//! bytes as the addresses allow.

use std::sync::Arc;

use crate::error::Result;
use crate::gpu::launch::Launch;
use crate::gpu::pool::Allocation;
use crate::gpu::shader::{Access, Declaration, File, Name};
use crate::gpu::{Gpu, GpuMode};
use crate::plan::{Axis, Layout, Region, StridedCopy};
use crate::tensor::Width;

/// The most regions in a dispatch, and the most axes that each may then have, which bound its parameters.
const MOST_REGIONS: usize = 24;
const MOST_AXES: usize = 6;

pub fn run(
    gpu: &Gpu,
    plan: &StridedCopy,
    inputs: &[Arc<Allocation>],
    out: &Allocation,
) -> Result<()> {
    let parts = plan.regions.iter().zip(inputs.iter().map(Arc::as_ref));
    let parts: Vec<_> = parts.filter(|(region, _)| region.from.count() > 0).collect();
    // A later region may overwrite an earlier one, and must then come after it.
    let is_disjoint =
        parts.iter().map(|(region, _)| region.from.count()).sum::<usize>() == plan.len;
    let can_share = is_disjoint
        && gpu.mode == GpuMode::Native
        && parts.iter().all(|(region, _)| region.from.axes.len() <= MOST_AXES);
    let together = if can_share { MOST_REGIONS.min(gpu.most_buffers() - 1) } else { 1 };
    parts.chunks(together).try_for_each(|parts| copy_all(gpu, parts, plan.width, out))
}

pub fn copy(
    gpu: &Gpu,
    region: &Region,
    width: Width,
    input: &Allocation,
    out: &Allocation,
) -> Result<()> {
    if region.from.count() == 0 { Ok(()) } else { copy_all(gpu, &[(region, input)], width, out) }
}

/// The same addresses, counted in runs of `unit` elements, if they come in such runs.
fn in_units(layout: &Layout, unit: usize) -> Option<Layout> {
    let (last, outer) = layout.axes.split_last()?;
    let starts = Layout::new(layout.offset, outer.iter().copied());
    let outer =
        outer.iter().map(|axis| Axis { len: axis.len, stride: axis.stride / unit as isize });
    (last.stride == 1 && last.len.is_multiple_of(unit) && starts.is_aligned(unit)).then(|| {
        Layout::new(layout.offset / unit, outer.chain([Axis { len: last.len / unit, stride: 1 }]))
    })
}

fn copy_all(
    gpu: &Gpu,
    parts: &[(&Region, &Allocation)],
    width: Width,
    out: &Allocation,
) -> Result<()> {
    let widened = |(bits, access): (usize, Access)| {
        let unit = bits / width.bits();
        let region = |(region, _): &(&Region, _)| {
            Some([in_units(&region.from, unit)?, in_units(&region.to, unit)?])
        };
        Some((parts.iter().map(region).collect::<Option<Vec<_>>>()?, access))
    };
    let wider = [(128, Access::Vectors), (32, Access::Words)];
    let (layouts, access) = wider
        .into_iter()
        .skip((gpu.mode == GpuMode::Emulated).into())
        .find_map(widened)
        .unwrap_or_else(|| {
            (
                parts.iter().map(|(region, _)| [region.from.clone(), region.to.clone()]).collect(),
                width.into(),
            )
        });
    let mut launch = Launch::new(gpu, File::StridedCopy);
    let mut end = 0;
    for (index, ([from, to], (_, input))) in layouts.iter().zip(parts).enumerate() {
        let name = |name| Name(name, Some(index));
        end += from.count();
        launch.parameter(name("end"), end).layout(name("from"), from).layout(name("to"), to);
        launch.input(name("source"), *input, access);
    }
    if parts.len() > 1 {
        // A dense network has dozens of joins, and these wait for memory whatever their sizes.
        launch.general();
    }
    launch.declare(Declaration::Regions(parts.len(), access)).run_each(out, access, end)
}
