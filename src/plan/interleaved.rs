//! Several values that take each step in turn.
//!
//! A polynomial is one long chain of dependent steps, and a processor looks too few instructions ahead
//! to overlap one value's chain with the next one's.

use super::Arithmetic;
use crate::tensor::Width;

#[derive(Clone, Copy)]
pub struct Interleaved<A>(pub [A; 4]);

macro_rules! in_turn {
    ($($name:ident($($vector:ident: $kind:ty),* $(; $count:ident: $number:ty)?) -> $result:ty;)*) => {$(
        #[inline(always)]
        fn $name(self, $($vector: $kind,)* $($count: $number)?) -> $result {
            Interleaved([
                self.0[0].$name($($vector.0[0],)* $($count)?),
                self.0[1].$name($($vector.0[1],)* $($count)?),
                self.0[2].$name($($vector.0[2],)* $($count)?),
                self.0[3].$name($($vector.0[3],)* $($count)?),
            ])
        }
    )*};
}

impl<A: Arithmetic> Arithmetic for Interleaved<A> {
    type Mask = Interleaved<A::Mask>;

    const WIDTH: Width = A::WIDTH;

    #[inline(always)]
    fn div(self, divisor: Self) -> Self {
        Self(A::div4(self.0, divisor.0))
    }

    in_turn! {
        constant(; bits: u64) -> Self;
        add(b: Self) -> Self;
        sub(b: Self) -> Self;
        mul(b: Self) -> Self;
        fma(b: Self, c: Self) -> Self;
        sqrt() -> Self;
        less(b: Self) -> Self::Mask;
        less_equal(b: Self) -> Self::Mask;
        equal(b: Self) -> Self::Mask;
        select(mask: Self::Mask, b: Self) -> Self;
        at_least(b: Self) -> Self;
        at_most(b: Self) -> Self;
        and(b: Self) -> Self;
        or(b: Self) -> Self;
        xor(b: Self) -> Self;
        shift_left(; count: u32) -> Self;
        shift_right(; count: u32) -> Self;
        int_add(b: Self) -> Self;
        int_sub(b: Self) -> Self;
        int_mul(b: Self) -> Self;
        int_less(b: Self) -> Self::Mask;
        int_equal(b: Self) -> Self::Mask;
        int_maximum(b: Self) -> Self;
        int_minimum(b: Self) -> Self;
        to_float() -> Self;
        to_int() -> Self;
    }
}
