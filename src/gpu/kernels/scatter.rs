//! Scatters. The tables are sorted by destination, so that each sum is one invocation's.

use std::sync::Arc;

use super::{LOOP_BUDGET, Pass, THREADS};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::gpu::launch::{Access, Launch};
use crate::gpu::memory::Allocation;
use crate::gpu::source::File;
use crate::plan::Scatter;

/// The size of the sorted tables: a destination and a number for each entry.
pub fn sorted_bytes(plan: &Scatter) -> usize {
    8 * plan.tables() * plan.rows * plan.taps
}

pub fn run(gpu: &Gpu, plan: &Scatter, inputs: &[Arc<Allocation>], out: &Allocation) -> Result<()> {
    let entries = plan.rows * plan.taps;
    let sorted = sort(gpu, plan, &inputs[1])?;
    let [weights, initial] = plan.optional_inputs(inputs).map(|input| input.map(|input| &**input));
    Pass::all(entries, LOOP_BUDGET).try_for_each(|pass| {
        let slots =
            if pass.rounds.start == 0 { plan.destinations } else { entries.div_ceil(LOOP_BUDGET) };
        let mut launch = pass.launch(gpu, File::Scatter);
        tables(&mut launch, plan)
            .flag("WEIGHTED", weights.is_some())
            .flag("CONTINUES", initial.is_some())
            .constant("WINDOW", LOOP_BUDGET)
            .parameter("len", plan.outer * slots * plan.inner)
            .parameter("slots", slots)
            .parameter("inner", plan.inner)
            .parameter("destinations", plan.destinations)
            .input("sorted", sorted.as_ref().unwrap_or(&inputs[1]), Access::Words)
            .input("source", &*inputs[0], Access::Words)
            .input("weights", weights, Access::Words)
            .input("initial", initial, Access::Words)
            .run(out, Access::Words, (plan.outer * slots * plan.inner).div_ceil(THREADS))
    })
}

/// Declares what `sorted.wgsl` uses.
fn tables<'a, 'b>(launch: &'b mut Launch<'a>, plan: &Scatter) -> &'b mut Launch<'a> {
    launch
        .parameter("tables", plan.tables())
        .parameter("rows", plan.rows)
        .parameter("taps", plan.taps)
}

/// A merge sort, which is stable. Empty tables give nothing.
fn sort(gpu: &Gpu, plan: &Scatter, indices: &Allocation) -> Result<Option<Allocation>> {
    let entries = plan.rows * plan.taps;
    let doublings = std::iter::successors(Some(1), |width| Some(width * 2));
    let mut sorted = None;
    for width in [0].into_iter().chain(doublings).take_while(|&width| width < entries) {
        let merged = gpu.device.allocate(sorted_bytes(plan))?;
        tables(&mut Launch::new(gpu, File::Merge), plan)
            .parameter("width", width)
            .input("sorted", sorted.as_ref().unwrap_or(indices), Access::Words)
            .run(&merged, Access::Words, (plan.tables() * entries).div_ceil(THREADS))?;
        sorted = Some(merged);
    }
    Ok(sorted)
}
