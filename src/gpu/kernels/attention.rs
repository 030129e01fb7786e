//! The launcher for fused attention.

use std::sync::Arc;

use super::{LOOP_BUDGET, Pass};
use crate::error::Result;
use crate::gpu::pool::Allocation;
use crate::gpu::shader::{Access, Declaration, File};
use crate::gpu::{Gpu, GpuMode};
use crate::plan::{Attention, CHUNK, Layout, Op};

/// The keys in a block, and the columns of the values in a tile.
const SIDE: usize = 64;
/// The loop iterations that a round may take in an emulated shader, where none is unrolled.
const EMULATED_ROUND: usize = 2048;
/// Workgroups enough to fill a large card twice.
const MANY_TILES: usize = 512;
/// Scores are spilled for a multiple of this many tiles at a time, which is three for each multiprocessor of a large
/// card, and take at most so many bytes. Longer rows are computed twice instead.
const SPILLED_TILES: usize = 396;
const SPILL_BYTES: usize = 288 << 20;

/// A workgroup of `down` × 16 invocations, each with `rows` queries.
#[derive(Clone, Copy)]
struct Tile {
    down: usize,
    rows: usize,
}

const TILES: [Tile; ATTENTION_TILE_COUNT] =
    [Tile { down: 8, rows: 8 }, Tile { down: 8, rows: 4 }, Tile { down: 4, rows: 4 }];

/// How many tiles [`Gpu::forced_tile`] can name.
pub const ATTENTION_TILE_COUNT: usize = 3;

impl Tile {
    fn of(gpu: &Gpu, plan: &Attention) -> Self {
        let room = gpu.device.context.limits.max_compute_workgroup_storage_size as usize;
        let fits = |tile: &&Self| 4 * 32 * (tile.height() + SIDE + 8) <= room;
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
        *TILES[tallest..].iter().find(fits).unwrap_or(&TILES[2])
    }

    fn height(self) -> usize {
        self.down * self.rows
    }

    fn count(self, plan: &Attention) -> usize {
        plan.heads() * plan.queries().div_ceil(self.height()) * plan.width().div_ceil(SIDE)
    }

    fn threads(self) -> usize {
        16 * self.down
    }
}

fn blocks(plan: &Attention) -> usize {
    plan.keys().div_ceil(SIDE)
}

fn chunks(plan: &Attention) -> usize {
    plan.keys().div_ceil(CHUNK).next_power_of_two()
}

/// All the rounds, and the most in a pass.
fn rounds(gpu: &Gpu, plan: &Attention) -> [usize; 2] {
    let all = 2 * blocks(plan);
    [all, if gpu.mode == GpuMode::Emulated { LOOP_BUDGET / EMULATED_ROUND } else { all }]
}

/// The shader's scratch memory: a slot for each of `count` tiles, with `len` vectors for each invocation.
#[derive(Clone, Copy)]
struct Slots {
    count: usize,
    len: usize,
}

impl Slots {
    /// For what the invocations keep between passes.
    fn of_state(gpu: &Gpu, plan: &Attention, tile: Tile) -> Self {
        let [all, most] = rounds(gpu, plan);
        Self {
            count: tile.count(plan),
            len: if all > most { 3 * tile.rows + chunks(plan) } else { 0 },
        }
    }

    /// For the scores, if enough tiles' fit to keep the card busy.
    fn of_scores(gpu: &Gpu, plan: &Attention, tile: Tile) -> Option<Self> {
        let all = Self { count: tile.count(plan), len: blocks(plan) * tile.rows };
        let room = SPILL_BYTES.min(gpu.device.largest_binding());
        let fitting = room / Self { count: 1, ..all }.bytes(tile);
        let count =
            if all.count <= fitting { all.count } else { fitting - fitting % SPILLED_TILES };
        // The self-check has one of its tiles go without.
        let is_wanted =
            gpu.mode == GpuMode::Native && blocks(plan) > 1 && gpu.forced_tile != Some(1);
        (is_wanted && count > 0).then_some(Self { count, ..all })
    }

    fn bytes(self, tile: Tile) -> usize {
        (16 * tile.threads() * self.len).saturating_mul(self.count)
    }
}

/// The size of the state that it keeps between passes.
pub fn state_bytes(gpu: &Gpu, plan: &Attention) -> usize {
    let tile = Tile::of(gpu, plan);
    Slots::of_state(gpu, plan, tile).bytes(tile)
}

pub fn run(
    gpu: &Gpu,
    plan: &Attention,
    inputs: &[Arc<Allocation>],
    out: &Allocation,
) -> Result<()> {
    let tile = Tile::of(gpu, plan);
    let [all, most] = rounds(gpu, plan);
    let allocated = |slots: Slots| gpu.scratch(slots.bytes(tile)).map(|scratch| (slots, scratch));
    // Spilling only saves time, so it gives way where memory is short.
    let spilled = Slots::of_scores(gpu, plan, tile).and_then(|slots| allocated(slots).ok());
    let spills = spilled.is_some();
    let (slots, scratch) =
        spilled.map_or_else(|| allocated(Slots::of_state(gpu, plan, tile)), Ok)?;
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
            .threads(tile.threads())
            .at_most_groups(slots.count)
            .work(2 * plan.products() / all as u64 * pass.rounds.len() as u64)
            .declare(Declaration::Step("exponential", Op::Exp))
            .flag("BIASED", bias.is_some())
            .flag("FALLS_BACK", fallback.is_some())
            .flag("IN_PASSES", all > most)
            .flag("SPILLS", spills)
            .flag("ONE_BLOCK", blocks(plan) == 1)
            .constant("DOWN", tile.down)
            .constant("ROWS", tile.rows)
            .constant("QUADS", tile.rows / 4)
            .constant("LOADS", 16 / tile.down)
            .constant("CHUNKS", chunks(plan))
            .hidden("scale", plan.scale.to_bits())
            .parameter("heads", plan.heads())
            .parameter("queries", plan.queries())
            .parameter("keys", plan.keys())
            .parameter("depth", plan.depth())
            .parameter("width", plan.width())
            .parameter("slices", plan.depth().div_ceil(16))
            .parameter("blocks", blocks(plan))
            .parameter("slots", slots.count)
            .parameter("slot_len", slots.len)
            .parameter("tiles_down", plan.queries().div_ceil(tile.height()))
            .parameter("tiles_across", plan.width().div_ceil(SIDE))
            .parameter("bias_step", bias_layout.axes[4].stride.cast_unsigned())
            .parameter("fallback_step", fallback_layout.axes[4].stride.cast_unsigned())
            .input("query", &*inputs[0], access(query))
            .input("key", &*inputs[1], access(key))
            .input("value", &*inputs[2], access(value))
            .input("bias", bias, Access::Words)
            .input("fallback", fallback, Access::Words)
            .input("scratch", &*scratch, Access::Scratch)
            .run(out, access(&plan.out), tile.count(plan))
    })
}
