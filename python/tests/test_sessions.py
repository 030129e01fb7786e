import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import samebits
from models import FLOAT, PICTURE, convolution, info, model, node, unary
from samebits import InferenceSession, SessionOptions, errors


def same(a, b):
    return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())


def test_declarations_and_metadata_are_as_written():
    session = InferenceSession(convolution())
    [x] = session.get_inputs()
    assert (x.name, x.type, x.shape) == ("x", "tensor(float)", ["batch", 16, None, 20])
    assert session.get_providers() == ["CPUExecutionProvider"]
    written = unary("Neg", properties={"names": "\N{CAT}"}, producer_name="me", model_version=3)
    metadata = InferenceSession(written).get_modelmeta()
    assert metadata == samebits.ModelMetadata("me", "", 3, "", "main", "", {"names": "\N{CAT}"})


@pytest.mark.parametrize(
    "dtype",
    [
        *map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]),
        np.dtype(ml_dtypes.bfloat16),
    ],
    ids=str,
)
def test_each_type_comes_back_whole_from_any_layout(dtype):
    session = InferenceSession(unary("Transpose", helper.np_dtype_to_tensor_dtype(dtype)))
    x = np.arange(24).reshape(4, 6).astype(dtype)
    if dtype.kind in "iu":
        x[0, :2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    unaligned = np.frombuffer(b"\0" + x.tobytes(), dtype, offset=1).reshape(x.shape)
    layouts = [x, x.T, x[::-1, ::2], np.broadcast_to(x[1], (3, 6)), x[:0], x[1, 1, ...], unaligned]
    if dtype.kind != "V":
        layouts.append(x.astype(dtype.newbyteorder()))
    for given in layouts:
        assert same(session.run(None, {"x": given})[0], given.T.astype(dtype))


def test_any_byte_but_zero_is_true():
    session = InferenceSession(unary("Not", TensorProto.BOOL))
    assert session.run(None, {"x": np.uint8([0, 1, 2]).view(bool)})[0].tolist() == [
        True,
        False,
        False,
    ]


def test_outputs_are_the_caller_s_own():
    nodes = [
        node("Identity", ["x"], ["a"]),
        node("Identity", ["a"], ["b"]),
        node("Identity", ["w"], ["c"]),
    ]
    outputs = [info(name, FLOAT, None) for name in "abc"]
    session = InferenceSession(
        model(nodes, [info("x", FLOAT, None)], outputs, {"w": np.float32([7])})
    )
    x = np.float32([1])
    for _ in range(2):
        a, b, c = session.run(None, {"x": x})
        a += 1
        c += 1
        assert [x[0], a[0], b[0], c[0]] == [1, 2, 1, 8]
    assert [each[0] for each in session.run(["c", "a"], {"x": x})] == [7, 1]


def test_sequences_optionals_lists_and_many_inputs():
    sequence = helper.make_tensor_sequence_value_info("s", TensorProto.INT8, None)
    optional = helper.make_value_info(
        "o", helper.make_optional_type_proto(info("", FLOAT, None).type)
    )
    nodes = [node("SequenceErase", ["s"], ["t"]), node("OptionalHasElement", ["o"], ["has"])]
    outputs = [helper.make_value_info("t", sequence.type), info("has", TensorProto.BOOL, [])]
    session = InferenceSession(model(nodes, [sequence, optional], outputs))
    assert [each.type for each in session.get_inputs()] == [
        "seq(tensor(int8))",
        "optional(tensor(float))",
    ]
    [first], has = session.run(None, {"s": [np.int8([-3]), [4]], "o": None})
    assert same(first, np.int8([-3])) and not has
    assert session.run(["has"], {"s": [[1]], "o": [0.5]}) == [True]

    names = [f"x{number}" for number in range(100)]
    total = model(
        [node("Sum", names, ["y"])],
        [info(name, FLOAT, []) for name in names],
        [info("y", FLOAT, [])],
    )
    assert InferenceSession(total).run(None, dict(zip(names, range(100), strict=True))) == [4950]


def test_a_qdq_model_is_summed_in_integers_only_on_request(caplog):
    path = Path(__file__).parents[2] / "onnx" / "tests" / "cases" / "qdq" / "model.onnx"
    in_integers = InferenceSession(path, SessionOptions(integer=True))
    assert not caplog.text
    InferenceSession(path)
    assert "`integer=True` is quicker" in caplog.text
    [x] = in_integers.get_inputs()
    shape = [length if isinstance(length, int) else 1 for length in x.shape]
    feed = {x.name: np.random.default_rng(0).standard_normal(shape, np.float32)}
    caplog.clear()
    digests = samebits.verify(path, feed, integer=True).digests
    restored = pickle.loads(pickle.dumps(in_integers))
    assert [*map(samebits.digest, restored.run(None, feed))] == [*digests.values()]
    assert not caplog.text


def test_no_option_changes_a_bit_but_winograd():
    [expected] = InferenceSession(convolution()).run(None, PICTURE)
    level = samebits.GraphOptimizationLevel.ORT_DISABLE_ALL
    for threads in (1, 3):
        options = SessionOptions(intra_op_num_threads=threads, graph_optimization_level=level)
        assert same(InferenceSession(convolution(), options).run(None, PICTURE)[0], expected)
    [other] = InferenceSession(convolution(), SessionOptions(winograd=True)).run(None, PICTURE)
    assert not same(other, expected) and np.allclose(other, expected, atol=1e-3)
    with pytest.raises(AttributeError):
        options.winogard = True


@pytest.mark.filterwarnings("ignore:.*is not available")
def test_a_gpu_s_provider_means_a_gpu_if_there_is_one():
    session = InferenceSession(
        convolution(), providers=[("CUDAExecutionProvider", {"device_id": 0})]
    )
    assert len(session.get_providers()) == (2 if samebits.get_device() == "GPU" else 1)
    [expected] = session.run(None, PICTURE)
    with pytest.warns(UserWarning, match="QNNExecutionProvider is not available"):
        session.set_providers(["QNNExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert same(session.run(None, PICTURE)[0], expected)
    assert same(InferenceSession(convolution(), backend="gpu").run(None, PICTURE)[0], expected)


def test_bindings_fill_the_caller_s_memory():
    session, x, y = InferenceSession(unary("Neg")), np.float32([1, 2]), np.zeros(2, np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    x += 1
    session.run_with_iobinding(binding)
    assert y.tolist() == binding.copy_outputs_to_cpu()[0].tolist() == [-2, -3]
    binding.bind_ortvalue_input("x", samebits.OrtValue.ortvalue_from_numpy(x[:1]))
    with pytest.raises(errors.InvalidArgument, match=r"holds float32 \[2\]"):
        session.run_with_iobinding(binding)


class Named(InferenceSession):
    def __init__(self, path):
        super().__init__(path, SessionOptions(winograd=True))
        self._session = "mine"


def test_a_subclass_is_pickled_and_shared_among_threads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m\N{CAT}.onnx").write_bytes(convolution())
    session = Named("m\N{CAT}.onnx")
    monkeypatch.chdir("/")
    twin = pickle.loads(pickle.dumps(session))
    assert type(twin) is Named and twin._session == "mine"
    [expected] = session.run(None, PICTURE)
    with ThreadPoolExecutor(4) as pool:
        assert all(
            same(y, expected) for [y] in pool.map(lambda _: twin.run(None, PICTURE), range(16))
        )


@pytest.mark.parametrize(
    ("names", "feed", "cause"),
    [
        (None, {}, "found nothing"),
        (None, {"z": 1}, "no input 'z'"),
        (["z"], PICTURE, "no output 'z'"),
        (None, {"x": np.zeros((1, 16, 2, 20))}, "expected float32, found float64"),
        (None, {"x": np.zeros(3, np.float32)}, r"found shape \[3\]"),
        (None, {"x": "text"}, "found <U4"),
        (None, {"x": [[1], [1, 2]]}, "input 'x'"),
    ],
)
def test_a_bad_input_is_refused_with_its_cause(names, feed, cause):
    with pytest.raises(errors.InvalidArgument, match=cause):
        InferenceSession(convolution()).run(names, feed)


def test_numbers_that_do_not_fit_are_refused():
    session = InferenceSession(unary("Abs", TensorProto.INT8))
    for numbers in ([0.5], [300]):
        with pytest.raises(errors.InvalidArgument):
            session.run(None, {"x": numbers})


def test_a_bad_model_is_refused_with_its_cause(tmp_path):
    path = tmp_path / "model.onnx"
    with pytest.raises(FileNotFoundError, match=r"model\.onnx"):
        InferenceSession(path)
    path.write_bytes(convolution()[:99])
    with pytest.raises(errors.InvalidProtobuf, match=r"model\.onnx"):
        InferenceSession(path)
    with pytest.raises(NotImplementedError, match="Levitate"):
        InferenceSession(unary("Levitate"))
    with pytest.raises(errors.InvalidArgument, match="threaded"):
        InferenceSession(unary("Neg"), backend="abacus")
    with pytest.raises(errors.EPFail, match="no GPU 99"):
        InferenceSession(unary("Neg"), backend="gpu:99")
