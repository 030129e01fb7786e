"""NumPy's element types, and the few that the kernels hold them in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InvalidArgument

# By name, since NumPy knows the narrowest types only once `ml_dtypes` has been imported.
HELD_AS: dict[str, np.dtype[Any]] = {
    name: np.dtype(held)
    for held, names in {
        "float32": "float32 float16 bfloat16",
        "float64": "float64",
        "bool": "bool",
        "uint8": "uint8",
        "int32": "int32 int16 int8 int4 int2 uint16 uint4 uint2",
        # A uint64 keeps its bits.
        "int64": "int64 uint32 uint64",
    }.items()
    for name in names.split()
}
HELD = frozenset(HELD_AS.values())


def as_held(array: NDArray[Any]) -> NDArray[Any]:
    """The array itself, if the kernels can read it where it lies."""
    if array.dtype in HELD and array.flags.aligned:
        return array
    if array.dtype.name not in HELD_AS:
        raise InvalidArgument(f"arrays of {array.dtype} are not supported")
    return array.astype(HELD_AS[array.dtype.name])


def numpy_type(name: str) -> np.dtype[Any]:
    """The type of that name or, if NumPy lacks it, the one that holds its values."""
    return np.dtype(np.sctypeDict.get(name, HELD_AS[name]))
