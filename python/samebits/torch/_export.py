"""From one call of a module to an ONNX graph, whose inputs are all of the call's tensors."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import compress
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from .. import _native, errors
from ._call import Call, Rehearsal
from ._decompositions import Decomposing
from ._probe import Findings, probe

OPSET = 20
RANDOM = ("Dropout", "Random", "Bernoulli", "Multinomial")
# Running statistics under this become 0, as in the kernels, and so never reach the subnormals.
NEGLIGIBLE = 2.0**-100

# The exporter's settings are the whole process's.
LOCK = threading.Lock()
EXPORTING = threading.local()


def is_exporting() -> bool:
    return getattr(EXPORTING, "is_set", False) or torch.jit.is_tracing()


@contextmanager
def undisturbed() -> Iterator[None]:
    """Keeps the caller's modes from the export, and the export from the caller's generator."""
    with LOCK, ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.autocast("cpu", enabled=False))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.callback(
            torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled()
        )
        torch.backends.mha.set_fastpath_enabled(False)
        stack.callback(torch.onnx.unregister_custom_op_symbolic, "aten::detach", OPSET)
        torch.onnx.register_custom_op_symbolic("aten::detach", detach, OPSET)
        stack.callback(setattr, EXPORTING, "is_set", False)
        EXPORTING.is_set = True
        yield


def detach(graph: Any, value: Any) -> Any:
    return graph.op("samebits::Detach", value).setType(value.type())


def trace(call: Call, findings: Findings) -> onnx.ModelProto:
    rehearsal = Rehearsal(call, tracked=False)

    class Flat(nn.Module):
        # The tracer knows a tensor by its identity, and the rehearsal holds these same ones.
        def forward(self, *_tensors: Tensor) -> tuple[Tensor, ...]:
            with Decomposing():
                return tuple(compress(tree_leaves(rehearsal.run()), findings.is_tensor))

    if findings.shapes_vary:
        # Python has then read a length that the next call need not have.
        warnings.simplefilter("error", torch.jit.TracerWarning)
    file = io.BytesIO()
    with torch.no_grad():
        # The newer exporter cannot keep batch norm and dropout in training mode.
        torch.onnx.export(
            Flat(),
            tuple(rehearsal.tensors),
            file,  # type: ignore[arg-type]
            input_names=[f"tensor:{number}" for number in range(len(call.tensors))],
            dynamo=False,
            opset_version=OPSET,
            training=torch.onnx.TrainingMode.PRESERVE,
            do_constant_folding=False,
        )
    return onnx.load_from_string(file.getvalue())


def add_statistics(graph: onnx.GraphProto) -> list[str]:
    """Adds each running statistic's next value as an output. Returns the inputs they replace.

    ONNX's batch norm averages the biased variance, and PyTorch's the unbiased one.
    """
    nodes: list[onnx.NodeProto] = []

    def op(kind: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"statistic:{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(value: float) -> str:
        return op("Constant", value=numpy_helper.from_array(np.array(value, np.float32)))

    inputs = {each.name for each in graph.input}
    latest: dict[str, str] = {}
    for node in graph.node:
        if (
            node.op_type != "BatchNormalization"
            or len(node.output) < 3
            or node.input[3] not in inputs
        ):
            continue
        [momentum] = (each for each in node.attribute if each.name == "momentum")
        # With no momentum, the node's outputs are the batch's own statistics.
        kept, momentum.f = momentum.f, 0.0
        count = op("Div", op("Size", node.input[0]), op("Size", node.input[3]))
        count = op("Cast", count, to=onnx.TensorProto.FLOAT)
        unbiased = op("Mul", node.output[2], op("Div", count, op("Sub", count, constant(1))))
        for name, own in zip(node.input[3:], (node.output[1], unbiased), strict=True):
            mean = op(
                "Add",
                op("Mul", latest.get(name, name), constant(kept)),
                op("Mul", own, constant(1 - kept)),
            )
            latest[name] = op(
                "Where", op("Less", op("Abs", mean), constant(NEGLIGIBLE)), constant(0), mean
            )
    graph.node.extend(nodes)
    graph.output.extend(
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        for name in latest.values()
    )
    return list(latest)


class Graph:
    """A call, imported. Its outputs are the result's tensors, and then the next statistics."""

    def __init__(self, call: Call) -> None:
        try:
            with undisturbed():
                self.findings = probe(call)
                model = self.traced(call)
        except errors.NotImplemented as error:
            raise errors.NotImplemented(
                f"{type(call.module).__name__} cannot be made reproducible: {error}"
            ) from error

        def number(name: str) -> int:
            return int(name.removeprefix("tensor:"))

        self.statistics = [*map(number, add_statistics(model.graph))]
        # The exporter leaves out the inputs that nothing reads.
        self.inputs = {each.name: number(each.name) for each in model.graph.input}
        self.is_random = any(node.op_type.startswith(RANDOM) for node in model.graph.node)
        self.function = _native.Function(model.SerializeToString())

    def traced(self, call: Call) -> onnx.ModelProto:
        try:
            return trace(call, self.findings)
        except (RuntimeError, torch.jit.TracerWarning) as error:
            # The whole graph follows the first line.
            raise errors.NotImplemented(
                str(error).partition("\n")[0].partition("  [Caused")[0]
            ) from error
