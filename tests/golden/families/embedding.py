"""Row lookup and its gradient."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from cases import EXACT, case, integers, uniform
from registry import Call, backward, gradient, operation


@operation()
def embedding_lookup(weight: Tensor, indices: Tensor) -> Tensor:
    return F.embedding(indices.long(), weight)


@operation()
def embedding(weight: Tensor, indices: Tensor) -> Tensor:
    return F.embedding(indices, weight)


@gradient()
def embedding_backward(upstream: Tensor, indices: Tensor, rows: int) -> Call:
    weight = upstream.new_zeros(rows, upstream.shape[-1])
    return backward(lambda weight: F.embedding(indices, weight), upstream, weight)


SHAPES = ((), (9,), (2, 3, 2))

CASES = [
    *(
        case(
            f"{op}/rank_{len(shape)}",
            EXACT,
            weight=uniform(6, 5),
            indices=integers(*shape, below=6, dtype=dtype),
        )
        for op, dtype in (("embedding_lookup", np.float32), ("embedding", np.int32))
        for shape in SHAPES
    ),
    # Indices repeat, and none names the last row.
    *(
        case(
            f"embedding_backward/rank_{len(shape)}",
            upstream=uniform(*shape, 5),
            indices=integers(*shape, below=6),
            rows=7,
        )
        for shape in SHAPES
    ),
]
