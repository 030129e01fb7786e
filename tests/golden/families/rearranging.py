"""Broadcasting, reversing, diagonals, triangles and padding, for every element type."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from cases import EXACT, case, literal
from elements import SPECIAL, TYPES, drawn
from registry import define, operation

define("reverse", lambda input, axes: input.flip(axes))
define("extract_diagonal", lambda input, axes, offset: input.diagonal(offset, *axes).contiguous())
define("embed_diagonal", lambda input, axes, offset: input.diag_embed(offset, *axes))
define("tril", lambda input, offset: input.tril(offset))
define("triu", lambda input, offset: input.triu(offset))


@operation()
def broadcast_in_dim(input: Tensor, shape: list[int], axes: list[int]) -> Tensor:
    """As StableHLO's specification has it."""
    result = input.new_empty(shape)
    for index in np.ndindex(*shape):
        own = (
            0 if size == 1 else index[axis] for size, axis in zip(input.shape, axes, strict=True)
        )
        result[index] = input[tuple(own)]
    return result


def with_constant(input: Tensor, padding: list[list[int]], value: float) -> Tensor:
    """As StableHLO's specification has it."""
    low, high, interior = np.array(padding, int).reshape(-1, 3).T
    sizes = np.array(input.shape, int)
    shape = sizes + low + np.maximum(sizes - 1, 0) * interior + high
    result = input.new_full(shape.tolist(), value)
    for index in np.ndindex(*input.shape):
        place = low + np.array(index, int) * (interior + 1)
        if np.all((place >= 0) & (place < shape)):
            result[tuple(place)] = input[index]
    return result


@operation()
def pad(input: Tensor, padding: list[list[int]], mode: str, value: float = 0) -> Tensor:
    """`padding` has `[low, high, interior]` for each axis."""
    if mode == "constant":
        return with_constant(input, padding, value)
    for axis, (low, high, _) in enumerate(padding):
        kept = np.arange(max(-low, 0), input.shape[axis] - max(-high, 0))
        places = np.pad(kept, (max(low, 0), max(high, 0)), mode)  # type: ignore[call-overload]
        input = input.index_select(axis, torch.from_numpy(places))
    return input


# Each has its operation and label, the input's shape, and its options.
SETTINGS: list[tuple[str, tuple[int, ...], Mapping[str, object]]] = [
    ("broadcast_in_dim/reordered", (3, 1, 2), {"shape": [2, 4, 3, 5], "axes": [2, 3, 0]}),
    ("broadcast_in_dim/scalar", (), {"shape": [2, 3], "axes": []}),
    ("reverse/two", (2, 3, 5), {"axes": [2, 0]}),
    ("reverse/all", (3, 5), {"axes": [0, 1]}),
    ("reverse/none", (3, 5), {"axes": []}),
    ("extract_diagonal/above", (4, 2, 5), {"axes": [0, 2], "offset": 2}),
    ("extract_diagonal/below", (2, 3, 5), {"axes": [2, 1], "offset": -1}),
    ("extract_diagonal/outside", (3, 5), {"axes": [0, 1], "offset": -4}),
    ("embed_diagonal/above", (2, 3), {"axes": [0, 2], "offset": 2}),
    ("embed_diagonal/below", (2, 3), {"axes": [1, 0], "offset": -1}),
    ("tril/above", (2, 3, 5), {"offset": 1}),
    ("tril/below", (5, 3), {"offset": -2}),
    ("tril/outside", (3, 5), {"offset": -9}),
    ("triu/above", (2, 3, 5), {"offset": 2}),
    ("triu/below", (5, 3), {"offset": -1}),
    ("triu/outside", (3, 5), {"offset": -9}),
    *(
        (f"pad/{label}", shape, {"padding": padding, "mode": "constant", "value": 7.0})
        for label, shape, padding in (
            ("constant", (2, 3, 4), [[1, 0, 0], [0, 0, 0], [2, 3, 0]]),
            ("interior", (3, 4), [[1, 2, 1], [0, 1, 2]]),
            ("cropped_interior", (4, 5), [[-1, 2, 2], [1, -4, 1]]),
            ("all_cropped", (2, 3), [[-3, 4, 0], [4, -5, 0]]),
            ("of_nothing", (0, 2), [[1, 2, 3], [0, 0, 0]]),
        )
    ),
    *(
        (f"pad/{mode}_{label}", shape, {"padding": padding, "mode": mode})
        for mode in ("reflect", "edge", "wrap")
        for label, shape, padding in (
            ("short", (3, 2, 5), [[1, 2, 0], [0, 0, 0], [3, 0, 0]]),
            ("long_and_cropped", (1, 3, 5), [[2, 0, 0], [7, 5, 0], [-2, 4, 0]]),
        )
    ),
]
OTHER_TYPES = [kind for kind in TYPES if kind != "f32"]

CASES = [
    *(
        case(f"{name}_{kind}", EXACT, input=drawn(kind, *shape), **options)
        for (name, shape, options), other in zip(SETTINGS, cycle(OTHER_TYPES))
        for kind in ("f32", other)
    ),
    # What is left out becomes +0, whatever it was.
    *(
        case(f"{op}/special", EXACT, input=literal([SPECIAL["f32"][:5]] * 5), offset=0)
        for op in ("tril", "triu")
    ),
    case("permute/f16", EXACT, input=drawn("f16", 3, 5, 7), order=[2, 0, 1]),
    case("slice/bf16", EXACT, input=drawn("bf16", 9), starts=[1], limits=[8], strides=[3]),
    case("concatenate/f16", EXACT, first=drawn("f16", 3, 1), second=drawn("f16", 3, 4), axis=1),
]
