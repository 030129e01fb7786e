//! Matmul and convolution: `C = epilogue(A × B)`, where a convolution's A is its implicit im2col matrix.
//!
//! [`Job::run`] picks one of these kernels for each [`Gemm`] of a plan. All sum in the same order.
//!
//! | Kernel | For | Vectors run along |
//! |---|---|---|
//! | [`gemm`], around [`macrokernel`] and [`microkernel`] | Nearly everything | N |
//! | [`few_channels`] | Convolutions to at most four channels | M |
//! | [`sliding`] | Depthwise convolutions with the common windows | The channels |
//! | [`depthwise`] | Other depthwise convolutions, their weight gradients, and groups of under a vector | The channels |
//!
//! [`winograd`] has an order of its own, and runs only when the plan names it. The kernels share
//! [`im2col`], which finds A's elements in the image, [`pack`], which lays out B, and [`store`], which
//! writes C. In a pipeline, [`bands`] runs several layers together, a band of lines at a time.
//! [`attention`] runs two GEMMs with a softmax between them.

pub mod attention;
pub mod bands;
mod depthwise;
mod few_channels;
mod gemm;
pub(super) mod im2col;
mod macrokernel;
mod microkernel;
mod multiply_add;
mod pack;
mod pixel_groups;
mod regions;
mod sliding;
mod store;
mod winograd;

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::Cpu;
use super::memory::Shared;
use super::simd::Lane;
use crate::error::Result;
use crate::plan::{Contraction, Gemm, Input, KC, Operands};
use pack::Packed;

/// What a pointer to a pixel in the padding points at. It is long enough for a K block read at a stride
/// of up to 16, and bounds how many channels the depthwise kernels take at once.
fn zeros<T: Lane>() -> &'static [T] {
    static ZEROS: [u64; ZEROS_LEN] = [0; ZEROS_LEN];
    &cast_slice(&ZEROS)[..ZEROS_LEN]
}

const ZEROS_LEN: usize = 16 * KC;

/// One GEMM of a contraction, with its buffers.
struct Job<'a, T = f32> {
    cpu: &'a Cpu,
    plan: &'a Contraction,
    gemm: &'a Gemm,
    operands: Operands<&'a [T]>,
    out: &'a Shared<'a, T>,
}

fn operands<'a, T: Lane>(plan: &Contraction, inputs: &[Input<'a>]) -> Result<Operands<&'a [T]>> {
    inputs.iter().try_for_each(|input| input.bytes().map(drop))?;
    Ok(plan.operands(|index| inputs[index].bytes().map_or(&[][..], cast_slice)))
}

pub fn run(cpu: &Cpu, plan: &Contraction, inputs: &[Input], out: &mut [u8]) -> Result<()> {
    if plan.dot.width().is_wide() {
        let operands = operands::<f64>(plan, inputs)?;
        let out = &Shared::new(cast_slice_mut(out));
        plan.gemms.iter().for_each(|gemm| gemm::run(&Job { cpu, plan, gemm, operands, out }, None));
        return Ok(());
    }
    let operands = operands(plan, inputs)?;
    let out = &Shared::new(cast_slice_mut(out));
    for gemm in &plan.gemms {
        let job = Job { cpu, plan, gemm, operands, out };
        match plan.winograd {
            true => winograd::run(&job, winograd::weights(&job, inputs[1])?.as_deref())?,
            false => job.run(job.packed(inputs[1])?.as_deref()),
        }
    }
    Ok(())
}

/// Packs the right operand now, if [`run`] would keep it packed.
pub fn pack_weights(cpu: &Cpu, plan: &Contraction, weights: Input) -> Result<()> {
    if !plan.rhs_is_weights {
        return Ok(());
    }
    let rhs = cast_slice(weights.bytes()?);
    let operands = plan.operands(|index| if index == 1 { rhs } else { &[] });
    let out = &Shared::new(&mut []);
    plan.gemms.iter().try_for_each(|gemm| {
        let job = Job { cpu, plan, gemm, operands, out };
        match plan.winograd {
            true => winograd::weights(&job, weights).map(drop),
            false => job.packed(weights).map(drop),
        }
    })
}

impl Job<'_> {
    fn run(&self, packed: Option<&Packed>) {
        match packed {
            Some(packed) if few_channels::suits(self.plan, self.gemm) => {
                few_channels::run(self, packed)
            }
            None if sliding::suits(self) => sliding::run(self),
            None if depthwise::suits(self) => depthwise::run(self),
            packed => gemm::run(self, packed),
        }
    }

    /// The whole right operand in panels, if it is worth keeping so.
    fn packed(&self, rhs: Input) -> Result<Option<Arc<Packed>>> {
        match rhs {
            Input::Stored(weights) if self.plan.rhs_is_weights && !depthwise::suits(self) => {
                weights.derived(|packed: &Packed| packed.serves(self), || pack::all(self)).map(Some)
            }
            _ => Ok(None),
        }
    }
}

impl<T> Job<'_, T> {
    /// How many tasks to aim for, if a multiply-add takes `cost` times as long as in the microkernel.
    fn task_count(&self, cost: usize) -> usize {
        let gemm = self.gemm;
        let outputs = gemm.batches() * gemm.rows() * gemm.columns.len;
        // Storing an output takes about as long as 16 multiply-adds.
        self.cpu.gemm_tasks(outputs, gemm.depth(), gemm.depth() * cost + 16)
    }

    /// The K blocks, each summed as one chain. K = 0 gives one empty block, so that C is still written.
    fn k_blocks(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let depth = self.gemm.depth();
        (0..depth.max(1)).step_by(KC).map(move |start| start..depth.min(start + KC))
    }
}
