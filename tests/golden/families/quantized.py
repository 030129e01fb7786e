"""Quantized tensors. tests/support/src/table/quantized.rs says how a case spells one."""

from collections.abc import Callable
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import torch
from torch import Tensor

from cases import EXACT, SUMMED, Recipe, case, literal, positive, ulps, uniform
from families.conv import conv, depthwise_conv
from families.conv_transpose import conv_transpose
from families.structure import sliced
from registry import define, operation

Arguments = dict[str, Any]
TYPES = {
    "i8": np.int8,
    "u8": np.uint8,
    "i4": ml_dtypes.int4,
    "u4": ml_dtypes.uint4,
    "i2": ml_dtypes.int2,
    "u2": ml_dtypes.uint2,
}


def limits(kind: str) -> tuple[int, int]:
    info = ml_dtypes.iinfo(TYPES[kind])
    return int(info.min), int(info.max)


def sides(shape: tuple[int, ...], axis: int | None, blocks: list[int] | None) -> list[int]:
    return blocks or [1 if index == axis else length for index, length in enumerate(shape)]


def spread(arguments: Arguments, name: str, part: str, shape: torch.Size) -> Tensor:
    """The scale or the zero point of each element."""
    if (values := arguments.get(f"{name}_{part}")) is None:
        return torch.zeros(shape, dtype=torch.float64)
    block = sides(shape, arguments.get(f"{name}_axis"), arguments.get(f"{name}_blocks"))
    values = values.reshape([-(-length // side) for length, side in zip(shape, block, strict=True)])
    for axis, (length, side) in enumerate(zip(shape, block, strict=True)):
        values = values.repeat_interleave(side, axis).narrow(axis, 0, length)
    return values.double()


def codes(arguments: Arguments, name: str) -> Tensor:
    """The benchmarks hold signed 8-bit codes as bytes."""
    is_signed_bytes = arguments[name].dtype == torch.uint8 and arguments[f"{name}_type"] == "i8"
    return arguments[name].view(torch.int8) if is_signed_bytes else arguments[name]


def centred(arguments: Arguments, name: str) -> Tensor:
    return codes(arguments, name) - spread(arguments, name, "zero_points", arguments[name].shape)


def values(arguments: Arguments, name: str) -> Tensor:
    if arguments[name].is_floating_point():
        return arguments[name]
    return centred(arguments, name) * spread(arguments, name, "scales", arguments[name].shape)


def packed(codes: Tensor, kind: str) -> Tensor:
    """As ONNX stores them."""
    stored = onnx.numpy_helper.from_array(codes.int().numpy().astype(TYPES[kind]))
    return torch.tensor(list(stored.raw_data), dtype=torch.uint8)


@operation("requantize")
def quantize(**arguments: Any) -> Tensor:
    """ONNX's QuantizeLinear, whose quotient is an f32."""
    input, kind = values(arguments, "input").float(), arguments["output_type"]
    scales, points = (
        spread(arguments, "output", part, input.shape) for part in ("scales", "zero_points")
    )
    steps = (input / scales.float()).round().nan_to_num(0.0)
    return packed((steps + points).clamp(*limits(kind)), kind)


@operation()
def calibrate(
    finite: Tensor,
    output_type: str,
    symmetric: bool,
    output_axis: int | None = None,
    output_blocks: list[int] | None = None,
) -> list[Tensor]:
    low = high = finite
    for axis, side in enumerate(sides(finite.shape, output_axis, output_blocks)):
        low = torch.cat([part.amin(axis, True) for part in low.split(side, axis)], axis)
        high = torch.cat([part.amax(axis, True) for part in high.split(side, axis)], axis)
    shape = low.shape if output_blocks else [] if output_axis is None else [-1]
    low, high = low.clamp(max=0).reshape(shape), high.clamp(min=0).reshape(shape)
    least, most = limits(output_type)
    if not symmetric:
        scales = (high - low) / (most - least)
        return [scales, (least - low / scales).round().int()]
    middle = (least + most + 1) // 2
    scales = torch.maximum(-low, high) / (most - middle)
    return [scales, torch.full(scales.shape, middle)] if middle else [scales]


def define_move(name: str, move: Callable[[Tensor, Arguments], Tensor]) -> None:
    define(
        f"quantized_{name}",
        lambda **given: [move(x, given) for x in (given["input"], values(given, "input"))],
    )


def signed_slice(input: Tensor, given: Arguments) -> Tensor:
    """NumPy's, because PyTorch has no negative steps."""
    ranges = tuple(map(slice, given["starts"], given["limits"]))
    steps = tuple(slice(None, None, stride) for stride in given["strides"])
    return torch.from_numpy(input.numpy()[ranges][steps].copy())


def window(arguments: Arguments) -> Arguments:
    return {
        key: arguments[key]
        for key in ("bias", "stride", "dilation", "padding", "output_padding", "groups")
        if key in arguments
    }


@cache
def matmul_integer_session(types: tuple[tuple[str, np.dtype], ...], threads: int) -> Any:
    import onnxruntime

    helper, names = onnx.helper, dict(types)
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
        for name, dtype in types
    ]
    order = [
        name if name in names else ""
        for name in ("lhs", "rhs", "lhs_zero_points", "rhs_zero_points")
    ]
    sums = helper.make_tensor_value_info("sums", onnx.TensorProto.INT32, None)
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", order, ["sums"])], "peer", inputs, [sums]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def matmul_integer(**arguments: Any) -> Tensor:
    """ONNX Runtime's. Without VNNI its sums of u8 by i8 saturate, so it is no oracle."""
    feed = {name: codes(arguments, name).numpy() for name in ("lhs", "rhs")}
    for name in ("lhs", "rhs"):
        if (points := arguments.get(f"{name}_zero_points")) is not None:
            feed[f"{name}_zero_points"] = points.numpy().astype(feed[name].dtype)
    types = tuple((name, array.dtype) for name, array in feed.items())
    return torch.from_numpy(
        matmul_integer_session(types, torch.get_num_threads()).run(None, feed)[0]
    )


define("pack_codes", lambda input, input_type, **_: packed(input, input_type))
define("dequantize", lambda **given: values(given, "input"))
define("dequantize_to_f16", lambda **given: values(given, "input").float().half())
define("dequantize_to_bf16", lambda **given: values(given, "input").float().bfloat16())
define_move("reshape", lambda x, given: x.reshape(given["shape"]))
define_move("expand", lambda x, given: x.expand(given["shape"]))
define_move("swap_axes", lambda x, given: x.swapaxes(given["first"], given["second"]))
define_move("permute", lambda x, given: x.permute(given["order"]))
define_move("flip", lambda x, given: x.flip(given["axes"]))
define_move("select", lambda x, given: x.index_select(given["axis"], given["indices"]))
define_move("slice", lambda x, given: sliced(x, given["starts"], given["limits"], given["strides"]))
define_move("slice_signed", signed_slice)
define(
    "integer_matmul",
    lambda **given: (centred(given, "lhs") @ centred(given, "rhs")).int(),
    timed_instead=matmul_integer,
    library="ONNX Runtime",
)
define("quantized_matmul", lambda **given: values(given, "lhs") @ values(given, "rhs"))
define(
    "integer_conv",
    lambda **given: conv(centred(given, "input"), centred(given, "kernel"), **window(given)).int(),
)
define(
    "quantized_conv",
    lambda **given: conv(values(given, "input"), values(given, "kernel"), **window(given)),
)
define(
    "quantized_conv_transpose",
    lambda **given: conv_transpose(
        values(given, "input"), values(given, "kernel"), **window(given)
    ),
)
define(
    "quantized_depthwise_conv",
    lambda **given: depthwise_conv(
        values(given, "input"), values(given, "kernel"), **window(given)
    ),
)


def any_codes(kind: str, shape: list[int]) -> Recipe:
    least, most = limits(kind)
    return Recipe(lambda random: np.array(random.randint(least, most + 1, shape), np.int32))


def params(
    name: str,
    kind: str,
    shape: list[int],
    affine: bool = False,
    axis: int | None = None,
    blocks: list[int] | None = None,
) -> Arguments:
    grid = [] if axis is None else [shape[axis]]
    if blocks:
        grid = [-(-length // side) for length, side in zip(shape, blocks, strict=True)]
    parts = {"type": kind, "axis": axis, "blocks": blocks, "scales": positive(*grid)}
    parts["zero_points"] = any_codes(kind, grid) if affine else None
    return {f"{name}_{key}": part for key, part in parts.items() if part is not None}


def coded(name: str, kind: str, shape: list[int], **others: Any) -> Arguments:
    return {name: any_codes(kind, shape)} | params(name, kind, shape, **others)


SHAPE = [3, 5, 7]
SCHEMES: dict[str, Arguments] = {
    "u8_tensor": dict(affine=True),
    "i8_channel": dict(axis=1),
    "i4_blocks": dict(blocks=[1, 5, 4]),
    "u4_channel": dict(affine=True, axis=2),
    "i2_blocks": dict(affine=True, blocks=[2, 2, 7]),
    "u2_tensor": dict(),
}
TIES = [0.5, 1.5, 2.5, -0.5, -1.5, 127.5, -128.5, 3e38, -3e38, np.inf, -np.inf, np.nan, -0.0]
BLOCKED = coded("input", "i4", [4, 6, 10], affine=True, blocks=[2, 4, 5])
# A column for each scale: ties in f16 and in bf16, f16's subnormals, and past its largest number.
HALF_EDGES: Arguments = dict(
    input=literal([[code] * 4 for code in (-128, -1, 0, 1, 3, 127)], np.int32),
    input_type="i8",
    input_axis=1,
    input_scales=literal([1 + 2**-11, 1 + 2**-8, 2**-25, 516.0]),
)
MATMULS: dict[str, Arguments] = {
    "u8_i8": coded("lhs", "u8", [5, 37], affine=True) | coded("rhs", "i8", [37, 9]),
    "u8_u8": coded("lhs", "u8", [7, 20], affine=True, axis=0)
    | coded("rhs", "u8", [20, 3], affine=True, axis=1),
    "i8_i8_long": coded("lhs", "i8", [2, 1030]) | coded("rhs", "i8", [1030, 2], axis=1),
    "blocks": coded("lhs", "i8", [3, 40], blocks=[1, 16])
    | coded("rhs", "u4", [40, 6], affine=True, blocks=[12, 2]),
    "batches": coded("lhs", "i2", [2, 1, 3, 8], axis=0)
    | coded("rhs", "i4", [4, 8, 5], affine=True, axis=0),
}
CONVS: dict[str, Arguments] = {
    "padded": coded("input", "u8", [2, 5, 6, 3], affine=True)
    | coded("kernel", "i8", [3, 2, 3, 4], axis=3)
    | dict(padding=[[1, 2], [0, 1]], stride=[2, 1]),
    "groups": coded("input", "i8", [2, 9, 10], affine=True, axis=0)
    | coded("kernel", "u8", [3, 5, 6], affine=True, axis=2)
    | dict(padding="same_lower", dilation=2, groups=2),
    "blocks_3d": coded("input", "u8", [1, 3, 2, 4, 8], affine=True)
    | coded("kernel", "i4", [2, 1, 3, 8, 2], blocks=[2, 1, 3, 4, 1]),
}

CASES = [
    *(
        one
        for label, scheme in SCHEMES.items()
        for kind, most in [(label[:2], 2.0 ** int(label[1]))]
        for one in (
            case(
                f"quantize/{label}",
                EXACT,
                input=uniform(*SHAPE, low=-most, high=most),
                **params("output", kind, SHAPE, **scheme),
            ),
            case(f"dequantize/{label}", EXACT, **coded("input", kind, SHAPE, **scheme)),
            case(f"pack_codes/{kind}", EXACT, **coded("input", kind, [9])),
            case(
                f"calibrate/{label}",
                ulps(2),
                finite=uniform(*SHAPE, low=-1.0, high=2.0),
                output_type=kind,
                symmetric="affine" not in scheme,
                **{f"output_{key}": scheme[key] for key in ("axis", "blocks") if key in scheme},
            ),
        )
    ),
    case(
        "quantize/ties",
        EXACT,
        input=literal(TIES),
        output_type="i8",
        output_scales=literal(1.0),
        output_zero_points=literal(-3, np.int32),
    ),
    case("requantize/narrower", EXACT, **BLOCKED, **params("output", "u4", [4, 6, 10], True, 1)),
    case(
        "requantize/ties",
        EXACT,
        input=literal(range(-8, 8), np.int32),
        input_type="i8",
        input_scales=literal(0.25),
        output_type="i4",
        output_scales=literal(0.5),
    ),
    case("quantized_reshape/blocks", EXACT, **BLOCKED, shape=[2, 8, 15]),
    case(
        "quantized_expand/channel", EXACT, **coded("input", "u2", [3, 1], axis=0), shape=[2, 3, 5]
    ),
    case(
        "quantized_swap_axes/channel",
        EXACT,
        **coded("input", "i8", SHAPE, axis=0),
        first=2,
        second=0,
    ),
    case("quantized_permute/blocks", EXACT, **BLOCKED, order=[2, 0, 1]),
    case("quantized_flip/blocks", EXACT, **BLOCKED, axes=[1, 2]),
    case("quantized_select/rows", EXACT, **BLOCKED, axis=0, indices=literal([3, 0, 3], np.int32)),
    case(
        "quantized_select/columns", EXACT, **BLOCKED, axis=2, indices=literal([9, 4, 5], np.int32)
    ),
    case(
        "quantized_slice/blocks",
        EXACT,
        **BLOCKED,
        starts=[1, 0, 2],
        limits=[4, 6, 9],
        strides=[1, 2, 3],
    ),
    *(case(f"integer_matmul/{label}", EXACT, **given) for label, given in MATMULS.items()),
    *(case(f"quantized_matmul/{label}", SUMMED, **given) for label, given in MATMULS.items()),
    case(
        "quantized_matmul/float_lhs",
        lhs=uniform(3, 40),
        **coded("rhs", "i4", [40, 6], blocks=[16, 1]),
    ),
    case(
        "quantized_matmul/float_rhs",
        **coded("lhs", "u8", [2, 3, 9], affine=True),
        rhs=uniform(9, 4),
    ),
    *(case(f"integer_conv/{label}", EXACT, **given) for label, given in CONVS.items()),
    *(case(f"quantized_conv/{label}", SUMMED, **given) for label, given in CONVS.items()),
    case("quantized_conv/bias", **CONVS["groups"], bias=uniform(6, low=-1e4, high=1e4)),
    case(
        "quantized_depthwise_conv/multiplier",
        **coded("input", "u8", [2, 5, 4, 3], affine=True, axis=3),
        **coded("kernel", "i8", [3, 2, 3, 2], axis=2),
        bias=uniform(6, low=-1e4, high=1e4),
        padding=1,
        stride=[1, 2],
    ),
    *(
        case(f"dequantize_to_{half}/{label}", EXACT, **given)
        for half in ("f16", "bf16")
        for label, given in {
            "u8_tensor": coded("input", "u8", SHAPE, affine=True),
            "i4_blocks": BLOCKED,
            "edges": HALF_EDGES,
        }.items()
    ),
    *(
        case(f"quantized_slice_signed/{label}", EXACT, **BLOCKED, **ranges)
        for label, ranges in {
            "reversed": dict(starts=[0, 0, 0], limits=[4, 6, 10], strides=[-1, -1, -1]),
            "mixed": dict(starts=[1, 0, 2], limits=[4, 6, 10], strides=[1, -2, -3]),
            "long_stride": dict(starts=[0, 1, 3], limits=[3, 5, 9], strides=[-7, 2, -5]),
            "empty": dict(starts=[0, 2, 0], limits=[4, 2, 10], strides=[1, -1, -2]),
        }.items()
    ),
    case(
        "quantized_conv_transpose/strided",
        SUMMED,
        **coded("input", "u8", [2, 4, 3, 5], affine=True),
        **coded("kernel", "i8", [3, 2, 5, 6], axis=3),
        bias=uniform(6, low=-1e4, high=1e4),
        stride=[2, 3],
        padding=[1, 0],
        output_padding=1,
    ),
    case(
        "quantized_conv_transpose/groups",
        SUMMED,
        **coded("input", "i8", [2, 7, 6], affine=True, axis=0),
        **coded("kernel", "u8", [4, 3, 8], affine=True, axis=2),
        stride=2,
        groups=2,
    ),
]
