//! Formulas as operations write them: ordinary expressions over tensors.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Sub};
use std::rc::Rc;
use std::sync::Arc;

use smallvec::SmallVec;

use super::View;
use crate::plan::{Axis, Layout, Literal, Op, ReduceOp};
use crate::tensor::{Element, Storage, TypedTensor};

/// A value at each position of a domain, to which its tensors are broadcast. `+ - * /` are
/// float arithmetic. A clone is the same value, and is computed once.
#[derive(Clone)]
pub struct Expr {
    pub(super) term: Rc<Term>,
    /// Whether it reads or makes a 64-bit value, so that all of it is evaluated on 64-bit lanes.
    pub(super) is_wide: bool,
}

pub(super) enum Term {
    Read(View),
    /// The layout's addresses, as integers.
    Position(Layout),
    Constant(Literal),
    Apply(Op, SmallVec<[Expr; 3]>),
    /// Over the axes that the expression is evaluated along.
    Reduce(ReduceOp, Expr),
}

impl From<View> for Expr {
    fn from(view: View) -> Self {
        Self::new(Term::Read(view))
    }
}

impl<T: Element> From<&TypedTensor<T>> for Expr {
    fn from(tensor: &TypedTensor<T>) -> Self {
        View::from(tensor).into()
    }
}

impl From<Literal> for Expr {
    fn from(value: Literal) -> Self {
        Self::new(Term::Constant(value))
    }
}

impl From<f32> for Expr {
    fn from(value: f32) -> Self {
        Literal::from(value).into()
    }
}

impl From<i32> for Expr {
    fn from(value: i32) -> Self {
        Literal::integer(value.into()).into()
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

macro_rules! methods {
    ($($method:ident($($argument:ident),*) = $op:ident;)*) => {
        $(pub fn $method(&self, $($argument: impl Into<Expr>),*) -> Self {
            Self::apply(Op::$op, [self.clone(), $($argument.into()),*])
        })*
    };
}

impl Expr {
    fn new(term: Term) -> Self {
        let is_wide = match &term {
            Term::Read(view) => view.width.is_wide(),
            Term::Position(_) | Term::Constant(_) => false,
            Term::Apply(_, arguments) => arguments.iter().any(|argument| argument.is_wide),
            Term::Reduce(_, argument) => argument.is_wide,
        };
        Self { term: Rc::new(term), is_wide }
    }
    pub fn apply(op: Op, arguments: impl IntoIterator<Item = Expr>) -> Self {
        Self::new(Term::Apply(op, arguments.into_iter().take(op.arity()).collect()))
    }

    /// The integer `Σ coordinate × stride` over a domain of `shape`, for `(axis, stride)` pairs.
    pub fn position(shape: &[usize], strides: &[(usize, isize)]) -> Self {
        let mut layout = Layout::new(0, shape.iter().map(|&len| Axis { len, stride: 0 }));
        strides.iter().for_each(|&(axis, stride)| layout.axes[axis].stride = stride);
        Self::new(Term::Position(layout))
    }

    /// Each position's row-major index in `shape`.
    pub fn index(shape: &[usize]) -> Self {
        Self::new(Term::Position(Layout::contiguous(shape)))
    }

    methods! {
        abs() = Abs;
        floor() = Floor;
        round() = Round;
        sqrt() = Sqrt;
        exp() = Exp;
        expm1() = Expm1;
        sin() = Sin;
        cos() = Cos;
        atan2(x) = Atan2;
        log() = Log;
        tanh() = Tanh;
        sigmoid() = Sigmoid;
        softplus() = Softplus;
        sign() = Sign;
        pow(exponent) = Pow;
        to_float() = ToFloat;
        to_int() = ToInt;
        mul_flush(factor) = MulFlush;
        flush(least) = Flush;
        gated_slope(stretch) = GatedSlope;
        maximum(other) = Maximum;
        at_least(floor) = AtLeast;
        at_most(ceiling) = AtMost;
        clamp(floor, ceiling) = Clamp;
        less(other) = Less;
        less_equal(other) = LessEqual;
        equal(other) = Equal;
        int_less(other) = IntLess;
        int_equal(other) = IntEqual;
        int_add(other) = IntAdd;
        int_sub(other) = IntSub;
        int_mul(other) = IntMul;
        int_maximum(other) = IntMaximum;
        int_minimum(other) = IntMinimum;
        minimum(other) = Minimum;
        fma(factor, addend) = Fma;
        select(yes, no) = Select;
    }

    /// Whether it reads these values.
    pub fn reads(&self, storage: &Arc<Storage>) -> bool {
        match &*self.term {
            Term::Read(view) => view.storage.as_ref().is_some_and(|own| Arc::ptr_eq(own, storage)),
            Term::Position(_) | Term::Constant(_) => false,
            Term::Apply(_, arguments) => arguments.iter().any(|argument| argument.reads(storage)),
            Term::Reduce(_, argument) => argument.reads(storage),
        }
    }

    pub fn reciprocal(&self) -> Self {
        Self::from(1.0) / self
    }

    pub fn greater(&self, other: impl Into<Expr>) -> Self {
        other.into().less(self)
    }

    /// `1 - self`
    pub fn complement(&self) -> Self {
        Self::from(1.0) - self
    }

    pub fn reduce(&self, op: ReduceOp) -> Self {
        Self::new(Term::Reduce(op, self.clone()))
    }

    pub fn sum(&self) -> Self {
        self.reduce(ReduceOp::Sum)
    }

    pub fn max(&self) -> Self {
        self.reduce(ReduceOp::Max)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $op:ident,)*) => {$(
        impl<T: Into<Expr>> $operator<T> for Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                Expr::apply(Op::$op, [self, other.into()])
            }
        }

        impl<T: Into<Expr>> $operator<T> for &Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                self.clone().$method(other)
            }
        }
    )*};
}

operators! {
    Add add Add,
    Sub sub Sub,
    Mul mul Mul,
    Div div Div,
    BitAnd bitand And,
    BitOr bitor Or,
    BitXor bitxor Xor,
}

impl Neg for Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        Expr::apply(Op::Neg, [self])
    }
}

impl Neg for &Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        -self.clone()
    }
}
