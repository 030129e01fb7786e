"""Digests, and the check that all backends give the same."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_held
from ._declarations import Model, Source


def narrowed(value: ArrayLike) -> NDArray[Any]:
    """In 32 bits if that loses nothing, as the command holds an output."""
    array = np.asarray(value)
    held = as_held(array)
    if held.dtype.kind == "b":
        return held
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = held.astype(np.float32 if held.dtype.kind == "f" else np.int32, copy=False)
    is_exact = held.itemsize < 8 or np.array_equal(narrow, array, equal_nan=held.dtype.kind == "f")
    return narrow if is_exact else held


def digest(value: ArrayLike | list[ArrayLike] | None) -> str:
    """The SHA-256 of an array's shape and values, which `samebits run` prints for such an output.

    All NaNs count as one, and the strides and the width of the elements do not count. A list is an
    ONNX sequence of arrays, and `None` an empty optional.
    """
    if isinstance(value, list):
        return _native.digest([narrowed(each) for each in value])
    return _native.digest(None if value is None else narrowed(value))


@dataclass(frozen=True)
class Verification:
    """The digest of each output, and the backends that have all given it."""

    digests: dict[str, str]
    backends: list[str]


def verify(
    model: Source,
    inputs: Mapping[str, Any],
    *,
    winograd: bool = False,
    integer: bool = False,
    software_gpus: bool = False,
) -> Verification:
    """Runs a model on every instruction set and GPU of this machine, and on several thread counts.

    If they differ it raises `errors.Disagreement`, which names the first step that does. A GPU in
    software takes minutes for a large model, and is left out unless `software_gpus` is set.
    """
    loaded = Model(model, integer)
    digests, backends = loaded.native.verify(loaded.admit(inputs), winograd, software_gpus)
    return Verification(
        dict(zip((each.name for each in loaded.outputs), digests, strict=True)), backends
    )
