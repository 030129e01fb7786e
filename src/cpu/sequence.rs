//! Running sums, and the least keys of each row.

use std::num::Wrapping;
use std::ops::Add;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::memory::with_scratch;
use super::{Cpu, share};
use crate::plan::{CHUNK, Keep, Least, Scan};

/// Chunks that are summed side by side where each is one chain, to hide an addition's latency.
const CHAINS: usize = 4;
/// The most columns whose running sums are held at once.
const COLUMNS: usize = 1024;
/// Keys that are passed over together.
const GROUP: usize = 32;

pub fn scan(cpu: &Cpu, plan: &Scan, inputs: &[&[u8]], out: &mut [u8]) {
    match plan.integer {
        true => Sums::new(plan, inputs, Wrapping(0_i32)).run(cpu, cast_slice_mut(out)),
        false => Sums::new(plan, inputs, -0.0_f32).run(cpu, cast_slice_mut(out)),
    }
}

/// A line is one chunk of one outer entry.
struct Sums<'a, T> {
    plan: &'a Scan,
    values: &'a [T],
    carries: &'a [T],
    /// Adding this changes nothing.
    zero: T,
}

impl<'a, T: Pod + Add<Output = T> + Send + Sync> Sums<'a, T> {
    fn new(plan: &'a Scan, inputs: &[&'a [u8]], zero: T) -> Self {
        let carries = inputs.get(1).map_or(&[][..], |bytes| cast_slice(bytes));
        Self { plan, values: cast_slice(inputs[0]), carries, zero }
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
        super::memory::for_each_part(cpu, out, tasks, bounds, |task, out| {
            let mut lines = share(lines, tasks, task);
            let first = self.place(lines.start);
            while let Some(line) = lines.next() {
                let (out, len) = (&mut out[self.place(line) - first..], self.values(line).len());
                let alike = |next: usize| next < lines.end && self.values(next).len() == len;
                match self.plan.inner {
                    1 if (line + 1..line + CHAINS).all(alike) => {
                        self.chains::<CHAINS>(line, out);
                        lines.start += CHAINS - 1;
                    }
                    1 => self.chains::<1>(line, out),
                    _ => self.columns(line, out),
                }
            }
        });
    }

    /// `N` lines of one length and one column.
    fn chains<const N: usize>(&self, first: usize, out: &mut [T]) {
        let (len, mut sums) = (self.values(first).len(), [self.zero; N]);
        let lines: [&[T]; N] = std::array::from_fn(|line| &self.values(first + line)[..len]);
        if self.plan.keeps == Keep::Totals {
            for at in 0..len {
                sums.iter_mut().zip(lines).for_each(|(sum, line)| *sum = *sum + line[at]);
            }
            return out[..N].copy_from_slice(&sums);
        }
        let carries: [T; N] =
            std::array::from_fn(|line| self.carries(first + line).map_or(self.zero, |row| row[0]));
        let mut parts = out.chunks_exact_mut(len);
        let out: [&mut [T]; N] =
            std::array::from_fn(|_| &mut parts.next().unwrap_or_default()[..len]);
        for at in 0..len {
            for line in 0..N {
                sums[line] = sums[line] + lines[line][at];
                out[line][at] = carries[line] + sums[line];
            }
        }
    }

    fn columns(&self, line: usize, out: &mut [T]) {
        let (inner, zeros) = (self.plan.inner, [self.zero; COLUMNS]);
        for first in (0..inner).step_by(COLUMNS) {
            let sums = &mut { zeros }[..COLUMNS.min(inner - first)];
            let carries = self.carries(line).map_or(&zeros[..], |row| &row[first..]);
            for (row, values) in self.values(line).chunks_exact(inner).enumerate() {
                sums.iter_mut().zip(&values[first..]).for_each(|(sum, &value)| *sum = *sum + value);
                if self.plan.keeps == Keep::Sums {
                    let terms = carries.iter().zip(&*sums);
                    let row = out[row * inner + first..].iter_mut().zip(terms);
                    row.for_each(|(out, (&carry, &sum))| *out = carry + sum);
                }
            }
            if self.plan.keeps == Keep::Totals {
                out[first..][..sums.len()].copy_from_slice(sums);
            }
        }
    }
}

/// Keys that can still be among the least are collected, and thinned out whenever they fill twice
/// the room that is needed. So the time is linear in the row.
pub fn least(cpu: &Cpu, &Least { len, count, .. }: &Least, keys: &[u8], out: &mut [u32]) {
    let room = (2 * count).max(64).min(len + 1);
    cpu.fill(out, count, 4 * len / count, |start, out| {
        with_scratch(2 * room, |scratch| {
            let pairs: &mut [u64] = cast_slice_mut(scratch);
            let rows = cast_slice::<_, u32>(keys).chunks_exact(len).skip(start / count);
            for (keys, out) in rows.zip(out.chunks_exact_mut(count)) {
                let (mut held, mut limit) = (0, u64::MAX);
                for (group, keys) in keys.chunks(GROUP).enumerate() {
                    // Soon most groups have no candidate, which this finds with vectors.
                    if !keys.iter().fold(false, |any, &key| any | (key <= (limit >> 32) as u32)) {
                        continue;
                    }
                    for (place, &key) in (group * GROUP..).zip(keys) {
                        let pair = u64::from(key) << 32 | place as u64;
                        if pair < limit {
                            pairs[held] = pair;
                            held += 1;
                            if held == room {
                                (held, limit) = (count, *pairs.select_nth_unstable(count - 1).1);
                            }
                        }
                    }
                }
                pairs[..held].select_nth_unstable(count - 1);
                pairs[..count].sort_unstable();
                out.iter_mut().zip(&*pairs).for_each(|(place, &pair)| *place = pair as u32);
            }
        });
    });
}
