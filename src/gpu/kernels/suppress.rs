//! The launcher for non-maximum suppression: sort each list's scores, and then let one workgroup choose
//! its boxes. The dispatches are enough for the worst case, and return at once when a list is done.

use std::sync::Arc;

use super::scatter::Tables;
use super::{LOOP_BUDGET, Pass, copy};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::gpu::launch::Launch;
use crate::gpu::pool::Allocation;
use crate::gpu::shader::{Access, File};
use crate::plan::{Layout, Region, Suppress};
use crate::tensor::Width;

/// What a list keeps between dispatches, in words: three counts, and a bit for each box of the largest block.
const PROGRESS_WORDS: usize = 3 + 256 / 32;

pub fn progress_bytes(plan: &Suppress) -> usize {
    4 * PROGRESS_WORDS * plan.lists()
}

pub fn run(gpu: &Gpu, plan: &Suppress, inputs: &[Arc<Allocation>], out: &Allocation) -> Result<()> {
    let scores = plan.lists() * plan.len;
    let keys = gpu.scratch(4 * scores)?;
    Launch::new(gpu, File::ScoreKeys)
        .parameter("len", scores)
        .parameter("has_threshold", plan.score_threshold.is_some().into())
        .hidden("threshold", plan.score_threshold.unwrap_or_default().to_bits())
        .input("scores", &*inputs[1], Access::Words)
        .run_each(&keys, Access::Words, scores)?;
    let sorted = Tables::from(plan).sort(gpu, &keys)?.expect("a list has boxes");

    let all = [plan.lists() * plan.cap];
    let everywhere = Region::new(Layout::contiguous(&[]).broadcast(&all), Layout::contiguous(&all));
    copy(gpu, &everywhere, Width::Bits32, &*gpu.table(&(-1_i32).to_ne_bytes())?, out)?;

    // A block has a round for each block of boxes that have stayed before it, and one for itself.
    let side = gpu.device.context.invocations;
    let rounds = (0..plan.len.div_ceil(side)).map(|block| block.min(plan.cap.div_ceil(side)) + 1);
    let progress = gpu.scratch(progress_bytes(plan))?;
    Pass::all(rounds.sum(), LOOP_BUDGET / (2 * side)).try_for_each(|pass| {
        Tables::from(plan)
            .declare(&mut Launch::new(gpu, File::Suppress))
            // Hidden, so that all passes share one shader.
            .hidden("resumes", (pass.rounds.start > 0).into())
            .hidden("rounds", pass.rounds.len() as u32)
            .constant("PROGRESS_WORDS", PROGRESS_WORDS)
            .parameter("lists_per_image", plan.lists_per_image)
            .parameter("cap", plan.cap)
            .hidden("threshold", plan.iou_threshold.to_bits())
            .input("sorted", &*sorted, Access::Words)
            .input("boxes", &*inputs[0], Access::Words)
            .input("classes", inputs.get(2).map(|classes| &**classes), Access::Words)
            .input("progress", &*progress, Access::Atomic)
            .run(out, Access::Words, plan.lists())
    })
}
