"""Clean images with noise made afresh for every crop."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision_training.datasets.examples import (
    CropDataset,
    Example,
    normalised_by_itself,
    random_crop,
    random_turn,
    scalar,
    turned,
)
from pdvision_training.datasets.folder import read_clean_images
from pdvision_training.recipe import Recipe

_BLUR_REACH = 5
_VALIDATION_SIDE = 320


def _blurred(planes: NDArray[np.float64], width: float) -> NDArray[np.float64]:
    """Apply a Gaussian blur, which takes `_BLUR_REACH` pixels off each border."""
    taps = np.exp(-0.5 * (np.arange(-_BLUR_REACH, _BLUR_REACH + 1) / width) ** 2)
    for axis in (1, 2):
        planes = np.lib.stride_tricks.sliding_window_view(planes, len(taps), axis) @ (taps / taps.sum())
    return planes


def camera_like_noise(clean: Floats, random: np.random.Generator) -> Floats:
    """Make noise that is correlated between pixels and colours and varies with brightness, as after demosaicing.

    It has the power of unit white noise in the means of 4 x 4 blocks, which is what the service estimates.
    """
    colours, height, width = clean.shape
    white = random.standard_normal((colours + 1, height + 2 * _BLUR_REACH, width + 2 * _BLUR_REACH))
    luma = _blurred(white[:1], random.uniform(0.3, 1.0))
    chroma = _blurred(white[1:], random.uniform(0.3, 2.5))
    shared = random.uniform(0, 0.8)
    colour_gains = random.uniform(0.7, 1.3, (colours, 1, 1))
    noise = math.sqrt(shared) * luma + math.sqrt(1 - shared) * chroma * colour_gains
    noise *= np.exp(random.uniform(-1, 0.5) * (clean - clean.mean()))
    blocks = noise[:, : height // 4 * 4, : width // 4 * 4].reshape(colours, height // 4, 4, width // 4, 4).mean((2, 4))
    return (noise / (4 * np.sqrt(np.mean(blocks**2)))).astype(np.float32)


class NoiseDataset(CropDataset):
    """Photos under Gaussian noise of a known level."""

    def __init__(self, recipe: Recipe, folder: Path) -> None:
        self.recipe = recipe
        self.data = recipe.data
        self.training, held = read_clean_images(folder, recipe)
        self.images = len(self.training)
        self.moments = [(float(image.mean()), float(image.std())) for image in self.training]
        random = np.random.default_rng(0)
        sigma = float(np.mean(np.sqrt(self.data.sigmas)) ** 2)
        self.validation = []
        for image in held:
            clean = random_crop(image, min(_VALIDATION_SIDE, *image.shape[1:]), random)
            noisy = clean + sigma * random.standard_normal(clean.shape, np.float32)
            self.validation.append(normalised_by_itself(noisy, scalar(sigma, clean), clean))

    def draw(self, random: np.random.Generator, size: int) -> Example:
        index = random.integers(self.images)
        clean = turned(random_crop(self.training[index], size, random), *random_turn(random, 2))
        sigma = random.uniform(*np.sqrt(self.data.sigmas)) ** 2
        if random.random() < self.data.correlated_share:
            # Its level is only ever estimated: roughly, and too low where a camera has blurred the colours.
            noise = camera_like_noise(clean, random) * math.exp(random.normal(0.15, 0.4))
        else:
            noise = random.standard_normal(clean.shape, np.float32)
        mean, std = self.moments[index]
        # The same crop could lie in an image of more or less contrast.
        std = math.hypot(std * math.exp(random.normal(0, 0.25)), sigma)
        return Example(clean + sigma * noise, scalar(sigma, clean), scalar(mean, clean), scalar(std, clean), clean)
