"""PyTorch's modules and optimisers on our kernels. Needs the extra `samebits[torch]`."""

from ._module import Reproducible, digest, reproducible
from ._optimisers import SGD, AdamW, clip_grad_norm_
from ._shards import backward_over_shards

__all__ = [
    "SGD",
    "AdamW",
    "Reproducible",
    "backward_over_shards",
    "clip_grad_norm_",
    "digest",
    "reproducible",
]
