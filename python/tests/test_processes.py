"""What needs a process of its own: signals, forks, imports and peaks of memory."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import models, pytest, samebits
from samebits import InferenceSession, errors

def in_child(body):
    if os.fork() == 0:
        body()
        sys.exit()
    assert os.wait()[1] == 0
"""


def run(program):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    subprocess.run(command, cwd=Path(__file__).parent, check=True, timeout=120)


@pytest.mark.parametrize(("model", "shape"), [("endless", [1]), ("long_chain", [512, 512])])
def test_ctrl_c_and_terminate_end_a_run(model, shape):
    # The timers can fire only if the run has released the GIL.
    run(f"""
        session, feed = InferenceSession(models.{model}()), {{"x": np.zeros({shape}, np.float32)}}
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            session.run(None, feed)
        options = samebits.RunOptions()
        threading.Timer(0.3, setattr, (options, "terminate", True)).start()
        with pytest.raises(errors.Fail, match="terminate"):
            session.run(None, feed, options)
    """)


def test_a_forked_child_runs_on_the_cpu_and_is_refused_the_gpu():
    run("""
        session = InferenceSession(models.convolution(), backend="threaded:3")
        on_gpu = InferenceSession(models.unary("Neg"), backend="gpu")
        expected = samebits.digest(session.run(None, models.PICTURE))

        def body():
            assert samebits.digest(session.run(None, models.PICTURE)) == expected
            with pytest.raises(errors.EPFail, match="spawn"):
                on_gpu.run(None, models.PICTURE)
            # The driver's own handlers would wait at exit for threads that the child lacks.
            os._exit(0)

        in_child(body)
        assert samebits.digest(session.run(None, models.PICTURE)) == expected
    """)


def test_a_fork_during_a_run_fails_clearly_and_a_run_does_not_hold_up_the_exit():
    run("""
        session, polled = InferenceSession(models.endless()), threading.Event()

        class Watched(samebits.RunOptions):
            polls = 0

            def _poll(self):
                self.polls += 1
                if self.polls > 1:
                    polled.set()

        arguments = (None, {"x": [1]}, Watched())
        threading.Thread(target=session.run, args=arguments, daemon=True).start()
        polled.wait()

        def body():
            with pytest.raises(errors.Fail, match="spawn"):
                session.run(None, {"x": [1]})

        in_child(body)
    """)


def test_it_stands_in_for_onnxruntime_unless_that_has_been_imported():
    run("""
        sys.modules["onnxruntime"] = np
        with pytest.raises(errors.Fail, match="imported already"):
            samebits.replace_onnxruntime()
        del sys.modules["onnxruntime"]
        samebits.replace_onnxruntime()
        samebits.replace_onnxruntime()
        import importlib.metadata, onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        assert onnxruntime is samebits and InvalidArgument is errors.InvalidArgument
        assert importlib.metadata.version("onnxruntime").startswith("1.")
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's count of resident pages")
def test_arrays_are_not_copied_and_runs_keep_no_memory():
    run("""
        def megabytes(field):
            return int(open("/proc/self/status").read().partition(field + ":")[2].split()[0]) / 1024

        session = InferenceSession(models.unary("Neg"), backend="cpu")
        small = {"x": np.ones(1000, np.float32)}
        sizes = []
        for _ in range(11):
            for _ in range(1000):
                session.run(None, small)
            sizes.append(megabytes("VmRSS"))
        assert sizes[-1] - sizes[0] < 0.5, sizes

        x = np.ones((4096, 8192), np.float32)[::-1, :4096]
        before = megabytes("VmRSS")
        [y] = session.run(None, {"x": x})
        assert y[0, 0] == -1 and megabytes("VmHWM") - before < 64 * 1.25
    """)
