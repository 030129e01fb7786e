"""The other side of a comparison: each layer, model and training step in another library."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from pairs import LEAST_PAIRS, Paired, paired, share_cores, turn_of
from server import ROOT, Server

sys.path.insert(0, str(ROOT / "tests" / "golden"))
sys.path.insert(0, str(ROOT / "onnx" / "scripts"))

from families import FAMILIES, load
from networks import export, seeded
from registry import OPERATIONS, as_list, channels_first

for family in FAMILIES:
    # An older PyTorch may refuse one of a family's cases. Its operations are registered by then.
    # OpenCV is needed only for its own rows.
    with suppress(ValueError, ModuleNotFoundError):
        load(family)


@dataclass
class Contest:
    """The server has our side selected for as long as this is the latest contest."""

    name: str
    peer: str
    call: Callable[[], object]
    peer_outputs: list[Tensor]
    our_outputs: list[Tensor]
    # Of the largest output. Both sides are f32 and add in different orders.
    tolerance: float = 1e-4

    def check(self) -> float:
        """The greatest difference, as a share of the largest output."""
        errors = [0.0]
        for ours, theirs in zip(self.our_outputs, self.peer_outputs, strict=True):
            if ours.shape != theirs.shape:
                raise SystemExit(f"{self.name}: our shape is {ours.shape}, and not {theirs.shape}")
            wide = torch.complex128 if ours.is_complex() else torch.float64
            difference = float((ours.to(wide) - theirs.to(wide).cpu()).abs().max())
            error = difference and difference / float(theirs.abs().max())
            is_inexact = ours.is_floating_point() or ours.is_complex()
            if not error <= self.tolerance * is_inexact:  # NaN fails too.
                raise SystemExit(f"{self.name}: we differ from {self.peer} by {error}")
            errors.append(error)
        return max(errors)

    def time(self, server: Server, pairs: int = LEAST_PAIRS) -> Paired:
        self.check()
        return paired(server.turn, turn_of(self.call), pairs)


def set_up(threads: int) -> None:
    """To be called before a server is started."""
    share_cores(threads)
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    allow_tf32(False)


def allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed


def with_outermost(tensor: Tensor, axes: tuple[int, ...]) -> Tensor:
    """The same values and shape, with `axes` outermost in memory."""
    front = tuple(range(len(axes)))
    return tensor.movedim(axes, front).contiguous().movedim(front, axes)


def waited_for(call: Callable[[], object], device: str) -> Callable[[], object]:
    def synchronized() -> None:
        call()
        torch.cuda.synchronize()

    return call if device == "cpu" else synchronized


def layer_contest(server: Server, name: str, device: str = "cpu") -> Contest:
    layer = server.ask("layer", name)
    operation = OPERATIONS[layer["op"]]
    if operation.library != "PyTorch":
        device = "cpu"
    inputs, our_outputs = server.tensors()
    inputs = {key: tensor.to(device) for key, tensor in inputs.items()}
    for key, axes in operation.outermost.items():
        inputs[key] = with_outermost(inputs[key], axes)
    # An operation without tensors has to be told where to make one.
    arguments = (inputs or {"device": device}) | layer["options"]
    call = operation.prepare(**arguments)
    timed = partial(operation.timed_instead, **arguments) if operation.timed_instead else call
    return Contest(name, operation.library, waited_for(timed, device), as_list(call()), our_outputs)


def model_file(name: str, folder: Path) -> Path:
    return export(name, "script", folder)


def onnx_runtime_contest(server: Server, path: Path, threads: int, **options: bool) -> Contest:
    import onnxruntime

    server.ask("model", str(path), options)
    inputs, our_outputs = server.tensors()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    # With every shape known, it folds as much as it would in a model exported for this batch.
    settings.add_free_dimension_override_by_name("batch", len(inputs["image"]))
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    call = partial(session.run, None, {"image": inputs["image"].numpy()})
    return Contest(path.stem, "ONNX Runtime", call, [*map(torch.from_numpy, call())], our_outputs)


def network(name: str, device: str) -> torch.nn.Module:
    return seeded(name).to(device, memory_format=torch.channels_last)


def training_contest(server: Server, device: str = "cpu") -> Contest:
    def in_our_layout(tensor: Tensor) -> Tensor:
        order = {4: (2, 3, 1, 0), 2: (1, 0)}.get(tensor.ndim, (0,))
        return tensor.permute(order).clone(memory_format=torch.contiguous_format)

    model, path = network("resnet18", device).train(), server.scratch / "weights.safetensors"
    save_file({key: in_our_layout(t) for key, t in model.state_dict().items() if t.ndim}, path)
    server.ask("training", str(path))
    inputs, our_outputs = server.tensors()
    images, labels = channels_first(inputs["images"]).to(device), inputs["labels"].long().to(device)
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)

    def step() -> Tensor:
        optimiser.zero_grad()
        with torch.enable_grad():
            loss = torch.nn.functional.cross_entropy(model(images), labels)
            loss.backward()
        optimiser.step()
        return loss.detach()

    outputs = [step(), in_our_layout(next(model.parameters()).grad)]
    # A unit that rounds to the other side of a relu's zero moves the first kernel's gradient.
    return Contest("training", "PyTorch", waited_for(step, device), outputs, our_outputs, 2e-2)
