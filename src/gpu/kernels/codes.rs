//! The launchers for 8-bit codes.
//!
//! A GEMM runs on cooperative matrices (`byte_matrix.wgsl`) or by packed dot products (`byte_dot.wgsl`), after
//! its right operand has been packed. A long K takes several passes, whose sums are carried as words.

use std::sync::Arc;

use bytemuck::cast_slice;

use super::{Pass, im2col};
use crate::error::Result;
use crate::gpu::launch::Launch;
use crate::gpu::pool::Allocation;
use crate::gpu::shader::{Access, Declaration, File, Name};
use crate::gpu::{Gpu, GpuMode};
use crate::plan::{ByteContraction, Gemm, IntegerUnit, Recode, Recoding};
use crate::tensor::Width;

/// The most of K in a pass, which keeps an emulated shader within its budget of loop rounds.
const PASS_DEPTH: usize = 8192;
/// A packed column is a multiple of the longest step.
const PACKED_STEP: usize = 64;
/// The most taps for the depthwise kernel, and the most that it writes out.
const MOST_TAPS: usize = 1024;
const UNROLLED_TAPS: usize = 9;
/// `SIDE` of `byte_dot.wgsl`, `EXACT` of `byte_matrix.wgsl` and `ROWS` of `byte_depthwise.wgsl`.
const DOT_SIDE: usize = 64;
const EXACT: usize = 512;
const DEPTHWISE_ROWS: usize = 4;

/// The subgroups of a workgroup, and the matrices of each, down and across.
#[derive(Clone, Copy)]
struct MatrixTile {
    warps: [usize; 2],
    matrices: [usize; 2],
}

const MATRIX_TILES: [MatrixTile; 4] = [
    MatrixTile { warps: [4, 1], matrices: [2, 1] },
    MatrixTile { warps: [4, 1], matrices: [2, 2] },
    MatrixTile { warps: [2, 2], matrices: [2, 2] },
    MatrixTile { warps: [2, 2], matrices: [4, 2] },
];

/// How many tiles [`Gpu::forced_tile`] can name.
pub const MATRIX_TILE_COUNT: usize = MATRIX_TILES.len();

impl MatrixTile {
    fn sides(self) -> [usize; 2] {
        [0, 1].map(|axis| 16 * self.warps[axis] * self.matrices[axis])
    }

    fn of(gpu: &Gpu, gemm: &Gemm) -> Self {
        let columns = gemm.columns.len;
        let outputs = gemm.batches() * gemm.rows() * columns;
        let best = match columns {
            ..=16 => 0,
            _ if columns.next_multiple_of(32) * 5 <= columns.next_multiple_of(64) * 4 => 1,
            _ if outputs < 1 << 20 || gemm.depth() <= 128 => 2,
            _ => 3,
        };
        MATRIX_TILES[gpu.forced_tile.map_or(best, |tile| tile % MATRIX_TILE_COUNT)]
    }
}

fn is_depthwise(gemm: &Gemm) -> bool {
    gemm.is_depthwise() && gemm.depth() <= MOST_TAPS
}

fn packed_bytes(gemm: &Gemm) -> usize {
    let line = gemm.depth().max(1).next_multiple_of(PACKED_STEP);
    (gemm.batches() * gemm.columns.len).saturating_mul(line)
}

/// The size of the largest buffer that it needs besides its operands.
pub fn scratch_bytes(plan: &ByteContraction) -> usize {
    let bytes = |gemm: &Gemm| match gemm.depth() {
        _ if is_depthwise(gemm) => 0,
        ..=PASS_DEPTH => packed_bytes(gemm),
        _ => packed_bytes(gemm).max(4 * plan.len),
    };
    plan.gemms.iter().map(bytes).max().unwrap_or(0)
}

/// A [`Recoding`] with its buffers.
struct Tail<'a> {
    recoding: &'a Recoding,
    residual: Option<&'a Allocation>,
    table: Option<Arc<Allocation>>,
}

impl<'a> Tail<'a> {
    fn new(
        gpu: &Gpu,
        recoding: &'a Recoding,
        residual: Option<&'a Arc<Allocation>>,
    ) -> Result<Self> {
        let table = recoding.table.as_ref().map(|table| gpu.table(&**table)).transpose()?;
        Ok(Self { recoding, residual: residual.map(Arc::as_ref), table })
    }

    /// Declares what `codes.wgsl` uses.
    fn declare(&'a self, launch: &mut Launch<'a>, access: Access) {
        let constants = self.recoding.sum.map(|sum| sum.constants()).unwrap_or_default();
        for (index, bits) in constants.into_iter().enumerate() {
            launch.hidden(Name("of_sum", Some(index)), bits);
        }
        launch
            .declare(Declaration::Added)
            .flag("ADDS", self.recoding.sum.is_some())
            .flag("LOOKS_UP", self.table.is_some())
            .input("residual", self.residual, access)
            .input("table", self.table.as_deref(), Width::Bits8.into());
    }
}

pub fn recode(
    gpu: &Gpu,
    plan: &Recode,
    inputs: &[Arc<Allocation>],
    out: &Allocation,
) -> Result<()> {
    let tail = Tail::new(gpu, &plan.recoding, inputs.get(1))?;
    let mut launch = Launch::new(gpu, File::Recode);
    tail.declare(&mut launch, Access::Quads);
    launch.parameter("len", plan.len).input("source", &*inputs[0], Access::Quads);
    launch.run_each(out, Access::Quads, plan.len.div_ceil(4))
}

pub fn contract(
    gpu: &Gpu,
    plan: &ByteContraction,
    inputs: &[Arc<Allocation>],
    out: &Allocation,
) -> Result<()> {
    for gemm in &plan.gemms {
        let rhs = match is_depthwise(gemm) {
            true => inputs[1].clone(),
            false => gpu.prepared(plan.rhs_is_weights, packed_bytes(gemm), |gpu, packed| {
                pack(gpu, gemm, &inputs[1], packed)
            })?,
        };
        let mut carried: Option<Arc<Allocation>> = None;
        for pass in Pass::all(gemm.depth(), PASS_DEPTH) {
            let sums = (!pass.last).then(|| gpu.scratch(4 * plan.len)).transpose()?;
            let launcher =
                Launcher { gpu, plan, gemm, inputs, rhs: &rhs, carried: carried.as_deref() };
            launcher.run(&pass, sums.as_deref().unwrap_or(out))?;
            carried = sums;
        }
    }
    Ok(())
}

fn pack(gpu: &Gpu, gemm: &Gemm, rhs: &Allocation, packed: &Allocation) -> Result<()> {
    let words = packed_bytes(gemm) / 4;
    Launch::new(gpu, File::BytePack)
        .general()
        .parameter("words", words)
        .parameter("line_words", words / gemm.batches() / gemm.columns.len)
        .parameter("depth", gemm.depth())
        .parameter("columns", gemm.columns.len)
        .parameter("column_stride", gemm.columns.stride.cast_unsigned())
        .layout("rhs_batch", &im2col::batch(gemm, 1, false))
        .layout("rhs_row", &gemm.rhs)
        .input("rhs", rhs, Width::Bits8.into())
        .run_each(packed, Access::Words, words)
}

struct Launcher<'a> {
    gpu: &'a Gpu,
    plan: &'a ByteContraction,
    gemm: &'a Gemm,
    inputs: &'a [Arc<Allocation>],
    rhs: &'a Allocation,
    carried: Option<&'a Allocation>,
}

impl Launcher<'_> {
    fn run(&self, pass: &Pass, out: &Allocation) -> Result<()> {
        let Self { gpu, plan, gemm, inputs, rhs, carried } = *self;
        let depthwise = is_depthwise(gemm);
        let (batches, columns) =
            if depthwise { (1, gemm.batches()) } else { (gemm.batches(), gemm.columns.len) };
        let [lhs_batch, out_batch] = [0, 2].map(|buffer| im2col::batch(gemm, buffer, depthwise));
        let contiguous = if depthwise { columns } else { gemm.lhs.channels };
        let fits = |&run: &usize| {
            contiguous.is_multiple_of(run)
                && lhs_batch.is_aligned(run)
                && im2col::pixels(gemm).is_aligned(run)
        };
        let run = [16, 4].into_iter().skip(depthwise.into()).find(fits).unwrap_or(1);
        let is_aligned = columns.is_multiple_of(4)
            && plan.channels.is_multiple_of(4)
            && gemm.out.is_aligned(4)
            && out_batch.is_aligned(4);
        let (words, bytes) = match is_aligned {
            true => (Access::Vectors, Access::Quads),
            false => (Access::Words, Width::Bits8.into()),
        };

        let epilogue = plan.epilogue.as_ref().filter(|_| pass.last);
        let per_channel =
            epilogue.map(|steps| gpu.table(cast_slice(&steps.per_channel))).transpose()?;
        let nothing = Recoding::default();
        let recoding = epilogue.map_or(&nothing, |epilogue| &epilogue.recoding);
        let tail = Tail::new(gpu, recoding, inputs.get(2).filter(|_| pass.last))?;
        let on_matrices = gpu.integer_unit == IntegerUnit::Matrix && gpu.mode == GpuMode::Native;
        let file = match (depthwise, on_matrices) {
            (true, _) => File::ByteDepthwise,
            (_, true) => File::ByteMatrix,
            _ => File::ByteDot,
        };
        let mut launch = pass.launch(gpu, file);
        im2col::declare(&mut launch, gemm, 0);
        tail.declare(&mut launch, bytes);
        let constants = epilogue.map(|epilogue| epilogue.quantizer.constants()).unwrap_or_default();
        for (index, bits) in constants.into_iter().enumerate() {
            launch.hidden(Name("of_codes", Some(index)), bits);
        }
        launch
            .declare(Declaration::Requantized)
            .flag("REQUANTIZES", epilogue.is_some())
            .constant("RUN", run)
            .constant("PIECES", 16 / run)
            .hidden("zero_point", plan.zero_point.into())
            .parameter("batches", batches)
            .parameter("rows", gemm.rows())
            .parameter("columns", columns)
            .parameter("channels", plan.channels)
            .parameter("line_words", packed_bytes(gemm) / 4 / gemm.batches() / gemm.columns.len)
            .layout("lhs_batch", &lhs_batch)
            .layout("out_batch", &out_batch)
            .layout("out_row", &gemm.out)
            .input("lhs", &*inputs[0], if run == 16 { Access::Vectors } else { Access::Words })
            .input("per_channel", per_channel.as_deref(), words)
            .input("carried", carried, words)
            .work(gemm.products() / gemm.depth().max(1) as u64 * pass.rounds.len() as u64 / 4);
        let access = if epilogue.is_some() { bytes } else { words };

        if depthwise {
            let is_short = !launch.is_emulated() && (1..=UNROLLED_TAPS).contains(&gemm.depth());
            let weights = if is_aligned && gemm.rhs.is_aligned(4) {
                Access::Quads
            } else {
                Width::Bits8.into()
            };
            return launch
                .constant("TAPS", if is_short { gemm.depth() } else { 1 })
                .layout("rhs_row", &gemm.rhs)
                .input("rhs", rhs, weights)
                .run_each(out, access, gemm.rows().div_ceil(DEPTHWISE_ROWS) * columns.div_ceil(4));
        }
        let [height, width] = match on_matrices {
            true => declare_tile(&mut launch, MatrixTile::of(gpu, gemm), pass.rounds.len()),
            false => [DOT_SIDE; 2],
        };
        let [down, across] = [gemm.rows().div_ceil(height), columns.div_ceil(width)];
        launch
            .parameter("tiles_down", down)
            .parameter("tiles_across", across)
            .input("rhs", rhs, Access::Vectors)
            .run(out, access, batches * down * across)
    }
}

/// Returns the tile's rows and columns.
fn declare_tile(launch: &mut Launch, tile: MatrixTile, depth: usize) -> [usize; 2] {
    let MatrixTile { warps, matrices } = tile;
    let slices = if depth.div_ceil(32) % 2 == 1 && depth < EXACT { 2 } else { 4 };
    let [lhs_loads, rhs_loads] =
        tile.sides().map(|side| (side * slices).div_ceil(32 * warps[0] * warps[1]));
    launch
        .constant("WARPS_DOWN", warps[0])
        .constant("WARPS_ACROSS", warps[1])
        .constant("DOWN", matrices[0])
        .constant("ACROSS", matrices[1])
        .constant("READS", 2 * matrices[1])
        .constant("SLICES", slices)
        .constant("STEP", 16 * slices)
        .constant("BLOCKS", depth.div_ceil(EXACT))
        .constant("LHS_LOADS", lhs_loads)
        .constant("RHS_LOADS", rhs_loads);
    tile.sides()
}
