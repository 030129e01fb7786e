"""One call of a module, as a function of a flat list of tensors."""

import copy
from collections.abc import Hashable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from .. import errors

PLAIN = (bool, int, float, str, type(None), torch.dtype, torch.device)


def held_tensors(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Parameters, buffers, and plain attributes. A tied tensor comes under each name."""
    for prefix, part in module.named_modules():
        for holder in (part._parameters, part._buffers, vars(part)):
            for name, value in holder.items():
                if isinstance(value, Tensor):
                    yield f"{prefix}.{name}".removeprefix("."), value


def settings(value: object) -> Hashable:
    """What a trace may have made a constant of. By `repr`, 1 is not 1.0, and NaN is NaN."""
    if isinstance(value, list | tuple):
        return tuple(map(settings, value))
    return repr(value) if isinstance(value, PLAIN) else id(value) if callable(value) else None


class Call:
    """`tensors` are the module's own and then the arguments', each once."""

    def __init__(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.module = module
        self.leaves, self.structure = tree_flatten((args, kwargs))
        for leaf in self.leaves:
            if not isinstance(leaf, (Tensor, *PLAIN)):
                raise errors.NotImplemented(
                    f"an argument of type {type(leaf).__name__} is not supported"
                )
        given = [
            (f"argument {n}", leaf)
            for n, leaf in enumerate(self.leaves)
            if isinstance(leaf, Tensor)
        ]
        self.named = [*held_tensors(module), *given]
        self.tensors = list({id(tensor): tensor for _, tensor in self.named}.values())
        self.numbers = {id(tensor): number for number, tensor in enumerate(self.tensors)}
        self.needs_gradients = torch.is_grad_enabled() and any(
            own.requires_grad for own in self.tensors
        )

    def key(self) -> Hashable:
        """Calls with one key have one graph."""
        parts = tuple(
            (
                type(part),
                *map(settings, vars(part).values()),
                *part._forward_pre_hooks,
                *part._forward_hooks,
            )
            for part in self.module.modules()
        )
        tensors = tuple(
            (name, self.numbers[id(own)], own.shape, own.dtype) for name, own in self.named
        )
        return parts, tensors, settings(self.leaves), str(self.structure), self.needs_gradients


class Rehearsal:
    """The call on a copy of the module and of its tensors, on the CPU, which changes nothing."""

    def __init__(self, call: Call, *, tracked: bool) -> None:
        def stand_in(tensor: Tensor) -> Tensor:
            twin = tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
            wants_gradient = tracked and twin.is_floating_point()
            if isinstance(tensor, nn.Parameter):
                return nn.Parameter(twin, wants_gradient)
            return twin

        self.tensors = [*map(stand_in, call.tensors)]
        twins = {key: self.tensors[number] for key, number in call.numbers.items()}
        for key in {id(leaf) for leaf in call.leaves} & twins.keys():
            if tracked and twins[key].is_floating_point():
                # Not a leaf, since `forward` may write to it.
                twins[key] = self.tensors[call.numbers[key]] = twins[key].requires_grad_().clone()
        leaves = [twins.get(id(leaf), leaf) for leaf in call.leaves]
        self.arguments = tree_unflatten(leaves, call.structure)
        self.module = copy.deepcopy(call.module, twins)

    def run(self) -> Any:
        args, kwargs = self.arguments
        return self.module(*args, **kwargs)
