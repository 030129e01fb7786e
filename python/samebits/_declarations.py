"""What a model declares, and the check of what a caller gives."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import as_held, numpy_type
from .errors import InvalidArgument

Source: TypeAlias = str | bytes | os.PathLike[str]
ONNX_NAMES = {"float32": "float", "float64": "double"}


class NodeArg:
    """An input or an output. An axis of its `shape` is a length, a name or `None`."""

    def __init__(
        self,
        name: str,
        elements: str,
        shape: list[int | str | None] | None,
        is_sequence: bool,
        is_optional: bool,
    ) -> None:
        self.name = name
        self.shape = [] if is_sequence or shape is None else shape
        self.type = f"tensor({ONNX_NAMES.get(elements, elements)})"
        self.type = f"seq({self.type})" if is_sequence else self.type
        self.type = f"optional({self.type})" if is_optional else self.type
        self._elements, self._dtype, self._is_sequence = elements, numpy_type(elements), is_sequence

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"

    def _admit(self, value: Any) -> Any:
        if value is None:
            return None
        if self._is_sequence and isinstance(value, list | tuple):
            return [self._admit_array(each) for each in value]
        return self._admit_array(value)

    def _admit_array(self, value: Any) -> NDArray[Any]:
        if type(value) is np.ndarray and value.dtype == self._dtype:
            return as_held(value)
        try:
            array = np.asarray(value)
            # Python's own numbers have no width, so they take the model's.
            if not hasattr(value, "__array__") and array.dtype.kind in "biuf":
                if array.size and array.dtype.kind == "f" and self._dtype.kind != "f":
                    raise ValueError(f"expected {self._elements}, found floats")
                array = np.array(value, self._dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgument(f"input {self.name!r}: {error}") from error
        if array.dtype.name not in (self._elements, self._dtype.name):
            raise InvalidArgument(
                f"input {self.name!r}: expected {self._elements}, found {array.dtype}"
            )
        return as_held(array)

    def _declared(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._declared(each) for each in value]
        return None if value is None else value.astype(self._dtype, copy=False)


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says of it."""

    producer_name: str
    domain: str
    version: int
    description: str
    graph_name: str
    graph_description: str
    custom_metadata_map: dict[str, str]


class Model:
    """A loaded model."""

    def __init__(self, source: Source, integer: bool) -> None:
        if isinstance(source, bytes):
            self.native = _native.Model.from_bytes(source)
        elif isinstance(source, str | os.PathLike):
            self.native = _native.Model.load(source)
        else:
            raise TypeError(f"a model is a path or bytes, and not {type(source).__name__}")
        if integer:
            self.native = self.native.in_integers()
        elif layers := self.native.qdq_layers():
            logging.getLogger("samebits").warning(
                "%d quantized layer(s) run in floats; `integer=True` is quicker, "
                "and has other digests",
                layers,
            )
        self.inputs, self.overridable, self.outputs = (
            [NodeArg(*fields) for fields in group] for group in self.native.declarations()
        )
        self._inputs = {each.name: each for each in self.inputs + self.overridable}
        self._numbers = {each.name: number for number, each in enumerate(self.outputs)}

    def admit(self, feed: Mapping[str, Any]) -> list[tuple[str, Any]]:
        if unknown := feed.keys() - self._inputs.keys():
            raise InvalidArgument(
                f"the model has no input {unknown.pop()!r}, only {[*self._inputs]}"
            )
        return [(name, self._inputs[name]._admit(value)) for name, value in feed.items()]

    def output_number(self, name: str) -> int:
        if name not in self._numbers:
            raise InvalidArgument(f"the model has no output {name!r}, only {[*self._numbers]}")
        return self._numbers[name]
