"""Softmax along any axis, and its gradients."""

import torch

from cases import case, uniform
from registry import define

define("softmax", lambda input, axis: torch.softmax(input, axis))
define("log_softmax", lambda input, axis: torch.log_softmax(input, axis))

# These take the forward output, so they are the formulas that autograd itself calls.
for name in ("softmax", "log_softmax"):
    formula = getattr(torch.ops.aten, f"_{name}_backward_data")
    define(
        f"{name}_backward",
        lambda upstream, output, axis, formula=formula: formula(
            upstream, output, axis, output.dtype
        ),
    )

SHAPE = (3, 5, 7)

CASES = [
    one
    for op, low, high in (("softmax", 0, 0.4), ("log_softmax", -4, -1))
    for axis in range(len(SHAPE))
    for one in (
        case(f"{op}/axis_{axis}", input=uniform(*SHAPE, low=-4, high=4), axis=axis),
        case(
            f"{op}_backward/axis_{axis}",
            upstream=uniform(*SHAPE),
            output=uniform(*SHAPE, low=low, high=high),
            axis=axis,
        ),
    )
]
