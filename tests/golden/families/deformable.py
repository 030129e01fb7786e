"""Deformable convolution and its gradients."""

from typing import Any

import numpy as np
from torch import Tensor
from torchvision.ops import deform_conv2d

from cases import Recipe, case, uniform
from families.conv import operands, pytorch_kernel
from gradients import gradient_case
from registry import Call, backward, channels_first, channels_last, gradient, operation
from sampling import PLANES, SAMPLED
from windows import Padding, PerAxis, Window

STORED = {"kernel": (-1, -2), "input": PLANES, "offsets": PLANES, "mask": PLANES}


@operation(outermost=STORED)
def deformable_conv(
    input: Tensor,
    kernel: Tensor,
    offsets: Tensor,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    groups: int = 1,
) -> Tensor:
    assert groups * kernel.shape[-2] == input.shape[-1], "torchvision infers the groups"
    window = Window.over(input, kernel.shape[:-2], stride, dilation, padding)
    source, amounts = window.padded_evenly(channels_first(input))
    shifts, weight = channels_first(offsets), pytorch_kernel(kernel)
    gains = None if mask is None else channels_first(mask)
    output = deform_conv2d(source, shifts, weight, bias, stride, amounts, dilation, gains)
    return channels_last(output)


@operation(outermost={"weight": (-1, -2)})
def deformable_conv2d_nhwc(weight: Tensor, **arguments: Any) -> Tensor:
    return deformable_conv(kernel=weight, **arguments)


@gradient(outermost=STORED | {"upstream": PLANES})
def deformable_conv_backward(
    upstream: Tensor,
    input: Tensor,
    kernel: Tensor,
    offsets: Tensor,
    mask: Tensor | None = None,
    **options: Any,
) -> Call:
    def forward(
        input: Tensor, kernel: Tensor, offsets: Tensor, bias: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        return deformable_conv(input, kernel, offsets, mask, bias, **options)

    leaves = [input, kernel, offsets, input.new_zeros(kernel.shape[-1])]
    return backward(forward, upstream, *leaves, *([] if mask is None else [mask]))


LAYERS = {
    "defaults": operands([2, 4, 5, 3], [3, 2, 3, 4], offsets=uniform(2, 2, 4, 12)),
    "modulated": operands(
        [1, 5, 6, 2],
        [2, 3, 2, 3],
        offsets=uniform(1, 2, 4, 12, low=-4, high=4),
        mask=uniform(1, 2, 4, 6),
        stride=[2, 1],
        dilation=[3, 2],
        padding=[[0, 2], [1, 1]],
    ),
    # Neither kind of group nests in the other.
    "grouped": operands(
        [2, 3, 4, 6],
        [1, 2, 3, 4],
        offsets=uniform(2, 3, 2, 12),
        mask=uniform(2, 3, 2, 6),
        stride=[1, 2],
        padding="same_upper",
        groups=2,
    ),
    # Training starts from zero offsets, where the gradient is the slope towards the next pixel.
    "whole_offsets": operands(
        [1, 3, 4, 2],
        [2, 2, 1, 2],
        offsets=Recipe(lambda random: random.randint(-1, 2, (1, 4, 5, 16)).astype(np.float32)),
        padding=1,
        groups=2,
    ),
}

CASES = [
    case(
        "deformable_conv2d_nhwc",
        SAMPLED,
        input=uniform(2, 5, 6, 3),
        weight=uniform(3, 2, 3, 4),
        offsets=uniform(2, 3, 5, 12),
        stride=1,
        padding=0,
    ),
    case(
        "deformable_conv2d_nhwc/outside",
        SAMPLED,
        input=uniform(1, 5, 7, 2),
        weight=uniform(2, 3, 2, 3),
        offsets=uniform(1, 3, 4, 12, low=-4, high=4),
        bias=uniform(3),
        stride=2,
        padding=1,
    ),
    *(case(f"deformable_conv/{label}", SAMPLED, **layer) for label, layer in LAYERS.items()),
    case("deformable_conv/bias", SAMPLED, **LAYERS["grouped"], bias=uniform(4)),
    *(
        gradient_case(f"deformable_conv_backward/{label}", deformable_conv, SAMPLED, **layer)
        for label, layer in LAYERS.items()
    ),
]
