"""From frames to inputs, for which OpenCV is the oracle, and from outputs to boxes."""

from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torchvision import ops

from cases import EXACT, Recipe, Tolerance, case, integers, literal, ulps, uniform
from registry import operation

from .detection import boxes

cv2.setNumThreads(1)

INTERPOLATIONS = {
    "nearest": cv2.INTER_NEAREST,
    "linear": cv2.INTER_LINEAR,
    "linear_exact": cv2.INTER_LINEAR_EXACT,
    "area": cv2.INTER_AREA,
}
CHANNELS = {"gray": 1, "rgb24": 3, "bgr24": 3, "rgba": 4, "bgra": 4, "yuyv422": 2}
PLANAR = {"nv12": "NV12", "yuv420p": "I420"}
# The weights of red and of blue in luma, and whether the range is limited.
SPACES = {
    "bt601-full": (0.299, 0.114, False),
    "bt709": (0.2126, 0.0722, True),
    "bt709-full": (0.2126, 0.0722, False),
}
# With the brightest level at 128 or more, this allows one level and not two.
ONE_LEVEL = Tolerance(of_largest=1 / 127.6)


def by_the_standard(pixels: np.ndarray, color_space: str) -> np.ndarray:
    """NV12 to RGB, by the equations of BT.601 and BT.709."""
    red, blue, is_limited = SPACES[color_space]
    height = len(pixels) * 2 // 3
    chroma = pixels[height:].reshape(height // 2, -1, 2).repeat(2, 0).repeat(2, 1) - 128.0
    luma = (pixels[:height] - 16.0) / 219 if is_limited else pixels[:height] / 255
    u, v = np.moveaxis(chroma / (224 if is_limited else 255), 2, 0)
    r, b = luma + 2 * (1 - red) * v, luma + 2 * (1 - blue) * u
    g = (luma - red * r - blue * b) / (1 - red - blue)
    return np.rint(255 * np.dstack([r, g, b]).clip(0, 1)).astype(np.uint8)


def converted(
    bytes: Tensor, source: str, frame_size: list[int], format: str, color_space: str | None = None
) -> np.ndarray:
    height, width = frame_size
    shape = (height * 3 // 2, width) if source in PLANAR else (height, width, CHANNELS[source])
    pixels = bytes.numpy().reshape(shape)
    if color_space:
        return by_the_standard(pixels, color_space)
    if source == format:
        return pixels
    old, new = (name.removesuffix("24").upper() for name in (source, format))
    yuv = (PLANAR | {"yuyv422": "YUY2"}).get(source)
    return cv2.cvtColor(
        pixels, getattr(cv2, f"COLOR_YUV2{new}_{yuv}" if yuv else f"COLOR_{old}2{new}")
    )


@operation(library="OpenCV")
def convert_frame(format: str = "rgb24", **frame: Any) -> Tensor:
    return torch.from_numpy(np.atleast_3d(converted(format=format, **frame)).copy())


def fitted(sides: list[int], size: list[int], letterbox: bool) -> tuple[list[int], list[int]]:
    """A region's size in the result, and the margins before it, as Ultralytics has them."""
    ratio = min(size[0] / sides[0], size[1] / sides[1])
    content = [max(round(side * ratio), 1) for side in sides] if letterbox else size
    return content, [round((a - b) / 2 - 0.1) for a, b in zip(size, content, strict=True)]


def resampled(
    pixels: np.ndarray,
    size: list[int],
    interpolation: str = "linear",
    letterbox: bool = False,
    fill: tuple[int, ...] = (0, 0, 0, 0),
    regions: Tensor | None = None,
    matrices: Tensor | None = None,
    inverse: bool = False,
    replicate_border: bool = False,
) -> list[np.ndarray]:
    flags = INTERPOLATIONS[interpolation]
    if matrices is not None:
        warp = cv2.warpAffine if matrices.shape[-2] == 2 else cv2.warpPerspective
        flags |= cv2.WARP_INVERSE_MAP * inverse
        border = cv2.BORDER_REPLICATE if replicate_border else cv2.BORDER_CONSTANT
        each = matrices.reshape(-1, *matrices.shape[-2:]).numpy()
        # OpenCV rounds a point otherwise after a line's last whole vector, so its line is longer.
        longer = (size[1] + 64, size[0])
        return [warp(pixels, own, longer, None, flags, border, fill)[:, : size[1]] for own in each]
    images = []
    places = [[0, 0, *pixels.shape[:2]]] if regions is None else regions.reshape(-1, 4).tolist()
    for top, left, height, width in places:
        content, margins = fitted([height, width], size, letterbox)
        region = pixels[top : top + height, left : left + width]
        image = cv2.resize(region, content[::-1], interpolation=flags)
        if content != size:
            below, right = (size[axis] - content[axis] - margins[axis] for axis in (0, 1))
            sides = (margins[0], below, margins[1], right)
            image = cv2.copyMakeBorder(image, *sides, cv2.BORDER_CONSTANT, value=fill)
        images.append(image)
    return images


@operation(library="OpenCV")
def resample_frame(
    bytes: Tensor, source: str, frame_size: list[int], format: str = "rgb24", **options: Any
) -> Tensor:
    images = resampled(converted(bytes, source, frame_size, format), **options)
    return torch.from_numpy(np.stack([np.atleast_3d(image) for image in images]))


def in_opencv(
    bytes: Tensor,
    source: str,
    frame_size: list[int],
    mean: list[float],
    std: list[float],
    **options: Any,
) -> Tensor:
    """OpenCV's quickest way: it swaps red and blue last, and normalises through a table."""
    if source == "bgr24":
        [image] = resampled(converted(bytes, source, frame_size, source), **options)
        image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    else:
        [image] = resampled(converted(bytes, source, frame_size, "rgb24"), **options)
    table = (np.arange(256)[None, :, None] / 255 - mean) / std
    return torch.from_numpy(cv2.LUT(image, table.astype(np.float32)))


@operation(library="OpenCV", timed_instead=in_opencv)
def preprocess_frame(mean: list[float], std: list[float], **arguments: Any) -> Tensor:
    shift, scale = (torch.tensor(values, dtype=torch.float32).double() for values in (mean, std))
    return (resample_frame(**arguments).double() / 255 - shift) / scale


@operation()
def boxes_in_frame(
    boxes: Tensor,
    frame_size: list[int],
    size: list[int],
    letterbox: bool = False,
    regions: Tensor | None = None,
) -> Tensor:
    places = [[0, 0, *frame_size]] if regions is None else regions.tolist()
    moved = []
    for own, place in zip(boxes, places, strict=True):
        pairs = (place[:2], place[2:], *fitted(place[2:], size, letterbox))
        start, sides, content, margins = (torch.tensor(pair[::-1] * 2).to(own) for pair in pairs)
        moved.append(((own - margins) * sides / content + start).clamp(start, start + sides))
    return torch.stack(moved)


@operation()
def batched_nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    classes: Tensor | None = None,
    score_threshold: float = -np.inf,
    max_boxes: int | None = None,
) -> tuple[Tensor, Tensor]:
    count = boxes.shape[1]
    indices = torch.full((*scores.shape[:-1], min(max_boxes or count, count)), -1)
    for place in np.ndindex(scores.shape[:-1]):
        groups = torch.zeros(count) if classes is None else classes[place[0]]
        kept = ops.batched_nms(boxes[place[0]], scores[place], groups, iou_threshold)
        kept = kept[scores[place][kept] > score_threshold][:max_boxes]
        indices[place][: len(kept)] = kept
    return indices, (indices >= 0).sum(-1)


@operation()
def take_kept(values: Tensor, indices: Tensor) -> Tensor:
    padded = torch.cat([values, torch.zeros_like(values[:, :1])], 1)
    return torch.stack([own[places.long()] for own, places in zip(padded, indices, strict=True)])


def frame(source: str, height: int, width: int, *, is_drawing: bool = False) -> dict[str, Any]:
    """Noise, or black and white alone, where a misplaced tap shows most."""
    count = height * width * 3 // 2 if source in PLANAR else height * width * CHANNELS[source]
    drawing = Recipe(lambda random: (255 * random.randint(2, size=count)).astype(np.uint8))
    bytes = drawing if is_drawing else integers(count, below=256, dtype=np.uint8)
    return dict(bytes=bytes, source=source, frame_size=[height, width])


def batch_of(images: int, each: Recipe) -> Recipe:
    return Recipe(lambda random: np.stack([each.draw(random) for _ in range(images)]))


SOURCES = [*CHANNELS, *PLANAR]
RESIZES = {
    "down": (frame("bgr24", 19, 23), [7, 10]),
    "up": (frame("rgb24", 5, 6, is_drawing=True), [13, 11]),
    "mixed": (frame("nv12", 14, 6), [5, 13]),
    "halved": (frame("yuyv422", 8, 12), [4, 6]),
    # In f64, 49 times its reciprocal is under 1, and OpenCV takes the pixel before.
    "rounded_scale": (frame("gray", 2, 3, is_drawing=True), [3, 147]),
}
REGIONS = literal([[0, 0, 20, 26], [3, 5, 17, 4], [19, 1, 1, 25]], np.int32)
TURNS = literal([[[0.9, 0.5, -2.3], [-0.4, 1.1, 3.2]], [[2, 0, 1], [0, 2, -1]]], np.float64)
SLANT = literal([[1.2, 0.1, -1.4], [0.2, 0.9, 0.7], [0.02, -0.01, 1.1]], np.float64)
WARPS = {
    "affine": dict(frame("bgr24", 11, 13), matrices=TURNS, fill=[9, 99, 199, 0]),
    "perspective": dict(frame("rgb24", 11, 13, is_drawing=True), matrices=SLANT),
    "inverse": dict(frame("nv12", 10, 12), matrices=SLANT, inverse=True, replicate_border=True),
}
LETTERBOX = dict(size=[9, 12], letterbox=True, regions=REGIONS)
IMAGENET = dict(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225])
CROWD = batch_of(2, boxes(30, 20))

CASES = [
    *(
        case(f"convert_frame/{source}_to_{format}", EXACT, **frame(source, 4, 6), format=format)
        for source in SOURCES
        for format in ("rgb24", "bgra", "gray")
    ),
    *(
        case(f"convert_frame/{space}", EXACT, **frame("nv12", 8, 10), color_space=space)
        for space in SPACES
    ),
    *(
        case(
            f"resample_frame/{name}_{label}",
            ONE_LEVEL if name == "area" else EXACT,
            **source,
            size=size,
            interpolation=name,
        )
        for name in INTERPOLATIONS
        for label, (source, size) in RESIZES.items()
    ),
    *(
        case(f"resample_frame/{name}_{label}", tolerance, **warp, size=[12, 15], interpolation=name)
        for name, tolerance in (("nearest", EXACT), ("linear", ONE_LEVEL))
        for label, warp in WARPS.items()
    ),
    case(
        "resample_frame/letterbox",
        EXACT,
        **frame("yuv420p", 20, 26),
        **LETTERBOX,
        fill=[1, 2, 3, 4],
    ),
    case("preprocess_frame/letterbox", **frame("nv12", 20, 26), **LETTERBOX, **IMAGENET),
    case("preprocess_frame/stretch", **frame("bgr24", 9, 7), size=[5, 8], **IMAGENET),
    case(
        "boxes_in_frame/letterbox",
        ulps(2),
        boxes=batch_of(3, boxes(5, 12)),
        frame_size=[20, 26],
        **LETTERBOX,
    ),
    case(
        "boxes_in_frame/stretch",
        ulps(2),
        boxes=batch_of(1, boxes(5, 12)),
        frame_size=[27, 50],
        size=[9, 11],
    ),
    case("batched_nms/by_image", EXACT, boxes=CROWD, scores=uniform(2, 30), iou_threshold=0.25),
    case(
        "batched_nms/by_class",
        EXACT,
        boxes=CROWD,
        scores=uniform(2, 30),
        classes=integers(2, 30, below=3),
        iou_threshold=0.25,
        score_threshold=0.25,
        max_boxes=9,
    ),
    case(
        "batched_nms/lists",
        EXACT,
        boxes=CROWD,
        scores=uniform(2, 3, 30),
        iou_threshold=0.5,
        max_boxes=4,
    ),
    case(
        "take_kept/rows",
        EXACT,
        values=uniform(2, 5, 4),
        indices=literal([[4, 0, -1], [2, 2, 1]], np.int32),
    ),
]
