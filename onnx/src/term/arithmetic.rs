//! Elementwise arithmetic and logic, with broadcasting. A result has the type of the left operand, and
//! an integer wraps to that type.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Sub};

use samebits::{Backend, BinaryOp, Comparison, TensorOps, UnaryOp};

use super::{Operand, Term};
use crate::array::{Array, Data, map_floats, map_numbers, map_tensor, with_common_layout};
use crate::data_type::DataType::{self, Bool, Int32, Int64, Uint64};
use crate::error::Result;

macro_rules! operators {
    ($($trait:ident $method:ident = |$a:ident, $b:ident| $body:expr;)*) => {$(
        impl<'a, Rhs: Operand<'a>> $trait<Rhs> for Term<'a> {
            type Output = Self;

            fn $method(self, rhs: Rhs) -> Self {
                let $a = self;
                let $b = rhs.beside(self);
                $body
            }
        }

        impl<'a> $trait<Term<'a>> for f64 {
            type Output = Term<'a>;

            fn $method(self, rhs: Term<'a>) -> Term<'a> {
                self.beside(rhs).$method(rhs)
            }
        }
    )*};
}

operators! {
    Add add = |a, b| a.binary(BinaryOp::Add, b).wrapped();
    Sub sub = |a, b| a.binary(BinaryOp::Sub, b).wrapped();
    Mul mul = |a, b| a.binary(BinaryOp::Mul, b).wrapped();
    Div div = |a, b| a.quotient(b);
    Rem rem = |a, b| a.remainder(b);
    BitAnd bitand = |a, b| a.bitwise(BinaryOp::And, b);
    BitOr bitor = |a, b| a.bitwise(BinaryOp::Or, b);
    BitXor bitxor = |a, b| a.bitwise(BinaryOp::Xor, b);
}

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(|backend, x| {
            Ok(x.with_data(map_numbers!(&x.data, |x| backend.unary(UnaryOp::Neg, x)?)))
        })
        .wrapped()
    }
}

impl Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        match self.data_type() {
            Bool => self.map(|backend, x| Ok(x.with_data(backend.logical_not(x.data.typed()?)))),
            _ => (self ^ -1).wrapped(),
        }
    }
}

macro_rules! comparisons {
    ($($method:ident: $comparison:ident),*) => {$(
        pub fn $method(self, rhs: impl Operand<'a>) -> Self {
            self.compare(rhs.beside(self), Comparison::$comparison)
        }
    )*};
}

impl<'a> Term<'a> {
    /// Gives `step` the arrays in one layout. Its result has that layout, and the type of `self`.
    pub fn zip<const N: usize>(
        self,
        others: [Self; N],
        step: impl FnOnce(&dyn Backend, &[Array]) -> Result<Data>,
    ) -> Self {
        self.map(|backend, first| {
            let others: Vec<_> = others.iter().map(|other| other.array()).collect::<Result<_>>()?;
            let all = with_common_layout(
                backend,
                &[&first].into_iter().chain(&others).collect::<Vec<_>>(),
            )?;
            Ok(all[0].with_data(step(backend, &all)?))
        })
    }

    fn binary(self, function: BinaryOp, rhs: Self) -> Self {
        self.zip([rhs.held_like(self)], |backend, both| {
            Ok(map_numbers!(&both[0].data, |a| backend.binary(
                function,
                a,
                both[1].data.typed()?
            )?))
        })
    }

    fn bitwise(self, function: BinaryOp, rhs: Self) -> Self {
        if self.data_type() != Bool {
            return self.binary(function, rhs);
        }
        self.zip([rhs], |backend, both| {
            let a = both[0].data.typed()?;
            let b = both[1].data.typed()?;
            Ok(Data::Bool(match function {
                BinaryOp::And => backend.logical_and(a, b),
                BinaryOp::Or => backend.logical_or(a, b),
                _ => backend.select(a, &backend.logical_not(b), b),
            }?))
        })
    }

    /// The integers of its type that have the low bits of those that it holds.
    pub fn wrapped(self) -> Self {
        let data_type = self.data_type();
        if !data_type.is_integer() || matches!(data_type, Int32 | Int64 | Uint64) {
            return self;
        }
        let low_bits = self & ((1_i64 << data_type.bits()) - 1);
        let sign = (1_i64 << (data_type.bits() - 1)).beside(self);
        if data_type.is_unsigned() {
            low_bits
        } else {
            (low_bits ^ sign).binary(BinaryOp::Sub, sign)
        }
    }

    /// The same bits, under another type that is held alike.
    pub fn retyped(self, data_type: DataType) -> Self {
        self.map(|_, x| Ok(x.with_type(data_type)))
    }

    /// Maps `uint64` to and from the signed integers that are in the same order.
    pub fn signed_order(self) -> Self {
        if self.data_type() == Uint64 { self ^ i64::MIN } else { self }
    }

    /// A `uint64` shifted right by one, as an `int64`.
    pub(super) fn halved(self) -> Self {
        ((self.retyped(Int64) & !1) / 2) & i64::MAX
    }

    fn quotient(self, rhs: Self) -> Self {
        if self.data_type() != Uint64 {
            return self.binary(BinaryOp::Div, rhs).wrapped();
        }
        // Half of the dividend is a signed number, and twice its quotient is at most 1 short.
        let divisor = rhs.retyped(Int64);
        let short = divisor.less(0).select(0, (self.halved() / divisor) * 2).retyped(Uint64);
        short + (self - short * rhs).greater_equal(rhs).cast(Uint64)
    }

    /// It has the sign of the dividend.
    fn remainder(self, rhs: Self) -> Self {
        if self.data_type() == Uint64 {
            return self - self / rhs * rhs;
        }
        self.zip([rhs.held_like(self)], |backend, both| {
            Ok(map_numbers!(&both[0].data, |a| backend.remainder(a, both[1].data.typed()?)?))
        })
    }

    /// The remainder that has the sign of the divisor.
    pub fn modulo(self, rhs: impl Operand<'a>) -> Self {
        let rhs = rhs.beside(self);
        let remainder = self % rhs;
        let signs_differ = rhs.less(0).select(remainder.greater(0), remainder.less(0));
        let result = signs_differ.select(remainder + rhs, remainder);
        // A zero takes the divisor's sign too.
        if self.data_type().is_float() { result.abs() * rhs.sign() } else { result }
    }

    pub fn pow(self, exponent: impl Operand<'a>) -> Self {
        self.binary(BinaryOp::Pow, exponent.beside(self))
    }

    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        self.zip([factor, addend], |backend, all| {
            Ok(map_floats!(&all[0].data, |x| backend.mul_add(
                x,
                all[1].data.typed()?,
                all[2].data.typed()?
            )?))
        })
    }

    pub fn max(self, rhs: impl Operand<'a>) -> Self {
        let rhs = rhs.beside(self).held_like(self).signed_order();
        let larger = self.signed_order().zip([rhs], |backend, both| {
            Ok(map_numbers!(&both[0].data, |a| backend.maximum(a, both[1].data.typed()?)?))
        });
        larger.signed_order()
    }

    pub fn min(self, rhs: impl Operand<'a>) -> Self {
        let rhs = rhs.beside(self).held_like(self).signed_order();
        let smaller = self.signed_order().zip([rhs], |backend, both| {
            Ok(map_numbers!(&both[0].data, |a| backend.minimum(a, both[1].data.typed()?)?))
        });
        smaller.signed_order()
    }

    /// The bounds do not add to its shape.
    pub fn clamp(self, min: impl Operand<'a>, max: impl Operand<'a>) -> Self {
        let bounds =
            [min.beside(self), max.beside(self)].map(|bound| bound.held_like(self).signed_order());
        let clamped = self.signed_order().zip(bounds, |backend, all| {
            Ok(map_numbers!(&all[0].data, |x| backend.clamp(
                x,
                all[1].data.typed()?,
                all[2].data.typed()?
            )?))
        });
        clamped.signed_order()
    }

    pub fn abs(self) -> Self {
        if self.data_type().is_unsigned() {
            return self;
        }
        self.map(|backend, x| Ok(x.with_data(map_numbers!(&x.data, |x| backend.abs(x))))).wrapped()
    }

    pub fn sign(self) -> Self {
        if self.data_type().is_unsigned() {
            return self.min(1);
        }
        self.map(|backend, x| Ok(x.with_data(map_numbers!(&x.data, |x| backend.sign(x)))))
    }

    pub fn compare(self, rhs: Self, comparison: Comparison) -> Self {
        let comparable = |term: Self| {
            if term.data_type() == Bool { term.cast(Int32) } else { term.signed_order() }
        };
        let flags = comparable(self).zip([comparable(rhs.held_like(self))], |backend, both| {
            Ok(map_numbers!(&both[0].data, |a| backend.compare(
                a,
                both[1].data.typed()?,
                comparison
            )?))
        });
        flags.retyped(Bool)
    }

    comparisons!(equal: Equal, not_equal: NotEqual, less: Less, less_equal: LessEqual, greater: Greater, greater_equal: GreaterEqual);

    pub fn is_nan(self) -> Self {
        self.not_equal(self)
    }

    pub fn is_finite(self) -> Self {
        self.abs().less(f64::INFINITY)
    }

    /// `yes` where these flags are true, and `no` elsewhere. One of the two is a term.
    pub fn select(self, yes: impl Operand<'a>, no: impl Operand<'a>) -> Self {
        let yes = yes.beside(no.beside(self));
        yes.zip([no.beside(yes).held_like(yes), self], |backend, all| {
            Ok(map_tensor!(&all[0].data, |yes| backend.select(
                all[2].data.typed()?,
                yes,
                all[1].data.typed()?
            )?))
        })
    }
}
