"""Transposed convolutions and their gradients."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from cases import EXACT, case, uniform
from families.conv import layer, operands
from families.conv_backward import both_gradients, define_both_gradients
from families.matmul import epilogue
from families.norm import batch_norm_inputs
from registry import channels_first, channels_last, operation
from windows import Padding, PerAxis, Window, pad, per_axis


@operation()
def transposed_kernel_from_pytorch(weight: Tensor, groups: int) -> Tensor:
    by_group = weight.unflatten(0, (groups, -1))
    return by_group.movedim((1, 0, 2), (-3, -2, -1)).flatten(-2).contiguous()


def pytorch_kernel(kernel: Tensor, groups: int) -> Tensor:
    return kernel.unflatten(-1, (groups, -1)).movedim((-2, -3, -1), (0, 1, 2)).flatten(0, 1)


def same_crop(total: int, padding: str) -> tuple[int, int]:
    """ONNX ConvTranspose's split. A negative total extends the end."""
    before = max(total + (padding == "same_lower"), 0) // 2
    return before, total - before


@operation("conv_transpose_fused", "transpose_conv2d_nhwc", outermost={"kernel": (-2,)})
def conv_transpose(
    input: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    **fused: Any,
) -> Tensor:
    window = Window.over(input, kernel.shape[:-2], stride, dilation, padding)
    if isinstance(padding, str):
        axes = zip(per_axis(output_padding, window.axes), window.spans, window.stride, strict=True)
        window.sides = [same_crop(extra + span - step, padding) for extra, span, step in axes]

    def spread(bias: Tensor | None, crop: PerAxis) -> Tensor:
        convolve = getattr(F, f"conv_transpose{window.axes}d")
        source, weight = channels_first(input), pytorch_kernel(kernel, groups)
        return convolve(source, weight, bias, stride, crop, output_padding, groups, dilation)

    if window.symmetric:
        return epilogue(channels_last(spread(bias, window.before)), **fused)
    output = channels_last(pad(spread(None, 0), [(-a, -b) for a, b in window.sides]))
    return epilogue(output if bias is None else output + bias, **fused)


define_both_gradients(conv_transpose, (-2,))

LAYERS = {
    "defaults": operands([2, 3, 4, 3], [3, 2, 3, 4]),
    "output_padding": operands(
        [2, 3, 2, 2], [3, 4, 2, 3], stride=[2, 3], padding=[1, 0], output_padding=[1, 2]
    ),
    # An output padding may reach the stride, if it stays under the dilation.
    "dilated": operands(
        [1, 3, 4, 2],
        [2, 3, 2, 3],
        stride=[2, 1],
        dilation=[2, 3],
        padding=[[0, 2], [3, 1]],
        output_padding=[0, 2],
    ),
    "grouped": operands([2, 2, 3, 6], [2, 3, 2, 9], stride=[1, 2], padding=[0, 1], groups=3),
    "same_upper": operands([1, 3, 2, 2], [3, 2, 2, 3], stride=[2, 4], padding="same_upper"),
    "1d": operands(
        [2, 5, 4], [3, 1, 4], stride=3, output_padding=1, groups=4, padding="same_lower"
    ),
    "3d": operands(
        [1, 2, 3, 2, 2],
        [2, 3, 2, 2, 3],
        stride=[1, 2, 3],
        dilation=[2, 1, 1],
        padding=[1, 2, 0],
        output_padding=[1, 0, 1],
    ),
}

CASES = [
    layer("transpose_conv2d_nhwc", [2, 3, 4, 3], [3, 2, 3, 4], stride=[1, 1]),
    layer("transpose_conv2d_nhwc/overlap", [1, 3, 2, 3], [3, 5, 3, 2], stride=[2, 3]),
    layer("transpose_conv2d_nhwc/gaps", [2, 2, 3, 2], [2, 1, 2, 3], bias=uniform(3), stride=[3, 2]),
    *(case(f"conv_transpose/{label}", **arguments) for label, arguments in LAYERS.items()),
    layer(
        "conv_transpose/extended",
        [1, 2, 3, 2],
        [1, 3, 2, 4],
        bias=uniform(4),
        stride=[4, 2],
        padding="same_lower",
    ),
    layer(
        "conv_transpose_fused/everything",
        [2, 2, 3, 4],
        [3, 2, 2, 6],
        bias=uniform(6),
        stride=[2, 3],
        padding=[1, 0],
        output_padding=[1, 0],
        groups=2,
        **batch_norm_inputs(6),
        epsilon=1e-5,
        residual=uniform(2, 4, 8, 6),
        activation="relu",
    ),
    *both_gradients(conv_transpose, LAYERS),
    *(
        case(
            f"transposed_kernel_from_pytorch/rank_{len(shape)}",
            EXACT,
            weight=uniform(*shape),
            groups=groups,
        )
        for shape, groups in (([4, 3, 5], 1), ([6, 4, 2, 5], 3), ([4, 3, 2, 1, 5], 2))
    ),
]
