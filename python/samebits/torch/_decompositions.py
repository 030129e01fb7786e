"""Functions that PyTorch's exporter lacks or changes, written in those that it has."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import _reduction, functional
from torch.overrides import TorchFunctionMode

from .. import errors


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """ONNX's operator has neither label smoothing nor probabilities as targets."""
    if size_average is not None or reduce is not None:
        reduction = _reduction.legacy_get_string(size_average, reduce)
    if not label_smoothing and not target.is_floating_point():
        return functional.cross_entropy(
            input, target, weight, ignore_index=ignore_index, reduction=reduction
        )
    if input.ndim == 1:
        input, target = input[None], target[None]
        reduction = "sum" if reduction == "none" else reduction
    surprise = -input.log_softmax(1)
    weights = torch.ones(input.shape[1]) if weight is None else weight
    weighted = surprise * weights.reshape(-1, *[1] * (input.ndim - 2))
    spread = weighted.sum(1) * (label_smoothing / int(input.shape[1]))
    if target.is_floating_point():
        losses = (weighted * target).sum(1) * (1 - label_smoothing) + spread
        shares = torch.ones_like(losses)
    else:
        is_counted = target != ignore_index
        labels = target * is_counted
        hits = weighted.gather(1, labels[:, None])[:, 0]
        losses = torch.where(is_counted, hits * (1 - label_smoothing) + spread, 0.0)
        shares = weights[labels] * is_counted
    if reduction == "none":
        return losses
    return losses.sum() if reduction == "sum" else losses.sum() / shares.sum()


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    scale_grad_by_freq: bool = False,
    **options: Any,
) -> Tensor:
    """ONNX's gather would give the padding's row a gradient."""
    if scale_grad_by_freq:
        raise errors.NotImplemented("an embedding's `scale_grad_by_freq` is not supported")
    rows = functional.embedding(input, weight, **options)
    if padding_idx is None:
        return rows
    is_padding = input == padding_idx % int(weight.shape[0])
    return torch.where(is_padding[..., None], rows.detach(), rows)


def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """ONNX's pools have windows of one size."""
    counts = [output_size] * 2 if isinstance(output_size, int) else list(output_size)
    if counts == [1, 1]:
        return functional.adaptive_avg_pool2d(input, 1)
    for axis, wanted in zip((-2, -1), counts, strict=True):
        side = int(input.shape[axis])
        count = side if wanted is None else int(wanted)
        if count != side:
            edges = ((n * side // count, -(-(n + 1) * side // count)) for n in range(count))
            windows = [input.narrow(axis, start, end - start) for start, end in edges]
            input = torch.cat([window.mean(axis, keepdim=True) for window in windows], axis)
    return input


def channel_dropout(axes: int, input: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    """Drops whole channels, each of which has this many axes."""
    if not training:
        return input
    mask = functional.dropout(torch.ones(*input.shape[:-axes], *[1] * axes), p)
    return input.mul_(mask) if inplace else input * mask


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    mean_square = (input * input).mean([*range(-len(normalized_shape), 0)], keepdim=True)
    epsilon = torch.finfo(input.dtype).eps if eps is None else eps
    normalized = input / (mean_square + epsilon).sqrt()
    return normalized if weight is None else normalized * weight


# PyTorch passes these their options by name.
DECOMPOSITIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    functional.adaptive_avg_pool2d: adaptive_avg_pool2d,
    functional.cross_entropy: cross_entropy,
    functional.dropout1d: partial(channel_dropout, 1),
    functional.dropout2d: lambda input, **options: channel_dropout(
        input.ndim - 2, input, **options
    ),
    functional.dropout3d: partial(channel_dropout, 3),
    functional.embedding: embedding,
    functional.rms_norm: rms_norm,
}


class Decomposing(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        return DECOMPOSITIONS.get(func, func)(*args, **kwargs or {})
