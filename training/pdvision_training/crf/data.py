"""A CRF's samples. They stay fixed through training, because each has its own offsets.

Every file is checked before the first step.
"""

import heapq
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.formats import palettes
from pdvision.solvers.stereo.differences import absolute_differences
from pdvision.units import as_channels
from pdvision_training.crf.synthetic import Pair, made_up
from pdvision_training.crf_recipe import CrfRecipe
from pdvision_training.datasets.folder import read_raster, twins
from pdvision_training.datasets.scenes import find_scenes, read_scene
from pdvision_training.errors import TrainingError

Source = Callable[[], Pair]


class Samples(NamedTuple):
    training: list[Pair]
    validation: list[Pair]
    sources: int


def _image(path: Path, channels: int) -> NDArray[Any]:
    raster = read_raster(path)
    features = (
        None
        if raster.pages or raster.values.ndim not in (2, 3)
        else as_channels(np.atleast_3d(raster.values), channels)
    )
    if features is None:
        raise TrainingError(f"{path} is {raster.values.shape}, which is no image of network.channels = {channels}.")
    return features


def _truth(path: Path, space: tuple[int, ...], twin: Path) -> NDArray[Any]:
    raster = read_raster(path)
    values = palettes.read_indices(path.read_bytes(), raster.origin)
    values = raster.values if values is None else values
    if raster.is_picture and values.ndim == 3:
        if np.ptp(values, 2).any():
            raise TrainingError(f"{path} is in colour. A mask holds the labels as grey values or palette indices.")
        values = values[..., 0]
    if values.shape != space:
        raise TrainingError(f"{path} is {values.shape}, and {twin} needs {space}.")
    return values


def _labelled(recipe: CrfRecipe, path: Path, mask_path: Path, is_image: bool) -> Pair:
    channels, labels = recipe.network.channels, recipe.network.labels
    features = _image(path, channels) if is_image else read_raster(path).values
    if features.ndim != 3 or len(features) != channels:
        raise TrainingError(f"{path} is {features.shape}, and network.channels asks for ({channels}, height, width).")
    mask = _truth(mask_path, features.shape[1:], path)
    ignored = mask == recipe.data.ignore
    if labels == 2 and np.isin(mask[~ignored], (0, 255)).all():
        mask = mask > 0
    if len(unknown := np.setdiff1d(mask[~ignored], np.arange(labels))):
        known = f"network.labels = {labels} allows 0 to {labels - 1}, and data.ignore may name one more"
        raise TrainingError(f"{mask_path} holds the unknown label {unknown[0]:g}: {known}.")
    return features, np.where(ignored, -1, mask.astype(np.int64))


def stereo_scene(recipe: CrfRecipe, scene: Path, rounded: bool = True) -> Pair:
    left, right, disparity = read_scene(scene)
    disparity = np.nan_to_num(disparity)
    truth, labels = np.rint(disparity).astype(np.int64), recipe.network.labels
    if truth.max() >= labels:
        raise TrainingError(f"{scene / 'disp.png'} holds a disparity of {truth.max()}. Raise network.labels above it.")
    return np.concatenate([left, absolute_differences(left, right, range(labels))]), np.where(
        disparity > 0, truth if rounded else disparity, -1
    )


def _point_set(recipe: CrfRecipe, path: Path, labels_path: Path) -> Pair:
    points, channels = read_raster(path).values, recipe.network.channels
    if points.ndim != 2 or len(points) < 2 or (recipe.network.form != "one-weight" and points.shape[1] != channels):
        raise TrainingError(f"{path} is {points.shape}, and network.channels asks for (points, {channels}).")
    return points - points.mean(0), _truth(labels_path, points.shape[:1], path)


def _sources(recipe: CrfRecipe, folder: Path) -> list[Source]:
    if recipe.needs.reads == "views":
        scenes = find_scenes(folder, recipe.data.scenes, recipe.data.exclude)
        return [partial(stereo_scene, recipe, scene) for scene in scenes]
    points = recipe.needs.reads == "points"
    inputs = "points" if points else "features" if (folder / "features").is_dir() else "images"
    pairs = twins(folder / inputs, folder / ("labels" if points else "masks"))
    kept = [pair for pair in pairs.items() if pair[0].stem not in recipe.data.exclude]
    if not kept:
        raise TrainingError(f"{folder / inputs} is no folder with images or .npy files in it.")
    if points:
        return [partial(_point_set, recipe, *pair) for pair in kept]
    return [partial(_labelled, recipe, path, mask, inputs == "images") for path, mask in kept]


def _pieces(recipe: CrfRecipe, source: Source, wanted: int, random: np.random.Generator) -> Iterator[Pair]:
    features, truth = source()
    crop = recipe.data.crop
    if recipe.needs.reads == "points":
        for _ in range(wanted if len(truth) > crop else 1):
            chosen = random.permutation(len(truth))[:crop]
            yield features[chosen], np.unique(truth[chosen], return_inverse=True)[1]
        return
    rows, columns = (
        np.linspace(0, max(side - crop, 0), max(round(side / crop), 1)).astype(int) for side in truth.shape
    )
    for window in (np.s_[row : row + crop, column : column + crop] for row in rows for column in columns):
        if truth[window].max() >= 0:
            yield features[:, *window].astype(np.float32), truth[window].copy()


def _drawn(recipe: CrfRecipe, sources: list[Source], count: int) -> list[Pair]:
    """At most `count` pieces, at random, with only that many in memory."""
    random = np.random.default_rng(0)
    pieces = (piece for source in sources for piece in _pieces(recipe, source, -(-count // len(sources)), random))
    return heapq.nsmallest(count, pieces, lambda _: random.random())


def load_samples(recipe: CrfRecipe, folder: Path | None) -> Samples:
    """Validation takes whole files if there are eight or more, and otherwise pieces of the training files."""
    data = recipe.data
    if data.synthetic:
        random = np.random.default_rng(0)
        pairs = [made_up(recipe, random) for _ in range(data.samples + data.validation)]
        return Samples(pairs[: data.samples], pairs[data.samples :], data.samples)
    assert folder is not None
    sources = _sources(recipe, folder)
    sources = [sources[index] for index in np.random.default_rng(0).permutation(len(sources))]
    if len(sources) >= 8:
        held = min(data.validation, len(sources) // 4)
        training, validation = (
            _drawn(recipe, sources[held:], data.samples),
            _drawn(recipe, sources[:held], data.validation),
        )
    else:
        pieces = _drawn(recipe, sources, data.samples + data.validation)
        held = max(min(data.validation, len(pieces) // 4), 1)
        training, validation = pieces[held:][: data.samples] or pieces, pieces[:held]
    if not training:
        raise TrainingError(f"No pixel in {folder} has a known label.")
    return Samples(training, validation or training[:1], len(sources))
