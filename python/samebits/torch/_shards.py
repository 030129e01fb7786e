"""A batch's gradients, summed over its shards in one order, however many processes share them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributed, nn

from .. import _native
from ._tensors import to_floats


def backward_over_shards(
    module: nn.Module,
    loss_of: Callable[[int], Tensor],
    *,
    shards: int,
    step: int,
    seed: int = 0,
    group: "distributed.ProcessGroup | None" = None,
) -> Tensor:
    """Sets each parameter's `grad` to the mean over all shards, and returns the mean loss.

    `loss_of` takes a shard's number to its loss. Each process of `group` calls it for its own
    share, or for all if `torch.distributed` is not in use. So this stands in for
    `DistributedDataParallel`, and every process must start from the same weights.

    Each shard starts from the same buffers, which end as the shards' mean. The CPU's generator, and
    so dropout, is seeded from `seed`, `step` and the shard.
    """
    is_shared = distributed.is_available() and distributed.is_initialized()
    rank, world = (
        (distributed.get_rank(group), distributed.get_world_size(group)) if is_shared else (0, 1)
    )
    parameters = [own for own in module.parameters() if own.requires_grad]
    buffers = list(module.buffers())
    starts = [own.clone() for own in buffers]

    total = _native.ShardSum(step, shards)
    for shard in range(rank * shards // world, (rank + 1) * shards // world):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(_native.derive_seed(seed, [step, shard]))
            loss = loss_of(shard)
            gradients = torch.autograd.grad(loss, parameters, allow_unused=True)
        terms: list[Tensor | None] = [*gradients, *map(take_change, buffers, starts)]
        is_given = torch.tensor([term is not None for term in terms], dtype=torch.float32)
        absent = [*map(torch.zeros_like, parameters), *map(unchanged, starts)]
        dense = [other if term is None else term for term, other in zip(terms, absent, strict=True)]
        total.add(shard, to_floats([loss.reshape(()), is_given, *dense]))

    if world > 1:
        messages: list[Any] = [None] * world
        distributed.all_gather_object(messages, total.message(), group)
        for message in messages[:rank] + messages[rank + 1 :]:
            total.merge(message)

    loss, is_given, *means = map(torch.from_numpy, total.mean())
    for number, (own, mean, share) in enumerate(
        zip(parameters + buffers, means, is_given, strict=True)
    ):
        if number < len(parameters):
            own.grad = mean.to(own.device) if share else None
        elif share:
            own.copy_(mean if own.is_floating_point() else own.cpu() + mean.round().long())
    return loss


def unchanged(start: Tensor) -> Tensor:
    """A buffer's term in the sum: its values or, for a count, what has been added to it."""
    return start.float() if start.is_floating_point() else torch.zeros(start.shape)


def take_change(buffer: Tensor, start: Tensor) -> Tensor | None:
    """Its term, if a shard has changed it, and then it is put back."""
    if buffer.equal(start):
        return None
    term = buffer.clone() if buffer.is_floating_point() else (buffer - start).float()
    buffer.copy_(start)
    return term
