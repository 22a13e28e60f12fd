"""A stereo matcher and its finishing network with their features in 8-bit integers, which a CPU runs faster.

Disparities, planes and the matcher's first layer stay in floats.
"""

import copy
import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from pdvision.devices import CPU
from pdvision.progress import silent
from pdvision.runtime.card import FINISH_FILE, FINISH_INT8_FILE, GRAPH_FILE, INT8_FILE, Card, FeatureCard
from pdvision.runtime.features import FeatureModel, Graphs
from pdvision.solvers.stereo import Pair
from pdvision_export.features import features_to_onnx, finisher_to_onnx
from pdvision_export.quantising import quantised, round_weights
from pdvision_training.crf.joint import cues_of_scene
from pdvision_training.crf.matcher import Matcher
from pdvision_training.crf_recipe import CrfRecipe
from pdvision_training.datasets.scenes import Scene, read_scene, split_paths, standardised_scene
from pdvision_training.datasets.varied_pairs import VariedPairs
from pdvision_training.errors import TrainingError
from pdvision_training.recipe import AnyRecipe

# Chosen on the validation scenes. The finishing network's features have the longer tails.
_MATCHER_PERCENTILE = 99.99
_FINISHER_PERCENTILE = 99.97
_CALIBRATION_PAIRS = 24
_CALIBRATION_SPACE = (96, 192)
_SPARE_LABELS = 16  # Above a scene's greatest disparity.
_FEWEST_CHANNELS = 4  # A layer with fewer inputs reads the view itself, or costs nothing.
_LAST_LAYER = "levels.0.choose"  # In 8 bits, its outputs would leave the confidence only a few values.
_WRONG = 2  # pixels
_ALLOWED_LOSS = 0.2  # In percentage points of wrong pixels.


def _read_scenes(recipe: CrfRecipe, folder: Path) -> tuple[list[Scene], list[Scene]]:
    """Return small varied pairs from the training scenes to calibrate on, and the validation scenes."""
    data = recipe.data
    training, validation = split_paths(folder, data.scenes, data.validation, data.held_out)
    pairs = VariedPairs(list(map(read_scene, training)), [], data.drawn)
    random = np.random.default_rng(0)
    calibration = [pairs.pair(random, _CALIBRATION_SPACE, recipe.network.labels) for _ in range(_CALIBRATION_PAIRS)]
    return calibration, [standardised_scene(read_scene(path)) for path in validation]


def _labels(scene: Scene) -> range:
    return range(int(np.nanmax(scene.truth, initial=0)) + _SPARE_LABELS)


def _integer_layers(network: nn.Module) -> dict[str, nn.Conv2d]:
    layers = {name: layer for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d)}
    return {
        name: layer
        for name, layer in layers.items()
        if layer.in_channels >= _FEWEST_CHANNELS and not name.startswith("finisher.") and name != _LAST_LAYER
    }


def _in_integers(
    network: nn.Module, trace: Callable[[nn.Module], onnx.ModelProto], examples: list[Tensor], percentile: float
) -> bytes:
    network = copy.deepcopy(network)
    layers = _integer_layers(network)
    round_weights(layers.values(), lambda: [network(example) for example in examples])
    feeds = ({"features": example.numpy()} for example in examples)
    return quantised(trace(network), layers, feeds, percentile).SerializeToString()


def _to_int8(matcher: Matcher, card: FeatureCard, calibration: list[Scene]) -> dict[str, bytes]:
    """Return the graphs in integers, by the names of their files."""
    views = [torch.from_numpy(scene.left) for scene in calibration]
    files = {INT8_FILE: _in_integers(matcher, partial(features_to_onnx, card=card), views, _MATCHER_PERCENTILE)}
    if matcher.finisher:
        cues = [cues_of_scene(matcher, scene, len(_labels(scene))) for scene in calibration]
        files[FINISH_INT8_FILE] = _in_integers(matcher.finisher, finisher_to_onnx, cues, _FINISHER_PERCENTILE)
    return files


def _wrong_percent(model: FeatureModel, scene: Scene) -> float:
    pair = Pair((scene.left, scene.right), 1, _labels(scene), 1, None, None, CPU, silent)
    errors = np.abs(pair.sweep_once(model).disparity - scene.truth)
    return 100 * float(np.mean(errors[np.isfinite(scene.truth)] > _WRONG))


def _checked_loss(in_integers: FeatureModel, validation: list[Scene]) -> float:
    """Return how many more of a hundred pixels the integers get wrong, and raise if those are too many."""
    in_floats = in_integers.in_floats()
    losses = [_wrong_percent(in_integers, scene) - _wrong_percent(in_floats, scene) for scene in validation]
    loss = float(np.mean(losses))
    if not loss <= _ALLOWED_LOSS:
        raise TrainingError(f"In integers {loss:.2f}% more pixels are wrong. Leave out --int8. Nothing was written.")
    return loss


def checked_graphs(
    matcher: Matcher, recipe: AnyRecipe, card: Card | FeatureCard, float_files: dict[str, bytes], data: Path
) -> dict[str, bytes]:
    """Return the graphs in integers by the names of their files, and note them and their loss in the card."""
    assert isinstance(recipe, CrfRecipe)
    assert isinstance(card, FeatureCard)
    calibration, validation = _read_scenes(recipe, data)
    files = _to_int8(matcher, card, calibration)
    finish = Graphs(float_files[FINISH_FILE], files[FINISH_INT8_FILE]) if matcher.finisher else None
    model = FeatureModel("", card, Graphs(float_files[GRAPH_FILE], files[INT8_FILE]), finish)
    card.scores[f"more wrong by {_WRONG} in int8, %"] = round(_checked_loss(model, validation), 2)
    card.sha256 |= {name: hashlib.sha256(graph).hexdigest() for name, graph in files.items()}
    return files
