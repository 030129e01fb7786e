"""Sampling at a grid of positions, and its gradients."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cases import EXACT, Recipe, case, uniform
from gradients import define_gradient, gradient_case
from registry import channels_first, channels_last, operation
from sampling import PLANES, SAMPLED

PYTORCH_MODES = {"linear": "bilinear", "nearest": "nearest", "cubic": "bicubic"}


@operation()
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "linear",
    padding: str = "zeros",
    align_corners: bool = False,
) -> Tensor:
    def sample(input: Tensor, grid: Tensor) -> Tensor:
        return grid_sample(input, grid, mode, padding, align_corners)

    # PyTorch lacks one axis, which is a picture of one row,
    if input.ndim == 3:
        return sample(input[:, None], torch.cat([grid, torch.zeros_like(grid)], -1)[:, None])[:, 0]
    # and cubic volumes, which are a sample of each slice and then one along the depth.
    if input.ndim == 5 and mode == "cubic":
        slices = torch.stack([sample(x, grid.flatten(1, 2)[..., :2]) for x in input.unbind(1)], -2)
        samples = sample(slices.flatten(0, 2), grid[..., 2].reshape(-1, 1, 1))
        return samples.reshape(*grid.shape[:-1], -1)
    source = channels_first(input)
    return channels_last(F.grid_sample(source, grid, PYTORCH_MODES[mode], padding, align_corners))


define_gradient("grid_sample_input_backward", grid_sample, outermost={"upstream": PLANES})
define_gradient("grid_sample_grid_backward", grid_sample, "grid", outermost={"upstream": PLANES})


def scattered(input: list[int], places: list[int], reach: float, **options: Any) -> dict[str, Any]:
    """Positions up to `reach` from the centre, where the input's edges are at 1."""
    grid = uniform(input[0], *places, len(places), low=-reach, high=reach)
    return dict(input=uniform(*input), grid=grid, **options)


def on_lattice(input: list[int], **options: Any) -> dict[str, Any]:
    """Positions exactly on pixels, edges and midpoints, where there are ties and kinks."""
    steps = np.arange(-6, 7, dtype=np.float32) / 4
    grid = np.stack([steps, np.roll(steps, 4)], -1).reshape(1, 1, -1, 2)
    return dict(input=uniform(*input), grid=Recipe(lambda _: grid), **options)


PICTURE, PLACES, VOLUME = [1, 4, 5, 2], [3, 6], [1, 3, 4, 2, 2]
SAMPLES = {
    "defaults": scattered([2, 4, 5, 3], [3, 2], 1.3),
    "border": scattered(PICTURE, PLACES, 1.3, padding="border", align_corners=True),
    "reflection": scattered(PICTURE, PLACES, 3.5, padding="reflection"),
    "cubic": scattered(PICTURE, PLACES, 1.6, mode="cubic"),
    "cubic_border": scattered(PICTURE, PLACES, 1.6, mode="cubic", padding="border"),
    "cubic_reflection": scattered(
        PICTURE, PLACES, 3.5, mode="cubic", padding="reflection", align_corners=True
    ),
    "nearest": scattered(PICTURE, PLACES, 3.5, mode="nearest", padding="reflection"),
    "1d": scattered([2, 5, 3], [9], 3.5, padding="reflection", align_corners=True),
    "3d": scattered(VOLUME, [2, 3, 4], 1.3, align_corners=True),
    "3d_cubic": scattered(VOLUME, [2, 1, 3], 1.6, mode="cubic", padding="reflection"),
    "lattice": on_lattice([1, 3, 5, 2], align_corners=True),
    "lattice_border": on_lattice([1, 3, 5, 2], padding="border", align_corners=True),
}
NEAREST = {
    "nearest_ties": on_lattice([1, 2, 4, 2], mode="nearest"),
    "nearest_3d": scattered(VOLUME, [2, 3, 4], 1.3, mode="nearest", padding="border"),
}

CASES = [
    *(
        case(f"grid_sample/{label}", EXACT if "nearest" in label else SAMPLED, **arguments)
        for label, arguments in (SAMPLES | NEAREST).items()
    ),
    *(
        gradient_case(
            f"grid_sample_{of}_backward/{label}", grid_sample, SAMPLED, shape_only=key, **arguments
        )
        for of, key in (("input", "input"), ("grid", None))
        for label, arguments in SAMPLES.items()
    ),
]
