"""Writes a folder for each small network here: `python onnx/tests/training/generate.py`.

Beside its model and a batch, it has PyTorch's gradients in f64 of the sum of the logits' squares,
and the running means after that pass.
"""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

HERE = Path(__file__).parent
sys.path.append(str(HERE / "../../scripts"))

from trainable import UNet, export  # noqa: E402


class Reader(nn.Module):
    """Reads a picture's rows in turn."""

    def __init__(self) -> None:
        super().__init__()
        self.rows = nn.LSTM(8, 5, bidirectional=True)
        self.head = nn.Linear(10, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.rows(x.mean(1).transpose(0, 1))[0].mean(0))


if __name__ == "__main__":
    torch.manual_seed(0)
    networks = {
        "unet": (UNet((3, 4)), 8),
        "vit": (VisionTransformer(8, 4, num_classes=3, embed_dim=8, depth=1, num_heads=2), 8),
        "reader": (Reader(), 11),
    }
    for name, (model, height) in networks.items():
        image = export(model, (2, 3, height, 8), HERE / name)["image"]
        model.double()(image.double()).square().sum().backward()
        expected = {key: own.grad for key, own in model.named_parameters()}
        expected |= {key: own for key, own in model.named_buffers() if key.endswith("mean")}
        save_file(
            {key: own.float() for key, own in expected.items()},
            HERE / name / "expected.safetensors",
        )
