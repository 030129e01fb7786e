"""Matrix products, and the epilogue that they share with convolution."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cases import EXACT, case, uniform, with_gradient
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


@gradient(outermost={"weight": (-1,)})
def linear_backward(upstream: Tensor, input: Tensor, weight: Tensor) -> Call:
    return backward(linear, upstream, input, weight, weight.new_zeros(weight.shape[1]))


@operation()
def batched_matmul(
    lhs: Tensor, rhs: Tensor, transpose_lhs: bool = False, transpose_rhs: bool = False
) -> Tensor:
    lhs = lhs.mT if transpose_lhs and lhs.dim() > 1 else lhs
    return lhs @ (rhs.mT if transpose_rhs and rhs.dim() > 1 else rhs)


@gradient()
def batched_matmul_backward(upstream: Tensor, lhs: Tensor, rhs: Tensor, **flags: bool) -> Call:
    return backward(partial(batched_matmul, **flags), upstream, lhs, rhs)


BOTH = {"transpose_lhs": True, "transpose_rhs": True}
# The shapes of both operands and of their product, and the options.
BATCHES: dict[str, tuple[list[int], list[int], list[int], dict[str, bool]]] = {
    "plain": ([2, 3, 5], [2, 5, 4], [2, 3, 4], {}),
    "both_broadcast": ([2, 1, 4, 5], [3, 5, 6], [2, 3, 4, 6], {}),
    "shared_rhs": ([2, 5, 3], [5, 4], [2, 3, 4], {"transpose_lhs": True}),
    "shared_lhs": ([3, 5], [2, 4, 5], [2, 3, 4], {"transpose_rhs": True}),
    "both_transposed": ([3, 2, 6, 4], [3, 1, 5, 6], [3, 2, 4, 5], BOTH),
    "vector_lhs": ([5], [2, 4, 5], [2, 4], BOTH),
    "vector_rhs": ([2, 5, 3], [5], [2, 3], BOTH),
    "vectors": ([7], [7], [], {}),
}

CASES = [
    *(
        case(f"{op}/{label}", **upstream, lhs=uniform(*lhs), rhs=uniform(*rhs), **flags)
        for label, (lhs, rhs, product, flags) in BATCHES.items()
        for op, upstream in with_gradient("batched_matmul", *product)
    ),
    case("linear_backward/vector", upstream=uniform(5), input=uniform(11), weight=uniform(11, 5)),
    case(
        "linear_backward/tokens",
        upstream=uniform(2, 3, 18),
        input=uniform(2, 3, 11),
        weight=uniform(11, 18),
    ),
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
