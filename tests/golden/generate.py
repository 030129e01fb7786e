"""Writes tests/golden/data/FAMILY.safetensors: `python tests/golden/generate.py`.

Needs torch, torchvision, onnx, Pillow and safetensors. A file holds each case's inputs as
`CASE/in/ARGUMENT` and its outputs, computed in f64 and rounded once, as `CASE/out/INDEX`. The
metadata key `cases` lists names, options and tolerances as JSON.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from cases import Case
from families import FAMILIES, load
from registry import OPERATIONS, as_list

DATA = Path(__file__).parent / "data"


def floats_as(dtype: torch.dtype, tensor: torch.Tensor) -> torch.Tensor:
    """The 16-bit floats are only ever moved or cast, so they stay as they are."""
    return tensor.to(dtype) if tensor.dtype in (torch.float32, torch.float64) else tensor


def expected_outputs(case: Case) -> list[torch.Tensor]:
    inputs = {key: floats_as(torch.float64, tensor) for key, tensor in case.inputs.items()}
    outputs = as_list(OPERATIONS[case.op].prepare(**inputs, **case.options)())
    narrowed = (output.int() if output.dtype == torch.int64 else output for output in outputs)
    return [floats_as(torch.float32, output) for output in narrowed]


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
    dense = {key: t.clone(memory_format=torch.contiguous_format) for key, t in tensors.items()}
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
    for family, cases in families.items():
        size = (DATA / f"{family}.safetensors").write_bytes(serialize(cases))
        print(f"{family}: {len(cases)} cases, {size} bytes")


if __name__ == "__main__":
    main()
