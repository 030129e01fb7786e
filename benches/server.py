"""Our side of a comparison: the benchmark program in its `serve` mode (see kernels/serve.rs)."""

import json
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import load
from torch import Tensor

ROOT = Path(__file__).resolve().parents[1]


def build() -> Path:
    """Builds the benchmark program and returns where it is."""
    command = ["cargo", "bench", "--bench", "kernels", "--no-run"]
    command += ["--message-format", "json-render-diagnostics"]
    try:
        lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"cannot build the benchmark ({error}); --binary takes one") from None
    return next(Path(path) for line in lines if (path := json.loads(line).get("executable")))


class Server:
    """Each option becomes a flag of the program."""

    def __init__(self, binary: Path, env: Mapping[str, str] | None = None, **options: Any) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.scratch = Path(self.folder.name)
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items() if value]
        command = [str(binary.resolve()), "serve", *flags]
        try:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env
            )
        except OSError as error:
            raise SystemExit(f"cannot start the benchmark: {error}") from None

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        # At the end of its input it leaves in good order, and a driver saves its shader cache.
        self.process.communicate()
        self.folder.cleanup()

    def ask(self, *request: object) -> Any:
        try:
            print(json.dumps(request), file=self.process.stdin, flush=True)
            line = self.process.stdout.readline() if self.process.stdout else ""
        except BrokenPipeError:
            line = ""
        if not line:
            raise SystemExit(f"the benchmark ended with status {self.process.wait()}")
        reply = json.loads(line)
        if "error" in reply:
            raise SystemExit(f"the benchmark refused {request}: {reply['error']}")
        return reply["ok"]

    def tensors(self) -> tuple[dict[str, Tensor], list[Tensor]]:
        """The selection's inputs by name, and our outputs for them."""
        path = self.scratch / "selection.safetensors"
        self.ask("save", str(path))
        # Cloned into PyTorch's own aligned memory.
        saved = {key: tensor.clone() for key, tensor in load(path.read_bytes()).items()}
        inputs = {key.removeprefix("in/"): t for key, t in saved.items() if key.startswith("in/")}
        return inputs, [saved[f"out/{index}"] for index in range(len(saved) - len(inputs))]

    def turn(self, calls: int) -> float:
        return self.ask("time", calls)
