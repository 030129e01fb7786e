"""Cross-entropy, mean squared error and CTC, with their gradients."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cases import (
    SUMMED,
    Recipe,
    Tolerance,
    case,
    integers,
    literal,
    positive,
    uniform,
    with_gradient,
)
from gradients import define_gradient
from registry import operation


@operation()
def cross_entropy(
    logits: Tensor, targets: Tensor, class_weights: Tensor | None = None, **options: Any
) -> Tensor:
    rows = logits.reshape(-1, logits.shape[-1])
    loss = F.cross_entropy(rows, targets.flatten().long(), class_weights, **options)
    return loss.reshape(targets.shape) if loss.dim() else loss


@operation()
def mse_loss(input: Tensor, target: Tensor, reduction: str) -> Tensor:
    return F.mse_loss(input, target, reduction=reduction)


@operation("dynamic_ctc_loss")
def ctc_loss(log_probs: Tensor, targets: Tensor, **options: Any) -> Tensor:
    return F.ctc_loss(log_probs, targets, **options)


define_gradient("cross_entropy_backward", cross_entropy, "logits")
define_gradient("mse_loss_backward", mse_loss)
define_gradient("ctc_loss_backward", ctc_loss, "log_probs")
define_gradient("dynamic_ctc_loss_backward", ctc_loss, "log_probs")


def indices(values: Any) -> Recipe:
    return literal(values, np.int32)


def log_probabilities(*shape: int) -> Recipe:
    logits = uniform(*shape)
    return Recipe(lambda random: torch.from_numpy(logits.draw(random)).log_softmax(-1).numpy())


def with_tensor_lengths(arguments: dict[str, Any]) -> dict[str, Any]:
    return arguments | {key: indices(arguments[key]) for key in ("input_lengths", "target_lengths")}


def loss_shape(options: dict[str, Any], *items: int) -> tuple[int, ...]:
    return items if options.get("reduction") == "none" else ()


CLASSES = 5
WEIGHTED = {"class_weights": positive(CLASSES), "label_smoothing": 0.2, "ignore_index": 2}
SOME_IGNORED = indices([[0, 2, 4], [3, 1, 2]])
# The targets' shape and the other arguments.
CROSS_ENTROPIES: dict[str, tuple[tuple[int, ...], dict[str, Any]]] = {
    "defaults": ((4,), {"targets": indices([4, 2, 0, 1])}),
    "one_item": ((), {"targets": indices(3), "reduction": "none"}),
    "smoothed": ((7,), {"targets": integers(7, below=CLASSES), "label_smoothing": 0.3}),
    "weighted": ((2, 3), {"targets": SOME_IGNORED, "class_weights": positive(CLASSES)}),
    **{
        f"everything_{reduction}": (
            (2, 3),
            {"targets": SOME_IGNORED, **WEIGHTED, "reduction": reduction},
        )
        for reduction in ("none", "mean", "sum")
    },
    "all_ignored": ((2,), {"targets": indices([-1, -1]), "ignore_index": -1}),
}

STEPS, ITEMS = 8, 3
# Past its length a target may hold anything. The repeated labels need a blank between them.
LABELS = {
    "targets": indices([[1, 3, 3, 2], [4, 2, -1, 99], [0, 0, 0, 0]]),
    "input_lengths": [8, 5, 3],
    "target_lengths": [4, 2, 0],
}
# The second item has too few steps for its target.
TOO_SHORT = {
    "targets": indices([[0, 1], [3, 3], [2, 4]]),
    "input_lengths": [7, 2, 8],
    "target_lengths": [2, 2, 1],
    "blank": 4,
}
CTCS: dict[str, dict[str, Any]] = {
    "defaults": LABELS,
    "none": {**LABELS, "reduction": "none"},
    "zero_infinity": {**TOO_SHORT, "zero_infinity": True, "reduction": "sum"},
    "infinite": {**TOO_SHORT, "reduction": "none"},
}
CTC_FORMS = {
    "ctc_loss": CTCS,
    "dynamic_ctc_loss": {label: with_tensor_lengths(others) for label, others in CTCS.items()},
}
# The 16 steps there and back each round a logarithm of up to 16 in size, whose last place is 2^-20.
# The exponential makes a relative error of that.
CTC_GRADIENT = Tolerance(of_largest=16**0.5 * 2.0**-20)

CASES = [
    *(
        case(f"{op}/{label}", **upstream, logits=uniform(*shape, CLASSES, low=-3, high=3), **others)
        for label, (shape, others) in CROSS_ENTROPIES.items()
        for op, upstream in with_gradient("cross_entropy", *loss_shape(others, *shape))
    ),
    *(
        case(
            f"{op}/{options['reduction']}",
            **upstream,
            input=uniform(2, 3, 7),
            target=uniform(2, 3, 7),
            **options,
        )
        for options in ({"reduction": name} for name in ("none", "mean", "sum"))
        for op, upstream in with_gradient("mse_loss", *loss_shape(options, 2, 3, 7))
    ),
    *(
        case(
            f"{op}/{label}",
            CTC_GRADIENT if upstream else SUMMED,
            **upstream,
            log_probs=log_probabilities(STEPS, ITEMS, CLASSES),
            **others,
        )
        for forward, spelled in CTC_FORMS.items()
        for label, others in spelled.items()
        for op, upstream in with_gradient(forward, *loss_shape(others, ITEMS))
    ),
]
