"""Compares folders of ONNX test data with ONNX Runtime, and prints a row of a table for each.

    python onnx/scripts/against_runtime.py target/release/samebits FOLDER...

The columns are our difference from it, its own when its optimiser is off, and our time over its.
A difference is the greatest over an output's largest value. Both sides use one thread, and take
turns; each counts its least median.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import onnx
import onnxruntime

TURNS = 3
CLOSE = 1e-4


def session(model: Path, *, optimised: bool) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def difference(found: np.ndarray, expected: np.ndarray, *, ranked: bool = False) -> float:
    """With `ranked`, each row is held to the nearest row of the other side, both ways."""
    if found.shape != expected.shape:
        return np.inf
    found, expected = found.astype(float), expected.astype(float)
    if ranked:
        rows = expected.reshape(-1, expected.shape[-1])
        gaps = np.array([np.abs(rows - row).max(1) for row in found.reshape(rows.shape)])
        gap = max(gaps.min(0).max(), gaps.min(1).max())
    else:
        gap = np.abs(found - expected).max(initial=0)
    return gap / (np.abs(expected).max(initial=0) or 1)


def row(binary: str, folder: Path) -> str:
    model = folder / "model.onnx"
    files = {onnx.load_tensor(file).name: file for file in folder.glob("*_0/input_*.pb")}
    feeds = {name: onnx.numpy_helper.to_array(onnx.load_tensor(files[name])) for name in files}
    flags = [str(model), "--backend=cpu", *(f"--input={name}={files[name]}" for name in files)]
    peer = session(model, optimised=True)
    expected = peer.run(None, feeds)
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.check_output([binary, "run", *flags, f"--output-dir={scratch}"])
        saved = {unquote(file.stem): np.load(file) for file in Path(scratch).iterdir()}
    found = [saved[output.name] for output in peer.get_outputs()]
    unoptimised = session(model, optimised=False).run(None, feeds)

    def worst(outputs: list[np.ndarray]) -> str:
        gaps = []
        for output, wanted in zip(outputs, expected, strict=True):
            gap = (difference(output, wanted), "")
            # A list of detections, whose near ties may come in another order.
            if gap[0] > CLOSE and output.ndim == 3 and output.shape[1] <= 300:
                matched = difference(output, wanted, ranked=True)
                gap = (matched, ", ranked") if matched < gap[0] / 10 else gap
            gaps.append(gap)
        return f"{max(gaps)[0]:.0e}{max(note for _, note in gaps)}".replace("e-0", "e-")

    def median_ms(runs: int) -> float:
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            peer.run(None, feeds)
            times.append(time.perf_counter() - start)
        return 1e3 * float(np.median(times))

    runs = int(np.clip(200 / median_ms(1), 3, 500))
    ours, theirs = [], []
    for _ in range(TURNS):
        report = subprocess.check_output([binary, "bench", *flags, "--json", f"--runs={runs}"])
        ours.append(json.loads(report)["median_ms"])
        theirs.append(median_ms(runs))
    ratio = min(ours) / min(theirs)
    return f"| {folder.name} | {worst(found)} | {worst(unoptimised)} | {ratio:.2f} |"


if __name__ == "__main__":
    for path in sys.argv[2:]:
        print(row(sys.argv[1], Path(path)), flush=True)
