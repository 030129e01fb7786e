//! The shapes of a contraction's tile, and choosing one.

use crate::plan::KC;

/// The multiprocessors of a large card. A wrong guess costs only speed.
const PROCESSORS: usize = 132;
/// What a workgroup's start and end cost, in products of each output; and a second dispatch, in nanoseconds.
const OVERHEAD_DEPTH: usize = 45;
const DISPATCH: f64 = 2500.0;
/// The bytes of blocks' sums that are written and read back in a nanosecond.
const PARTIAL_RATE: f64 = 20_000.0;

/// `down × across` invocations, each with `rows` rows of `vectors` groups of four columns, which take
/// `step` products at a time.
#[derive(Clone, Copy)]
pub struct Tile {
    pub down: usize,
    pub across: usize,
    pub rows: usize,
    pub vectors: usize,
    pub step: usize,
    /// The products that a busy multiprocessor does in a nanosecond: for one block, and for several,
    /// whose totals take registers too.
    rates: [usize; 2],
    /// The nanoseconds that a lone workgroup takes for each `k`.
    latency: usize,
    /// How many workgroups a multiprocessor overlaps.
    resident: usize,
}

/// The costs were fitted to an H200's times for every tile on a hundred layers of ResNet-50,
/// MobileNetV2, ConvNeXt-T and ViT-B, at batch 1 and 32. There the choice loses 1% to the best.
#[rustfmt::skip]
const TILES: [Tile; 8] = [
    Tile { down: 16, across: 16, rows: 8, vectors: 2, step: 16, rates: [179, 195], latency: 57, resident: 1 },
    Tile { down: 16, across: 8, rows: 8, vectors: 2, step: 8, rates: [184, 153], latency: 73, resident: 3 },
    Tile { down: 8, across: 16, rows: 8, vectors: 2, step: 8, rates: [180, 150], latency: 66, resident: 4 },
    Tile { down: 8, across: 16, rows: 8, vectors: 1, step: 8, rates: [168, 162], latency: 45, resident: 4 },
    Tile { down: 16, across: 8, rows: 4, vectors: 3, step: 16, rates: [156, 178], latency: 52, resident: 2 },
    Tile { down: 16, across: 8, rows: 4, vectors: 1, step: 16, rates: [119, 118], latency: 29, resident: 5 },
    Tile { down: 8, across: 8, rows: 4, vectors: 1, step: 16, rates: [108, 108], latency: 26, resident: 11 },
    Tile { down: 16, across: 8, rows: 2, vectors: 1, step: 32, rates: [76, 81], latency: 13, resident: 2 },
];

/// Matrix products of one size.
#[derive(Clone, Copy)]
pub struct Problem {
    pub batches: usize,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
}

impl Problem {
    pub fn blocks(self) -> usize {
        self.depth.div_ceil(KC).max(1)
    }

    /// The size of one block's sums, with the rows padded to whole vectors.
    pub fn block_bytes(self) -> usize {
        4 * self.batches * self.rows * self.columns.next_multiple_of(4)
    }

    /// The tile that should be quickest within `room` bytes of workgroup memory, and whether to sum the
    /// blocks side by side.
    pub fn choose(self, room: usize, may_split: bool) -> (Tile, bool) {
        let tiles = TILES.into_iter().filter(|tile| tile.workgroup_bytes() <= room);
        let choices = tiles.flat_map(|tile| [(tile, false), (tile, may_split)]);
        choices
            .min_by_key(|&(tile, split)| self.nanoseconds(tile, split))
            .unwrap_or((Tile::SMALLEST, false))
    }

    fn nanoseconds(self, tile: Tile, split: bool) -> u64 {
        let [down, across] = tile.counts(self);
        let (pieces, depth) = if split { (self.blocks(), KC) } else { (1, self.depth) };
        let each = (self.batches * down * across * pieces).div_ceil(PROCESSORS);
        let rate = tile.rates[usize::from(depth > KC)];
        let busy = (each * tile.height() * tile.width()) as f64 / rate as f64;
        let waiting = (each.div_ceil(tile.resident) * tile.latency) as f64;
        let sums =
            busy.hypot(waiting) * (depth.next_multiple_of(tile.step) + OVERHEAD_DEPTH) as f64;
        let adding_up = DISPATCH + (self.block_bytes() * pieces) as f64 / PARTIAL_RATE;
        (sums + if split { adding_up } else { 0.0 }) as u64
    }
}

impl Tile {
    /// Emulated arithmetic is slow in any tile, and one that is small and always the same compiles fast.
    pub const SMALLEST: Self =
        Self { down: 4, across: 4, rows: 4, vectors: 1, step: 16, ..TILES[0] };

    pub fn height(self) -> usize {
        self.down * self.rows
    }

    pub fn width(self) -> usize {
        self.across * self.vectors * 4
    }

    /// How many cover a matrix, down and across.
    pub fn counts(self, problem: Problem) -> [usize; 2] {
        [problem.rows.div_ceil(self.height()), problem.columns.div_ceil(self.width())]
    }

    fn workgroup_bytes(self) -> usize {
        2 * 4 * self.step * (self.height() + 4 + self.width())
    }
}
