//! The microkernel's multiply-add, for each [`DotKind`](crate::plan::DotKind).

use crate::plan::Arithmetic;

pub trait MultiplyAdd {
    const IS_FLOAT: bool;

    /// `sums + lhs × rhs`, from `[lhs, rhs, sums]`.
    fn step<A: Arithmetic>(operands: [A; 3]) -> A;
}

pub struct FloatFma;
/// Integers that wrap.
pub struct Wrapping;

impl MultiplyAdd for FloatFma {
    const IS_FLOAT: bool = true;

    #[inline(always)]
    fn step<A: Arithmetic>([lhs, rhs, sums]: [A; 3]) -> A {
        lhs.fma(rhs, sums)
    }
}

impl MultiplyAdd for Wrapping {
    const IS_FLOAT: bool = false;

    #[inline(always)]
    fn step<A: Arithmetic>([lhs, rhs, sums]: [A; 3]) -> A {
        sums.int_add(lhs.int_mul(rhs))
    }
}
