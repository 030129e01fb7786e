//! A launcher for each primitive.

mod attention;
mod codes;
mod contraction;
mod copy;
mod fft;
mod formula;
mod gemm64;
mod im2col;
mod resample;
mod scatter;
mod suppress;
mod tiles;
mod windows;
mod winograd;

use std::ops::Range;
use std::sync::Arc;

pub use attention::{ATTENTION_TILE_COUNT, state_bytes as attention_state_bytes};
pub use codes::{MATRIX_TILE_COUNT, scratch_bytes as byte_scratch_bytes};
use copy::copy;
pub use fft::fft_scratch_bytes;
pub use resample::carried_bytes;
pub use scatter::Tables;
pub use suppress::progress_bytes;
pub use tiles::TILE_COUNT;
pub use winograd::winograd_bytes;

use super::launch::Launch;
use super::pool::Allocation;
use super::shader::{Access, Declaration, File};
use super::{Gpu, GpuMode};
use crate::error::Result;
use crate::plan::{Check, Keep, Op, Plan, Scan};
use crate::tensor::Width;

/// The most rounds of a loop in one dispatch. Lavapipe silently stops an invocation's loops after
/// 65,535 rounds in all, and other drivers reset the device when a dispatch takes too long.
const LOOP_BUDGET: usize = 16_384;

/// What a check leaves in its fault word if all values pass.
pub const NO_FAULT: [u8; 4] = [0xff; 4];

/// Launches a plan. For a check, it returns the word that will hold the first bad position.
pub fn run(
    gpu: &Gpu,
    plan: &Plan,
    buffers: &[Arc<Allocation>],
    out: &Allocation,
) -> Result<Option<Arc<Allocation>>> {
    let launched = match plan {
        Plan::Map(map, width) => formula::map(gpu, map, *width, buffers, out),
        Plan::Rows(rows) => formula::rows(gpu, rows, buffers, out),
        Plan::Reduce(reduce) => formula::reduce(gpu, reduce, buffers, out),
        Plan::StridedCopy(plan) => copy::run(gpu, plan, buffers, out),
        Plan::Attention(plan) => attention::run(gpu, plan, buffers, out),
        Plan::Contraction(plan) if plan.dot.width().is_wide() => {
            gemm64::run(gpu, plan, buffers, out)
        }
        Plan::Contraction(plan) if plan.winograd => winograd::run(gpu, plan, buffers, out),
        Plan::Contraction(plan) => contraction::run(gpu, plan, buffers, out),
        Plan::ByteContraction(plan) => codes::contract(gpu, plan, buffers, out),
        Plan::Recode(plan) => codes::recode(gpu, plan, buffers, out),
        Plan::Pool(pool) => windows::pool(gpu, pool, buffers, out),
        Plan::Gather(gather) => windows::gather(gpu, gather, buffers, out),
        Plan::Scatter(plan) => scatter::run(gpu, plan, buffers, out),
        Plan::Scan(plan) => scan(gpu, plan, buffers, out),
        Plan::Fft(plan) => fft::run(gpu, plan, buffers, out),
        Plan::TopK(plan) => scatter::top_k(gpu, plan, &buffers[0], out),
        Plan::Resample(plan) => resample::run(gpu, plan, buffers, out),
        Plan::Suppress(plan) => suppress::run(gpu, plan, buffers, out),
        Plan::Check(plan) => return check(gpu, plan, &buffers[0], out).map(Some),
    };
    launched.map(|()| None)
}

impl Gpu {
    /// A general shader takes words even where whole vectors would fit.
    fn access(&self, vectors_fit: bool) -> Access {
        if self.mode == GpuMode::Native && vectors_fit { Access::Vectors } else { Access::Words }
    }
}

/// The iterations of a long loop that one dispatch runs. See [`LOOP_BUDGET`].
struct Pass {
    rounds: Range<usize>,
    last: bool,
}

impl Pass {
    /// Cuts `rounds` iterations into passes of at most `most`. An empty loop still has one pass.
    fn all(rounds: usize, most: usize) -> impl Iterator<Item = Self> {
        (0..rounds.max(1)).step_by(most).map(move |first| Self {
            rounds: first..rounds.min(first + most),
            last: first + most >= rounds,
        })
    }

    fn launch<'a>(&self, gpu: &'a Gpu, file: File) -> Launch<'a> {
        self.launch_on_lanes(gpu, file, Width::Bits32)
    }

    fn launch_on_lanes<'a>(&self, gpu: &'a Gpu, file: File, lane: Width) -> Launch<'a> {
        let mut launch = Launch::on_lanes(gpu, file, lane);
        launch
            .parameter("first", self.rounds.start)
            .parameter("end", self.rounds.end)
            .parameter("last", self.last.into());
        launch
    }
}

fn scan(gpu: &Gpu, plan: &Scan, inputs: &[Arc<Allocation>], out: &Allocation) -> Result<()> {
    let lines = plan.outer * plan.chunks();
    Launch::on_lanes(gpu, File::Scan, plan.lane)
        .declare(Declaration::Step("plus", if plan.integer { Op::IntAdd } else { Op::Add }))
        .flag("TOTALS", plan.keeps == Keep::Totals)
        .parameter("lines", lines)
        .parameter("chunks", plan.chunks())
        .parameter("len", plan.len)
        .parameter("inner", plan.inner)
        .input("source", &*inputs[0], plan.lane.into())
        .input("carries", inputs.get(1).map(|carries| &**carries), plan.lane.into())
        .run_each(out, plan.lane.into(), lines * plan.inner)
}

fn check(
    gpu: &Gpu,
    plan: &Check,
    source: &Allocation,
    out: &Allocation,
) -> Result<Arc<Allocation>> {
    let fault = gpu.table(&NO_FAULT)?;
    let [least, count] = plan.rule.range();
    Launch::new(gpu, File::Check)
        .flag("FLOAT", plan.rule.converts())
        .parameter("len", plan.len)
        .parameter("least", least as usize)
        .parameter("count", count as usize)
        .input("source", source, Access::Words)
        .input("fault", &*fault, Access::Atomic)
        .run_each(out, Access::Words, plan.len)?;
    Ok(fault)
}
