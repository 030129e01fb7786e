"""Permuting, joining and slicing, for every element type."""

import numpy as np
import torch
from torch import Tensor

from cases import EXACT, case
from elements import drawn
from registry import define

define("permute", lambda input, order: input.permute(order).contiguous())
# The inputs are joined in the order of their names.
define(
    "concatenate", lambda axis, **inputs: torch.cat([inputs[key] for key in sorted(inputs)], axis)
)


def sliced(input: Tensor, starts: list[int], limits: list[int], strides: list[int]) -> Tensor:
    return input[tuple(map(slice, starts, limits, strides))].contiguous()


define("slice", sliced)


CASES = [
    one
    for kind, order, axis in (
        ("f32", [2, 0, 3, 1], 1),
        ("i32", [0, 2, 1, 3], 0),
        ("u8", [3, 1, 0, 2], 2),
        ("bool", [1, 2, 3, 0], 1),
    )
    for one in (
        case(f"permute/{kind}", EXACT, input=drawn(kind, 2, 3, 4, 5), order=order),
        case(
            f"concatenate/{kind}",
            EXACT,
            **{
                name: drawn(kind, *np.insert([2, 3], axis, length))
                for name, length in (("first", 4), ("second", 0), ("third", 1))
            },
            axis=axis,
        ),
        case(
            f"slice/{kind}",
            EXACT,
            input=drawn(kind, 3, 5, 8),
            starts=[1, 0, 2],
            limits=[3, 5, 7],
            strides=[1, 2, 3],
        ),
    )
]
