"""Scaled dot-product attention."""

from functools import partial
from math import inf
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cases import Case, Recipe, case, literal, uniform, with_gradient
from registry import Call, backward, gradient, operation


@operation("flash_attention")
def scaled_dot_product_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None
) -> Tensor:
    # PyTorch's fused kernel is reached only with batch and head axes.
    one_head = (query[None, None], key[None, None], value[None, None])
    return F.scaled_dot_product_attention(*one_head, attn_mask=mask)[0, 0]


def additive_mask(
    query: Tensor,
    key: Tensor,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
    causal: str | None = None,
) -> Tensor | None:
    """All that hides or favours a key, as one term of the scores."""
    queries, keys = query.shape[2], key.shape[2]
    if causal:
        lead = {"top_left": 0, "bottom_right": keys - queries}[causal]
        seen = query.new_ones(queries, keys, dtype=torch.bool).tril(lead)
        mask = seen if mask is None else mask & seen
    if mask is None:
        return bias
    return torch.where(mask, query.new_zeros(()) if bias is None else bias, -inf)


def for_each_head(tensor: Tensor, query: Tensor) -> Tensor:
    return tensor.repeat_interleave(query.shape[1] // tensor.shape[1], 1)


def scores(
    query: Tensor,
    key: Tensor,
    scale: float | None = None,
    soft_cap: float | None = None,
    **masks: Any,
) -> Tensor:
    products = query @ for_each_head(key, query).mT * (scale or query.shape[-1] ** -0.5)
    capped = soft_cap * torch.tanh(products / soft_cap) if soft_cap else products
    term = additive_mask(query, key, **masks)
    return capped if term is None else capped + term


@operation()
def attention(
    query: Tensor, key: Tensor, value: Tensor, scale: float | None = None, **options: Any
) -> Tensor:
    # PyTorch's own operation has no soft cap.
    if "soft_cap" in options:
        return scores(query, key, scale, **options).softmax(-1) @ for_each_head(value, query)
    is_causal = options == {"causal": "top_left"}
    term = None if is_causal else additive_mask(query, key, **options)
    return F.scaled_dot_product_attention(
        query,
        key,
        value,
        None if term is None else torch.atleast_2d(term),
        is_causal=is_causal,
        scale=scale,
        enable_gqa=key.shape[1] != query.shape[1],
    )


@operation()
def attention_with_logsumexp(
    query: Tensor, key: Tensor, value: Tensor, **options: Any
) -> tuple[Tensor, Tensor]:
    return attention(query, key, value, **options), scores(query, key, **options).logsumexp(-1)


@gradient()
def attention_backward(
    upstream: Tensor, query: Tensor, key: Tensor, value: Tensor, **options: Any
) -> Call:
    return backward(partial(attention, **options), upstream, query, key, value)


@gradient()
def attention_backward_from_output(output: Tensor, logsumexp: Tensor, **arguments: Any) -> Call:
    return attention_backward(**arguments)


def from_output(label: str, upstream: Recipe, **arguments: Any) -> Case:
    """A gradient's case, with the results that PyTorch's forward pass gives on its inputs."""
    name = f"attention_backward_from_output/{label}"
    drawn = case(name, **arguments)
    inputs = {key: t.double() if t.is_floating_point() else t for key, t in drawn.inputs.items()}
    results = attention_with_logsumexp(**inputs, **drawn.options)
    output, logsumexp = (literal(result.numpy()) for result in results)
    return case(name, upstream=upstream, output=output, logsumexp=logsumexp, **arguments)


def mostly_true(*shape: int) -> Recipe:
    """The first key is always seen."""
    return Recipe(lambda random: (random.rand(*shape) < 0.7) | (np.arange(shape[-1]) == 0))


DEPTH, WIDTH = 3, 2
# Images, heads, heads of the keys and values, queries and keys; and the options.
MULTI_HEAD: dict[str, tuple[tuple[int, int, int, int, int], dict[str, Any]]] = {
    "plain": ((2, 3, 3, 4, 5), {}),
    "top_left": ((1, 2, 1, 4, 6), {"causal": "top_left"}),
    # The first two queries see nothing.
    "bottom_right": ((1, 2, 2, 6, 4), {"causal": "bottom_right", "scale": 1.5}),
    "padded": ((2, 2, 2, 4, 7), {"mask": mostly_true(2, 1, 1, 7)}),
    "biased": ((2, 3, 1, 4, 5), {"bias": uniform(3, 4, 5, low=-2, high=2)}),
    "everything": (
        (2, 6, 2, 4, 5),
        {
            "mask": mostly_true(6, 4, 5),
            "bias": uniform(2, 1, 4, 5),
            "scale": 2.0,
            "soft_cap": 1.5,
            "causal": "bottom_right",
        },
    ),
}

CASES = [
    *(
        case(
            f"{op}/{label}",
            query=uniform(queries, depth),
            key=uniform(keys, depth),
            value=uniform(keys, width, low=-0.5),
            **mask,
        )
        for op in ("scaled_dot_product_attention", "flash_attention")
        for label, queries, keys, depth, width, mask in (
            ("plain", 5, 9, 6, 7, {}),
            ("biased", 4, 7, 3, 5, {"mask": uniform(4, 7, low=-3, high=3)}),
            ("causal", 5, 6, 4, 3, {"mask": literal(np.triu(np.full((5, 6), -inf), 1))}),
            ("two_blocks", 2, 260, 2, 2, {}),
        )
    ),
    *(
        case(
            f"{op}/{label}",
            **upstream,
            query=uniform(images, heads, queries, DEPTH),
            key=uniform(images, shared, keys, DEPTH),
            value=uniform(images, shared, keys, WIDTH),
            **options,
        )
        for label, ((images, heads, shared, queries, keys), options) in MULTI_HEAD.items()
        for op, upstream in [
            *with_gradient("attention", images, heads, queries, WIDTH),
            *[("attention_with_logsumexp", {})] * (label in ("bottom_right", "everything")),
        ]
    ),
    *(
        from_output(
            label,
            uniform(images, heads, queries, WIDTH),
            query=uniform(images, heads, queries, DEPTH),
            key=uniform(images, shared, keys, DEPTH),
            value=uniform(images, shared, keys, WIDTH),
            **options,
        )
        for label, ((images, heads, shared, queries, keys), options) in MULTI_HEAD.items()
    ),
]
