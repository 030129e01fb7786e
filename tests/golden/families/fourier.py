"""Fourier transforms."""

from collections.abc import Iterator

import torch
from torch import Tensor

from cases import Case, Tolerance, case, scaled_for
from elements import full
from registry import define, operation

define("fft", lambda input, axis, norm=None: torch.fft.fft(input, None, axis, norm))
define("ifft", lambda input, axis, norm=None: torch.fft.ifft(input, None, axis, norm))
define("irfft", lambda input, len, axis, norm=None: torch.fft.irfft(input, len, axis, norm))


@operation()
def rfft(input: Tensor, axis: int, norm: str | None = None, then: int | None = None) -> Tensor:
    """With `then`, an `fft` along that axis follows."""
    return torch.fft.rfftn(input, None, [axis] if then is None else [then, axis], norm)


# A few roundings in each pass, of sums that are as large as the outputs.
PASSES = Tolerance(of_largest=4 * 2.0**-23)
# Each radix, all of them together, and Bluestein's algorithm for an odd length and an even one.
SHAPES = [
    ((2, 1), 1),
    ((2, 16), 1),
    ((6, 3), 0),
    ((1, 5, 9), 1),
    ((7,), 0),
    ((420,), 0),
    ((2, 11), 1),
    ((26, 2), 0),
]


def cases(kind: str, part: str) -> Iterator[Case]:
    bound = scaled_for(kind, PASSES)
    for index, (shape, axis) in enumerate(SHAPES):
        length = shape[axis]
        options = {"axis": axis, "norm": ("backward", "ortho", "forward")[index % 3]}
        half = [length // 2 + 1 if at == axis else size for at, size in enumerate(shape)]
        yield case(f"fft/{length}_{kind}", bound, input=full(kind, *shape), **options)
        yield case(f"rfft/{length}_{part}", bound, input=full(part, *shape), **options)
        yield case(f"irfft/{length}_{kind}", bound, input=full(kind, *half), len=length, **options)
        if length < 100:
            yield case(f"ifft/{length}_{kind}", bound, input=full(kind, *shape), **options)
    yield case(f"rfft/plane_{part}", bound, input=full(part, 2, 4, 6), axis=2, then=1)


CASES = [*cases("c64", "f32"), *cases("c128", "f64")]
