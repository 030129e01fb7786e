"""The norms of any rank, their gradients, and batch norm in training."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cases import case, positive, uniform, with_gradient
from families.norm import affine, batch_norm2d_nhwc, batch_norm_inputs
from registry import (
    Call,
    Operation,
    backward,
    channels_first,
    channels_last,
    gradient,
    operation,
    register,
)

EPSILON = 1e-5


@operation()
def layer_norm(
    input: Tensor, gamma: Tensor, beta: Tensor | None = None, epsilon: float = EPSILON
) -> Tensor:
    return F.layer_norm(input, gamma.shape, gamma, beta, epsilon)


@operation()
def rms_norm(
    input: Tensor, gamma: Tensor, beta: Tensor | None = None, epsilon: float = EPSILON
) -> Tensor:
    output = F.rms_norm(input, gamma.shape, gamma, epsilon)
    return output if beta is None else output + beta


@operation()
def group_norm(
    input: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    epsilon: float = EPSILON,
    *,
    groups: int,
) -> Tensor:
    return channels_last(F.group_norm(channels_first(input), groups, gamma, beta, epsilon))


@operation()
def instance_norm(
    input: Tensor, gamma: Tensor, beta: Tensor | None = None, epsilon: float = EPSILON
) -> Tensor:
    return channels_last(
        F.instance_norm(channels_first(input), None, None, gamma, beta, eps=epsilon)
    )


def gradients(
    norm: Callable[..., Tensor],
    upstream: Tensor,
    input: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    **others: Any,
) -> Call:
    """Beta's gradient is given whether or not there is a beta."""
    beta = torch.zeros_like(gamma) if beta is None else beta
    return backward(partial(norm, **others), upstream, input, gamma, beta)


# PyTorch 2.13 gets instance norm's gradients wrong for one channels-last image, so the cases and
# the benchmark have two.
for norm in (layer_norm, rms_norm, group_norm, instance_norm):
    register(f"{norm.__name__}_backward", Operation(partial(gradients, norm)))
register("batch_norm_backward", Operation(partial(gradients, batch_norm2d_nhwc)))


def by_batch_statistics(
    input: Tensor, gamma: Tensor, beta: Tensor | None = None, epsilon: float = EPSILON
) -> Tensor:
    output = F.batch_norm(channels_first(input), None, None, gamma, beta, True, eps=epsilon)
    return channels_last(output)


@operation(timed_instead=by_batch_statistics)
def batch_norm_train(input: Tensor, **parameters: Any) -> tuple[Tensor, Tensor, Tensor]:
    variance, mean = torch.var_mean(input.flatten(0, -2), 0, correction=0)
    return by_batch_statistics(input, **parameters), mean, variance


@gradient()
def batch_norm_train_backward(
    upstream: Tensor,
    input: Tensor,
    gamma: Tensor,
    beta: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float,
) -> Call:
    """This takes the forward statistics, so it is the formula that autograd itself calls."""
    saved = (mean, torch.rsqrt(variance + epsilon))
    tensors = (channels_first(upstream), channels_first(input), gamma, None, None, *saved)

    def call() -> list[Tensor]:
        first, *others = torch.ops.aten.native_batch_norm_backward(
            *tensors, True, epsilon, [True] * 3
        )
        return [channels_last(first), *others]

    return call


@operation()
def update_running_stats(
    running_mean: Tensor,
    running_variance: Tensor,
    mean: Tensor,
    variance: Tensor,
    count: int,
    momentum: float,
) -> list[Tensor]:
    """Trains PyTorch's batch norm on a batch made to have these statistics."""
    ramp = torch.arange(count, dtype=mean.dtype)[:, None]
    batch = mean + variance.sqrt() * (ramp - ramp.mean()) / ramp.std(correction=0)
    running = [running_mean.clone(), running_variance.clone()]
    F.batch_norm(batch, running[0], running[1], training=True, momentum=momentum)
    return running


# The input's shape and the other arguments.
NORMS: dict[str, tuple[tuple[int, ...], dict[str, Any]]] = {
    "layer_norm/defaults": ((2, 3, 11), {"gamma": uniform(11)}),
    "layer_norm/two_axes": ((2, 3, 4, 5), {**affine(4, 5), "epsilon": 0.5}),
    "layer_norm/every_axis": ((3, 7), affine(3, 7)),
    "rms_norm/defaults": ((2, 3, 11), {"gamma": uniform(11)}),
    "rms_norm/two_axes": ((2, 3, 4, 5), {**affine(4, 5), "epsilon": 0.5}),
    "group_norm/rank_2": ((3, 10), {"gamma": uniform(10), "groups": 2}),
    "group_norm/rank_4": ((2, 4, 5, 6), {**affine(6), "groups": 3, "epsilon": 0.5}),
    "group_norm/rank_5": ((2, 1, 3, 5, 4), {**affine(4), "groups": 1}),
    "instance_norm/rank_3": ((2, 7, 3), {"gamma": uniform(3)}),
    "instance_norm/rank_4": ((2, 4, 3, 5), {**affine(5), "epsilon": 0.5}),
    "batch_norm/rank_2": ((4, 19), {**batch_norm_inputs(19), "epsilon": 1e-5}),
    "batch_norm/rank_5": ((2, 1, 3, 4, 5), {**batch_norm_inputs(5), "epsilon": 0.5}),
}

CASES = [
    *(
        case(f"{op}/{label}", **upstream, input=uniform(*shape, high=2), **arguments)
        for name, (shape, arguments) in NORMS.items()
        for forward, label in [name.split("/")]
        for op, upstream in with_gradient(forward, *shape)
    ),
    case("batch_norm_train/rank_2", input=uniform(7, 19), gamma=uniform(19)),
    case("batch_norm_train/rank_4", input=uniform(2, 4, 3, 5, high=3), **affine(5), epsilon=0.5),
    *(
        case(
            f"batch_norm_train_backward/rank_{len(shape)}",
            upstream=uniform(*shape),
            input=uniform(*shape),
            **batch_norm_inputs(shape[-1]),
            epsilon=epsilon,
        )
        for shape, epsilon in (((7, 19), 1e-5), ((2, 4, 3, 5), 0.5))
    ),
    *(
        case(
            f"update_running_stats/{count}_values",
            running_mean=uniform(19),
            running_variance=positive(19),
            mean=uniform(19),
            variance=positive(19),
            count=count,
            momentum=momentum,
        )
        for count, momentum in ((2, 0.1), (24, 0.75))
    ),
]
