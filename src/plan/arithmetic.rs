//! The few exactly specified steps from which every result is built.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Shl, Shr, Sub};

use super::literal::{Literal, SIGN};
use crate::tensor::Width;

/// One or more untyped lanes of 32 or 64 bits, and the steps that a processor must supply for them.
///
/// Float steps are IEEE-754 binary32 or binary64, rounded to nearest even. Integer steps wrap. A CPU vector
/// implements this by computing, a shader by writing itself, so whatever is defined on top has one
/// definition everywhere.
pub trait Arithmetic: Copy {
    type Mask: Copy;

    /// Of a lane.
    const WIDTH: Width;

    /// A value of the same kind as `self` with these bits.
    fn constant(self, bits: u64) -> Self;

    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn div(self, other: Self) -> Self;
    /// Four quotients. A shader tests all of them at once for its slow path.
    #[inline(always)]
    fn div4([a, b, c, d]: [Self; 4], divisors: [Self; 4]) -> [Self; 4] {
        [a.div(divisors[0]), b.div(divisors[1]), c.div(divisors[2]), d.div(divisors[3])]
    }
    /// `self * factor + addend`, rounded once.
    fn fma(self, factor: Self, addend: Self) -> Self;
    fn sqrt(self) -> Self;

    fn less(self, other: Self) -> Self::Mask;
    fn less_equal(self, other: Self) -> Self::Mask;
    fn equal(self, other: Self) -> Self::Mask;
    /// `self` where `mask` holds, else `other`.
    fn select(self, mask: Self::Mask, other: Self) -> Self;

    /// False only if `mask` holds nowhere, so that work for rare cases can be skipped.
    #[inline(always)]
    fn may_hold(self, _mask: Self::Mask) -> bool {
        true
    }

    /// `other` where it is above `self`. x86 has an instruction for just this.
    #[inline(always)]
    fn at_least(self, other: Self) -> Self {
        other.select(self.less(other), self)
    }

    /// `other` where it is below `self`.
    #[inline(always)]
    fn at_most(self, other: Self) -> Self {
        other.select(other.less(self), self)
    }

    /// The larger operand, NaN if either is, and +0 over -0: the same in either order.
    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        let first = Word(self.at_least(other));
        let second = Word(other.at_least(self));
        first.equal(second).then(first & second, f32::NAN).0
    }

    /// The smaller operand, NaN if either is, and -0 under +0.
    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        let first = Word(self.at_most(other));
        let second = Word(other.at_most(self));
        first.equal(second).then(first | second, f32::NAN).0
    }

    /// A polynomial on 64-bit lanes, by `fma` from its last coefficient down. A shader may keep this as
    /// a loop, where each `fma` is hundreds of integer instructions.
    #[inline(always)]
    fn horner<const N: usize>(self, coefficients: &[f64; N]) -> Self {
        let mut sum = self.constant(coefficients[N - 1].to_bits());
        for index in (0..N - 1).rev() {
            sum = sum.fma(self, self.constant(coefficients[index].to_bits()));
        }
        sum
    }

    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    fn shift_left(self, count: u32) -> Self;
    /// Shifts zeros in.
    fn shift_right(self, count: u32) -> Self;

    fn int_add(self, other: Self) -> Self;
    fn int_sub(self, other: Self) -> Self;
    fn int_mul(self, other: Self) -> Self;
    /// Signed.
    fn int_less(self, other: Self) -> Self::Mask;
    fn int_equal(self, other: Self) -> Self::Mask;

    /// Signed.
    #[inline(always)]
    fn int_maximum(self, other: Self) -> Self {
        other.select(self.int_less(other), self)
    }

    /// Signed.
    #[inline(always)]
    fn int_minimum(self, other: Self) -> Self {
        other.select(other.int_less(self), self)
    }

    /// From a signed integer.
    fn to_float(self) -> Self;
    /// To a signed integer, towards zero. Any value may come of NaN or of a number out of range.
    fn to_int(self) -> Self;
}

/// [`Arithmetic`] with operators, and with literals as operands. `+ - * /` are the float steps.
#[derive(Clone, Copy)]
pub struct Word<A>(pub A);

/// A word, or a literal that can become one.
pub trait IntoWord<A>: Copy {
    fn like(self, word: Word<A>) -> A;
}

impl<A: Arithmetic> IntoWord<A> for Word<A> {
    #[inline(always)]
    fn like(self, _: Word<A>) -> A {
        self.0
    }
}

macro_rules! literals {
    ($($type:ty)*) => {$(
        impl<A: Arithmetic> IntoWord<A> for $type {
            #[inline(always)]
            fn like(self, word: Word<A>) -> A {
                word.0.constant(Literal::from(self).at(A::WIDTH))
            }
        }
    )*};
}

// Not `f64` or `u64`: an unsuffixed number would then no longer be inferred as `f32` or `u32`.
literals!(Literal f32 u32);

macro_rules! operators {
    ($($operator:ident $method:ident $step:ident,)*) => {$(
        impl<A: Arithmetic, B: IntoWord<A>> $operator<B> for Word<A> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: B) -> Self {
                Self(self.0.$step(other.like(self)))
            }
        }
    )*};
}

operators! {
    Add add add,
    Sub sub sub,
    Mul mul mul,
    Div div div,
    BitAnd bitand and,
    BitOr bitor or,
    BitXor bitxor xor,
}

impl<A: Arithmetic> Shl<u32> for Word<A> {
    type Output = Self;

    #[inline(always)]
    fn shl(self, count: u32) -> Self {
        Self(self.0.shift_left(count))
    }
}

impl<A: Arithmetic> Shr<u32> for Word<A> {
    type Output = Self;

    #[inline(always)]
    fn shr(self, count: u32) -> Self {
        Self(self.0.shift_right(count))
    }
}

/// The outcome of a comparison.
#[derive(Clone, Copy)]
pub struct Test<A: Arithmetic>(A::Mask, Word<A>);

impl<A: Arithmetic> Test<A> {
    #[inline(always)]
    pub fn may_hold(self) -> bool {
        self.1.0.may_hold(self.0)
    }

    /// `yes` where the comparison held, `no` elsewhere.
    #[inline(always)]
    pub fn then(self, yes: impl IntoWord<A>, no: impl IntoWord<A>) -> Word<A> {
        Word(yes.like(self.1).select(self.0, no.like(self.1)))
    }
}

macro_rules! methods {
    (tests: $($test:ident)*; steps: $($step:ident)*) => {
        $(#[inline(always)]
        pub fn $test(self, other: impl IntoWord<A>) -> Test<A> {
            Test(self.0.$test(other.like(self)), self)
        })*
        $(#[inline(always)]
        pub fn $step(self, other: impl IntoWord<A>) -> Self {
            Self(self.0.$step(other.like(self)))
        })*
    };
}

impl<A: Arithmetic> Word<A> {
    pub const IS_WIDE: bool = A::WIDTH.is_wide();
    pub const BITS: u32 = A::WIDTH.bits() as u32;
    /// The bits of a float's mantissa field.
    pub const FRACTION_BITS: u32 = if Self::IS_WIDE { 52 } else { 23 };
    methods! { tests: less less_equal equal int_less int_equal; steps: maximum minimum int_add int_sub int_mul int_maximum int_minimum }

    #[inline(always)]
    pub fn constant(self, value: impl IntoWord<A>) -> Self {
        Self(value.like(self))
    }

    #[inline(always)]
    pub fn greater(self, other: impl IntoWord<A>) -> Test<A> {
        self.constant(other).less(self)
    }

    #[inline(always)]
    pub fn fma(self, factor: impl IntoWord<A>, addend: impl IntoWord<A>) -> Self {
        Self(self.0.fma(factor.like(self), addend.like(self)))
    }

    #[inline(always)]
    pub fn to_float(self) -> Self {
        Self(self.0.to_float())
    }

    /// To a signed integer, towards zero, for a number that fits.
    #[inline(always)]
    pub fn truncate(self) -> Self {
        Self(self.0.to_int())
    }

    /// The exponent field of a positive float.
    #[inline(always)]
    pub fn exponent_field(self) -> Self {
        self >> Self::FRACTION_BITS
    }

    /// This integer, moved up to where a float has its exponent.
    #[inline(always)]
    pub fn as_exponent(self) -> Self {
        self << Self::FRACTION_BITS
    }

    #[inline(always)]
    pub fn unsigned_less(self, other: Self) -> Test<A> {
        (self ^ SIGN).int_less(other ^ SIGN)
    }

    #[inline(always)]
    pub fn int_abs(self) -> Self {
        self.int_less(0).then(self.constant(0).int_sub(self), self)
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self & !SIGN
    }

    /// `floor` where `self` is below it. NaN passes, and so does -0 against a floor of +0.
    #[inline(always)]
    pub fn at_least(self, floor: impl IntoWord<A>) -> Self {
        Self(self.0.at_least(floor.like(self)))
    }

    /// `ceiling` where `self` is above it. NaN passes.
    #[inline(always)]
    pub fn at_most(self, ceiling: impl IntoWord<A>) -> Self {
        Self(self.0.at_most(ceiling.like(self)))
    }
}
