"""Runs ONNX models with the same bits on every CPU, thread count, batch size and GPU.

The interface is ONNX Runtime's. `samebits.torch` does the same for PyTorch's modules.
"""

import os
from importlib import import_module
from types import ModuleType

from . import _native, capi, errors
from ._binding import IOBinding, OrtValue
from ._declarations import ModelMetadata, NodeArg
from ._digests import Verification, digest, verify
from ._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ._pictures import decode_picture, resize_picture
from ._providers import get_all_providers, get_available_providers, get_device
from ._replace import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_version_string,
    preload_dlls,
    replace_onnxruntime,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from ._session import InferenceSession
from .errors import Error

__version__ = _native.VERSION
NUMERICS_VERSION = _native.NUMERICS_VERSION
"""While this stays the same, so do all digests."""

__all__ = [
    "NUMERICS_VERSION",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "Verification",
    "capi",
    "decode_picture",
    "digest",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "errors",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "replace_onnxruntime",
    "resize_picture",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "verify",
]

# Windows has no `fork`.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_native.note_fork)


def __getattr__(name: str) -> ModuleType:
    # PyTorch takes seconds to import, and most callers do not need it.
    if name == "torch":
        return import_module(".torch", __name__)
    raise AttributeError(f"module 'samebits' has no attribute {name!r}")
