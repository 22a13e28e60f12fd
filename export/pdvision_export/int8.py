"""A denoiser whose features are 8-bit integers, which a CPU runs faster. The image and the dual stay float."""

import copy
import io
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from pdvision.arrays import Floats
from pdvision.runtime.model import Model
from pdvision_export.graph import to_onnx
from pdvision_training.datasets.examples import CropDataset, Example
from pdvision_training.errors import TrainingError
from pdvision_training.networks.pdcnn import PDCNN

_CALIBRATION_CROPS, _CHECKED_CROPS, _CROP = 48, 48, 64
_PERCENTILE = 99.995  # The features have long tails, which would take most of the 256 values.
_ALLOWED_DB, _ALLOWED_BLIND_DB = 0.05, 0.1  # A blind model's features must span hot pixels and faint noise alike.
# onnxruntime's `reduce_range`. With all 8 bits, sums would saturate on processors without VNNI.
_LARGEST_WEIGHT = 64


class _Feeds(quantization.CalibrationDataReader):
    def __init__(self, examples: list[Example]) -> None:
        self._feeds: Iterator[dict[str, Floats]] = (
            {"f": ((image - mean) / std)[None], "lam": (sigma / std)[None]} for image, sigma, mean, std, _ in examples
        )

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)


def _crops(dataset: CropDataset, count: int, seed: int) -> list[Example]:
    random = np.random.default_rng(seed)
    return [dataset.draw(random, _CROP) for _ in range(count)]


def _readers_of_features(network: PDCNN) -> dict[str, nn.Conv2d]:
    """Every convolution but `embed`, which reads the image itself."""
    layers = network.named_modules()
    return {name: layer for name, layer in layers if isinstance(layer, nn.Conv2d) and not name.endswith("embed")}


@torch.no_grad()
def _rounded(network: PDCNN, examples: list[Example]) -> PDCNN:
    """A copy with integer weights. Each bias makes up for what their rounding adds to the mean output."""
    network = copy.deepcopy(network)
    mean_inputs: dict[nn.Module, list[Tensor]] = {layer: [] for layer in _readers_of_features(network).values()}
    hooks = [
        layer.register_forward_pre_hook(lambda layer, inputs: mean_inputs[layer].append(inputs[0].mean((0, 2, 3))))
        for layer in mean_inputs
    ]
    for example in examples:
        network(*(torch.from_numpy(field.copy())[None] for field in example[:-1]))
    for layer, hook in zip(_readers_of_features(network).values(), hooks, strict=True):
        hook.remove()
        step = layer.weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12) / _LARGEST_WEIGHT
        change = (layer.weight / step).round() * step - layer.weight
        assert layer.bias is not None
        layer.weight += change
        layer.bias -= change.sum((2, 3)) @ torch.stack(mean_inputs[layer]).mean(0)
    return network


def _integer_nodes(graph: onnx.GraphProto, layers: list[str]) -> list[str]:
    """Those layers, and the sums and rectifiers that follow them."""
    chosen, integers = [], set[str]()
    for node in graph.node:
        is_layer = node.op_type == "Conv" and any(f"{layer}.weight" in node.input[1] for layer in layers)
        if is_layer or (node.op_type in ("Add", "Relu") and integers.intersection(node.input)):
            chosen.append(node.name)
            integers.update(node.output)
    return chosen


def to_int8(network: PDCNN, dataset: CropDataset) -> onnx.ModelProto:
    """Unrolled to the network's own depth, with the ranges that the features take on that data."""
    examples = _crops(dataset, _CALIBRATION_CROPS, seed=0)
    inlined = onnx.inliner.inline_local_functions(to_onnx(_rounded(network, examples)))
    for index, node in enumerate(inlined.graph.node):
        node.name = str(index)
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
        traced, optimised, quantised = (Path(scratch, f"{name}.onnx") for name in ("traced", "optimised", "quantised"))
        onnx.save(inlined, traced)
        quantization.quant_pre_process(traced, optimised, skip_symbolic_shape=True)
        quantization.quantize_static(
            optimised,
            quantised,
            _Feeds(examples),
            quant_format=quantization.QuantFormat.QOperator,
            nodes_to_quantize=_integer_nodes(onnx.load(optimised).graph, list(_readers_of_features(network))),
            op_types_to_quantize=["Conv", "Add", "Relu"],
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            per_channel=True,
            reduce_range=True,
            calibrate_method=quantization.CalibrationMethod.Percentile,
            extra_options={"CalibPercentile": _PERCENTILE, "CalibTensorRangeSymmetric": False},
            calibration_providers=["CPUExecutionProvider"],
        )
        return onnx.load(quantised)


def checked_loss(in_integers: Model, dataset: CropDataset) -> float:
    """The mean PSNR that the integers cost, on other crops than they were calibrated on."""
    in_floats, losses = in_integers.in_floats(), []
    for image, sigma, _, _, clean in _crops(dataset, _CHECKED_CROPS, seed=1):
        answers = (model.apply(np.moveaxis(image, 0, -1), (sigma.item(),)) for model in (in_floats, in_integers))
        before, after = (np.square(np.moveaxis(answer, -1, 0) - clean).sum() + 1e-12 for answer in answers)
        losses.append(10 * np.log10(after / before))
    loss = float(np.mean(losses))
    if not loss <= (_ALLOWED_BLIND_DB if in_integers.card.blind else _ALLOWED_DB):
        raise TrainingError(f"In integers this network loses {loss:.2f} dB. Leave out --int8. Nothing was written.")
    return loss
