"""Byte pixels in: resizing, for which Pillow is the oracle, and normalising."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from cases import EXACT, Recipe, case, integers
from registry import operation

FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "box": Image.Resampling.BOX,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos3": Image.Resampling.LANCZOS,
}


def cropped(pixels: Tensor, crop: list[int] | None) -> Tensor:
    top, left, height, width = crop or (0, 0, *pixels.shape[:2])
    return pixels[top : top + height, left : left + width]


@operation(library="Pillow")
def resize_pixels(
    pixels: Tensor, size: list[int], filter: str, crop: list[int] | None = None
) -> Tensor:
    def resize(plane: np.ndarray) -> np.ndarray:
        return np.array(Image.fromarray(plane).resize((size[1], size[0]), FILTERS[filter]))

    source = cropped(pixels, crop).numpy()
    if source.shape[2] == 3:
        return torch.from_numpy(resize(source))
    # Pillow would take a second or fourth channel for alpha, and premultiply by it.
    return torch.from_numpy(np.dstack([resize(plane) for plane in np.moveaxis(source, 2, 0)]))


def normalized(
    pixels: Tensor,
    mean: list[float],
    std: list[float],
    crop: list[int] | None = None,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    shift, scale = (torch.tensor(values, dtype=torch.float32).to(dtype) for values in (mean, std))
    return ((cropped(pixels, crop).to(dtype) / 255 - shift) / scale)[None]


# Bytes do not say which float type to compute in.
@operation(timed_instead=normalized)
def normalize_pixels(
    pixels: Tensor, mean: list[float], std: list[float], crop: list[int] | None = None
) -> Tensor:
    return normalized(pixels, mean, std, crop, torch.float64)


def noise(*shape: int) -> Recipe:
    return integers(*shape, below=256, dtype=np.uint8)


# Black beside white makes the cubic and Lanczos filters overshoot, so that both passes clamp.
HARD_EDGES = Recipe(lambda random: (255 * random.randint(2, size=(7, 9, 1))).astype(np.uint8))
RESIZES = {
    "down": (noise(19, 23, 3), [7, 10]),
    "up": (noise(5, 6, 3), [13, 11]),
    "mixed": (noise(12, 5, 4), [5, 12]),
    "rows_only": (noise(11, 6, 2), [4, 6]),
    "columns_only": (noise(3, 214, 1), [3, 75]),
    "unchanged": (noise(3, 4, 3), [3, 4]),
    "one_pixel": (noise(9, 8, 3), [1, 1]),
    # Pillow swaps its two passes for a picture over 100 times as tall as it is wide.
    "tall": (noise(210, 2, 1), [9, 5]),
    "hard_edges": (HARD_EDGES, [16, 20]),
}

CASES = [
    *(
        case(f"resize_pixels/{filter}_{label}", EXACT, pixels=pixels, size=size, filter=filter)
        for filter in FILTERS
        for label, (pixels, size) in RESIZES.items()
    ),
    case(
        "resize_pixels/cropped",
        EXACT,
        pixels=noise(12, 14, 3),
        crop=[2, 3, 9, 8],
        size=[6, 11],
        filter="bicubic",
    ),
    case(
        "normalize_pixels/rgb",
        pixels=noise(5, 7, 3),
        mean=[0.485, 0.456, 0.406],
        std=[0.229, 0.224, 0.225],
    ),
    case(
        "normalize_pixels/cropped", pixels=noise(6, 9, 1), crop=[1, 2, 4, 5], mean=[0.5], std=[0.25]
    ),
]
