//! Arithmetic, functions, activations and the whole-tensor sum.

use samebits::{Activation, BackwardOps};

use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [input, lhs, rhs, upstream, output] =
        ["input", "lhs", "rhs", "upstream", "output"].map(|name| move || case.tensor(name));
    Some(match case.op.as_str() {
        "add" => backend.add(lhs(), rhs()).outcome(),
        "sub" => backend.sub(lhs(), rhs()).outcome(),
        "mul" => backend.mul(lhs(), rhs()).outcome(),
        "div" => backend.div(lhs(), rhs()).outcome(),
        "neg" => backend.neg(input()).outcome(),
        "sqrt" => backend.sqrt(input()).outcome(),
        "reciprocal" => backend.reciprocal(input()).outcome(),
        "exp" => backend.exp(input()).outcome(),
        "log" => backend.log(input()).outcome(),
        "erf" => backend.erf(input()).outcome(),
        "relu" => backend.relu(input()).outcome(),
        "sigmoid" => backend.sigmoid(input()).outcome(),
        "tanh_act" => backend.tanh_act(input()).outcome(),
        "gelu" => backend.gelu(input()).outcome(),
        "gelu_erf" => backend.gelu_erf(input()).outcome(),
        "silu" => backend.silu(input()).outcome(),
        "mish" => backend.mish(input()).outcome(),
        "log1p" => backend.log1p(input()).outcome(),
        "expm1" => backend.expm1(input()).outcome(),
        "gelu_tanh" => backend.gelu_tanh(input()).outcome(),
        "relu6" => backend.relu6(input()).outcome(),
        "hardswish" => backend.hardswish(input()).outcome(),
        "hardsigmoid" => backend.hardsigmoid(input()).outcome(),
        "softplus" => backend.softplus(input()).outcome(),
        "leaky_relu" => backend.leaky_relu(input(), case.option("slope")).outcome(),
        "elu" => backend.elu(input(), case.option("alpha")).outcome(),
        "prelu" => backend.prelu(input(), case.tensor("slope")).outcome(),
        "sum_all" => backend.sum_all(input()).outcome(),
        "activate" => backend.activate(input(), activation(case)?).outcome(),
        "mul_scalar" => backend.mul_scalar(input(), case.option("scalar")).outcome(),
        "activation_backward" => {
            backend.activation_backward(upstream(), input(), activation(case)?).outcome()
        }
        "prelu_backward" => {
            backend.prelu_backward(upstream(), input(), case.tensor("slope")).outcome()
        }
        "relu_backward" => backend.relu_backward(upstream(), input()).outcome(),
        "sigmoid_backward" => backend.sigmoid_backward(upstream(), output()).outcome(),
        "tanh_backward" => backend.tanh_backward(upstream(), output()).outcome(),
        "exp_backward" => backend.exp_backward(upstream(), output()).outcome(),
        "add_backward" => backend.add_backward(upstream(), lhs(), rhs()).outcome(),
        "sub_backward" => backend.sub_backward(upstream(), lhs(), rhs()).outcome(),
        "mul_backward" => backend.mul_backward(upstream(), lhs(), rhs()).outcome(),
        "reduce_sum_axes_backward" => {
            let [shape, axes] = ["input_shape", "axes"].map(|name| case.option::<Vec<usize>>(name));
            backend.reduce_sum_axes_backward(upstream(), &shape, &axes).outcome()
        }
        #[expect(deprecated, reason = "it keeps its bits")]
        "reduce_sum_backward" => {
            let shape: Vec<usize> = case.option("original_shape");
            backend.reduce_sum_backward(upstream(), &shape).outcome()
        }
        _ => return None,
    })
}

/// Every activation, by the name that cases call it.
pub const ACTIVATIONS: &[(&str, Activation)] = &[
    ("relu", Activation::Relu),
    ("relu6", Activation::Relu6),
    ("silu", Activation::Silu),
    ("gelu_erf", Activation::GeluErf),
    ("sigmoid", Activation::Sigmoid),
    ("tanh", Activation::Tanh),
    ("gelu", Activation::Gelu),
    ("mish", Activation::Mish),
    ("gelu_tanh", Activation::GeluTanh),
    ("leaky_relu", Activation::LeakyRelu(0.2)),
    ("elu", Activation::Elu(1.5)),
    ("hardswish", Activation::HardSwish),
    ("hardsigmoid", Activation::HardSigmoid),
    ("softplus", Activation::Softplus),
];

pub fn activation(case: &Case) -> Option<Activation> {
    case.choice("activation", ACTIVATIONS)
}
