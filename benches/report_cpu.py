"""The CPU's tables."""

import time
from pathlib import Path
from statistics import geometric_mean

import torch

from page import TITLES, Bars, Section, processor
from pairs import Paired, paired
from peers import layer_contest, model_file, onnx_runtime_contest, set_up, training_contest
from server import Server

NETWORKS = ["mobilenet_v2", "efficientnet_b0", "resnet18", "resnet50", "convnext_tiny", "vit_small"]
CORE_SIZES = ["core_small", "core_typical", "core_large"]


def two_cores(section: Section) -> None:
    networks(section, [1, 2], winograd=["resnet18", "resnet50"])
    peak(section)
    training(section)
    set_up(1)
    with Server(section.binary) as server:
        against_pytorch(section, server, "Core operations, called eagerly", CORE_SIZES)
        labels = [name.split("/")[1] for name in server.ask("layers") if "/odd_" in name]
        against_pytorch(section, server, "Odd shapes", list(dict.fromkeys(labels)))
    scaling(section)
    threads_against_none(section, 2, CORE_SIZES)


def many_cores(section: Section) -> None:
    networks(section, [1, 4, 16], winograd=[])
    peak(section)


def timed(times: Paired) -> str:
    return f"{times.ratio:.2f} ({times.our_seconds * 1e3:.1f} ms)"


def operations(server: Server, label: str) -> list[str]:
    return [name.split("/")[0] for name in server.ask("layers") if name.endswith(f"/{label}")]


def networks(section: Section, counts: list[int], winograd: list[str]) -> None:
    import onnxruntime

    section.paragraph(
        f"{processor()}. "
        f"ONNX Runtime {onnxruntime.__version__}, PyTorch {torch.__version__.split('+')[0]}."
    )
    titles = [f"{count} thread{'s' * (count > 1)}" for count in counts]
    bars: Bars = {title: {} for title in titles}
    section.table("Networks at batch 1, against ONNX Runtime:", "Network", *titles, "Difference")

    def row(network: str, by_winograd: bool) -> list[Paired]:
        times, path = [], model_file(network, section.models)
        for count in counts:
            set_up(count)
            with Server(section.binary, threads=count) as server:
                contest = onnx_runtime_contest(server, path, count, winograd=by_winograd)
                times.append(contest.time(server))
        label = TITLES[network] + " with Winograd" * by_winograd
        section.row(label, [*map(timed, times), f"{contest.check():.0e}"])
        return times

    for network in NETWORKS:
        for title, times in zip(titles, row(network, False), strict=True):
            bars[title][network] = times.ratio
    section.row("Geometric mean", [*(geometric_mean(bars[t].values()) for t in titles), ""])
    if winograd:
        bars["1 thread, Winograd"] = {network: row(network, True)[0].ratio for network in winograd}
    section.chart("ONNX Runtime", bars)


def peak(section: Section) -> None:
    sets = ["avx2", "avx512"][: 1 + ("avx512f" in Path("/proc/cpuinfo").read_text())]
    set_up(1)
    section.table("The share of one core's FMA peak:", "Layer", *sets)

    def share(name: str, instruction_set: str) -> str:
        with Server(section.binary, instruction_set=instruction_set) as server:
            flops = server.ask("layer", name)["flops"]
            times = paired(server.turn, lambda _: flops / server.ask("peak"))
        return f"{1 / times.ratio:.0%} of {flops / times.peer_seconds / 1e9:.0f} GFLOP/s"

    for name in ["matmul_2d/1024", "conv/resnet_3x3_56", "conv/resnet_3x3_14"]:
        section.row(f"`{name}`", (share(name, each) for each in sets))


def training(section: Section) -> None:
    def at(threads: int) -> str:
        set_up(threads)
        with Server(section.binary, threads=threads, batch=8) as server:
            return timed(training_contest(server).time(server))

    section.table("A training step, against PyTorch:", "Network", "1 thread", "2 threads")
    section.row("ResNet-18 at batch 8", map(at, [1, 2]))


def against_pytorch(section: Section, server: Server, title: str, labels: list[str]) -> None:
    columns = (label.split("_", 1)[1].replace("_", " ") for label in labels)
    section.table(f"{title}, on one thread against PyTorch:", "Operation", *columns)
    for op in operations(server, labels[0]):
        ratios = (layer_contest(server, f"{op}/{label}").time(server).ratio for label in labels)
        section.row(f"`{op}`", ratios)


def scaling(section: Section) -> None:
    title = "The time for a 4K frame of four channels, over that for a tenth of its pixels:"
    section.table(title, "Operation", "Ratio")
    set_up(1)
    with Server(section.binary) as whole, Server(section.binary) as tenth:
        for op in ["add", "sigmoid", "batch_norm2d_nhwc", "max_pool2d_nhwc", "conv2d_nhwc"]:
            whole.ask("layer", f"{op}/all_of_4k")
            tenth.ask("layer", f"{op}/tenth_of_4k")
            section.row(f"`{op}`", [f"{paired(whole.turn, tenth.turn).ratio:.1f}"])


def threads_against_none(section: Section, threads: int, labels: list[str]) -> None:
    title = f"`ThreadedCpuBackend` on {threads} threads, against `CpuBackend`:"
    section.table(title, "Core operations", "Geometric mean", "Worst")
    set_up(threads)
    with Server(section.binary, threads=threads) as many, Server(section.binary) as one:
        for label in labels:
            ratios = {}
            for op in operations(one, label):
                for server in many, one:
                    server.ask("layer", f"{op}/{label}")
                ratios[op] = paired(many.turn, one.turn).ratio
            worst, op = max((ratio, op) for op, ratio in ratios.items())
            cells: list[str | float] = [geometric_mean(ratios.values()), f"{worst:.2f} (`{op}`)"]
            section.row(label.removeprefix("core_"), cells)

        def busy_ms() -> float:
            tasks = Path(f"/proc/{many.process.pid}/task").glob("*/schedstat")
            return sum(int(task.read_text().split()[0]) for task in tasks) / 1e6

        before = busy_ms()
        time.sleep(1)
        section.paragraph(f"In a second of rest the pool used {busy_ms() - before:.1f} ms of CPU.")
