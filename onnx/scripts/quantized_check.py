"""How often the pretrained ResNet-50 keeps its first class, quantized by us and by ONNX Runtime.

    python onnx/scripts/quantized_check.py target/release/samebits FOLDER

Both calibrate on the same crops of scikit-image's photographs, are tried on others, and run their
own file. It needs torch, timm, onnx, onnxruntime and scikit-image.
"""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
from onnxruntime import quantization
from skimage import data
from torch.nn import functional

PHOTOGRAPHS = ["astronaut", "chelsea", "coffee", "rocket", "hubble_deep_field", "camera", "coins"]
SAMPLES, TRIALS, BATCH = 70, 1000, 50
MEAN, STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], "f4")[..., None, None]


def crops(count: int, seed: int) -> np.ndarray:
    random, squares = np.random.default_rng(seed), []
    pictures = [np.atleast_3d(getattr(data, name)()) for name in PHOTOGRAPHS]
    for number in range(count):
        picture = pictures[number % len(pictures)]
        side = int(min(picture.shape[:2]) * random.uniform(0.4, 1.0))
        top, left = (random.integers(length - side + 1) for length in picture.shape[:2])
        square = torch.tensor(picture[top : top + side, left : left + side]).permute(2, 0, 1) / 255
        resized = functional.interpolate(square[None], 224, mode="bilinear", antialias=True)
        squares.append((resized[0].numpy() - MEAN) / STD)
    return np.stack(squares)


def by_onnx_runtime(path: Path, trials: np.ndarray) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    # Otherwise its AVX2 kernels saturate, which is no fault of its quantizer.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    return np.array([session.run(None, {"x": x[None]})[0].argmax() for x in trials])


def by_us(binary: str, path: Path, trials: np.ndarray) -> np.ndarray:
    classes, folder = [], path.parent
    for batch in np.split(trials, len(trials) // BATCH):
        np.save(folder / "x.npy", batch)
        flags = ["--integer", f"--input={folder / 'x.npy'}", f"--output-dir={folder}"]
        subprocess.check_output([binary, "run", path, *flags])
        classes.append(np.load(folder / "y.npy").argmax(1))
    return np.concatenate(classes)


def main(binary: str, folder: Path) -> None:
    (folder / "samples").mkdir(parents=True, exist_ok=True)
    floats, ours, theirs = (folder / f"{name}.onnx" for name in ("floats", "ours", "theirs"))
    model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": {0: "n"}}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), floats, dynamo=False, **names)
    samples, trials = list(crops(SAMPLES, 0)[:, None]), crops(TRIALS, 1)
    for number, sample in enumerate(samples):
        np.save(folder / "samples" / f"{number}.npy", sample)
    subprocess.check_call(
        [binary, "quantize", floats, "--calibrate", folder / "samples", "-o", ours]
    )

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return {"x": samples.pop()} if samples else None

    unsigned = quantization.QuantType.QUInt8
    quantization.quant_pre_process(floats, theirs, skip_symbolic_shape=True)
    quantization.quantize_static(
        theirs, theirs, Reader(), per_channel=True, activation_type=unsigned
    )
    expected = by_onnx_runtime(floats, trials)
    for label, found in [
        ("ours", by_us(binary, ours, trials)),
        ("our file in ONNX Runtime", by_onnx_runtime(ours, trials)),
        ("ONNX Runtime's", by_onnx_runtime(theirs, trials)),
    ]:
        print(f"{label}: {(found == expected).sum()} of {TRIALS}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
