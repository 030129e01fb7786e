"""The examples give one digest however their work is shared."""

import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import timm
import torch
from PIL import Image
from skimage import data

EXAMPLES = Path(__file__).parents[1] / "examples"
PHOTOGRAPHS = (data.astronaut, data.chelsea, data.coffee, data.rocket)


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Crops of each photograph, in a folder of its own."""
    folder = tmp_path_factory.mktemp("pictures")
    for load in PHOTOGRAPHS:
        (folder / load.__name__).mkdir()
        for n in range(25):
            crop = load()[4 * n :, 7 * n :][:192, :192]
            Image.fromarray(crop).save(folder / load.__name__ / f"{n}.{('png', 'jpg')[n % 2]}")
    return folder


def start(example, *arguments, launcher=()):
    command = [sys.executable, *launcher, EXAMPLES / example, *arguments]
    return subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, text=True)


def digest_of(process):
    lines = process.communicate()[0].splitlines()
    assert process.returncode == 0
    [line] = (line for line in lines if line.startswith("digest"))
    return line


def kill_a_worker(process, title, is_under_way):
    while process.poll() is None:
        for child in psutil.Process(process.pid).children(recursive=True) if is_under_way() else ():
            try:
                if title in " ".join(child.cmdline()):
                    return child.kill()
            except psutil.Error:
                continue
        time.sleep(0.05)
    pytest.fail("the example ended before a worker could be killed")


def test_finetuning_on_any_device_and_any_number_of_processes(pictures):
    found = {digest_of(start("finetune.py", pictures))}
    for count in (2, 4):
        launcher = (
            "-m",
            "torch.distributed.run",
            "--master-addr=127.0.0.1",
            f"--nproc-per-node={count}",
        )
        found.add(digest_of(start("finetune.py", pictures, launcher=launcher)))
    if torch.cuda.is_available():
        found.add(digest_of(start("finetune.py", pictures, "--device", "cuda")))
    print(*found)
    assert len(found) == 1


def test_the_codec_decodes_what_the_other_device_encoded(pictures):
    devices = ("cpu", "cuda" if torch.cuda.is_available() else "cpu")
    process = start("codec.py", pictures, "--steps", 20, "--devices", *devices)
    print(process.communicate()[0])
    assert process.returncode == 0


def test_embedding_with_ray(pictures, tmp_path):
    model = tmp_path / "model.onnx"
    network = timm.create_model("resnet18", num_classes=0).eval()
    axes = {"image": {0: "batch"}}
    torch.onnx.export(
        network,
        torch.zeros(1, 3, 224, 224),
        model,
        input_names=["image"],
        dynamic_axes=axes,
        dynamo=False,
    )

    def embed(workers, batch):
        return start(
            "embed_with_ray.py",
            model,
            pictures,
            tmp_path / "out.npz",
            "--workers",
            workers,
            "--batch",
            batch,
        )

    found = {digest_of(embed(1, 32)), digest_of(embed(3, 7))}
    process = embed(2, 1)
    kill_a_worker(process, "Embedder)).submit", lambda: True)
    assert found == {digest_of(process)}


def test_training_with_ray(pictures, tmp_path):
    def train(workers):
        return start(
            "train_with_ray.py",
            pictures,
            tmp_path / str(workers),
            "--steps",
            12,
            "--workers",
            workers,
        )

    found = {
        digest_of(start("finetune.py", pictures, "--steps", 12)),
        digest_of(train(1)),
        digest_of(train(3)),
    }
    process = train(2)
    kill_a_worker(process, "RayTrainWorker", lambda: any((tmp_path / "2").rglob("state.pt")))
    assert found == {digest_of(process)}
