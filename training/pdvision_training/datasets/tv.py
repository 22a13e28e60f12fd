"""Crops with their exact TV solutions. Each is solved when it is first drawn, and then cached."""

import hashlib
from pathlib import Path

import numpy as np

from pdvision.arrays import Floats, drop_leaving_edges
from pdvision.files import write_atomically
from pdvision.solvers import tv
from pdvision_training.datasets.examples import (
    CropDataset,
    Example,
    normalised_by_itself,
    random_crop,
    random_turn,
    turned,
)
from pdvision_training.datasets.folder import read_clean_images
from pdvision_training.recipe import Recipe

_L1_TOLERANCE = 3e-4  # Of the exact solutions. ROF's default is fine enough.


class TvDataset(CropDataset):
    """Photos with their solutions of ROF, weighted ROF or TV-l1."""

    def __init__(self, recipe: Recipe, folder: Path, cache: Path) -> None:
        self.recipe = recipe
        self.needs = recipe.needs
        self.data = recipe.data
        self.axes = recipe.network.axes
        self.cache = cache
        self.training, held = read_clean_images(folder, recipe)
        self.images = len(self.training)
        random = np.random.default_rng(0)
        size = 2 * max(self.data.crops) if self.axes == 2 else max(self.data.crops)
        weights = np.geomspace(*self.data.weights, 2 * len(held) + 1)[1::2]
        crops = [random_crop(image, size, random) for image in held]
        self.validation = [
            self._solved(crop, weight * self._edges(crop, random)) for crop, weight in zip(crops, weights, strict=True)
        ]

    def _edges(self, crop: Floats, random: np.random.Generator) -> Floats:
        """Return ones or, for WROF, weights filtered from an image: mostly another one, sometimes the crop itself."""
        edges = np.ones((self.axes, *crop.shape[1:]), np.float32)
        if self.needs.weights == "edges":
            other = random_crop(self.training[random.integers(self.images)], crop.shape[1], random)
            kind = random.choice(["other", "own", "map", "random"], p=[0.6, 0.25, 0.1, 0.05])
            if kind == "map":
                edges *= other
            elif kind == "random":
                edges = random.random(edges.shape, np.float32)
            else:
                contrast = np.exp(random.uniform(np.log(0.04), np.log(0.25)))
                guide = crop if kind == "own" else other
                edges[:] = tv.guide_weights(guide[0, ..., None], contrast)
        drop_leaving_edges(edges)
        return edges

    def _with_noise(self, crop: Floats, random: np.random.Generator) -> Floats:
        if random.random() >= self.data.noisy_share:
            return crop
        if self.needs.l1 and random.random() < 0.6:
            # Salt and pepper, which TV-l1 is for.
            hit = random.random(crop.shape) < random.uniform(0, 0.3)
            return np.where(hit, random.integers(2, size=crop.shape), crop).astype(np.float32)
        return crop + random.uniform(0, 0.15) * random.standard_normal(crop.shape, np.float32)

    def _solved(self, crop: Floats, weights: Floats) -> Example:
        weights = weights.astype(np.float32)
        l1 = self.needs.l1
        digest = hashlib.sha256(repr((l1, crop.shape)).encode() + crop.tobytes() + weights.tobytes()).hexdigest()
        path = self.cache / f"{digest[:32]}.npy"
        if not path.exists():
            problem = tv.Problem(crop[0, ..., None], (1,) * self.axes, weights, l1=l1)
            solution = tv.solve(problem, tolerance=_L1_TOLERANCE if l1 else None)
            with write_atomically(path) as file:
                np.save(file, solution.image[None, ..., 0].astype(np.float32))
        return normalised_by_itself(crop, weights, np.load(path))

    def draw(self, random: np.random.Generator, size: int) -> Example:
        data = self.data
        image, place, rung = random.integers([self.images, data.crops_per_image, data.weights_per_crop]).tolist()
        fixed = np.random.default_rng([image, place, size])  # The same crops recur, so that their solutions are cached.
        crop = self._with_noise(random_crop(self.training[image], size, fixed), fixed)
        # One weight from each equal part of the logarithmic range.
        low, high = data.weights
        weight = low * (high / low) ** ((rung + fixed.random()) / data.weights_per_crop)
        return augmented(self._solved(crop, weight * self._edges(crop, fixed)), random)


def augmented(example: Example, random: np.random.Generator) -> Example:
    """Mirror, transpose or negate an example. Its exact solution follows."""
    image, weights, mean, std, target = example
    mirrored, order = random_turn(random, len(weights))
    # Mirroring turns the edge to the next pixel into the edge to the one before.
    weights = np.stack([np.roll(along, 1, axis) if axis in mirrored else along for axis, along in enumerate(weights)])
    sign = np.float32(random.choice([-1, 1]))
    image, target = (sign * turned(values, mirrored, order) for values in (image, target))
    return Example(image, turned(weights, mirrored, order)[order], sign * mean, std, target)
