//! The microkernel's multiply-add, for each [`DotKind`](crate::plan::DotKind).
#![allow(unsafe_code)]

use crate::cpu::simd::{Isa, Simd};
use crate::plan::Arithmetic;

pub trait MultiplyAdd<I: Simd> {
    const IS_FLOAT: bool = false;

    /// `sums + lhs × rhs`, from `[lhs, rhs, sums]`.
    ///
    /// # Safety
    /// The processor has what the type's own comment asks for.
    unsafe fn step(isa: I, operands: [I::Vector; 3]) -> I::Vector;
}

pub struct FloatFma;
/// Whole lanes, as integers that wrap.
pub struct Wrapping;
/// `I16x2`, by `pmaddwd` where there is one.
pub struct Pairs;
/// `U8I8x4`, without an instruction for it.
pub struct Quads;
/// One instruction for quads or for pairs. It needs [`Isa::has_dot_products`].
pub struct Vnni<const QUADS: bool>;

impl<I: Simd> MultiplyAdd<I> for FloatFma {
    const IS_FLOAT: bool = true;

    #[inline(always)]
    unsafe fn step(_: I, [lhs, rhs, sums]: [I::Vector; 3]) -> I::Vector {
        lhs.fma(rhs, sums)
    }
}

impl<I: Simd> MultiplyAdd<I> for Wrapping {
    #[inline(always)]
    unsafe fn step(_: I, [lhs, rhs, sums]: [I::Vector; 3]) -> I::Vector {
        sums.int_add(lhs.int_mul(rhs))
    }
}

impl<I: Isa> MultiplyAdd<I> for Pairs {
    #[inline(always)]
    unsafe fn step(isa: I, [lhs, rhs, sums]: [I::Vector; 3]) -> I::Vector {
        sums.int_add(isa.pair_products(lhs, rhs))
    }
}

impl<I: Isa> MultiplyAdd<I> for Quads {
    /// As two steps of pairs. x86's own instruction for bytes saturates at 16 bits.
    #[inline(always)]
    unsafe fn step(isa: I, [lhs, rhs, mut sums]: [I::Vector; 3]) -> I::Vector {
        let bytes = lhs.constant(0x00ff_00ff);
        let signs = lhs.constant(0x0080_0080);
        for shift in [0, 8] {
            let lhs = lhs.shift_right(shift).and(bytes);
            let rhs = rhs.shift_right(shift).and(bytes);
            // A sign bit times 0x1fe is the 0xff00 that extends it to 16 bits.
            let extended = rhs.or(rhs.and(signs).int_mul(lhs.constant(0x1fe)));
            sums = sums.int_add(isa.pair_products(lhs, extended));
        }
        sums
    }
}

impl<I: Isa, const QUADS: bool> MultiplyAdd<I> for Vnni<QUADS> {
    #[inline(always)]
    unsafe fn step(isa: I, operands: [I::Vector; 3]) -> I::Vector {
        // SAFETY: `Vnni::step` requires `has_dot_products`, which is all that this does.
        unsafe { isa.dot_products::<QUADS>(operands) }
    }
}
