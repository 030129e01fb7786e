//! The launcher for Winograd's convolution: `out = Aᵀ [Σ_channel (G g Gᵀ) ⊙ (Bᵀ d B)] A`, for each
//! square `d` of the input and kernel `g`.
//!
//! The sum over channels is a batched GEMM, with a matrix for each element of a transformed square.
//! The squares are taken in as many passes as keep those matrices within `SCRATCH_BYTES`.

use std::ops::Range;
use std::sync::Arc;

use super::Pass;
use super::contraction::{GemmLauncher, SCRATCH_BYTES};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::gpu::pool::Allocation;
use crate::gpu::shader::{Access, File};
use crate::plan::{Contraction, Operands, Transform, Winograd};

/// A small workgroup, since an invocation holds a whole square in registers.
const THREADS: usize = 64;

/// The size of the transformed kernel.
pub fn winograd_bytes(plan: &Contraction) -> usize {
    let gemm = &plan.gemms[0];
    (4 * Winograd::of(gemm).planes()).saturating_mul(gemm.lhs.channels * gemm.columns.len)
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Kernel,
    Inputs,
    Sums,
}

pub fn run(
    gpu: &Gpu,
    plan: &Contraction,
    inputs: &[Arc<Allocation>],
    out: &Allocation,
) -> Result<()> {
    let gemm = &plan.gemms[0];
    let operands = plan.operands(|index| &*inputs[index]);
    let winograd = Winograd::of(gemm);
    let patches = &gemm.lhs;
    let channels = patches.channels;
    let columns = gemm.columns.len;
    let [down, across] = winograd.squares(gemm);
    let transform =
        |gpu: &Gpu, part: Part, items: Range<usize>, source: &Allocation, target: &Allocation| {
            let (transform, width, offset, pitch): (&Transform, _, _, _) = match part {
                Part::Kernel => {
                    (&winograd.kernel, columns, gemm.rhs.offset, gemm.rhs.axes[0].stride as usize)
                }
                Part::Inputs => (&winograd.inputs, channels, patches.offset, patches.pitch),
                Part::Sums => (&winograd.outputs, columns, 0, columns),
            };
            let table = gpu.table(bytemuck::cast_slice(&transform.entries))?;
            let mut launch = Pass { rounds: items.clone(), last: true }.launch(gpu, File::Winograd);
            let access = GemmLauncher::new(gpu, plan, gemm, operands, out)
                .epilogue(&mut launch, part == Part::Sums);
            let vectors =
                gpu.access([width, offset, pitch].iter().all(|len| len.is_multiple_of(4)));
            let flags = |rows: &[[f32; Winograd::LARGEST]]| {
                rows.as_flattened()
                    .iter()
                    .rev()
                    .fold(0, |flags, &entry| flags << 1 | usize::from(entry != 0.0))
            };
            launch
                .flag("FROM_PIXELS", part == Part::Inputs)
                .flag("TO_PIXELS", part == Part::Sums)
                .parameter("items", items.len())
                .parameter("columns", width)
                .parameter("step", winograd.outputs.rows)
                .threads(THREADS)
                .size("SOURCE_SIDE", transform.columns)
                .size("TARGET_SIDE", transform.rows)
                .parameter("upper_entries", flags(&transform.entries[..3]))
                .parameter("lower_entries", flags(&transform.entries[3..]))
                .parameter("source_offset", offset)
                .parameter("source_pitch", pitch)
                .parameter("squares_y", down)
                .parameter("squares_x", across)
                .constant("TABLE_PITCH", Winograd::LARGEST)
                .axes("input", patches.axes.map(|axis| axis.input))
                .axes("output", patches.axes.map(|axis| axis.output))
                .axes("start", patches.axes.map(|axis| axis.start.cast_unsigned()))
                .layout("out_row", &gemm.out)
                .input("source", source, vectors)
                .input("table", &*table, Access::Words)
                .run_each(
                    target,
                    if part == Part::Sums { access } else { vectors },
                    items.len() * width.div_ceil(4),
                )
        };

    let rhs = &*gpu.prepared(plan.rhs_is_weights, winograd_bytes(plan), |gpu, transformed| {
        transform(gpu, Part::Kernel, 0..channels, operands.rhs, transformed)
    })?;
    let bare = &plan.bare();
    let most = (SCRATCH_BYTES / (4 * winograd.planes() * channels.max(columns))).max(1);
    Pass::all(patches.images * down * across, most).try_for_each(
        |Pass { rounds: squares, .. }| {
            let strides = [channels, columns].map(|pitch| squares.len() * pitch);
            let [lhs, sums] = strides.map(|stride| gpu.scratch(4 * winograd.planes() * stride));
            let lhs = &*lhs?;
            let sums = &*sums?;
            transform(gpu, Part::Inputs, squares.clone(), operands.lhs, lhs)?;
            let planes = winograd.plane_gemms(gemm, squares.len(), [channels, columns], strides);
            GemmLauncher::new(gpu, bare, &planes, Operands::bare(lhs, rhs), sums).run()?;
            transform(gpu, Part::Sums, squares, sums, out)
        },
    )
}
