"""PyTorch's optimisers, with steps that our kernels take. Each loads the other's state."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _native, errors
from ._tensors import backend_for, overwrite, to_floats


class Stepping(torch.optim.Optimizer):
    # Options that must be off.
    REFUSED: tuple[str, ...]

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self.refuse(self.defaults | param_group)
        super().add_param_group(param_group)

    def refuse(self, group: dict[str, Any]) -> None:
        for option in ("differentiable", "capturable", *self.REFUSED):
            if group.get(option):
                raise errors.NotImplemented(f"the option `{option}` is not supported")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            self.refuse(group)
            alike: dict[tuple[torch.device, int], list[Tensor]] = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    alike[
                        parameter.device, int(self.state.get(parameter, {}).get("step", 0))
                    ].append(parameter)
            for (device, steps), parameters in alike.items():
                gradients = to_floats(own.grad for own in parameters)  # type: ignore[misc]
                gradients = (
                    [np.asarray(-own) for own in gradients] if group["maximize"] else gradients
                )
                self.update(backend_for(device), group, parameters, gradients, steps)
        return loss

    def update(
        self,
        backend: str,
        group: dict[str, Any],
        parameters: list[Tensor],
        gradients: Any,
        steps: int,
    ) -> None:
        raise NotImplementedError

    def states(self, parameters: list[Tensor], name: str) -> list[Tensor]:
        """Each parameter's tensor of this name, which starts as zeros."""
        for parameter in parameters:
            if self.state[parameter].get(name) is None:
                self.state[parameter][name] = torch.zeros_like(parameter)
        return [self.state[parameter][name] for parameter in parameters]


class SGD(Stepping, torch.optim.SGD):  # type: ignore[misc]
    """`torch.optim.SGD`, without `dampening`."""

    REFUSED = ("dampening",)

    def update(
        self,
        backend: str,
        group: dict[str, Any],
        parameters: list[Tensor],
        gradients: Any,
        steps: int,
    ) -> None:
        if group["momentum"]:
            velocities = self.states(parameters, "momentum_buffer")
        else:
            velocities = [torch.zeros(own.shape, dtype=own.dtype) for own in parameters]
        options = (
            float(group["lr"]),
            group["momentum"],
            float(group["weight_decay"]),
            group["nesterov"],
        )
        results = _native.sgd_step(
            backend, [to_floats(parameters), gradients, to_floats(velocities)], options
        )
        for tensors, arrays in zip((parameters, velocities), results, strict=True):
            overwrite(tensors, arrays)


class AdamW(Stepping, torch.optim.AdamW):  # type: ignore[misc]
    """`torch.optim.AdamW`, without `amsgrad`."""

    REFUSED = ("amsgrad",)

    def update(
        self,
        backend: str,
        group: dict[str, Any],
        parameters: list[Tensor],
        gradients: Any,
        steps: int,
    ) -> None:
        first, second = (self.states(parameters, name) for name in ("exp_avg", "exp_avg_sq"))
        given = [to_floats(parameters), gradients, to_floats(first), to_floats(second)]
        options = [*map(float, (group["lr"], *group["betas"], group["eps"], group["weight_decay"]))]
        results = _native.adamw_step(backend, given, steps + 1, options)
        for tensors, arrays in zip((parameters, first, second), results, strict=True):
            overwrite(tensors, arrays)
        for parameter in parameters:
            # As in PyTorch, the count is a float32.
            self.state[parameter]["step"] = torch.tensor(steps + 1, dtype=torch.float32)


def clip_grad_norm_(parameters: Tensor | Iterable[Tensor], max_norm: float) -> Tensor:
    """`torch.nn.utils.clip_grad_norm_` with the 2-norm. Returns the norm that the gradients had."""
    parameters = [parameters] if isinstance(parameters, Tensor) else parameters
    gradients = [own.grad for own in parameters if own.grad is not None]
    if not gradients:
        return torch.tensor(0.0)
    device = gradients[0].device
    clipped, norm = _native.clip_by_global_norm(backend_for(device), to_floats(gradients), max_norm)
    overwrite(gradients, clipped)
    return torch.from_numpy(norm).to(device)
