"""`NonMaxSuppression` against ONNX Runtime's, on one thread: `python suppression.py`."""

import statistics
import time
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import samebits
from calls import on_one_thread

# Boxes, classes, the most to keep of each class, and the score to beat.
TASKS = [
    *((count, 1, 100, 0.0) for count in (8400, 84000)),
    *((count, 80, 100, 0.999) for count in (8400, 84000)),
    *((count, 1, count, 0.0) for count in (2000, 20000)),
]


def task(count: int, classes: int, most: int, threshold: float) -> tuple[bytes, dict[str, Any]]:
    random = np.random.default_rng(0).random
    low = 600 * random((1, count, 2), np.float32)
    boxes = np.concatenate([low, low + 10 + 50 * random((1, count, 2), np.float32)], 2)
    feed = {"boxes": boxes, "scores": random((1, classes, count), np.float32)}
    settings = [
        numpy_helper.from_array(np.array([value], kind), name)
        for name, value, kind in [
            ("most", most, "i8"),
            ("iou", 0.5, "f4"),
            ("least", threshold, "f4"),
        ]
    ]
    node = helper.make_node("NonMaxSuppression", [*feed, "most", "iou", "least"], ["kept"])
    inputs = [helper.make_tensor_value_info(k, TensorProto.FLOAT, v.shape) for k, v in feed.items()]
    output = helper.make_tensor_value_info("kept", TensorProto.INT64, None)
    graph = helper.make_graph([node], "main", inputs, [output], settings)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return model.SerializeToString(), feed


def milliseconds(session: Any, feed: dict[str, Any]) -> float:
    start = time.perf_counter()
    session.run(None, feed)
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    for settings in TASKS:
        model, feed = task(*settings)
        sessions = [on_one_thread(library, model) for library in (samebits, onnxruntime)]
        if not np.array_equal(*(session.run(None, feed)[0] for session in sessions)):
            raise SystemExit(f"{settings}: the two keep other boxes")
        turns = [[milliseconds(session, feed) for session in sessions] for _ in range(31)]
        ours, theirs = map(statistics.median, zip(*turns, strict=True))
        print(f"{settings}: {ours:.2f} ms against {theirs:.2f}, a ratio of {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
