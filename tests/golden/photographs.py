"""Writes OpenCV's results on whole photographs and line drawings: `python photographs.py FILE`.

The golden test takes that file from `SAMEBITS_MORE_CASES`. The photographs are scikit-image's.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from skimage import data

from cases import EXACT, Case, case, literal
from families.frames import INTERPOLATIONS, ONE_LEVEL
from generate import serialize


def drawing(height: int, width: int) -> np.ndarray:
    """Lines one pixel wide, on white."""
    random = np.random.RandomState(height)
    picture = np.full((height, width, 3), 255, np.uint8)
    for _ in range(60):
        ends = random.randint([width, height], size=(2, 2)).tolist()
        cv2.line(picture, *ends, (255 * random.randint(2, size=3)).tolist())
    return picture


def cases(label: str, picture: np.ndarray) -> Iterator[Case]:
    height, width, _ = picture.shape
    frame = dict(
        bytes=literal(picture.ravel(), np.uint8), source="rgb24", frame_size=[height, width]
    )
    sizes = [[97, 61], [224, 224], [height // 2, width // 2], [height + 30, 101], [641, 639]]
    for name in INTERPOLATIONS:
        tolerance = ONE_LEVEL if name == "area" else EXACT
        for size in sizes:
            named = f"resample_frame/{label}_{name}_{size[0]}x{size[1]}"
            yield case(named, tolerance, **frame, size=size, interpolation=name)
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), 17, 0.8)
    warps = {"affine": turn, "perspective": np.vstack([turn, [3e-4, -2e-4, 1.05]])}
    for kind, matrix in warps.items():
        warp = dict(frame, matrices=literal(matrix, np.float64), size=[301, 333])
        for name, tolerance in (("nearest", EXACT), ("linear", ONE_LEVEL)):
            named = f"resample_frame/{label}_{kind}_{name}"
            yield case(named, tolerance, **warp, interpolation=name)
    even = [height // 2 * 2, width // 2 * 2]
    planes = cv2.cvtColor(picture[: even[0], : even[1]], cv2.COLOR_RGB2YUV_I420).ravel()
    frame = dict(bytes=literal(planes, np.uint8), source="yuv420p", frame_size=even)
    yield case(f"convert_frame/{label}", EXACT, **frame)
    yield case(f"resample_frame/{label}_letterbox", EXACT, **frame, size=[320, 320], letterbox=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    pictures = {
        "astronaut": data.astronaut(),
        "cat": data.chelsea(),
        "rocket": data.rocket(),
        "drawing": drawing(333, 517),
        "large_drawing": drawing(1081, 1919),
    }
    everything = [each for label, picture in pictures.items() for each in cases(label, picture)]
    Path(sys.argv[1]).write_bytes(serialize(everything))
    print(f"{len(everything)} cases")
