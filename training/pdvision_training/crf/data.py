"""A CRF's samples. They stay fixed through training, because each has its own offsets.

Every file is checked before the first step.
"""

import heapq
import itertools
import math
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

Source = Callable[[], Pair]  # Reads one file's features and truth.
UNKNOWN = -1  # In a truth.
_FILES_TO_SPLIT = 8  # From this many files on, whole ones are held out.
_MOST_HELD_OUT = 4  # One in so many.


class Samples(NamedTuple):
    """The pairs of features and truth, and the number of files that they came from."""

    training: list[Pair]
    validation: list[Pair]
    sources: int


def _image(path: Path, channels: int) -> NDArray[Any]:
    raster = read_raster(path)
    features = None
    if not raster.pages and raster.values.ndim in (2, 3):
        features = as_channels(np.atleast_3d(raster.values), channels)
    if features is None:
        raise TrainingError(f"{path} is {raster.values.shape}, which is no image of network.channels = {channels}.")
    return features


def _truth(path: Path, space: tuple[int, ...], twin: Path) -> NDArray[Any]:
    raster = read_raster(path)
    indices = palettes.read_indices(path.read_bytes(), raster.origin)
    values = raster.values if indices is None else indices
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
    unknown = np.setdiff1d(mask[~ignored], np.arange(labels))
    if len(unknown):
        known = f"network.labels = {labels} allows 0 to {labels - 1}, and data.ignore may name one more"
        raise TrainingError(f"{mask_path} holds the unknown label {unknown[0]:g}: {known}.")
    return features, np.where(ignored, UNKNOWN, mask.astype(np.int64))


def stereo_scene(recipe: CrfRecipe, scene: Path, rounded: bool = True) -> Pair:
    """Read a scene as the features of `stereo-potts`, and its disparities."""
    left, right, disparity = read_scene(scene)
    disparity = np.nan_to_num(disparity)
    truth = np.rint(disparity).astype(np.int64)
    labels = recipe.network.labels
    if truth.max() >= labels:
        raise TrainingError(f"{scene / 'disp.png'} holds a disparity of {truth.max()}. Raise network.labels above it.")
    features = np.concatenate([left, absolute_differences(left, right, range(labels))])
    return features, np.where(disparity > 0, truth if rounded else disparity, UNKNOWN)


def _point_set(recipe: CrfRecipe, path: Path, labels_path: Path) -> Pair:
    points = read_raster(path).values
    channels = recipe.network.channels
    if points.ndim != 2 or len(points) < 2 or (recipe.network.form != "one-weight" and points.shape[1] != channels):
        raise TrainingError(f"{path} is {points.shape}, and network.channels asks for (points, {channels}).")
    return points - points.mean(0), _truth(labels_path, points.shape[:1], path)


def _file_pairs(recipe: CrfRecipe, inputs: Path, truths: Path) -> list[tuple[Path, Path]]:
    pairs = [(path, truth) for path, truth in twins(inputs, truths).items() if path.stem not in recipe.data.exclude]
    if not pairs:
        raise TrainingError(f"{inputs} is no folder with images or .npy files in it.")
    return pairs


def _sources(recipe: CrfRecipe, folder: Path) -> list[Source]:
    if recipe.needs.reads == "views":
        scenes = find_scenes(folder, recipe.data.scenes, recipe.data.exclude)
        return [partial(stereo_scene, recipe, scene) for scene in scenes]
    if recipe.needs.reads == "points":
        pairs = _file_pairs(recipe, folder / "points", folder / "labels")
        return [partial(_point_set, recipe, points, labels) for points, labels in pairs]
    is_image = not (folder / "features").is_dir()
    pairs = _file_pairs(recipe, folder / ("images" if is_image else "features"), folder / "masks")
    return [partial(_labelled, recipe, path, mask, is_image) for path, mask in pairs]


def _subsets(whole: Pair, size: int, count: int, random: np.random.Generator) -> Iterator[Pair]:
    """Yield random subsets of the points or, if they are few, all of them once."""
    points, truth = whole
    for _ in range(count if len(truth) > size else 1):
        chosen = random.permutation(len(truth))[:size]
        yield points[chosen], np.unique(truth[chosen], return_inverse=True)[1]


def _tiles(whole: Pair, size: int) -> Iterator[Pair]:
    """Yield the tiles that cover an image, but for those without any known label."""
    features, truth = whole
    starts = [np.linspace(0, max(side - size, 0), max(round(side / size), 1)).astype(int) for side in truth.shape]
    for row, column in itertools.product(*starts):
        window = np.s_[row : row + size, column : column + size]
        if truth[window].max() != UNKNOWN:
            yield features[:, *window].astype(np.float32), truth[window].copy()


def _drawn(recipe: CrfRecipe, sources: list[Source], count: int) -> list[Pair]:
    """Draw at most `count` pieces of the files at random, with only that many in memory."""
    random = np.random.default_rng(0)
    if recipe.needs.reads == "points":
        each = math.ceil(count / len(sources))
        pieces = (_subsets(read(), recipe.data.crop, each, random) for read in sources)
    else:
        pieces = (_tiles(read(), recipe.data.crop) for read in sources)
    return heapq.nsmallest(count, itertools.chain.from_iterable(pieces), key=lambda _: random.random())


def load_samples(recipe: CrfRecipe, folder: Path | None) -> Samples:
    """Read or make up the samples. Validation takes whole files if there are eight or more, and else pieces of them."""
    data = recipe.data
    if data.synthetic:
        random = np.random.default_rng(0)
        pairs = [made_up(recipe, random) for _ in range(data.samples + data.validation)]
        return Samples(pairs[: data.samples], pairs[data.samples :], data.samples)
    assert folder is not None
    sources = _sources(recipe, folder)
    sources = [sources[index] for index in np.random.default_rng(0).permutation(len(sources))]
    if len(sources) >= _FILES_TO_SPLIT:
        held = min(data.validation, len(sources) // _MOST_HELD_OUT)
        training = _drawn(recipe, sources[held:], data.samples)
        validation = _drawn(recipe, sources[:held], data.validation)
    else:
        pieces = _drawn(recipe, sources, data.samples + data.validation)
        held = max(min(data.validation, len(pieces) // _MOST_HELD_OUT), 1)
        training = pieces[held:][: data.samples] or pieces
        validation = pieces[:held]
    if not training:
        raise TrainingError(f"No pixel in {folder} has a known label.")
    return Samples(training, validation or training[:1], len(sources))
