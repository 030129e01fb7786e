"""Moves between axis orders."""

from cases import EXACT, case, uniform
from registry import channels_first, channels_last, define

define("transpose_2d", lambda input: input.T.contiguous())
define("nchw_to_nhwc", lambda input: channels_last(input).contiguous())
define("nhwc_to_nchw", lambda input: channels_first(input).contiguous())
define("kernel_from_pytorch", lambda weight: weight.movedim((0, 1), (-1, -2)).contiguous())

SHAPES = ((9, 17), (2, 3, 5), (2, 3, 4, 5), (2, 4, 3, 2, 5))

CASES = [
    case("transpose_2d", EXACT, input=uniform(*SHAPES[0])),
    *(
        case(f"{op}/rank_{len(shape)}", EXACT, input=uniform(*shape))
        for op in ("nchw_to_nhwc", "nhwc_to_nchw")
        for shape in SHAPES[1:]
    ),
    *(
        case(f"kernel_from_pytorch/rank_{len(shape)}", EXACT, weight=uniform(*shape))
        for shape in SHAPES
    ),
]
