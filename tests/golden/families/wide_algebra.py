"""Moves, reductions, indexing and contraction of 64-bit and complex numbers.

Most are the cases of the other families, with operands of another type.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import inf, nan

from cases import EXACT, FULL_CHAIN, SUMMED, Case, case, scaled_for, ulps
from elements import WIDE_TYPES, drawn, exactly, full
from families import load

OPERANDS = ("input", "operand", "update", "updates", "on_true", "on_false", "lhs", "rhs")
ORDERED = ("reduce_max", "reduce_min", "argmax", "argmin", "top_k")
RENAMED = {"dot_general": "dot", "reduce_mean": "mean"}
# How many of an operation's cases are taken, where that is more than two.
COUNTS = {"scatter": 99, "pad": 6, "gather": 4, "dot_general": 9, "cumsum": 4, "reduce_prod": 4}


def retyped(original: Case, kind: str) -> Case | None:
    op = RENAMED.get(original.op, original.op)
    needs_order = op in ORDERED or original.options.get("mode") in ("min", "max")
    if (needs_order and kind.startswith("c")) or (op == "mean" and kind == "i64"):
        return None
    label = original.name.partition("/")[2].removesuffix("f32").rstrip("_")
    shapes = {
        key: x.shape for key, x in original.inputs.items() if key in OPERANDS or op == "concatenate"
    }
    # A complex product's error follows its magnitude.
    is_product = op == "reduce_prod" or original.options.get("mode") == "multiply"
    bound = FULL_CHAIN if is_product or original.tolerance != EXACT else EXACT
    operands = {key: full(kind, *shape) for key, shape in shapes.items()}
    new = case(f"{op}/{label}_as_{kind}", scaled_for(kind, bound), **operands, **original.options)
    return replace(new, inputs=original.inputs | new.inputs)


def borrowed() -> Iterator[Case]:
    taken: dict[str, int] = {}
    families = ("structure", "rearranging", "indexing", "reductions", "dot")
    selects = [one for one in load("algebra") if one.name == "select/f32"]
    for original in (*selects, *(one for family in families for one in load(family))):
        operands = [
            x
            for key, x in original.inputs.items()
            if key in OPERANDS or original.op == "concatenate"
        ]
        if "special" in original.name or not all(x.dtype == x.float().dtype for x in operands):
            continue
        taken[original.op] = taken.get(original.op, 0) + 1
        if taken[original.op] <= COUNTS.get(original.op, 2):
            yield from filter(None, (retyped(original, kind) for kind in WIDE_TYPES))


# Values that differ in only one of their two words.
ROWS: dict[str, list[list[float]]] = {
    "f64": [
        [1 + 2**-52, 1, 1 + 2**-51, 1 + 2**-52],
        [-1 - 2**-52, -1, 2, -1 - 2**-30],
        [5e-324, 0, -0.0, -5e-324],
        [1, nan, inf, nan],
        [-inf] * 4,
    ],
    "i64": [
        [2**53 + 1, 2**53, 2**53 + 2, 2**53 + 1],
        [2**32, 2**31, -(2**31), 2**33 - 1],
        [-(2**63)] * 4,
        [2**63 - 1, -1, 2**63 - 1, 0],
    ],
}


def ordered(kind: str) -> Iterator[Case]:
    rows = exactly(kind, ROWS[kind])
    for op in ("reduce_max", "reduce_min", "reduce_sum"):
        yield case(
            f"{op}/close_{kind}",
            scaled_for(kind, ulps(1)) if op == "reduce_sum" else EXACT,
            input=rows,
            axes=[1],
        )
        yield case(f"{op}/empty_{kind}", EXACT, input=full(kind, 2, 0), axes=[1])
    for op in ("argmax", "argmin"):
        yield case(f"{op}/close_{kind}", EXACT, input=rows, axis=1)
    for extreme in ("largest", "smallest"):
        yield case(f"top_k/close_{extreme}_{kind}", EXACT, input=rows, k=4, axis=1, extreme=extreme)


MATMUL = {"batch": [], "contracting": [[1, 0]]}
CASES = [
    *borrowed(),
    *ordered("f64"),
    *ordered("i64"),
    case("reduce_prod/empty_c64", EXACT, input=full("c64", 2, 0), axes=[1]),
    case("dot/i32", EXACT, lhs=drawn("i32", 3, 7), rhs=drawn("i32", 7, 2), **MATMUL),
    *(
        case(
            f"dot/blocks_{kind}",
            scaled_for(kind, FULL_CHAIN),
            lhs=full(kind, 4, 300),
            rhs=full(kind, 300, 3),
            **MATMUL,
        )
        for kind in ("f64", "c64")
    ),
    *(
        case(
            f"dot_general_with_conj/{left:d}{right:d}_{kind}",
            scaled_for(kind, SUMMED),
            lhs=full(kind, 3, 7),
            rhs=full(kind, 7, 2),
            conj_lhs=left,
            conj_rhs=right,
            **MATMUL,
        )
        for kind in ("f64", "c64", "c128")
        for left, right in ((True, False), (False, True), (True, True))
    ),
]
