//! The register tile: nearly all of a network's time is spent in this file's one loop.
#![allow(unsafe_code)]

use std::ops::Range;

use super::multiplier::{Dot, Fused, Multiplier, Pairs, Quads};
use super::store::Target;
use crate::cpu::simd::{Isa, enter, prefetch};
use crate::plan::{DotKind, Word};

/// The most rows in a tile.
pub const ROWS: usize = 6;

/// `len` consecutive values of `k` for each row of a tile.
#[derive(Clone, Copy)]
pub struct Segment {
    pub rows: [*const f32; ROWS],
    pub len: usize,
}

/// Tiles of one height, each a fixed distance below the one before.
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

/// One block of products for a stack of tiles.
pub struct Tile<'a> {
    /// The left operand.
    pub segments: &'a [Segment],
    /// The right operand: for each `k`, the target's columns rounded up to whole vectors.
    pub panel: &'a [f32],
    /// Memory that will be needed soon, and how far to move through it at every other `k`.
    pub ahead: (*const f32, usize),
    pub stack: Stack,
    pub target: &'a Target<'a>,
    /// The first tile's rows in the target, and the distance to the next tile's.
    pub out: (&'a [usize; ROWS], usize),
    /// At most a tile's width of the target's.
    pub columns: Range<usize>,
}

/// The heights of nearly equal tiles that cover `rows`: a tile of one row would idle the pipeline.
#[inline(always)]
pub fn tile_heights<const MOST: usize>(rows: usize) -> impl Iterator<Item = usize> {
    let tiles = rows.div_ceil(MOST);
    let (height, taller) = (rows / tiles, rows % tiles);
    (0..tiles).map(move |tile| height + usize::from(tile < taller))
}

/// Calls `$function::<_, R, V, $last>` with the constants that equal `$rows` and `$vectors`.
macro_rules! with_tile_size {
    ($isa:ty, $rows:expr, [$($r:literal)*], $vectors:expr, $function:ident<$last:ty> $arguments:tt) => {
        match ($rows, $vectors) {
            $(($r, 1) => $function::<_, $r, 1, $last> $arguments,
            ($r, 2) => $function::<_, $r, 2, $last> $arguments,
            ($r, 3) if const { <$isa>::TILE_VECTORS > 2 } => $function::<_, $r, 3, $last> $arguments,
            ($r, 4) if const { <$isa>::TILE_VECTORS > 2 } => $function::<_, $r, 4, $last> $arguments,)*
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

impl Tile<'_> {
    /// # Safety
    /// In each tile, a segment's rows reach `len` values, `step` apart, and the target's are fit for
    /// [`Target::store`].
    #[inline(always)]
    pub unsafe fn run<I: Isa>(&self, isa: I, step: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.target.dot() {
                DotKind::F32 => self.run_with::<I, Fused>(isa, step),
                _ => self.run_integers(isa, step),
            }
        }
    }

    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(never)]
    unsafe fn run_integers<I: Isa>(&self, isa: I, step: usize) {
        let quads = self.target.dot() == DotKind::U8I8x4;
        // SAFETY: the caller's promise, and the check for dot products.
        unsafe {
            match (quads, isa.has_dot_products()) {
                (true, true) => self.run_with::<I, Dot<true>>(isa, step),
                (false, true) => self.run_with::<I, Dot<false>>(isa, step),
                (true, false) => self.run_with::<I, Quads>(isa, step),
                (false, false) => self.run_with::<I, Pairs>(isa, step),
            }
        }
    }

    /// # Safety
    /// As for [`run`](Self::run) and [`Multiplier::step`].
    #[inline(always)]
    unsafe fn run_with<I: Isa, M: Multiplier>(&self, isa: I, step: usize) {
        let (rows, vectors) = (self.stack.height, self.columns.len().div_ceil(I::LANES));
        // SAFETY: the caller's promise.
        unsafe { with_tile_size!(I, rows, [1 2 3 4 5 6], vectors, sum<M>(isa, self, step)) }
    }
}

/// # Safety
/// As for [`Tile::run_with`], with `R` rows.
#[inline(never)]
unsafe fn sum<I: Isa, const R: usize, const V: usize, M: Multiplier>(
    isa: I,
    tile: &Tile,
    step: usize,
) {
    enter!(isa, {
        let (mut ahead, ahead_step) = tile.ahead;
        let (column, tail) = (tile.columns.start, tile.columns.len() - (V - 1) * I::LANES);
        for index in 0..tile.stack.count {
            let out = || std::array::from_fn(|row| tile.out.0[row] + index * tile.out.1);
            tile.target.prefetch::<R>(out(), column..column + V * I::LANES);
            let mut sums = [[Word(isa.splat(0.0)); V]; R];
            let mut panel = tile.panel;
            for segment in tile.segments {
                let (mine, rest) = panel.split_at(segment.len * V * I::LANES);
                let (mut rhs, mut at) = (mine.as_ptr(), index * tile.stack.lhs_step);
                panel = rest;
                macro_rules! multiply {
                    () => {
                        // SAFETY: this runs `segment.len` times: `mine` has that many rows, and the
                        // caller promises as many values at each of the segment's pointers.
                        unsafe {
                            let mut columns = [Word(isa.splat(0.0)); V];
                            for (vector, column) in columns.iter_mut().enumerate() {
                                *column = Word(isa.read(rhs.add(vector * I::LANES)));
                            }
                            for (sums, row) in sums.iter_mut().zip(segment.rows) {
                                let value = Word(isa.splat(*row.add(at)));
                                for (sum, column) in sums.iter_mut().zip(columns) {
                                    *sum = Word(M::step(isa, [value.0, column.0, sum.0]));
                                }
                            }
                            (rhs, at) = (rhs.add(V * I::LANES), at + step);
                        }
                    };
                }
                for _ in 0..segment.len / 2 {
                    prefetch(ahead);
                    ahead = ahead.wrapping_byte_add(ahead_step);
                    multiply!();
                    multiply!();
                }
                if segment.len % 2 == 1 {
                    multiply!();
                }
                let _ = (rhs, at);
            }
            // SAFETY: the caller's promise.
            unsafe { tile.target.store::<I, R, V, M>(isa, sums, out(), column, tail) };
        }
    });
}
