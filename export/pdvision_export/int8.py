"""A denoiser whose features are 8-bit integers, which a CPU runs faster. The image and the dual stay float."""

import copy

import numpy as np
import onnx
import onnx.inliner
from torch import nn

from pdvision.runtime.model import Model
from pdvision.runtime.networks import INT8_REACH
from pdvision_export.graph import to_onnx
from pdvision_export.quantising import quantised, round_weights
from pdvision_training.datasets.examples import CropDataset, Example, stacked
from pdvision_training.errors import TrainingError
from pdvision_training.networks.pdcnn import PDCNN

_CALIBRATION_CROPS, _CHECKED_CROPS, _CROP_SIDE = 96, 96, 64
_PERCENTILE = 99.995
_ALLOWED_DB, _ALLOWED_BLIND_DB = 0.05, 0.1  # A blind model's features must span strong and faint noise alike.


def _crops(dataset: CropDataset, count: int, seed: int) -> list[Example]:
    random = np.random.default_rng(seed)
    return [dataset.draw(random, _CROP_SIDE) for _ in range(count)]


def _integer_layers(network: PDCNN) -> dict[str, nn.Conv2d]:
    """Return the convolutions that run in integers."""
    in_floats = ".embed", ".C", ".keep_detail"  # These read the image or write to it, where 256 values are too few.
    layers = network.named_modules()
    return {name: layer for name, layer in layers if isinstance(layer, nn.Conv2d) and not name.endswith(in_floats)}


def to_int8(network: PDCNN, dataset: CropDataset) -> onnx.ModelProto:
    """Return the graph in integers, unrolled to the network's own depth, with its ranges set on that data."""
    crops = _crops(dataset, _CALIBRATION_CROPS, seed=0)
    examples = [crop for crop in crops if np.abs(crop.image - crop.mean).max() <= INT8_REACH * crop.std.item()]
    network = copy.deepcopy(network)
    layers = _integer_layers(network)
    *inputs, _ = stacked(examples)
    round_weights(layers.values(), lambda: network(*inputs))
    feeds = ({"f": ((image - mean) / std)[None], "lam": (level / std)[None]} for image, level, mean, std, _ in examples)
    return quantised(onnx.inliner.inline_local_functions(to_onnx(network)), layers, feeds, _PERCENTILE)


def _squared_error(model: Model, example: Example) -> float:
    moments = example.mean.item(), example.std.item()
    result = model.apply(np.moveaxis(example.image, 0, -1), (example.weights.item(),), moments=moments)
    return float(np.square(np.moveaxis(result, -1, 0) - example.target).mean())


def checked_loss(in_integers: Model, dataset: CropDataset) -> float:
    """Return the mean PSNR that the integers cost, on other crops than set their ranges. Raise if that is too much."""
    in_floats = in_integers.in_floats()
    losses = []
    for example in _crops(dataset, _CHECKED_CROPS, seed=1):
        before, after = (_squared_error(model, example) + 1e-12 for model in (in_floats, in_integers))
        losses.append(10 * np.log10(after / before))
    loss = float(np.mean(losses))
    if not loss <= (_ALLOWED_BLIND_DB if in_integers.card.blind else _ALLOWED_DB):
        raise TrainingError(f"In integers this network loses {loss:.2f} dB. Leave out --int8. Nothing was written.")
    return loss
