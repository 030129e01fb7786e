"""Times samebits against ONNX Runtime, PyTorch and Pillow, and prints a Markdown table.

The two sides take turns on the same inputs and the same number of threads, after their outputs
have been compared. A ratio is our time over the peer's: the median over the pairs of turns, with
the least and the greatest. The peer's times include the Python that calls it, some tens of
microseconds. Needs torch, torchvision, timm, onnx, onnxruntime, Pillow and safetensors.

With `--backend gpu` the peer is eager PyTorch on CUDA, with TF32 off and `cudnn.benchmark` on. Both
sides have their inputs on the device, and wait for it after each call.
"""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

import torch

from pairs import paired, turn_of
from peers import MODELS, Contest, layer_contests, model_contests
from server import Server, build

LEAST_PAIRS = 9
# Of the largest output. Both sides are f32 and add in different orders.
TOLERANCE = 1e-4


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", help="time only names that contain one of these")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--pairs", type=int, default=LEAST_PAIRS)
    parser.add_argument(
        "--backend", choices=["cpu", "threaded", "gpu"], help="default: by --threads"
    )
    parser.add_argument("--instruction-set", help="for our side only; default: the best")
    parser.add_argument("--binary", type=Path, help="what `cargo bench --no-run` built")
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.batch) < 1 or arguments.pairs < LEAST_PAIRS:
        parser.error(f"--threads and --batch are at least 1, and --pairs at least {LEAST_PAIRS}")
    return arguments


def server_arguments(arguments: argparse.Namespace) -> list[str]:
    given = {
        key: vars(arguments)[key] for key in ("threads", "batch", "backend", "instruction_set")
    }
    return [f"--{key.replace('_', '-')}={value}" for key, value in given.items() if value]


def check_outputs(name: str, contest: Contest) -> None:
    for ours, theirs in zip(contest.our_outputs, contest.peer_outputs, strict=True):
        if ours.shape != theirs.shape:
            raise SystemExit(f"{name}: our shape is {ours.shape}, {contest.peer}'s {theirs.shape}")
        allowed = TOLERANCE * float(theirs.abs().max()) if ours.is_floating_point() else 0.0
        error = float((ours.double() - theirs.double().cpu()).abs().max())
        if not error <= allowed:  # Written so that NaN fails.
            raise SystemExit(f"{name}: we differ from {contest.peer} by {error}, over {allowed}")


def compare(server: Server, arguments: argparse.Namespace) -> None:
    names = [*MODELS, *server.ask("layers")]
    names = [name for name in names if any(part in name for part in arguments.filters or [""])]
    if not names:
        raise SystemExit(f"no name contains any of {arguments.filters}")
    print(f"Threads: {arguments.threads}. Batch: {arguments.batch}. Pairs: {arguments.pairs}.\n")
    print("| Name | Peer | Ours, ms | Peer, ms | Ratio | Range |\n|---|---|--:|--:|--:|--:|")
    device = "cuda" if arguments.backend == "gpu" else "cpu"
    for name in names:
        for contest in (model_contests if name in MODELS else layer_contests)(server, name, device):
            check_outputs(name, contest)
            ours, theirs, ratios = paired(server.turn, turn_of(contest.call), arguments.pairs)
            print(
                f"| {name} | {contest.peer} | {ours * 1e3:.3f} | {theirs * 1e3:.3f} "
                f"| {median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f} |",
                flush=True,
            )


def main() -> None:
    arguments = parse_arguments()
    torch.set_num_threads(arguments.threads)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    binary = arguments.binary or build()
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Server(binary, server_arguments(arguments), Path(scratch))) as server,
    ):
        compare(server, arguments)


if __name__ == "__main__":
    main()
