"""Resizing. PyTorch is the oracle for what it has, and ONNX's reference Resize for the rest."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cases import EXACT, SUMMED, case, uniform
from gradients import define_gradient, gradient_case
from registry import channels_first, channels_last, operation
from windows import PerAxis, per_axis

PYTORCH_OPTIONS = {"size", "scale", "mode", "align_corners", "antialias"}
# By the number of spatial axes.
PYTORCH_MODES = {
    "nearest": dict.fromkeys((1, 2, 3), "nearest"),
    "nearest_exact": dict.fromkeys((1, 2, 3), "nearest-exact"),
    "linear": {1: "linear", 2: "bilinear", 3: "trilinear"},
    "cubic": {2: "bicubic"},
    "lanczos3": {2: "lanczos"},
}


def by_pytorch(
    input: Tensor,
    mode: str,
    size: PerAxis | None = None,
    scale: Sequence[float] | None = None,
    **flags: bool,
) -> Tensor:
    factors = scale[0] if scale and len(scale) == 1 else scale
    name = PYTORCH_MODES[mode][input.ndim - 2]
    return channels_last(F.interpolate(channels_first(input), size, factors, name, **flags))


def by_onnx(
    input: Tensor,
    mode: str,
    size: PerAxis | None = None,
    scale: Sequence[float] | None = None,
    align_corners: bool = False,
    coordinates: str = "half_pixel",
    rounding: str | None = None,
    antialias: bool = False,
    cubic_coefficient: float | None = None,
    exclude_outside: bool | None = None,
) -> Tensor:
    """Resizes an impulse at each pixel, which gives a matrix that autograd can go through."""
    from onnx.reference.ops.op_resize import Resize  # The benchmark's layers do without it.

    spatial = input.shape[1:-1]
    impulses = np.eye(prod(spatial)).reshape(-1, *spatial)
    # The operator's own method, because a graph would round the coefficient and scales to f32.
    run: Any = Resize._run
    (responses,) = run(
        None,
        impulses,
        None,
        scales=scale and np.array([1.0, *np.broadcast_to(scale, len(spatial))]),
        sizes=size and [len(impulses), *per_axis(size, len(spatial))],
        mode=mode,
        coordinate_transformation_mode="align_corners" if align_corners else coordinates,
        nearest_mode=rounding,
        antialias=antialias,
        cubic_coeff_a=cubic_coefficient or (-0.5 if antialias else -0.75),
        exclude_outside=antialias if exclude_outside is None else exclude_outside,
        keep_aspect_ratio_policy="stretch",
    )
    return torch.einsum("npc,p...->n...c", input.flatten(1, -2), input.new_tensor(responses))


def plain_lanczos(input: Tensor, size: Sequence[int]) -> Tensor:
    """PyTorch's Lanczos always antialiases, but that changes nothing when it enlarges.

    So take an odd multiple of the size that is an enlargement, and the middle of each cell.
    """
    factor = max(input.shape[1:-1]) | 1
    fine = by_pytorch(input, "lanczos3", [factor * length for length in size], antialias=True)
    return fine[:, factor // 2 :: factor, factor // 2 :: factor]


@operation()
def interpolate(input: Tensor, mode: str = "nearest", **options: Any) -> Tensor:
    axes, antialias = input.ndim - 2, options.get("antialias")
    if mode == "lanczos3" and not antialias:
        return plain_lanczos(input, **options)
    in_pytorch = options.keys() <= PYTORCH_OPTIONS and axes in PYTORCH_MODES[mode]
    if in_pytorch and not (antialias and (axes != 2 or options.get("align_corners"))):
        return by_pytorch(input, mode, **options)
    return by_onnx(input, mode, **options)


define_gradient("interpolate_backward", interpolate)


def resize(shape: list[int], mode: str | None = None, **options: Any) -> dict[str, Any]:
    return dict(input=uniform(*shape), **({"mode": mode} if mode else {}), **options)


# Most grow along one axis and shrink along another.
WITH_GRADIENTS = {
    "defaults": resize([2, 3, 7, 2], size=[7, 4]),
    "nearest_exact": resize([1, 3, 7, 2], "nearest_exact", scale=[2.5, 0.625]),
    "nearest_3d": resize([1, 2, 3, 4, 2], scale=[1.5]),
    "linear": resize([2, 3, 7, 3], "linear", size=[5, 4]),
    "linear_corners": resize([1, 3, 7, 2], "linear", scale=[1.75, 0.625], align_corners=True),
    "linear_antialias": resize([1, 3, 11, 2], "linear", size=[5, 3], antialias=True),
    "linear_1d": resize([2, 5, 3], "linear", scale=[1.75]),
    "linear_3d": resize([1, 2, 5, 3, 2], "linear", size=[3, 2, 4]),
    "cubic": resize([1, 4, 7, 2], "cubic", size=[7, 5]),
    "cubic_antialias": resize([1, 4, 11, 2], "cubic", size=[7, 4], antialias=True),
    "lanczos": resize([1, 5, 13, 2], "lanczos3", size=[8, 5], antialias=True),
    "cubic_onnx": resize(
        [1, 4, 7, 2],
        "cubic",
        scale=[1.625, 0.75],
        coordinates="asymmetric",
        cubic_coefficient=-0.6,
        exclude_outside=True,
    ),
}
FORWARD_ONLY = {
    "linear_to_one": resize([1, 4, 5, 2], "linear", size=1, align_corners=True),
    "cubic_corners": resize([1, 4, 7, 2], "cubic", size=[6, 3], align_corners=True),
    "cubic_3d": resize([1, 3, 5, 2, 1], "cubic", size=[4, 3, 5]),
    "lanczos_plain": resize([1, 5, 11, 2], "lanczos3", size=[7, 4]),
    "antialias_corners": resize(
        [1, 9, 4, 2], "linear", size=[4, 6], antialias=True, align_corners=True
    ),
    "antialias_edges_repeat": resize(
        [2, 13, 2], "cubic", scale=[0.375], antialias=True, exclude_outside=False
    ),
    # The first axis keeps its length and still moves, and the second shrinks to one pixel.
    **{
        coordinates: resize(
            [1, 3, 5, 6, 1], "linear", scale=[1.25, 0.3, 1.4], coordinates=coordinates
        )
        for coordinates in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
    },
    # Every row falls midway between two.
    **{
        rounding: resize([1, 8, 5, 1], size=[4, 8], coordinates="half_pixel", rounding=rounding)
        for rounding in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    },
    "ceil_corners": resize([1, 3, 7, 1], size=[5, 3], coordinates="align_corners", rounding="ceil"),
}

CASES = [
    *(
        case(
            f"interpolate/{label}",
            EXACT if arguments.get("mode", "nearest").startswith("nearest") else SUMMED,
            **arguments,
        )
        for label, arguments in (WITH_GRADIENTS | FORWARD_ONLY).items()
    ),
    *(
        gradient_case(f"interpolate_backward/{label}", interpolate, shape_only="input", **arguments)
        for label, arguments in WITH_GRADIENTS.items()
    ),
]
