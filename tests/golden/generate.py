"""Writes tests/golden/data/FAMILY.safetensors: `python tests/golden/generate.py [FAMILY...]`.

Needs torch, torchvision, onnx, mpmath, Pillow, OpenCV 5 and safetensors. A file holds each case's
inputs as `CASE/in/ARGUMENT` and its outputs, computed in f64 and rounded once, as `CASE/out/INDEX`.
A complex tensor is stored as its parts, under `KEY/parts`. The metadata key `cases` lists names,
options and tolerances as JSON.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from cases import Case
from families import FAMILIES, load
from registry import OPERATIONS, as_list

DATA = Path(__file__).parent / "data"


# The 16-bit floats are only ever moved or cast, so they stay as they are.
WIDENED = {torch.float32: torch.float64, torch.complex64: torch.complex128}
NARROWED = {wide: narrow for narrow, wide in WIDENED.items()} | {torch.int64: torch.int32}


def expected_outputs(case: Case) -> list[torch.Tensor]:
    inputs = {key: tensor.to(WIDENED.get(tensor.dtype)) for key, tensor in case.inputs.items()}
    outputs = as_list(OPERATIONS[case.op].prepare(**inputs, **case.options)())
    if case.op == "cast" or any(tensor.dtype in NARROWED for tensor in case.inputs.values()):
        return outputs
    return [output.to(NARROWED.get(output.dtype)) for output in outputs]


def stored(key: str, tensor: torch.Tensor) -> tuple[str, torch.Tensor]:
    dense = tensor.resolve_conj().clone(memory_format=torch.contiguous_format)
    return (f"{key}/parts", torch.view_as_real(dense)) if dense.is_complex() else (key, dense)


def serialize(cases: list[Case]) -> bytes:
    tensors: dict[str, torch.Tensor] = {}
    index: list[dict[str, Any]] = []
    for case in cases:
        outputs = expected_outputs(case)
        tensors |= {f"{case.name}/in/{key}": tensor for key, tensor in case.inputs.items()}
        tensors |= {f"{case.name}/out/{i}": tensor for i, tensor in enumerate(outputs)}
        index.append(
            {
                "name": case.name,
                "options": case.options,
                "inputs": list(case.inputs),
                "outputs": len(outputs),
                "tolerance": asdict(case.tolerance),
            }
        )
    dense = dict(stored(key, tensor) for key, tensor in tensors.items())
    return save(dense, {"cases": json.dumps(index, separators=(",", ":"), allow_nan=False)})


def main() -> None:
    torch.set_num_threads(1)
    families = {family: load(family) for family in FAMILIES}
    everything = [case for cases in families.values() for case in cases]
    names = [case.name for case in everything]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise SystemExit(f"more than one case is named {sorted(repeated)}")
    if untested := OPERATIONS.keys() - {case.op for case in everything}:
        raise SystemExit(f"no case for {sorted(untested)}")
    for family in sys.argv[1:] or FAMILIES:
        cases = families[family]
        size = (DATA / f"{family}.safetensors").write_bytes(serialize(cases))
        print(f"{family}: {len(cases)} cases, {size} bytes")


if __name__ == "__main__":
    main()
