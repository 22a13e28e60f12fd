"""The noise estimator and its images, as the training loop sees them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pdvision.solvers.denoising.estimator import standardised_blocks
from pdvision_training.loop.trainable import Batch, Metric, Trainable
from pdvision_training.networks.estimator import NoiseEstimator
from pdvision_training.noise.sampling import chance, sometimes
from pdvision_training.noise.simple import drawn, in_bytes
from pdvision_training.noise.sources import NoiseSource, NoisyBatch, open_sources
from pdvision_training.recipe import EstimatorRecipe

_IMAGES_AT_ONCE = 48
_BLOCK_STRIDE = 16
_BLOCKS_SEEN = 0.6  # The share of an image's blocks in one step. It keeps the network from learning images by heart.
_VALIDATION_SHARE = 0.05
_JITTER = 0.05  # Of each statistic, for the same reason.


class Examples(NamedTuple):
    """For each image: its blocks' statistics, its noise level over its standard deviation, and the true verdicts."""

    statistics: Tensor
    level: Tensor
    verdicts: Tensor


def _true_verdicts(batch: NoisyBatch) -> dict[str, Tensor]:
    is_colour = batch.image.shape[1] == 3
    return {
        "clean": batch.level == 0,
        "white": batch.is_of("white", "noisy_graphic") & ~batch.has_hot_pixels,
        "camera": batch.is_of("camera", "phone", "real", "real_phone") & is_colour,
        "unrelated": batch.is_of("bands") & is_colour,
    }


class EstimatorTrainable(Trainable):
    """Making an image's noise takes far longer than a step, so the images are made once, and kept as statistics."""

    metric = Metric("error of the level, %", higher_is_better=False)

    def __init__(self, recipe: EstimatorRecipe, folder: Path, device: str) -> None:
        self.data = recipe.data
        self.device = device
        training, held_out = open_sources(folder, recipe.data, device)
        self.images = len(training)
        torch.manual_seed(recipe.training.seed)
        self.model: NoiseEstimator = NoiseEstimator(recipe.network).to(device)
        self.training = Examples(*(column.cpu() for column in self._examples(training, self.data.samples)))
        self.validation = self._examples(held_out, int(_VALIDATION_SHARE * self.data.samples) + 1)

    def _batch(self, source: NoiseSource, colours: int) -> NoisyBatch:
        mix = dict(self.data.mix)
        if colours == 3 and "bands" in mix:  # A microscope's colours are unrelated bands.
            mix["bands"] += mix.pop("photons", 0) + mix.pop("real_microscope", 0)
        batch = source.mixture(mix, _IMAGES_AT_ONCE, self.data.crop, colours)
        as_saved = sometimes(0.04, drawn(batch.image), sometimes(0.8, in_bytes(batch.image), batch.image))
        images = torch.where(batch.level > 0, batch.image, as_saved)
        # Otherwise 8 bits would tell the network that a smooth grain is no noise.
        is_grain_in_bytes = batch.is_of("resampled", "correlated") & chance(images, 0.7)
        return batch._replace(image=torch.where(is_grain_in_bytes, in_bytes(images), images))

    def _examples(self, source: NoiseSource, count: int) -> Examples:
        rows = []
        for turn in range(-(-count // _IMAGES_AT_ONCE)):
            batch = self._batch(source, colours=3 if turn % 2 else 1)
            truth = _true_verdicts(batch)
            verdicts = torch.cat([truth[name] for name in self.model.verdicts], 1).flatten(1).float()
            for image, level, verdict in zip(batch.image, batch.level.flatten(), verdicts, strict=True):
                blocks, std = standardised_blocks([(image.permute(1, 2, 0).cpu().numpy(), None)], _BLOCK_STRIDE)
                if std:
                    statistics = self.model.statistics(torch.from_numpy(blocks).to(self.device))
                    rows.append((statistics.half(), level / std, verdict))
        return Examples(*(torch.stack(column) for column in zip(*rows, strict=True)))

    def draw(self, step: int, random: np.random.Generator) -> Batch:
        chosen = random.integers(len(self.training.level), size=self.data.batch)
        statistics, level, verdicts = (column[chosen] for column in self.training)
        blocks = statistics.shape[1]
        seen = statistics[:, random.permutation(blocks)[: max(int(_BLOCKS_SEEN * blocks), 1)]].float()
        jitter = _JITTER * random.standard_normal((len(seen), 1, seen.shape[2]), np.float32)
        jitter[..., 0] = 0  # The level is read from this one.
        return Batch([seen + torch.from_numpy(jitter), level, verdicts])

    def loss(self, batch: Batch) -> Tensor:
        statistics, level, verdicts = batch.tensors
        found_level, odds = self.model.judge(statistics)
        level_error = F.smooth_l1_loss(found_level, level.clamp_min(1e-4).log(), reduction="none", beta=0.05)
        verdict_error = F.binary_cross_entropy_with_logits(odds, verdicts, reduction="none").sum(1)
        return (2 * level_error * (level > 0) + verdict_error).mean()

    @torch.no_grad()
    def validate(self) -> float:
        """Return the mean error of the level, in per cent, on the noisy images."""
        statistics, level, _ = self.validation
        found_level, _ = self.model.judge(statistics.float())
        return 100 * float((found_level - level.log())[level > 0].abs().mean())
