//! The steps of a formula.

use super::arithmetic::{Arithmetic, Word};
use super::literal::{Literal, SIGN};
use super::math::{self, activations, conversions, division, exponential, power, trigonometry};
use super::random;
use crate::tensor::Width;

/// An [`Op`] as a type, so that a loop can be compiled for each.
pub trait Definition {
    const OP: Op;
    const ARITY: usize;

    /// Arguments past the arity are ignored.
    fn apply<A: Arithmetic>(arguments: [Word<A>; 3]) -> Word<A>;
}

/// Code that is generic over a [`Definition`].
pub trait Visitor {
    type Output;

    fn visit<D: Definition>(self) -> Self::Output;
}

macro_rules! ops {
    ($($(#[$doc:meta])* $name:ident($($argument:ident),+) costs $cost:literal => $body:expr;)*) => {
        /// A function of up to three lanes. Comparisons give the integer 1 or 0.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $($(#[$doc])* $name,)*
        }

        /// A type for each step.
        pub mod step {
            $(pub struct $name;)*
        }

        $(impl Definition for step::$name {
            const OP: Op = Op::$name;
            const ARITY: usize = [$(stringify!($argument)),+].len();

            #[inline(always)]
            fn apply<A: Arithmetic>([$($argument,)+ ..]: [Word<A>; 3]) -> Word<A> {
                $body
            }
        })*

        impl Op {
            #[inline(always)]
            pub fn visit<V: Visitor>(self, visitor: V) -> V::Output {
                match self {
                    $(Self::$name => visitor.visit::<step::$name>(),)*
                }
            }

            pub fn arity(self) -> usize {
                match self {
                    $(Self::$name => step::$name::ARITY,)*
                }
            }

            /// Its time in additions, roughly. This only decides when to use threads.
            pub fn cost(self) -> usize {
                match self {
                    $(Self::$name => $cost,)*
                }
            }
        }
    };
}

ops! {
    Neg(x) costs 1 => x ^ SIGN;
    Abs(x) costs 1 => x.abs();
    Floor(x) costs 2 => math::floor(x);
    Ceil(x) costs 2 => math::floor(x ^ SIGN) ^ SIGN;
    Sign(x) costs 1 => x.abs().int_equal(0).then(x, x.equal(x).then(x & SIGN | 1.0, x));
    Round(x) costs 2 => math::round(x);
    Sqrt(x) costs 4 => Word(x.0.sqrt());
    Rsqrt(x) costs 6 => x.constant(1.0) / Word(x.0.sqrt());
    Sin(x) costs 7 => trigonometry::sin(x);
    Cos(x) costs 7 => trigonometry::cos(x);
    Exp(x) costs 4 => exponential::exp(x);
    Log(x) costs 6 => exponential::log(x);
    Expm1(x) costs 5 => exponential::expm1(x);
    Log1p(x) costs 8 => exponential::log1p(x);
    Erf(x) costs 8 => activations::erf(x);
    Tanh(x) costs 8 => exponential::tanh(x);
    Sigmoid(x) costs 6 => activations::sigmoid(x);
    Silu(x) costs 6 => activations::gated(x, x);
    Gelu(x) costs 6 => activations::gated(x, x * 1.702);
    GeluErf(x) costs 8 => activations::gelu_erf(x);
    GeluErfSlope(x) costs 8 => activations::gelu_erf_slope(x);
    GeluTanh(x) costs 7 => activations::gelu_tanh(x);
    SigmoidSlope(x) costs 6 => activations::sigmoid_and_slope(x).1;
    Mish(x) costs 6 => activations::mish(x);
    Softplus(x) costs 12 => activations::softplus(x);
    HardSigmoid(x) costs 3 => activations::hard_sigmoid(x);
    HardSwish(x) costs 3 => x * activations::hard_sigmoid(x);
    ToFloat(x) costs 1 => x.to_float();
    ToInt(x) costs 2 => math::to_int(x);

    /// To the float of half the lane's width: `f32` to `f16`, or `f64` to `f32`.
    ToHalf(x) costs 3 => conversions::to_half(x);
    FromHalf(x) costs 2 => conversions::from_half(x);
    /// The upper half of the lane's bits.
    HighHalf(x) costs 1 => x >> (Word::<A>::BITS / 2);
    ToBf16(x) costs 2 => conversions::to_bf16(x);
    Rank(x) costs 1 => math::rank(x);
    IntAbs(x) costs 1 => x.int_abs();
    Add(a, b) costs 1 => a + b;
    Sub(a, b) costs 1 => a - b;
    Mul(a, b) costs 1 => a * b;
    /// The product, or +0 where its magnitude is no more than the least normal number.
    MulFlush(a, b) costs 1 => (a * b).abs().less_equal(f32::MIN_POSITIVE).then(0.0, a * b);
    Div(a, b) costs 3 => a / b;
    Maximum(a, b) costs 1 => a.maximum(b);
    Minimum(a, b) costs 1 => a.minimum(b);
    Remainder(a, b) costs 20 => division::remainder(a, b);
    Pow(a, b) costs 20 => power::pow(a, b);
    Atan2(y, x) costs 12 => trigonometry::atan2(y, x);
    Replace(_old, new) costs 1 => new;
    AtLeast(x, floor) costs 1 => x.at_least(floor);
    AtMost(x, ceiling) costs 1 => x.at_most(ceiling);
    /// +0 where the magnitude is under `least`.
    Flush(x, least) costs 1 => x.abs().less(least).then(0.0, x);
    LeakyRelu(x, slope) costs 1 => x.greater(0.0).then(x, x * slope);
    Elu(x, alpha) costs 6 => x.greater(0.0).then(x, exponential::expm1(x) * alpha);
    /// The derivative of `x * sigmoid(gate)`, where `stretch` is `x` times the gate's derivative.
    GatedSlope(gate, stretch) costs 7 => {
        let (open, slope) = activations::sigmoid_and_slope(gate);
        stretch.fma(slope, open)
    };
    Less(a, b) costs 1 => a.less(b).then(1, 0);
    LessEqual(a, b) costs 1 => a.less_equal(b).then(1, 0);
    Equal(a, b) costs 1 => a.equal(b).then(1, 0);

    And(a, b) costs 1 => a & b;
    Or(a, b) costs 1 => a | b;
    Xor(a, b) costs 1 => a ^ b;
    IntLess(a, b) costs 1 => a.int_less(b).then(1, 0);
    IntEqual(a, b) costs 1 => a.int_equal(b).then(1, 0);
    IntAdd(a, b) costs 1 => a.int_add(b);
    IntMul(a, b) costs 1 => a.int_mul(b);

    IntSub(a, b) costs 1 => a.int_sub(b);
    IntDiv(a, b) costs 8 => division::int_quotient(a, b);
    IntMaximum(a, b) costs 1 => a.int_maximum(b);
    IntMinimum(a, b) costs 1 => a.int_minimum(b);
    /// As `Minimum` of `Maximum`: unlike `Clamp`, it heeds a bound's NaN or zero.
    Bound(x, floor, ceiling) costs 2 => x.maximum(floor).minimum(ceiling);
    /// `index` where `x` is `wanted` or NaN, and elsewhere the largest integer.
    IndexIfEqual(x, wanted, index) costs 1 => x.equal(wanted).then(index, x.equal(x).then(!SIGN, index));
    Substitute(x, old, new) costs 1 => x.equal(old).then(new, x);
    Fma(a, b, c) costs 1 => a.fma(b, c);
    Clamp(x, floor, ceiling) costs 1 => x.at_least(floor).at_most(ceiling);
    /// `yes` where `condition` has any bit set.
    Select(condition, yes, no) costs 1 => condition.int_equal(0).then(no, yes);
    Relu6Gradient(dy, x) costs 1 => x.less_equal(0.0).then(0.0, x.constant(6.0).less_equal(x).then(0.0, dy));
    LeakyReluGradient(dy, x, slope) costs 1 => x.greater(0.0).then(dy, dy * slope);
    HardSigmoidGradient(dy, x) costs 1 => x.abs().less(3.0).then(dy * (1.0 / 6.0), 0.0);
    HardSwishGradient(dy, x) costs 2 =>
        x.less_equal(-3.0).then(0.0, x.less(3.0).then(dy * x.fma(1.0 / 3.0, 0.5), dy));
    Quantize(x, scale, zero_point) costs 4 => conversions::to_code(x, scale, zero_point);
    Uniform(index, seed_low, seed_high) costs 20 => random::uniform(index, [seed_low, seed_high]);
    Normal(index, seed_low, seed_high) costs 30 => random::normal(index, [seed_low, seed_high]);
}

impl Op {
    /// Whether it is defined on lanes of this width. The steps of networks are for `f32` alone.
    pub const fn exists_at(self, lane: Width) -> bool {
        use Op::*;
        match self {
            Erf | Sigmoid | Silu | Gelu | GeluErf | GeluErfSlope | GeluTanh | SigmoidSlope
            | Mish | Softplus | HardSigmoid | HardSwish | ToBf16 | MulFlush | Flush | LeakyRelu
            | Elu | GatedSlope | Relu6Gradient | LeakyReluGradient | HardSigmoidGradient
            | HardSwishGradient | Quantize | Uniform | Normal => !lane.is_wide(),
            Atan2 | HighHalf => lane.is_wide(),
            _ => true,
        }
    }
}

macro_rules! reductions {
    ($($name:ident: $op:ident from $identity:expr;)*) => {
        /// A way to combine many values into one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ReduceOp {
            $($name,)*
        }

        impl ReduceOp {
            /// The step that combines two values.
            pub fn op(self) -> Op {
                match self {
                    $(Self::$name => Op::$op,)*
                }
            }

            /// The bits that each lane starts from.
            pub fn identity(self) -> Literal {
                match self {
                    $(Self::$name => Literal::from($identity),)*
                }
            }

            /// As [`Op::visit`], without compiling the visitor for steps that never reduce.
            pub fn visit<V: Visitor>(self, visitor: V) -> V::Output {
                match self {
                    $(Self::$name => visitor.visit::<step::$op>(),)*
                }
            }
        }
    };
}

reductions! {
    Sum: Add from 0_u32;
    Product: Mul from 1.0_f32;
    Max: Maximum from f32::NEG_INFINITY;
    Min: Minimum from f32::INFINITY;
    IntSum: IntAdd from 0_u32;
    IntProduct: IntMul from 1_u32;
    IntMax: IntMaximum from SIGN;
    IntMin: IntMinimum from !SIGN;
}
