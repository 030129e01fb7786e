"""Small models, as bytes."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

FLOAT = TensorProto.FLOAT
node, info = helper.make_node, helper.make_tensor_value_info


def model(nodes, inputs, outputs, weights=None, properties=None, **fields):
    weights = [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()]
    graph = helper.make_graph(nodes, "main", inputs, outputs, weights)
    made = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], **fields)
    helper.set_model_props(made, properties or {})
    return made.SerializeToString()


def unary(operator, kind=FLOAT, shape=None, **fields):
    return model(
        [node(operator, ["x"], ["y"])], [info("x", kind, shape)], [info("y", kind, shape)], **fields
    )


def convolution():
    weight = np.random.RandomState(0).randn(16, 16, 3, 3).astype(np.float32)
    x, y = (info(name, FLOAT, ["batch", 16, None, 20]) for name in "xy")
    return model([node("Conv", ["x", "w"], ["y"], pads=[1] * 4)], [x], [y], {"w": weight})


PICTURE = {"x": np.random.RandomState(1).randn(2, 16, 20, 20).astype(np.float32)}


def endless():
    flags = [info(name, TensorProto.BOOL, []) for name in ("go", "on")]
    steps = [node("Identity", ["go"], ["on"]), node("Neg", ["a"], ["b"])]
    inputs = [info("turn", TensorProto.INT64, []), flags[0], info("a", FLOAT, [1])]
    body = helper.make_graph(steps, "body", inputs, [flags[1], info("b", FLOAT, [1])])
    loop = node("Loop", ["", "true", "x"], ["y"], body=body)
    return model([loop], [info("x", FLOAT, [1])], [info("y", FLOAT, [1])], {"true": np.array(True)})


def long_chain():
    """One pipeline, of 3,000 products of 512 by 512: seconds of work, at the least."""
    nodes = [node("MatMul", [f"x{n or ''}", "x"], [f"x{n + 1}"]) for n in range(3000)]
    return model(nodes, [info("x", FLOAT, [512, 512])], [info("x3000", FLOAT, None)])
