"""How a golden case is written down: an operation, recipes for its tensors, and its options."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch


@dataclass(frozen=True)
class Tolerance:
    """An element may be off by `relative * |expected| + of_largest * max |expected|`."""

    relative: float = 0.0
    of_largest: float = 0.0


EXACT = Tolerance()
# A sum's rounding error follows the size of its terms, which may cancel in any one output.
SUMMED = Tolerance(of_largest=6e-7)
# A full chain of 256 roundings wanders by about the square root of their number.
FULL_CHAIN = Tolerance(of_largest=256**0.5 * 2.0**-24)


def ulps(count: float) -> Tolerance:
    """Half a unit more than asked for, because the stored value is itself rounded to f32."""
    return Tolerance(relative=(count + 0.5) * 2.0**-23)


def scaled_for(kind: str, tolerance: Tolerance) -> Tolerance:
    """A tolerance that is stated for f32, in as many units in the last place of `kind`."""
    scale = {"f64": 2.0**-29, "c128": 2.0**-29, "i64": 0.0, "i32": 0.0}.get(kind, 1.0)
    return Tolerance(tolerance.relative * scale, tolerance.of_largest * scale)


@dataclass(frozen=True)
class Recipe:
    # NumPy promises that `RandomState`, unlike `Generator`, keeps its stream for good.
    draw: Callable[[np.random.RandomState], np.ndarray]
    # What the values are then converted to. NumPy has no bfloat16.
    dtype: torch.dtype | None = None


def uniform(*shape: int, low: float = -1.0, high: float = 1.0) -> Recipe:
    return Recipe(lambda random: np.array(random.uniform(low, high, shape), np.float32))


def positive(*shape: int) -> Recipe:
    return uniform(*shape, low=0.25, high=2.0)


def integers(*shape: int, below: int, dtype: type = np.int32) -> Recipe:
    return Recipe(lambda random: np.array(random.randint(below, size=shape), dtype))


def literal(values: Any, dtype: type = np.float32) -> Recipe:
    return Recipe(lambda _: np.array(values, dtype))


@dataclass(frozen=True)
class Case:
    name: str
    op: str
    tolerance: Tolerance
    inputs: dict[str, torch.Tensor]
    options: dict[str, Any]


def case(name: str, tolerance: Tolerance = SUMMED, /, **arguments: Any) -> Case:
    """`name` is `operation` or `operation/label`. Recipes become inputs, the rest options.

    Each input is seeded by its own name and the case's, so no case depends on another.
    """
    inputs, options = {}, {}
    for key, argument in arguments.items():
        if isinstance(argument, Recipe):
            random = np.random.RandomState(zlib.crc32(f"{name}/{key}".encode()))
            values = torch.from_numpy(argument.draw(random))
            inputs[key] = values.to(argument.dtype or values.dtype)
        else:
            options[key] = argument
    return Case(name, name.partition("/")[0], tolerance, inputs, options)


def with_gradient(op: str, *output_shape: int) -> list[tuple[str, dict[str, Recipe]]]:
    """An operation and its gradient, each with the arguments that the other does not take."""
    return [(op, {}), (f"{op}_backward", {"upstream": uniform(*output_shape)})]
