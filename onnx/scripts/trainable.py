"""Networks for the training checks, and their export with every weight under its own name."""

import itertools
import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Module:
            layers: list[nn.Module] = []
            for channels in (inputs, outputs):
                convolution = nn.Conv2d(channels, outputs, 3, padding=1, bias=False)
                layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
            return nn.Sequential(*layers)

        pairs = list(itertools.pairwise(widths))
        self.down = nn.ModuleList(block(*pair) for pair in [(3, widths[0]), *pairs])
        self.up = nn.ModuleList(nn.ConvTranspose2d(wide, thin, 2, 2) for thin, wide in pairs[::-1])
        self.merge = nn.ModuleList(block(2 * thin, thin) for thin, _ in pairs[::-1])
        self.head = nn.Conv2d(widths[0], 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for down in self.down:
            skips.append(down(functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


def loss_of(logits: Tensor, batch: dict[str, Tensor]) -> Tensor:
    """Cross-entropy for labels, and a Dice loss for masks."""
    if "labels" in batch:
        return functional.cross_entropy(logits, batch["labels"].long())
    chances, masks = logits.sigmoid(), batch["masks"]
    return 1 - (2 * (chances * masks).sum() + 1) / (chances.sum() + masks.sum() + 1)


def export(model: nn.Module, shape: tuple[int, ...], folder: Path) -> dict[str, Tensor]:
    """Writes model.onnx in training mode, and batch.safetensors, which it returns."""
    folder.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        # The exporter merges initializers that are equal, as those of new norm layers are.
        for tensor in model.state_dict().values():
            if tensor.is_floating_point() and tensor.ndim == 1:
                tensor += 0.1 * torch.rand_like(tensor)
        batch = {"image": torch.randn(shape)}
        logits = model.eval()(batch["image"])
    if logits.ndim == 2:
        batch["labels"] = torch.randint(logits.shape[1], shape[:1], dtype=torch.int32)
    else:
        batch["masks"] = (torch.rand_like(logits) < 0.3).float()
    torch.onnx.export(
        model.train(),
        (batch["image"],),
        folder / "model.onnx",
        input_names=["image"],
        dynamo=False,
        opset_version=20,
        training=torch.onnx.TrainingMode.TRAINING,
        do_constant_folding=False,
    )
    names = json.dumps([name for name, _ in model.named_parameters()])
    save_file(batch, folder / "batch.safetensors", {"parameters": names})
    return batch


def gradients(model: nn.Module, batch: dict[str, Tensor], dtype: torch.dtype) -> dict[str, Tensor]:
    model.to(dtype)
    loss = loss_of(model(batch["image"].to(dtype)), batch)
    names, parameters = zip(*model.named_parameters(), strict=True)
    return dict(zip(names, torch.autograd.grad(loss, parameters), strict=True))
