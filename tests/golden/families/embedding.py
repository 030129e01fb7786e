"""Row lookup."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from cases import EXACT, case, integers, uniform
from registry import operation


@operation()
def embedding_lookup(weight: Tensor, indices: Tensor) -> Tensor:
    return F.embedding(indices.long(), weight)


CASES = [
    case(
        f"embedding_lookup/rank_{len(shape)}",
        EXACT,
        weight=uniform(6, 5),
        indices=integers(*shape, below=6, dtype=np.float32),
    )
    for shape in ((), (9,), (2, 3, 2))
]
