//! The launcher for GEMMs, and so for matmul and convolution:
//!
//! ```text
//! out[b, m, n] = epilogue(Σ_k lhs[b, m, k] × rhs[b, k, n])
//! ```
//!
//! `lhs` is read through implicit im2col. K is cut into blocks of [`KC`]: each block is one `fma`
//! chain, and the blocks are added in ascending order. Every path below keeps that order, so the
//! choice among them changes only the time.
//!
//! - **Tiled** (`contraction.wgsl`): a workgroup computes one output [`Tile`], over all of K.
//! - **Split-K**, when there are too few tiles to fill the device: a workgroup computes one block
//!   of one tile into scratch memory, and `split_k.wgsl` then adds the blocks and applies the
//!   epilogue.
//! - **Depthwise** (`depthwise.wgsl`, or `sliding.wgsl` for small windows): each group has one
//!   column, so the groups become the columns of one matrix and no tile is staged.
//!
//! In a pipeline, a transposed convolution's stride phases may share their dispatches ([`phases`]).
//!
//! A K that is too long for one dispatch takes several passes, each continuing the totals in `out`.

mod phases;

use std::sync::Arc;

use super::tiles::{GemmSize, Tile};
use super::{LOOP_BUDGET, Pass, copy, im2col};
use crate::error::Result;
use crate::gpu::launch::Launch;
use crate::gpu::pool::Allocation;
use crate::gpu::shader::{Access, Declaration, File, Name};
use crate::gpu::{Gpu, GpuMode};
use crate::plan::{
    Axis, Contraction, EpilogueOperand, EpilogueSteps, Gemm, KC, Layout, Operands, Region,
    WindowAxis,
};
use crate::tensor::Width;

/// The workgroup sizes of `depthwise.wgsl` and `sliding.wgsl`, and of `split_k.wgsl`.
const DEPTHWISE_THREADS: usize = 128;
const SPLIT_K_THREADS: usize = 64;
/// The most partial sums that an invocation of `split_k.wgsl` loads at once.
const BLOCKS_PER_LOAD: usize = 16;
/// The most scratch memory for split-K's partial sums, or for a packed operand.
pub const SCRATCH_BYTES: usize = 128 << 20;
/// From this many rows up, a right operand that cannot be loaded in vectors is packed first.
const ROWS_WORTH_A_COPY: usize = 1024;
/// The kernels that have no cost model split K where the result is smaller than this.
const DEPTHWISE_SPLIT_BYTES: usize = 1 << 20;
const EMULATED_SPLIT_BYTES: usize = 1 << 10;
/// Invocations enough to fill a large card.
const MANY_INVOCATIONS: usize = 32 << 10;

pub fn run(
    gpu: &Gpu,
    plan: &Contraction,
    inputs: &[Arc<Allocation>],
    out: &Allocation,
) -> Result<()> {
    let operands = plan.operands(|index| &*inputs[index]);
    let launcher = |gemm| GemmLauncher::new(gpu, plan, gemm, operands, out);
    let (first, rest) = plan.gemms.split_at(plan.gemms.partition_point(|gemm| gemm.depth() == 0));
    first.iter().try_for_each(|gemm| launcher(gemm).run())?;
    match rest {
        [gemm] => launcher(gemm).run(),
        _ => phases::run(&rest.iter().map(launcher).collect::<Vec<_>>()),
    }
}

#[derive(Clone, Copy)]
pub struct GemmLauncher<'a> {
    gpu: &'a Gpu,
    plan: &'a Contraction,
    gemm: &'a Gemm,
    operands: Operands<&'a Allocation>,
    out: &'a Allocation,
    depthwise: bool,
    size: GemmSize,
    /// Whether the right operand's rows have room for a whole last vector.
    rhs_is_padded: bool,
    /// Its place among the GEMMs that it shares dispatches with.
    phase: Option<phases::Phase>,
}

impl<'a> GemmLauncher<'a> {
    pub fn new(
        gpu: &'a Gpu,
        plan: &'a Contraction,
        gemm: &'a Gemm,
        operands: Operands<&'a Allocation>,
        out: &'a Allocation,
    ) -> Self {
        let depthwise = plan.is_depthwise(gemm);
        // A depthwise GEMM's batch entries, its channels, become the columns of a single matrix.
        let batches = if depthwise { 1 } else { gemm.batches() };
        let columns = if depthwise { gemm.batches() } else { gemm.columns.len };
        let size = GemmSize { batches, rows: gemm.rows(), columns, depth: gemm.depth() };
        Self {
            gpu,
            plan,
            gemm,
            operands,
            out,
            depthwise,
            size,
            rhs_is_padded: columns.is_multiple_of(4),
            phase: None,
        }
    }

    /// Vector access if `vectors_fit` and every address of `layouts` is a multiple of four.
    fn access(&self, vectors_fit: bool, layouts: [&Layout; 2]) -> Access {
        self.gpu.access(vectors_fit && layouts.iter().all(|layout| layout.is_aligned(4)))
    }

    fn rhs_access(&self) -> Access {
        let is_dense = self.depthwise || self.gemm.columns.stride == 1;
        self.access(is_dense && self.rhs_is_padded, [&self.gemm.rhs, &self.batch(1)])
    }

    /// The tile, and whether to split K.
    fn choose(&self) -> (Tile, bool) {
        let block_bytes = self.size.block_bytes();
        // A split is worth its second dispatch only if scratch holds at least four blocks' sums.
        let may_split_k = self.size.blocks() > 1 && block_bytes <= SCRATCH_BYTES / 4;
        if self.depthwise || self.gpu.mode == GpuMode::Emulated {
            let few_outputs = block_bytes
                < if self.depthwise { DEPTHWISE_SPLIT_BYTES } else { EMULATED_SPLIT_BYTES };
            return (Tile::SMALLEST, may_split_k && few_outputs);
        }
        let context = &self.gpu.device.context;
        let room = context.limits.max_compute_workgroup_storage_size as usize;
        let mut tiles = Tile::all_within(context.invocations, room);
        match self.gpu.forced_tile {
            Some(tile) => (tiles.nth(tile).unwrap_or(Tile::SMALLEST), false),
            None => self.size.choose(tiles, may_split_k),
        }
    }

    pub fn run(&self) -> Result<()> {
        let [z, y, x] = self.gemm.lhs.axes;
        if self.gpu.mode == GpuMode::Emulated {
            return self.run_in_passes();
        }
        if self.depthwise {
            let is_common = (2..=7).contains(&x.kernel)
                && (1..=7).contains(&y.kernel)
                && x.stride <= 2
                && x.input.min(y.input) > 0;
            let slides =
                is_common && z == WindowAxis::UNIT && x.dilation == 1 && !self.gemm.transposed;
            return if slides { self.run_sliding() } else { self.run_in_passes() };
        }
        match self.packed_rhs_len() {
            Some(len) => self.run_with_packed_rhs(len),
            None => self.run_in_passes(),
        }
    }

    /// The length of the right operand in dense rows of whole vectors, if packing it so pays.
    fn packed_rhs_len(&self) -> Option<usize> {
        let GemmSize { batches, rows, columns, depth } = self.size;
        let len = (batches * depth).saturating_mul(columns.next_multiple_of(4));
        let pays = batches * rows >= ROWS_WORTH_A_COPY
            && rows >= 64
            && columns >= 16
            && (1..=SCRATCH_BYTES / 4).contains(&len);
        (pays && self.rhs_access() == Access::Words).then_some(len)
    }

    /// Packs the right operand as `len` values in dense rows of whole vectors, then multiplies.
    fn run_with_packed_rhs(&self, len: usize) -> Result<()> {
        let GemmSize { columns, depth, .. } = self.size;
        let mut gemm = self.gemm.clone();
        let axes =
            self.gemm.batch_axes(1).chain(gemm.rhs.axes.iter().copied()).chain([gemm.columns]);
        let from = Layout::new(gemm.rhs.offset, axes);
        let mut padded = from.shape();
        let last = from.axes.len() - 1;
        let pitch = columns.next_multiple_of(4);
        padded[last] = pitch;
        let to = Layout::contiguous(&padded).sliced(last, 0, columns, 1);
        for (axis, entry) in gemm.batch.iter_mut().zip(&to.axes) {
            axis.strides[1] = entry.stride as usize;
        }
        gemm.rhs = Layout::new(0, [Axis { len: depth, stride: pitch as isize }]);
        gemm.columns.stride = 1;
        let rhs = &*self.gpu.prepared(self.plan.rhs_is_weights, 4 * len, |gpu, packed| {
            copy(gpu, &Region::new(from, to), Width::Bits32, self.operands.rhs, packed)
        })?;
        let operands = Operands { rhs, ..self.operands };
        GemmLauncher { gemm: &gemm, operands, rhs_is_padded: true, ..*self }.run_in_passes()
    }

    fn run_sliding(&self) -> Result<()> {
        let GemmSize { rows, columns, .. } = self.size;
        let [_, down, across] = self.gemm.lhs.axes;
        let invocations =
            |width| rows / across.output * across.output.div_ceil(width) * columns.div_ceil(4);
        let widest = if across.output.is_multiple_of(7) && across.stride == 1 { 7 } else { 4 };
        let width = [widest, 2]
            .into_iter()
            .find(|&width| invocations(width) >= MANY_INVOCATIONS)
            .unwrap_or(1);
        let mut launch =
            self.im2col_launch(&Pass { rounds: 0..1, last: true }, File::Sliding, false);
        let access = self.epilogue(&mut launch, true);
        launch
            .constant("TAPS_DOWN", down.kernel)
            .constant("TAPS_ACROSS", across.kernel)
            .constant("STRIDE", across.stride)
            .constant("WIDTH", width)
            .constant("REACH", (width - 1) * across.stride + across.kernel)
            .threads(DEPTHWISE_THREADS)
            .run_each(self.out, access, invocations(width))
    }

    /// Runs the blocks of K, as many to a pass as the loop budget or the scratch memory allows.
    fn run_in_passes(&self) -> Result<()> {
        let (tile, split_k) = self.choose();
        let blocks_per_pass = match (split_k, self.gpu.mode) {
            (true, _) => (SCRATCH_BYTES / self.size.block_bytes()).min(LOOP_BUDGET),
            (false, GpuMode::Native) => LOOP_BUDGET / KC,
            // An emulated shader is not unrolled, so each k takes several loop iterations.
            (false, GpuMode::Emulated) => LOOP_BUDGET / KC / 16,
        };
        // An emulated tile takes seconds to compile. So one serves every epilogue, which follows it.
        let epilogue_follows =
            self.gpu.mode == GpuMode::Emulated && !split_k && !self.plan.epilogue.0.is_empty();
        // A pass's rounds are K blocks here. With split-K, a pass is two dispatches.
        for pass in Pass::all(self.size.blocks(), blocks_per_pass) {
            if !split_k {
                let (mut launch, groups) = self.gemm_launch(&pass, tile, false);
                let access = self.epilogue(&mut launch, !epilogue_follows);
                launch.run(self.out, access, groups)?;
                continue;
            }
            // Split-K, first dispatch: each block's sums go to `partial`, with no epilogue.
            let partial = self.gpu.scratch(self.size.block_bytes() * pass.rounds.len())?;
            let (mut launch, groups) = self.gemm_launch(&pass, tile, true);
            self.epilogue(&mut launch, false);
            let access = if launch.is_emulated() { Access::Words } else { Access::Vectors };
            launch.run(&partial, access, groups)?;
            let (mut launch, groups) = self.add_blocks(&pass, Some(&partial));
            launch.run(self.out, self.out_access(), groups)?;
        }
        if epilogue_follows {
            // A last pass of no blocks, which continues from the totals in `out`.
            let (mut launch, groups) = self.add_blocks(&Pass { rounds: 1..1, last: true }, None);
            launch.run(self.out, self.out_access(), groups)?;
        }
        Ok(())
    }

    /// Split-K's second launch, which adds the pass's blocks in order and applies the epilogue. With it comes the
    /// number of workgroups.
    fn add_blocks<'b>(&self, pass: &Pass, partial: Option<&'b Allocation>) -> (Launch<'b>, usize)
    where
        'a: 'b,
    {
        let mut launch = self.launch(pass, File::SplitK);
        self.epilogue(&mut launch, true);
        let groups = (self.size.block_bytes() / 16).div_ceil(SPLIT_K_THREADS);
        let blocks = self.phase.map_or(pass.rounds.len(), |phase| phase.most_blocks);
        let batch = if launch.is_emulated() { 1 } else { blocks.min(BLOCKS_PER_LOAD) };
        launch.threads(SPLIT_K_THREADS).constant("BLOCKS_PER_LOAD", batch);
        let mut launch: Launch<'b> = launch;
        launch.input("partial", partial, Access::Vectors);
        (launch, groups)
    }

    fn batch(&self, buffer: usize) -> Layout {
        im2col::batch(self.gemm, buffer, self.depthwise)
    }

    fn launch(&self, pass: &Pass, file: File) -> Launch<'a> {
        let mut launch = pass.launch(self.gpu, file);
        if self.phase.is_some() {
            launch.with_one_rank();
        }
        launch
            .parameter("partial_start", self.phase.map_or(0, |phase| phase.partial_start))
            .parameter("batches", self.size.batches)
            .parameter("rows", self.gemm.rows())
            .parameter("columns", self.size.columns)
            .parameter("padded_columns", self.size.columns.next_multiple_of(4))
            .parameter("channels", self.plan.channels)
            .layout("out_batch", &self.batch(2))
            .layout("out_row", &self.gemm.out);
        launch
    }

    /// Declares what `epilogue.wgsl` uses: the plan's steps if `wanted`, and otherwise none. Returns
    /// how the result can be accessed.
    pub fn epilogue(&self, launch: &mut Launch<'a>, wanted: bool) -> Access {
        let access = self.out_access();
        let mut steps = if wanted { self.plan.epilogue.clone() } else { EpilogueSteps::default() };
        for (place, operand) in steps.0.iter_mut().flat_map(|step| &mut step.operands).enumerate() {
            match *operand {
                // A constant becomes a parameter, so that one shader serves every value.
                EpilogueOperand::Constant(bits) => {
                    launch.hidden(Name("epilogue_constant", Some(place)), bits);
                    *operand = EpilogueOperand::UNUSED;
                }
                EpilogueOperand::PerChannel(input) | EpilogueOperand::PerElement(input) => {
                    let name = Name("epilogue_input", Some(input));
                    launch.input(name, self.operands.epilogue[input], access);
                }
            }
        }
        launch.declare(Declaration::Epilogue(steps));
        access
    }

    fn out_access(&self) -> Access {
        let whole_vectors =
            self.size.columns.is_multiple_of(4) && self.plan.channels.is_multiple_of(4);
        self.access(whole_vectors, [&self.gemm.out, &self.batch(2)])
    }

    fn lhs_access(&self) -> Access {
        let run = if self.depthwise { self.size.columns } else { self.gemm.lhs.channels };
        self.access(run.is_multiple_of(4), [&im2col::pixels(self.gemm), &self.batch(0)])
    }

    /// The number of matrices that a pass writes. With split-K, each block has its own.
    fn matrices(&self, pass: &Pass, split_k: bool) -> usize {
        self.size.batches * if split_k { pass.rounds.len() } else { 1 }
    }

    /// A launch with the operands, and with what `im2col.wgsl` uses.
    fn im2col_launch(&self, pass: &Pass, file: File, split_k: bool) -> Launch<'a> {
        let mut launch = self.launch(pass, file);
        im2col::declare(&mut launch, self.gemm, self.phase.map_or(0, |phase| phase.axes));
        launch
            .work(self.gemm.products() / self.size.blocks() as u64 * pass.rounds.len() as u64)
            .flag("SPLIT_K", split_k)
            .flag("CARRIES", !split_k && pass.rounds.start > 0)
            .parameter("matrices", self.matrices(pass, split_k))
            .layout("rhs_row", &self.gemm.rhs)
            .input("lhs", self.operands.lhs, self.lhs_access())
            .input("rhs", self.operands.rhs, self.rhs_access());
        launch
    }

    /// The launch that sums a pass's blocks, and its number of workgroups.
    fn gemm_launch(&self, pass: &Pass, tile: Tile, split_k: bool) -> (Launch<'a>, usize) {
        let file = if self.depthwise { File::Depthwise } else { File::Contraction };
        let mut launch = self.im2col_launch(pass, file, split_k);
        let matrices = self.matrices(pass, split_k);
        let gemm = self.gemm;
        let lhs = self.lhs_access();
        if self.depthwise {
            launch.threads(DEPTHWISE_THREADS);
            return (launch, (matrices * self.size.block_bytes() / 16).div_ceil(DEPTHWISE_THREADS));
        }

        let [down, across] = tile.counts(self.size);
        let threads = tile.down * tile.across;
        let blocks = self.phase.map_or(self.size.blocks(), |phase| phase.most_blocks);
        launch
            .threads(threads)
            .flag("SEVERAL_BLOCKS", !split_k && blocks > 1)
            .flag("FOUR_ROWS", gemm.transposed && lhs == Access::Vectors)
            .constant("STEP", tile.step)
            .constant("DOWN", tile.down)
            .constant("ACROSS", tile.across)
            .constant("ROWS", tile.rows)
            .constant("VECTORS", tile.vectors)
            .constant("LHS_PIECES", if lhs == Access::Vectors { 1 } else { 4 })
            .constant("LHS_LOADS", tile.height() * tile.step / 4 / threads)
            .constant("RHS_LOADS", (tile.width() * tile.step / 4).div_ceil(threads))
            .parameter("tiles_down", down)
            .parameter("tiles_across", across)
            .parameter("column_stride", gemm.columns.stride.cast_unsigned())
            .layout("lhs_batch", &self.batch(0))
            .layout("rhs_batch", &self.batch(1));
        (launch, matrices * down * across)
    }
}
