"""Exports the pretrained DETR for the `detect` example: `python export_detr.py NAME`.

It writes NAME.onnx, and the classes' names to NAME.txt. Needs torch, transformers, timm and onnx.
"""

import sys
from pathlib import Path

import torch
from transformers import DetrForObjectDetection


class Detector(torch.nn.Module):
    """Without the outputs that only training needs."""

    def __init__(self) -> None:
        super().__init__()
        self.network = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        found = self.network(image)
        return found.logits, found.pred_boxes


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    detector = Detector().eval()
    torch.onnx.export(
        detector,
        (torch.zeros(1, 3, 640, 640),),
        f"{sys.argv[1]}.onnx",
        input_names=["image"],
        output_names=["logits", "boxes"],
        dynamo=False,
    )
    names = detector.network.config.id2label
    lines = (f"{names.get(number, '')}\n" for number in range(max(names) + 1))
    Path(f"{sys.argv[1]}.txt").write_text("".join(lines))
