"""Maps each operation's name to the PyTorch code that means the same.

A registered function takes the operation's tensors and options as keyword arguments, in our
layouts and in any float type: the golden files call it in f64, the benchmark in f32.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor

Outputs: TypeAlias = Tensor | Sequence[Tensor]
Call = Callable[[], Outputs]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operation:
    """`prepare(**arguments)` does what should not be timed and returns a call of the rest."""

    prepare: Callable[..., Call]
    # By input, the axes that PyTorch wants outermost in memory. The benchmark stores weights
    # that way, so that the peer is not charged for converting our layout.
    outermost: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    # What the benchmark times, where the oracle is not code that anyone would run for speed.
    timed_instead: Callable[..., Outputs] | None = None
    library: str = "PyTorch"


OPERATIONS: dict[str, Operation] = {}


def register(name: str, entry: Operation) -> None:
    if name in OPERATIONS:
        raise ValueError(f"the operation {name} is registered twice")
    OPERATIONS[name] = entry


def define(name: str, function: Callable[..., Outputs], **settings: Any) -> None:
    """Registers a function that computes the outputs. `settings` are fields of `Operation`."""
    register(name, Operation(lambda **arguments: partial(function, **arguments), **settings))


def operation(*other_names: str, **settings: Any) -> Callable[[Function], Function]:
    """`define` as a decorator, under the function's own name and any others."""

    def decorate(function: Function) -> Function:
        for name in (function.__name__, *other_names):
            define(name, function, **settings)
        return function

    return decorate


def gradient(**settings: Any) -> Callable[[Function], Function]:
    """Registers a function that returns `backward(...)`."""

    def decorate(function: Function) -> Function:
        register(function.__name__, Operation(function, **settings))
        return function

    return decorate


def backward(forward: Callable[..., Tensor], upstream: Tensor, *inputs: Tensor) -> Call:
    """Runs `forward(*inputs)` now, and returns a call that computes only its gradients."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    with torch.enable_grad():
        output = forward(*leaves)
    return lambda: torch.autograd.grad(output, leaves, upstream, retain_graph=True)


def as_list(outputs: Outputs) -> list[Tensor]:
    return [outputs] if isinstance(outputs, Tensor) else list(outputs)


def channels_first(tensor: Tensor) -> Tensor:
    """A view in PyTorch's axis order, which PyTorch sees as channels-last in memory."""
    return tensor.movedim(-1, 1)


def channels_last(tensor: Tensor) -> Tensor:
    return tensor.movedim(1, -1)
