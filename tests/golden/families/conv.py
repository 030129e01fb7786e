"""Convolutions: plain, fused, depthwise, separable, transposed and deformable."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import deform_conv2d

from cases import FULL_CHAIN, Case, Tolerance, case, uniform
from families.elementwise import ACTIVATIONS
from families.matmul import epilogue
from families.norm import batch_norm_inputs
from registry import Call, backward, channels_first, channels_last, gradient, operation
from windows import Padding, PerAxis, Window, pad

OUTPUTS_FIRST = {"kernel": (-1,)}


def pytorch_kernel(kernel: Tensor) -> Tensor:
    return kernel.movedim((-1, -2), (0, 1))


@operation("conv_fused", "conv2d_nhwc", outermost=OUTPUTS_FIRST)
def conv(
    input: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    groups: int = 1,
    **fused: Any,
) -> Tensor:
    window = Window.over(input, kernel.shape[:-2], stride, dilation, padding)
    source, amounts = channels_first(input), window.before
    if not window.symmetric:
        source, amounts = pad(source, window.sides), [0] * window.axes
    convolve = getattr(F, f"conv{window.axes}d")
    output = convolve(source, pytorch_kernel(kernel), bias, stride, amounts, dilation, groups)
    return epilogue(channels_last(output), **fused)


@operation(outermost={"kernel": (-2, -1)})
def depthwise_conv2d_nhwc(
    input: Tensor, kernel: Tensor, stride: PerAxis, bias: Tensor | None = None
) -> Tensor:
    return conv(input, kernel.flatten(2).unsqueeze(2), bias, stride, groups=input.shape[-1])


@operation(outermost={"depthwise_kernel": (-2, -1), "pointwise_kernel": (-1,)})
def separable_conv2d_nhwc(
    input: Tensor,
    depthwise_kernel: Tensor,
    pointwise_kernel: Tensor,
    stride: PerAxis,
    depthwise_bias: Tensor | None = None,
    pointwise_bias: Tensor | None = None,
) -> Tensor:
    hidden = depthwise_conv2d_nhwc(input, depthwise_kernel, stride, depthwise_bias)
    return conv(hidden, pointwise_kernel, pointwise_bias)


@operation(outermost={"kernel": (-2,)})
def transpose_conv2d_nhwc(
    input: Tensor, kernel: Tensor, stride: list[int], bias: Tensor | None = None
) -> Tensor:
    weight = kernel.permute(2, 3, 0, 1)
    return channels_last(F.conv_transpose2d(channels_first(input), weight, bias, stride))


@operation(outermost={"weight": (-1, -2)})
def deformable_conv2d_nhwc(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor,
    stride: int,
    padding: int,
    bias: Tensor | None = None,
) -> Tensor:
    source, shifts = channels_first(input), channels_first(offsets)
    output = deform_conv2d(source, shifts, pytorch_kernel(weight), bias, stride, padding)
    return channels_last(output)


@gradient(outermost=OUTPUTS_FIRST)
def conv2d_input_backward(
    upstream: Tensor, kernel: Tensor, input_shape: list[int], stride: PerAxis
) -> Call:
    input = upstream.new_zeros(input_shape)
    return backward(lambda input: conv(input, kernel, stride=stride), upstream, input)


def layer(name: str, input: list[int], kernel: list[int], **arguments: Any) -> Case:
    return case(name, input=uniform(*input), kernel=uniform(*kernel), **arguments)


# A sample's position is an f32 near 8, so its fraction is known to 2^-21 only.
SAMPLED = Tolerance(of_largest=1.5e-6)

CASES = [
    layer("conv2d_nhwc", [2, 5, 6, 3], [3, 2, 3, 5], bias=uniform(5), stride=[1, 1]),
    layer("conv2d_nhwc/strided", [1, 8, 9, 2], [2, 3, 2, 17], stride=[3, 2]),
    case(
        "conv2d_nhwc/two_blocks",
        FULL_CHAIN,
        input=uniform(1, 4, 4, 30),
        kernel=uniform(3, 3, 30, 3),
        stride=[1, 1],
    ),
    layer("conv/defaults", [1, 4, 5, 3], [2, 3, 3, 4]),
    layer("conv/pointwise", [2, 3, 5, 6], [1, 1, 6, 7], bias=uniform(7)),
    layer("conv/pointwise_strided", [2, 5, 4, 6], [1, 1, 6, 7], stride=2),
    layer("conv/pointwise_padded", [1, 2, 3, 4], [1, 1, 4, 3], bias=uniform(3), padding=2),
    layer("conv/stem", [1, 10, 11, 3], [7, 7, 3, 4], stride=2, padding=3),
    layer("conv/padding_per_axis", [2, 4, 5, 2], [3, 3, 2, 3], padding=[1, 2]),
    layer("conv/padding_per_side", [1, 4, 5, 2], [3, 2, 2, 3], padding=[[0, 2], [3, 1]]),
    layer("conv/dilated", [1, 7, 9, 2], [3, 2, 2, 3], dilation=[2, 3], stride=[1, 2], padding=1),
    layer("conv/same_upper", [1, 6, 7, 2], [3, 4, 2, 3], stride=[2, 1], padding="same_upper"),
    layer("conv/same_lower", [1, 6, 7, 2], [3, 4, 2, 3], stride=[2, 1], padding="same_lower"),
    layer("conv/same_dilated", [1, 5, 6, 2], [2, 3, 2, 3], dilation=[3, 2], padding="same_upper"),
    layer("conv/same_sparse", [1, 8, 6, 2], [1, 2, 2, 3], stride=[4, 3], padding="same_lower"),
    layer("conv/grouped", [2, 4, 5, 6], [2, 3, 2, 9], bias=uniform(9), groups=3, padding=1),
    layer("conv/depthwise", [1, 5, 6, 17], [3, 3, 1, 17], groups=17, stride=2, padding=1),
    layer("conv/multiplier", [1, 6, 5, 3], [3, 2, 1, 6], groups=3, dilation=2, padding=[2, 1]),
    layer("conv/1d", [2, 11, 4], [3, 2, 6], stride=2, dilation=2, groups=2, padding=[[3, 1]]),
    layer("conv/1d_depthwise", [2, 9, 5], [4, 1, 5], groups=5, padding="same_lower"),
    layer(
        "conv/3d",
        [2, 4, 5, 6, 2],
        [2, 3, 2, 2, 3],
        bias=uniform(3),
        stride=[1, 2, 3],
        dilation=[2, 1, 3],
        padding=[[1, 0], [1, 2], [0, 2]],
    ),
    layer("conv/3d_depthwise", [1, 3, 4, 5, 3], [3, 2, 3, 1, 3], groups=3, padding=[1, 0, 1]),
    *(
        layer(f"conv_fused/{name}", [1, 3, 4, 8], [2, 2, 8, 5], activation=name)
        for name in ACTIVATIONS
    ),
    layer("conv_fused/residual", [2, 6, 3], [3, 3, 4], residual=uniform(2, 4, 4)),
    layer("conv_fused/norm", [1, 2, 3, 4, 2], [1, 2, 2, 2, 3], **batch_norm_inputs(3), epsilon=0.5),
    *(
        layer(
            f"conv_fused/everything_{groups}_groups",
            [2, 3, 4, 6],
            [3, 3, 6 // groups, 6],
            bias=uniform(6),
            padding=1,
            groups=groups,
            **batch_norm_inputs(6),
            epsilon=1e-5,
            residual=uniform(2, 3, 4, 6),
            activation="relu",
        )
        for groups in (1, 2, 6)
    ),
    layer("depthwise_conv2d_nhwc", [2, 4, 5, 9], [3, 2, 9, 1], stride=[1, 1]),
    layer("depthwise_conv2d_nhwc/wide", [1, 7, 6, 3], [2, 3, 3, 2], bias=uniform(6), stride=[2, 1]),
    case(
        "separable_conv2d_nhwc",
        input=uniform(2, 5, 7, 3),
        depthwise_kernel=uniform(3, 2, 3, 2),
        depthwise_bias=uniform(6),
        pointwise_kernel=uniform(1, 1, 6, 5),
        pointwise_bias=uniform(5),
        stride=[1, 2],
    ),
    case(
        "separable_conv2d_nhwc/no_bias",
        input=uniform(1, 5, 4, 4),
        depthwise_kernel=uniform(2, 3, 4, 1),
        pointwise_kernel=uniform(1, 1, 4, 3),
        stride=[2, 1],
    ),
    layer("transpose_conv2d_nhwc", [2, 3, 4, 3], [3, 2, 3, 4], stride=[1, 1]),
    layer("transpose_conv2d_nhwc/overlap", [1, 3, 2, 3], [3, 5, 3, 2], stride=[2, 3]),
    layer("transpose_conv2d_nhwc/gaps", [2, 2, 3, 2], [2, 1, 2, 3], bias=uniform(3), stride=[3, 2]),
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
    *(
        case(
            f"conv2d_input_backward/{label}",
            upstream=uniform(*upstream),
            kernel=uniform(*kernel),
            input_shape=input_shape,
            stride=stride,
        )
        for label, upstream, kernel, input_shape, stride in (
            ("dense", [2, 3, 5, 4], [3, 2, 3, 4], [2, 5, 6, 3], [1, 1]),
            ("unread_edge", [1, 3, 2, 3], [3, 4, 2, 3], [1, 8, 9, 2], [2, 3]),
            ("gaps", [2, 2, 3, 3], [2, 1, 2, 3], [2, 6, 5, 2], [3, 2]),
        )
    ),
]
