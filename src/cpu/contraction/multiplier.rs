//! The step that adds a vector of products to its sums, for each kind of operand.
#![allow(unsafe_code)]

use crate::cpu::simd::Isa;
use crate::plan::Arithmetic;

pub trait Multiplier {
    const IS_FLOAT: bool = false;

    /// # Safety
    /// The processor has what the type's own comment asks for.
    unsafe fn step<I: Isa>(isa: I, operands: [I::Vector; 3]) -> I::Vector;
}

pub struct Fused;
pub struct Pairs;
pub struct Quads;
/// One instruction for quads or for pairs. It needs [`Isa::has_dot_products`].
pub struct Dot<const QUADS: bool>;

impl Multiplier for Fused {
    const IS_FLOAT: bool = true;

    #[inline(always)]
    unsafe fn step<I: Isa>(_: I, [lhs, rhs, sums]: [I::Vector; 3]) -> I::Vector {
        lhs.fma(rhs, sums)
    }
}

impl Multiplier for Pairs {
    #[inline(always)]
    unsafe fn step<I: Isa>(isa: I, [lhs, rhs, sums]: [I::Vector; 3]) -> I::Vector {
        sums.int_add(isa.pair_products(lhs, rhs))
    }
}

impl Multiplier for Quads {
    /// As two steps of pairs. x86's own instruction for bytes saturates at 16 bits.
    #[inline(always)]
    unsafe fn step<I: Isa>(isa: I, [lhs, rhs, mut sums]: [I::Vector; 3]) -> I::Vector {
        let [bytes, signs] = [lhs.constant(0x00ff_00ff), lhs.constant(0x0080_0080)];
        for shift in [0, 8] {
            let (lhs, rhs) = (lhs.shift_right(shift).and(bytes), rhs.shift_right(shift).and(bytes));
            let extended = rhs.or(rhs.and(signs).int_mul(lhs.constant(0x1fe)));
            sums = sums.int_add(isa.pair_products(lhs, extended));
        }
        sums
    }
}

impl<const QUADS: bool> Multiplier for Dot<QUADS> {
    #[inline(always)]
    unsafe fn step<I: Isa>(isa: I, operands: [I::Vector; 3]) -> I::Vector {
        // SAFETY: the caller's promise.
        unsafe { isa.dot_products::<QUADS>(operands) }
    }
}
