"""A user's own noisy images in `noisy/`, each with its clean twin of the same name in `clean/`."""

import math
from pathlib import Path

import numpy as np

from pdvision.solvers.noise import estimate_sigma
from pdvision_training.datasets.examples import Example, normalised_by_itself, random_crop, random_turn, scalar, turned
from pdvision_training.datasets.folder import read_image, split, twins
from pdvision_training.datasets.noise import VALIDATION_SIDE
from pdvision_training.errors import TrainingError
from pdvision_training.recipe import Architecture, Recipe

_LEAST_SIGMA = 1e-3


def _read_pair(noisy_path: Path, clean_path: Path, shape: Architecture) -> Example:
    noisy, clean = read_image(noisy_path, shape), read_image(clean_path, shape)
    if noisy.shape != clean.shape:
        raise TrainingError(f"{clean_path} is {clean.shape[1:]}, and {noisy_path} is {noisy.shape[1:]}.")
    low, span = noisy.min(), np.ptp(noisy) or np.float32(1)
    noisy, clean = (noisy - low) / span, (clean - low) / span
    # The service will know no more of the noise than this estimate.
    sigma = max(estimate_sigma(np.moveaxis(noisy, 0, -1)), _LEAST_SIGMA)
    return normalised_by_itself(noisy, scalar(sigma, noisy), clean)


def _cropped(pair: Example, size: int, random: np.random.Generator) -> Example:
    place = random.integers(2**32)
    image, target = (random_crop(values, size, np.random.default_rng(place)) for values in (pair.image, pair.target))
    return pair._replace(image=image, target=target)


class PairDataset:
    def __init__(self, recipe: Recipe, folder: Path) -> None:
        files = split(folder / "noisy", recipe.data)
        clean = twins(folder / "noisy", folder / "clean")
        self.training = [_read_pair(path, clean[path], recipe.network) for path in files.training]
        self.images = len(self.training)
        held = [_read_pair(path, clean[path], recipe.network) for path in files.validation]
        random = np.random.default_rng(0)
        self.validation = [_cropped(pair, min(VALIDATION_SIDE, *pair.image.shape[1:]), random) for pair in held]

    def draw(self, random: np.random.Generator, size: int) -> Example:
        image, sigma, mean, std, target = _cropped(self.training[random.integers(self.images)], size, random)
        # Mirrored but never transposed: a sensor's rows and columns differ.
        mirrored, _ = random_turn(random, 2)
        sigma = sigma * np.float32(math.exp(random.normal(0, 0.1)))
        return Example(turned(image, mirrored, [0, 1]), sigma, mean, std, turned(target, mirrored, [0, 1]))
