"""Elementwise functions and casts of 64-bit and complex numbers."""

from collections.abc import Callable, Iterator, Sequence
from math import inf, nan, pi

import mpmath
import numpy as np
import torch
from torch import Tensor

from cases import EXACT, Case, Tolerance, case, scaled_for, ulps
from elements import TYPES, WIDE_TYPES, drawn, exactly, full
from families.algebra import COMPARISONS
from families.casts import VALUES
from registry import define, operation

NUMPY: dict[str, Callable[..., np.ndarray]] = {
    "neg": np.negative,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "round": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


def bare_numpy(function: str, **operands: Tensor) -> np.ndarray:
    return (NUMPY.get(function) or getattr(np, function))(*(x.numpy() for x in operands.values()))


def in_numpy(function: str, **operands: Tensor) -> Tensor:
    with np.errstate(all="ignore"):
        return torch.from_numpy(np.asarray(bare_numpy(function, **operands)))


def precisely(function: Callable[..., complex], *operands: Tensor) -> Tensor:
    """For finite numbers, where NumPy overflows on the way or loses digits."""
    with mpmath.workprec(2200):
        each = np.vectorize(lambda *z: complex(function(*map(mpmath.mpc, z))), [np.complex128])
        return torch.from_numpy(each(*(operand.numpy() for operand in operands)))


@operation(library="NumPy", timed_instead=bare_numpy)
def unary(input: Tensor, function: str) -> Tensor:
    if not input.is_complex() and not input.is_floating_point() and function != "neg":
        return input
    if input.is_complex() and function in ("log1p", "expm1") and input.imag.all():
        return precisely(getattr(mpmath, function), input)
    result = in_numpy(function, input=input)
    if not input.is_complex() and function in ("sin", "cos"):
        ordinary = input.isfinite() & (input != 0)
        result[ordinary] = precisely(getattr(mpmath, function), input[ordinary]).real
    return result


@operation(library="NumPy", timed_instead=bare_numpy)
def binary(lhs: Tensor, rhs: Tensor, function: str) -> Tensor:
    if function == "div" and lhs.is_complex() and rhs.all():
        return precisely(lambda a, b: a / b, lhs, rhs)
    if function == "div" and not lhs.is_complex() and not lhs.is_floating_point():
        # Towards zero. The one quotient that overflows wraps.
        a, b = lhs.numpy(), rhs.numpy()
        with np.errstate(all="ignore"):
            return torch.from_numpy((a - np.fmod(a, b)) // b)
    return in_numpy(function, lhs=lhs, rhs=rhs)


define("complex", lambda lhs, rhs: torch.complex(*torch.broadcast_tensors(lhs, rhs)))
define("real", torch.real)
define("substitute", lambda input, old, new: input.masked_fill(input == old, new))
define(
    "mul_add",
    lambda input, factor, addend: precisely(lambda a, b, c: a * b + c, input, factor, addend).real,
)
define("imag", torch.imag)
define("complex_abs", lambda input: in_numpy("abs", input=input))

HUGE, TINY, LEAST = 1.7976931348623157e308, 2.2250738585072014e-308, 5e-324
SPECIAL: dict[str, list[float]] = {
    "f64": [
        nan,
        inf,
        -inf,
        0.0,
        -0.0,
        1.0,
        -1.0,
        0.5,
        -2.5,
        -3.0,
        2.0**53 + 2,
        HUGE,
        -TINY,
        3 * LEAST,
    ],
    "i64": [
        -(2**63),
        -(2**63) + 1,
        2**63 - 1,
        0,
        1,
        -1,
        -7,
        2**31,
        -(2**32),
        2**53 + 1,
        3037000500,
    ],
}
EDGES = [
    *SPECIAL["f64"],
    *(1.5, 0.49999999999999994, 2.0**52 - 0.5, 1e-17, 709.782712893384, 709.7827128933841),
    *(-708.5, -740.0, -746.0, 19.1, pi, -pi / 2, 2.0**30, 2.0**30 + 1, 1e22),
    # The f64 that is nearest to a multiple of a quarter turn.
    6381956970095103 * 2.0**797,
]
ROUNDINGS = ("neg", "floor", "ceil", "round")
ANALYTIC = ("sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh")
CUT = [complex(x, zero) for x in (-4.0, -1.5, -0.5, 2.0) for zero in (0.0, -0.0)]
NOT_FINITE = [
    complex(a, b) for a in (inf, -inf, nan, 0.0, -0.0) for b in (inf, -inf, nan, 0.0, 1.0)
]
ENDS = {
    "c128": [
        complex(HUGE, HUGE),
        complex(-HUGE, 1e300),
        complex(3e-310, -4e-310),
        -1e-200 + 1e-170j,
    ],
    "c64": [
        complex(3.4e38, 3.4e38),
        complex(-3.4e38, 1e30),
        complex(3e-41, -4e-41),
        -1e-30 + 1e-25j,
    ],
}
# The results are finite, though an exponential on the way is not.
STEEP = {
    "exp": [710 + 0.8j, 1300 + 1e-300j, 710 + 0j, -700 + 2j],
    "expm1": [710 + 0.8j, 1e-20 + 1e-12j, -50 + 1j],
    "sin": [0.8 + 710.5j, 1e-200 - 1000j, 1e-20 + 1e-20j],
    "cos": [0.8 - 710.5j, 1e-20 + 1e-20j],
    "tanh": [300 + 1j, -21 + 2j, 1e-20 + 1e-20j, 1e-5 + pi / 2 * 1j, 800 + 1j],
    "log": [0.6 + 0.8j, 1 + 1e-10j, 0.9999999 + 0.0004j],
    "log1p": [1e-20 + 1e-20j, -1e-10 + 1e-4j, -0.4 + 0.8j, 1e200 - 1e200j],
}
# A complex result's error follows its magnitude, which either part may be far below.
OF_MAGNITUDE = Tolerance(of_largest=4 * 2.0**-23)


def pairs(kind: str, values: Sequence[complex]) -> dict[str, object]:
    return {"lhs": exactly(kind, [[value] for value in values]), "rhs": exactly(kind, values)}


def real_cases() -> Iterator[Case]:
    for function in (*ROUNDINGS, *ANALYTIC):
        bound = EXACT if function in (*ROUNDINGS, "sqrt") else scaled_for("f64", ulps(2))
        yield case(f"unary/{function}_f64", bound, input=full("f64", 3, 11), function=function)
        yield case(
            f"unary/{function}_edges_f64", bound, input=exactly("f64", EDGES), function=function
        )
    yield case("unary/exp_f32", ulps(2), input=drawn("f32", 9), function="exp")
    yield case("binary/mul_i32", EXACT, lhs=drawn("i32", 9), rhs=drawn("i32", 9), function="mul")
    yield case(
        "substitute/zeros",
        EXACT,
        input=exactly("f32", [0.0, -0.0, 1.5, nan, inf]),
        old=0.0,
        new=2.0,
    )
    integers: dict[str, dict[str, object]] = {
        "i32": {"lhs": drawn("i32", 5, 1), "rhs": drawn("i32", 7)},
        "i64": pairs("i64", SPECIAL["i64"]),
    }
    for kind, operands in integers.items():
        for function in ("bitwise_and", "bitwise_or", "bitwise_xor"):
            yield case(f"binary/{function}_{kind}", EXACT, **operands, function=function)
    for kind in ("f32", "f64"):
        terms = {"input": full(kind, 5, 7), "factor": full(kind, 7), "addend": full(kind, 5, 1)}
        yield case(f"mul_add/{kind}", EXACT, **terms)
    for function in ROUNDINGS:
        yield case(
            f"unary/{function}_i64", EXACT, input=exactly("i64", SPECIAL["i64"]), function=function
        )
    for kind, special in SPECIAL.items():
        drawn_pair = {"lhs": full(kind, 5, 1), "rhs": full(kind, 7)}
        divisors = special if kind == "f64" else [value for value in special if value]
        for function in ("add", "sub", "mul", "div", *["pow"] * (kind == "f64")):
            bound = scaled_for(kind, ulps(4)) if function == "pow" else EXACT
            values = pairs(kind, divisors if function == "div" else special)
            yield case(f"binary/{function}_{kind}", bound, **drawn_pair, function=function)
            yield case(f"binary/{function}_special_{kind}", bound, **values, function=function)
        for op in ("maximum", "minimum", "remainder"):
            yield case(f"{op}/{kind}", EXACT, **drawn_pair)
            yield case(
                f"{op}/special_{kind}",
                EXACT,
                **pairs(kind, divisors if op == "remainder" else special),
            )
        for op in ("abs", "sign", "conj"):
            yield case(f"{op}/{kind}", EXACT, input=exactly(kind, special))
        for name in COMPARISONS:
            yield case(f"compare/{name}_{kind}", EXACT, **pairs(kind, special), comparison=name)
        yield case(
            f"clamp/{kind}", EXACT, input=full(kind, 5, 7), min=full(kind, 5, 1), max=full(kind, 7)
        )


def complex_cases(kind: str) -> Iterator[Case]:
    normwise, partwise = scaled_for(kind, OF_MAGNITUDE), scaled_for(kind, ulps(4))
    drawn_pair = {"lhs": full(kind, 5, 1, size=2), "rhs": full(kind, 7, size=2)}
    ends = exactly(kind, ENDS[kind])
    for function in ("neg", *ANALYTIC):
        yield case(
            f"unary/{function}_{kind}", normwise, input=full(kind, 3, 7, size=2), function=function
        )
    for function in ("sqrt", "rsqrt", "log", "log1p"):
        yield case(
            f"unary/{function}_cut_{kind}", partwise, input=exactly(kind, CUT), function=function
        )
    for function in ("sqrt", "log"):
        yield case(
            f"unary/{function}_ends_{kind}_subnormal", partwise, input=ends, function=function
        )
        yield case(
            f"unary/{function}_not_finite_{kind}",
            partwise,
            input=exactly(kind, NOT_FINITE),
            function=function,
        )
    for function, values in STEEP.items() if kind == "c128" else ():
        yield case(
            f"unary/{function}_steep_{kind}",
            partwise,
            input=exactly(kind, values),
            function=function,
        )
    for function in ("add", "sub", "mul", "div", "pow"):
        yield case(f"binary/{function}_{kind}", normwise, **drawn_pair, function=function)
    yield case(
        f"binary/div_ends_{kind}_subnormal",
        partwise,
        lhs=ends,
        rhs=exactly(kind, [z.imag / 2 + z.real / 3 * 1j for z in ENDS[kind]]),
        function="div",
    )
    yield case(
        f"binary/div_by_zero_{kind}",
        EXACT,
        lhs=exactly(kind, [1 - 2j, 3, 0]),
        rhs=exactly(kind, 0),
        function="div",
    )
    powers = exactly(kind, [[0.5], [-1.5], [0.25 + 0.5j], [0], [2]])
    yield case(
        f"binary/pow_cut_{kind}", normwise, lhs=exactly(kind, CUT), rhs=powers, function="pow"
    )
    yield case(
        f"binary/pow_of_zero_{kind}", EXACT, lhs=exactly(kind, 0), rhs=powers, function="pow"
    )
    for op in ("real", "imag", "conj", "sign", "complex_abs"):
        yield case(
            f"{op}/{kind}",
            partwise if op in ("sign", "complex_abs") else EXACT,
            input=full(kind, 3, 7),
        )
    yield case(f"sign/zero_{kind}", EXACT, input=exactly(kind, [0, -2j]))
    yield case(
        f"complex_abs/ends_{kind}_subnormal", partwise, input=exactly(kind, ENDS[kind] + NOT_FINITE)
    )
    for name in ("equal", "not_equal"):
        values = [0, -0.0, 1, 1j, 1 + 1j, complex(1, nan)]
        yield case(f"compare/{name}_{kind}", EXACT, **pairs(kind, values), comparison=name)
    part = "f32" if kind == "c64" else "f64"
    yield case(f"complex/{part}", EXACT, lhs=full(part, 5, 1), rhs=full(part, 3))


# Ties of f32, its overflow and its subnormals, and the ends of the integers.
DOUBLES = [
    *SPECIAL["f64"],
    *(
        1 + 2**-24,
        1 + 3 * 2**-24,
        1 + 2**-24 + 2**-52,
        2.0**128 - 2.0**103,
        2.0**128 - 2.0**103 - 2.0**75,
    ),
    *(
        2.0**-150,
        3 * 2.0**-150,
        1e-40,
        255.9,
        2**31 - 0.5,
        -(2**31) - 0.5,
        2.0**63,
        -(2.0**63),
        9.2e18,
    ),
]
WIDE_VALUES: dict[str, list[complex] | list[float]] = {
    "f64": DOUBLES,
    # The last two round to an f64 that is a tie of f32.
    "i64": [*SPECIAL["i64"], 2**53 + 3, 256, 2**24 + 1, 2**60 + 2**36 + 1, -(2**60) - 2**36 - 1],
    "c64": [0, 1j, -2.5 + 3j, complex(nan, 0), complex(3e9, inf)],
    "c128": [0, 1e-300j, 0.1 + 0.2j, complex(2**53 + 2, -HUGE), complex(0, nan)],
}

CASES = [
    *real_cases(),
    *complex_cases("c64"),
    *complex_cases("c128"),
    *(
        case(f"cast/special_{kind}_to_{to}", EXACT, input=exactly(kind, values), to=to)
        for kind, values in (VALUES | WIDE_VALUES).items()
        for to in TYPES | WIDE_TYPES
        if kind in WIDE_TYPES or to in WIDE_TYPES
    ),
]
