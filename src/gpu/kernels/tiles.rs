//! The tile shapes of the GEMM shader, and the cost model that picks one and decides on split-K.

use crate::plan::KC;

/// The multiprocessors of a large card. A wrong guess costs only speed.
const PROCESSORS: usize = 132;
/// The cost of a workgroup's prologue and epilogue, as an equivalent length of K.
const OVERHEAD_DEPTH: usize = 45;
/// The cost of one more dispatch, in nanoseconds.
pub const DISPATCH: f64 = 2500.0;
/// The bytes of split-K's partial sums that are written and read back in a nanosecond.
const PARTIAL_RATE: f64 = 20_000.0;

/// A workgroup of `down × across` invocations. Each accumulates `rows` rows by `vectors` vectors of
/// four columns in registers, and K is staged in workgroup memory `step` at a time.
#[derive(Clone, Copy)]
pub struct Tile {
    pub down: usize,
    pub across: usize,
    pub rows: usize,
    pub vectors: usize,
    pub step: usize,
    /// The multiply-adds that a saturated multiprocessor does in a nanosecond: where K is one
    /// block, and where it is several, whose totals take registers too.
    rates: [usize; 2],
    /// The nanoseconds that a lone workgroup takes for each `k`.
    latency: usize,
    /// Occupancy: how many workgroups a multiprocessor runs at once.
    resident: usize,
}

/// How many tiles [`Gpu::forced_tile`](crate::gpu::Gpu) can name.
pub const TILE_COUNT: usize = 11;

/// The costs were fitted to an H200's times for every tile on a hundred layers of ResNet-50,
/// MobileNetV2, ConvNeXt-T and ViT-B, at batch 1 and 32. There the choice loses 1% to the best. The last three
/// are for 32, 16 and 4 columns, and were fitted on a U-Net, an upscaler and a codec.
#[rustfmt::skip]
const TILES: [Tile; TILE_COUNT] = [
    Tile { down: 16, across: 16, rows: 8, vectors: 2, step: 16, rates: [179, 195], latency: 57, resident: 1 },
    Tile { down: 16, across: 8, rows: 8, vectors: 2, step: 8, rates: [184, 153], latency: 73, resident: 3 },
    Tile { down: 8, across: 16, rows: 8, vectors: 2, step: 8, rates: [180, 150], latency: 66, resident: 4 },
    Tile { down: 8, across: 16, rows: 8, vectors: 1, step: 8, rates: [168, 162], latency: 45, resident: 4 },
    Tile { down: 16, across: 8, rows: 4, vectors: 3, step: 16, rates: [156, 178], latency: 52, resident: 2 },
    Tile { down: 16, across: 8, rows: 4, vectors: 1, step: 16, rates: [119, 118], latency: 29, resident: 5 },
    Tile { down: 8, across: 8, rows: 4, vectors: 1, step: 16, rates: [108, 108], latency: 26, resident: 11 },
    Tile { down: 16, across: 8, rows: 2, vectors: 1, step: 32, rates: [76, 81], latency: 13, resident: 2 },
    Tile { down: 32, across: 4, rows: 8, vectors: 2, step: 8, rates: [135, 125], latency: 80, resident: 3 },
    Tile { down: 32, across: 4, rows: 8, vectors: 1, step: 8, rates: [96, 90], latency: 55, resident: 4 },
    Tile { down: 64, across: 1, rows: 2, vectors: 1, step: 16, rates: [23, 26], latency: 30, resident: 8 },
];

/// The sizes of a batched GEMM: M is `rows`, N is `columns` and K is `depth`.
#[derive(Clone, Copy)]
pub struct GemmSize {
    pub batches: usize,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
}

impl GemmSize {
    /// The number of blocks of K.
    pub fn blocks(self) -> usize {
        self.depth.div_ceil(KC).max(1)
    }

    /// The size of one block's sums, with the rows padded to whole vectors.
    pub fn block_bytes(self) -> usize {
        4 * self.batches * self.rows * self.columns.next_multiple_of(4)
    }

    /// The tile that should be fastest, and whether to split K.
    pub fn choose(self, tiles: impl Iterator<Item = Tile>, may_split_k: bool) -> (Tile, bool) {
        let choices = tiles.flat_map(|tile| [(tile, false), (tile, may_split_k)]);
        choices
            .min_by_key(|&(tile, split_k)| self.nanoseconds(tile, split_k))
            .unwrap_or((Tile::SMALLEST, false))
    }

    /// The estimated time. Each k costs a smooth maximum of a throughput bound and a latency bound.
    pub fn nanoseconds(self, tile: Tile, split_k: bool) -> u64 {
        let [down, across] = tile.counts(self);
        let splits = if split_k { self.blocks() } else { 1 };
        let depth = if split_k { KC } else { self.depth };
        let per_processor = (self.batches * down * across * splits).div_ceil(PROCESSORS);
        let rate = tile.rates[usize::from(depth > KC)];
        let throughput_bound = (per_processor * tile.height() * tile.width()) as f64 / rate as f64;
        let latency_bound = (per_processor.div_ceil(tile.resident) * tile.latency) as f64;
        let sums = throughput_bound.hypot(latency_bound)
            * (depth.next_multiple_of(tile.step) + OVERHEAD_DEPTH) as f64;
        let second_dispatch = DISPATCH + (self.block_bytes() * splits) as f64 / PARTIAL_RATE;
        (sums + if split_k { second_dispatch } else { 0.0 }) as u64
    }
}

impl Tile {
    /// Emulated arithmetic is slow in any tile, and one that is small and always the same compiles fast.
    pub const SMALLEST: Self =
        Self { down: 4, across: 4, rows: 4, vectors: 1, step: 16, ..TILES[0] };

    /// Those that need no more invocations, and no more bytes of workgroup memory.
    pub fn all_within(invocations: usize, room: usize) -> impl Iterator<Item = Self> {
        TILES.into_iter().filter(move |tile| {
            tile.down * tile.across <= invocations && tile.workgroup_bytes() <= room
        })
    }

    pub fn height(self) -> usize {
        self.down * self.rows
    }

    pub fn width(self) -> usize {
        self.across * self.vectors * 4
    }

    /// How many tiles cover a matrix, down and across.
    pub fn counts(self, problem: GemmSize) -> [usize; 2] {
        [problem.rows.div_ceil(self.height()), problem.columns.div_ceil(self.width())]
    }

    fn workgroup_bytes(self) -> usize {
        2 * 4 * self.step * (self.height() + 4 + self.width())
    }
}
