"""The training of finetune.py on Ray Train, with its digest for any workers, even if one is lost.

    python train_with_ray.py FOLDER CHECKPOINTS [--workers 4]

On a cluster, every node must see both folders at the same paths. Needs ray[train] too.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch
from ray import train
from ray.train.torch import TorchTrainer

import samebits.torch
from cluster import connect
from finetune import Training

STEPS_PER_CHECKPOINT = 5


def work(config: dict[str, Any]) -> None:
    training, done = Training(config["folder"]), 0
    if checkpoint := train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            state = torch.load(Path(folder) / "state.pt")
        training.model.load_state_dict(state["model"])
        training.optimiser.load_state_dict(state["optimiser"])
        done = state["step"]
    for step in range(done + 1, config["steps"] + 1):
        loss = training.step(step)
        if step % STEPS_PER_CHECKPOINT and step < config["steps"]:
            continue
        with tempfile.TemporaryDirectory() as folder:
            checkpoint = None
            if train.get_context().get_world_rank() == 0:
                state = {
                    "model": training.model.state_dict(),
                    "optimiser": training.optimiser.state_dict(),
                }
                torch.save(state | {"step": step}, Path(folder) / "state.pt")
                checkpoint = train.Checkpoint.from_directory(folder)
            train.report(
                {"loss": loss, "digest": samebits.torch.digest(training.model)}, checkpoint
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("checkpoints", type=Path)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--address", help="of a Ray cluster; by default a local one is started")
    arguments = parser.parse_args()
    connect(arguments.address, arguments.workers)
    trainer = TorchTrainer(
        work,
        train_loop_config={"folder": arguments.folder.resolve(), "steps": arguments.steps},
        scaling_config=train.ScalingConfig(num_workers=arguments.workers),
        run_config=train.RunConfig(
            storage_path=str(arguments.checkpoints.resolve()),
            failure_config=train.FailureConfig(max_failures=3),
            checkpoint_config=train.CheckpointConfig(num_to_keep=2),
        ),
    )
    print("digest weights", trainer.fit().metrics["digest"])


if __name__ == "__main__":
    main()
