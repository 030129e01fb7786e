"""Arithmetic, functions, activations and the whole-tensor sum."""

from collections.abc import Callable
from math import inf, nan

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cases import EXACT, Tolerance, case, literal, positive, ulps, uniform
from registry import Call, backward, define, gradient, operation

ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "relu": F.relu,
    "relu6": F.relu6,
    "silu": F.silu,
    "gelu_erf": F.gelu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "gelu": lambda input: input * torch.sigmoid(1.702 * input),
    "mish": F.mish,
    "gelu_tanh": lambda input: F.gelu(input, approximate="tanh"),
    # Where a case only names the activation, it has these parameters on both sides.
    "leaky_relu": lambda input, slope=0.2: F.leaky_relu(input, slope),
    "elu": lambda input, alpha=1.5: F.elu(input, alpha),
    "hardswish": F.hardswish,
    "hardsigmoid": F.hardsigmoid,
    "softplus": F.softplus,
}

for name in ACTIVATIONS.keys() - {"tanh"}:
    define(name, ACTIVATIONS[name])
for name in ("neg", "sqrt", "reciprocal", "exp", "expm1", "log", "log1p", "erf"):
    define(name, getattr(torch, name))
define("tanh_act", torch.tanh)
define("activate", lambda input, activation: ACTIVATIONS[activation](input))
define("sum_all", torch.sum)

define("add", lambda lhs, rhs: lhs + rhs)
define("sub", lambda lhs, rhs: lhs - rhs)
define("mul", lambda lhs, rhs: lhs * rhs)
define("div", lambda lhs, rhs: lhs / rhs)

# These take the forward output, so they are the formulas that autograd itself calls.
aten = torch.ops.aten
define("sigmoid_backward", lambda upstream, output: aten.sigmoid_backward(upstream, output))
define("tanh_backward", lambda upstream, output: aten.tanh_backward(upstream, output))
define("exp_backward", lambda upstream, output: upstream * output)


@operation()
def mul_scalar(input: Tensor, scalar: float) -> Tensor:
    return input * float(np.float32(scalar))


@gradient()
def relu_backward(upstream: Tensor, input: Tensor) -> Call:
    return backward(F.relu, upstream, input)


@gradient()
def reduce_sum_backward(upstream: Tensor, original_shape: list[int]) -> Call:
    return backward(torch.sum, upstream, upstream.new_zeros(original_shape))


@gradient()
def add_backward(upstream: Tensor, lhs: Tensor, rhs: Tensor) -> Call:
    return backward(torch.add, upstream, lhs, rhs)


@gradient()
def sub_backward(upstream: Tensor, lhs: Tensor, rhs: Tensor) -> Call:
    return backward(torch.sub, upstream, lhs, rhs)


@gradient()
def mul_backward(upstream: Tensor, lhs: Tensor, rhs: Tensor) -> Call:
    return backward(torch.mul, upstream, lhs, rhs)


BROADCASTS: dict[str, tuple[tuple[int, ...], tuple[int, ...]]] = {
    "same": ((3, 11), (3, 11)),
    "channels": ((2, 3, 5), (5,)),
    "both": ((2, 1, 5), (3, 1)),
    "scalar": ((), (2, 7)),
}
# Each operation's tolerance and the range that it is drawn from.
FUNCTIONS: dict[str, tuple[Tolerance, float, float]] = {
    "neg": (EXACT, -4, 4),
    "relu": (EXACT, -4, 4),
    "sqrt": (EXACT, 0, 100),
    "reciprocal": (EXACT, -4, 4),
    "exp": (ulps(2), -80, 80),
    "log": (ulps(2), 0, 4),
    "erf": (ulps(4), -4, 4),
    "tanh_act": (ulps(4), -5, 5),
    "sigmoid": (ulps(4), -20, 20),
    "silu": (ulps(5), -20, 20),
    "mish": (ulps(8), -20, 20),
    # The exponential magnifies the rounding of its argument.
    "gelu": (ulps(16), -6, 6),
    "gelu_erf": (ulps(16), -5, 5),
    "gelu_tanh": (ulps(16), -3, 5),
    "log1p": (ulps(2), -1, 3),
    "expm1": (ulps(2), -4, 4),
    "relu6": (EXACT, -4, 9),
    "hardswish": (ulps(4), -5, 5),
    "hardsigmoid": (ulps(4), -5, 5),
    # Past 20, PyTorch returns the input itself.
    "softplus": (ulps(4), -30, 30),
}
SPECIAL = literal([nan, inf, -inf, 0.0, -0.0, 1.0, -1.0])
SPECIAL_OR_TINY = literal([nan, inf, -inf, 0.0, -0.0, 1.0, -1.0, -2.0, 1e-20, -1e-20])
FINITE_OR_NAN = literal([nan, 0.0, -0.0, 1e-20, -1e-20, 1e4, -1e4, 1e30, -1e30])

CASES = [
    *(
        case(f"{op}/{label}", EXACT, lhs=uniform(*lhs), rhs=uniform(*rhs))
        for op in ("add", "sub", "mul", "div")
        for label, (lhs, rhs) in BROADCASTS.items()
    ),
    *(
        case(f"{op}/special", EXACT, lhs=literal([[inf], [0.0], [-2.0]]), rhs=SPECIAL)
        for op in ("add", "sub", "mul", "div")
    ),
    *(
        case(op, tolerance, input=uniform(3, 23, low=low, high=high))
        for op, (tolerance, low, high) in FUNCTIONS.items()
    ),
    *(
        case(f"{op}/special", FUNCTIONS[op][0], input=SPECIAL)
        for op in ("neg", "relu", "sqrt", "reciprocal", "exp", "log", "erf", "tanh_act", "sigmoid")
    ),
    *(
        case(f"{op}/extreme", FUNCTIONS[op][0], input=FINITE_OR_NAN)
        for op in ("silu", "mish", "gelu", "gelu_erf", "gelu_tanh", "hardswish")
    ),
    *(
        case(f"{op}/special", FUNCTIONS[op][0], input=SPECIAL_OR_TINY)
        for op in ("log1p", "expm1", "relu6", "hardsigmoid", "softplus")
    ),
    case("leaky_relu", EXACT, input=uniform(3, 23), slope=-1.75),
    case("leaky_relu/special", EXACT, input=SPECIAL, slope=0.125),
    case("elu", ulps(4), input=uniform(3, 23, low=-6, high=2), alpha=0.75),
    case("elu/special", ulps(4), input=SPECIAL_OR_TINY, alpha=1.0),
    *(
        case(f"activate/{name}", ulps(16), input=uniform(37, low=-5, high=8), activation=name)
        for name in ACTIVATIONS
    ),
    case("mul_scalar", EXACT, input=uniform(2, 19), scalar=-0.3),
    case("sum_all/short", ulps(2), input=positive(3, 7)),
    case("sum_all/chunks", ulps(2), input=positive(2, 1100)),
    case("sum_all/empty", EXACT, input=uniform(0, 3)),
    case("relu_backward", EXACT, upstream=uniform(3, 13), input=uniform(3, 13)),
    case("relu_backward/zeros", EXACT, upstream=uniform(3), input=literal([0.0, -0.0, 1.0])),
    case("sigmoid_backward", ulps(2), upstream=uniform(3, 13), output=uniform(3, 13, low=0)),
    case("tanh_backward", upstream=uniform(3, 13), output=uniform(3, 13)),
    case("exp_backward", EXACT, upstream=uniform(3, 13), output=positive(3, 13)),
    case("reduce_sum_backward", EXACT, upstream=uniform(), original_shape=[2, 3, 5]),
    *(
        case(
            f"{op}_backward/{label}",
            upstream=uniform(*np.broadcast_shapes(lhs, rhs), low=-0.5),
            lhs=positive(*lhs),
            rhs=positive(*rhs),
        )
        for op in ("add", "sub", "mul")
        for label, (lhs, rhs) in BROADCASTS.items()
    ),
]
