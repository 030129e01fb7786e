//! Scatters: `out[o, indices[t, r], i]` takes in `source[o, r, i]`, with vectors along `i`.
//!
//! A task owns some destinations and walks the whole table in order, so no sum is shared.

use bytemuck::cast_slice;

use super::Cpu;
use super::simd::{Lane, Simd, Vectors, dispatch};
use crate::plan::{Definition, Op, Scatter, Update, Visitor, Word, complex_product, step};

pub fn run<T: Lane>(cpu: &Cpu, plan: &Scatter, inputs: &[&[u8]], out: &mut [T]) {
    let [weights, initial] =
        plan.optional_inputs(inputs).map(|input| input.map(|bytes| cast_slice(bytes)));
    let tables = &Tables { plan, indices: cast_slice(inputs[1]), weights };
    let source: &[T] = cast_slice(inputs[0]);
    // Tasks that share an outer entry each read its whole table, so there are no spare ones.
    let parts = cpu.threads().div_ceil(plan.outer);
    let unit = plan.destinations.div_ceil(parts) * plan.inner;
    let cost = 1 + 2 * plan.rows * plan.taps / plan.destinations;
    cpu.fill(out, unit, cost, |mut start, mut out| {
        match initial {
            Some(initial) => out.copy_from_slice(&initial[start..][..out.len()]),
            None => out.fill(T::default()),
        }
        let outer_len = plan.destinations * plan.inner;
        while let Some(part) = out.split_off_mut(..out.len().min(outer_len - start % outer_len))
            && !part.is_empty()
        {
            let outer = start / outer_len;
            let first = start % outer_len / plan.inner;
            start += part.len();
            let part = Part { vectors: cpu.vectors, tables, source, outer, first, out: part };
            match plan.update {
                Update::Weighted => part.visit::<step::Fma>(),
                Update::Combine(reduction) => reduction.visit(part),
                Update::Replace => part.visit::<step::Replace>(),
                Update::ComplexProduct => part.run::<ComplexProduct>(),
            }
        }
    });
}

struct Tables<'a, T> {
    plan: &'a Scatter,
    indices: &'a [i32],
    weights: Option<&'a [T]>,
}

/// Destinations of one outer entry, from number `first` on.
struct Part<'a, T> {
    vectors: Vectors,
    tables: &'a Tables<'a, T>,
    source: &'a [T],
    outer: usize,
    first: usize,
    out: &'a mut [T],
}

impl<T: Lane> Visitor for Part<'_, T> {
    type Output = ();

    fn visit<D: Definition>(self) {
        self.run::<D>();
    }
}

impl<T: Lane> Part<'_, T> {
    fn run<U: RowUpdate>(self) {
        let Self { vectors, tables, source, outer, first, out } = self;
        dispatch!(vectors, T, |isa| tables.update::<_, U>(isa, source, outer, first, out));
    }
}

impl<T: Lane> Tables<'_, T> {
    #[inline(always)]
    fn update<I: Simd<Lane = T>, U: RowUpdate>(
        &self,
        isa: I,
        source: &[T],
        outer: usize,
        first: usize,
        out: &mut [T],
    ) {
        let Scatter { rows, inner, taps, .. } = *self.plan;
        let tap_stride = self.plan.tables() * rows;
        let owned = out.len() / inner;
        let source = source[outer * rows * inner..][..rows * inner].chunks_exact(inner);
        for (values, row) in source.zip(outer % self.plan.tables() * rows..) {
            for tap in 0..taps {
                let entry = tap * tap_stride + row;
                let destination = (self.indices[entry] as usize).wrapping_sub(first);
                if destination < owned {
                    let weight = self.weights.map_or(T::default(), |weights| weights[entry]);
                    U::update_row(isa, values, weight, &mut out[destination * inner..][..inner]);
                }
            }
        }
    }
}

#[inline(always)]
fn updated<I: Simd, D: Definition>(
    isa: I,
    old: I::Vector,
    value: I::Vector,
    weight: I::Lane,
) -> I::Vector {
    let old = Word(old);
    let value = Word(value);
    D::apply(if D::OP == Op::Fma {
        [value, Word(isa.splat(weight)), old]
    } else {
        [old, value, old]
    })
    .0
}

/// How a destination's row takes in a row of the source.
trait RowUpdate {
    fn update_row<I: Simd>(isa: I, values: &[I::Lane], weight: I::Lane, sums: &mut [I::Lane]);
}

impl<D: Definition> RowUpdate for D {
    #[inline(always)]
    fn update_row<I: Simd>(isa: I, values: &[I::Lane], weight: I::Lane, sums: &mut [I::Lane]) {
        let mut sums = sums.chunks_exact_mut(I::LANES);
        let mut values = values.chunks_exact(I::LANES);
        for (sums, values) in (&mut sums).zip(&mut values) {
            let sum = updated::<I, D>(isa, isa.load(sums), isa.load(values), weight);
            isa.store(sums, sum);
        }
        // One by one: a partial store would stall the next tap's load of the neighbouring row.
        for (sum, &value) in sums.into_remainder().iter_mut().zip(values.remainder()) {
            *sum = isa.lanes(updated::<I, D>(isa, isa.splat(*sum), isa.splat(value), weight))[0];
        }
    }
}

struct ComplexProduct;

impl RowUpdate for ComplexProduct {
    #[inline(always)]
    fn update_row<I: Simd>(isa: I, values: &[I::Lane], _: I::Lane, products: &mut [I::Lane]) {
        for (old, new) in products.as_chunks_mut::<2>().0.iter_mut().zip(values.as_chunks::<2>().0)
        {
            let [real, imaginary] = complex_product(
                [Word(isa.splat(old[0])), Word(isa.splat(old[1]))],
                [Word(isa.splat(new[0])), Word(isa.splat(new[1]))],
            );
            *old = [isa.lanes(real.0)[0], isa.lanes(imaginary.0)[0]];
        }
    }
}
