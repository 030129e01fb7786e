//! Functions of floats. Where the kernels have one only for `f32`, `f64` has a formula.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use samebits::{Activation, TensorOps, UnaryOp};

use super::Term;
use crate::array::map_floats;
use crate::data_type::DataType::Float64;
use crate::error::invalid;

/// From here on, `erf` rounds to 1.
const ERF_SATURATES: f64 = 6.0;
/// Enough of its series to converge up to there.
const ERF_TERMS: u8 = 112;

macro_rules! functions {
    ($($method:ident: $function:ident),*) => {$(
        pub fn $method(self) -> Self {
            self.unary(UnaryOp::$function)
        }
    )*};
}

impl Term<'_> {
    fn unary(self, function: UnaryOp) -> Self {
        self.map(
            |backend, x| Ok(x.with_data(map_floats!(&x.data, |x| backend.unary(function, x)?))),
        )
    }

    functions!(floor: Floor, ceil: Ceil, round: Round, sqrt: Sqrt, rsqrt: Rsqrt, exp: Exp, expm1: Expm1, log: Log, log1p: Log1p, sin: Sin, cos: Cos);

    /// The angle of the point `(x, self)`, which is the imaginary part of its logarithm.
    pub fn atan2(self, x: Self) -> Self {
        self.zip([x], |backend, both| {
            Ok(map_floats!(&both[0].data, |y| {
                backend.imag(
                    &backend.unary(UnaryOp::Log, &backend.complex(both[1].data.typed()?, y)?)?,
                )
            }))
        })
    }

    pub fn erf(self) -> Self {
        if self.data_type() != Float64 {
            return self.map(|backend, x| Ok(x.with_data(backend.erf(&x.floats()?))));
        }
        // erf x = 2/√π · x · exp(-x²) · Σ (2x²)ⁿ / (2n + 1)!!, in which nothing cancels.
        let square = self * self;
        let one = self.terms.number(1.0, Float64);
        let series =
            (1..=ERF_TERMS).rev().fold(one, |inner, n| inner * square / (f64::from(n) + 0.5) + 1.0);
        let near = (self * FRAC_2_SQRT_PI * (-square).exp() * series).clamp(-1.0, 1.0);
        self.abs().greater(ERF_SATURATES).select(self.sign(), near)
    }

    pub fn sigmoid(self) -> Self {
        self.activate(Activation::Sigmoid)
    }

    pub fn tanh(self) -> Self {
        self.activate(Activation::Tanh)
    }

    pub fn activate(self, activation: Activation) -> Self {
        if self.data_type() != Float64 {
            return self
                .map(|backend, x| Ok(x.with_data(backend.activate(&x.floats()?, activation)?)));
        }
        let x = self;
        match activation {
            Activation::Relu => x.less(0.0).select(0.0, x),
            Activation::Relu6 => x.clamp(0.0, 6.0),
            Activation::LeakyRelu(slope) => x.less(0.0).select(x * f64::from(slope), x),
            Activation::Elu(alpha) => x.less(0.0).select(x.expm1() * f64::from(alpha), x),
            Activation::Sigmoid => 1.0 / ((-x).exp() + 1.0),
            Activation::Tanh => x.unary(UnaryOp::Tanh),
            Activation::Silu => x * x.sigmoid(),
            Activation::Softplus => x.max(0.0) + (-x.abs()).exp().log1p(),
            Activation::Mish => x * x.activate(Activation::Softplus).tanh(),
            Activation::HardSwish => x * ((x + 3.0).clamp(0.0, 6.0) / 6.0),
            Activation::GeluErf => x * 0.5 * ((x * FRAC_1_SQRT_2).erf() + 1.0),
            Activation::GeluTanh => {
                let inner = (x + x * x * x * 0.044715) * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
                x * (inner * 2.0).sigmoid()
            }
            other => self.compose(|_| Err(invalid!("{other:?} does not take float64"))),
        }
    }

    pub fn softmax(self, axis: usize) -> Self {
        if self.data_type() != Float64 {
            return self.map(|backend, x| {
                Ok(x.with_data(backend.softmax(&x.floats()?, x.storage_axis(axis))?))
            });
        }
        let weights = (self - self.max_over(&[axis])).exp();
        weights / weights.sum(&[axis])
    }

    pub fn log_softmax(self, axis: usize) -> Self {
        if self.data_type() != Float64 {
            return self.map(|backend, x| {
                Ok(x.with_data(backend.log_softmax(&x.floats()?, x.storage_axis(axis))?))
            });
        }
        let shifted = self - self.max_over(&[axis]);
        shifted - shifted.exp().sum(&[axis]).log()
    }
}
