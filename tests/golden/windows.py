"""Window geometry that convolution and pooling share, for what PyTorch cannot say directly."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

PerAxis = int | Sequence[int]
# One amount, one per axis, (before, after) per axis, "same_upper" or "same_lower".
Padding = PerAxis | Sequence[Sequence[int]] | str


def per_axis(value: PerAxis, axes: int) -> list[int]:
    return [value] * axes if isinstance(value, int) else list(value)


def padding_sides(
    padding: Padding, sizes: Sequence[int], spans: Sequence[int], strides: Sequence[int]
) -> list[tuple[int, int]]:
    if isinstance(padding, str):
        totals = [
            max((size - 1) // stride * stride + span - size, 0)
            for size, span, stride in zip(sizes, spans, strides, strict=True)
        ]
        odd_one_before = {"same_upper": 0, "same_lower": 1}[padding]
        return [((n + odd_one_before) // 2, (n + 1 - odd_one_before) // 2) for n in totals]
    amounts = [padding] * len(sizes) if isinstance(padding, int) else padding
    return [(n, n) if isinstance(n, int) else (n[0], n[1]) for n in amounts]


def pad(input: Tensor, sides: Sequence[tuple[int, int]], value: float = 0.0) -> Tensor:
    """Pads the spatial axes of a channels-first tensor. A negative amount crops."""
    return F.pad(input, [amount for pair in reversed(sides) for amount in pair], value=value)


@dataclass
class Window:
    sizes: list[int]
    kernel: list[int]
    stride: list[int]
    dilation: list[int]
    spans: list[int]
    sides: list[tuple[int, int]]

    @classmethod
    def over(
        cls, input: Tensor, kernel: PerAxis, stride: PerAxis, dilation: PerAxis, padding: Padding
    ) -> "Window":
        """`input` is channels-last."""
        sizes = list(input.shape[1:-1])
        taps, strides, gaps = (per_axis(value, len(sizes)) for value in (kernel, stride, dilation))
        spans = [(k - 1) * gap + 1 for k, gap in zip(taps, gaps, strict=True)]
        return cls(sizes, taps, strides, gaps, spans, padding_sides(padding, sizes, spans, strides))

    @property
    def axes(self) -> int:
        return len(self.sizes)

    @property
    def before(self) -> list[int]:
        return [before for before, _ in self.sides]

    @property
    def symmetric(self) -> bool:
        return all(before == after for before, after in self.sides)

    def padded_evenly(self, source: Tensor) -> tuple[Tensor, list[int]]:
        """A channels-first tensor, and what is left for PyTorch to add on both sides."""
        if self.symmetric:
            return source, self.before
        return pad(source, self.sides), [0] * self.axes

    def overhang(self, ceil_mode: bool) -> list[tuple[int, int]]:
        """How far the last window reaches past the padding, as sides for `pad`."""
        sides = []
        for size, span, stride, (before, after) in zip(
            self.sizes, self.spans, self.stride, self.sides, strict=True
        ):
            room = before + size + after - span
            last_start = (room + ceil_mode * (stride - 1)) // stride * stride
            if ceil_mode and last_start >= before + size:
                last_start -= stride
            sides.append((0, last_start - room))
        return sides
