"""Moves between axis orders, and between pixels and channels."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from cases import EXACT, case, uniform
from gradients import define_gradient, gradient_case
from registry import Call, backward, channels_first, channels_last, define, gradient, operation
from sampling import PLANES
from windows import Padding, PerAxis, Window, pad

define("transpose_2d", lambda input: input.T.contiguous())
define("nchw_to_nhwc", lambda input: channels_last(input).contiguous())
define("nhwc_to_nchw", lambda input: channels_first(input).contiguous())
define("kernel_from_pytorch", lambda weight: weight.movedim((0, 1), (-1, -2)).contiguous())


@operation()
def unfold(
    input: Tensor,
    kernel: list[int],
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: Padding = 0,
) -> Tensor:
    """`F.unfold` has two axes only, and puts the channel first in a column's number."""
    window = Window.over(input, kernel, stride, dilation, padding)
    patches = input
    if any(map(any, window.sides)):
        patches = channels_last(pad(channels_first(input), window.sides))
    for axis, span in enumerate(window.spans):
        patches = patches.unfold(1 + axis, span, window.stride[axis])[..., :: window.dilation[axis]]
    return patches.movedim(1 + window.axes, -1).flatten(1 + window.axes).contiguous()


def fold(upstream: Tensor, input_shape: list[int], kernel: list[int], **options: Any) -> Tensor:
    """The work of `unfold_backward` in PyTorch's order of columns, and faster than autograd."""
    columns = channels_first(upstream).flatten(2)
    return F.fold(columns, tuple(input_shape[1:-1]), tuple(kernel), **options)


define_gradient("unfold_backward", unfold, outermost={"upstream": PLANES}, timed_instead=fold)


@operation()
def pixel_shuffle(input: Tensor, factor: int) -> Tensor:
    return channels_last(F.pixel_shuffle(channels_first(input), factor))


@operation()
def pixel_unshuffle(input: Tensor, factor: int) -> Tensor:
    return channels_last(F.pixel_unshuffle(channels_first(input), factor))


@gradient()
def pixel_shuffle_backward(upstream: Tensor, factor: int) -> Call:
    input = upstream.new_zeros(pixel_unshuffle(upstream, factor).shape)
    return backward(lambda input: pixel_shuffle(input, factor), upstream, input)


@gradient()
def pixel_unshuffle_backward(upstream: Tensor, factor: int) -> Call:
    input = upstream.new_zeros(pixel_shuffle(upstream, factor).shape)
    return backward(lambda input: pixel_unshuffle(input, factor), upstream, input)


SHAPES = ((9, 17), (2, 3, 5), (2, 3, 4, 5), (2, 4, 3, 2, 5))
PATCHES: dict[str, dict[str, Any]] = {
    "defaults": dict(input=uniform(2, 3, 5, 2), kernel=[2, 3]),
    "dilated": dict(
        input=uniform(1, 5, 6, 3), kernel=[3, 2], stride=[1, 3], dilation=[2, 3], padding=[1, 2]
    ),
    "1d": dict(input=uniform(2, 8, 3), kernel=[3], stride=2, padding="same_lower"),
    "3d": dict(
        input=uniform(1, 2, 4, 3, 2),
        kernel=[2, 1, 3],
        stride=[1, 3, 2],
        padding=[[1, 0], [0, 0], [0, 2]],
    ),
}
COARSE, FINE = uniform(2, 2, 3, 18), uniform(2, 6, 9, 2)

CASES = [
    case("transpose_2d", EXACT, input=uniform(*SHAPES[0])),
    *(
        case(f"{op}/rank_{len(shape)}", EXACT, input=uniform(*shape))
        for op in ("nchw_to_nhwc", "nhwc_to_nchw")
        for shape in SHAPES[1:]
    ),
    *(
        case(f"kernel_from_pytorch/rank_{len(shape)}", EXACT, weight=uniform(*shape))
        for shape in SHAPES
    ),
    *(case(f"unfold/{label}", EXACT, **arguments) for label, arguments in PATCHES.items()),
    *(
        gradient_case(f"unfold_backward/{label}", unfold, shape_only="input", **arguments)
        for label, arguments in PATCHES.items()
    ),
    case("pixel_shuffle", EXACT, input=COARSE, factor=3),
    case("pixel_unshuffle", EXACT, input=FINE, factor=3),
    case("pixel_shuffle_backward", EXACT, upstream=FINE, factor=3),
    case("pixel_unshuffle_backward", EXACT, upstream=COARSE, factor=3),
]
