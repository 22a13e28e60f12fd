"""A user's own noisy images in `noisy/`: alone, or each with a twin of its name in `clean/` or `second/`."""

import math
from pathlib import Path

import numpy as np

from pdvision.arrays import BLOCK_SIDE, Floats
from pdvision.runtime.store import ModelStore
from pdvision.solvers.denoising.estimator import estimated_noise
from pdvision.solvers.noise import MaskedImage, estimate_sigma
from pdvision_training.datasets.examples import (
    CropDataset,
    Example,
    normalised_by_itself,
    random_crop,
    random_turn,
    scalar,
    turned,
)
from pdvision_training.datasets.folder import read_image, split, twins
from pdvision_training.datasets.noise import VALIDATION_SIDE
from pdvision_training.errors import TrainingError
from pdvision_training.recipe import Recipe

_LEAST_SIGMA = 1e-3
_TWIN_FOLDERS = {"clean": "clean", "second-shot": "second", "self": "noisy"}


def _cropped(pair: Example, size: int, random: np.random.Generator) -> Example:
    """Crop the image and its target at the same place."""
    place = random.integers(2**32)
    image, target = (random_crop(values, size, np.random.default_rng(place)) for values in (pair.image, pair.target))
    return pair._replace(image=image, target=target)


class PairDataset(CropDataset):
    """Real noisy images, each with its target."""

    def __init__(self, recipe: Recipe, folder: Path) -> None:
        self.recipe = recipe
        self._store = ModelStore()
        files = split(folder / "noisy", recipe.data)
        twin = twins(folder / "noisy", folder / _TWIN_FOLDERS[recipe.data.supervision])
        self.training = [self._read(path, twin[path]) for path in files.training]
        self.images = len(self.training)
        held = [self._read(path, twin[path]) for path in files.validation]
        random = np.random.default_rng(0)
        self.validation = [_cropped(pair, min(VALIDATION_SIDE, *pair.image.shape[1:]), random) for pair in held]

    def _level(self, noisy: Floats) -> float:
        """Estimate the noise level as the service will, which knows no more of it."""
        planes: list[MaskedImage] = [(np.moveaxis(noisy, 0, -1), None)]
        if self.recipe.data.blind and min(noisy.shape[1:]) >= BLOCK_SIDE:
            return estimated_noise(planes, self._store.find_features("noise-level", "noise-level").run).level
        return estimate_sigma(planes)

    def _read(self, noisy_path: Path, twin_path: Path) -> Example:
        noisy, twin = read_image(noisy_path, self.recipe.network), read_image(twin_path, self.recipe.network)
        if noisy.shape != twin.shape:
            raise TrainingError(f"{twin_path} is {twin.shape[1:]}, and {noisy_path} is {noisy.shape[1:]}.")
        low = noisy.min()
        span = np.ptp(noisy) or np.float32(1)
        noisy, twin = (noisy - low) / span, (twin - low) / span
        return normalised_by_itself(noisy, scalar(max(self._level(noisy), _LEAST_SIGMA), noisy), twin)

    def draw(self, random: np.random.Generator, size: int) -> Example:
        image, sigma, mean, std, target = _cropped(self.training[random.integers(self.images)], size, random)
        # Mirrored but never transposed: a sensor's rows and columns differ.
        mirrored, _ = random_turn(random, 2)
        sigma = sigma * np.float32(math.exp(random.normal(0, 0.1)))
        if self.recipe.data.supervision == "second-shot" and random.random() < 0.5:
            image, target = target, image
        return Example(turned(image, mirrored, [0, 1]), sigma, mean, std, turned(target, mirrored, [0, 1]))
