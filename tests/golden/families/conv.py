"""Convolutions: plain, fused, depthwise and separable."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from cases import FULL_CHAIN, Case, case, uniform
from families.elementwise import ACTIVATIONS
from families.matmul import epilogue
from families.norm import batch_norm_inputs
from registry import channels_first, channels_last, operation
from windows import Padding, PerAxis, Window

OUTPUTS_FIRST = {"kernel": (-1,)}
SEPARABLE_OUTPUTS_FIRST = {"depthwise_kernel": (-2, -1), "pointwise_kernel": (-1,)}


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
    winograd: bool = False,  # It changes our rounding, and not the meaning.
    **fused: Any,
) -> Tensor:
    window = Window.over(input, kernel.shape[:-2], stride, dilation, padding)
    source, amounts = window.padded_evenly(channels_first(input))
    convolve = getattr(F, f"conv{window.axes}d")
    output = convolve(source, pytorch_kernel(kernel), bias, stride, amounts, dilation, groups)
    return epilogue(channels_last(output), **fused)


@operation("depthwise_conv2d_nhwc", outermost={"kernel": (-2, -1)})
def depthwise_conv(
    input: Tensor, kernel: Tensor, bias: Tensor | None = None, **options: Any
) -> Tensor:
    grouped: dict[str, Any] = options | {"groups": input.shape[-1]}
    return conv(input, kernel.flatten(-2).unsqueeze(-2), bias, **grouped)


@operation("separable_conv2d_nhwc", outermost=SEPARABLE_OUTPUTS_FIRST)
def separable_conv(
    input: Tensor,
    depthwise_kernel: Tensor,
    pointwise_kernel: Tensor,
    depthwise_bias: Tensor | None = None,
    pointwise_bias: Tensor | None = None,
    **options: Any,
) -> Tensor:
    hidden = depthwise_conv(input, depthwise_kernel, depthwise_bias, **options)
    return conv(hidden, pointwise_kernel, pointwise_bias)


def operands(input: list[int], kernel: list[int], **others: Any) -> dict[str, Any]:
    return dict(input=uniform(*input), kernel=uniform(*kernel), **others)


def layer(name: str, input: list[int], kernel: list[int], **arguments: Any) -> Case:
    return case(name, **operands(input, kernel, **arguments))


# These serve the gradients too.
DEPTHWISE = {
    "1d": operands([2, 9, 3], [3, 3, 1], stride=2, padding="same_lower", groups=3),
    "2d": operands([2, 5, 6, 3], [3, 2, 3, 2], stride=[1, 2], dilation=[2, 3], padding=[2, 1]),
    "3d": operands([1, 3, 4, 5, 2], [2, 3, 2, 2, 1], padding=[[1, 0], [0, 2], [0, 0]]),
}
SEPARABLE: dict[str, dict[str, Any]] = {
    "1d": dict(
        input=uniform(2, 8, 3),
        depthwise_kernel=uniform(3, 3, 1),
        pointwise_kernel=uniform(1, 3, 4),
        padding="same_upper",
        stride=2,
    ),
    "2d": dict(
        input=uniform(2, 5, 6, 2),
        depthwise_kernel=uniform(3, 2, 2, 3),
        depthwise_bias=uniform(6),
        pointwise_kernel=uniform(1, 1, 6, 5),
        pointwise_bias=uniform(5),
        stride=[2, 1],
        dilation=[1, 3],
        padding=[1, 0],
    ),
    "3d": dict(
        input=uniform(1, 3, 4, 2, 2),
        depthwise_kernel=uniform(2, 3, 1, 2, 1),
        depthwise_bias=uniform(2),
        pointwise_kernel=uniform(1, 1, 1, 2, 3),
    ),
}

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
    *(case(f"depthwise_conv/{label}", **arguments) for label, arguments in DEPTHWISE.items()),
    layer("depthwise_conv/bias", [2, 3, 4, 2], [2, 2, 2, 9], bias=uniform(18)),
    *(case(f"separable_conv/{label}", **arguments) for label, arguments in SEPARABLE.items()),
]
