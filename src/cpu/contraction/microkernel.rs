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
//! Where N is at most half of NR, six rows would leave half of the registers idle and wait on the latency of `fma`.
//! AVX2 and AVX-512 then take a tile of [`TALL_MR`] rows.
//!
//! NEON's tile is 6 × 16 × 4: one load takes four values of `k` from a row of A, and each multiply-add names its lane.
#![allow(unsafe_code)]

use std::ops::Range;

use super::multiply_add::{FloatFma, MultiplyAdd, Wrapping};
use super::store::Target;
use crate::cpu::simd::{Isa, Lane, Simd, enter, opaque, prefetch};
use crate::plan::{DotKind, SIGN, Word};

/// The most rows in a tile of NR columns. Six leave just enough registers for a row of B and a broadcast of A.
pub const MR: usize = 6;
/// The rows of a narrow tile: enough for two units with a latency of four, and few enough for a pointer to each.
pub const TALL_MR: usize = 8;

/// For each row of a tile, a place in A.
pub type Rows<T> = [*const T; TALL_MR];

/// Consecutive values of `k` within a K block.
#[derive(Clone, Copy)]
pub struct Segment {
    /// Which of the call's [`Rows`] they are read from, and how far along those they start. With none, they are in
    /// the padding.
    pub source: Option<(usize, usize)>,
    pub len: usize,
}

/// Whether there is a tall tile of so many vectors.
pub const fn has_tall_tile<I: Simd>(vectors: usize) -> bool {
    I::LANES >= 8 && !I::Lane::WIDTH.is_wide() && 2 * vectors <= I::NR_VECTORS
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

impl<T> Prefetch<T> {
    /// Splits off the first `steps`.
    #[inline(always)]
    pub fn take(&mut self, steps: usize) -> Self {
        let first = Self { start: self.start, step: self.step };
        self.start = self.start.wrapping_byte_add(steps * self.step);
        first
    }

    #[inline(always)]
    fn next(&mut self, steps: usize) {
        prefetch(self.take(steps).start);
    }
}

/// The arguments of one call: a K block of a stack of tiles.
pub struct Microkernel<'a, T> {
    /// A, in order of `k`.
    pub segments: &'a [Segment],
    pub rows: &'a [Rows<T>],
    /// What to add to each segment's offset.
    pub lhs_offset: usize,
    /// B: for each `k`, the tile's columns, rounded up to whole vectors.
    pub panel: &'a [T],
    /// Whether B is known to hold no infinity and no NaN.
    pub is_finite: bool,
    pub prefetch: Prefetch<T>,
    pub stack: Stack,
    /// C.
    pub target: &'a Target<'a, T>,
    /// The first tile's rows in the target, and the distance to the next tile's.
    pub out_rows: &'a [usize; TALL_MR],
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
    /// Runs the kernel for the call's [`DotKind`]. Consecutive values of `k` are `step` apart in A, which is 1 for
    /// a tall tile.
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
        unsafe {
            match (rows, vectors) {
                (TALL_MR, 1) if const { has_tall_tile::<I>(1) } => {
                    kernel::<I, TALL_MR, 1, M>(isa, self, 1)
                }
                (TALL_MR, 2) if const { has_tall_tile::<I>(2) } => {
                    kernel::<I, TALL_MR, 2, M>(isa, self, 1)
                }
                _ => with_tile_size!(I, rows, [1 2 3 4 5 6], vectors, kernel<M>(isa, self, step)),
            }
        }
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
        let mut ahead = call.prefetch;
        let column = call.columns.start;
        let last_vector_lanes = call.columns.len() - (V - 1) * I::LANES;
        for tile in 0..call.stack.count {
            let out = || std::array::from_fn(|row| call.out_rows[row] + tile * call.out_step);
            call.target.prefetch::<R>(out(), column, V * I::LANES);
            let mut accumulators = [[Word(isa.zero()); V]; R];
            let mut panel = call.panel;
            for segment in call.segments {
                let (segment_of_b, rest) = panel.split_at(segment.len * V * I::LANES);
                panel = rest;
                let Some((table, offset)) = segment.source else {
                    if const { !I::Lane::WIDTH.is_wide() } {
                        add_padding(isa, segment_of_b, call.is_finite, &mut accumulators);
                    }
                    continue;
                };
                let offset = call.lhs_offset + offset + tile * call.stack.lhs_step;
                let rows = std::array::from_fn(|row| call.rows[table][row].wrapping_add(offset));
                // SAFETY: by the contract each row of A has a value for each row of `segment_of_b`.
                unsafe {
                    match step {
                        0 | 2.. if R <= MR => sum_strided::<I, R, V, M>(
                            isa,
                            rows,
                            step,
                            segment_of_b,
                            &mut accumulators,
                        ),
                        _ => sum_adjacent::<I, R, V, M>(
                            isa,
                            rows,
                            segment_of_b,
                            &mut ahead,
                            &mut accumulators,
                        ),
                    }
                }
            }
            // SAFETY: by the contract these rows are in bounds and this thread's, and the lanes are
            // exactly `call.columns`.
            unsafe {
                call.target.store::<I, R, V, M>(isa, accumulators, out(), column, last_vector_lanes)
            };
        }
    });
}

type Accumulators<I, const R: usize, const V: usize> = [[Word<<I as Simd>::Vector>; V]; R];

/// One value of `k`: a rank-1 update of the tile.
///
/// # Safety
/// Each row has a value at `a_offset`, and B has a row at `b_row`.
#[inline(always)]
unsafe fn update<I: Simd, const R: usize, const V: usize, M: MultiplyAdd>(
    isa: I,
    rows: [*const I::Lane; R],
    a_offset: usize,
    b_row: *const I::Lane,
    accumulators: &mut Accumulators<I, R, V>,
) {
    let mut b = [isa.zero(); V];
    for (vector, b) in b.iter_mut().enumerate() {
        // SAFETY: B has this row, of `V` vectors.
        *b = unsafe { isa.read(b_row.add(vector * I::LANES)) };
    }
    for (sums, row) in accumulators.iter_mut().zip(rows) {
        // SAFETY: the row has this value.
        let a = isa.splat(unsafe { *row.add(a_offset) });
        for (sum, b) in sums.iter_mut().zip(b) {
            *sum = Word(M::step([a, b, sum.0]));
        }
    }
}

/// Takes in a segment whose values are `step` apart in A.
///
/// # Safety
/// Each row has a value for each of `rows_of_b`.
#[inline(always)]
unsafe fn sum_strided<I: Simd, const R: usize, const V: usize, M: MultiplyAdd>(
    isa: I,
    rows: [*const I::Lane; R],
    step: usize,
    rows_of_b: &[I::Lane],
    accumulators: &mut Accumulators<I, R, V>,
) {
    let rows = rows.map(opaque);
    for (k, b_row) in rows_of_b.chunks_exact(V * I::LANES).enumerate() {
        // SAFETY: each row of A has a value for this row of B.
        unsafe { update::<I, R, V, M>(isa, rows, k * step, b_row.as_ptr(), accumulators) };
    }
}

/// Takes in a segment whose values are adjacent in A.
///
/// # Safety
/// As for [`sum_strided`].
#[inline(always)]
unsafe fn sum_adjacent<I: Simd, const R: usize, const V: usize, M: MultiplyAdd>(
    isa: I,
    mut rows: [*const I::Lane; R],
    rows_of_b: &[I::Lane],
    ahead: &mut Prefetch<I::Lane>,
    accumulators: &mut Accumulators<I, R, V>,
) {
    let width = V * I::LANES;
    let mut b_row = rows_of_b.as_ptr();
    let mut left = rows_of_b.len() / width;
    // SAFETY: each loop reads no more values of `k` than are left, from where the one before stopped.
    unsafe {
        // With one vector, AVX-512 broadcasts A within the multiply-add. Intel's cores issue that as one operation
        // only if its address has no index, so here the rows' pointers move instead.
        while R > MR && V == 1 && I::LANES == 16 && left >= 8 {
            ahead.next(4);
            unrolled!(k in [0 1 2 3 4 5 6 7] {
                update::<I, R, V, M>(isa, rows, k, b_row.add(k * width), accumulators);
            });
            for row in &mut rows {
                *row = opaque(row.add(8));
            }
            b_row = b_row.add(8 * width);
            left -= 8;
        }
        for row in &mut rows {
            *row = opaque(*row);
        }
        let mut k = 0;
        while I::MULTIPLIES_BY_LANE && k + 4 <= left {
            four_updates::<I, R, V, M>(isa, rows, k, b_row, accumulators);
            b_row = b_row.add(4 * width);
            k += 4;
        }
        while k < left & !1 {
            ahead.next(1);
            update::<I, R, V, M>(isa, rows, k, b_row, accumulators);
            update::<I, R, V, M>(isa, rows, k + 1, b_row.add(width), accumulators);
            b_row = b_row.add(2 * width);
            k += 2;
        }
        if k < left {
            update::<I, R, V, M>(isa, rows, k, b_row, accumulators);
        }
    }
}

/// Takes in the products of zeros with `rows_of_b`, which keep their place in the chains.
///
/// They change a sum only if a weight is not finite, or if the sum has underflowed to -0. So they are nearly
/// always skipped, and otherwise they are summed once for all rows.
#[inline(always)]
fn add_padding<I: Simd, const R: usize, const V: usize>(
    isa: I,
    rows_of_b: &[I::Lane],
    is_finite: bool,
    accumulators: &mut Accumulators<I, R, V>,
) {
    let zero = Word(isa.zero());
    // As an integer, -0 is the least of all.
    let mut least = zero;
    for &sum in accumulators.as_flattened() {
        least = least.int_minimum(sum);
    }
    if is_finite && !least.int_equal(SIGN).may_hold() {
        return;
    }
    let mut products = [zero ^ SIGN; V];
    for row in rows_of_b.chunks_exact(V * I::LANES) {
        for (product, b) in products.iter_mut().zip(row.chunks_exact(I::LANES)) {
            *product = *product + zero * Word(isa.load(b));
        }
    }
    for sums in accumulators {
        for (sum, product) in sums.iter_mut().zip(products) {
            *sum = *sum + product;
        }
    }
}

/// Four values of `k`, with one vector from each row of A. B's vectors come one at a time, since the accumulators
/// and A leave two registers.
///
/// # Safety
/// Each row has four values at `a_offset`, and B has four rows at `b_row`.
#[inline(always)]
unsafe fn four_updates<I: Simd, const R: usize, const V: usize, M: MultiplyAdd>(
    isa: I,
    rows: [*const I::Lane; R],
    a_offset: usize,
    b_row: *const I::Lane,
    accumulators: &mut Accumulators<I, R, V>,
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
