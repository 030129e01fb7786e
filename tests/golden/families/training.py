"""What a training loop needs: more losses, updates of lists, and seeded augmentation."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import sigmoid_focal_loss

from cases import EXACT, case, integers, literal, positive, uniform
from families.dropout import WIDE_SEED, dropout, random_normal, random_uniform, top_bits
from families.optimisers import MOMENTS, SHAPE, TENSORS, adamw_step, sgd_step
from registry import Call, Operation, backward, define, gradient, operation, register


@operation()
def binary_cross_entropy(
    input: Tensor, target: Tensor, reduction: str, positive_weight: Tensor | None = None
) -> Tensor:
    return F.binary_cross_entropy_with_logits(
        input, target, pos_weight=positive_weight, reduction=reduction
    )


@operation()
def focal_loss(
    input: Tensor, target: Tensor, reduction: str, alpha: float | None = 0.25, gamma: float = 2
) -> Tensor:
    return sigmoid_focal_loss(input, target, -1 if alpha is None else alpha, gamma, reduction)


@operation()
def update_moving_average(average: Tensor, parameter: Tensor, decay: float) -> Tensor:
    return average.lerp(parameter, 1 - decay)


@operation()
def clip_by_global_norm(first: Tensor, second: Tensor, max_norm: float) -> list[Tensor]:
    gradients = [first.clone(), second.clone()]
    parameters = [torch.zeros_like(values) for values in gradients]
    for parameter, values in zip(parameters, gradients, strict=True):
        parameter.grad = values
    return [torch.nn.utils.clip_grad_norm_(parameters, max_norm), *gradients]


def draws(count: int, seed: int) -> Tensor:
    return top_bits([count, 3], 0, seed)[0] / 2**24


@operation()
def random_crop(images: Tensor, size: list[int], seed: int) -> Tensor:
    places = torch.tensor(images.shape[1:3]) - torch.tensor(size) + 1
    corners = (draws(len(images), seed)[:, :2] * places).long()
    pairs = zip(images, corners, strict=True)
    return torch.stack([image[y : y + size[0], x : x + size[1]] for image, (y, x) in pairs])


@operation()
def random_flip(images: Tensor, seed: int) -> Tensor:
    flips = draws(len(images), seed)[:, 2] < 0.5
    return torch.where(flips[:, None, None, None], images.flip(2), images)


@operation()
def shuffle(len: int, seed: int) -> Tensor:
    high, low = top_bits([len, 2], 0, seed)[0].T
    return (high * 2**24 + low).argsort(stable=True)


@gradient()
def reduce_sum_axes_backward(upstream: Tensor, input_shape: list[int], axes: list[int]) -> Call:
    def summed(input: Tensor) -> Tensor:
        return input.sum(axes, keepdim=upstream.ndim == input.ndim)

    return backward(summed, upstream, upstream.new_zeros(input_shape))


define("l1_loss", F.l1_loss)
define("huber_loss", F.huber_loss)
define("dynamic_dropout", lambda input, p, seed: dropout(input, p, seed, True))
define("dynamic_random_uniform", random_uniform)
define("dynamic_random_normal", random_normal)
register("update_sgd", Operation(sgd_step))
register("update_adamw", Operation(adamw_step))

LOGITS = uniform(3, 7, low=-6, high=6)
SOFT = {"input": LOGITS, "target": uniform(3, 7, low=0)}
# Far out on both sides, right and wrong.
SURE = {"input": literal([-60, -60, 60, 60, 0, 0]), "target": literal([0, 1, 0, 1, 0, 1])}
TIED = literal([[2, 0, 2], [0, 0, 3], [4, 1, 4]])
PICTURES = {"f32": uniform(9, 6, 7, 2), "u8": integers(9, 6, 7, 3, below=256, dtype=np.uint8)}

CASES = [
    *(
        case(f"{op}/{reduction}", **SOFT, **options, reduction=reduction)
        for op, options in {
            "binary_cross_entropy": {},
            "focal_loss": {},
            "l1_loss": {},
            "huber_loss": {"delta": 1.5},
        }.items()
        for reduction in ("none", "mean", "sum")
    ),
    case("binary_cross_entropy/weighted", **SOFT, positive_weight=positive(7), reduction="none"),
    case("binary_cross_entropy/sure", **SURE, reduction="none"),
    case("focal_loss/sure", **SURE, reduction="none"),
    case("focal_loss/unweighted", **SOFT, alpha=None, gamma=0.5, reduction="none"),
    case(
        "update_sgd",
        **TENSORS,
        velocity=uniform(*SHAPE),
        learning_rate=0.7,
        momentum=0.8,
        weight_decay=0.1,
    ),
    *(
        case(f"update_adamw/step_{step}", **TENSORS, **MOMENTS, step=step, learning_rate=0.3)
        for step in (1, 6, 1500)
    ),
    case("update_moving_average", average=uniform(3, 13), parameter=uniform(3, 13), decay=0.9),
    *(
        case(f"clip_by_global_norm/{label}", first=uniform(3, 13), second=uniform(5), max_norm=most)
        for label, most in {"over": 0.5, "under": 50.0}.items()
    ),
    case("dynamic_dropout", EXACT, input=uniform(3, 23), p=0.3, seed=WIDE_SEED),
    case("dynamic_random_uniform", shape=[2, 5, 7], low=-0.7, high=2.1, seed=WIDE_SEED),
    case("dynamic_random_normal", shape=[2, 5, 7], mean=-1.5, std=0.3, seed=WIDE_SEED),
    *(
        one
        for kind, images in PICTURES.items()
        for one in (
            case(f"random_crop/{kind}", EXACT, images=images, size=[4, 3], seed=WIDE_SEED),
            case(f"random_flip/{kind}", EXACT, images=images, seed=WIDE_SEED),
        )
    ),
    # Ordinary values, ties and zeros, for the gradient rules of operations in other families.
    case("remainder/small", EXACT, lhs=uniform(5, 1, low=-9, high=9), rhs=positive(7)),
    case("substitute/kept", EXACT, input=uniform(7), old=2.0, new=3.0),
    *(case(f"cast/to_{to}", EXACT, input=uniform(7), to=to) for to in ("f16", "f64", "c64")),
    *(case(f"{op}/ties", EXACT, lhs=TIED, rhs=literal([2, 0, 3])) for op in ("maximum", "minimum")),
    *(
        case(f"reduce_{kind}/ties_and_zeros", EXACT, input=TIED, axes=[1])
        for kind in ("max", "min", "prod")
    ),
    case("pow/zeros", lhs=literal([[0], [2]]), rhs=literal([0, 1, 2])),
    case("shuffle", EXACT, len=300, seed=WIDE_SEED),
    # In the first, a broadcast from the right would fit, and be wrong.
    *(
        case(
            f"reduce_sum_axes_backward/{label}",
            EXACT,
            upstream=upstream,
            input_shape=[3, 2, 3, 5],
            axes=[2, 1],
        )
        for label, upstream in {"dropped": uniform(3, 5), "kept": uniform(3, 1, 1, 5)}.items()
    ),
]
