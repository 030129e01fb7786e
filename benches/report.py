"""Measures a section of docs/performance.md, and rewrites its tables and its chart.

`cpu` is for two cores, `cores` for 16, and `gpu` for a CUDA card.
Needs Linux, and torch, torchvision, timm, onnx, onnxruntime, safetensors, Pillow and matplotlib.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import report_cpu
import report_gpu
from page import Section
from peers import model_file
from server import ROOT, build

SECTIONS = {
    "cpu": (report_cpu.NETWORKS, report_cpu.two_cores),
    "cores": (report_cpu.NETWORKS, report_cpu.many_cores),
    "gpu": (report_gpu.NETWORKS, report_gpu.report),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=SECTIONS)
    parser.add_argument("--models", type=Path, default=ROOT / "target" / "models")
    parser.add_argument("--binary", type=Path, help="what `cargo bench --no-run` built")
    arguments = parser.parse_args()
    networks, measure = SECTIONS[arguments.section]
    section = Section(arguments.section, arguments.binary or build(), arguments.models)
    missing = [name for name in networks if not any(section.models.glob(f"{name}.script.onnx"))]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        list(pool.map(partial(model_file, folder=section.models), missing))
    measure(section)
    section.save()


if __name__ == "__main__":
    main()
