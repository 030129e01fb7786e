"""Recipes for tensors of each element type."""

from dataclasses import replace
from math import inf, nan

import numpy as np
import torch

from cases import Recipe, integers, literal, uniform

TYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "i32": torch.int32,
    "u8": torch.uint8,
    "bool": torch.bool,
}
WIDE_TYPES = {
    "f64": torch.float64,
    "i64": torch.int64,
    "c64": torch.complex64,
    "c128": torch.complex128,
}
LEAST, MOST = -(2**31), 2**31 - 1
SPECIAL: dict[str, list[float]] = {
    "f32": [nan, inf, -inf, 0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -3.0, 2.5],
    "i32": [LEAST, LEAST + 1, MOST, 0, 1, -1, 2, -7, 46341, 2**24 + 1],
}


def drawn(kind: str, *shape: int) -> Recipe:
    if TYPES[kind].is_floating_point:
        return replace(uniform(*shape), dtype=TYPES[kind])
    below, dtype = {"i32": (2**31, np.int32), "u8": (256, np.uint8), "bool": (2, np.bool_)}[kind]
    return integers(*shape, below=below, dtype=dtype)


def written(kind: str, values: object) -> Recipe:
    return replace(literal(values, np.float64), dtype=TYPES[kind])


def signed(kind: str, *shape: int) -> Recipe:
    """Numbers of both signs. Integers span their whole range, so that sums and products wrap."""
    if kind == "f32":
        return uniform(*shape, low=-4, high=4)
    return Recipe(lambda random: np.array(random.randint(LEAST, MOST, shape), np.int32))


def tied(kind: str, *shape: int) -> Recipe:
    """Only five different values."""
    return Recipe(lambda random: np.array(random.randint(-2, 3, shape)), TYPES[kind])


def special_pairs(kind: str) -> dict[str, Recipe]:
    """Operands that broadcast to every pair of special values."""
    values = SPECIAL[kind]
    return {"lhs": written(kind, [[value] for value in values]), "rhs": written(kind, values)}


def exactly(kind: str, values: object) -> Recipe:
    """Values of any type, with no trip through f64 for an integer."""
    dtype = (TYPES | WIDE_TYPES)[kind]
    held = np.complex128 if dtype.is_complex else np.int64 if kind == "i64" else np.float64
    return replace(literal(values, held), dtype=dtype)


def full(kind: str, *shape: int, size: float = 4) -> Recipe:
    """Values of a wide type that use all of their bits. Integers span their whole range."""

    def draw(random: np.random.RandomState) -> np.ndarray:
        if kind == "i64":
            return np.array(random.randint(-(2**63), 2**63 - 1, shape, np.int64))
        real, imaginary = random.uniform(-size, size, (2, *shape))
        return np.array(real + 1j * imaginary if kind.startswith("c") else real)

    return Recipe(draw, (TYPES | WIDE_TYPES)[kind])
