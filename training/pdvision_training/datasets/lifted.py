"""Stereo crops as lifted problems. The target is the signed distance to a surface: the true one, or TV's."""

import itertools
from pathlib import Path

import numpy as np

from pdvision.arrays import Floats
from pdvision.solvers import mrf
from pdvision.solvers.mrf.level_sets.lifted import lifted
from pdvision.solvers.stereo.costs import cost_volume
from pdvision.solvers.stereo.ncc import correlation, gradient_weights, halved_energy
from pdvision_training.datasets.examples import CropDataset, Example, scalar
from pdvision_training.datasets.scenes import Scene, draw_crop, split_scenes
from pdvision_training.recipe import Recipe

_TRUNCATION = 3  # voxels; larger distances count as this
_SAME_SURFACE = 1.5  # Disparities this close are averaged when the truth is halved.
_VALIDATION_CROPS = 24


def signed_distance(surface: Floats, labels: int) -> Floats:
    """Return each voxel's distance to the staircase at the height of `surface`, in [-1, 1]; NaN where that is unknown.

    Within the truncation, trying every column gives exactly what fast marching approximates.
    """
    layers = np.arange(labels + 1, dtype=np.float32)[:, None, None] - 0.5
    side = np.sign(layers - surface)
    around = np.pad(surface, _TRUNCATION, constant_values=np.nan)
    squares = np.full(side.shape, _TRUNCATION**2, np.float32)
    for row, column in itertools.product(range(2 * _TRUNCATION + 1), repeat=2):
        across = sum(max(abs(offset - _TRUNCATION) - 0.5, 0) ** 2 for offset in (row, column))
        if across < _TRUNCATION**2:
            other = around[row : row + surface.shape[0], column : column + surface.shape[1]]
            np.fmin(squares, np.maximum(side * (layers - other), 0) ** 2 + across, out=squares)
    return side * np.sqrt(squares) / _TRUNCATION


def _halved_truth(truth: Floats) -> Floats:
    """Halve the disparities' size. Each 2 x 2 block gets the mean of those that lie near its median."""
    size = len(truth) // 2
    blocks = truth.reshape(size, 2, size, 2).swapaxes(1, 2).reshape(size, size, 4)
    known = np.isfinite(blocks).sum(2, keepdims=True)
    median = np.take_along_axis(np.sort(blocks), known // 2, 2)
    with np.errstate(invalid="ignore"):
        near = np.abs(blocks - median) < _SAME_SURFACE
        return (np.where(near, blocks, 0).sum(2) / near.sum(2) - 0.5) / 2


class LiftedDataset(CropDataset):
    """Cubes of lifted stereo costs, for the 3D network of `mrf`."""

    def __init__(self, recipe: Recipe, folder: Path) -> None:
        self.recipe = recipe
        self.data = recipe.data
        self.scenes, held = split_scenes(folder, self.data.scenes, self.data.validation)
        self.images = len(self.scenes)
        random = np.random.default_rng(0)
        self.validation = [self._example(held, random, max(self.data.crops)) for _ in range(_VALIDATION_CROPS)]

    def _example(self, scenes: list[Scene], random: np.random.Generator, size: int) -> Example:
        """Make a cube of that side from a crop twice as large."""
        labels = size - 1
        left, right, _, truth = draw_crop(scenes, random, 2 * size, 2 * size, 2 * labels)
        as_wide_as_right = np.pad(left, ((0, 0), (0, 0), (2 * labels - 1, 0)), "edge")
        matching = correlation(as_wide_as_right, right, range(2 * labels))
        costs, weights = halved_energy(cost_volume(matching)[..., -2 * size :], gradient_weights(left))
        if self.data.surface == "tv":
            weights = weights * np.exp(random.uniform(*np.log(self.data.weights)), dtype=np.float32)
            surface = mrf.solve(mrf.Lattice(costs, (1, 1), weights, mrf.Pairwise.truncated_linear(labels))).labels
        else:
            surface = _halved_truth(truth)
        image, lifted_weights = lifted(costs, weights)
        target = signed_distance(surface.astype(np.float32), labels)
        return Example(image[None], lifted_weights, scalar(0, lifted_weights), scalar(1, lifted_weights), target[None])

    def draw(self, random: np.random.Generator, size: int) -> Example:
        return self._example(self.scenes, random, size)
