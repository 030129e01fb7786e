"""The gradients of plain, depthwise and separable convolutions."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from cases import FULL_CHAIN, Case, case, uniform
from families.conv import (
    DEPTHWISE,
    OUTPUTS_FIRST,
    SEPARABLE,
    SEPARABLE_OUTPUTS_FIRST,
    conv,
    depthwise_conv,
    operands,
    separable_conv,
)
from gradients import define_gradient, gradient_case
from registry import Call, backward, define, gradient


def define_both_gradients(forward: Callable[..., Tensor], outermost: tuple[int, ...]) -> None:
    """`outermost` is for the kernel."""
    op = forward.__name__
    define_gradient(f"{op}_input_backward", forward, outermost={"kernel": outermost})
    define_gradient(f"{op}_weight_backward", forward, "kernel", outermost)


def both_gradients(forward: Callable[..., Tensor], layers: dict[str, dict[str, Any]]) -> list[Case]:
    return [
        gradient_case(f"{forward.__name__}_{of}_backward/{label}", forward, shape_only=key, **layer)
        for of, key in (("input", "input"), ("weight", "kernel"))
        for label, layer in layers.items()
    ]


define_both_gradients(conv, (-1,))
define_both_gradients(depthwise_conv, (-2, -1))
define_gradient("conv2d_input_backward", conv, outermost=OUTPUTS_FIRST)
define("bias_backward", lambda upstream: upstream.reshape(-1, upstream.shape[-1]).sum(0))


@gradient(outermost=SEPARABLE_OUTPUTS_FIRST)
def separable_conv_backward(
    upstream: Tensor,
    input: Tensor,
    depthwise_kernel: Tensor,
    pointwise_kernel: Tensor,
    depthwise_bias: Tensor | None = None,
    pointwise_bias: Tensor | None = None,
    **options: Any,
) -> Call:
    # A bias that is left out still gets its gradient.
    hidden, outputs = (input.new_zeros(channels) for channels in pointwise_kernel.shape[-2:])
    leaves = {
        "input": input,
        "depthwise_kernel": depthwise_kernel,
        "depthwise_bias": hidden if depthwise_bias is None else depthwise_bias,
        "pointwise_kernel": pointwise_kernel,
        "pointwise_bias": outputs if pointwise_bias is None else pointwise_bias,
    }

    def forward(*tensors: Tensor) -> Tensor:
        return separable_conv(**dict(zip(leaves, tensors, strict=True)), **options)

    return backward(forward, upstream, *leaves.values())


LAYERS = {
    "defaults": operands([2, 4, 5, 3], [2, 3, 3, 4]),
    "pointwise_strided": operands([2, 5, 4, 3], [1, 1, 3, 5], stride=2),
    "stem": operands([1, 8, 9, 3], [5, 5, 3, 2], stride=2, padding=2),
    # The stride and the dilation share a factor on one axis, and not on the other.
    "dilated": operands([1, 7, 9, 2], [3, 2, 2, 3], stride=[2, 2], dilation=[2, 3], padding=[1, 4]),
    "same_upper": operands([1, 6, 7, 2], [3, 4, 2, 3], stride=[2, 3], padding="same_upper"),
    "grouped": operands([2, 4, 3, 6], [2, 3, 2, 9], groups=3, padding=[[0, 2], [3, 1]]),
    "depthwise": operands([2, 5, 6, 5], [3, 3, 1, 5], groups=5, stride=2, padding=1),
    "1d": operands([2, 11, 4], [4, 2, 6], stride=3, dilation=2, groups=2, padding="same_lower"),
    "3d": operands(
        [2, 3, 4, 6, 2],
        [2, 3, 2, 2, 3],
        stride=[1, 2, 3],
        dilation=[2, 1, 3],
        padding=[[1, 0], [1, 2], [0, 2]],
    ),
}

CASES = [
    *(
        gradient_case(f"conv2d_input_backward/{label}", conv, shape_only="input", **layer)
        for label, layer in {
            "dense": operands([2, 5, 6, 3], [3, 2, 3, 4], stride=[1, 1]),
            "unread_edge": operands([1, 8, 9, 2], [3, 4, 2, 3], stride=[2, 3]),
            "gaps": operands([2, 6, 5, 2], [2, 1, 2, 3], stride=[3, 2]),
        }.items()
    ),
    *both_gradients(conv, LAYERS),
    gradient_case(
        "conv_weight_backward/two_blocks",
        conv,
        FULL_CHAIN,
        shape_only="kernel",
        **operands([2, 12, 13, 1], [2, 3, 1, 2], padding=[1, 0]),
    ),
    *both_gradients(depthwise_conv, DEPTHWISE),
    *(
        gradient_case(f"separable_conv_backward/{label}", separable_conv, **arguments)
        for label, arguments in SEPARABLE.items()
    ),
    *(
        case(f"bias_backward/rank_{len(shape)}", upstream=uniform(*shape))
        for shape in ([5], [7, 3], [2, 3, 4, 17])
    ),
]
