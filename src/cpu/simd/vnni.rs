//! x86's integer dot products.
//!
//! They are written as assembly because an intrinsic is inlined only into code compiled for its
//! extension, and that would take a second copy of each kernel's entry point.

use std::arch::asm;
use std::arch::x86_64::{__m256, __m512};

macro_rules! dot_products {
    ($($name:ident($vector:ty, $class:ident, $feature:literal, $encoding:literal);)*) => {$(
        /// # Safety
        /// The processor has VNNI in this encoding.
        #[inline]
        #[target_feature(enable = $feature)]
        pub unsafe fn $name<const QUADS: bool>([lhs, rhs, mut sums]: [$vector; 3]) -> $vector {
            macro_rules! run {
                ($instruction:literal) => {
                    asm!(
                        concat!($encoding, $instruction, " {}, {}, {}"),
                        inout($class) sums, in($class) lhs, in($class) rhs,
                        options(pure, nomem, nostack, preserves_flags),
                    )
                };
            }
            // SAFETY: VNNI exists, as this function requires, and only registers are touched.
            unsafe { if QUADS { run!("vpdpbusd") } else { run!("vpdpwssd") } }
            sums
        }
    )*};
}

dot_products! {
    avx2(__m256, ymm_reg, "avx2", "{{vex}} ");
    avx512(__m512, zmm_reg, "avx512f", "");
}
