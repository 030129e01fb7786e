"""Max and average pooling, windowed, adaptive and global, and their gradients."""

from functools import partial
from math import inf, prod
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cases import EXACT, SUMMED, Case, Recipe, case, integers, literal, uniform
from gradients import define_gradient, gradient_case, gradient_of
from registry import Call, Operation, channels_first, channels_last, define, operation, register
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
    with_indices: bool = False,
) -> Any:
    window = Window.over(input, kernel, stride or kernel, dilation, padding)
    pool, source = getattr(F, f"max_pool{window.axes}d"), channels_first(input)
    if pytorch_can_pad(window):
        found = pool(
            source, kernel, window.stride, window.before, dilation, ceil_mode, with_indices
        )
        return list(map(channels_last, found)) if with_indices else channels_last(found)

    def padded(values: Tensor) -> Tensor:
        return pad(pad(values, window.sides, -inf), window.overhang(ceil_mode), -inf)

    output, places = pool(padded(source), kernel, window.stride, 0, dilation, return_indices=True)
    numbered = torch.arange(prod(window.sizes)).reshape(window.sizes).to(source)
    indices = padded(numbered).flatten()[places].long()
    return (
        [channels_last(output), channels_last(indices)] if with_indices else channels_last(output)
    )


define("max_pool_with_indices", partial(max_pool, with_indices=True))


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


def adaptive(kind: str, input: Tensor, size: PerAxis) -> Tensor:
    pool = getattr(F, f"adaptive_{kind}_pool{input.ndim - 2}d")
    return channels_last(pool(channels_first(input), size))


def adaptive_backward(kind: str, upstream: Tensor, **arguments: Any) -> Call:
    size = upstream.shape[1:-1]
    return gradient_of(partial(adaptive, kind, size=size), "input", (), upstream, **arguments)


define("global_avg_pool", partial(adaptive, "avg", size=1))


@operation()
def global_max_pool(input: Tensor) -> Tensor:
    return input.amax(tuple(range(1, input.ndim - 1)), keepdim=True)


WINDOWED = {"max": max_pool, "avg": avg_pool}
for kind, windowed in WINDOWED.items():
    define(f"adaptive_{kind}_pool", partial(adaptive, kind))
    define_gradient(f"{kind}_pool_backward", windowed)
    # Through the adaptive pool, because `amax` would share a gradient between ties.
    for scope in ("adaptive", "global"):
        register(f"{scope}_{kind}_pool_backward", Operation(partial(adaptive_backward, kind)))


@operation()
def max_pool_backward_from_indices(
    upstream: Tensor, indices: Tensor, input_shape: list[int], **_: Any
) -> Tensor:
    """As in PyTorch's kernel, each window's gradient is added at its index."""
    images, *sizes, channels = input_shape
    dy, places = (x.flatten(1, -2) for x in (upstream, indices))
    pixels = dy.new_zeros(images, prod(sizes), channels)
    return pixels.scatter_add(1, places.long(), dy).reshape(input_shape)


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
# Windows that overlap, that differ in size, and that outnumber the pixels.
ADAPTIVE = {
    "1d": ([2, 10, 3], [4]),
    "2d": ([2, 7, 3, 2], [3, 5]),
    "3d": ([1, 4, 5, 6, 2], [3, 1, 2]),
}


def with_ties(*shape: int) -> Recipe:
    return integers(*shape, below=4, dtype=np.float32)


def gradient_input(kind: str, shape: list[int]) -> dict[str, Any]:
    """A maximum's gradient needs the input, and an average's only its shape."""
    return dict(input=with_ties(*shape), shape_only="input" if kind == "avg" else None)


def adaptive_gradient(name: str, kind: str, shape: list[int], size: PerAxis) -> Case:
    return gradient_case(name, partial(adaptive, kind, size=size), **gradient_input(kind, shape))


def from_indices(label: str, shape: list[int], options: dict[str, Any]) -> Case:
    """A gradient's case, with the indices that PyTorch's forward pass gives on some input."""
    name = f"max_pool_backward_from_indices/{label}"
    _, indices = max_pool(
        **case(name, input=with_ties(*shape)).inputs, **options, with_indices=True
    )
    saved = literal(indices.numpy(), np.int32)
    return case(name, upstream=uniform(*indices.shape), indices=saved, input_shape=shape, **options)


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
    *(
        case(f"max_pool_with_indices/{label}", EXACT, input=with_ties(*shape), **options)
        for label, (shape, options) in WINDOWS.items()
        if label in ("defaults", "dilated", "per_side", "1d", "3d")
    ),
    *(
        gradient_case(
            f"{kind}_pool_backward/{label}", pool, **gradient_input(kind, shape), **options
        )
        for kind, pool in WINDOWED.items()
        for label, (shape, options) in WINDOWS.items()
        if label not in ("padded", "ceil_dropped", "same_lower")
    ),
    *(
        gradient_case(
            f"avg_pool_backward/{label}_inside",
            avg_pool,
            **gradient_input("avg", shape),
            **options,
            count_include_pad=False,
        )
        for label, (shape, options) in WINDOWS.items()
        if label in ("ceil", "dilated")
    ),
    *(
        case(f"adaptive_{kind}_pool/{label}", tolerance, input=uniform(*shape, high=0.1), size=size)
        for kind, tolerance in POOLS.items()
        for label, (shape, size) in ADAPTIVE.items()
    ),
    *(
        adaptive_gradient(f"{scope}_{kind}_pool_backward/{label}", kind, shape, size)
        for kind in POOLS
        for label, (shape, sizes) in ADAPTIVE.items()
        for scope, size in (("adaptive", sizes), ("global", [1] * len(sizes)))
    ),
    *(
        from_indices(label, shape, options)
        for label, (shape, options) in WINDOWS.items()
        if label in ("defaults", "ceil", "dilated", "per_side", "1d", "3d")
    ),
]
