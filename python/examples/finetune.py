"""Tunes timm's ResNet-18 on a folder with a subfolder of pictures for each class.

    python finetune.py FOLDER [--device cuda]
    torchrun --master-addr 127.0.0.1 --nproc-per-node 4 finetune.py FOLDER

All of these end with the same digest. Needs samebits[torch] and timm.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import timm
import torch
from torch import distributed, nn

import samebits.torch
from folders import normalized, pictures_in

SHARDS, SHARD_SIZE, SIDE = 4, 4, 64


class Training:
    def __init__(self, folder: Path, device: str = "cpu") -> None:
        self.paths, self.device = pictures_in(folder), device
        names = [path.relative_to(folder).parts[0] for path in self.paths]
        classes, self.labels = np.unique(names, return_inverse=True)
        network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(classes))
        # PyTorch's random floats differ between processors, so the new layer starts at 0.
        for parameter in network.fc.parameters():
            nn.init.zeros_(parameter)
        self.model = samebits.torch.reproducible(network).to(device).train()
        self.criterion = samebits.torch.reproducible(nn.CrossEntropyLoss())
        self.optimiser = samebits.torch.SGD(self.model.parameters(), lr=0.01, momentum=0.9)

    def step(self, step: int) -> float:
        def loss_of(shard: int) -> torch.Tensor:
            # The generator has been seeded for this step and shard.
            chosen = torch.randint(len(self.paths), (SHARD_SIZE,)).tolist()
            images = torch.from_numpy(np.stack([normalized(self.paths[n], SIDE) for n in chosen]))
            labels = torch.from_numpy(self.labels[chosen])
            return self.criterion(self.model(images.to(self.device)), labels.to(self.device))

        loss = samebits.torch.backward_over_shards(self.model, loss_of, shards=SHARDS, step=step)
        self.optimiser.step()
        return loss.item()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--save", type=Path, help="a file for the weights")
    arguments = parser.parse_args()
    if "RANK" in os.environ:
        distributed.init_process_group("gloo")
    is_first = os.environ.get("RANK", "0") == "0"
    training = Training(arguments.folder, arguments.device)
    for step in range(1, arguments.steps + 1):
        loss = training.step(step)
        if is_first and step % 10 == 0:
            print(f"step {step} loss {loss:.4f}", flush=True)
    if is_first:
        print("digest weights", samebits.torch.digest(training.model))
        if arguments.save:
            torch.save(training.model.state_dict(), arguments.save)
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
