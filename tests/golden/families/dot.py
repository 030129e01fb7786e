"""Contraction over any axes."""

import torch
from torch import Tensor

from cases import case, uniform
from registry import operation


@operation("dot")
def dot_general(
    lhs: Tensor, rhs: Tensor, batch: list[list[int]], contracting: list[list[int]]
) -> Tensor:
    left, right = list(range(lhs.ndim)), list(range(lhs.ndim, lhs.ndim + rhs.ndim))
    for own, other in batch + contracting:
        right[other] = own
    free = [label for label in left + right if (label in left) != (label in right)]
    return torch.einsum(lhs, left, rhs, right, [own for own, _ in batch] + free)


@operation()
def dot_general_with_conj(
    lhs: Tensor, rhs: Tensor, conj_lhs: bool, conj_rhs: bool, **dimensions: list[list[int]]
) -> Tensor:
    return dot_general(
        lhs.conj() if conj_lhs else lhs, rhs.conj() if conj_rhs else rhs, **dimensions
    )


CASES = [
    case(
        f"dot_general/{label}", lhs=uniform(*lhs), rhs=uniform(*rhs), batch=batch, contracting=sums
    )
    for label, lhs, rhs, batch, sums in (
        ("matmul", (3, 7), (7, 5), [], [[1, 0]]),
        ("transposed", (7, 3), (5, 7), [], [[0, 1]]),
        ("outer", (2, 3), (5,), [], []),
        ("inner", (9,), (9,), [], [[0, 0]]),
        ("scalar", (), (2, 3), [], []),
        ("only_batch", (2, 3), (3, 2), [[1, 0], [0, 1]], []),
        ("batch_last", (3, 7, 2), (7, 5, 2), [[2, 2]], [[1, 0]]),
        ("everything", (4, 2, 3, 5, 2, 3), (3, 5, 6, 4, 2), [[5, 0], [1, 4]], [[3, 1], [0, 3]]),
        ("empty_sum", (3, 0), (0, 5), [], [[1, 0]]),
    )
]
