"""Times single layers against ONNX Runtime, PyTorch, NumPy and Pillow, and prints a table.

The two sides take turns on the same inputs and the same number of threads, after their outputs
have been compared. A ratio is our time over the peer's: the median over the pairs of turns, with
the least and the greatest. The peer's times include the Python that calls it, some tens of
microseconds. Needs torch, torchvision, timm, onnx, onnxruntime, Pillow and safetensors.

With `--backend gpu` the peer is eager PyTorch on CUDA, with TF32 off and `cudnn.benchmark` on. Both
sides have their inputs on the device, and wait for it after each call.
"""

import argparse
from pathlib import Path

from pairs import LEAST_PAIRS
from peers import layer_contest, set_up
from server import Server, build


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


def compare(server: Server, arguments: argparse.Namespace) -> None:
    filters = arguments.filters or [""]
    names = [name for name in server.ask("layers") if any(part in name for part in filters)]
    if not names:
        raise SystemExit(f"no name contains any of {filters}")
    print(f"Threads: {arguments.threads}. Batch: {arguments.batch}. Pairs: {arguments.pairs}.\n")
    print("| Name | Peer | Ours, ms | Peer, ms | Ratio | Range |\n|---|---|--:|--:|--:|--:|")
    for name in names:
        contest = layer_contest(server, name, "cuda" if arguments.backend == "gpu" else "cpu")
        ours, theirs, ratios = times = contest.time(server, arguments.pairs)
        print(
            f"| {name} | {contest.peer} | {ours * 1e3:.3f} | {theirs * 1e3:.3f} "
            f"| {times.ratio:.2f} | {min(ratios):.2f} to {max(ratios):.2f} |",
            flush=True,
        )


def main() -> None:
    arguments = parse_arguments()
    set_up(arguments.threads)
    keys = ("threads", "batch", "backend", "instruction_set")
    options = {key: vars(arguments)[key] for key in keys}
    with Server(arguments.binary or build(), **options) as server:
        compare(server, arguments)


if __name__ == "__main__":
    main()
