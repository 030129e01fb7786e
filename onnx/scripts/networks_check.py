"""Checks the `samebits` command on whole networks, from both of PyTorch's exporters.

    python onnx/scripts/networks_check.py FOLDER [NAMES] [--binary PATH] [--skip-software-gpu]

Each must be within 1e-4 of ONNX Runtime, relative to the largest output, give an image the same
bits alone and in a batch, and pass `samebits verify`. Models that FOLDER lacks are exported to it.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from networks import EXPORTERS, IMAGE, NETWORKS, export

TOLERANCE = 1e-4
BATCH = 3


def outputs(binary: Path, model: Path, images: np.ndarray, names: list[str]) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as scratch:
        given = Path(scratch, "given.npy")
        np.save(given, images)
        command = [str(binary), "run", str(model), f"--input={given}", f"--output-dir={scratch}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return [np.load(Path(scratch, f"{name}.npy")) for name in names]


def check(binary: Path, model: Path, verify_flags: list[str]) -> bool:
    images = np.random.default_rng(0).standard_normal((BATCH, *IMAGE), np.float32)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    ours, alone = (outputs(binary, model, part, names) for part in (images, images[1:2]))
    pairs = zip(ours, session.run(None, {"image": images}), strict=True)
    error = np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in pairs])
    same = all(a[1:2].tobytes() == b.tobytes() for a, b in zip(ours, alone, strict=True))
    command = [str(binary), "verify", str(model), *verify_flags]
    verified = subprocess.run(command, capture_output=True, text=True)
    verdict = (verified.stderr if verified.returncode else verified.stdout).splitlines()[-1]
    batch = "the same bits" if same else "OTHER BITS"
    print(f"{model.name}: error {error:.1e}; alone, {batch}; {verdict}", flush=True)
    return bool(error <= TOLERANCE) and same and verified.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(NETWORKS))
    parser.add_argument("--binary", type=Path, default=Path("target/release/samebits"))
    parser.add_argument("--skip-software-gpu", action="store_true")
    given = parser.parse_args()
    flags = ["--skip-software-gpu"] * given.skip_software_gpu
    models = (export(name, way, given.folder) for name in given.names for way in EXPORTERS)
    failed = sum(not check(given.binary, model, flags) for model in models)
    if failed:
        raise SystemExit(f"{failed} failed")


if __name__ == "__main__":
    main()
