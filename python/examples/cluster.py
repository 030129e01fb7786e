"""Joining a Ray cluster, or starting one that this machine alone can reach."""

import os
from pathlib import Path

import ray
from ray._private import ray_constants


def connect(address: str | None, workers: int) -> None:
    if address:
        ray.init(address, runtime_env={"working_dir": str(Path(__file__).parent)})
        return
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Whatever its name says, on Linux too this keeps Ray on loopback. This process has read it
    # already, and those that Ray starts have not.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False
    ray.init(
        "local",
        # Workers may outnumber the cores, and Ray needs one more for tasks of its own.
        num_cpus=max(workers + 1, os.cpu_count() or 1),
        include_dashboard=False,
    )
