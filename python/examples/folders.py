"""A folder of pictures, read to the same numbers on every machine."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import samebits

MEAN, STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def pictures_in(folder: Path) -> list[Path]:
    """Its JPEG and PNG files at any depth, but for hidden ones, in one order on every system."""
    names = sorted(path.relative_to(folder).parts for path in folder.rglob("*") if path.is_file())
    paths = [
        folder.joinpath(*parts)
        for parts in names
        if not any(part.startswith(".") for part in parts)
    ]
    paths = [path for path in paths if path.suffix.lower() in (".jpg", ".jpeg", ".png")]
    if not paths:
        raise SystemExit(f"there is no JPEG or PNG file in {folder}")
    return paths


def pixels(picture: Path | bytes, side: int) -> NDArray[np.float32]:
    """The middle square, as `[3, side, side]` from 0 to 1."""
    whole = samebits.decode_picture(picture)
    least = min(whole.shape[:2])
    top, left = ((length - least) // 2 for length in whole.shape[:2])
    square = samebits.resize_picture(
        whole[top : top + least, left : left + least], height=side, width=side
    )
    return np.divide(np.moveaxis(square, 2, 0), 255, dtype=np.float32)


def normalized(picture: Path | bytes, side: int) -> NDArray[np.float32]:
    """As networks trained on ImageNet take it. NumPy rounds each step as IEEE 754 says."""
    return (pixels(picture, side) - MEAN[:, None, None]) / STD[:, None, None]
