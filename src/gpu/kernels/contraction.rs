//! Matmul and convolution: choosing a tile, and whether blocks are summed side by side.

use std::sync::Arc;

use super::{LOOP_BUDGET, Pass};
use crate::error::Result;
use crate::gpu::launch::{Access, Declaration, Launch, Name};
use crate::gpu::memory::Allocation;
use crate::gpu::source::File;
use crate::gpu::{Gpu, GpuMode};
use crate::plan::{Axis, BLOCK, Contraction, Layout, Multiply, Operands, Product, WindowAxis};

/// The products that `contraction.wgsl` takes at a time.
const STEP: usize = 16;
/// The workgroup sizes of `channelwise.wgsl` and `blocks.wgsl`.
const CHANNELWISE_THREADS: usize = 128;
const BLOCKS_THREADS: usize = 64;
/// The most memory for the sums of blocks that wait to be added up.
const PARTIAL_BYTES: usize = 128 << 20;
/// The multiprocessors of a large card. A wrong guess costs only speed.
const PROCESSORS: usize = 132;

/// `down × across` invocations, each with `rows` rows of `vectors` groups of four columns.
#[derive(Clone, Copy)]
struct Tile {
    down: usize,
    across: usize,
    rows: usize,
    vectors: usize,
    /// The products that a busy multiprocessor does with this tile in a nanosecond.
    rate: usize,
}

const TILES: [Tile; 4] = [
    Tile { down: 16, across: 16, rows: 8, vectors: 2, rate: 160 },
    Tile { down: 8, across: 16, rows: 8, vectors: 1, rate: 128 },
    Tile { down: 16, across: 8, rows: 4, vectors: 1, rate: 90 },
    Tile { down: 8, across: 8, rows: 4, vectors: 1, rate: 65 },
];
/// Emulated arithmetic is slow in any tile, and one that is small and always the same compiles fast.
const EMULATED_TILE: Tile = Tile { down: 4, across: 4, rows: 4, vectors: 1, rate: 1 };

impl Tile {
    fn height(self) -> usize {
        self.down * self.rows
    }

    fn width(self) -> usize {
        self.across * self.vectors * 4
    }

    fn workgroup_bytes(self) -> usize {
        2 * 4 * STEP * (self.height() + 4 + self.width())
    }
}

pub fn run(
    gpu: &Gpu,
    plan: &Contraction,
    inputs: &[Arc<Allocation>],
    out: &Allocation,
) -> Result<()> {
    let operands = plan.operands(|index| &*inputs[index]);
    plan.products.iter().try_for_each(|product| {
        let channelwise = plan.is_channelwise(product);
        // A channelwise product's batch is the columns of a single matrix.
        let (batches, columns) = if channelwise {
            (1, product.batches())
        } else {
            (product.batches(), product.columns.len)
        };
        Job { gpu, plan, product, operands, out, channelwise, batches, columns }.run()
    })
}

struct Job<'a> {
    gpu: &'a Gpu,
    plan: &'a Contraction,
    product: &'a Product,
    operands: Operands<&'a Allocation>,
    out: &'a Allocation,
    channelwise: bool,
    batches: usize,
    columns: usize,
}

impl<'a> Job<'a> {
    /// Whole vectors where every address of `layouts` is a multiple of four.
    fn access(&self, vectors_fit: bool, layouts: [&Layout; 2]) -> Access {
        let aligned = |layout: &&Layout| {
            layout.offset.is_multiple_of(4)
                && layout.axes.iter().all(|axis| axis.len <= 1 || axis.stride % 4 == 0)
        };
        if self.gpu.mode == GpuMode::Native && vectors_fit && layouts.iter().all(aligned) {
            Access::Vectors
        } else {
            Access::Words
        }
    }

    fn blocks(&self) -> usize {
        self.product.depth().div_ceil(BLOCK).max(1)
    }

    /// The size of one block's sums, with the rows padded to whole vectors.
    fn block_bytes(&self) -> usize {
        4 * self.batches * self.product.rows() * self.columns.next_multiple_of(4)
    }

    fn tiles(&self, tile: Tile) -> [usize; 2] {
        [self.product.rows().div_ceil(tile.height()), self.columns.div_ceil(tile.width())]
    }

    /// The tile that should be quickest, and whether to sum the blocks side by side.
    fn choose(&self) -> (Tile, bool) {
        let may_split = self.blocks() > 1 && self.block_bytes() <= PARTIAL_BYTES / 4;
        if self.channelwise || self.gpu.mode == GpuMode::Emulated {
            let few_outputs = self.block_bytes() < if self.channelwise { 1 << 20 } else { 1 << 10 };
            return (EMULATED_TILE, may_split && few_outputs);
        }
        let nanoseconds = |&(tile, split): &(Tile, bool)| {
            let ([down, across], depth) = (self.tiles(tile), self.product.depth());
            let (pieces, depth) = if split { (self.blocks(), BLOCK) } else { (1, depth) };
            let each = (self.batches * down * across * pieces).div_ceil(PROCESSORS);
            let busy = each * tile.height() * tile.width() * (depth + 2 * STEP) / tile.rate;
            // However idle the card, each step waits for memory once.
            let latency = depth.div_ceil(STEP) * 450;
            busy.max(latency) + if split { 3000 + self.block_bytes() * pieces / 1000 } else { 0 }
        };
        let room = self.gpu.device.limits.max_compute_workgroup_storage_size as usize;
        let tiles = TILES.into_iter().filter(|tile| tile.workgroup_bytes() <= room);
        let choices = tiles.flat_map(|tile| [(tile, false), (tile, may_split)]);
        choices.min_by_key(nanoseconds).unwrap_or((EMULATED_TILE, false))
    }

    fn run(&self) -> Result<()> {
        let (tile, split) = self.choose();
        let blocks_per_pass = match (split, self.gpu.mode) {
            (true, _) => (PARTIAL_BYTES / self.block_bytes()).min(LOOP_BUDGET),
            (false, GpuMode::Native) => LOOP_BUDGET / BLOCK,
            // Its loops are not unrolled, so each product takes several rounds.
            (false, GpuMode::Emulated) => LOOP_BUDGET / BLOCK / 16,
        };
        for pass in Pass::all(self.blocks(), blocks_per_pass) {
            if !split {
                let (mut launch, groups) = self.sums(&pass, tile, false);
                let access = self.stages(&mut launch, true);
                launch.run(self.out, access, groups)?;
                continue;
            }
            let partial = self.gpu.scratch(self.block_bytes() * pass.rounds.len())?;
            let (mut launch, groups) = self.sums(&pass, tile, true);
            self.stages(&mut launch, false);
            let access = if launch.is_general() { Access::Words } else { Access::Vectors };
            launch.run(&partial, access, groups)?;

            let mut launch = self.launch(&pass, File::Blocks);
            let access = self.stages(&mut launch, true);
            let groups = (self.block_bytes() / 16).div_ceil(BLOCKS_THREADS);
            launch.input("partial", &*partial, Access::Vectors).run(self.out, access, groups)?;
        }
        Ok(())
    }

    /// The offsets of the batch entries in the left operand, the right one or the result.
    fn batch(&self, buffer: usize) -> Layout {
        let axes = self.product.batch.iter().filter(|_| !self.channelwise);
        Layout::new(
            0,
            axes.map(|axis| Axis { len: axis.len, stride: axis.strides[buffer] as isize }),
        )
        .coalesced()
    }

    fn launch(&self, pass: &Pass, file: File) -> Launch<'a> {
        let multiply = self.plan.multiply;
        let file = match (multiply, file) {
            (Multiply::Float, _) => file,
            (_, File::Blocks) => File::IntegerBlocks,
            _ => File::IntegerContraction,
        };
        let mut launch = pass.launch(self.gpu, file);
        if multiply != Multiply::Float {
            launch.flag("QUADS", multiply == Multiply::Quads);
        }
        launch
            .parameter("batches", self.batches)
            .parameter("rows", self.product.rows())
            .parameter("columns", self.columns)
            .parameter("padded_columns", self.columns.next_multiple_of(4))
            .parameter("channels", self.plan.channels)
            .layout("out_batch", &self.batch(2))
            .layout("out_row", &self.product.out);
        launch
    }

    /// Declares what `stages.wgsl` uses, with no stage unless `wanted`. Returns the result's access.
    fn stages(&self, launch: &mut Launch<'a>, wanted: bool) -> Access {
        let whole_vectors = self.columns.is_multiple_of(4) && self.plan.channels.is_multiple_of(4);
        let access = self.access(whole_vectors, [&self.product.out, &self.batch(2)]);
        let Operands { bias, norm, residual, .. } = self.operands;
        let (bias, norm, residual) =
            if wanted { (bias, norm, residual) } else { (None, None, None) };
        launch
            .flag("BIAS", bias.is_some())
            .flag("NORM", norm.is_some())
            .flag("RESIDUAL", residual.is_some());
        let stand_in = launch.is_general().then_some(self.operands.rhs);
        launch.input("bias", bias.or(stand_in), access).input(
            "residual",
            residual.or(stand_in),
            access,
        );
        for (index, name) in ["mean", "scale", "beta"].into_iter().enumerate() {
            launch.input(name, norm.map(|vectors| vectors[index]).or(stand_in), access);
        }
        let finish = self.plan.stages.finish.filter(|_| wanted);
        for (index, parameter) in finish.iter().flat_map(|finish| finish.parameters).enumerate() {
            launch.parameter(Name("activation", Some(index)), parameter.to_bits() as usize);
        }
        launch.declare(Declaration::Activation(finish.map(|finish| finish.op)));
        access
    }

    /// The launch that sums a pass's blocks, and its number of workgroups.
    fn sums(&self, pass: &Pass, tile: Tile, split: bool) -> (Launch<'a>, usize) {
        let (product, patches) = (self.product, &self.product.lhs);
        let mut launch =
            self.launch(pass, if self.channelwise { File::Channelwise } else { File::Contraction });
        let matrices = self.batches * if split { pass.rounds.len() } else { 1 };
        let axes = patches.axes;
        // A window of one tap that visits every pixel is a plain matrix. Two axes serve for one.
        let plain = |axis: &WindowAxis| {
            (axis.kernel, axis.start, axis.output) == (1, 0, axis.input) && axis.stride == 1
        };
        let real_axes = match axes {
            _ if launch.is_general() => 3,
            _ if axes.iter().all(plain) => 0,
            [WindowAxis::UNIT, ..] => 2,
            _ => 3,
        };
        let as_matrix = |values: [usize; 3], unit| if real_axes == 0 { [unit; 3] } else { values };

        let lhs_run = if self.channelwise { self.columns } else { patches.channels };
        let pixels = Layout::new(patches.offset, [Axis { len: 2, stride: patches.pitch as isize }]);
        let lhs = self.access(
            lhs_run.is_multiple_of(4) && (self.channelwise || !product.transposed),
            [&pixels, &self.batch(0)],
        );
        let rhs_is_dense = self.channelwise || product.columns.stride == 1;
        let rhs = self
            .access(rhs_is_dense && self.columns.is_multiple_of(4), [&product.rhs, &self.batch(1)]);
        launch
            .flag("TRANSPOSED", product.transposed)
            .flag("SPLIT", split)
            .flag("CARRIES", !split && pass.rounds.start > 0)
            .constant("AXES", real_axes)
            .parameter("matrices", matrices)
            .parameter("depth", product.depth())
            .parameter("lhs_offset", patches.offset)
            .parameter("pitch", patches.pitch)
            .parameter("patch_channels", patches.channels.max(1))
            .axes("input", as_matrix(axes.map(|axis| axis.input), 1))
            .axes("output", axes.map(|axis| axis.output))
            .axes("kernel", axes.map(|axis| axis.kernel.max(1)))
            .axes("stride", axes.map(|axis| axis.stride))
            .axes("dilation", axes.map(|axis| axis.dilation.cast_unsigned()))
            .axes("start", axes.map(|axis| axis.start.cast_unsigned()))
            .layout("rhs_row", &product.rhs)
            .input("lhs", self.operands.lhs, lhs)
            .input("rhs", self.operands.rhs, rhs);
        if self.channelwise {
            return (launch, (matrices * self.block_bytes() / 16).div_ceil(CHANNELWISE_THREADS));
        }

        let ([down, across], threads) = (self.tiles(tile), tile.down * tile.across);
        launch
            .flag("SEVERAL_BLOCKS", !split && self.blocks() > 1)
            .constant("DOWN", tile.down)
            .constant("ACROSS", tile.across)
            .constant("ROWS", tile.rows)
            .constant("VECTORS", tile.vectors)
            .constant("LHS_PIECES", if lhs == Access::Vectors { 1 } else { 4 })
            .constant("LHS_LOADS", tile.height() * STEP / 4 / threads)
            .constant("RHS_LOADS", tile.width() * STEP / 4 / threads)
            .parameter("tiles_down", down)
            .parameter("tiles_across", across)
            .parameter("column_stride", product.columns.stride.cast_unsigned())
            .layout("lhs_batch", &self.batch(0))
            .layout("rhs_batch", &self.batch(1));
        (launch, matrices * down * across)
    }
}
