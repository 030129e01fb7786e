"""Networks of many kinds with seeded weights, as ONNX files in floats and in int8."""

import itertools
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional


class UNet(nn.Module):
    """In two dimensions with batch norms, or in three with instance norms."""

    def __init__(self, rank: int, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        conv, lift, norm, pool = {
            2: (nn.Conv2d, nn.ConvTranspose2d, nn.BatchNorm2d, nn.MaxPool2d),
            3: (nn.Conv3d, nn.ConvTranspose3d, nn.InstanceNorm3d, nn.MaxPool3d),
        }[rank]

        def block(first: int, width: int) -> nn.Module:
            layers: list[nn.Module] = []
            for channels in first, width:
                layers += [conv(channels, width, 3, padding=1), norm(width), nn.LeakyReLU()]
            return nn.Sequential(*layers)

        rising = list(itertools.pairwise(reversed(widths)))
        self.pool, self.head = pool(2), conv(widths[0], 2, 1)
        self.down = nn.ModuleList(itertools.starmap(block, itertools.pairwise((inputs, *widths))))
        self.lift = nn.ModuleList(lift(wide, thin, 2, stride=2) for wide, thin in rising)
        self.up = nn.ModuleList(block(2 * thin, thin) for _, thin in rising)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.down[0](x)]
        for down in self.down[1:]:
            levels.append(down(self.pool(levels[-1])))
        x = levels.pop()
        for lift, up in zip(self.lift, self.up, strict=True):
            x = up(torch.cat([lift(x), levels.pop()], 1))
        return self.head(x)


class DenseBlock(nn.Module):
    """ESRGAN's: each of five convolutions reads all that came before it."""

    def __init__(self, width: int = 64, growth: int = 32) -> None:
        super().__init__()
        inputs = range(width, width + 4 * growth, growth)
        self.growing = nn.ModuleList(nn.Conv2d(each, growth, 3, padding=1) for each in inputs)
        self.closing = nn.Conv2d(width + 4 * growth, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        features = [x]
        for conv in self.growing:
            features.append(functional.leaky_relu(conv(torch.cat(features, 1)), 0.2))
        return x + 0.2 * self.closing(torch.cat(features, 1))


def upscaler() -> nn.Module:
    conv = partial(nn.Conv2d, kernel_size=3, padding=1)
    tail = [nn.Upsample(scale_factor=2), conv(64, 64), nn.LeakyReLU(0.2), conv(64, 3)]
    return nn.Sequential(conv(3, 64), *(DenseBlock() for _ in range(3)), *tail)


def codec() -> nn.Module:
    """The decoder of a learned image codec: four transposed convolutions of 5 by 5."""
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise([192, 128, 128, 128, 3]):
        layers += [nn.ConvTranspose2d(inputs, outputs, 5, 2, 2, output_padding=1), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def yolo() -> nn.Module:
    from ultralytics.nn.tasks import DetectionModel

    model = DetectionModel("yolo11n.yaml", verbose=False)
    model.model[-1].export, model.model[-1].format = True, "onnx"
    return model


class Network(NamedTuple):
    title: str
    make: Callable[[], nn.Module]
    shape: tuple[int, ...]


def of_timm(title: str, name: str, side: int = 224) -> Network:
    return Network(title, partial(timm.create_model, name), (3, side, side))


NETWORKS = {
    "mobilenetv2": of_timm("MobileNetV2", "mobilenetv2_100"),
    "efficientnet_b0": of_timm("EfficientNet-B0", "efficientnet_b0"),
    "regnety": of_timm("RegNetY-800MF", "regnety_008"),
    "resnet18": of_timm("ResNet-18", "resnet18"),
    "resnet50": of_timm("ResNet-50", "resnet50"),
    "densenet": of_timm("DenseNet-121", "densenet121"),
    "convnext_t": of_timm("ConvNeXt-T", "convnext_tiny"),
    "mobilevit": of_timm("MobileViT-XS", "mobilevit_xs", 256),
    "vit_s": of_timm("ViT-S/16", "vit_small_patch16_224"),
    "swin_t": of_timm("Swin-T", "swin_tiny_patch4_window7_224"),
    "dinov2_518": of_timm("DINOv2-S at 518", "vit_small_patch14_dinov2", 518),
    "unet": Network("U-Net", partial(UNet, 2, 3, (16, 32, 64, 128)), (3, 256, 256)),
    "unet3d": Network("3-D U-Net", partial(UNet, 3, 1, (16, 32, 64)), (1, 48, 48, 48)),
    "upscaler": Network("Upscaler", upscaler, (3, 96, 96)),
    "codec": Network("Codec", codec, (192, 16, 24)),
    "yolo": Network("YOLO11n", yolo, (3, 640, 640)),
}
FLOAT = [name for name in NETWORKS if name != "yolo"]
OF_3X3 = ["resnet18", "unet", "upscaler"]
QUANTIZED = ["resnet50", "mobilenetv2", "unet", "yolo"]


def float_file(name: str, folder: Path) -> Path:
    """It is written unless it is there."""
    path = folder / f"{name}.onnx"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model, example = NETWORKS[name].make(), torch.randn(2, *NETWORKS[name].shape)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        for norm in (each for each in model.modules() if isinstance(each, nn.BatchNorm2d)):
            norm.momentum = 1.0
            nn.init.uniform_(norm.weight, 0.5, 1.5)
            nn.init.normal_(norm.bias, std=0.1)
        model.train()(example)
        settings = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}, "opset_version": 17}
        torch.onnx.export(model.eval(), (example,), path, dynamo=False, **settings)
    return path


def int8_file(name: str, folder: Path) -> Path:
    """In QDQ form, by ONNX Runtime's quantizer."""
    path = folder / f"{name}-int8.onnx"
    if path.exists():
        return path
    from onnxruntime import quantization

    samples = list(np.random.default_rng(0).standard_normal((2, 1, *NETWORKS[name].shape), "f4"))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return {"x": samples.pop()} if samples else None

    folded = path.with_suffix(".folded")
    quantization.quant_pre_process(float_file(name, folder), folded, skip_symbolic_shape=True)
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(folded, path, Reader(), per_channel=True, activation_type=unsigned)
    folded.unlink()
    return path
