"""A learned codec whose files decode on another device: `python codec.py FOLDER`.

It trains CompressAI's scale hyperprior briefly on the folder's pictures, encodes each on one device
and decodes it on the other, with plain PyTorch and then wrapped. Needs compressai.
"""

import argparse
import copy
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from compressai.losses import RateDistortionLoss
from compressai.models import ScaleHyperprior
from torch import Tensor

import samebits.torch
from folders import pictures_in, pixels

SIDE = 256


def wrapped(codec: ScaleHyperprior) -> ScaleHyperprior:
    """All that a user adds. The rest of a codec only rounds, compares and looks up tables."""
    codec = copy.deepcopy(codec)
    for name in ("g_a", "h_a", "h_s", "g_s"):
        setattr(codec, name, samebits.torch.reproducible(getattr(codec, name)))
    return codec


def trained(pictures: Tensor, steps: int, device: str) -> ScaleHyperprior:
    """In plain PyTorch: both ends load the one checkpoint, with its tables, however it was made."""
    codec = ScaleHyperprior(64, 96).to(device)
    optimiser, criterion = torch.optim.Adam(codec.parameters(), 5e-4), RateDistortionLoss(0.02)
    for _ in range(steps):
        batch = pictures[torch.randint(len(pictures), (4,))].to(device)
        optimiser.zero_grad()
        (criterion(codec(batch), batch)["loss"] + codec.aux_loss()).backward()
        torch.nn.utils.clip_grad_norm_(codec.parameters(), 1.0)
        optimiser.step()
    codec.cpu().eval().update()
    return codec


def table_choices(codec: ScaleHyperprior, file: dict[str, Any]) -> Tensor:
    """Which table of probabilities the codec reads each symbol of this file with."""
    side_information = codec.entropy_bottleneck.decompress(file["strings"][1], file["shape"])
    return codec.gaussian_conditional.build_indexes(codec.h_s(side_information)).cpu()


@torch.no_grad()
def outcome(sender: ScaleHyperprior, receiver: ScaleHyperprior, picture: Tensor) -> str:
    file = sender.compress(picture[None].to(next(sender.parameters()).device))
    # With one wrong table the rest is noise, and CompressAI's decoder may read past the file's end.
    if not table_choices(sender, file).equal(table_choices(receiver, file)):
        return "garbled"
    sent, received = (
        (255 * end.decompress(**file)["x_hat"]).round().cpu() for end in (sender, receiver)
    )
    return "identical" if sent.equal(received) else "with other pixels"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--devices", nargs=2, default=["cpu", "cuda"])
    parser.add_argument("--steps", type=int, default=500)
    arguments = parser.parse_args()
    pictures = torch.from_numpy(
        np.stack([pixels(path, SIDE) for path in pictures_in(arguments.folder)])
    )
    torch.manual_seed(0)
    plain = trained(pictures, arguments.steps, arguments.devices[1])
    for label, codec in (("PyTorch", plain), ("samebits", wrapped(plain))):
        ends = [(device, copy.deepcopy(codec).to(device)) for device in arguments.devices]
        for (source, sender), (target, receiver) in (ends, ends[::-1]):
            counts = Counter(outcome(sender, receiver, picture) for picture in pictures)
            print(
                f"{label}, {source} to {target}:",
                ", ".join(f"{n} {kind}" for kind, n in counts.items()),
                flush=True,
            )
            if codec is not plain and counts["identical"] < len(pictures):
                raise SystemExit("the wrapped codec has failed")


if __name__ == "__main__":
    main()
