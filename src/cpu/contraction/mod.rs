//! Matmul and convolution.
//!
//! A task owns a rectangle of the result. For each block of 256 products it sweeps register tiles
//! over that rectangle: the left operand is read where it lies, the right from packed panels. Each
//! tile adds its block's sums to the result, and the last block applies the stages before storing.

pub mod bands;
mod dense;
mod depthwise;
mod multiplier;
mod narrow;
mod pack;
mod patches;
mod sliding;
mod store;
mod tile;
mod winograd;

use std::sync::Arc;

use bytemuck::cast_slice;

use super::Cpu;
use super::memory::Shared;
use crate::error::Result;
use crate::plan::{Contraction, Gemm, Input, KC, Operands};
use pack::Packed;

/// Stands in for padding: a block of it at a short step, or as many channels as are taken at once.
static ZEROS: [f32; 16 * KC] = [0.0; 16 * KC];

/// One product of a contraction, with its buffers.
struct Job<'a> {
    cpu: &'a Cpu,
    plan: &'a Contraction,
    gemm: &'a Gemm,
    operands: Operands<&'a [f32]>,
    out: &'a Shared<'a, f32>,
}

fn operands<'a>(plan: &Contraction, inputs: &[Input<'a>]) -> Result<Operands<&'a [f32]>> {
    inputs.iter().try_for_each(|input| input.bytes().map(drop))?;
    Ok(plan.operands(|index| inputs[index].bytes().map_or(&[][..], cast_slice)))
}

pub fn run(cpu: &Cpu, plan: &Contraction, inputs: &[Input], out: &mut [f32]) -> Result<()> {
    let (operands, out) = (operands(plan, inputs)?, &Shared::new(out));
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
        let is_depthwise = self.plan.is_depthwise(self.gemm);
        match packed {
            Some(packed) if narrow::suits(self.plan, self.gemm) => narrow::run(self, packed),
            None if is_depthwise && sliding::suits(self.gemm) => sliding::run(self),
            None if is_depthwise => depthwise::run(self),
            packed => dense::run(self, packed),
        }
    }

    /// The whole right operand in panels, if it is worth keeping so.
    fn packed(&self, rhs: Input) -> Result<Option<Arc<Packed>>> {
        match rhs {
            Input::Stored(weights)
                if self.plan.rhs_is_weights && !self.plan.is_depthwise(self.gemm) =>
            {
                weights.derived(|packed: &Packed| packed.serves(self), || pack::all(self)).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// How many tasks to aim for, if a product takes `cost` times as long as in a full tile.
    fn task_count(&self, cost: usize) -> usize {
        let config = self.cpu.config.matmul;
        let gemm = self.gemm;
        let (outputs, depth) = (gemm.batches() * gemm.rows() * gemm.columns.len, gemm.depth());
        if outputs < config.min_parallel_output_elements || depth < config.min_parallel_shared_dim {
            return 1;
        }
        // Storing an output takes about as long as this many of its products.
        let work = outputs.saturating_mul(depth * cost + 16);
        self.cpu.task_count(work, config.min_parallel_output_elements.saturating_mul(1024))
    }

    /// The ranges of `k` that are summed as one chain. An empty sum is one empty chain.
    fn blocks(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let depth = self.gemm.depth();
        (0..depth.max(1)).step_by(KC).map(move |start| start..depth.min(start + KC))
    }
}
