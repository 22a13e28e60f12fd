"""Writes the graph that describes a photo's patches for `segment`: DINOv2 ViT-S/14, with its weights in 8 bits.

Give it the model.safetensors of facebook/dinov2-small on Hugging Face. It needs the safetensors package.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from pdvision.runtime.backbone import BACKBONE_FILE, PATCH
from pdvision_export.graph import traced

_LAYERS, _HEADS, _WIDTH, _TRAINED_SIDE = 12, 6, 384, 37


def described(weights: dict[str, Tensor], photo: Tensor) -> Tensor:
    """From (1, 3, height, width) to a row for each patch."""

    def pair(name: str) -> tuple[Tensor, Tensor]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def normed(x: Tensor, name: str) -> Tensor:
        return F.layer_norm(x, (_WIDTH,), *pair(name), 1e-6)

    patches, places = F.conv2d(photo, *pair("embeddings.patch_embeddings.projection"), PATCH), weights["places"]
    patches = patches + F.interpolate(places, patches.shape[2:], mode="bicubic")
    x = torch.cat([weights["summary"], patches.flatten(2).transpose(1, 2)], 1)
    for layer in (f"encoder.layer.{number}" for number in range(_LAYERS)):
        seen = normed(x, f"{layer}.norm1")
        query, key, value = (
            F.linear(seen, *pair(f"{layer}.attention.attention.{part}")).view(-1, _HEADS, 64).transpose(0, 1)
            for part in ("query", "key", "value")
        )
        heard = ((query / 8 @ key.transpose(1, 2)).softmax(2) @ value).transpose(0, 1).reshape(1, -1, _WIDTH)
        x = x + weights[f"{layer}.layer_scale1.lambda1"] * F.linear(heard, *pair(f"{layer}.attention.output.dense"))
        hidden = F.gelu(F.linear(normed(x, f"{layer}.norm2"), *pair(f"{layer}.mlp.fc1")))
        x = x + weights[f"{layer}.layer_scale2.lambda1"] * F.linear(hidden, *pair(f"{layer}.mlp.fc2"))
    return normed(x, "layernorm")[0, 1:]


def stored_in_bytes(model: onnx.ModelProto) -> None:
    """Each large constant becomes integers and a scale for each output. onnxruntime multiplies them as it loads."""
    nodes = []
    for node in model.graph.node:
        values = numpy_helper.to_array(node.attribute[0].t) if node.op_type == "Constant" else np.empty(0)
        if values.size < 10_000:
            nodes.append(node)
            continue
        name, across = node.output[0], (0,) if values.ndim == 2 else (2, 3)
        scale = np.abs(values).max(across if values.shape[1] != 3 else (1, 2, 3), keepdims=True) / 127 + 1e-12
        integers = np.rint(values / scale).astype(np.int8)
        model.graph.initializer.extend(map(numpy_helper.from_array, (integers, scale), (f"{name}/8", f"{name}/scale")))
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
    model = traced(nn.Module(), lambda photo: [described(weights, photo)], example, ["patches"], (2, 3))
    stored_in_bytes(model)
    BACKBONE_FILE.write_bytes(model.SerializeToString())


if __name__ == "__main__":
    main()
