//! Dot products of four bytes: x86's VNNI, and Arm's `sdot`. Each takes the two operands and the sums.
//!
//! They are written as assembly because an intrinsic is inlined only into code compiled for its
//! extension, and that would take a second copy of each kernel's entry point.

#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon")))]
macro_rules! dot_products {
    ($name:ident($vector:ty, $class:ident, $feature:literal): $instruction:literal) => {
        /// # Safety
        /// The processor has this instruction.
        #[inline]
        #[target_feature(enable = $feature)]
        pub unsafe fn $name([lhs, rhs, mut sums]: [$vector; 3]) -> $vector {
            // SAFETY: the instruction exists, as this function requires, and touches only registers.
            unsafe {
                std::arch::asm!(
                    $instruction,
                    inout($class) sums, in($class) lhs, in($class) rhs,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sums
        }
    };
}

#[cfg(target_arch = "x86_64")]
dot_products!(avx2(std::arch::x86_64::__m256, ymm_reg, "avx2"): "{{vex}} vpdpbusd {}, {}, {}");
#[cfg(target_arch = "x86_64")]
dot_products!(avx512(std::arch::x86_64::__m512, zmm_reg, "avx512f"): "vpdpbusd {}, {}, {}");
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
dot_products!(neon(std::arch::aarch64::int32x4_t, vreg, "neon"):
    ".arch_extension dotprod\nsdot {:v}.4s, {:v}.16b, {:v}.16b");
