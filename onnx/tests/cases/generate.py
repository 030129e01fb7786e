"""Writes the folders beside this file, in the layout of ONNX's test data.

Exported networks expect what PyTorch gives in f64. Quantized models and single operators expect
what ONNX Runtime gives. It needs torch, torchvision, onnx, onnxscript and onnxruntime.
"""

import copy
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper
from onnxruntime import quantization
from torch import Tensor, nn
from torch.nn import functional

HERE = Path(__file__).parent
RANDOM = np.random.default_rng(0)


def write(name: str, model: onnx.ModelProto, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    data = HERE / name / "test_data_set_0"
    shutil.rmtree(data.parent, ignore_errors=True)
    data.mkdir(parents=True)
    # They hold the exporter's paths.
    for part in [model, model.graph, *model.graph.node, *model.graph.initializer]:
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    model.graph.ClearField("value_info")
    onnx.save(model, data.parent / "model.onnx")
    for role, arrays in ("input", inputs), ("output", outputs):
        for number, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), data / f"{role}_{number}.pb")


def by_runtime(name: str, model: onnx.ModelProto, inputs: dict[str, np.ndarray]) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    write(name, model, list(inputs.values()), session.run(None, inputs))


class Convolutional(nn.Module):
    """A stem, an inverted residual block with a gate, and a decoder with a skip."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 1, 1), nn.BatchNorm2d(8), nn.ReLU6())
        self.block = nn.Sequential(
            nn.Conv2d(8, 12, 1), nn.SiLU(), nn.Conv2d(12, 12, 3, 1, 1, groups=12), nn.Hardswish()
        )
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(12, 12, 1), nn.Sigmoid())
        self.project, self.lift = nn.Conv2d(12, 8, 1), nn.ConvTranspose2d(8, 4, 2, 2)
        self.head = nn.Conv2d(12, 2, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        skip = self.stem(image)
        small = functional.max_pool2d(skip, 2)
        wide = self.block(small)
        lifted = self.lift(small + self.project(wide * self.gate(wide)))
        joined = self.head(torch.cat([skip, lifted], 1))
        return functional.interpolate(joined, scale_factor=0.5, mode="bilinear") + 2


class Transformer(nn.Module):
    """Patches, attention in both of its spellings, and both GELUs."""

    def __init__(self) -> None:
        super().__init__()
        self.patches, self.qkv = nn.Conv2d(3, 8, 4, 4), nn.Linear(8, 24)
        self.norms = nn.ModuleList([nn.LayerNorm(8), nn.LayerNorm(8)])
        self.mlp = nn.Sequential(nn.Linear(8, 12), nn.GELU(), nn.Linear(12, 8), nn.GELU("tanh"))

    def forward(self, image: Tensor) -> Tensor:
        x = self.patches(image).flatten(2).transpose(1, 2)
        batch, tokens, _ = x.shape
        heads = self.qkv(self.norms[0](x)).reshape(batch, tokens, 3, 2, 4).permute(2, 0, 3, 1, 4)
        q, k, v = heads.unbind(0)
        v = functional.scaled_dot_product_attention(q, k, v)
        v = ((q * 0.5) @ k.transpose(-2, -1)).softmax(-1) @ v
        x = x + v.transpose(1, 2).reshape(batch, tokens, 8)
        return x + self.mlp(self.norms[1](x)) + 4


def exported(network: nn.Module, image: Tensor, opset: int, dynamo: bool) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        path, batch = Path(scratch, "model.onnx"), {0: "batch"}
        torch.onnx.export(
            network,
            (image,),
            path,
            input_names=["image"],
            output_names=["result"],
            opset_version=opset,
            dynamo=dynamo,
            verbose=False,
            dynamic_shapes=(batch,) if dynamo else None,
            dynamic_axes=None if dynamo else {"image": batch},
        )
        return onnx.load(path)


def networks() -> None:
    torch.manual_seed(0)
    image = torch.randn(2, 3, 8, 12)
    ways: dict[type[torch.nn.Module], list[tuple[int, bool]]] = {
        Convolutional: [(11, False), (20, True)],
        Transformer: [(14, False), (18, True), (23, True)],
    }
    for kind, exports in ways.items():
        network = kind().eval().requires_grad_(False)
        for values in network.state_dict().values():
            if values.ndim == 1:
                values.uniform_(0.2, 0.8)
        expected = copy.deepcopy(network).double()(image.double()).float().numpy()
        for opset, dynamo in exports:
            model = exported(network, image, opset, dynamo)
            write(f"{kind.__name__.lower()}_{opset}", model, [image.numpy()], [expected])


def quantized() -> None:
    torch.manual_seed(1)
    image = torch.randn(2, 3, 8, 12)
    layers = [nn.Conv2d(3, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(120, 5)]

    class Calibration(quantization.CalibrationDataReader):
        batches = iter([{"image": image.numpy()}])

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.batches, None)

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        model = exported(nn.Sequential(*layers).eval(), image, 17, False)
        quantization.quantize_static(model, path, Calibration(), per_channel=True)
        by_runtime("qdq", onnx.load(path), {"image": image.numpy()})


def single(name: str, operator: str, inputs: list[Any], kind: int, **attributes: Any) -> None:
    """An input in a tuple is a weight."""
    names = [f"x{number}" for number in range(len(inputs))]
    named = list(zip(names, inputs, strict=True))
    given = {key: value for key, value in named if not isinstance(value, tuple)}
    graph = helper.make_graph(
        [helper.make_node(operator, names, ["y"], **attributes)],
        name,
        [
            helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for key, x in given.items()
        ],
        [helper.make_tensor_value_info("y", kind, None)],
        [numpy_helper.from_array(value[0], key) for key, value in named if key not in given],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 19)])
    by_runtime(name, model, given)


def operators() -> None:
    def floats(*shape: int) -> np.ndarray:
        return RANDOM.uniform(1, 2, shape).astype(np.float32)

    real, long = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
    regions = np.array([[0.5, 1, 6, 4.5], [-1, 2, 9.5, 8], [3, 3, 3.2, 3.1]], np.float32)
    pooled = [floats(2, 3, 7, 9), regions, np.array([1, 0, 1])]
    sizes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.75}
    single("roi_align", "RoiAlign", pooled, real, sampling_ratio=2, **sizes)
    single("roi_align_adaptive_max", "RoiAlign", pooled, real, mode="max", **sizes)
    corners = floats(2, 12, 2) * 3
    boxes = np.concatenate([corners, corners + floats(2, 12, 2) * 2], -1)
    limits = [(np.array([4]),), (np.array([0.3], np.float32),), (np.array([1.2], np.float32),)]
    single("suppression", "NonMaxSuppression", [boxes, floats(2, 3, 12), *limits], long)
    region = (np.array([0, 0, 0.2, -0.1, 1, 1, 0.9, 0.8], np.float32),)
    resized = [floats(1, 2, 5, 6), region, (np.array([], np.float32),), (np.array([1, 2, 4, 7]),)]
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    single("crop_and_resize", "Resize", resized, real, mode="linear", **crop)


if __name__ == "__main__":
    networks()
    quantized()
    operators()
