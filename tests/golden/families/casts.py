"""From each element type to each."""

from math import inf, nan

import torch
from torch import Tensor

from cases import EXACT, case
from elements import SPECIAL, TYPES, WIDE_TYPES, written
from registry import operation


@operation(timed_instead=lambda input, to: input.to(TYPES[to]))
def cast(input: Tensor, to: str) -> Tensor:
    target = (TYPES | WIDE_TYPES)[to]
    if input.is_complex() and not target.is_complex and to != "bool":
        input = input.real
    # PyTorch leaves a float that does not fit an integer type to the processor.
    if input.is_floating_point() and to in ("i32", "i64", "u8"):
        limits = torch.iinfo(target)
        whole = [int(x) for x in input.double().nan_to_num(0).flatten().tolist()]
        saturated = [min(max(x, limits.min), limits.max) for x in whole]
        return torch.tensor(saturated, dtype=target).reshape(input.shape)
    # A 16-bit float is rounded from an f32.
    return input.float().to(target) if to in ("f16", "bf16") else input.to(target)


# Ties of both 16-bit floats, the ends of each type's range, and f16's subnormals.
FLOATS = [
    *(nan, inf, -inf, 0.0, -0.0, 0.9, -0.9, 2.5, -3.7, 255.9, 256, -300),
    *(1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, -1 - 3 * 2**-8, 65519, 65520),
    *(2**31 - 128, 2**31, -(2**31), -3e9, 3.4e38, 2**-25, 3 * 2**-25, -6e-5, 1e-30),
]
VALUES: dict[str, list[float]] = {
    "f32": FLOATS,
    "f16": FLOATS,
    "bf16": FLOATS,
    "i32": [*SPECIAL["i32"], 255, 256, 257, 2049, 2051, 65519, 65520, 2**24 + 2**16 + 1, 2**24 + 3],
    "u8": [0, 1, 2, 127, 128, 255, 0],
    "bool": [0, 1, 1, 0, 1],
}

CASES = [
    case(f"cast/special_{kind}_to_{to}", EXACT, input=written(kind, values), to=to)
    for kind, values in VALUES.items()
    for to in TYPES
]
