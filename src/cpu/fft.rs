//! The FFT of [`Fft`], with one transform in each lane of a vector.
//!
//! ```text
//! for each LANES neighbouring transforms
//!     load their values to digit-reversed slots     transposing them, if each lies along a row
//!     for each pass, for each butterfly             in place, while the next group is prefetched
//!     scale and store the slots
//! ```
//!
//! So the passes need no shuffle, and their twiddle factors are broadcasts.
#![allow(unsafe_code)]

use bytemuck::cast_slice;

use super::list::List;
use super::memory::{Shared, with_lanes};
use super::simd::{Lane, Simd, WIDEST, dispatch, enter, prefetch};
use super::transpose::{load_transposed, transpose_square};
use super::{Cpu, share};
use crate::plan::{Fft, FftPass, Pair, SIGN, Signal, Word, butterfly, twiddled};

pub fn run<T: Lane>(cpu: &Cpu, plan: &Fft, inputs: &[&[u8]], out: &mut [T]) {
    let passes = &plan.passes();
    let slots: List<u32> = (0..plan.len).map(|index| slot_of(passes, index) as u32).collect();
    let lanes = cpu.vectors.lanes() / T::WIDTH.words();
    // Neighbouring transforms lie along the inner axis, or else along the outer one.
    let (lines, across) = if plan.inner == 1 { (1, plan.outer) } else { (plan.outer, plan.inner) };
    let groups_across = across.div_ceil(lanes);
    let groups = lines * groups_across;
    let tasks = cpu.elementwise_tasks(4 * passes.len() * out.len()).min(groups);
    let source: &[T] = cast_slice(inputs[0]);
    let out = &Shared::new(out);
    cpu.run_tasks(tasks, |task| {
        with_lanes(2 * plan.len * lanes, |scratch: &mut [T]| {
            let group_at = |index: usize| {
                let first = index % groups_across * lanes;
                Place { line: index / groups_across, first, count: lanes.min(across - first) }
            };
            for index in share(groups, tasks, task) {
                let next = group_at(index + 1);
                let upcoming = [
                    next.entries(plan, plan.input, source.as_ptr(), lanes),
                    next.entries(plan, plan.output, out.start(), lanes),
                ];
                let mut group = Group {
                    plan,
                    slots: &slots,
                    roots: cast_slice::<_, T>(inputs[1]).as_chunks().0,
                    source,
                    out,
                    place: group_at(index),
                    scratch,
                };
                dispatch!(cpu.vectors, T, |isa| group.transform(isa, passes, upcoming));
            }
        });
    });
}

/// Where input `index` goes: its digits, last pass's first, each count in that pass's span.
fn slot_of(passes: &[FftPass], mut index: usize) -> usize {
    let mut slot = 0;
    for pass in passes.iter().rev() {
        slot += index % pass.radix * pass.span;
        index /= pass.radix;
    }
    slot
}

/// Which transforms a group has.
#[derive(Clone, Copy)]
struct Place {
    /// Their index along the outer axis, if they lie along the inner one.
    line: usize,
    first: usize,
    count: usize,
}

impl Place {
    /// Where the floats for entry `index` of columns start, in the buffer that holds `signal`.
    #[inline(always)]
    fn address(self, plan: &Fft, signal: Signal, index: usize) -> usize {
        let row = self.line * signal.entries(plan.len) + index;
        (row * plan.inner + self.first) * signal.parts()
    }

    /// The group's floats in `buffer`, in pieces of one entry for each lane.
    fn entries<T>(self, plan: &Fft, signal: Signal, buffer: *const T, lanes: usize) -> Upcoming<T> {
        let left = signal.entries(plan.len);
        let piece = lanes * signal.parts();
        let (start, stride) = match plan.inner {
            1 => (self.first * left * signal.parts(), piece),
            inner => (self.address(plan, signal, 0), inner * signal.parts()),
        };
        Upcoming { next: buffer.wrapping_add(start), piece, stride, left }
    }
}

/// Pieces of memory that each butterfly prefetches one of, so that memory is busy during the passes.
#[derive(Clone, Copy)]
struct Upcoming<T> {
    next: *const T,
    piece: usize,
    stride: usize,
    left: usize,
}

impl<T> Upcoming<T> {
    #[inline(always)]
    fn step(&mut self) {
        if self.left > 0 {
            // A piece is two cache lines long at most, and may start inside a third.
            for offset in [0, self.piece / 2, self.piece - 1] {
                prefetch(self.next.wrapping_add(offset));
            }
            self.next = self.next.wrapping_add(self.stride);
            self.left -= 1;
        }
    }
}

/// Up to a vector of neighbouring transforms. Only one task has them.
struct Group<'a, T> {
    plan: &'a Fft,
    slots: &'a [u32],
    roots: &'a [[T; 2]],
    source: &'a [T],
    out: &'a Shared<'a, T>,
    place: Place,
    /// `[slot][real, imaginary][lane]`
    scratch: &'a mut [T],
}

impl<T: Lane> Group<'_, T> {
    #[inline(always)]
    fn transform<I: Simd<Lane = T>>(
        &mut self,
        isa: I,
        passes: &[FftPass],
        mut upcoming: [Upcoming<T>; 2],
    ) {
        if self.plan.inner == 1 {
            self.load_rows(isa)
        } else {
            self.load_columns(isa)
        }
        for &FftPass { radix, span } in passes {
            match radix {
                2 => pass::<I, 2>(isa, self.scratch, self.roots, span, &mut upcoming),
                3 => pass::<I, 3>(isa, self.scratch, self.roots, span, &mut upcoming),
                4 => pass::<I, 4>(isa, self.scratch, self.roots, span, &mut upcoming),
                5 => pass::<I, 5>(isa, self.scratch, self.roots, span, &mut upcoming),
                _ => pass::<I, 7>(isa, self.scratch, self.roots, span, &mut upcoming),
            }
        }
        if self.plan.inner == 1 { self.store_rows(isa) } else { self.store_columns(isa) }
    }

    /// Conjugates for an inverse transform.
    #[inline(always)]
    fn oriented<I: Simd>(&self, imaginary: Word<I::Vector>) -> Word<I::Vector> {
        if self.plan.inverse { imaginary ^ SIGN } else { imaginary }
    }

    #[inline(always)]
    fn set<I: Simd<Lane = T>>(&mut self, isa: I, index: usize, [real, imaginary]: Pair<I::Vector>) {
        let imaginary = self.oriented::<I>(imaginary);
        let slot = &mut self.scratch[self.slots[index] as usize * 2 * I::LANES..][..2 * I::LANES];
        isa.store(slot, real.0);
        isa.store(&mut slot[I::LANES..], imaginary.0);
    }

    /// Takes in entry `index` of the input.
    #[inline(always)]
    fn put<I: Simd<Lane = T>>(&mut self, isa: I, index: usize, [real, imaginary]: Pair<I::Vector>) {
        let len = self.plan.len;
        if self.plan.input != Signal::Hermitian {
            self.set(isa, index, [real, imaginary]);
        } else if index == 0 || 2 * index == len {
            self.set(isa, index, [real, Word(isa.zero())]);
        } else {
            self.set(isa, index, [real, imaginary]);
            self.set(isa, len - index, [real, imaginary ^ SIGN]);
        }
    }

    /// Entry `index` of the result.
    #[inline(always)]
    fn result<I: Simd<Lane = T>>(&self, isa: I, index: usize) -> [I::Vector; 2] {
        let slot = &self.scratch[index * 2 * I::LANES..][..2 * I::LANES];
        let real = Word(isa.load(slot));
        let imaginary = self.oriented::<I>(Word(isa.load(&slot[I::LANES..])));
        [(real * self.plan.scale).0, (imaginary * self.plan.scale).0]
    }

    #[inline(always)]
    fn load_rows<I: Simd<Lane = T>>(&mut self, isa: I) {
        let parts = self.plan.input.parts();
        let row_len = self.plan.input.entries(self.plan.len) * parts;
        let rows = &self.source[self.place.first * row_len..];
        for start in (0..row_len).step_by(I::LANES) {
            let square = load_transposed(isa, rows, start, row_len as isize, self.place.count);
            for column in (0..I::LANES.min(row_len - start)).step_by(parts) {
                let imaginary = if parts == 2 { square[column + 1] } else { isa.zero() };
                self.put(
                    isa,
                    (start + column) >> (parts - 1),
                    [Word(square[column]), Word(imaginary)],
                );
            }
        }
    }

    #[inline(always)]
    fn store_rows<I: Simd<Lane = T>>(&self, isa: I) {
        let parts = self.plan.output.parts();
        let row_len = self.plan.output.entries(self.plan.len) * parts;
        // SAFETY: these are the group's own rows of the result.
        let rows = unsafe { self.out.part(self.place.first * row_len, self.place.count * row_len) };
        for start in (0..row_len).step_by(I::LANES) {
            let width = I::LANES.min(row_len - start);
            let mut square = [isa.zero(); WIDEST];
            for column in (0..width).step_by(parts) {
                let [real, imaginary] = self.result(isa, (start + column) >> (parts - 1));
                square[column + parts - 1] = imaginary;
                square[column] = real;
            }
            for (row, &vector) in transpose_square(isa, square)[..I::LANES].iter().enumerate() {
                if row < self.place.count {
                    isa.store(&mut rows[row * row_len + start..][..width], vector);
                }
            }
        }
    }

    #[inline(always)]
    fn load_columns<I: Simd<Lane = T>>(&mut self, isa: I) {
        let signal = self.plan.input;
        for index in 0..signal.entries(self.plan.len) {
            let floats = &self.source[self.place.address(self.plan, signal, index)..]
                [..self.place.count * signal.parts()];

            let [real, imaginary] = match signal {
                Signal::Real => [isa.load(floats), isa.zero()],
                _ => isa.deinterleave(
                    isa.load(floats),
                    isa.load(floats.get(I::LANES..).unwrap_or_default()),
                ),
            };
            self.put(isa, index, [Word(real), Word(imaginary)]);
        }
    }

    #[inline(always)]
    fn store_columns<I: Simd<Lane = T>>(&self, isa: I) {
        let signal = self.plan.output;
        for index in 0..signal.entries(self.plan.len) {
            // SAFETY: these are the group's own columns of one row of the result.
            let floats = unsafe {
                self.out.part(
                    self.place.address(self.plan, signal, index),
                    self.place.count * signal.parts(),
                )
            };

            let [real, imaginary] = self.result(isa, index);
            if signal == Signal::Real {
                isa.store(floats, real);
            } else {
                let [low, high] = isa.interleave(real, imaginary);
                isa.store(floats, low);
                isa.store(floats.get_mut(I::LANES..).unwrap_or_default(), high);
            }
        }
    }
}

/// Joins each `R` neighbouring transforms of length `span`.
#[inline(never)]
fn pass<I: Simd, const R: usize>(
    isa: I,
    scratch: &mut [I::Lane],
    roots: &[[I::Lane; 2]],
    span: usize,
    upcoming: &mut [Upcoming<I::Lane>; 2],
) {
    enter!(isa, {
        let blocks = roots.len() / (R * span);
        assert!(scratch.len() >= blocks * R * span * 2 * I::LANES);
        let mut own_roots = [[Word(isa.zero()); 2]; R];
        let [mut input, mut output] = *upcoming;
        for (k, root) in own_roots.iter_mut().enumerate() {
            *root = splat(isa, roots[k * span * blocks]);
        }
        for block in 0..blocks {
            for offset in 0..span {
                input.step();
                output.step();
                let first =
                    scratch.as_mut_ptr().wrapping_add((block * R * span + offset) * 2 * I::LANES);
                let step = span * 2 * I::LANES;
                let mut values = own_roots;
                for (k, value) in values.iter_mut().enumerate() {
                    // SAFETY: the slot is in this block, and `scratch` was asserted to hold every block.
                    *value = unsafe {
                        [
                            Word(isa.read(first.add(k * step))),
                            Word(isa.read(first.add(k * step + I::LANES))),
                        ]
                    };
                    if k > 0 && span > 1 {
                        *value = twiddled(*value, splat(isa, roots[k * offset * blocks]));
                    }
                }
                for (k, [real, imaginary]) in butterfly(values, &own_roots).into_iter().enumerate()
                {
                    // SAFETY: these are the slots that were just read.
                    unsafe {
                        isa.write(first.add(k * step), real.0);
                        isa.write(first.add(k * step + I::LANES), imaginary.0);
                    }
                }
            }
        }
        *upcoming = [input, output];
    });
}

#[inline(always)]
fn splat<I: Simd>(isa: I, [real, imaginary]: [I::Lane; 2]) -> Pair<I::Vector> {
    [Word(isa.splat(real)), Word(isa.splat(imaginary))]
}
