"""Elementwise algebra on floats, integers and masks."""

from math import inf, nan, pi

import numpy as np
import torch
from torch import Tensor

from cases import EXACT, case, literal, ulps, uniform
from elements import SPECIAL, TYPES, drawn, signed, special_pairs, tied, written
from registry import define, operation

COMPARISONS = {
    "equal": torch.eq,
    "not_equal": torch.ne,
    "less": torch.lt,
    "less_equal": torch.le,
    "greater": torch.gt,
    "greater_equal": torch.ge,
}

for name in ("abs", "conj", "floor", "ceil", "round", "sin", "cos", "rsqrt", "logical_not"):
    define(name, getattr(torch, name))
define("clamp", torch.clamp)
define("int_neg", torch.neg)
define("pow", lambda lhs, rhs: torch.pow(lhs, rhs))
define("maximum", lambda lhs, rhs: torch.maximum(lhs, rhs))
define("minimum", lambda lhs, rhs: torch.minimum(lhs, rhs))
define("logical_and", lambda lhs, rhs: lhs & rhs)
define("logical_or", lambda lhs, rhs: lhs | rhs)
define("compare", lambda lhs, rhs, comparison: COMPARISONS[comparison](lhs, rhs))
define("select", lambda condition, on_true, on_false: torch.where(condition, on_true, on_false))
# In 64 bits nothing overflows, and storing the result wraps it.
define("int_add", lambda lhs, rhs: lhs.long() + rhs)
define("int_sub", lambda lhs, rhs: lhs.long() - rhs)
define("int_mul", lambda lhs, rhs: lhs.long() * rhs)
define("int_div", lambda lhs, rhs: torch.div(lhs.long(), rhs, rounding_mode="trunc"))


@operation(timed_instead=torch.sign)
def sign(input: Tensor) -> Tensor:
    """StableHLO's. PyTorch's turns NaN and -0 into +0."""
    if input.is_complex():
        return input.sgn()
    return torch.where((input == 0) | input.isnan(), input, input.sign())


@operation(timed_instead=lambda lhs, rhs: torch.fmod(lhs, rhs))
def remainder(lhs: Tensor, rhs: Tensor) -> Tensor:
    wide = lhs if lhs.is_floating_point() else lhs.long()
    with np.errstate(invalid="ignore"):
        return torch.from_numpy(np.fmod(wide.numpy(), rhs.numpy()))


NUMBERS = ("f32", "i32")
HALVES = [nan, inf, -inf, 0.0, -0.0, 0.5, -0.5, 1.5, -2.5, 0.49999997, -1e-20, 8388607.5, -3e9]
ANGLES = [nan, inf, -inf, 0.0, -0.0, 1e-20, pi, -pi / 2, 131072, 131072.02, 1e9, -1e22, 3.4e38]
DIVISORS = written("i32", [value for value in SPECIAL["i32"] if value != 0])

CASES = [
    *(
        one
        for op in ("abs", "sign", "conj")
        for kind in NUMBERS
        for one in (
            case(f"{op}/{kind}", EXACT, input=signed(kind, 3, 7)),
            case(f"{op}/special_{kind}", EXACT, input=written(kind, SPECIAL[kind])),
        )
    ),
    *(case(op, EXACT, input=signed("f32", 3, 7)) for op in ("floor", "ceil", "round")),
    *(case(f"{op}/special", EXACT, input=literal(HALVES)) for op in ("floor", "ceil", "round")),
    *(case(op, ulps(2), input=uniform(3, 23, low=-20, high=20)) for op in ("sin", "cos")),
    *(case(f"{op}/special", ulps(2), input=literal(ANGLES)) for op in ("sin", "cos")),
    case("rsqrt", ulps(2), input=uniform(3, 23, low=0, high=100)),
    case("rsqrt/special", ulps(2), input=literal(SPECIAL["f32"])),
    case("pow", ulps(4), lhs=uniform(5, 1, low=0, high=9), rhs=uniform(7, low=-9, high=9)),
    case("pow/special", ulps(4), **special_pairs("f32")),
    case(
        "pow/negative_bases",
        ulps(4),
        lhs=literal([[-1.0], [-1.0000001], [-7.3]]),
        rhs=literal([3, -4, 0.3, 16777215, 16777216, -3e30]),
    ),
    case("remainder/f32", EXACT, lhs=uniform(5, 1, low=-1e9, high=1e9), rhs=signed("f32", 7)),
    case("remainder/special_f32", EXACT, **special_pairs("f32")),
    *(
        one
        for op in ("remainder", "int_div")
        for one in (
            case(f"{op}/i32", EXACT, lhs=signed("i32", 5, 1), rhs=written("i32", [3, -977, 70001])),
            case(f"{op}/special_i32", EXACT, lhs=special_pairs("i32")["lhs"], rhs=DIVISORS),
        )
    ),
    *(
        one
        for op, kinds in (
            ("maximum", NUMBERS),
            ("minimum", NUMBERS),
            ("int_add", ["i32"]),
            ("int_sub", ["i32"]),
            ("int_mul", ["i32"]),
        )
        for kind in kinds
        for one in (
            case(f"{op}/{kind}", EXACT, lhs=signed(kind, 5, 1), rhs=signed(kind, 7)),
            case(f"{op}/special_{kind}", EXACT, **special_pairs(kind)),
        )
    ),
    case("int_neg", EXACT, input=written("i32", SPECIAL["i32"])),
    *(
        case(f"compare/{name}_{kind}", EXACT, **special_pairs(kind), comparison=name)
        for name in COMPARISONS
        for kind in NUMBERS
    ),
    # Some of these bounds cross.
    *(
        case(
            f"clamp/{kind}",
            EXACT,
            input=signed(kind, 5, 7),
            min=signed(kind, 5, 1),
            max=tied(kind, 7),
        )
        for kind in NUMBERS
    ),
    case(
        "clamp/special",
        EXACT,
        input=literal([[nan, inf, -inf, 0.5]] * 3),
        min=literal([[nan], [-inf], [1.0]]),
        max=literal([1.0, inf, 2.0, nan]),
    ),
    *(
        case(
            f"select/{kind}",
            EXACT,
            condition=drawn("bool", 5, 7),
            on_true=drawn(kind, 5, 1),
            on_false=drawn(kind, 7),
        )
        for kind in TYPES
    ),
    case(
        "select/special",
        EXACT,
        condition=written("bool", [[1], [0]]),
        on_true=literal([nan, -0.0, 1.0]),
        on_false=literal([[[inf]], [[-0.0]]]),
    ),
    *(
        case(op, EXACT, lhs=written("bool", [[0], [1]]), rhs=written("bool", [0, 1, 1]))
        for op in ("logical_and", "logical_or")
    ),
    case("logical_not", EXACT, input=drawn("bool", 3, 7)),
]
