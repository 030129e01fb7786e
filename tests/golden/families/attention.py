"""Scaled dot-product attention."""

from math import inf

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from cases import case, literal, uniform
from registry import operation


@operation("flash_attention")
def scaled_dot_product_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None
) -> Tensor:
    # PyTorch's fused kernel is reached only with batch and head axes.
    one_head = (query[None, None], key[None, None], value[None, None])
    return F.scaled_dot_product_attention(*one_head, attn_mask=mask)[0, 0]


CASES = [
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
]
