"""Folds over chosen axes, the places of extremes, and running sums."""

from collections.abc import Callable
from math import inf, nan

import numpy as np
import torch
from torch import Tensor

from cases import EXACT, SUMMED, Tolerance, case, literal, positive, ulps, uniform
from elements import LEAST, MOST, signed, tied, written
from registry import define, operation


def define_fold(
    name: str, fold: Callable[..., np.ndarray], timed: Callable[..., Tensor], *initial: float
) -> None:
    """NumPy's, which can fold no axis or an empty one. `initial` is an infinity."""

    def folded(input: Tensor, axes: list[int]) -> Tensor:
        options: dict[str, float] = {}
        if initial and input.is_floating_point():
            options["initial"] = initial[0]
        elif initial:
            limits = torch.iinfo(input.dtype)
            options["initial"] = limits.min if initial[0] < 0 else limits.max
        with np.errstate(invalid="ignore"):
            return torch.from_numpy(np.asarray(fold(input.numpy(), tuple(axes), **options)))

    define(name, folded, timed_instead=lambda input, axes: timed(input, axes))


define_fold("reduce_sum", np.sum, torch.sum)
define_fold("reduce_prod", np.prod, lambda input, axes: input.prod(*axes))
define_fold("reduce_max", np.max, torch.amax, -inf)
define_fold("reduce_min", np.min, torch.amin, inf)
for name in ("reduce_mean", "mean"):
    define(name, lambda input, axes: input.mean(axes) if axes else input)
define("argmax", lambda input, axis: input.argmax(axis).int())
define("argmin", lambda input, axis: input.argmin(axis).int())


@operation(timed_instead=lambda input, k, axis, extreme: input.topk(k, axis, extreme == "largest"))
def top_k(input: Tensor, k: int, axis: int, extreme: str) -> list[Tensor]:
    """`torch.topk` leaves the order of equal values open."""
    ordered = input.sort(dim=axis, descending=extreme == "largest", stable=True)
    return [part.narrow(axis, 0, k) for part in (ordered.values, ordered.indices.int())]


@operation(timed_instead=lambda input, axis: input.cumsum(axis))
def cumsum(input: Tensor, axis: int, exclusive: bool = False, reverse: bool = False) -> Tensor:
    with np.errstate(invalid="ignore"):
        sums = np.cumsum(np.flip(input.numpy(), axis) if reverse else input.numpy(), axis)
    if exclusive:
        sums = np.delete(np.insert(sums, 0, 0, axis), -1, axis)
    return torch.from_numpy((np.flip(sums, axis) if reverse else sums).copy())


FOLDS: list[tuple[str, str, Tolerance]] = [
    ("reduce_sum", "f32", SUMMED),
    ("reduce_mean", "f32", SUMMED),
    # Half a unit for each of at most 29 products.
    ("reduce_prod", "f32", ulps(14.5)),
    ("reduce_max", "f32", EXACT),
    ("reduce_min", "f32", EXACT),
    *((f"reduce_{name}", "i32", EXACT) for name in ("sum", "prod", "max", "min")),
]
AXES = {"first": [0], "last": [2], "all": [1, 2, 0], "none": []}
SPECIAL_ROWS = {
    "f32": [
        [1, nan, 3, nan],
        [inf, 2, -inf, inf],
        [-inf] * 4,
        [inf] * 4,
        [-0.0, 0.0, -0.0, -0.0],
        [0.0, -0.0, -2, 4],
        [-1, -0.0, 0.0, -3],
    ],
    "i32": [[LEAST] * 4, [MOST] * 4, [-1, LEAST, MOST, LEAST], [MOST, 3, 5, -7], [0, -1, 0, -1]],
}
NUMBERS = ("f32", "i32")

CASES = [
    *(
        case(f"{op}/{label}_{kind}", tolerance, input=signed(kind, 2, 3, 5), axes=axes)
        for op, kind, tolerance in FOLDS
        for label, axes in AXES.items()
    ),
    *(
        one
        for op, kind, _ in FOLDS
        for one in (
            case(f"{op}/special_{kind}", EXACT, input=written(kind, SPECIAL_ROWS[kind]), axes=[1]),
            case(f"{op}/empty_{kind}", EXACT, input=signed(kind, 2, 0), axes=[1]),
        )
    ),
    case("reduce_sum/apart", input=uniform(2, 3, 4, 5), axes=[2, 0]),
    case("reduce_max/apart", EXACT, input=signed("i32", 2, 3, 4, 5), axes=[1, 3]),
    case("reduce_mean/chunks", ulps(2), input=positive(1030, 2), axes=[0]),
    # Many even factors would leave only zeros.
    case("reduce_prod/odd", EXACT, input=written("i32", [[46341, -70001, 3, MOST]]), axes=[1]),
    *(
        one
        for op in ("argmax", "argmin")
        for kind in NUMBERS
        for one in (
            case(f"{op}/middle_{kind}", EXACT, input=tied(kind, 2, 7, 3), axis=1),
            case(f"{op}/last_{kind}", EXACT, input=signed(kind, 3, 37), axis=1),
            case(f"{op}/special_{kind}", EXACT, input=written(kind, SPECIAL_ROWS[kind]), axis=1),
        )
    ),
    *(
        case(f"top_k/{label}_{extreme}_{kind}", EXACT, input=input, k=k, axis=axis, extreme=extreme)
        for extreme in ("largest", "smallest")
        for kind in NUMBERS
        for label, input, k, axis in (
            ("first", tied(kind, 9, 2, 3), 5, 0),
            ("last", signed(kind, 2, 70), 3, 1),
            ("special", written(kind, SPECIAL_ROWS[kind]), 4, 1),
        )
    ),
    case("top_k/none", EXACT, input=uniform(2, 3), k=0, axis=1, extreme="largest"),
    *(
        case(f"cumsum/{label}_{kind}", tolerance, input=signed(kind, 2, 7, 3), axis=axis, **options)
        for kind, tolerance in (("f32", SUMMED), ("i32", EXACT))
        for label, axis, options in (
            ("middle", 1, {}),
            ("exclusive", 2, {"exclusive": True}),
            ("reverse", 0, {"reverse": True}),
            ("both", 1, {"exclusive": True, "reverse": True}),
        )
    ),
    case("cumsum/special", EXACT, input=literal(SPECIAL_ROWS["f32"]), axis=1),
    case("cumsum/one_exclusive", EXACT, input=uniform(3, 1), axis=1, exclusive=True),
    # A chain of 1,024 roundings wanders by about the square root of their number.
    case("cumsum/chunks", Tolerance(relative=32 * 2.0**-24), input=positive(2050), axis=0),
]
