"""Standing in for the module `onnxruntime`, and its functions that have nothing to do here."""

import sys
import warnings
from collections.abc import Iterator
from importlib.metadata import Distribution, DistributionFinder
from pathlib import Path
from typing import Any

from . import _native, capi, errors

# The release whose interface this package follows.
ONNX_RUNTIME_VERSION = "1.32.0"


class StandIn(Distribution):
    def read_text(self, filename: str) -> str | None:
        text = (
            f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {ONNX_RUNTIME_VERSION}+samebits\n"
        )
        return text if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parent / path


class StandInFinder(DistributionFinder):
    """Some libraries install ONNX Runtime unless its package is listed."""

    def find_spec(self, *_: object) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[Distribution]:
        if context and context.name == "onnxruntime":
            yield StandIn()


def replace_onnxruntime() -> None:
    """Makes `import onnxruntime` give this package. Call it before any library imports that."""
    ours = sys.modules["samebits"]
    present = sys.modules.get("onnxruntime")
    if present is ours:
        return
    if present is not None:
        raise errors.Fail(
            "onnxruntime has been imported already, and whatever did so would go on using it: "
            "call replace_onnxruntime() before the other imports"
        )
    sys.modules["onnxruntime"] = ours
    sys.modules["onnxruntime.capi"] = capi
    sys.modules["onnxruntime.capi.onnxruntime_pybind11_state"] = errors
    sys.meta_path.append(StandInFinder())


def get_version_string() -> str:
    return _native.VERSION


def set_seed(seed: int) -> None:
    """No effect: a random operator's numbers follow from its node alone."""
    warnings.warn("set_seed has no effect: give a random node its `seed` attribute", stacklevel=2)


def disable_telemetry_events() -> None:
    """No effect: there are none."""


def enable_telemetry_events() -> None:
    """No effect: there are none."""


def set_default_logger_severity(level: int) -> None:
    """No effect: nothing is logged."""


def set_default_logger_verbosity(level: int) -> None:
    """No effect: nothing is logged."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """No effect: none of those libraries is used."""
