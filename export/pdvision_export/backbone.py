"""Writes the graph that describes a photo's patches for `segment`: DINOv2 ViT-S/14, with its weights in 8 bits.

Give it the model.safetensors of facebook/dinov2-small on Hugging Face. It needs the safetensors package.
Run it as `python -m pdvision_export.backbone FILE`.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from pdvision.runtime.backbone import BACKBONE_FILE, PATCH
from pdvision_export.graph import traced

_LAYERS = 12
_HEADS = 6
_WIDTH = 384
_HEAD_WIDTH = _WIDTH // _HEADS
_TRAINED_SIDE = 37  # patches
_LEAST_QUANTISED = 10_000  # Smaller constants stay floats.

Weights = dict[str, Tensor]


def _linear(weights: Weights, name: str, x: Tensor) -> Tensor:
    return F.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])


def _normed(weights: Weights, name: str, x: Tensor) -> Tensor:
    return F.layer_norm(x, (_WIDTH,), weights[f"{name}.weight"], weights[f"{name}.bias"], eps=1e-6)


def _attention(weights: Weights, name: str, x: Tensor) -> Tensor:
    query, key, value = (
        _linear(weights, f"{name}.attention.{part}", x).view(-1, _HEADS, _HEAD_WIDTH).transpose(0, 1)
        for part in ("query", "key", "value")
    )
    shares = (query / _HEAD_WIDTH**0.5 @ key.transpose(1, 2)).softmax(2)
    return _linear(weights, f"{name}.output.dense", (shares @ value).transpose(0, 1).reshape(1, -1, _WIDTH))


def _layer(weights: Weights, name: str, x: Tensor) -> Tensor:
    attended = _attention(weights, f"{name}.attention", _normed(weights, f"{name}.norm1", x))
    x = x + weights[f"{name}.layer_scale1.lambda1"] * attended
    hidden = F.gelu(_linear(weights, f"{name}.mlp.fc1", _normed(weights, f"{name}.norm2", x)))
    return x + weights[f"{name}.layer_scale2.lambda1"] * _linear(weights, f"{name}.mlp.fc2", hidden)


def patch_features(weights: Weights, photo: Tensor) -> Tensor:
    """Run the transformer on (1, 3, height, width), and return a row for each patch."""
    projection = "embeddings.patch_embeddings.projection"
    patches = F.conv2d(photo, weights[f"{projection}.weight"], weights[f"{projection}.bias"], stride=PATCH)
    patches = patches + F.interpolate(weights["places"], patches.shape[2:], mode="bicubic")
    x = torch.cat([weights["summary"], patches.flatten(2).transpose(1, 2)], 1)
    for number in range(_LAYERS):
        x = _layer(weights, f"encoder.layer.{number}", x)
    return _normed(weights, "layernorm", x)[0, 1:]


def _axes_of_one_scale(values: NDArray[Any]) -> tuple[int, ...]:
    """Return the axes over which a constant shares a scale: all but those of its outputs."""
    if values.ndim == 2:  # A matrix of (inputs, outputs).
        return (0,)
    is_filter = values.shape[1] == 3  # The other one is the (1, outputs, height, width) of the places.
    return (1, 2, 3) if is_filter else (2, 3)


def stored_in_bytes(model: onnx.ModelProto) -> None:
    """Replace each large constant by integers and a scale for each output. onnxruntime multiplies them as it loads."""
    nodes = []
    for node in model.graph.node:
        values = numpy_helper.to_array(node.attribute[0].t) if node.op_type == "Constant" else np.empty(0)
        if values.size < _LEAST_QUANTISED:
            nodes.append(node)
            continue
        name = node.output[0]
        scale = np.abs(values).max(_axes_of_one_scale(values), keepdims=True) / 127 + 1e-12
        integers = np.rint(values / scale).astype(np.int8)
        model.graph.initializer.append(numpy_helper.from_array(integers, f"{name}/8"))
        model.graph.initializer.append(numpy_helper.from_array(scale, f"{name}/scale"))
        nodes.append(helper.make_node("Cast", [f"{name}/8"], [f"{name}/32"], to=onnx.TensorProto.FLOAT))
        nodes.append(helper.make_node("Mul", [f"{name}/32", f"{name}/scale"], [name]))
    kept = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    del model.graph.node[:]
    model.graph.node.extend(kept)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    weights = load_file(parser.parse_args().weights)
    places = weights["embeddings.position_embeddings"]
    weights["summary"] = weights["embeddings.cls_token"] + places[:, :1]
    weights["places"] = places[:, 1:].mT.reshape(1, _WIDTH, _TRAINED_SIDE, _TRAINED_SIDE).contiguous()
    example = {"photo": torch.randn(1, 3, 4 * PATCH, 6 * PATCH)}
    model = traced(nn.Module(), lambda photo: [patch_features(weights, photo)], example, ["patches"], (2, 3))
    stored_in_bytes(model)
    BACKBONE_FILE.write_bytes(model.SerializeToString())


if __name__ == "__main__":
    main()
