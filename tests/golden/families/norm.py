"""Softmax and the norms, in their forms for one axis or rank."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cases import Recipe, case, positive, ulps, uniform
from registry import channels_first, channels_last, define, operation

define("softmax_last_dim", lambda input: torch.softmax(input, -1))
define("log_softmax_last_dim", lambda input: torch.log_softmax(input, -1))
define("logsumexp_last_dim", lambda input: torch.logsumexp(input, -1, keepdim=True))


@operation()
def layer_norm_last_dim(input: Tensor, gamma: Tensor, beta: Tensor, epsilon: float) -> Tensor:
    return F.layer_norm(input, input.shape[-1:], gamma, beta, epsilon)


@operation()
def rms_norm_last_dim(input: Tensor, gamma: Tensor, epsilon: float) -> Tensor:
    return F.rms_norm(input, input.shape[-1:], gamma, epsilon)


@operation("batch_norm")
def batch_norm2d_nhwc(
    input: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    output = F.batch_norm(channels_first(input), mean, variance, gamma, beta, eps=epsilon)
    return channels_last(output)


@operation()
def group_norm_nhwc(
    input: Tensor, gamma: Tensor, beta: Tensor, num_groups: int, epsilon: float
) -> Tensor:
    return channels_last(F.group_norm(channels_first(input), num_groups, gamma, beta, epsilon))


def affine(*shape: int) -> dict[str, Recipe]:
    return {"gamma": uniform(*shape), "beta": uniform(*shape)}


def batch_norm_inputs(channels: int) -> dict[str, Recipe]:
    return {**affine(channels), "mean": uniform(channels), "variance": positive(channels)}


CASES = [
    *(
        case(f"{op}_last_dim/{label}", input=input)
        for op in ("softmax", "log_softmax", "logsumexp")
        for label, input in {
            "rows": uniform(2, 3, 37, low=-4, high=4),
            "one_column": uniform(3, 1),
            "long": uniform(1030, low=-4, high=4),
            "offset": uniform(2, 9, low=995, high=1000),
        }.items()
    ),
    # Rounding `x - max` costs up to 8 units here, and the small outputs must not lose more.
    case("softmax_last_dim/tail", ulps(14), input=uniform(2, 21, low=-15, high=15)),
    case("layer_norm_last_dim", input=uniform(2, 3, 37), **affine(37), epsilon=1e-5),
    case("layer_norm_last_dim/epsilon", input=uniform(5, low=1, high=3), **affine(5), epsilon=0.5),
    case("rms_norm_last_dim", input=uniform(2, 3, 37), gamma=uniform(37), epsilon=1e-6),
    case("rms_norm_last_dim/epsilon", input=uniform(5), gamma=uniform(5), epsilon=0.5),
    case("batch_norm2d_nhwc", input=uniform(2, 2, 3, 19), **batch_norm_inputs(19), epsilon=1e-5),
    case("batch_norm2d_nhwc/rgb", input=uniform(1, 4, 5, 3), **batch_norm_inputs(3), epsilon=0.5),
    *(
        case(
            f"group_norm_nhwc/{groups}_groups",
            input=uniform(2, 3, 4, 6, low=0, high=3),
            **affine(6),
            num_groups=groups,
            epsilon=epsilon,
        )
        for groups, epsilon in ((1, 1e-5), (2, 0.5), (6, 1e-5))
    ),
]
