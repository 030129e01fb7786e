//! The microkernel for units that work in vector registers. It has the float microkernel's shape:
//!
//! ```text
//! for each word of K: two 16-bit values, or four bytes
//!     load a vector from each of V panels of B
//!     for each of MR rows
//!         broadcast the row's word, and add its products with those to the row's accumulators
//! ```
//!
//! x86 has an older instruction for bytes, `pmaddubsw`, but it saturates at 16 bits. Pairs do not.
#![allow(unsafe_code)]

use super::pack::Format;
use super::tile::{BLOCK_COLUMNS, Shape, Tile};
use crate::cpu::simd::{Isa, Vectors, dispatch, enter, prefetch};
use crate::plan::{Arithmetic, IntegerUnit};

const MR: usize = 6;

pub fn format(unit: IntegerUnit, lanes: usize) -> Format {
    let group = if unit == IntegerUnit::Widening { 2 } else { 4 };
    Format { unit, shape: Shape { rows: MR, lanes, group, depth: group } }
}

/// # Safety
/// The tile is as its own comment says, in this unit's [`format`], and `vectors` has the unit.
pub unsafe fn multiply(vectors: Vectors, unit: IntegerUnit, tile: Tile) {
    // SAFETY: the contract is the same.
    dispatch!(vectors, |isa| unsafe {
        match unit {
            IntegerUnit::Widening => over_panels::<_, false>(isa, tile),
            _ => over_panels::<_, true>(isa, tile),
        }
    });
}

/// # Safety
/// As for [`multiply`].
#[inline(always)]
unsafe fn over_panels<I: Isa, const QUADS: bool>(isa: I, tile: Tile) {
    let panels = tile.columns.div_ceil(I::LANES);
    for first in (0..panels).step_by(I::NR_VECTORS) {
        let rhs = tile.rhs.wrapping_add(first * tile.panel_bytes);
        let tile = Tile { rhs, sums: tile.sums.wrapping_add(first * I::LANES), ..tile };
        // SAFETY: each kernel takes no more panels than are left.
        unsafe {
            match panels - first {
                4.. if const { I::NR_VECTORS > 2 } => kernel::<I, 4, QUADS>(isa, tile),
                3 if const { I::NR_VECTORS > 2 } => kernel::<I, 3, QUADS>(isa, tile),
                1 => kernel::<I, 1, QUADS>(isa, tile),
                _ => kernel::<I, 2, QUADS>(isa, tile),
            }
        }
    }
}

/// # Safety
/// As for [`multiply`], and the tile has `V` panels or more.
#[inline(never)]
unsafe fn kernel<I: Isa, const V: usize, const QUADS: bool>(isa: I, tile: Tile) {
    // SAFETY: every access is within a padded row of A or of the sums, or within one of `V` panels.
    enter!(isa, unsafe {
        let words = tile.panel_bytes / (4 * I::LANES);
        let panels: [*const f32; V] =
            std::array::from_fn(|panel| tile.rhs.add(panel * tile.panel_bytes).cast());
        // Weights come from main memory, so each tile of rows prefetches its share of the next panels.
        let mut ahead = tile.rhs.wrapping_add(V * tile.panel_bytes);
        let ahead_step = (4 * V * I::LANES).div_ceil(tile.rows.div_ceil(MR)).min(64);
        for top in (0..tile.rows).step_by(MR) {
            let rows: [*const f32; MR] =
                std::array::from_fn(|row| tile.lhs.add((top + row) * tile.lhs_pitch).cast());
            let mut accumulators = [[isa.zero(); V]; MR];
            for word in 0..words {
                prefetch(ahead);
                ahead = ahead.wrapping_add(ahead_step);
                let mut b = [isa.zero(); V];
                for (b, panel) in b.iter_mut().zip(panels) {
                    *b = isa.read(panel.add(word * I::LANES));
                }
                for (sums, row) in accumulators.iter_mut().zip(rows) {
                    let a = isa.splat(*row.add(word));
                    for (sum, b) in sums.iter_mut().zip(b) {
                        *sum = match QUADS {
                            true => isa.dot_products([a, b, *sum]),
                            false => sum.int_add(isa.pair_products(a, b)),
                        };
                    }
                }
            }
            for (row, sums) in accumulators.into_iter().enumerate() {
                for (panel, sum) in sums.into_iter().enumerate() {
                    isa.write(tile.sums.add((top + row) * BLOCK_COLUMNS + panel * I::LANES), sum);
                }
            }
        }
    });
}
