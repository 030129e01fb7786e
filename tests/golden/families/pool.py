"""Max, average and global pooling."""

from math import inf
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cases import EXACT, SUMMED, case, uniform
from registry import channels_first, channels_last, operation
from windows import Padding, PerAxis, Window, pad


def pytorch_can_pad(window: Window) -> bool:
    within_half = all(2 * n <= k for n, k in zip(window.before, window.kernel, strict=True))
    return window.symmetric and within_half


@operation("max_pool2d_nhwc")
def max_pool(
    input: Tensor,
    kernel: PerAxis,
    stride: PerAxis | None = None,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    ceil_mode: bool = False,
) -> Tensor:
    window = Window.over(input, kernel, stride or kernel, dilation, padding)
    pool, source = getattr(F, f"max_pool{window.axes}d"), channels_first(input)
    if pytorch_can_pad(window):
        output = pool(source, kernel, window.stride, window.before, dilation, ceil_mode)
    else:
        padded = pad(pad(source, window.sides, -inf), window.overhang(ceil_mode), -inf)
        output = pool(padded, kernel, window.stride, 0, dilation)
    return channels_last(output)


@operation("avg_pool2d_nhwc")
def avg_pool(
    input: Tensor,
    kernel: PerAxis,
    stride: PerAxis | None = None,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    window = Window.over(input, kernel, stride or kernel, dilation, padding)
    source = channels_first(input)
    if pytorch_can_pad(window) and window.spans == window.kernel:
        pool = getattr(F, f"avg_pool{window.axes}d")
        output = pool(source, kernel, window.stride, window.before, ceil_mode, count_include_pad)
        return channels_last(output)

    # PyTorch has no dilated or unevenly padded average, so add up and count by convolution.
    def window_sums(values: Tensor, in_padding: float) -> Tensor:
        padded = pad(pad(values, window.sides, in_padding), window.overhang(ceil_mode))
        channels = values.shape[1]
        ones = values.new_ones(channels, 1, *window.kernel)
        convolve = getattr(F, f"conv{window.axes}d")
        return convolve(padded, ones, None, window.stride, 0, dilation, channels)

    counts = window_sums(torch.ones_like(source), float(count_include_pad))
    return channels_last(window_sums(source, 0.0) / counts)


@operation()
def global_avg_pool(input: Tensor) -> Tensor:
    pool = getattr(F, f"adaptive_avg_pool{input.ndim - 2}d")
    return channels_last(pool(channels_first(input), 1))


@operation()
def global_max_pool(input: Tensor) -> Tensor:
    return input.amax(tuple(range(1, input.ndim - 1)), keepdim=True)


WINDOWS: dict[str, tuple[list[int], dict[str, Any]]] = {
    "defaults": ([2, 5, 7, 3], dict(kernel=[2, 3])),
    "padded": ([1, 5, 6, 17], dict(kernel=3, stride=2, padding=1)),
    "ceil": ([1, 6, 8, 2], dict(kernel=[3, 4], stride=[2, 3], padding=[1, 0], ceil_mode=True)),
    "ceil_dropped": ([1, 5, 3, 2], dict(kernel=2, padding=1, ceil_mode=True)),
    "dilated": ([1, 7, 8, 2], dict(kernel=[3, 2], stride=[1, 2], dilation=[2, 3], padding=1)),
    "per_side": ([1, 5, 6, 2], dict(kernel=3, stride=2, padding=[[0, 1], [1, 0]], ceil_mode=True)),
    "same_upper": ([1, 6, 5, 2], dict(kernel=[3, 2], stride=[2, 1], padding="same_upper")),
    "same_lower": ([1, 6, 5, 2], dict(kernel=[3, 2], stride=[2, 1], padding="same_lower")),
    "1d": ([2, 10, 3], dict(kernel=3, stride=2, padding=1, ceil_mode=True)),
    "3d": ([1, 4, 5, 7, 2], dict(kernel=[2, 3, 4], stride=[1, 2, 3], padding=[1, 0, 2])),
}
POOLS = {"max": EXACT, "avg": SUMMED}

CASES = [
    # Mostly negative, so that padding with zeros would win a maximum.
    *(
        case(f"{kind}_pool/{label}", tolerance, input=uniform(*shape, high=0.1), **options)
        for kind, tolerance in POOLS.items()
        for label, (shape, options) in WINDOWS.items()
    ),
    *(
        case(f"avg_pool/{label}_inside", input=uniform(*shape), count_include_pad=False, **options)
        for label, (shape, options) in WINDOWS.items()
        if "padding" in options
    ),
    *(
        case(f"{kind}_pool2d_nhwc", bound, input=uniform(2, 6, 7, 5), kernel=[3, 2], stride=[1, 2])
        for kind, bound in POOLS.items()
    ),
    *(
        case(f"global_{kind}_pool/{label}", tolerance, input=uniform(*shape, high=0.1))
        for kind, tolerance in POOLS.items()
        for label, shape in {
            "1d": [2, 9, 3],
            "2d": [2, 3, 4, 17],
            "3d": [1, 2, 3, 4, 3],
            "large": [1, 33, 35, 1],
        }.items()
    ),
]
