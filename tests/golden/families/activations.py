"""The gradients of the activations, and PReLU."""

import numpy as np
import torch
from torch import Tensor

from cases import EXACT, Recipe, case, literal, uniform, with_gradient
from families.elementwise import ACTIVATIONS
from gradients import define_gradient
from registry import Call, backward, gradient, operation

define_gradient("activation_backward", lambda input, activation: ACTIVATIONS[activation](input))


@operation()
def prelu(input: Tensor, slope: Tensor) -> Tensor:
    # What `F.prelu` calls once it has moved the slopes to PyTorch's channel axis.
    return torch.ops.aten._prelu_kernel(input, slope)


@gradient()
def prelu_backward(upstream: Tensor, input: Tensor, slope: Tensor) -> Call:
    return backward(prelu, upstream, input, slope)


KINKS = [-3.0, -0.0, 0.0, 3.0, 6.0]
FAR_OUT = [-1e4, -60.0, 60.0, 1e4]
EVERY_PIECE = Recipe(
    lambda random: np.array([*KINKS, *FAR_OUT, *random.uniform(-7, 7, 28)], np.float32)
)

CASES = [
    *(
        case(
            f"activation_backward/{name}",
            upstream=uniform(37, low=0.5),
            input=EVERY_PIECE,
            activation=name,
        )
        for name in ACTIVATIONS
    ),
    *(
        case(f"{op}/{label}", **upstream, input=uniform(2, 3, 4, 5), slope=uniform(*slope))
        for label, slope in {"channels": (5,), "shared": (1,), "rows": (3, 1, 5)}.items()
        for op, upstream in with_gradient("prelu", 2, 3, 4, 5)
    ),
    case(
        "prelu_backward/zeros",
        EXACT,
        upstream=uniform(3),
        input=literal([0.0, -0.0, -1.0]),
        slope=uniform(3),
    ),
]
