"""Times a text recogniser on lines of 50 widths in random order, against ONNX Runtime.

    python onnx/scripts/widths.py target/release/examples/widths MODEL CHANNELS HEIGHT

Both sides use one thread and one session, and their loading and compiling count.
"""

import random
import resource
import subprocess
import sys
import time

import numpy as np
import onnxruntime


def theirs(model: str, channels: int, height: int, widths: list[int]) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(model, options)
    name = session.get_inputs()[0].name
    for width in widths:
        session.run(None, {name: np.full((1, channels, height, width), 0.5, np.float32)})
    return time.perf_counter() - start


def main() -> None:
    model, channels, height = sys.argv[2:]
    for visits in 1, 4:
        widths = list(range(64, 864, 16)) * visits
        random.Random(0).shuffle(widths)
        ours = float(subprocess.check_output([*sys.argv[1:], *map(str, widths)]))
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10
        ratio = ours / theirs(model, int(channels), int(height), widths)
        print(f"each width {visits} times: {ours:.2f} s, a ratio of {ratio:.2f}, {peak} MB at most")


if __name__ == "__main__":
    main()
