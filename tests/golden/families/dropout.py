"""Dropout, against a Threefry written from the paper (Salmon and others, 2011)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cases import EXACT, case, uniform
from registry import operation

ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
KEY_PARITY = 0x1BD11BDA
WORD = 0xFFFFFFFF
# Counter, key and result, from Random123's known-answer file for threefry2x32 with 20 rounds.
KNOWN_ANSWERS = (
    ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
    ((WORD, WORD), (WORD, WORD), (0x1CB996FC, 0xBB002BE7)),
    ((0x243F6A88, 0x85A308D3), (0x13198A2E, 0x03707344), (0xC4923A9C, 0x483DF7A0)),
)


def threefry2x32(counters: np.ndarray, key: tuple[int, int]) -> np.ndarray:
    """Maps `[2, n]` counter words to `[2, n]` random words."""
    schedule = np.array([*key, key[0] ^ key[1] ^ KEY_PARITY], np.uint32)
    low, high = counters.astype(np.uint32) + schedule[:2, None]
    for done in range(1, 21):
        rotation = ROTATIONS[(done - 1) % 8]
        low = low + high
        high = (high << rotation | high >> (32 - rotation)) ^ low
        if done % 4 == 0:
            injection = done // 4
            low = low + schedule[injection % 3]
            high = high + schedule[(injection + 1) % 3] + injection
    return np.stack([low, high])


for counter, key, answer in KNOWN_ANSWERS:
    if tuple(threefry2x32(np.array(counter)[:, None], key)[:, 0]) != answer:
        raise AssertionError(f"Threefry misses its known answer for the key {key}")


@operation(timed_instead=lambda input, p, seed, training: F.dropout(input, p, training))
def dropout(input: Tensor, p: float, seed: int, training: bool) -> Tensor:
    if not training:
        return input
    if p == 1:
        return torch.zeros_like(input)
    index = np.arange(input.numel())
    words = threefry2x32(np.stack([index, np.zeros_like(index)]), (seed & WORD, seed >> 32))[0]
    survives = torch.from_numpy((words >> 8) / 2**24 >= np.float32(p)).reshape(input.shape)
    return torch.where(survives, input * float(1 / (1 - np.float32(p))), 0)


CASES = [
    case(f"dropout/{label}", EXACT, input=uniform(3, 23), p=p, seed=seed, training=training)
    for label, p, seed, training in (
        ("half", 0.5, 0, True),
        ("wide_seed", 0.3, 0xFEDCBA9876543210, True),
        ("none", 0.0, 1, True),
        ("all", 1.0, 2, True),
        ("inference", 0.5, 3, False),
    )
]
