"""Well-known networks with seeded weights, and their export to ONNX.

    python onnx/scripts/networks.py FOLDER [NAMES]

writes NAME.script.onnx with PyTorch's TorchScript exporter and NAME.dynamo.onnx with its newer
one. The batch is symbolic. It needs torch, torchvision, timm, transformers, onnx and onnxscript.
"""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import timm
import torch
from torch import Tensor, nn
from torchvision import models

EXPORTERS = ("script", "dynamo")
IMAGE = (3, 224, 224)


class UNet(nn.Module):
    """Three levels, joined on the way up by transposed convolutions."""

    def __init__(self) -> None:
        super().__init__()
        widths = [32, 64, 128]
        self.down = nn.ModuleList(
            self.block(a, b) for a, b in zip([3, *widths], widths, strict=False)
        )
        self.bottom = self.block(128, 256)
        self.lift = nn.ModuleList(
            nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[::-1]
        )
        self.up = nn.ModuleList(self.block(2 * width, width) for width in widths[::-1])
        self.head = nn.Conv2d(32, 5, 1)

    @staticmethod
    def block(inputs: int, outputs: int) -> nn.Module:
        layers: list[nn.Module] = []
        for width in inputs, outputs:
            layers += [
                nn.Conv2d(width, outputs, 3, padding=1, bias=False),
                nn.BatchNorm2d(outputs),
                nn.ReLU(),
            ]
        return nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for lift, block in zip(self.lift, self.up, strict=True):
            x = block(torch.cat([skips.pop(), lift(x)], 1))
        return self.head(x)


class Picked(nn.Module):
    """Some entries of a network's dictionary of results."""

    def __init__(self, network: nn.Module, *keys: str) -> None:
        super().__init__()
        self.network, self.keys = network, keys

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        results = self.network(x)
        return tuple(results[key] for key in self.keys)


def detr() -> nn.Module:
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    config = DetrConfig(backbone_config=ResNetConfig(out_features=["stage4"]), num_labels=91)
    return Picked(DetrForObjectDetection(config), "logits", "pred_boxes")


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "resnet18": models.resnet18,
    "resnet50": models.resnet50,
    "mobilenet_v2": models.mobilenet_v2,
    "mobilenet_v3": models.mobilenet_v3_large,
    "efficientnet_b0": models.efficientnet_b0,
    "convnext_tiny": lambda: timm.create_model("convnext_tiny"),
    "vit_small": lambda: timm.create_model("vit_small_patch16_224"),
    "vit_base": lambda: timm.create_model("vit_base_patch16_224"),
    "unet": UNet,
    "deeplabv3": lambda: Picked(
        models.segmentation.deeplabv3_resnet50(weights_backbone=None), "out"
    ),
    "detr": detr,
}


def seeded(name: str) -> nn.Module:
    """No norm is an identity, no bias is zero, and batch norms hold a random batch's statistics."""
    torch.manual_seed(0)
    network = NETWORKS[name]().eval()
    with torch.no_grad():
        for key, values in network.state_dict().items():
            if values.ndim == 1 and key.endswith(("weight", "gamma")):
                values.uniform_(0.2, 0.8)
            elif values.ndim == 1 and key.endswith("bias"):
                values.normal_(0.0, 0.1)
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.train().momentum = 1.0
        network(torch.randn(4, *IMAGE) * torch.tensor([0.5, 1.0, 1.5, 2.0]).view(4, 1, 1, 1))
    return network.eval()


def export(name: str, exporter: str, folder: Path) -> Path:
    """The model's file, which is written unless it is there."""
    path = folder / f"{name}.{exporter}.onnx"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    network, example = seeded(name), (torch.randn(2, *IMAGE),)
    with warnings.catch_warnings(action="ignore"):
        if exporter == "script":
            axes = {"image": {0: "batch"}}
            torch.onnx.export(
                network, example, path, input_names=["image"], dynamo=False, dynamic_axes=axes
            )
        else:
            shapes = ({0: "batch"},)
            torch.onnx.export(
                network, example, path, input_names=["image"], dynamic_shapes=shapes, verbose=False
            )
    return path


if __name__ == "__main__":
    for name in sys.argv[2:] or NETWORKS:
        for exporter in EXPORTERS:
            print(export(name, exporter, Path(sys.argv[1])), flush=True)
