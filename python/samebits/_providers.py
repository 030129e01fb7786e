"""ONNX Runtime's execution providers, as names for our backends."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from . import _native
from .errors import InvalidArgument

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]] | None
ProviderOptions: TypeAlias = Sequence[Mapping[str, Any]] | None

CPU = "CPUExecutionProvider"
CUDA, DIRECT_ML, CORE_ML, *_ = GPU = [
    f"{name}ExecutionProvider"
    for name in ("CUDA", "Dml", "CoreML", "Tensorrt", "ROCM", "MIGraphX", "WebGpu")
]
count_gpus = cache(_native.count_gpus)


def get_all_providers() -> list[str]:
    """Every name that stands for one of our backends."""
    return [*GPU, CPU]


def get_available_providers() -> list[str]:
    """If there is a GPU, the names by which libraries ask for one on this system; and the CPU."""
    usual = {"darwin": [CORE_ML], "win32": [CUDA, DIRECT_ML]}.get(sys.platform, [CUDA])
    return [*usual, CPU] if count_gpus() else [CPU]


def get_device() -> str:
    return "GPU" if count_gpus() else "CPU"


def normalized(providers: Providers, options: ProviderOptions) -> dict[str, dict[str, str]]:
    """Each provider's options, by precedence."""
    if isinstance(providers, str):
        raise InvalidArgument(f"providers is a list, such as [{providers!r}]")
    pairs: list[Any] = [(each, {}) if isinstance(each, str) else each for each in providers or []]
    if providers and options is not None:
        if len(options) != len(providers) or not all(isinstance(name, str) for name in providers):
            raise InvalidArgument("provider_options goes with as many providers, which are names")
        pairs = list(zip(providers, options, strict=True))
    found: dict[str, dict[str, str]] = {}
    for pair in pairs:
        match pair:
            case (str(name), Mapping() as own):
                found.setdefault(name, {str(key): str(value) for key, value in own.items()})
            case _:
                raise InvalidArgument(
                    f"a provider is a name, or a name and a dict, and not {pair!r}"
                )
    return found


def usable(providers: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """The first that this machine has, and the CPU. As in ONNX Runtime, a missing one warns."""
    for name, options in providers.items():
        if name == CPU:
            break
        if name in GPU and count_gpus():
            return {name: options, CPU: {}}
        warnings.warn(
            f"{name} is not available, and the next provider gives the same bits", stacklevel=4
        )
    return {CPU: {}}


def gpu_backend(options: dict[str, str]) -> str:
    number = options.get("device_id", "0").replace("None", "0")
    if not number.isdecimal():
        raise InvalidArgument(f"device_id is a GPU's number, and not {number!r}")
    return f"gpu:{number}"
