//! Running a transposed convolution's stride phases side by side, in one dispatch or with split-K in two.
//!
//! A small phase leaves most of a card idle, and wgpu puts a barrier between dispatches that write one buffer.

use super::{GemmLauncher, SCRATCH_BYTES};
use crate::error::Result;
use crate::gpu::GpuMode;
use crate::gpu::kernels::tiles::{DISPATCH, GemmSize, Tile};
use crate::gpu::kernels::{LOOP_BUDGET, Pass, im2col};
use crate::gpu::launch::Launch;
use crate::gpu::shader::Access;
use crate::plan::KC;

/// A parameter that differs among them is a chain of selections.
const MOST_PHASES: usize = 16;
/// How much longer a shared shader takes: it divides by sizes that are no longer constants.
const SHARING_COST: f64 = 1.1;

/// What makes the phases' shaders the same, and keeps their partial sums apart.
#[derive(Clone, Copy)]
pub struct Phase {
    /// The most spatial axes, and the most blocks of K, that any phase has.
    pub axes: usize,
    pub most_blocks: usize,
    /// Where this one's partial sums start.
    pub partial_start: usize,
}

pub fn run(phases: &[GemmLauncher]) -> Result<()> {
    match shared_tile(phases) {
        Some((tile, split_k)) if run_together(phases, tile, split_k)? => Ok(()),
        _ => phases.iter().try_for_each(GemmLauncher::run),
    }
}

/// The tile, and whether to split K, if the phases are quicker together.
fn shared_tile(phases: &[GemmLauncher]) -> Option<(Tile, bool)> {
    let first = phases.first()?;
    let is_one_pass = |phase: &GemmLauncher| {
        !phase.depthwise
            && phase.packed_rhs_len().is_none()
            && phase.size.blocks() <= LOOP_BUDGET / KC
    };
    // The shader is compiled for the sizes, which an eager call would not repay.
    let is_compiled = first.gpu.mode == GpuMode::Native && first.gpu.command_list.is_some();
    if !is_compiled || phases.len() > MOST_PHASES || !phases.iter().all(is_one_pass) {
        return None;
    }
    let depth = phases.iter().map(|phase| phase.size.depth).sum::<usize>() / phases.len();
    let size = GemmSize { batches: phases.len() * first.size.batches, depth, ..first.size };
    let time = |launcher: &GemmLauncher| {
        let (tile, split_k) = launcher.choose();
        launcher.size.nanoseconds(tile, split_k) as f64 + DISPATCH
    };
    let together = GemmLauncher { size, ..*first };
    (SHARING_COST * time(&together) < phases.iter().map(time).sum()).then(|| together.choose())
}

/// Returns whether they could be merged. If not, nothing has run.
fn run_together(phases: &[GemmLauncher], tile: Tile, split_k: bool) -> Result<bool> {
    let axes = phases.iter().map(|phase| im2col::real_axes(phase.gemm)).max().unwrap_or(0);
    let most_blocks = phases.iter().map(|phase| phase.size.blocks()).max().unwrap_or(0);
    let mut partial_bytes = 0;
    let mut placed = Vec::new();
    for launcher in phases {
        let phase = Some(Phase { axes, most_blocks, partial_start: partial_bytes / 4 });
        let pass = Pass { rounds: 0..launcher.size.blocks(), last: true };
        partial_bytes += launcher.size.block_bytes() * pass.rounds.len();
        placed.push((GemmLauncher { phase, ..*launcher }, pass));
    }
    if split_k && partial_bytes > SCRATCH_BYTES {
        return Ok(false);
    }

    let GemmLauncher { gpu, out, .. } = phases[0];
    let access = phases[0].out_access();
    if phases.iter().any(|phase| phase.out_access() != access) {
        return Ok(false);
    }
    let partial = split_k.then(|| gpu.scratch(partial_bytes)).transpose()?;
    let sums = placed.iter().map(|(launcher, pass)| {
        let (mut launch, groups) = launcher.gemm_launch(pass, tile, split_k);
        launcher.epilogue(&mut launch, !split_k);
        (launch, groups)
    });
    let Some((mut sums, groups)) = Launch::merged(sums.collect()) else { return Ok(false) };
    let Some(partial) = &partial else { return sums.run(out, access, groups).map(|()| true) };
    let totals = placed.iter().map(|(launcher, pass)| launcher.add_blocks(pass, Some(partial)));
    let Some((mut totals, total_groups)) = Launch::merged(totals.collect()) else {
        return Ok(false);
    };
    sums.run(partial, Access::Vectors, groups)?;
    totals.run(out, access, total_groups).map(|()| true)
}
