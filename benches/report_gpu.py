"""The GPU's tables."""

import os
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from page import TITLES, Bars, Section
from pairs import Paired, paired, turn_of
from peers import (
    Contest,
    allow_tf32,
    layer_contest,
    model_file,
    network,
    set_up,
    training_contest,
    waited_for,
)
from server import Server

NETWORKS = ["resnet50", "mobilenet_v2", "convnext_tiny", "vit_base"]
STREAMING = [
    "add",
    "relu",
    "sigmoid",
    "batch_norm2d_nhwc",
    "layer_norm_last_dim",
    "softmax_last_dim",
    "max_pool2d_nhwc",
    "avg_pool2d_nhwc",
]


def report(section: Section) -> None:
    # Deterministic cuBLAS needs it, and reads it once.
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    set_up(torch.get_num_threads())
    gpu = partial(Server, section.binary, backend="gpu")
    with gpu(batch=1) as single, gpu(batch=32) as batched:
        section.paragraph(f"{single.ask('engine')}. PyTorch {torch.__version__}.")
        networks(section, {1: single, 32: batched})
        section.table("Called eagerly, against PyTorch:", "Work", "Ours, ms", "Ratio")
        times = layer_contest(single, "matmul_2d/4096", "cuda").time(single)
        section.row("Matmul 4096³", [times.our_seconds * 1e3, times.ratio])
        torch.use_deterministic_algorithms(True)
        times = training_contest(batched, "cuda").time(batched)
        torch.use_deterministic_algorithms(False)
        label = "A training step of ResNet-18 at batch 32, with PyTorch in deterministic mode"
        section.row(label, [times.our_seconds * 1e3, times.ratio])
        streaming(section, single)
        emulation(section, single)


def as_cuda_graph(call: Callable[[], Tensor]) -> Callable[[], object]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay


def networks(section: Section, servers: dict[int, Server]) -> None:
    columns = ["Ours, ms", "Eager", "CUDA graph", "Eager with TF32", "With transfers"]
    title = "Networks, against PyTorch. TF32 is other arithmetic, with ten bits of mantissa:"
    section.table(title, "Network, batch", *columns)
    bars: Bars = {}
    for name in NETWORKS:
        model = network(name, "cuda")
        for batch, server in servers.items():
            eager, graph, tf32, moved = network_times(section, server, name, model)
            moving = f"{moved.ratio:.2f} ({moved.our_seconds * 1e3:.2f} ms)"
            ratios = [eager.ratio, graph.ratio, tf32.ratio]
            section.row(f"{TITLES[name]}, {batch}", [eager.our_seconds * 1e3, *ratios, moving])
            bars.setdefault(f"Batch {batch}, eager", {})[name] = eager.ratio
            bars.setdefault(f"Batch {batch}, CUDA graph", {})[name] = graph.ratio
    section.chart("PyTorch", bars)


def network_times(
    section: Section, server: Server, name: str, model: torch.nn.Module
) -> list[Paired]:
    def against(call: Callable[[], object]) -> Paired:
        return paired(server.turn, turn_of(waited_for(call, "cuda")))

    path = str(model_file(name, section.models))
    server.ask("model", path, {})
    inputs, our_outputs = server.tensors()
    on_host = inputs["image"].contiguous(memory_format=torch.channels_last)
    eager = partial(model, on_host.cuda())
    Contest(name, "PyTorch", eager, [eager()], our_outputs).check()
    times = [against(eager), against(as_cuda_graph(eager))]
    allow_tf32(True)
    times.append(against(eager))
    allow_tf32(False)
    server.ask("model", path, {"from_host": True})
    return [*times, against(lambda: model(on_host.cuda()).cpu())]


def streaming(section: Section, server: Server) -> None:
    title = "On 256 MB, with 100 calls queued at once, as a share of the rate of PyTorch's `copy_`:"
    section.table(title, "Operation", "GB/s", "Share")
    source, target = torch.ones(2, 64 << 20, device="cuda")
    copies = turn_of(waited_for(lambda: [target.copy_(source) for _ in range(100)], "cuda"))
    for op in STREAMING:
        moved = server.ask("layer", f"{op}/gpu_256_mb")["bytes"]
        server.ask("check")
        times = paired(lambda _: server.ask("queue", 100), lambda _: copies(1) / 100)
        share = moved / (2 * source.nbytes) / times.ratio
        section.row(f"`{op}`", [f"{moved / times.our_seconds / 1e9:.0f}", f"{share:.0%}"])


def emulation(section: Section, native: Server) -> None:
    request = ("model", str(model_file("resnet50", section.models)), dict[str, bool]())
    with Server(section.binary, backend="emulated") as emulated:
        for server in emulated, native:
            server.ask(*request)
            server.ask("check")
        times = paired(emulated.turn, native.turn)
    section.paragraph(
        f"In emulated mode ResNet-50 at batch 1 takes {times.our_seconds * 1e3:.0f} ms, "
        f"{times.ratio:.0f} times as long."
    )
