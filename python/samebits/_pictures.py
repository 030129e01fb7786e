"""Decoding and resizing, to the same pixels on every machine."""

import os
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from .errors import InvalidArgument

Filter: TypeAlias = Literal[
    "nearest",
    "box",
    "bilinear",
    "bicubic",
    "lanczos",
    "opencv_nearest",
    "opencv_linear",
    "opencv_linear_exact",
    "opencv_area",
]


def decode_picture(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview,
) -> NDArray[np.uint8]:
    """A JPEG or a PNG, from its path or its bytes, as upright RGB of `[H, W, 3]`."""
    if isinstance(source, bytes | bytearray | memoryview):
        return _native.decode_picture(bytes(source))
    return _native.open_picture(source)


def resize_picture(
    picture: ArrayLike, *, height: int, width: int, filter: Filter = "bicubic"
) -> NDArray[np.uint8]:
    """Resizes bytes of `[H, W, C]` or `[H, W]`, channel by channel, as Pillow or OpenCV does."""
    pixels = np.asarray(picture)
    if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3):
        found = f"{pixels.dtype} {list(pixels.shape)}"
        raise InvalidArgument(f"a picture is uint8 [H, W, C] or [H, W], and not {found}")
    if min(height, width) < 1:
        raise InvalidArgument(
            f"the height and the width are at least 1, and not {height} and {width}"
        )
    resized = _native.resize(np.atleast_3d(pixels), height, width, filter)
    return resized if pixels.ndim == 3 else resized[:, :, 0]
