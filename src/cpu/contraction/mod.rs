//! Matmul and convolution.
//!
//! A task owns a rectangle of the result. For each block of 256 products it sweeps register tiles
//! over that rectangle: the left operand is read where it lies, the right from packed panels. Each
//! tile adds its block's sums to the result, and the last block applies the stages before storing.

mod channelwise;
mod dense;
mod multiplier;
mod narrow;
mod pack;
mod patches;
mod store;
mod tile;

use bytemuck::cast_slice;

use super::Cpu;
use super::memory::Shared;
use crate::error::Result;
use crate::plan::{BLOCK, Contraction, Input, Operands, Product};

/// Stands in for padding: a block of it at a short step, or as many channels as are taken at once.
static ZEROS: [f32; 16 * BLOCK] = [0.0; 16 * BLOCK];

/// One product of a contraction, with its buffers.
struct Job<'a> {
    cpu: &'a Cpu,
    plan: &'a Contraction,
    product: &'a Product,
    operands: Operands<&'a [f32]>,
    out: &'a Shared<'a, f32>,
}

pub fn run(cpu: &Cpu, plan: &Contraction, inputs: &[Input], out: &mut [f32]) -> Result<()> {
    inputs.iter().try_for_each(|input| input.bytes().map(drop))?;
    let operands = plan.operands(|index| inputs[index].bytes().map_or(&[][..], cast_slice));
    let out = &Shared::new(out);
    for product in &plan.products {
        let job = Job { cpu, plan, product, operands, out };
        if plan.is_channelwise(product) {
            channelwise::run(&job);
        } else if let (true, Input::Stored(weights)) = (plan.rhs_is_weights, inputs[1]) {
            let packed =
                weights.derived(|packed: &pack::Packed| packed.serves(&job), || pack::all(&job))?;
            match narrow::suits(plan, product) {
                true => narrow::run(&job, &packed),
                false => dense::run(&job, Some(&packed)),
            }
        } else {
            dense::run(&job, None);
        }
    }
    Ok(())
}

impl Job<'_> {
    /// How many tasks to aim for, if a product takes `cost` times as long as in a full tile.
    fn task_count(&self, cost: usize) -> usize {
        let config = self.cpu.config.matmul;
        let product = self.product;
        let (outputs, depth) =
            (product.batches() * product.rows() * product.columns.len, product.depth());
        if outputs < config.min_parallel_output_elements || depth < config.min_parallel_shared_dim {
            return 1;
        }
        // Storing an output takes about as long as this many of its products.
        let work = outputs.saturating_mul(depth * cost + 16);
        self.cpu.task_count(work, config.min_parallel_output_elements.saturating_mul(1024))
    }

    /// The ranges of `k` that are summed as one chain. An empty sum is one empty chain.
    fn blocks(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let depth = self.product.depth();
        (0..depth.max(1)).step_by(BLOCK).map(move |start| start..depth.min(start + BLOCK))
    }
}
