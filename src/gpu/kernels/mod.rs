//! A launcher for each primitive.

mod contraction;
mod formula;
mod scatter;
mod windows;

use std::ops::Range;
use std::sync::Arc;

pub use scatter::sorted_bytes;

use super::Gpu;
use super::launch::{Access, Launch};
use super::memory::Allocation;
use super::source::File;
use crate::error::Result;
use crate::plan::{Assemble, Indices, Input, Plan};

/// The size of a workgroup, where a shader has one invocation for each output.
const THREADS: usize = 256;
/// The most rounds of a loop in one dispatch. Lavapipe silently stops an invocation's loops after
/// 65,535 rounds in all, and other drivers reset the device when a dispatch takes too long.
const LOOP_BUDGET: usize = 16_384;

pub fn run(
    gpu: &Gpu,
    plan: &Plan,
    inputs: &[Input],
    buffers: &[Arc<Allocation>],
    out: &Allocation,
) -> Result<()> {
    match plan {
        Plan::Map(map, width) => formula::map(gpu, map, *width, buffers, out),
        Plan::Rows(rows) => formula::rows(gpu, rows, buffers, out),
        Plan::Reduce(reduce) => formula::reduce(gpu, reduce, buffers, out),
        Plan::Assemble(pieces) => assemble(gpu, pieces, buffers, out),
        Plan::Contraction(products) => contraction::run(gpu, products, buffers, out),
        Plan::Pool(pool) => windows::pool(gpu, pool, buffers, out),
        Plan::Gather(gather) => windows::gather(gpu, gather, buffers, out),
        Plan::Scatter(plan) => scatter::run(gpu, plan, buffers, out),
        Plan::Indices(plan) => indices(gpu, plan, inputs[0], &buffers[0], out),
    }
}

/// One dispatch's share of a loop.
struct Pass {
    rounds: Range<usize>,
    last: bool,
}

impl Pass {
    /// At least one, even for a loop of no rounds.
    fn all(rounds: usize, most: usize) -> impl Iterator<Item = Self> {
        (0..rounds.max(1)).step_by(most).map(move |first| Self {
            rounds: first..rounds.min(first + most),
            last: first + most >= rounds,
        })
    }

    fn launch<'a>(&self, gpu: &'a Gpu, file: File) -> Launch<'a> {
        let mut launch = Launch::new(gpu, file);
        launch
            .parameter("first", self.rounds.start)
            .parameter("end", self.rounds.end)
            .parameter("last", self.last.into());
        launch
    }
}

fn assemble(
    gpu: &Gpu,
    plan: &Assemble,
    inputs: &[Arc<Allocation>],
    out: &Allocation,
) -> Result<()> {
    for (piece, input) in plan.pieces.iter().zip(inputs).filter(|(piece, _)| piece.from.count() > 0)
    {
        Launch::new(gpu, File::Assemble)
            .parameter("len", piece.from.count())
            .layout("source_address", &piece.from)
            .layout("target_address", &piece.to)
            .input("source", &**input, plan.width.into())
            .run(out, plan.width.into(), piece.from.count().div_ceil(THREADS))?;
    }
    Ok(())
}

/// A bad index is reported at once, as on the CPU. That waits for the device only if the indices
/// were computed on it.
fn indices(
    gpu: &Gpu,
    plan: &Indices,
    input: Input,
    source: &Allocation,
    out: &Allocation,
) -> Result<()> {
    const NO_FAULT: [u8; 4] = [0xff; 4];

    let fault = gpu.device.write(&NO_FAULT)?;
    Launch::new(gpu, File::Indices)
        .flag("FLOAT", plan.float)
        .parameter("len", plan.len)
        .parameter("bound", plan.bound)
        .input("source", source, Access::Words)
        .input("fault", &fault, Access::Atomic)
        .run(out, Access::Words, plan.len.div_ceil(THREADS))?;
    let only_on_device =
        matches!(input, Input::Stored(storage) if storage.already_on_host().is_none());
    if only_on_device && gpu.device.read(&fault)?.bytes() == NO_FAULT {
        return Ok(());
    }
    plan.all(input.bytes()?).try_for_each(|index| index.map(drop))
}
