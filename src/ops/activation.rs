//! Activations and their gradients.

use super::{Expr, Operation};
use crate::error::Result;
use crate::plan::{Finish, Op};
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
}

impl Activation {
    pub(crate) fn finish(self) -> Finish {
        let plain = |op| (op, [0.0; 2]);
        let (op, parameters) = match self {
            Self::Relu => (Op::Clamp, [0.0, f32::INFINITY]),
            Self::Relu6 => (Op::Clamp, [0.0, 6.0]),
            Self::Sigmoid => plain(Op::Sigmoid),
            Self::Tanh => plain(Op::Tanh),
            Self::Silu => plain(Op::Silu),
            Self::Gelu => plain(Op::Gelu),
            Self::GeluErf => plain(Op::GeluErf),
            Self::Mish => plain(Op::Mish),
        };
        Finish { op, parameters }
    }
}

pub fn activate(op: Operation, input: &Tensor, activation: Activation) -> Result<Tensor> {
    let Finish { op: step, parameters: [first, second] } = activation.finish();
    op.map(input.shape(), &Expr::apply(step, [input.into(), first.into(), second.into()]))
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

pub fn relu_backward(op: Operation, upstream: &Tensor, input: &Tensor) -> Result<Tensor> {
    backward(op, upstream, input, |dy, x| x.less_equal(0.0).select(0.0, dy))
}

pub fn sigmoid_backward(op: Operation, upstream: &Tensor, output: &Tensor) -> Result<Tensor> {
    backward(op, upstream, output, |dy, y| dy * (&y * (Expr::from(1.0) - &y)))
}

pub fn tanh_backward(op: Operation, upstream: &Tensor, output: &Tensor) -> Result<Tensor> {
    backward(op, upstream, output, |dy, y| dy * (-y.clone()).fma(y, 1.0))
}

pub fn exp_backward(op: Operation, upstream: &Tensor, output: &Tensor) -> Result<Tensor> {
    backward(op, upstream, output, |dy, y| dy * y)
}
