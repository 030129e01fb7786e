"""PyTorch's tensors as arrays, and its devices as backends."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import errors
from .._arrays import as_held


def backend_for(device: torch.device) -> str:
    """For a GPU, ours of the same number. If the drivers count differently, no bit changes."""
    if device.type == "cpu":
        threads = torch.get_num_threads()
        return "cpu" if threads == 1 else f"threaded:{threads}"
    return f"gpu:{device.index or 0}"


def to_array(tensor: Tensor) -> NDArray[Any]:
    if tensor.layout != torch.strided:
        raise errors.NotImplemented(f"tensors of layout {tensor.layout} are not supported")
    tensor = tensor.detach().float() if tensor.dtype == torch.bfloat16 else tensor.detach()
    return as_held(tensor.contiguous().numpy(force=True))


def expect_float32(dtypes: Iterable[torch.dtype]) -> None:
    if others := set(dtypes) - {torch.float32}:
        raise errors.NotImplemented(f"training takes float32, and not {others.pop()}")


def to_floats(tensors: Iterable[Tensor]) -> list[NDArray[np.float32]]:
    tensors = list(tensors)
    expect_float32(tensor.dtype for tensor in tensors)
    return [*map(to_array, tensors)]


@torch.no_grad()
def overwrite(tensors: Iterable[Tensor], arrays: Iterable[NDArray[Any]]) -> None:
    for tensor, array in zip(tensors, arrays, strict=True):
        tensor.copy_(torch.from_numpy(array))
