"""Dropout and the random initialisers, against a Threefry written from the paper.

That is Salmon and others, 2011.
"""

from math import pi, prod

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cases import EXACT, case, uniform
from registry import Call, backward, gradient, operation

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


def top_bits(shape: list[int], stream: int, seed: int) -> Tensor:
    """The top 24 bits of each element's two words, as `[2, *shape]`."""
    index = np.arange(prod(shape))
    counters = np.stack([index, np.full_like(index, stream)])
    words = threefry2x32(counters, (seed & WORD, seed >> 32))
    return torch.from_numpy((words >> 8).astype(np.float64)).reshape(2, *shape)


@operation(timed_instead=lambda input, p, seed, training: F.dropout(input, p, training))
def dropout(input: Tensor, p: float, seed: int, training: bool) -> Tensor:
    if not training:
        return input
    if p == 1:
        return torch.zeros_like(input)
    survives = top_bits(list(input.shape), 0, seed)[0] / 2**24 >= float(np.float32(p))
    return torch.where(survives.to(input.device), input * float(1 / (1 - np.float32(p))), 0)


@gradient()
def dropout_backward(upstream: Tensor, p: float, seed: int, training: bool) -> Call:
    # PyTorch keeps the scaled mask from its forward pass, and multiplies by it.
    scaled_mask = dropout(torch.ones_like(upstream), p, seed, training)
    return backward(lambda input: input * scaled_mask, upstream, upstream)


def torch_uniform(shape: list[int], low: float, high: float, seed: int, device: str) -> Tensor:
    return torch.empty(shape, device=device).uniform_(low, high)


def torch_normal(shape: list[int], mean: float, std: float, seed: int, device: str) -> Tensor:
    return torch.empty(shape, device=device).normal_(mean, std)


@operation(timed_instead=torch_uniform)
def random_uniform(shape: list[int], low: float, high: float, seed: int, **_: str) -> Tensor:
    return low + (high - low) * top_bits(shape, 0, seed)[0] / 2**24


@operation(timed_instead=torch_normal)
def random_normal(shape: list[int], mean: float, std: float, seed: int, **_: str) -> Tensor:
    first, second = top_bits(shape, 1, seed)
    radius = torch.sqrt(-2 * torch.log((first + 1) / 2**24))
    return mean + std * radius * torch.cos(pi * (second + 0.5) / 2**24)


WIDE_SEED = 0xFEDCBA9876543210

CASES = [
    *(
        case(f"{op}/{label}", EXACT, **{name: uniform(3, 23)}, p=p, seed=seed, training=training)
        for op, name in (("dropout", "input"), ("dropout_backward", "upstream"))
        for label, p, seed, training in (
            ("half", 0.5, 0, True),
            ("wide_seed", 0.3, WIDE_SEED, True),
            ("none", 0.0, 1, True),
            ("all", 1.0, 2, True),
            ("inference", 0.5, 3, False),
        )
    ),
    case("random_uniform/unit", EXACT, shape=[3, 23], low=0.0, high=1.0, seed=0),
    case("random_uniform/wide_seed", shape=[2, 5, 7], low=-0.7, high=2.1, seed=WIDE_SEED),
    case("random_normal/unit", shape=[3, 67], mean=0.0, std=1.0, seed=0),
    case("random_normal/wide_seed", shape=[2, 5, 7], mean=-1.5, std=0.3, seed=WIDE_SEED),
]
