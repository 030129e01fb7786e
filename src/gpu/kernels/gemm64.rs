//! The launcher for GEMMs of `f64` or `i64`, which are plain matrix products with no epilogue.

use std::sync::Arc;

use super::{LOOP_BUDGET, Pass};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::gpu::pool::Allocation;
use crate::gpu::shader::{Access, Declaration, File};
use crate::plan::{Contraction, DotKind, Layout, Op};
use crate::tensor::Width;

pub fn run(
    gpu: &Gpu,
    plan: &Contraction,
    inputs: &[Arc<Allocation>],
    out: &Allocation,
) -> Result<()> {
    // The side of a workgroup's tile.
    let side = if gpu.device.context.invocations >= 256 { 16 } else { 8 };
    let is_integer = plan.dot == DotKind::I64;
    for gemm in &plan.gemms {
        let pitch = gemm.lhs.pitch;
        let [row_stride, depth_stride] = if gemm.transposed { [1, pitch] } else { [pitch, 1] };
        let tiles_down = gemm.rows().div_ceil(side);
        let tiles_across = gemm.columns.len.div_ceil(side);
        for pass in Pass::all(gemm.depth(), LOOP_BUDGET) {
            pass.launch_on_lanes(gpu, File::Gemm64, Width::Bits64)
                .declare(Declaration::Step("plus", if is_integer { Op::IntAdd } else { Op::Add }))
                .constant("SIDE", side)
                .work(4 * gemm.products() / gemm.depth().max(1) as u64 * pass.rounds.len() as u64)
                .constant("INTEGER", is_integer.into())
                .layout("lhs_batch", &Layout::new(gemm.lhs.offset, gemm.batch_axes(0)))
                .layout("rhs_batch", &Layout::new(0, gemm.batch_axes(1)))
                .layout("out_batch", &Layout::new(0, gemm.batch_axes(2)))
                .layout("rhs_row", &gemm.rhs)
                .layout("out_row", &gemm.out)
                .parameter("batches", gemm.batches())
                .parameter("rows", gemm.rows())
                .parameter("columns", gemm.columns.len)
                .parameter("tiles_down", tiles_down)
                .parameter("tiles_across", tiles_across)
                .parameter("lhs_row_stride", row_stride)
                .parameter("lhs_depth_stride", depth_stride)
                .parameter("rhs_column_stride", gemm.columns.stride.cast_unsigned())
                .input("lhs", &*inputs[0], Access::Doubles)
                .input("rhs", &*inputs[1], Access::Doubles)
                .run(out, Access::Doubles, gemm.batches() * tiles_down * tiles_across)?;
        }
    }
    Ok(())
}
