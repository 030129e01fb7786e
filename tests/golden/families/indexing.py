"""Reading and writing at places that a tensor names, transcribed from StableHLO's specification."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import inf, nan
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cases import EXACT, SUMMED, Recipe, case, integers, literal
from elements import LEAST, MOST, drawn, signed, written
from registry import operation

Index = tuple[int, ...]

UPDATES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "replace": lambda _, new: new,
    "add": torch.add,
    "multiply": torch.mul,
    "min": torch.minimum,
    "max": torch.maximum,
}


@dataclass
class Dimensions:
    indices: Tensor
    window_axes: Sequence[int] = ()
    collapsed_axes: Sequence[int] = ()
    indexed_axes: Sequence[int] = ()
    index_vector_axis: int | None = None
    batch: Sequence[Sequence[int]] = ()

    @property
    def vector_axis(self) -> int:
        return self.indices.ndim - 1 if self.index_vector_axis is None else self.index_vector_axis

    def spanned(self, rank: int) -> list[int]:
        dropped = [*self.collapsed_axes, *(own for own, _ in self.batch)]
        return [axis for axis in range(rank) if axis not in dropped]

    def places(self, shape: Sequence[int], rank: int) -> Iterator[tuple[Index, Index]]:
        """Each index of the result or the updates, row-major, with its index in the operand."""
        for index in np.ndindex(*shape):
            outside = [at for axis, at in enumerate(index) if axis not in self.window_axes]
            vector = (*outside[: self.vector_axis], ..., *outside[self.vector_axis :])
            place = np.zeros(rank, int)
            place[list(self.indexed_axes)] += self.indices.numpy()[vector]
            for own, axis in self.batch:
                place[own] += outside[axis - (0 if axis < self.vector_axis else 1)]
            for own, axis in zip(self.spanned(rank), self.window_axes, strict=True):
                place[own] += index[axis]
            yield index, tuple(place.tolist())


@operation()
def gather(operand: Tensor, slice_sizes: list[int], **numbers: Any) -> Tensor:
    dimensions = Dimensions(**numbers)
    shape = [n for axis, n in enumerate(dimensions.indices.shape) if axis != dimensions.vector_axis]
    for axis, own in zip(dimensions.window_axes, dimensions.spanned(operand.ndim), strict=True):
        shape.insert(axis, slice_sizes[own])
    result = operand.new_empty(shape)
    for index, place in dimensions.places(shape, operand.ndim):
        result[index] = operand[place]
    return result


@operation()
def scatter(operand: Tensor, updates: Tensor, mode: str, **numbers: Any) -> Tensor:
    result = operand.clone()
    for index, place in Dimensions(**numbers).places(updates.shape, operand.ndim):
        result[place] = UPDATES[mode](result[place], updates[index])
    return result


def window(operand: Tensor, starts: Tensor, sizes: Sequence[int]) -> tuple[slice, ...]:
    adjusted = np.clip(starts.numpy(), 0, np.subtract(operand.shape, sizes))
    return tuple(slice(start, start + size) for start, size in zip(adjusted, sizes, strict=True))


@operation()
def dynamic_slice(operand: Tensor, starts: Tensor, sizes: list[int]) -> Tensor:
    return operand[window(operand, starts, sizes)]


@operation()
def dynamic_update_slice(operand: Tensor, update: Tensor, starts: Tensor) -> Tensor:
    result = operand.clone()
    result[window(operand, starts, update.shape)] = update
    return result


@operation()
def index_select(input: Tensor, axis: int, indices: Tensor) -> Tensor:
    shape = (*input.shape[:axis], *indices.shape, *input.shape[axis + 1 :])
    return input.index_select(axis, indices.flatten()).reshape(shape)


# By label: the operand's shape, the indices, the dimension numbers, the window's sizes, and the
# shape of a gather's result.
LAYOUTS: dict[str, tuple[Index, Recipe, dict[str, Any], list[int], Index]] = {
    "rows": (
        (4, 5),
        integers(9, below=3),
        {"window_axes": [1], "collapsed_axes": [0], "indexed_axes": [0], "index_vector_axis": 1},
        [1, 5],
        (9, 5),
    ),
    "points": (
        (3, 4),
        integers(2, 5, 2, below=3),
        {"collapsed_axes": [0, 1], "indexed_axes": [1, 0]},
        [1, 1],
        (2, 5),
    ),
    # Windows overlap, and their axes lie around that of the indices.
    "windows": (
        (5, 6, 4),
        integers(2, 7, below=4),
        {"window_axes": [0, 2, 3], "indexed_axes": [1, 0], "index_vector_axis": 0},
        [2, 3, 3],
        (2, 7, 3, 3),
    ),
    "batched": (
        (3, 4, 2, 5),
        integers(2, 1, 6, 3, below=4),
        {
            "window_axes": [3],
            "collapsed_axes": [1],
            "indexed_axes": [1],
            "index_vector_axis": 1,
            "batch": [[0, 3], [2, 0]],
        },
        [1, 1, 1, 5],
        (2, 6, 3, 5),
    ),
    # A window takes the last axis whole, though it has an index too.
    "whole": (
        (4, 3),
        written("i32", [[2, 0], [0, 0], [1, 0]]),
        {"window_axes": [1, 2], "indexed_axes": [0, 1]},
        [2, 3],
        (3, 2, 3),
    ),
}
STARTS = {"inside": [1, 2, 0], "outside": [-1, 9, 1], "far": [MOST, LEAST, 0]}

CASES = [
    *(
        case(
            f"gather/{label}_{kind}",
            EXACT,
            operand=drawn(kind, *shape),
            indices=indices,
            slice_sizes=sizes,
            **numbers,
        )
        for (label, (shape, indices, numbers, sizes, _)), other in zip(
            LAYOUTS.items(), ("f16", "i32", "u8", "bool", "bf16"), strict=True
        )
        for kind in ("f32", other)
    ),
    *(
        case(
            f"scatter/{label}_{mode}_{kind}",
            SUMMED if kind == "f32" and mode in ("add", "multiply") else EXACT,
            operand=signed(kind, *shape),
            indices=indices,
            updates=signed(kind, *updates),
            mode=mode,
            **numbers,
        )
        for label, (shape, indices, numbers, _, updates) in LAYOUTS.items()
        for mode in (UPDATES if label == "rows" else ("replace", "add"))
        for kind in (("f32", "i32") if label == "rows" else ("f32",))
    ),
    *(
        case(
            f"scatter/special_{mode}",
            EXACT,
            operand=literal([nan, 1, inf, -0.0, -0.0, 2]),
            indices=written("i32", [[0], [1], [1], [2], [3], [5]]),
            updates=literal([1, nan, 3, -inf, -0.0, -0.0]),
            mode=mode,
            collapsed_axes=[0],
            indexed_axes=[0],
        )
        for mode in UPDATES
    ),
    *(
        one
        for (label, starts), other in zip(STARTS.items(), ("i32", "f16", "bool"), strict=True)
        for kind in ("f32", other)
        for arguments in [{"operand": drawn(kind, 4, 6, 3), "starts": written("i32", starts)}]
        for one in (
            case(f"dynamic_slice/{label}_{kind}", EXACT, **arguments, sizes=[2, 3, 3]),
            case(
                f"dynamic_update_slice/{label}_{kind}",
                EXACT,
                **arguments,
                update=drawn(kind, 2, 3, 2),
            ),
        )
    ),
    *(
        case(
            f"index_select/{kind}",
            EXACT,
            input=drawn(kind, 3, 4, 5),
            axis=axis,
            indices=integers(*shape, below=3 + axis),
        )
        for kind, axis, shape in (
            ("f32", 1, (2, 6)),
            ("i32", 0, ()),
            ("bf16", 2, (7,)),
            ("u8", 1, (2,)),
        )
    ),
]
