"""Matrix products, and the epilogue that they share with convolution."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cases import EXACT, case, uniform
from families.elementwise import ACTIVATIONS
from families.norm import batch_norm2d_nhwc, batch_norm_inputs
from registry import Call, backward, define, gradient, operation

define("matmul_2d", lambda lhs, rhs: lhs @ rhs)


def epilogue(
    output: Tensor, residual: Tensor | None = None, activation: str | None = None, **norm: Any
) -> Tensor:
    if norm:
        output = batch_norm2d_nhwc(output, **norm)
    if residual is not None:
        output = output + residual
    return ACTIVATIONS[activation](output) if activation else output


@operation("linear_fused", outermost={"weight": (-1,)})
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None, **fused: Any) -> Tensor:
    return epilogue(F.linear(input, weight.T, bias), **fused)


@gradient()
def matmul_backward(upstream: Tensor, lhs: Tensor, rhs: Tensor) -> Call:
    return backward(torch.matmul, upstream, lhs, rhs)


CASES = [
    case("matmul_2d", lhs=uniform(7, 13), rhs=uniform(13, 19)),
    case("matmul_2d/three_blocks", lhs=uniform(3, 520), rhs=uniform(520, 4)),
    case("matmul_2d/one_row", lhs=uniform(1, 9), rhs=uniform(9, 35)),
    case("matmul_2d/one_column", lhs=uniform(15, 9), rhs=uniform(9, 1)),
    case("matmul_2d/no_products", EXACT, lhs=uniform(2, 0), rhs=uniform(0, 3)),
    case("matmul_backward", upstream=uniform(5, 9), lhs=uniform(5, 7), rhs=uniform(7, 9)),
    case("linear/vector", input=uniform(11), weight=uniform(11, 5)),
    case("linear/tokens", input=uniform(2, 3, 11), weight=uniform(11, 18), bias=uniform(18)),
    case("linear_fused/nothing", input=uniform(3, 5), weight=uniform(5, 4)),
    case(
        "linear_fused/everything",
        input=uniform(2, 3, 7),
        weight=uniform(7, 18),
        bias=uniform(18),
        **batch_norm_inputs(18),
        epsilon=0.1,
        residual=uniform(2, 3, 18),
        activation="gelu_erf",
    ),
]
