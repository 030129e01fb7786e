//! Writing a microkernel's accumulators to the result: C = epilogue(C + accumulators).
//!
//! The leading steps of the epilogue that are an instruction or two run on the accumulators, before the
//! store. From the first longer step on, such as a GELU, they run on the stored rows while those are
//! still in the L1 cache. That keeps the long functions out of every microkernel's code.
#![allow(unsafe_code)]

use std::ops::Range;

use super::Job;
use super::multiply_add::MultiplyAdd;
use crate::cpu::simd::{Lane, Simd, prefetch};
use crate::cpu::steps::{self, Values};
use crate::plan::{
    Definition, DotKind, EpilogueOperand, EpilogueStep, EpilogueSteps, Op, Word, step,
};

/// An epilogue step that runs in registers, with its operands found. Per-channel ones start at the
/// target's first column.
#[derive(Clone, Copy)]
enum RegisterStep<T> {
    Add(*const T),
    Sub(*const T),
    Mul(*const T),
    Scale(T),
    Fma(*const T, *const T),
    AddResidual,
    /// A clamp with no ceiling, such as ReLU.
    AtLeast(T),
    Clamp(T, T),
    LeakyRelu(T),
}

impl<T: Lane> RegisterStep<T> {
    #[inline(always)]
    fn of(step: &EpilogueStep, job: &Job<T>, channels: &Range<usize>) -> Option<Self> {
        use EpilogueOperand::{Constant, PerChannel, PerElement};
        const INFINITY: u32 = f32::INFINITY.to_bits();
        let vector = |input: usize| job.operands.epilogue[input][channels.clone()].as_ptr();
        Some(match (step.op, step.operands) {
            (Op::Add, [PerChannel(addend), _]) => Self::Add(vector(addend)),
            (Op::Sub, [PerChannel(subtrahend), _]) => Self::Sub(vector(subtrahend)),
            (Op::Mul, [PerChannel(factor), _]) => Self::Mul(vector(factor)),
            (Op::Mul, [Constant(factor), _]) => Self::Scale(T::with_bits(factor.into())),
            (Op::LeakyRelu, [Constant(slope), _]) => Self::LeakyRelu(T::with_bits(slope.into())),
            (Op::Fma, [PerChannel(factor), PerChannel(addend)]) => {
                Self::Fma(vector(factor), vector(addend))
            }
            (Op::Add, [PerElement(_), _]) => Self::AddResidual,
            (Op::Clamp, [Constant(floor), Constant(INFINITY)]) => {
                Self::AtLeast(T::with_bits(floor.into()))
            }
            (Op::Clamp, [Constant(floor), Constant(ceiling)]) => {
                Self::Clamp(T::with_bits(floor.into()), T::with_bits(ceiling.into()))
            }
            _ => return None,
        })
    }
}

/// Where one K block's sums go, for some adjacent columns of the result. A row is named by the
/// address of the first of those columns. Only the last block has an epilogue.
#[derive(Clone, Copy)]
pub struct Target<'a, T = f32> {
    job: &'a Job<'a, T>,
    out: *mut T,
    first_channel: usize,
    pub columns: usize,
    /// Whether the result already holds the total of earlier blocks: BLAS's β = 1.
    accumulates: bool,
    residual: Option<&'a [T]>,
    /// The epilogue's first `register_count` steps.
    register_steps: [RegisterStep<T>; EpilogueSteps::MAX_STEPS],
    register_count: usize,
    /// The rest, which [`finish`](Self::finish) applies.
    later_steps: &'a [EpilogueStep],
}

impl<'a, T: Lane> Target<'a, T> {
    #[inline(always)]
    pub fn new(job: &'a Job<'a, T>, channels: Range<usize>, block: &Range<usize>) -> Self {
        let mut target = Self {
            job,
            out: job.out.start(),
            first_channel: channels.start,
            columns: channels.len(),
            accumulates: block.start > 0,
            residual: None,
            register_steps: [RegisterStep::AddResidual; EpilogueSteps::MAX_STEPS],
            register_count: 0,
            later_steps: &[],
        };
        if block.end < job.gemm.depth() {
            return target;
        }
        let epilogue = &job.plan.epilogue;
        target.residual = epilogue.residual().map(|input| job.operands.epilogue[input]);
        for step in epilogue.0.iter().map_while(|step| RegisterStep::of(step, job, &channels)) {
            target.register_steps[target.register_count] = step;
            target.register_count += 1;
        }
        target.later_steps = &epilogue.0[target.register_count..];
        target
    }

    #[inline(always)]
    pub fn dot(&self) -> DotKind {
        self.job.plan.dot
    }

    /// Panics unless the row at `address`, and so every earlier one, lies within the result and the
    /// residual.
    #[inline(always)]
    pub fn check(&self, address: usize) {
        let len = self.residual.map_or(usize::MAX, <[T]>::len).min(self.job.out.len());
        assert!(address <= len && self.columns <= len - address);
    }

    /// Prefetches what `store` will touch, so that it arrives while the tile is being summed.
    #[inline(always)]
    pub fn prefetch<const R: usize>(&self, rows: [usize; R], column: usize, len: usize) {
        // An earlier K block has left the result in cache.
        let out = (!self.accumulates).then_some(self.out.cast_const());
        for start in [out, self.residual.map(<[T]>::as_ptr)] {
            let Some(start) = start else { continue };
            for row in rows {
                for line in 0..(len * size_of::<T>()).div_ceil(64) {
                    prefetch(start.wrapping_add(row + column + 64 / size_of::<T>() * line));
                }
            }
        }
    }

    /// Stores `V` vectors from `column` on in each of `rows`. The last vector has `tail` lanes.
    ///
    /// # Safety
    /// Those lanes are among the target's columns, the rows pass [`check`](Self::check), and no other
    /// thread uses that part of them.
    #[inline(always)]
    pub unsafe fn store<I: Simd<Lane = T>, const R: usize, const V: usize, M: MultiplyAdd>(
        &self,
        isa: I,
        mut sums: [[Word<I::Vector>; V]; R],
        rows: [usize; R],
        column: usize,
        tail: usize,
    ) {
        if cfg!(debug_assertions) {
            assert!(column + (V - 1) * I::LANES + tail <= self.columns);
            rows.into_iter().for_each(|row| self.check(row));
        }
        // Each accumulator becomes `$op(accumulator, $second, $third)`.
        macro_rules! apply {
            ($op:ident, |$row:ident, $vector:ident| $second:expr $(, $third:expr)?) => {
                for $row in 0..R {
                    for $vector in 0..V {
                        let sum = sums[$row][$vector];
                        let others = [$second, $($third,)? sum];
                        sums[$row][$vector] = step::$op::apply([sum, others[0], others[1]]);
                    }
                }
            };
        }
        // Vector number `$vector` of the tile's columns, in the row that starts at `$start`.
        macro_rules! load {
            ($start:expr, $vector:expr) => {
                // SAFETY: `$start` is a per-channel operand, which was sliced to the target's columns,
                // or a checked row of the result or the residual. The lanes are among those columns.
                unsafe { read::<I, V>(isa, $start.add(column), $vector, tail) }
            };
        }
        if self.accumulates && M::IS_FLOAT {
            apply!(Add, |row, vector| load!(self.out.add(rows[row]), vector));
        } else if self.accumulates {
            apply!(IntAdd, |row, vector| load!(self.out.add(rows[row]), vector));
        }
        if const { M::IS_FLOAT && !T::WIDTH.is_wide() } {
            for &step in self.register_steps.iter().take(self.register_count) {
                match step {
                    RegisterStep::Add(addend) => apply!(Add, |row, vector| load!(addend, vector)),
                    RegisterStep::Sub(other) => apply!(Sub, |row, vector| load!(other, vector)),
                    RegisterStep::Mul(factor) => apply!(Mul, |row, vector| load!(factor, vector)),
                    RegisterStep::Scale(factor) => {
                        apply!(Mul, |row, vector| Word(isa.splat(factor)))
                    }
                    RegisterStep::LeakyRelu(slope) => {
                        apply!(LeakyRelu, |row, vector| Word(isa.splat(slope)))
                    }
                    RegisterStep::Fma(factor, addend) => {
                        apply!(Fma, |row, vector| load!(factor, vector), load!(addend, vector))
                    }
                    RegisterStep::AddResidual => {
                        let Some(residual) = self.residual else { continue };
                        apply!(Add, |row, vector| load!(residual.as_ptr().add(rows[row]), vector))
                    }
                    RegisterStep::AtLeast(floor) => {
                        apply!(AtLeast, |row, vector| Word(isa.splat(floor)))
                    }
                    RegisterStep::Clamp(floor, ceiling) => {
                        let ceiling = Word(isa.splat(ceiling));
                        apply!(Clamp, |row, vector| Word(isa.splat(floor)), ceiling)
                    }
                }
            }
        }
        for (row, sums) in rows.into_iter().zip(sums) {
            // SAFETY: the row was checked to lie in the result, these lanes are among its columns, and
            // this thread alone uses them.
            unsafe {
                let out = self.out.add(row + column);
                for (vector, sum) in sums[..V - 1].iter().enumerate() {
                    isa.write(out.add(vector * I::LANES), sum.0);
                }
                isa.write_some(out.add((V - 1) * I::LANES), tail, sums[V - 1].0);
            }
        }
    }

    #[inline(always)]
    pub fn has_later_steps(&self) -> bool {
        !self.later_steps.is_empty()
    }

    /// Applies the epilogue steps that `store` left to `count` rows, `row_stride` apart from `first`.
    ///
    /// # Safety
    /// No other thread uses the target's columns of those rows.
    #[inline(always)]
    pub unsafe fn finish(&self, first: usize, row_stride: usize, count: usize) {
        for step in self.later_steps {
            let is_per_channel = |operand| matches!(operand, EpilogueOperand::PerChannel(_));
            let is_one_run =
                row_stride == self.columns && !step.operands.into_iter().any(is_per_channel);
            let run_len = if is_one_run { count * self.columns } else { self.columns };
            for row in 0..if is_one_run { 1 } else { count } {
                let address = first + row * row_stride;
                // SAFETY: this thread alone uses these rows, and holds no other part of them.
                let values = unsafe { self.job.out.part(address, run_len) };
                self.apply_in_place(step, address, values);
            }
        }
    }

    fn apply_in_place(&self, step: &EpilogueStep, address: usize, values: &mut [T]) {
        let inputs = &self.job.operands.epilogue;
        let operands = step.operands.map(|operand| match operand {
            EpilogueOperand::Constant(bits) => Values::All(T::with_bits(bits.into())),
            EpilogueOperand::PerChannel(input) => {
                Values::Each(&inputs[input][self.first_channel..])
            }
            EpilogueOperand::PerElement(input) => Values::Each(&inputs[input][address..]),
        });
        steps::update(self.job.cpu.vectors, step.op, values, operands);
    }
}

/// Loads vector number `vector` of a row of `V` vectors, whose last has `tail` lanes.
///
/// # Safety
/// That whole row can be read at `row`.
#[inline(always)]
pub unsafe fn read<I: Simd, const V: usize>(
    isa: I,
    row: *const I::Lane,
    vector: usize,
    tail: usize,
) -> Word<I::Vector> {
    // SAFETY: the vector lies within the row, and of the last only `tail` lanes are read.
    Word(unsafe {
        let source = row.add(vector * I::LANES);
        if vector + 1 < V { isa.read(source) } else { isa.read_some(source, tail) }
    })
}
