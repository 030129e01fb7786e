"""Convolutions by Winograd's algorithm, held to PyTorch's plain ones."""

from typing import Any

from cases import Case, Tolerance, case, uniform
from families.conv import operands
from families.norm import batch_norm_inputs

# The transforms cancel terms some times as large as the result.
TRANSFORMED = Tolerance(of_largest=4e-6)


def layer(name: str, input: list[int], outputs: int, **arguments: Any) -> Case:
    kernel = [3, 3, input[-1], outputs]
    return case(name, TRANSFORMED, **operands(input, kernel, winograd=True, **arguments))


CASES = [
    layer("conv/winograd_one_output", [1, 3, 3, 4], 3),
    layer("conv/winograd_2x2", [2, 5, 7, 9], 5, bias=uniform(5), padding=1),
    layer("conv/winograd_4x4", [1, 19, 18, 3], 4, padding=[[0, 1], [2, 1]]),
    layer("conv/winograd_two_blocks", [1, 3, 4, 260], 2, padding="same_upper"),
    layer(
        "conv_fused/winograd",
        [1, 16, 17, 2],
        3,
        bias=uniform(3),
        padding=1,
        **batch_norm_inputs(3),
        epsilon=1e-5,
        residual=uniform(1, 16, 17, 3),
        activation="silu",
    ),
]
