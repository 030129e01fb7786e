//! The microkernel for Arm's i8mm. One instruction adds `A[2, 8] × B[8, 2]` to a 2 × 2 square of sums, and
//! sixteen squares make a tile of 8 × 8.
#![allow(unsafe_code)]

use std::arch::aarch64::*;
use std::arch::asm;

use super::tile::{BLOCK_COLUMNS, Shape, Tile};
use crate::cpu::simd::Vectors;

const SIDE: usize = 8;
pub const SHAPE: Shape = Shape { rows: SIDE, lanes: 2, group: 8, depth: 8 };
pub const LEAST_DEPTH: usize = 0;

pub fn is_available(_: Vectors) -> bool {
    std::arch::is_aarch64_feature_detected!("i8mm")
}

pub(super) fn with_unit(body: impl FnOnce()) {
    body();
}

/// # Safety
/// The tile is as its own comment says, in [`SHAPE`], and [`is_available`] holds.
#[target_feature(enable = "neon,i8mm")]
pub unsafe fn multiply(tile: Tile) {
    for left in (0..tile.columns).step_by(SIDE) {
        for top in (0..tile.rows).step_by(SIDE) {
            let mut squares = [[vdupq_n_s32(0); SIDE / 2]; SIDE / 2];
            // SAFETY: every access is within eight padded rows of A or of the sums, or within four panels.
            unsafe {
                for step in 0..tile.panel_bytes / 16 {
                    let panel = |pair: usize| tile.rhs.add((left / 2 + pair) * tile.panel_bytes);
                    let b = [0, 1, 2, 3].map(|pair| vld1q_u8(panel(pair).add(16 * step)));
                    for (pair, squares) in squares.iter_mut().enumerate() {
                        let upper = tile.lhs.add((top + 2 * pair) * tile.lhs_pitch + 8 * step);
                        let a = vcombine_u8(vld1_u8(upper), vld1_u8(upper.add(tile.lhs_pitch)));
                        for (square, b) in squares.iter_mut().zip(b) {
                            asm!(
                                "usmmla {:v}.4s, {:v}.16b, {:v}.16b",
                                inout(vreg) *square, in(vreg) a, in(vreg) b,
                                options(pure, nomem, nostack, preserves_flags),
                            );
                        }
                    }
                }
                for (down, squares) in squares.into_iter().enumerate() {
                    for (across, square) in squares.into_iter().enumerate() {
                        let place = (top + 2 * down) * BLOCK_COLUMNS + left + 2 * across;
                        let upper = tile.sums.add(place).cast::<i32>();
                        vst1_s32(upper, vget_low_s32(square));
                        vst1_s32(upper.add(BLOCK_COLUMNS), vget_high_s32(square));
                    }
                }
            }
        }
    }
}
