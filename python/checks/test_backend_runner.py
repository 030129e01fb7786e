"""ONNX's own runner passes each of its cases that `samebits check` passes."""

import subprocess
import sys
import unittest
from pathlib import Path

import onnx
import pytest
from onnx import numpy_helper
from onnx.backend import base
from onnx.backend.test import BackendTest, loader

import samebits


class Prepared(base.BackendRep):
    def __init__(self, model):
        self.session = samebits.InferenceSession(model.SerializeToString())

    def run(self, inputs, **_):
        names = [each.name for each in self.session.get_inputs()]
        return self.session.run(None, dict(zip(names, inputs, strict=False)))


class Backend(base.Backend):
    prepare = staticmethod(lambda model, device="CPU", **_: Prepared(model))
    supports_device = staticmethod(lambda device: device == "CPU")


def message(value, declared):
    if isinstance(value, onnx.TensorProto):
        return value
    kind = declared.type.WhichOneof("value")
    convert = {"sequence_type": numpy_helper.from_list, "optional_type": numpy_helper.from_optional}
    return convert.get(kind, numpy_helper.from_array)(value)


def folder_of(case, scratch):
    if case.model is None:
        return Path(case.model_dir)
    data = scratch / case.name / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(case.model, data.parent / "model.onnx")
    graph = case.model.graph
    for role, values, declared in zip(
        ("input", "output"), case.data_sets[0], (graph.input, graph.output), strict=True
    ):
        for number, pair in enumerate(zip(values, declared, strict=False)):
            (data / f"{role}_{number}.pb").write_bytes(message(*pair).SerializeToString())
    return data.parent


@pytest.mark.filterwarnings("ignore")
def test_the_runner_passes_what_the_command_passes(tmp_path):
    cases = [case for kind in ("node", "simple") for case in loader.load_model_tests(kind=kind)]
    command = [
        sys.executable,
        "-m",
        "samebits",
        "check",
        *(folder_of(case, tmp_path) for case in cases),
    ]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    passed = {Path(line.split()[1]).name for line in lines if line.startswith("ok ")}
    assert len(passed) > 1500, lines[-5:]

    # The runner cannot compare a sequence that holds a scalar, even with itself.
    passed.remove("test_loop16_seq_none")
    # The command knows only the usual tolerance, and a few cases state a stricter one.
    tolerances = {name: {"rtol": 1e-3, "atol": 1e-7} for name in passed}
    runner = BackendTest(Backend, test_kwargs=tolerances).tests
    result = unittest.TestResult()
    unittest.TestSuite(runner(f"{name}_cpu") for name in sorted(passed)).run(result)
    faults = {
        test.id(): trace[-300:] for test, trace in result.errors + result.failures + result.skipped
    }
    print(f"of {len(cases)} cases, the runner was given {len(passed)} and fails {len(faults)}")
    assert result.testsRun == len(passed)
    assert not faults, "\n".join(f"{name}: {trace}" for name, trace in faults.items())
