"""The other side of a comparison: each layer and model in another library."""

import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from server import ROOT, Server

sys.path.insert(0, str(ROOT / "tests" / "golden"))

import families  # noqa: F401 (fills the registry)
from registry import OPERATIONS, as_list, channels_first

MODELS = ("resnet18", "resnet50")


@dataclass
class Contest:
    """The server has our side selected for as long as this is the latest contest."""

    peer: str
    call: Callable[[], object]
    peer_outputs: list[Tensor]
    our_outputs: list[Tensor]


def with_outermost(tensor: Tensor, axes: tuple[int, ...]) -> Tensor:
    """The same values and shape, with `axes` outermost in memory."""
    front = tuple(range(len(axes)))
    return tensor.movedim(axes, front).contiguous().movedim(front, axes)


def waited_for(call: Callable[[], object], device: str) -> Callable[[], object]:
    def synchronized() -> None:
        call()
        torch.cuda.synchronize()

    return call if device == "cpu" else synchronized


def layer_contests(server: Server, name: str, device: str) -> Iterator[Contest]:
    layer = server.ask("layer", name)
    operation = OPERATIONS[layer["op"]]
    if device != "cpu" and operation.library != "PyTorch":
        return
    inputs, our_outputs = server.tensors()
    inputs = {key: tensor.to(device) for key, tensor in inputs.items()}
    for key, axes in operation.outermost.items():
        inputs[key] = with_outermost(inputs[key], axes)
    # An operation without tensors has to be told where to make one.
    arguments = (inputs or {"device": device}) | layer["options"]
    call = operation.prepare(**arguments)
    timed = partial(operation.timed_instead, **arguments) if operation.timed_instead else call
    yield Contest(operation.library, waited_for(timed, device), as_list(call()), our_outputs)


def seeded_model(name: str) -> torch.nn.Module:
    import timm  # Slow to import, and the layers do without it.

    torch.manual_seed(0)
    model = timm.create_model(name, pretrained=False).eval()
    # Fresh norms are the identity or all zero, which would hide mistakes from the output check.
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            for key, tensor in norm.state_dict().items():
                if key in ("weight", "running_var"):
                    tensor.uniform_(0.5, 1.0)
                elif key in ("bias", "running_mean"):
                    tensor.uniform_(-0.2, 0.2)
    return model


def onnx_runtime_call(
    model: torch.nn.Module, input: Tensor, path: Path, threads: int
) -> Callable[[], list[Tensor]]:
    import onnxruntime

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(model, (input,), path, input_names=["input"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feed = {"input": input.numpy()}
    return lambda: [torch.from_numpy(output) for output in session.run(None, feed)]


def model_contests(server: Server, name: str, device: str) -> Iterator[Contest]:
    model = seeded_model(name)
    weights = server.scratch / "weights.safetensors"
    save_file(model.state_dict(), weights)
    server.ask("resnet", str(weights))
    inputs, our_outputs = server.tensors()
    input = channels_first(inputs["input"])

    if device == "cpu":
        graph = server.scratch / "model.onnx"
        call = onnx_runtime_call(model, input.contiguous(), graph, torch.get_num_threads())
        yield Contest("ONNX Runtime", call, call(), our_outputs)

    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    input = input.to(device)
    yield Contest("PyTorch", waited_for(partial(model, input), device), [model(input)], our_outputs)
