"""Embeds a folder of pictures with Ray Data, to the same bits for any workers and batch size.

    python embed_with_ray.py MODEL.onnx FOLDER EMBEDDINGS.npz [--workers 4] [--batch 32]

The model takes `[batch, 3, side, side]`, normalised as for ImageNet. On a cluster, every node must
see the folder at the same path. Needs ray[data].
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import ray

import samebits
from cluster import connect
from folders import normalized, pictures_in


class Embedder:
    def __init__(self, model: "ray.ObjectRef[bytes]", side: int) -> None:
        # Ray gives each worker one core.
        self.session, self.side = samebits.InferenceSession(ray.get(model), backend="cpu"), side

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        images = np.stack([normalized(Path(path), self.side) for path in batch["path"]])
        outputs = self.session.run(None, {self.session.get_inputs()[0].name: images})
        return {"number": batch["number"], "embedding": outputs[0]}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--address", help="of a Ray cluster; by default a local one is started")
    arguments = parser.parse_args()
    folder, model = arguments.folder.resolve(), arguments.model.read_bytes()
    paths = pictures_in(folder)

    connect(arguments.address, arguments.workers)
    items = [{"number": number, "path": str(path)} for number, path in enumerate(paths)]
    rows = ray.data.from_items(items).map_batches(
        Embedder,
        fn_constructor_args=(ray.put(model), arguments.side),
        batch_size=arguments.batch,
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
    )
    # Batches arrive as they finish, and a lost worker's are done again.
    embeddings = np.stack(
        [row["embedding"] for row in sorted(rows.take_all(), key=lambda row: row["number"])]
    )
    np.savez(
        arguments.output,
        embeddings=embeddings,
        paths=[path.relative_to(folder).as_posix() for path in paths],
    )
    print("digest embeddings", samebits.digest(embeddings))


if __name__ == "__main__":
    main()
