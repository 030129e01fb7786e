"""Gradients and their cases, made from an operation's forward function and forward case."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from cases import SUMMED, Case, Tolerance, case, uniform
from registry import Call, Operation, backward, register


def gradient_of(
    forward: Callable[..., Tensor],
    argument: str,
    stored: tuple[int, ...],
    upstream: Tensor,
    **arguments: Any,
) -> Call:
    """The gradient of one argument, which is given as itself or as `ARGUMENT_shape`.

    `stored` is `Operation.outermost` for an argument that has only a shape.
    """
    if argument in arguments:
        leaf = arguments.pop(argument)
    else:
        shape = arguments.pop(f"{argument}_shape")
        order = list(dict.fromkeys([*(axis % len(shape) for axis in stored), *range(len(shape))]))
        leaf = torch.empty_permuted(shape, order, dtype=upstream.dtype, device=upstream.device)
        leaf.zero_()
    return backward(lambda leaf: forward(**{argument: leaf}, **arguments), upstream, leaf)


def define_gradient(
    name: str,
    forward: Callable[..., Tensor],
    argument: str = "input",
    stored: tuple[int, ...] = (),
    **settings: Any,
) -> None:
    register(name, Operation(partial(gradient_of, forward, argument, stored), **settings))


def gradient_case(
    name: str,
    forward: Callable[..., Tensor],
    tolerance: Tolerance = SUMMED,
    /,
    shape_only: str | None = None,
    **arguments: Any,
) -> Case:
    """A case with the forward's arguments and an `upstream` in the shape of its result.

    The input that `shape_only` names becomes the option `INPUT_shape`.
    """
    drawn = case(name, **arguments)
    upstream = uniform(*forward(**drawn.inputs, **drawn.options).shape)
    if shape_only:
        del arguments[shape_only]
        arguments[f"{shape_only}_shape"] = list(drawn.inputs[shape_only].shape)
    return case(name, tolerance, upstream=upstream, **arguments)
