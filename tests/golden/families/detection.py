"""RoI align and non-maximum suppression."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision import ops

from cases import EXACT, Recipe, case, integers, literal, uniform
from gradients import define_gradient, gradient_case
from registry import channels_first, channels_last, operation
from sampling import PLANES, SAMPLED
from windows import PerAxis


@operation(outermost={"input": PLANES})
def roi_align(
    input: Tensor, boxes: Tensor, images: Tensor, size: PerAxis, **options: Any
) -> Tensor:
    regions = torch.cat([images[:, None].to(boxes), boxes], 1)
    return channels_last(ops.roi_align(channels_first(input), regions, size, **options))


define_gradient("roi_align_backward", roi_align, "input", PLANES, outermost={"upstream": PLANES})


@operation()
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    score_threshold: float | None = None,
    max_boxes: int | None = None,
) -> Tensor:
    kept = ops.nms(boxes, scores, iou_threshold)
    if score_threshold is not None:
        kept = kept[scores[kept] > score_threshold]
    return kept[:max_boxes]


def boxes(count: int, side: float) -> Recipe:
    """Each is a quarter to half of `side` across, and starts in the first half."""

    def draw(random: np.random.RandomState) -> np.ndarray:
        starts, lengths = (random.uniform(low, side / 2, (count, 2)) for low in (0, side / 4))
        return np.hstack([starts, starts + lengths]).astype(np.float32)

    return Recipe(draw)


# Larger than the picture, under a pixel, a point, over two edges, outside, and long and thin.
ODD_BOXES = literal(
    [
        [-2.2, -1.7, 8.9, 7.6],
        [2.3, 1.4, 2.6, 1.5],
        [3.0, 2.0, 3.0, 2.0],
        [4.1, -1.9, 7.7, 1.2],
        [9.0, 8.0, 11.0, 12.0],
        [0.2, 3.1, 5.7, 3.9],
    ]
)
ODD = dict(input=uniform(2, 5, 6, 2), boxes=ODD_BOXES, images=literal([1, 0, 1, 1, 0, 1], np.int32))
REGIONS = {
    "defaults": dict(
        input=uniform(2, 6, 7, 3), boxes=boxes(4, 7), images=integers(4, below=2), size=2
    ),
    "scaled": dict(
        input=uniform(3, 5, 6, 2),
        boxes=boxes(5, 24),
        images=integers(5, below=3),
        size=[2, 3],
        spatial_scale=0.25,
        sampling_ratio=2,
        aligned=True,
    ),
    "odd_boxes": dict(ODD, size=[3, 2]),
    "odd_boxes_aligned": dict(ODD, size=[2, 3], aligned=True),
}

CASES = [
    *(case(f"roi_align/{label}", SAMPLED, **arguments) for label, arguments in REGIONS.items()),
    *(
        gradient_case(
            f"roi_align_backward/{label}", roi_align, SAMPLED, shape_only="input", **arguments
        )
        for label, arguments in REGIONS.items()
    ),
    *(
        case(f"non_max_suppression/{label}", EXACT, boxes=boxes(40, 20), scores=scores, **options)
        for label, (scores, options) in {
            "defaults": (uniform(40), dict(iou_threshold=0.5)),
            "max_boxes": (uniform(40), dict(iou_threshold=0.25, max_boxes=4)),
            "tied_scores": (
                integers(40, below=4, dtype=np.float32),
                dict(iou_threshold=0.375, score_threshold=1.0),
            ),
        }.items()
    ),
]
