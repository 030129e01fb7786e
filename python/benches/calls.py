"""What Python adds to a call, and how threads share a session: `python calls.py`.

Needs onnx and onnxruntime. The Rust API's time is that of `samebits bench`.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import samebits


def products(side: int, layers: int) -> tuple[bytes, dict[str, Any]]:
    x = np.random.RandomState(0).randn(side, side).astype(np.float32) / side**0.5
    nodes = [helper.make_node("MatMul", [f"x{n}", "w"], [f"x{n + 1}"]) for n in range(layers)]
    first, last = (
        helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, x.shape) for n in (0, layers)
    )
    graph = helper.make_graph(nodes, "main", [first], [last], [numpy_helper.from_array(x, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return model.SerializeToString(), {"x0": x}


def microseconds(session: Any, feed: dict[str, Any]) -> float:
    times = []
    for _ in range(10_000):
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def speedup(session: Any, feed: dict[str, Any]) -> float:
    def seconds(threads: int) -> float:
        with ThreadPoolExecutor(threads) as pool:
            start = time.perf_counter()
            list(pool.map(lambda _: session.run(None, feed), range(200)))
            return time.perf_counter() - start

    return statistics.median(seconds(1) / seconds(4) for _ in range(5))


def on_one_thread(library: Any, model: bytes) -> Any:
    options = library.SessionOptions()
    options.intra_op_num_threads = 1
    return library.InferenceSession(model, options)


def main() -> None:
    (tiny, tiny_feed), (large, large_feed) = products(4, 1), products(256, 4)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "model.onnx").write_bytes(tiny)
        options = ["--backend", "cpu", "--runs", "10000", "--json"]
        report = subprocess.check_output(
            [sys.executable, "-m", "samebits", "bench", path, *options]
        )
    print(
        f"the Rust API: a tiny model takes {1e3 * json.loads(report)['median_ms']:.1f} microseconds"
    )
    for library in (samebits, onnxruntime):
        call = microseconds(on_one_thread(library, tiny), tiny_feed)
        gain = speedup(on_one_thread(library, large), large_feed)
        print(f"{library.__name__}: {call:.1f}; four threads do {gain:.2f} times the work of one")


if __name__ == "__main__":
    main()
