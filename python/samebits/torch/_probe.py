"""Finds what a module does that its trace would silently lose.

A trace has the tensor operations of one run. It lacks branches on values, Python's random numbers,
writes to the module, and whatever changes the backward pass alone.
"""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import TreeSpec, tree_flatten, tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from .. import errors
from ._call import PLAIN, Call, Rehearsal, held_tensors

READS_VALUES = {
    *("item", "tolist", "numpy", "data", "equal", "allclose", "is_nonzero"),
    *("__bool__", "__int__", "__float__", "__index__", "__array__", "__contains__"),
}
DRAWS = ("rand", "bernoulli", "normal", "uniform", "multinomial", "dropout")
SHAPED_BY_VALUES = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "nms"}


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def base(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


class Watch(TorchFunctionMode):
    """Follows which tensors can differ from one call to the next."""

    def __init__(self, variables: Iterable[Tensor]) -> None:
        super().__init__()
        self.variables = WeakIdKeyDictionary(dict.fromkeys(variables))
        self.statistics: set[int] = set()
        self.shapes_vary = False
        self.lost_gradient: str | None = None

    def is_variable(self, tensor: Tensor) -> bool:
        return base(tensor) in self.variables

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        # A property comes as the `__get__` of its descriptor.
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__  # type: ignore[attr-defined]
        operands = tensors_in((args, kwargs))
        reads_shape_alone = name.endswith("_like") or name.startswith("new_")
        varies = not reads_shape_alone and any(map(self.is_variable, operands))
        if varies and name in READS_VALUES:
            raise errors.NotImplemented(
                f"`{name}` takes a tensor's values to Python, where a graph cannot follow"
            )
        result = func(*args, **kwargs)
        results = tensors_in(result) or operands[: name == "__setitem__"]
        if varies or name.startswith(DRAWS):
            self.variables.update((base(each), None) for each in results)
        if name == "batch_norm":
            self.statistics.update(
                map(id, [*args[1:3], kwargs.get("running_mean"), kwargs.get("running_var")])
            )
        is_masking = name == "__getitem__" and any(
            each.dtype == torch.bool for each in operands[1:]
        )
        is_search = name in SHAPED_BY_VALUES or (name == "where" and len(args) + len(kwargs) == 1)
        self.shapes_vary |= varies and (is_masking or is_search)
        is_cut = not torch.is_grad_enabled() and any(each.requires_grad for each in operands)
        if (
            varies
            and is_cut
            and name != "detach"
            and any(each.is_floating_point() for each in results)
        ):
            self.lost_gradient = (
                f"`{name}` runs under no_grad, which a graph cannot say: use detach()"
            )
        if name == "register_hook":
            self.lost_gradient = "`register_hook` changes a gradient in Python"
        return result


def custom_rule(outputs: list[Tensor]) -> str | None:
    seen, unvisited = set(), [output.grad_fn for output in outputs]
    while unvisited:
        node = unvisited.pop()
        if isinstance(node, BackwardCFunction):
            return f"`{type(node).__name__}` is a gradient rule written in Python"
        if node is not None and node not in seen:
            seen.add(node)
            unvisited += [earlier for earlier, _ in node.next_functions]
    return None


@dataclass
class Findings:
    structure: TreeSpec
    # Of the result, with its type in place of each tensor.
    leaves: list[Any]
    is_tensor: list[bool]
    # For each tensor of the result, whether PyTorch would give it a gradient.
    is_differentiable: list[bool]
    # What a call adds to each batch norm's count of batches, by that tensor's number.
    increments: dict[int, int]
    shapes_vary: bool
    # Why the graph's gradients would not be the module's.
    lost_gradient: str | None


def generator_states() -> object:
    return random.getstate(), repr(np.random.get_state()[2:]), np.random.get_state()[1].tobytes()  # type: ignore[index]


def probe(call: Call) -> Findings:
    rehearsal = Rehearsal(call, tracked=call.needs_gradients)
    before = dict(held_tensors(rehearsal.module))
    states = generator_states()
    with torch.set_grad_enabled(call.needs_gradients), Watch(rehearsal.tensors) as watch:
        leaves, structure = tree_flatten(rehearsal.run())
    if generator_states() != states:
        raise errors.NotImplemented(
            "it draws from Python's or NumPy's generator: draw with torch.rand"
        )
    for leaf in leaves:
        if not isinstance(leaf, (Tensor, *PLAIN)):
            raise errors.NotImplemented(f"a result of type {type(leaf).__name__} is not supported")

    increments = {}
    originals = dict(call.named)
    for name, tensor in held_tensors(rehearsal.module):
        if name not in before or tensor is not before[name]:
            # Weight norm and pruning work a weight out anew for each call.
            is_derived = f"{name}_g" in before or f"{name}_orig" in before
            if watch.is_variable(tensor) and not is_derived:
                raise errors.NotImplemented(f"it assigns to `{name}`, which a graph cannot do")
            continue
        original = originals[name].detach().cpu()
        if name.endswith("num_batches_tracked"):
            increments[call.numbers[id(originals[name])]] = int(tensor - original)
        elif id(tensor) not in watch.statistics and not tensor.allclose(
            original, 0, 0, equal_nan=True
        ):
            raise errors.NotImplemented(f"it writes to `{name}`, which a graph cannot do")

    outputs = tensors_in(leaves)
    return Findings(
        structure,
        [leaf.dtype if isinstance(leaf, Tensor) else leaf for leaf in leaves],
        [isinstance(leaf, Tensor) for leaf in leaves],
        [output.requires_grad for output in outputs],
        {number: step for number, step in increments.items() if step},
        watch.shapes_vary,
        custom_rule(outputs) or watch.lost_gradient,
    )
