"""ONNX Runtime's values and bindings, which libraries turn to once they have a GPU.

Our GPU backend cannot read CUDA's memory, so that passes through the host, by way of PyTorch.
"""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .errors import InvalidArgument


class OrtValue:
    """An array. It stays on the host, whatever device is asked for."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        return cls(numpy_obj if device_type == "cpu" else numpy_obj.copy())

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        return cls(np.zeros(shape, element_type))

    def numpy(self) -> NDArray[Any]:
        return self._array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return isinstance(self._array, np.ndarray)

    def update_inplace(self, data: NDArray[Any]) -> None:
        fill(self._array, data)


def memory_at(device_type: str, element_type: DTypeLike, shape: Sequence[int], address: int) -> Any:
    """The caller's dense memory, as an array or as a CUDA tensor."""
    typestr = np.dtype(element_type).str
    layout = {"shape": tuple(shape), "typestr": typestr, "data": (address, False), "version": 3}
    if device_type == "cpu":
        return np.asarray(SimpleNamespace(__array_interface__=layout))
    if device_type != "cuda":
        raise InvalidArgument(f"memory on a {device_type!r} device cannot be bound")
    import torch

    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=layout))


def on_host(memory: Any) -> Any:
    return memory.cpu().numpy() if hasattr(memory, "is_cuda") else memory


def fill(memory: Any, array: NDArray[Any]) -> None:
    expected = f"{str(memory.dtype).removeprefix('torch.')} {list(memory.shape)}"
    if expected != (found := f"{array.dtype} {list(array.shape)}"):
        raise InvalidArgument(f"the memory that is bound holds {expected}, and not {found}")
    memory[...] = array if isinstance(memory, np.ndarray) else memory.new_tensor(array)


class IOBinding:
    """Inputs and outputs for `InferenceSession.run_with_iobinding`."""

    def __init__(self, session: object) -> None:
        self._inputs: dict[str, Any] = {}
        # `None` where the run is to allocate.
        self._outputs: dict[str, Any] = {}
        self._results: list[Any] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._inputs[name] = memory_at(device_type, element_type, shape, buffer_ptr)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue.numpy()

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise InvalidArgument("buffer_ptr goes with element_type and shape")
        else:
            self._outputs[name] = memory_at(device_type, element_type, shape, buffer_ptr)

    def _run(self, run: Callable[[list[str], dict[str, Any]], list[Any]]) -> None:
        if not self._outputs:
            raise InvalidArgument("no output is bound")
        self._results = run(
            [*self._outputs], {name: on_host(own) for name, own in self._inputs.items()}
        )
        for memory, result in zip(self._outputs.values(), self._results, strict=True):
            if memory is not None:
                fill(memory, result)

    def get_outputs(self) -> list[OrtValue]:
        return [*map(OrtValue, self._results)]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return list(self._results)

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """No effect: a run waits for its inputs."""

    def synchronize_outputs(self) -> None:
        """No effect: a run has finished when it returns."""
