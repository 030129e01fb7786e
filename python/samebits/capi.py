"""Where libraries look for ONNX Runtime's exceptions."""

from . import errors as onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
