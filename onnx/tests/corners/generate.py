"""Writes the folders beside this file: small models for corners of the standard.

Each expects what ONNX Runtime gives with its optimiser off, or what NumPy, Python's integers or
PyTorch give. It needs torch, onnx and onnxruntime.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper, parser
from torch.nn import functional

HERE = Path(__file__).parent
RANDOM = np.random.default_rng(0)
NAN, INF = np.nan, np.inf


def floats(*shape: int, kind: str = "f4") -> np.ndarray:
    return RANDOM.uniform(0.25, 1.25, shape).astype(kind)


def signed(*shape: int, kind: str = "f4") -> np.ndarray:
    return RANDOM.standard_normal(shape).astype(kind)


def codes(*shape: int) -> np.ndarray:
    return RANDOM.integers(0, 128, shape).astype("u1")


def declared(name: str, value: np.ndarray) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), None)


def case(
    name: str,
    nodes: str,
    outputs: str = "y",
    *,
    opset: int = 21,
    weights: dict[str, Any] | None = None,
    expected: Sequence[Any] | None = None,
    functions: str = "",
    **given: Any,
) -> None:
    """`nodes` and `functions` are in ONNX's text form."""
    domains = f'"": {opset}, "com.microsoft": 1, "local": 1'
    text = f"<ir_version: 10, opset_import: [{domains}]> g () => () {{ {nodes} }} {functions}"
    model = parser.parse_model(text)
    inputs = {key: np.asarray(value) for key, value in given.items()}
    graph = model.graph
    graph.input.extend(declared(*item) for item in inputs.items())
    for key, value in (weights or {}).items():
        graph.initializer.append(numpy_helper.from_array(np.asarray(value), key))
    if expected is None:
        graph.output.extend(map(helper.make_empty_tensor_value_info, outputs.split()))
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 3
        expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(
            None, inputs
        )
        graph.ClearField("output")
    results = [np.asarray(value) for value in expected]
    graph.output.extend(map(declared, outputs.split(), results))
    data = HERE / name / "test_data_set_0"
    shutil.rmtree(data.parent, ignore_errors=True)
    data.mkdir(parents=True)
    onnx.save(model, data.parent / "model.onnx")
    for role, arrays in ("input", list(inputs.values())), ("output", results):
        for number, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), data / f"{role}_{number}.pb")


def precise(name: str, node: str, right: torch.Tensor, **given: Any) -> None:
    """The error of `y` is scaled so that ONNX's absolute tolerance holds it to 1e-12."""
    nodes = f"{node} gap = Sub(y, right) z = Mul(gap, factor)"
    weights = {"right": right.numpy(), "factor": 1e5, **given.pop("weights", {})}
    case(f"float64_{name}", nodes, "z", weights=weights, expected=[np.zeros(right.shape)], **given)


def wide_types() -> None:
    x, w, b = signed(2, 4, 5, 6, kind="f8"), signed(4, 2, 2, 3, kind="f8"), signed(4, kind="f8")
    tx, tw, tb = map(torch.from_numpy, (x, w, b))
    window = "strides = [2, 1], pads = [1, 1, 1, 1], group = 2"
    precise(
        "conv",
        f"y = Conv<{window}>(x, w, b)",
        functional.conv2d(tx, tw, tb, (2, 1), 1, 1, 2),
        x=x,
        w=w,
        b=b,
    )
    right = functional.conv_transpose2d(tx, tw, tb, (2, 1), 1, 0, 2)
    precise("conv_transpose", f"y = ConvTranspose<{window}>(x, w, b)", right, x=x, w=w, b=b)
    pool = "kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 0], ceil_mode = 1"
    right = functional.avg_pool2d(
        functional.max_pool2d(tx, (3, 2), 2, (1, 0), ceil_mode=True), (3, 2), 2, (1, 0), True, False
    )
    precise("pools", f"m = MaxPool<{pool}>(x) y = AveragePool<{pool}>(m)", right, x=x)
    precise(
        "gelu",
        "g = Gelu(x) y = Softmax(g)",
        functional.gelu(3 * tx[0, 0]).softmax(-1),
        x=3 * x[0, 0],
    )
    right = functional.group_norm(tx, 2, tb, tb, 0.5)
    precise(
        "group_norm",
        "y = GroupNormalization<num_groups = 2, epsilon = 0.5>(x, b, b)",
        right,
        x=x,
        b=b,
    )
    right = functional.interpolate(tx, (3, 10), mode="bicubic")
    precise(
        "resize",
        'y = Resize<mode = "cubic">(x, "", "", sizes)',
        right,
        x=x,
        weights={"sizes": [2, 4, 3, 10]},
    )

    a, b = [2**64 - 1, 2**63 + 5, 7, 2**53 + 1], [3, 2**63, 2**64 - 2, 10]
    pairs = list(zip(a, b, strict=True))
    exact = [
        [p // q for p, q in pairs],
        [p % q for p, q in pairs],
        list(map(max, pairs)),
        [sum(a) // 4],
    ]
    nodes = "q = Div(a, b) r = Mod(a, b) m = Max(a, b) mean = ReduceMean(a)"
    case(
        "uint64",
        nodes,
        "q r m mean",
        expected=[np.array(row, "u8") for row in exact],
        a=np.array(a, "u8"),
        b=np.array(b, "u8"),
    )
    rows = [[2**63 - 1, 2**63 - 1, -5], [-(2**63), -(2**63), 4], [7, -1, -1]]
    means = [[abs(sum(row)) // 3 * (1 if sum(row) > 0 else -1)] for row in rows]
    case("int64_mean", "y = ReduceMean(x, axes)", weights={"axes": [1]}, expected=[means], x=rows)
    case(
        "int64_power",
        "y = Pow(x, e)",
        expected=[[3**39, -(7**21), 0]],
        x=[3, -7, 2],
        e=[39, 21, -1],
    )
    halves = np.array([1.5, -0.0, 6e-8, -3e-5, 65504, -INF], "f2")
    nodes = "bits = BitCast<to = 4>(x) y = BitCast<to = 10>(bits)"
    case("float16_bits", nodes, "bits y", opset=26, expected=[halves.view("u2"), halves], x=halves)
    case(
        "float16_output",
        "y = Mul(x, x)",
        expected=[np.array([INF, 4], "f2")],
        x=np.array([300, -2], "f2"),
    )


def batches() -> None:
    """An item is computed alone and in its batch, and the two are compared."""
    alone = """x0 = Slice(x, zero, one) g0 = Slice(g, zero, one) first = Slice(r, zero, one)
            y = Equal(first, r0)"""
    spread = "n{0} = Shape(g{0}) e{0} = Expand(three, n{0}) r{0} = Pow(x{0}, e{0}) "
    weights = {"zero": [0], "one": [1], "three": np.float32(3)}
    for name, form in (
        ("layer_norm", "r{0} = LayerNormalization(x{0}, g{0}, g{0}) "),
        ("power", spread),
    ):
        nodes = form.format("") + form.format("0") + alone
        case(
            f"batch_{name}",
            nodes,
            weights=weights,
            expected=[np.ones((1, 3, 40), bool)],
            x=signed(2, 3, 40),
            g=signed(2, 1, 40 if name == "layer_norm" else 1),
        )


def not_finite() -> None:
    bias = np.array([[0, 0, -INF], [-INF] * 3, [0, NAN, 0], [INF, 0, 0]], "f4")
    given: dict[str, Any] = {"q": floats(4, 2), "k": floats(2, 3), "v": floats(3, 2), "bias": bias}
    weights = torch.from_numpy(given["q"] @ given["k"] + bias).softmax(-1)
    nodes = """p = MatMul(q, k) s = Add(p, bias) w = Softmax(s) y = MatMul(w, v)
        bad = IsNaN(w) safe = Where(bad, zero, w) z = MatMul(safe, v)"""
    expected = [w.numpy() @ given["v"] for w in (weights, weights.nan_to_num(0))]
    case(
        "attention_not_finite",
        nodes,
        "y z",
        weights={"zero": np.float32(0)},
        expected=expected,
        **given,
    )
    nodes = """s = Sigmoid(x) silu = Mul(x, s) d = Div(x, root) e = Erf(d) gate = Add(e, one)
        p = Mul(x, gate) gelu = Mul(p, half) leaky = PRelu(x, steep)"""
    numbers = {"root": 2**0.5, "one": 1, "half": 0.5, "steep": INF}
    weights32 = {key: np.float32(value) for key, value in numbers.items()}
    x = np.array([-INF, INF, NAN, 0], "f4")
    same = np.array([NAN, INF, NAN, 0], "f4")
    case(
        "activations_not_finite",
        nodes,
        "silu gelu leaky",
        weights=weights32,
        expected=[same, same, x],
        x=x,
    )


def control_flow() -> None:
    nodes = """total = ReduceSum<keepdims = 0>(x) positive = Greater(total, zero)
        y = If<then_branch = t () => (r) {
            big = Greater(x, total2) places = NonZero(big) picked = Gather(x, places)
            n = Size(picked) any = Cast<to = 9>(n)
            r = If<then_branch = tt () => (u) { u = Neg(picked) },
                   else_branch = te () => (v) { v = Identity(picked) }>(any)
        }, else_branch = e () => (s) { s = Reshape(x, wrong) }>(positive)"""
    weights = {"zero": np.float32(0), "total2": np.float32(0.7), "wrong": [5, 5]}
    x = floats(6)
    case("nested_branches", nodes, weights=weights, expected=[-x[x > 0.7][None]], x=x)
    nodes = """empty = SequenceEmpty()
        last, all, sums = Loop<body = b (int64 i, bool go, float[] a, seq(float[]) list)
            => (bool more, float[] next, seq(float[]) longer, float sum) {
            next = MatMul(a, w) longer = SequenceInsert(list, next)
            sum = ReduceSum<keepdims = 0>(next) more = Less(sum, bound)
        }>(most, yes, x, empty)
        y = ConcatFromSequence<axis = 0>(all)"""
    nodes = nodes.replace("float[] ", "float[1, 3] ").replace("float[])", "float[1, 3])")
    case(
        "loop_with_a_sequence",
        nodes,
        "last y sums",
        weights={"w": floats(3, 3), "bound": np.float32(40), "most": 9, "yes": True},
        x=floats(1, 3),
    )
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    functions = f"""{header} Leak <slope: float = 0.5> (a)
            => (b) {{ b = LeakyRelu<alpha: float = @slope>(a) }}
        {header} Twice <s> (a) => (b) {{ c = local.Leak<slope: float = @s>(a)
            b = local.Leak(c) }}"""
    x = signed(8)
    case(
        "functions",
        "y = local.Twice<s = 0.25>(x)",
        functions=functions,
        expected=[np.where(x < 0, x / 8, x)],
        x=x,
    )


def layers() -> None:
    x, lens = signed(4, 3, 5), np.array([4, 2, 1], "i4")
    for name, gates, options in [
        ("LSTM", 4, "clip = 2.0"),
        ("GRU", 3, "linear_before_reset = 1"),
        (
            "RNN",
            1,
            """activations = ["LeakyRelu", "Affine"], activation_alpha = [0.1, 0.5],
            activation_beta = [0.25]""",
        ),
    ]:
        weights = {
            "w": signed(2, gates * 2, 5),
            "r": signed(2, gates * 2, 2),
            "b": signed(2, gates * 4),
        }
        node = f"""y, last = {name}<hidden_size = 2, direction = "bidirectional", {options}>(x,
            w, r, b, lens)"""
        case(f"{name.lower()}_of_several_lengths", node, "y last", weights=weights, x=x, lens=lens)
    image = floats(2, 3, 9, 12)
    nearest = """y = Resize<nearest_mode = "floor",
            coordinate_transformation_mode = "asymmetric">(x, "", s)"""
    case("resize_by_a_third", nearest, weights={"s": np.array([1, 1, 1 / 3, 1 / 3], "f4")}, x=image)
    corners = (
        'y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, "", s)'
    )
    case(
        "resize_aligned_corners", corners, weights={"s": np.array([1, 1, 0.6, 0.7], "f4")}, x=image
    )
    case(
        "upsample",
        'y = Upsample<mode = "linear">(x, s)',
        opset=9,
        weights={"s": np.array([1, 1, 2, 1], "f4")},
        x=image[:1],
    )
    regions = np.array([[0, 1, 1, 14, 9], [1, 20, 15, 30, 30], [1, 3, 3, 3, 3]], "f4")
    case(
        "max_roi_pool",
        "y = MaxRoiPool<pooled_shape = [2, 3], spatial_scale = 0.5>(x, r)",
        x=image,
        r=regions,
    )
    volume, taps = floats(1, 2, 2, 3, 2, 3), floats(3, 2, 1, 2, 2, 2)
    case("conv_of_four_axes", "y = Conv<pads = [0, 1, 0, 0, 0, 0, 1, 0]>(x, w)", x=volume, w=taps)
    nodes = 'y = Einsum<equation = "...ij,jkk,lj->...li">(a, b, c)'
    a, b, c = floats(2, 3, 4), floats(4, 2, 2), floats(5, 4)
    case(
        "einsum_of_three",
        nodes,
        expected=[np.einsum("...ij,jkk,lj->...li", a, b, c)],
        a=a,
        b=b,
        c=c,
    )
    places = np.array([[2, 0], [-1, 1]])
    case(
        "scatter_into_a_part",
        'y = ScatterElements<reduction = "add">(x, i, u)',
        x=floats(3, 4),
        i=places,
        u=floats(2, 2),
    )
    nodes = """places = NonZero(x) rows = Transpose(places)
            kept = GatherND(x, rows) u, first = Unique(kept)
        each = Unsqueeze(kept, one) best = ArgMax<axis = 1>(each)
            y = GatherElements<axis = 1>(each, best)"""
    nothing = [np.zeros((0, 1), "f4"), np.zeros(0, "f4")]
    case(
        "no_detections",
        nodes,
        "y u",
        weights={"one": [1]},
        expected=nothing,
        x=np.zeros((2, 3), "f4"),
    )


def fused() -> None:
    x, w, v = floats(2, 3, 8), floats(8, 24), floats(8)
    nodes = """a = com.microsoft.BiasGelu(x, v) b = com.microsoft.FastGelu(a, v)
            c = com.microsoft.QuickGelu(b)
        d, "", "", sum = com.microsoft.SkipLayerNormalization<epsilon = 0.01>(c, x, v, high, v)
        y = com.microsoft.FusedMatMul<alpha = 0.5, transB = 1, transBatchB = 1,
            transBatchA = 1>(d, x)"""
    case("fused_layers", nodes, "y sum", weights={"v": v, "high": v + 4}, x=x)
    nodes = """a = com.microsoft.Attention<num_heads = 2>(x, w, b, lens)
        y = com.microsoft.MultiHeadAttention<num_heads = 4>(a, x, x, b, seen)"""
    given: dict[str, Any] = {
        "lens": np.array([3, 2], "i4"),
        "seen": np.array([[1, 0, 1], [1, 1, 0]], "i4"),
    }
    case("fused_attention", nodes, weights={"w": w / 4, "b": floats(24)}, x=x, **given)
    nodes = """y = com.microsoft.FusedConv<activation = "HardSigmoid", activation_params = [0.1,
            0.2]>(x, w, b, z)"""
    case(
        "fused_conv", nodes, weights={"w": floats(2, 3, 2), "b": floats(2)}, x=x, z=floats(2, 2, 7)
    )

    grid = {"s": np.float32(0.0313), "t": np.float32(0.0571), "z": np.uint8(9)}
    nodes = """a = com.microsoft.QLinearAdd(x, s, z, x, t, z, t, z)
            b = com.microsoft.QLinearSigmoid(a, s, z, s, z)
        c = com.microsoft.QLinearMul(a, s, z, b, t, z, t, z)
        d = com.microsoft.QLinearConcat<axis = 1>(t, z, c, s, z, a, t, z)
        y = com.microsoft.QLinearGlobalAveragePool<channels_last = 1>(d, s, z, t, z)"""
    case("quantized_layers", nodes, "d y", weights=grid, x=codes(1, 2, 3, 5))
    nodes = """a = com.microsoft.QGemm<transB = 1, alpha = 0.5>(c, s, z, square, t, z, bias)
        b = com.microsoft.DynamicQuantizeMatMul(a, square, scales, z, v)
        y = com.microsoft.MatMulIntegerToFloat(c, square, s, scales, z, z, v)"""
    weights = grid | {
        "square": codes(8, 8),
        "bias": codes(8).astype("i4"),
        "scales": floats(8),
        "v": v,
    }
    case("quantized_products", nodes, "b y", weights=weights, c=codes(3, 8))
    weights = {"w": codes(3, 2, 8) * 2, "s": floats(3 * 2), "z": codes(3)}
    nodes = "y = com.microsoft.MatMulNBits<K = 24, N = 3, bits = 4, block_size = 16>(x, w, s, z)"
    case("four_bit_weights", nodes, weights=weights, x=floats(2, 24))
    weights = {
        "w": codes(2, 8, 12),
        "r": codes(2, 3, 12),
        "s": floats(2) / 200,
        "z": codes(2) // 4 + 48,
    }
    nodes = """y = com.microsoft.DynamicQuantizeLSTM<hidden_size = 3,
            direction = "bidirectional">(x, w, r, "", "", "", "", "", s, z, s, z)"""
    case("quantized_lstm", nodes, weights=weights, x=x)


def long_sequences() -> None:
    """Two whole turns of a layer's loop and three single steps, with items that end in each."""
    x, lens = signed(19, 4, 3), np.array([19, 17, 8, 3], "i4")
    for name, gates, states in ("LSTM", 4, "h, c"), ("GRU", 3, "h"):
        weights = {
            "w": signed(2, gates * 2, 3),
            "r": signed(2, gates * 2, 2),
            "b": signed(2, gates * 4),
        }
        outputs = ["y", *(f"last_{state}" for state in states.split(", "))]
        node = f"""{", ".join(outputs)} = {name}<hidden_size = 2, direction = "bidirectional">(x,
            w, r, b, lens, {states})"""
        given = {"x": x, "lens": lens} | {state: signed(2, 4, 2) for state in states.split(", ")}
        case(f"long_{name.lower()}", node, " ".join(outputs), weights=weights, **given)


def negative_padding() -> None:
    nodes = [
        f'{name} = {pool}<auto_pad = "{side}", kernel_shape = [1, 2], strides = [3, 5]>(x)'
        for name, pool, side in [
            ("a", "AveragePool", "SAME_UPPER"),
            ("b", "AveragePool", "SAME_LOWER"),
            ("c", "LpPool", "SAME_UPPER"),
        ]
    ]
    case("negative_padding", " ".join(nodes), "a b c", x=floats(1, 2, 6, 10))


if __name__ == "__main__":
    for family in wide_types, batches, not_finite, control_flow, layers, fused, long_sequences:
        family()
    negative_padding()
