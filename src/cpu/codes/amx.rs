//! The microkernel for Intel's AMX. One instruction adds `A[16, 64] × B[64, 16]` to a tile of sums.
//!
//! Four of the eight tile registers hold a 32 × 32 square of sums, and the others two tiles of each operand.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::{__cpuid_count, _xgetbv};
use std::sync::LazyLock;

use super::tile::{BLOCK_COLUMNS, Shape, Tile};
use crate::cpu::simd::{Vectors, prefetch};

const SIDE: usize = 16;
const ROW_BYTES: usize = 64;
pub const SHAPE: Shape = Shape { rows: SIDE, lanes: SIDE, group: 4, depth: ROW_BYTES };
/// For a shorter K, VNNI is done before a tile has been zeroed, multiplied and stored.
pub const LEAST_DEPTH: usize = 33;

pub fn is_available(vectors: Vectors) -> bool {
    static IS_USABLE: LazyLock<bool> = LazyLock::new(|| {
        const TILES_AND_INT8: u32 = 0b11 << 24;
        const TILE_STATE: u64 = 0b11 << 17;
        __cpuid_count(7, 0).edx & TILES_AND_INT8 == TILES_AND_INT8
            // SAFETY: a processor with AVX-512 in use has `xgetbv`.
            && unsafe { _xgetbv(0) } & TILE_STATE == TILE_STATE
            && is_permitted()
    });
    matches!(vectors, Vectors::Avx512(_)) && *IS_USABLE
}

/// Linux lets a process use the tiles only once it has asked, because they enlarge its signal frames.
fn is_permitted() -> bool {
    const ARCH_PRCTL: i64 = 158;
    const REQUEST_PERMISSION: i64 = 0x1023;
    const TILE_DATA: i64 = 18;
    if !cfg!(target_os = "linux") {
        return cfg!(windows);
    }
    let status: i64;
    // SAFETY: this system call takes no pointer, and clobbers only the registers named.
    unsafe {
        asm!(
            "syscall",
            inout("rax") ARCH_PRCTL => status, in("rdi") REQUEST_PERMISSION, in("rsi") TILE_DATA,
            out("rcx") _, out("r11") _, options(nostack),
        );
    }
    status == 0
}

/// Runs `body` with eight whole tiles. Only for a thread of a process where [`is_available`] held.
pub(super) fn with_unit(body: impl FnOnce()) {
    // The first palette, then each tile's bytes in a row as a `u16`, then each one's rows.
    let mut configuration = [0_u8; 64];
    configuration[0] = 1;
    for tile in 0..8 {
        configuration[16 + 2 * tile] = ROW_BYTES as u8;
        configuration[48 + tile] = SIDE as u8;
    }
    // SAFETY: AMX is usable, and the instruction reads these 64 bytes.
    unsafe { asm!("ldtilecfg [{}]", in(reg) configuration.as_ptr(), options(nostack, readonly)) };
    body();
    // SAFETY: it only marks the tiles as unused, so that the system need not save them.
    unsafe { asm!("tilerelease", options(nostack, nomem)) };
}

/// # Safety
/// The tile is as its own comment says, in [`SHAPE`], and this runs within [`with_unit`].
pub unsafe fn multiply(tile: Tile) {
    for column in (0..tile.columns).step_by(2 * SIDE) {
        let rhs = tile.rhs.wrapping_add(column / SIDE * tile.panel_bytes);
        // Weights come from main memory, so each square prefetches its share of the next two panels.
        let lines = (2 * SIDE).div_ceil(tile.rows.div_ceil(2 * SIDE));
        let ahead = &mut (rhs.wrapping_add(2 * tile.panel_bytes), lines);
        for row in (0..tile.rows).step_by(2 * SIDE) {
            let lhs = tile.lhs.wrapping_add(row * tile.lhs_pitch);
            let sums = tile.sums.wrapping_add(row * BLOCK_COLUMNS + column);
            let part = Tile { lhs, rhs, sums, ..tile };
            // SAFETY: a second tile of rows or of columns is taken only where there is one.
            unsafe {
                match (tile.rows - row > SIDE, tile.columns - column > SIDE) {
                    (true, true) => square::<true, true>(part, ahead),
                    (true, false) => square::<true, false>(part, ahead),
                    (false, true) => square::<false, true>(part, ahead),
                    (false, false) => square::<false, false>(part, ahead),
                }
            }
        }
    }
}

/// # Safety
/// As for [`multiply`], and there are two tiles of rows if `TALL`, and two of columns if `WIDE`.
#[inline(always)]
unsafe fn square<const TALL: bool, const WIDE: bool>(tile: Tile, ahead: &mut (*const u8, usize)) {
    macro_rules! load {
        ($register:literal, $start:expr, $pitch:expr) => {
            asm!(
                concat!("tileloadd ", $register, ", [{} + {}]"),
                in(reg) $start, in(reg) $pitch, options(nostack, readonly, preserves_flags),
            )
        };
    }
    macro_rules! on_tiles {
        ($($instruction:literal),+) => { asm!($($instruction),+, options(nostack, nomem, preserves_flags)) };
    }
    macro_rules! store {
        ($register:literal, $row:expr, $column:expr) => {
            asm!(
                concat!("tilestored [{} + {}], ", $register),
                in(reg) tile.sums.add($row * BLOCK_COLUMNS + $column), in(reg) 4 * BLOCK_COLUMNS,
                options(nostack, preserves_flags),
            )
        };
    }
    // SAFETY: each load is of 16 padded rows of A or 1 KiB of a panel, and each store is within the sums.
    // The compiler never uses the tile registers, and keeps these statements in order.
    unsafe {
        on_tiles!("tilezero tmm0", "tilezero tmm1", "tilezero tmm2", "tilezero tmm3");
        for step in 0..tile.panel_bytes / (SIDE * ROW_BYTES) {
            let a = tile.lhs.add(step * ROW_BYTES);
            let b = tile.rhs.add(step * SIDE * ROW_BYTES);
            load!("tmm4", a, tile.lhs_pitch);
            load!("tmm6", b, ROW_BYTES);
            on_tiles!("tdpbusd tmm0, tmm4, tmm6");
            if WIDE {
                load!("tmm7", b.add(tile.panel_bytes), ROW_BYTES);
                on_tiles!("tdpbusd tmm1, tmm4, tmm7");
            }
            if TALL {
                load!("tmm5", a.add(SIDE * tile.lhs_pitch), tile.lhs_pitch);
                on_tiles!("tdpbusd tmm2, tmm5, tmm6");
            }
            if TALL && WIDE {
                on_tiles!("tdpbusd tmm3, tmm5, tmm7");
            }
            for _ in 0..ahead.1 {
                prefetch(ahead.0);
                ahead.0 = ahead.0.wrapping_add(64);
            }
        }
        store!("tmm0", 0, 0);
        if WIDE {
            store!("tmm1", 0, SIDE);
        }
        if TALL {
            store!("tmm2", SIDE, 0);
        }
        if TALL && WIDE {
            store!("tmm3", SIDE, SIDE);
        }
    }
}
