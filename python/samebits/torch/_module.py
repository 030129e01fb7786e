"""A module whose forward and backward passes run on our kernels."""

from collections.abc import Callable, Hashable
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_unflatten

from .. import _digests, errors
from ._call import Call
from ._export import Graph, is_exporting
from ._tensors import backend_for, expect_float32, overwrite, to_array, to_floats

# The least recently used goes first.
MOST_GRAPHS = 64


class Pass(torch.autograd.Function):
    """Takes the graph's inputs to the result's tensors, and updates the running statistics."""

    @staticmethod
    def forward(
        ctx: Any, graph: Graph, call: Call, backend: str | None, *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        findings = graph.findings
        device = next(
            (own.device for own in inputs if own.device.type != "cpu"), torch.device("cpu")
        )
        tracked = [call.needs_gradients and own.requires_grad for own in inputs]
        # The CPU's generator gives the same whole numbers everywhere.
        seed = int(torch.randint(2**62, (), device="cpu")) if graph.is_random else 0
        named = [*zip(graph.inputs, map(to_array, inputs), strict=True)]
        arrays, tape = graph.function.forward(backend or backend_for(device), named, tracked, seed)

        types = [
            leaf
            for leaf, is_tensor in zip(findings.leaves, findings.is_tensor, strict=True)
            if is_tensor
        ]
        outputs = tuple(
            torch.from_numpy(array).to(device, dtype)
            for array, dtype in zip(arrays, types, strict=False)
        )
        overwrite((call.tensors[number] for number in graph.statistics), arrays[len(types) :])
        for number, step in findings.increments.items():
            call.tensors[number] += step

        ctx.tape, ctx.lost_gradient = tape, findings.lost_gradient
        ctx.places = [
            (own.device, own.dtype) if is_tracked else None
            for own, is_tracked in zip(inputs, tracked, strict=True)
        ]
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(
            *(own for own, has in zip(outputs, findings.is_differentiable, strict=True) if not has)
        )
        return outputs

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        if ctx.lost_gradient:
            raise errors.NotImplemented(
                f"the gradients cannot be made reproducible: {ctx.lost_gradient}"
            )
        if torch.is_grad_enabled():
            raise errors.NotImplemented(
                "there are no second derivatives, which create_graph asks for"
            )
        expect_float32(place[1] for place in ctx.places if place)
        if ctx.tape is None:
            raise errors.Fail(
                "the first backward pass has freed what was saved: it needs retain_graph=True"
            )
        given = {number: own for number, own in enumerate(upstream) if own is not None}
        arrays = iter(ctx.tape.backward([*given], to_floats(given.values())))
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.tape = None

        def gradient(device: torch.device) -> Tensor | None:
            array = next(arrays)
            return None if array is None else torch.from_numpy(array).to(device)

        return None, None, None, *(gradient(place[0]) if place else None for place in ctx.places)


class Reproducible(nn.Module):
    """What `reproducible` returns. It has the module's children, parameters and `state_dict`."""

    module: nn.Module

    def __init__(self, module: nn.Module, backend: str | None = None) -> None:
        super().__init__()
        if not isinstance(module, nn.Module):
            raise TypeError(f"expected an nn.Module, and not {type(module).__name__}")
        if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
            raise errors.NotImplemented(
                "a ScriptModule is not supported: wrap the module that it was made from"
            )
        shared = ("_parameters", "_buffers", "_modules", "_non_persistent_buffers_set", "training")
        # Set here, the module is no child, and so its names get no prefix.
        self.__dict__.update({name: vars(module)[name] for name in shared}, module=module)
        self._backend = backend
        self._graphs: dict[Hashable, Graph] = {}

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if is_exporting():
            return self.module(*args, **kwargs)
        call = Call(self.module, args, kwargs)
        key = call.key()
        graph = self._graphs.pop(key, None) or Graph(call)
        self._graphs[key] = graph
        if len(self._graphs) > MOST_GRAPHS:
            self._graphs = dict(list(self._graphs.items())[-MOST_GRAPHS:])
        inputs = (call.tensors[number] for number in graph.inputs.values())
        outputs = iter(Pass.apply(graph, call, self._backend, *inputs))
        findings = graph.findings
        pairs = zip(findings.leaves, findings.is_tensor, strict=True)
        return tree_unflatten(
            [next(outputs) if is_tensor else leaf for leaf, is_tensor in pairs], findings.structure
        )

    def train(self, mode: bool = True) -> Self:
        self.training = self.module.train(mode).training
        return self

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self.module._apply(fn, recurse)
        return self

    def __getattr__(self, name: str) -> Any:
        """The module's attributes, but not its methods, which would run in PyTorch."""
        if "module" not in vars(self) or name.startswith("__"):
            return super().__getattr__(name)
        value = getattr(self.module, name)
        if getattr(value, "__self__", None) is self.module:
            raise AttributeError(
                f"`{name}` would run in PyTorch: wrap its layers, and call it on `.module`"
            )
        return value

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_graphs": {}}


def reproducible(module: nn.Module, *, backend: str | None = None) -> Reproducible:
    """`module` on our kernels, forward and backward, with the same bits on every CPU and GPU.

    It shares the module's parameters and buffers. The Python in `forward` runs only when the module
    is exported, which is once for each set of shapes and settings. What a graph cannot hold raises
    `samebits.errors.NotImplemented`. The backend follows the tensors' device, unless it is named.
    """
    return Reproducible(module, backend)


def digest(value: nn.Module | Tensor) -> str:
    """`samebits.digest` of a tensor, or of the tensors in a module's `state_dict` as a sequence."""
    if isinstance(value, Tensor):
        return _digests.digest(to_array(value))
    return _digests.digest(
        [to_array(own) for own in value.state_dict().values() if isinstance(own, Tensor)]
    )
