"""One step of each optimiser, against `torch.optim`."""

from typing import Any

import torch
from torch import Tensor

from cases import case, literal, uniform
from registry import Call, Operation, register


def stepper(
    kind: Any, parameter: Tensor, gradient: Tensor, state: dict[str, Tensor], **options: Any
) -> Call:
    """A call that steps in place, and returns the parameter and its state but for the count."""
    parameter = parameter.clone()
    parameter.grad = gradient
    # The benchmark, which is in f32, gets the fastest of PyTorch's three implementations.
    optimiser = kind([parameter], fused=parameter.dtype == torch.float32, **options)
    optimiser.state[parameter] = state = {key: tensor.clone() for key, tensor in state.items()}

    def call() -> list[Tensor]:
        optimiser.step()
        return [parameter, *(tensor for key, tensor in state.items() if key != "step")]

    return call


def sgd_step(
    parameter: Tensor, gradient: Tensor, velocity: Tensor, learning_rate: float, **options: Any
) -> Call:
    state = {"momentum_buffer": velocity}
    return stepper(torch.optim.SGD, parameter, gradient, state, lr=learning_rate, **options)


def adamw_step(
    parameter: Tensor,
    gradient: Tensor,
    first_moment: Tensor,
    second_moment: Tensor,
    step: int,
    learning_rate: float,
    **options: Any,
) -> Call:
    done = parameter.new_tensor(step - 1)
    state = {"step": done, "exp_avg": first_moment, "exp_avg_sq": second_moment}
    if "epsilon" in options:
        options["eps"] = options.pop("epsilon")
    if "beta1" in options:
        options["betas"] = (options.pop("beta1"), options.pop("beta2"))
    return stepper(torch.optim.AdamW, parameter, gradient, state, lr=learning_rate, **options)


register("sgd_step", Operation(sgd_step))
register("adamw_step", Operation(adamw_step))

SHAPE = (3, 13)
ZEROS = literal(torch.zeros(SHAPE).numpy())
TENSORS = {"parameter": uniform(*SHAPE), "gradient": uniform(*SHAPE)}
MOMENTS = {"first_moment": uniform(*SHAPE), "second_moment": uniform(*SHAPE, low=0.1)}

# The rates are large so that an error in the update is not lost in the parameter's rounding.
CASES = [
    case("sgd_step/first", **TENSORS, velocity=ZEROS, learning_rate=0.3, momentum=0.9),
    *(
        case(
            f"sgd_step/{label}",
            **TENSORS,
            velocity=uniform(*SHAPE),
            learning_rate=0.7,
            momentum=0.8,
            weight_decay=0.1,
            **nesterov,
        )
        for label, nesterov in {"decayed": {}, "nesterov": {"nesterov": True}}.items()
    ),
    # Gradients as small as the default epsilon.
    case(
        "adamw_step/first",
        parameter=uniform(*SHAPE),
        gradient=uniform(*SHAPE, low=-1e-7, high=1e-7),
        first_moment=ZEROS,
        second_moment=ZEROS,
        step=1,
        learning_rate=0.3,
    ),
    case("adamw_step/late", **TENSORS, **MOMENTS, step=1500, learning_rate=0.3),
    case(
        "adamw_step/everything",
        **TENSORS,
        **MOMENTS,
        step=3,
        learning_rate=0.7,
        beta1=0.6,
        beta2=0.95,
        epsilon=0.25,
        weight_decay=0.4,
    ),
]
