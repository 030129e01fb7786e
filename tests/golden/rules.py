"""Writes tests/golden/rules.safetensors: `python tests/golden/rules.py`.

For the small golden cases with finite 32-bit inputs, it holds as `CASE/ARGUMENT` the gradient of
the sum of the outputs' elements, each times its `weight`. That is PyTorch's in f64, rounded once,
or a central difference in f64 where PyTorch has none. A complex tensor counts as its parts.
"""

import contextlib
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from cases import Case
from families import FAMILIES, load
from generate import NARROWED, WIDENED
from registry import OPERATIONS, as_list

MOST_ELEMENTS = 3000
STEP = 1e-6
# What is not a forward operation on floats. tests/suite/autodiff/rules.rs says what each does.
LEFT_OUT = (
    "_backward",
    "_step",
    "update_sgd",
    "update_adamw",
    "update_moving",
    "update_running",
    "quantize",
    "calibrate",
    "clip_by",
    "bitcast",
)
CONSTANTS = {"boxes", "class_weights", "fallback", "indices", "positive_weight"}


def parts(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def weight(output: int, count: int) -> Tensor:
    return ((torch.arange(count, dtype=torch.float64) * 37 + 11 * output) % 23 - 10.5) / 8


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def differences(loss: Callable[[], Tensor], leaf: Tensor) -> Tensor:
    values = parts(leaf).view(-1)
    slopes = torch.zeros_like(values)
    for index, value in enumerate(values.clone()):
        for sign in (1, -1):
            values[index] = value + sign * STEP
            slopes[index] += sign * loss() / (2 * STEP)
        values[index] = value
    return slopes.view(parts(leaf).shape)


def gradients(case: Case) -> dict[str, Tensor]:
    inputs = {key: own.to(WIDENED.get(own.dtype)) for key, own in case.inputs.items()}
    varied = {key for key, own in case.inputs.items() if own.dtype in WIDENED} - CONSTANTS

    def weighted(arguments: dict[str, Tensor]) -> list[Tensor]:
        outputs = as_list(OPERATIONS[case.op].prepare(**arguments, **case.options)())
        flat = [(at, parts(own).flatten()) for at, own in enumerate(outputs) if is_inexact(own)]
        return [values.double() @ weight(at, len(values)) for at, values in flat]

    def loss() -> Tensor:
        return torch.stack(weighted(inputs)).sum()

    if not weighted(inputs) or not loss().isfinite():
        return {}
    # PyTorch's batch norm has no gradient for its statistics, and some oracles go through NumPy.
    leaves = {key: inputs[key].clone().requires_grad_() for key in varied - {"mean", "variance"}}
    with contextlib.suppress(RuntimeError):
        torch.stack(weighted(inputs | leaves)).sum().backward()
    automatic = {key: parts(leaf.grad) for key, leaf in leaves.items() if leaf.grad is not None}
    estimated = {key: differences(loss, inputs[key]) for key in varied - {*automatic}}
    # A difference across a jump is no derivative.
    is_smooth = all((own.abs() < 0.01 / STEP).all() for own in estimated.values())
    is_finite = all(own.float().isfinite().all() for own in automatic.values())
    return automatic | estimated if is_smooth and is_finite else {}


def is_suitable(case: Case) -> bool:
    tensors = case.inputs.values()
    return (
        not any(word in case.op for word in LEFT_OUT)
        and not any(word in case.name for word in ("special", "subnormal"))
        and 0 < sum(tensor.numel() for tensor in tensors) <= MOST_ELEMENTS
        and all(tensor.dtype not in NARROWED and not tensor.isnan().any() for tensor in tensors)
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    cases = filter(is_suitable, [case for family in FAMILIES for case in load(family)])
    tensors = {
        f"{case.name}/{key}": gradient.float().contiguous()
        for case in cases
        for key, gradient in gradients(case).items()
    }
    save_file(tensors, Path(__file__).with_name("rules.safetensors"))
    print(f"{len(tensors)} gradients")
