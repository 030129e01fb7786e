"""Holds the training of imported networks to PyTorch: their gradients, or a step's time and memory.

    cargo build --release -p samebits-onnx --example train_step
    python onnx/scripts/training.py target/release/examples/train_step gradients|step [OPTIONS]

A gradient's error is its greatest difference from PyTorch's in f64, over its largest element. A
step is forward, backward and the optimiser. PyTorch's is eager and in fp32, with a fused optimiser,
in the quicker of its two memory formats. Memory is the device's peak on a GPU, and on a CPU the
process's peak less what it had before the network was made.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import timm
import torch
from safetensors.torch import load_file
from torch import nn

from trainable import UNet, export, gradients, loss_of

# Each network, and its usual optimiser.
NETWORKS: dict[str, tuple[Callable[[], nn.Module], str]] = {
    "resnet18": (lambda: timm.create_model("resnet18", zero_init_last=False), "sgd"),
    "vit_small": (lambda: timm.create_model("vit_small_patch16_224"), "adamw"),
    "unet": (lambda: UNet((16, 32, 64, 128)), "adamw"),
}
WARM_UP = 2
warnings.simplefilter("ignore")


def backend(arguments: argparse.Namespace) -> str:
    return "gpu" if arguments.gpu else f"threaded:{arguments.threads}"


def command(arguments: argparse.Namespace, folder: Path, *job: object) -> list[str]:
    files = [folder / "model.onnx", folder / "batch.safetensors"]
    return [str(word) for word in (arguments.binary, *files, backend(arguments), *job)]


def check_gradients(arguments: argparse.Namespace, name: str, folder: Path) -> str:
    model = NETWORKS[name][0]()
    batch = export(model, (arguments.batch, 3, arguments.side, arguments.side), folder)
    subprocess.check_call(command(arguments, folder, "gradients", folder / "ours.safetensors"))
    single, double = (gradients(model, batch, dtype) for dtype in (torch.float32, torch.float64))

    def errors(found: dict[str, torch.Tensor]) -> str:
        each = [((found[key] - own).abs().max() / own.abs().max()) for key, own in double.items()]
        return f"median {statistics.median(each):.1e}, worst {max(each):.1e}"

    ours = load_file(folder / "ours.safetensors")
    return f"{len(double)} weights: ours {errors(ours)}; PyTorch's f32 {errors(single)}"


def peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def pytorch_step(
    arguments: argparse.Namespace, name: str, folder: Path, channels_last: bool
) -> tuple[float, int]:
    """Runs in a process of its own, for the sake of its peak."""
    torch.set_num_threads(arguments.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    before = peak_bytes()
    device = "cuda" if arguments.gpu else "cpu"
    layout = torch.channels_last if channels_last else torch.contiguous_format
    make, kind = NETWORKS[name]
    model = make().to(device, memory_format=layout)
    batch = load_file(folder / "batch.safetensors", device)
    image = batch.pop("image").contiguous(memory_format=layout)
    optimiser = (
        torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9, fused=True)
        if kind == "sgd"
        else torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    )
    times = []
    for step in range(WARM_UP + arguments.steps):
        # cuDNN's search for algorithms takes far more memory than a step does.
        if arguments.gpu and step == WARM_UP:
            torch.cuda.reset_peak_memory_stats()
        start = time.perf_counter()
        optimiser.zero_grad()
        loss = loss_of(model(image), batch)
        loss.backward()
        optimiser.step()
        loss.item()
        times.append(1e3 * (time.perf_counter() - start))
    peak = torch.cuda.max_memory_allocated() if arguments.gpu else peak_bytes() - before
    return statistics.median(times[WARM_UP:]), peak


def prepare(arguments: argparse.Namespace, name: str, folder: Path) -> None:
    export(NETWORKS[name][0](), (arguments.batch, 3, arguments.side, arguments.side), folder)


def time_step(arguments: argparse.Namespace, name: str, folder: Path) -> str:
    # A child's peak starts from its parent's, so this process does none of the work.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        pool.submit(prepare, arguments, name, folder).result()
        job = command(arguments, folder, NETWORKS[name][1], WARM_UP + arguments.steps)
        child = subprocess.Popen(job, stdout=subprocess.PIPE)
        report = json.loads(child.stdout.read() if child.stdout else "")
        peak = report["bytes"] if arguments.gpu else 1024 * os.wait4(child.pid, 0)[2].ru_maxrss
        tries = [pool.submit(pytorch_step, arguments, name, folder, last) for last in (False, True)]
        their_ms, their_peak = min(attempt.result() for attempt in tries)
    ms = statistics.median(report["ms"][WARM_UP:])
    return (
        f"{ms:.1f} ms against {their_ms:.1f}, a ratio of {ms / their_ms:.2f}; "
        f"{peak / 1e6:.0f} MB against {their_peak / 1e6:.0f}, a ratio of {peak / their_peak:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("job", choices=["gradients", "step"])
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder for the exported files")
    arguments = parser.parse_args()
    job = check_gradients if arguments.job == "gradients" else time_step
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.networks:
            torch.manual_seed(0)
            folder = (arguments.keep or Path(scratch)) / name
            print(f"{name}: {job(arguments, name, folder)}", flush=True)


if __name__ == "__main__":
    main()
