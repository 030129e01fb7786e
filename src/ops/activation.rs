//! Activations and their gradients.

use super::pointwise::sum_to;
use super::{Expr, Operation};
use crate::error::Result;
use crate::plan::{GELU_TANH, Op};
use crate::tensor::Tensor;

/// A function of each element that can also end an [`Epilogue`](crate::Epilogue).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`
    Relu,
    /// `min(max(x, 0), 6)`
    Relu6,
    /// `1 / (1 + exp(-x))`
    Sigmoid,
    /// `tanh(x)`
    Tanh,
    /// `x * sigmoid(x)`
    Silu,
    /// `x * sigmoid(1.702 x)`
    Gelu,
    /// `x * Φ(x)`, PyTorch's default GELU.
    GeluErf,
    /// `x * tanh(softplus(x))`
    Mish,
    /// GELU by PyTorch's `tanh` approximation.
    GeluTanh,
    /// `x` above 0, else `x` times this slope.
    LeakyRelu(f32),
    /// `x` above 0, else `exp(x) - 1` times this factor.
    Elu(f32),
    /// `x * hardsigmoid(x)`
    HardSwish,
    /// `min(max(x + 3, 0), 6) / 6`
    HardSigmoid,
    /// `log(1 + exp(x))`
    Softplus,
}

impl Activation {
    /// The step that computes it, and that step's second and third arguments.
    pub(crate) fn as_step(self) -> (Op, [f32; 2]) {
        let plain = |op| (op, [0.0; 2]);
        match self {
            Self::Relu => (Op::Clamp, [0.0, f32::INFINITY]),
            Self::Relu6 => (Op::Clamp, [0.0, 6.0]),
            Self::Sigmoid => plain(Op::Sigmoid),
            Self::Tanh => plain(Op::Tanh),
            Self::Silu => plain(Op::Silu),
            Self::Gelu => plain(Op::Gelu),
            Self::GeluErf => plain(Op::GeluErf),
            Self::Mish => plain(Op::Mish),
            Self::GeluTanh => plain(Op::GeluTanh),
            Self::LeakyRelu(slope) => (Op::LeakyRelu, [slope, 0.0]),
            Self::Elu(alpha) => (Op::Elu, [alpha, 0.0]),
            Self::HardSwish => plain(Op::HardSwish),
            Self::HardSigmoid => plain(Op::HardSigmoid),
            Self::Softplus => plain(Op::Softplus),
        }
    }

    /// `dy` times the derivative at `x`. At a kink it is PyTorch's.
    fn gradient(self, dy: Expr, x: Expr) -> Expr {
        match self {
            Self::Relu => x.less_equal(0.0).select(0.0, dy),
            Self::Relu6 => Expr::apply(Op::Relu6Gradient, [dy, x]),
            Self::Sigmoid => dy * Expr::apply(Op::SigmoidSlope, [x]),
            Self::Tanh => dy * (Expr::apply(Op::SigmoidSlope, [x * 2.0]) * 4.0),
            Self::Silu => dy * x.gated_slope(&x),
            Self::Gelu => {
                let gate = x.clamp(-100.0, 100.0) * 1.702;
                dy * gate.gated_slope(&gate)
            }
            Self::GeluErf => dy * Expr::apply(Op::GeluErfSlope, [x]),
            Self::GeluTanh => {
                let [a, b] = GELU_TANH;
                let x = x.clamp(-20.0, 20.0);
                let square = &x * &x;
                dy * (&x * square.fma(b, a)).gated_slope(x * square.fma(3.0 * b, a))
            }
            Self::Mish => {
                let x = x.clamp(-100.0, 20.0);
                let e = x.exp();
                let n = &e * (&e + 2.0);
                let sum = &n + 2.0;
                dy * ((e.fma(&e, &e) * 4.0 / &sum).fma(x, n) / sum)
            }
            Self::LeakyRelu(slope) => Expr::apply(Op::LeakyReluGradient, [dy, x, slope.into()]),
            Self::Elu(alpha) => x.greater(0.0).select(&dy, &dy * (x.exp() * alpha)),
            Self::HardSwish => Expr::apply(Op::HardSwishGradient, [dy, x]),
            Self::HardSigmoid => Expr::apply(Op::HardSigmoidGradient, [dy, x]),
            Self::Softplus => dy * x.sigmoid(),
        }
    }
}

pub fn activate(op: Operation, input: &Tensor, activation: Activation) -> Result<Tensor> {
    let (step, [first, second]) = activation.as_step();
    let value = |[x]: [Expr; 1]| Expr::apply(step, [x, first.into(), second.into()]);
    op.pointwise(input.shape(), [input], value, move |dy, [x], y| {
        // These two give the same gradient from their result, which the next layer keeps anyway.
        let saved = if matches!(activation, Activation::Relu | Activation::Relu6) { y } else { x };
        [activation.gradient(dy.clone(), saved.clone())]
    })
}

/// [`activate`] for the methods that return a plain tensor.
pub fn carrying(op: Operation, input: &Tensor, activation: Activation) -> Tensor {
    Tensor::carrying(input.shape(), activate(op, input, activation))
}

/// `gradient(upstream, saved)`, where `saved` is the forward pass's input or output.
fn backward(
    op: Operation,
    upstream: &Tensor,
    saved: &Tensor,
    gradient: impl FnOnce(Expr, Expr) -> Expr,
) -> Result<Tensor> {
    op.expect_shape("upstream", upstream, saved.shape())?;
    op.map(saved.shape(), &gradient(upstream.into(), saved.into()))
}

pub fn activation_backward(
    op: Operation,
    upstream: &Tensor,
    input: &Tensor,
    activation: Activation,
) -> Result<Tensor> {
    backward(op, upstream, input, |dy, x| activation.gradient(dy, x))
}

pub fn prelu(op: Operation, input: &Tensor, slope: &Tensor) -> Result<Tensor> {
    op.expect_stretches("slope", slope.shape(), input.shape())?;
    let value = |operands| Expr::apply(Op::LeakyRelu, operands);
    op.pointwise(input.shape(), [input, slope], value, |dy, operands, _| {
        prelu_gradients(dy, operands)
    })
}

fn prelu_gradients(dy: &Expr, [x, slope]: [&Expr; 2]) -> [Expr; 2] {
    [
        Expr::apply(Op::LeakyReluGradient, [dy, x, slope].map(Expr::from)),
        x.greater(0.0).select(0.0, x * dy),
    ]
}

pub fn prelu_backward(
    op: Operation,
    upstream: &Tensor,
    input: &Tensor,
    slope: &Tensor,
) -> Result<(Tensor, Tensor)> {
    op.expect_stretches("slope", slope.shape(), input.shape())?;
    op.expect_shape("upstream", upstream, input.shape())?;
    let [for_input, for_slope] = prelu_gradients(&upstream.into(), [&input.into(), &slope.into()]);
    Ok((op.map(input.shape(), &for_input)?, sum_to(op, input.shape(), &for_slope, slope.shape())?))
}

pub fn sigmoid_backward(op: Operation, upstream: &Tensor, output: &Tensor) -> Result<Tensor> {
    backward(op, upstream, output, |dy, y| dy * (&y * y.complement()))
}

pub fn tanh_backward(op: Operation, upstream: &Tensor, output: &Tensor) -> Result<Tensor> {
    backward(op, upstream, output, |dy, y| dy * (-&y).fma(y, 1.0))
}

pub fn exp_backward(op: Operation, upstream: &Tensor, output: &Tensor) -> Result<Tensor> {
    backward(op, upstream, output, |dy, y| dy * y)
}
