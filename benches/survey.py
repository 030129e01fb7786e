"""Times whole networks against the fastest peers, and rewrites a section of docs/performance.md.

`two` is for two cores, `sixteen` for 16, and `card` for a CUDA card. Needs Linux, and torch, timm,
onnx, onnxruntime, openvino and, to export its model, ultralytics.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import torch

from page import Section, processor
from pairs import share_cores, timed_calls, wait_until_idle
from server import ROOT
from survey_networks import FLOAT, NETWORKS, OF_3X3, QUANTIZED, float_file, int8_file

ROUNDS = 3
# Roughly how long each side's turn takes.
TURN_MS = 100
# The cores of an NVIDIA multiprocessor, each with a multiply-add in every cycle.
FLOPS_PER_CYCLE = 128 * 2

# Takes the number of runs, and returns the median in milliseconds.
Side = Callable[[int], float]


def bench(
    section: Section, path: Path, batch: int, *flags: object, env: Mapping[str, str] | None = None
) -> Any:
    shape = ",".join(map(str, [batch, *NETWORKS[path.stem.removesuffix("-int8")].shape]))
    integer = ["--integer"] * path.stem.endswith("-int8")
    command = [section.binary, "bench", path, "--json", f"--shape=x={shape}", *integer, *flags]
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, env=env)
    if done.returncode:
        raise SystemExit(f"{path.name}: {done.stderr}")
    return json.loads(done.stdout)


def ours(section: Section, path: Path, batch: int, *flags: object) -> Side:
    return lambda runs: bench(section, path, batch, f"--runs={runs}", *flags)["median_ms"]


def calling(call: Callable[[], object]) -> Side:
    return lambda runs: 1e3 * median(timed_calls(call, runs))


def in_turns(sides: list[Side]) -> list[list[float]]:
    """Each round's times."""
    runs = max(1, min(15, round(TURN_MS / sides[-1](1))))

    def turn(side: Side) -> float:
        wait_until_idle()
        return side(runs)

    return [[turn(side) for side in sides] for _ in range(ROUNDS)]


def cpu_peers(path: Path, threads: int) -> list[Side]:
    import onnxruntime
    import openvino

    shape = (1, *NETWORKS[path.stem.removesuffix("-int8")].shape)
    x = np.random.default_rng(0).standard_normal(shape, "f4")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    core = openvino.Core()
    model = core.read_model(path)
    model.reshape(list(shape))
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = core.compile_model(model, "CPU", settings | {"ENABLE_CPU_PINNING": False})
    request = compiled.create_infer_request()
    return [calling(partial(session.run, None, {"x": x})), calling(partial(request.infer, [x]))]


def table(section: Section, rows: Iterable[tuple[str, list[tuple[float, str]]]]) -> None:
    """Each cell is a ratio and a remark."""
    ratios = []
    for name, cells in rows:
        section.row(NETWORKS[name].title, [f"{ratio:.2f}{remark}" for ratio, remark in cells])
        ratios.append([ratio for ratio, _ in cells])
    section.row("**Geometric mean**", map(geometric_mean, zip(*ratios, strict=True)))
    section.row("**Worst**", map(max, zip(*ratios, strict=True)))


def over_the_best(rounds: list[list[float]]) -> tuple[float, str]:
    """The first side over the quickest of the others."""
    ratio = max(median(row[0] / row[peer] for row in rounds) for peer in range(1, len(rounds[0])))
    return ratio, f" ({median(row[0] for row in rounds):.1f} ms)"


def against_peers(section: Section, path: Path, threads: int, *flags: str) -> tuple[float, str]:
    share_cores(threads)
    mine = ours(section, path, 1, f"--threads={threads}", *flags)
    return over_the_best(in_turns([mine, *cpu_peers(path, threads)]))


def against_floats(section: Section, name: str) -> tuple[float, str]:
    share_cores(1)
    flags = ["--threads=1", "--instruction-set=avx2", "--integer-limit=widening"]
    paths = [file(name, section.models) for file in (int8_file, float_file)]
    return over_the_best(in_turns([ours(section, path, 1, *flags) for path in paths]))


def on_cpu(section: Section, counts: list[int]) -> None:
    import onnxruntime
    import openvino

    # A process for each count, because OpenVINO keeps to the cores that it first finds.
    spawn = multiprocessing.get_context("spawn")
    pools = {threads: ProcessPoolExecutor(1, spawn) for threads in {1, *counts}}

    def cells(path: Path, *flags: str) -> list[tuple[float, str]]:
        return [pools[n].submit(against_peers, section, path, n, *flags).result() for n in counts]

    def in_integers(name: str) -> list[tuple[float, str]]:
        others = cells(int8_file(name, section.models))
        return [*others, pools[1].submit(against_floats, section, name).result()]

    versions = onnxruntime.__version__, openvino.__version__.split("-")[0]
    section.paragraph("{}. ONNX Runtime {}, OpenVINO {}.".format(processor(), *versions))
    columns = ["Network", *(f"{threads} thread{'s' * (threads > 1)}" for threads in counts)]
    floats = partial(float_file, folder=section.models)
    section.table("In `f32`, over the faster of the two:", *columns)
    table(section, ((name, cells(floats(name))) for name in FLOAT))
    section.table("With `--winograd`:", *columns)
    table(section, ((name, cells(floats(name), "--winograd")) for name in OF_3X3))
    section.table("In int8, with `--integer`:", *columns, "AVX2 alone, over our floats")
    table(section, ((name, in_integers(name)) for name in QUANTIZED))


def cuda_graph(name: str, batch: int, tf32: bool) -> Side:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = tf32
    model, on_host = NETWORKS[name].make().eval().cuda(), torch.randn(batch, *NETWORKS[name].shape)
    x, graph = on_host.cuda(), torch.cuda.CUDAGraph()
    model(x)
    model(x)
    with torch.cuda.graph(graph):
        y = model(x)
    # The graph reads the model's memory, so the closure keeps that alive.
    return calling(lambda: (model, x.copy_(on_host), graph.replay(), y.cpu()))


def on_card(section: Section) -> None:
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    card = torch.cuda.get_device_properties(0)
    query = ["nvidia-smi", "--query-gpu=clocks.max.sm", "--format=csv,noheader,nounits", "--id=0"]
    peak = card.multi_processor_count * FLOPS_PER_CYCLE * 1e6 * int(subprocess.check_output(query))
    section.paragraph(f"{card.name}, {peak / 1e12:.0f} TFLOP/s. PyTorch {torch.__version__}.")
    cache = section.models / "shaders"

    def mine(path: Path, batch: int, *flags: str) -> Any:
        flags = ("--backend=gpu", f"--shader-cache={cache}", "--runs=25", *flags)
        return bench(section, path, batch, *flags)

    def against_graphs(name: str, batch: int) -> list[tuple[float, str]]:
        result = mine(float_file(name, section.models), batch, "--profile")
        ms, flops = result["median_ms"], sum(step["flops"] for step in result["profile"])
        fp32, tf32 = (ms / cuda_graph(name, batch, tf32)(25) for tf32 in (False, True))
        return [(fp32, f" ({ms:.3g} ms, {flops / ms * 1e3 / peak:.0%})"), (tf32, "")]

    def against_direct(name: str, batch: int) -> tuple[float, str]:
        path = float_file(name, section.models)
        ms = mine(path, batch, "--winograd")["median_ms"]
        return ms / mine(path, batch)["median_ms"], f" ({ms:.3g} ms)"

    def in_integers(name: str) -> list[tuple[float, str]]:
        ms = mine(int8_file(name, section.models), 32)["median_ms"]
        floats = mine(float_file(name, section.models), 32)["median_ms"]
        return [(ms / floats, f" ({ms:.3g} ms)"), (ms / cuda_graph(name, 32, True)(25), "")]

    # A process that has spent seconds on a cold self-check then finds the card several times
    # slower, so one that is not timed fills the cache.
    mine(float_file(FLOAT[0], section.models), 1)
    title = "Over PyTorch's CUDA graph, with our time and our share of the card's peak:"
    section.table(title, "Network", "Batch 1", "TF32", "Batch 16", "TF32")
    table(section, ((name, against_graphs(name, 1) + against_graphs(name, 16)) for name in FLOAT))
    section.table("With `--winograd`, over our time without:", "Network", "Batch 1", "Batch 16")
    table(section, ((name, [against_direct(name, n) for n in (1, 16)]) for name in OF_3X3))
    columns = ["Over our floats", "Over the graph in TF32"]
    section.table("In int8 at batch 32, with `--integer`:", "Network", *columns)
    table(section, ((name, in_integers(name)) for name in QUANTIZED))
    start_up(section)


def start_up(section: Section) -> None:
    path, seconds = float_file("resnet50", section.models), []
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}
        for _ in range(2):
            result = bench(section, path, 1, "--backend=gpu", f"--shader-cache={cache}", env=env)
            seconds.append(sum(result[f"{part}_ms"] for part in ("open", "compile", "first")) / 1e3)
    section.paragraph(
        "With the driver's own cache off, ResNet-50's first result takes {:.2f} s in a first "
        "process, and {:.2f} s in a second with the same `--shader-cache`.".format(*seconds)
    )


SECTIONS: dict[str, Callable[[Section], None]] = {
    "two": partial(on_cpu, counts=[1, 2]),
    "sixteen": partial(on_cpu, counts=[1, 16]),
    "card": on_card,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=SECTIONS)
    parser.add_argument("--models", type=Path, default=ROOT / "target" / "survey")
    parser.add_argument("--binary", type=Path, help="the `samebits` command, if not to be built")
    arguments = parser.parse_args()
    if not arguments.binary:
        subprocess.run(["cargo", "build", "--release", "--bin", "samebits"], cwd=ROOT, check=True)
    binary = arguments.binary or ROOT / "target" / "release" / "samebits"
    section = Section(f"survey-{arguments.section}", binary, arguments.models)
    SECTIONS[arguments.section](section)
    section.save()


if __name__ == "__main__":
    main()
