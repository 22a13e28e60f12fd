"""A blind denoiser's batches, with every kind of noise in `data.mix`."""

import functools
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pdvision_training.datasets.examples import CropDataset, Example
from pdvision_training.noise.sampling import log_uniform, normal, rms, sometimes, uniform
from pdvision_training.noise.sources import NoiseSource, NoisyBatch, open_sources
from pdvision_training.recipe import Recipe

_STEPS_A_DRAW = 64  # Making many batches at once takes few launches.
_VALIDATION_CROPS, _VALIDATION_SIDE = 48, 128
_USUAL_MEAN, _USUAL_STD = 0.44, 0.22  # Of a whole photo.


def _as_served(batch: NoisyBatch) -> list[Tensor]:
    """Return the fields of an `Example`, with the inexact level, mean and contrast that the service would give.

    The service estimates them for a whole image, of which the network sees a small part.
    """
    noisy, clean, true_level = batch.image, batch.clean, batch.level
    level_error = sometimes(0.15, normal(clean, 0.5), normal(clean, 0.2))
    texture_taken_for_noise = log_uniform(clean, 0.001, 0.03)
    level = torch.where(true_level > 0, true_level * level_error.exp(), texture_taken_for_noise).clamp_min(0.001)

    own_std = clean.std((1, 2, 3), keepdim=True)
    contrast = sometimes(0.4, _USUAL_STD * normal(clean, 0.3).exp(), own_std * normal(clean, 0.4).exp())
    std = torch.hypot(contrast.clamp_min(0.005), rms(noisy - clean)).maximum(level / 1.2)

    own_mean = clean.mean((1, 2, 3), keepdim=True)
    mean_error = uniform(clean, -1, 1).clamp_min(0) * (_USUAL_MEAN - own_mean) + std * normal(clean, 0.3)
    return [noisy, level, own_mean + mean_error.clamp(-2 * std, 2 * std), std, clean]


def _shuffled_quarters(fields: list[Tensor]) -> list[Tensor]:
    """Cut each image in four. A quarter keeps the whole's level, so dark quarters have less noise than it says."""

    def quarters(field: Tensor) -> Tensor:
        if field.shape[2] == 1:
            return field.repeat(4, 1, 1, 1)
        return torch.cat([quarter for half in field.chunk(2, 2) for quarter in half.chunk(2, 3)])

    order = torch.randperm(4 * len(fields[0]))
    return [quarters(field)[order] for field in fields]


class MixedNoiseDataset(CropDataset):
    """Batches are made on the training device, and depend on the recipe's seed and the step alone."""

    def __init__(self, recipe: Recipe, folder: Path, device: str = "cpu") -> None:
        self.recipe = recipe
        self._source, held_out = open_sources(folder, recipe.data, device)
        self.images = len(self._source)
        fields = self._examples(held_out, 0, _VALIDATION_CROPS, _VALIDATION_SIDE)
        self.validation = [Example(*(field.cpu().numpy() for field in crop)) for crop in zip(*fields, strict=True)]
        self._batches = functools.lru_cache(1)(self._draw_batches)

    def _examples(self, source: NoiseSource, seed: int, count: int, side: int) -> list[Tensor]:
        torch.manual_seed(seed)
        return _as_served(source.mixture(self.recipe.data.mix, count, side, self.recipe.network.colours))

    def _draw_batches(self, draw: int) -> list[Tensor]:
        data = self.recipe.data
        random = np.random.default_rng([self.recipe.training.seed, draw])
        seed = int(random.integers(2**32))
        side = int(random.choice(data.crops))
        return _shuffled_quarters(self._examples(self._source, seed, _STEPS_A_DRAW * data.batch // 4, 2 * side))

    def batch(self, step: int, random: np.random.Generator) -> list[Tensor]:
        draw, index = divmod(step, _STEPS_A_DRAW)
        return [field.chunk(_STEPS_A_DRAW)[index] for field in self._batches(draw)]

    def draw(self, random: np.random.Generator, size: int) -> Example:
        fields = self._examples(self._source, int(random.integers(2**32)), 1, size)
        return Example(*(field[0].cpu().numpy() for field in fields))
