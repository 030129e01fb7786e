//! The GEMM microkernel, in whose one loop a network spends nearly all of its time.
//!
//! ```text
//! sums[MR, NR] = A[MR, KC] × B[KC, NR], from +0
//! C = sums for the first K block, and C + sums for the later ones (see `store.rs`)
//!
//! for k in 0..KC
//!     load NR values of B, as NR_VECTORS vectors
//!     for row in 0..MR
//!         broadcast A[row, k], and multiply-add it with those into the row's accumulators
//! ```
//!
//! The MR × NR tile of accumulators stays in registers: 6 × 64 is 24 of AVX-512's 32, and 6 × 16 is 12
//! of AVX2's 16 or 24 of NEON's 32. Each output has a lane to itself and takes its products in order of
//! `k`, so the tile's size cannot change a bit. A smaller kernel is compiled for each edge of C.
//!
//! NEON's tile is 6 × 16 × 4: one load takes four values of `k` from a row of A, and each multiply-add names its lane.
#![allow(unsafe_code)]

use std::ops::Range;

use super::multiply_add::{FloatFma, MultiplyAdd, Wrapping};
use super::store::Target;
use crate::cpu::simd::{Isa, Lane, Simd, enter, prefetch};
use crate::plan::{DotKind, Word};

/// The most rows in a tile. Six leave just enough registers for a row of B and a broadcast of A.
pub const MR: usize = 6;

/// Part of a K block of A: for each row of a tile, where `len` consecutive values of `k` start.
#[derive(Clone, Copy)]
pub struct Segment<T> {
    pub rows: [*const T; MR],
    pub len: usize,
}

/// Tiles of one height, each a fixed distance below the one before, that one call computes in turn.
#[derive(Clone, Copy)]
pub struct Stack {
    pub height: usize,
    pub count: usize,
    /// That distance in the left operand.
    pub lhs_step: usize,
}

impl Stack {
    pub fn single(height: usize) -> Self {
        Self { height, count: 1, lhs_step: 0 }
    }
}

/// Memory to prefetch during the loop.
#[derive(Clone, Copy)]
pub struct Prefetch<T> {
    pub start: *const T,
    /// How many bytes to move on at every other `k`.
    pub step: usize,
}

/// The arguments of one call: a K block of a stack of tiles.
pub struct Microkernel<'a, T> {
    /// A, in order of `k`.
    pub segments: &'a [Segment<T>],
    /// B: for each `k`, the tile's columns, rounded up to whole vectors.
    pub panel: &'a [T],
    pub prefetch: Prefetch<T>,
    pub stack: Stack,
    /// C.
    pub target: &'a Target<'a, T>,
    /// The first tile's rows in the target, and the distance to the next tile's.
    pub out_rows: &'a [usize; MR],
    pub out_step: usize,
    /// At most NR of the target's columns.
    pub columns: Range<usize>,
}

/// The heights of nearly equal tiles that cover `rows`: a tile of one row has too few
/// accumulators to hide the latency of `fma`.
#[inline(always)]
pub fn tile_heights<const MOST: usize>(rows: usize) -> impl Iterator<Item = usize> {
    let tiles = rows.div_ceil(MOST);
    let height = rows / tiles;
    let taller = rows % tiles;
    (0..tiles).map(move |tile| height + usize::from(tile < taller))
}

/// Calls `$function::<_, R, V, $last>` with the constants that equal `$rows` and `$vectors`.
macro_rules! with_tile_size {
    ($isa:ty, $rows:expr, [$($r:literal)*], $vectors:expr, $function:ident<$last:ty> $arguments:tt) => {
        match ($rows, $vectors) {
            $(($r, 1) => $function::<_, $r, 1, $last> $arguments,
            ($r, 2) => $function::<_, $r, 2, $last> $arguments,
            ($r, 3) if const { <$isa>::NR_VECTORS > 2 } => $function::<_, $r, 3, $last> $arguments,
            ($r, 4) if const { <$isa>::NR_VECTORS > 2 } => $function::<_, $r, 4, $last> $arguments,)*
            _ => unreachable!("no tile has this size"),
        }
    };
}

/// Repeats `$body` with `$index` as a constant, so that the arrays that it indexes stay in registers.
macro_rules! unrolled {
    ($index:ident in [$($value:literal)*] $body:block) => {
        $({
            let $index: usize = $value;
            $body
        })*
    };
}

pub(super) use {unrolled, with_tile_size};

/// A lane type that has microkernels.
pub trait GemmLane: Lane {
    /// Runs the kernel for the call's [`DotKind`]. Consecutive values of `k` are `step` apart in A.
    ///
    /// # Safety
    /// In each tile of the stack, each row of a segment can be read at `len` places `step` apart, and
    /// the rows of C meet the contract of [`Target::store`].
    unsafe fn run<I: Isa>(isa: I, call: &Microkernel<Self>, step: usize);
}

impl GemmLane for f32 {
    #[inline(always)]
    unsafe fn run<I: Isa>(isa: I, call: &Microkernel<f32>, step: usize) {
        // SAFETY: A and C are as this function requires.
        unsafe { call.run_with::<I, FloatFma>(isa, step) }
    }
}

impl GemmLane for f64 {
    #[inline(always)]
    unsafe fn run<I: Isa>(isa: I, call: &Microkernel<f64>, step: usize) {
        // SAFETY: A and C are as this function requires.
        unsafe {
            match call.target.dot() {
                DotKind::F64 => call.run_with::<_, FloatFma>(f64::simd(isa), step),
                _ => call.run_with::<_, Wrapping>(f64::simd(isa), step),
            }
        }
    }
}

impl<T: Lane> Microkernel<'_, T> {
    /// # Safety
    /// As for [`GemmLane::run`].
    #[inline(always)]
    unsafe fn run_with<I: Simd<Lane = T>, M: MultiplyAdd>(&self, isa: I, step: usize) {
        let rows = self.stack.height;
        let vectors = self.columns.len().div_ceil(I::LANES);
        // SAFETY: the contract is the same, and the kernel that is chosen has the tile's own size.
        unsafe { with_tile_size!(I, rows, [1 2 3 4 5 6], vectors, kernel<M>(isa, self, step)) }
    }
}

/// The microkernel for tiles of `R` rows by `V` vectors.
///
/// # Safety
/// As for [`Microkernel::run_with`], and the tiles have that size.
#[inline(never)]
unsafe fn kernel<I: Simd, const R: usize, const V: usize, M: MultiplyAdd>(
    isa: I,
    call: &Microkernel<I::Lane>,
    step: usize,
) {
    enter!(isa, {
        let Prefetch { start: mut ahead, step: ahead_step } = call.prefetch;
        let column = call.columns.start;
        let last_vector_lanes = call.columns.len() - (V - 1) * I::LANES;
        for tile in 0..call.stack.count {
            let out = || std::array::from_fn(|row| call.out_rows[row] + tile * call.out_step);
            call.target.prefetch::<R>(out(), column..column + V * I::LANES);
            let mut accumulators = [[Word(isa.zero()); V]; R];
            let mut panel = call.panel;
            for segment in call.segments {
                let (segment_of_b, rest) = panel.split_at(segment.len * V * I::LANES);
                panel = rest;
                let mut b_row = segment_of_b.as_ptr();
                let mut a_offset = tile * call.stack.lhs_step;
                // One value of `k`: a rank-1 update of the tile.
                macro_rules! update {
                    () => {
                        // SAFETY: this runs once for each `k` that is left of the segment. `segment_of_b` has a row
                        // for each, and by the contract each row of A has a value.
                        unsafe {
                            let mut b = [Word(isa.zero()); V];
                            for (vector, b) in b.iter_mut().enumerate() {
                                *b = Word(isa.read(b_row.add(vector * I::LANES)));
                            }
                            for (sums, a_row) in accumulators.iter_mut().zip(segment.rows) {
                                let a = Word(isa.splat(*a_row.add(a_offset)));
                                for (sum, b) in sums.iter_mut().zip(b) {
                                    *sum = Word(M::step([a.0, b.0, sum.0]));
                                }
                            }
                            b_row = b_row.add(V * I::LANES);
                            a_offset += step;
                        }
                    };
                }
                let (rows, mut left) = (segment.rows, segment.len);
                while I::MULTIPLIES_BY_LANE && step == 1 && left >= 4 {
                    // SAFETY: four values of `k` are left in the segment, and they are adjacent in A.
                    unsafe {
                        four_updates::<I, R, V, M>(isa, rows, a_offset, b_row, &mut accumulators)
                    };
                    b_row = b_row.wrapping_add(4 * V * I::LANES);
                    a_offset += 4;
                    left -= 4;
                }
                for _ in 0..left / 2 {
                    prefetch(ahead);
                    ahead = ahead.wrapping_byte_add(ahead_step);
                    update!();
                    update!();
                }
                if left % 2 == 1 {
                    update!();
                }
                // The last update's increments are never read, which the compiler would warn of.
                let _ = (b_row, a_offset);
            }
            // SAFETY: by the contract these rows are in bounds and this thread's, and the lanes are
            // exactly `call.columns`.
            unsafe {
                call.target.store::<I, R, V, M>(isa, accumulators, out(), column, last_vector_lanes)
            };
        }
    });
}

/// Four values of `k`, with one vector from each row of A. B's vectors come one at a time, since the accumulators
/// and A leave two registers.
///
/// # Safety
/// Each row has four values at `a_offset`, and B has four rows at `b_row`.
#[inline(always)]
unsafe fn four_updates<I: Simd, const R: usize, const V: usize, M: MultiplyAdd>(
    isa: I,
    rows: [*const I::Lane; MR],
    a_offset: usize,
    b_row: *const I::Lane,
    accumulators: &mut [[Word<I::Vector>; V]; R],
) {
    let mut a = [isa.zero(); R];
    for (a, row) in a.iter_mut().zip(rows) {
        // SAFETY: the row has these four values, which are a vector.
        *a = unsafe { isa.read(row.add(a_offset)) };
    }
    macro_rules! for_each_lane {
        ($($lane:literal)*) => {$(
            for vector in 0..V {
                // SAFETY: B has this row, of `V` vectors.
                let b = unsafe { isa.read(b_row.add(($lane * V + vector) * I::LANES)) };
                for (sums, a) in accumulators.iter_mut().zip(a) {
                    sums[vector] = Word(M::step([isa.splat_lane::<$lane>(a), b, sums[vector].0]));
                }
            }
        )*};
    }
    for_each_lane!(0 1 2 3);
}
