//! Scatters. A task owns some destinations and walks the tables in order, so no sum is shared.

use bytemuck::cast_slice;

use super::Cpu;
use super::simd::{Isa, dispatch};
use crate::plan::{Scatter, Word};

pub fn run(cpu: &Cpu, plan: &Scatter, inputs: &[&[u8]], out: &mut [f32]) {
    let [weights, initial] =
        plan.optional_inputs(inputs).map(|input| input.map(|bytes| cast_slice(bytes)));
    let tables = &Tables { plan, indices: cast_slice(inputs[1]), weights };
    let source: &[f32] = cast_slice(inputs[0]);
    // Tasks that share an outer entry each read its whole table, so there are no spare ones.
    let parts = cpu.threads().div_ceil(plan.outer);
    let unit = plan.destinations.div_ceil(parts) * plan.inner;
    let cost = 1 + 2 * plan.rows * plan.taps / plan.destinations;
    cpu.fill(out, unit, cost, |mut start, mut out| {
        match initial {
            Some(initial) => out.copy_from_slice(&initial[start..][..out.len()]),
            None => out.fill(0.0),
        }
        let outer_len = plan.destinations * plan.inner;
        while let Some(part) = out.split_off_mut(..out.len().min(outer_len - start % outer_len))
            && !part.is_empty()
        {
            let (outer, first) = (start / outer_len, start % outer_len / plan.inner);
            start += part.len();
            dispatch!(cpu.vectors, |isa| tables.add(isa, source, outer, first, part));
        }
    });
}

struct Tables<'a> {
    plan: &'a Scatter,
    indices: &'a [i32],
    weights: Option<&'a [f32]>,
}

impl Tables<'_> {
    /// Adds what goes to `out`, which holds destinations of one outer entry from number `first`.
    #[inline(always)]
    fn add<I: Isa>(&self, isa: I, source: &[f32], outer: usize, first: usize, out: &mut [f32]) {
        let Scatter { rows, inner, taps, .. } = *self.plan;
        let (tap_stride, owned) = (self.plan.tables() * rows, out.len() / inner);
        let source = source[outer * rows * inner..][..rows * inner].chunks_exact(inner);
        for (values, row) in source.zip(outer % self.plan.tables() * rows..) {
            for tap in 0..taps {
                let entry = tap * tap_stride + row;
                let destination = (self.indices[entry] as usize).wrapping_sub(first);
                if destination < owned {
                    let weight = self.weights.map_or(1.0, |weights| weights[entry]);
                    add_row(isa, values, weight, &mut out[destination * inner..][..inner]);
                }
            }
        }
    }
}

#[inline(always)]
fn add_row<I: Isa>(isa: I, values: &[f32], weight: f32, sums: &mut [f32]) {
    let (mut sums, mut values) = (sums.chunks_exact_mut(I::LANES), values.chunks_exact(I::LANES));
    for (sums, values) in (&mut sums).zip(&mut values) {
        let sum = Word(isa.load(values)).fma(weight, Word(isa.load(sums)));
        isa.store(sums, sum.0);
    }
    // One by one: a partial store would stall the next tap's load of the neighbouring row.
    for (sum, &value) in sums.into_remainder().iter_mut().zip(values.remainder()) {
        *sum = isa.lanes(Word(isa.splat(value)).fma(weight, Word(isa.splat(*sum))).0)[0];
    }
}
