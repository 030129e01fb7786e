//! The launcher for fused attention.

use std::sync::Arc;

use super::{LOOP_BUDGET, Pass};
use crate::error::Result;
use crate::gpu::pool::Allocation;
use crate::gpu::shader::{Access, Declaration, File};
use crate::gpu::{Gpu, GpuMode};
use crate::plan::{Attention, CHUNK, Layout, Op};

/// The keys in a round, and the columns of the values in a tile.
const SIDE: usize = 64;
/// The loop iterations that a round may take in an emulated shader, where none is unrolled.
const EMULATED_ROUND: usize = 2048;
/// Workgroups enough to fill a large card twice.
const MANY_TILES: usize = 512;

/// A workgroup of `down` × 16 invocations, each with `rows` queries.
#[derive(Clone, Copy)]
struct Tile {
    down: usize,
    rows: usize,
}

const TILES: [Tile; 4] = [
    Tile { down: 8, rows: 8 },
    Tile { down: 8, rows: 4 },
    Tile { down: 4, rows: 4 },
    Tile { down: 1, rows: 4 },
];

/// How many tiles [`Gpu::forced_tile`] can name.
pub const ATTENTION_TILE_COUNT: usize = 3;

/// The columns of the queries that a workgroup has room for.
fn staged_depth(plan: &Attention) -> usize {
    plan.depth().next_multiple_of(SIDE)
}

impl Tile {
    fn of(gpu: &Gpu, plan: &Attention) -> Self {
        let room = gpu.device.context.limits.max_compute_workgroup_storage_size as usize;
        let fits = |tile: &&Self| {
            4 * ((staged_depth(plan) + SIDE) * (tile.height() + 4) + 32 * (SIDE + 4)) <= room
        };
        let fills = |tile: Self| {
            tile.count(plan) >= MANY_TILES
                && plan.queries().next_multiple_of(tile.height()) * 10 <= plan.queries() * 11
        };
        let tallest = match gpu.forced_tile {
            _ if gpu.mode == GpuMode::Emulated => 2,
            Some(tile) => tile % ATTENTION_TILE_COUNT,
            None if fills(TILES[0]) => 0,
            None => 1 + usize::from(TILES[1].count(plan) < MANY_TILES / 4),
        };
        *TILES[tallest..].iter().find(fits).unwrap_or(&TILES[3])
    }

    fn height(self) -> usize {
        self.down * self.rows
    }

    fn count(self, plan: &Attention) -> usize {
        plan.heads() * plan.queries().div_ceil(self.height()) * plan.width().div_ceil(SIDE)
    }

    /// What an invocation keeps between passes: eleven words for each row, and the sums of 32 chunks.
    fn state_words(self) -> usize {
        11 * self.rows + 32
    }
}

/// The rounds that only look for the maxima, all the rounds, and the most in a pass.
fn rounds(gpu: &Gpu, plan: &Attention) -> [usize; 3] {
    let blocks = plan.keys().div_ceil(SIDE);
    let scans = if blocks > 1 { blocks } else { 0 };
    let most =
        if gpu.mode == GpuMode::Emulated { LOOP_BUDGET / EMULATED_ROUND } else { scans + blocks };
    [scans, scans + blocks, most]
}

/// The size of the state that it keeps between passes.
pub fn state_bytes(gpu: &Gpu, plan: &Attention) -> usize {
    let [_, all, most] = rounds(gpu, plan);
    let tile = Tile::of(gpu, plan);
    if all > most {
        (4 * 16 * tile.down * tile.state_words()).saturating_mul(tile.count(plan))
    } else {
        0
    }
}

pub fn run(
    gpu: &Gpu,
    plan: &Attention,
    inputs: &[Arc<Allocation>],
    out: &Allocation,
) -> Result<()> {
    let tile = Tile::of(gpu, plan);
    let [scans, all, most] = rounds(gpu, plan);
    let progress = gpu.scratch(state_bytes(gpu, plan))?;
    let [query, key, value] = &plan.operands;
    let [bias, fallback] = plan.optional_inputs().map(|input| input.map(|input| &*inputs[input]));
    let absent = Layout::contiguous(&[]).broadcast(&[1; 5]);
    let [bias_layout, fallback_layout] =
        [&plan.bias, &plan.fallback].map(|layout| layout.as_ref().unwrap_or(&absent));
    let access = |layout: &Layout| {
        let rows = Layout::new(layout.offset, layout.axes[..4].iter().copied());
        gpu.access(rows.is_aligned(4) && layout.axes[4].len.is_multiple_of(4))
    };
    Pass::all(all, most).try_for_each(|pass| {
        let mut launch = pass.launch(gpu, File::Attention);
        for (head, pitch, layout) in [
            ("query_head", "query_pitch", query),
            ("key_head", "key_pitch", key),
            ("value_head", "value_pitch", value),
            ("bias_head", "bias_pitch", bias_layout),
            ("fallback_head", "fallback_pitch", fallback_layout),
            ("out_head", "out_pitch", &plan.out),
        ] {
            let heads = Layout::new(layout.offset, layout.axes[..3].iter().copied());
            launch
                .layout(head, &heads.coalesced())
                .parameter(pitch, layout.axes[3].stride.cast_unsigned());
        }
        launch
            .threads(16 * tile.down)
            .work(2 * plan.products() / all as u64 * pass.rounds.len() as u64)
            .declare(Declaration::Step("exponential", Op::Exp))
            .flag("BIASED", bias.is_some())
            .flag("FALLS_BACK", fallback.is_some())
            .flag("IN_PASSES", all > most)
            .constant("DOWN", tile.down)
            .constant("ROWS", tile.rows)
            .constant("LOADS", 16 / tile.down)
            .constant("DEPTH", staged_depth(plan))
            .constant("QUERY_LOADS", tile.rows * staged_depth(plan) / SIDE)
            .constant("CHUNKS", plan.keys().div_ceil(CHUNK).next_power_of_two())
            .constant("STATE_WORDS", tile.state_words())
            .hidden("scale", plan.scale.to_bits())
            .parameter("heads", plan.heads())
            .parameter("queries", plan.queries())
            .parameter("keys", plan.keys())
            .parameter("depth", plan.depth())
            .parameter("width", plan.width())
            .parameter("slices", plan.depth().div_ceil(16))
            .parameter("blocks", all - scans)
            .parameter("scans", scans)
            .parameter("tiles_down", plan.queries().div_ceil(tile.height()))
            .parameter("tiles_across", plan.width().div_ceil(SIDE))
            .parameter("bias_step", bias_layout.axes[4].stride.cast_unsigned())
            .parameter("fallback_step", fallback_layout.axes[4].stride.cast_unsigned())
            .input("query", &*inputs[0], access(query))
            .input("key", &*inputs[1], access(key))
            .input("value", &*inputs[2], access(value))
            .input("bias", bias, Access::Words)
            .input("fallback", fallback, Access::Words)
            .input("progress", &*progress, Access::Atomic)
            .run(out, access(&plan.out), tile.count(plan))
    })
}
