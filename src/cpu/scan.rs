//! Running sums: `out[o, l, i] = carry + Σ values[o, ..=l, i]`, within each chunk of `l`.
//!
//! A sum is a serial chain, so vectors run along `i`, or across transposed lines where `i` has length 1.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::cast_slice;

use super::memory::{for_each_part, with_lanes};
use super::simd::{Lane, Simd, WIDEST, dispatch, prefetch};
use super::transpose::{load_transposed, transpose_square};
use super::{Cpu, share};
use crate::plan::{CHUNK, Definition, Keep, SIGN, Scan, Word, step};

/// The most columns whose running sums are held at once.
const COLUMNS: usize = 4096;

pub fn run<T: Lane>(cpu: &Cpu, plan: &Scan, inputs: &[&[u8]], out: &mut [T]) {
    match plan.integer {
        true => Sums::<T, step::IntAdd>::new(plan, inputs, T::default()).run(cpu, out),
        false => Sums::<T, step::Add>::new(plan, inputs, T::of(SIGN)).run(cpu, out),
    }
}

/// A line is one chunk of one outer entry. `D` adds.
struct Sums<'a, T, D> {
    plan: &'a Scan,
    values: &'a [T],
    carries: &'a [T],
    /// Adding these bits changes nothing: 0, or for floats -0.
    zero: T,
    add: PhantomData<fn(D)>,
}

impl<'a, T: Lane, D: Definition> Sums<'a, T, D> {
    fn new(plan: &'a Scan, inputs: &[&'a [u8]], zero: T) -> Self {
        let carries = inputs.get(1).map_or(&[][..], |bytes| cast_slice(bytes));
        Self { plan, values: cast_slice(inputs[0]), carries, zero, add: PhantomData }
    }

    #[inline(always)]
    fn add<I: Simd<Lane = T>>(a: I::Vector, b: I::Vector) -> I::Vector {
        D::apply([Word(a), Word(b), Word(a)]).0
    }

    /// The number of rows before a line.
    fn start(&self, line: usize) -> usize {
        let chunks = self.plan.chunks();
        line / chunks * self.plan.len + line % chunks * CHUNK
    }

    fn place(&self, line: usize) -> usize {
        self.plan.inner * if self.plan.keeps == Keep::Totals { line } else { self.start(line) }
    }

    fn values(&self, line: usize) -> &[T] {
        &self.values[self.start(line) * self.plan.inner..self.start(line + 1) * self.plan.inner]
    }

    fn carries(&self, line: usize) -> Option<&[T]> {
        let carries = self.plan.keeps == Keep::Sums && !line.is_multiple_of(self.plan.chunks());
        carries.then(|| &self.carries[(line - 1) * self.plan.inner..][..self.plan.inner])
    }

    fn run(&self, cpu: &Cpu, out: &mut [T]) {
        let lines = self.plan.outer * self.plan.chunks();
        let tasks = cpu.elementwise_tasks(2 * self.values.len()).min(lines);
        let bounds = |task| self.place(share(lines, tasks, task).start);
        for_each_part(cpu, out, tasks, bounds, |task, out| {
            let lines = share(lines, tasks, task);
            if self.plan.inner == 1 {
                return dispatch!(cpu.vectors, T, |isa| self.side_by_side(isa, lines, out));
            }
            with_lanes(COLUMNS.min(self.plan.inner), |sums: &mut [T]| {
                for line in lines.clone() {
                    let sums = &mut *sums;
                    let out = &mut out[self.place(line) - self.place(lines.start)..];
                    dispatch!(cpu.vectors, T, |isa| self.columns(isa, line, sums, out));
                }
            });
        });
    }

    /// Lines of one column. Neighbours of one length are transposed, so that each has a lane.
    #[inline(always)]
    fn side_by_side<I: Simd<Lane = T>>(&self, isa: I, mut lines: Range<usize>, out: &mut [T]) {
        let offset = self.place(lines.start);
        while !lines.is_empty() {
            let first = lines.start;
            let len = self.values(lines.start).len();
            let count = lines
                .clone()
                .take(I::LANES)
                .take_while(|&line| self.values(line).len() == len)
                .count();
            let values = &self.values[self.start(first)..];
            let out = &mut out[self.place(first) - offset..];
            let mut carries = [self.zero; WIDEST];
            for (carry, line) in carries.iter_mut().zip(first..first + count) {
                *carry = self.carries(line).map_or(self.zero, |row| row[0]);
            }
            let carries = isa.load(&carries);
            let mut sums = isa.splat(self.zero);
            for at in (0..len).step_by(I::LANES) {
                let mut square = load_transposed(isa, values, at, len as isize, count);
                let width = I::LANES.min(len - at);
                for (index, vector) in square[..I::LANES].iter_mut().enumerate() {
                    // The next lines follow these, and are fetched in their own order.
                    let ahead = count * len + (at + index) * count;
                    prefetch(values.as_ptr().wrapping_add(ahead));
                    if index < width {
                        sums = Self::add::<I>(sums, *vector);
                    }
                    *vector = Self::add::<I>(carries, sums);
                }
                if self.plan.keeps == Keep::Sums {
                    for (line, &vector) in
                        transpose_square(isa, square)[..I::LANES].iter().enumerate()
                    {
                        prefetch(out.as_ptr().wrapping_add(count * len + (at + line) * count));
                        if line < count {
                            isa.store(&mut out[line * len + at..][..width], vector);
                        }
                    }
                }
            }
            if self.plan.keeps == Keep::Totals {
                isa.store(&mut out[..count], sums);
            }
            lines.start += count;
        }
    }

    #[inline(always)]
    fn columns<I: Simd<Lane = T>>(&self, isa: I, line: usize, sums: &mut [T], out: &mut [T]) {
        let inner = self.plan.inner;
        let carries = self.carries(line);
        for first in (0..inner).step_by(COLUMNS) {
            let width = COLUMNS.min(inner - first);
            sums.fill(self.zero);
            for (row, values) in self.values(line).chunks_exact(inner).enumerate() {
                for at in (0..width).step_by(I::LANES) {
                    let sum =
                        Self::add::<I>(isa.load(&sums[at..]), isa.load(&values[first + at..]));
                    isa.store(&mut sums[at..], sum);
                    if self.plan.keeps == Keep::Sums {
                        let carry = match carries {
                            Some(row) => isa.load(&row[first + at..]),
                            None => isa.splat(self.zero),
                        };
                        isa.store(
                            &mut out[row * inner + first..][at..width],
                            Self::add::<I>(carry, sum),
                        );
                    }
                }
            }
            if self.plan.keeps == Keep::Totals {
                out[first..][..width].copy_from_slice(&sums[..width]);
            }
        }
    }
}
