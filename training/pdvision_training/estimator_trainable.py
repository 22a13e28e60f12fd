"""The noise estimator and its images, as the training loop sees them."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pdvision.solvers.noise import standardised_blocks
from pdvision_training.networks.estimator import NoiseEstimator
from pdvision_training.noise.sampling import sometimes
from pdvision_training.noise.simple import drawn, in_bytes
from pdvision_training.noise.sources import NoiseSource, open_sources
from pdvision_training.recipe import EstimatorRecipe

_AT_ONCE = 48
_BLOCKS_SEEN = 0.6  # The share of an image's blocks in one step. It keeps the network from learning images by heart.


class EstimatorTrainable:
    """Making an image's noise takes far longer than a step, so the images are made once, and kept as statistics."""

    metric = "error of the level, %"

    def __init__(self, recipe: EstimatorRecipe, folder: Path, device: str) -> None:
        self.data, self.device = recipe.data, device
        training, held = open_sources(folder, recipe.data, device)
        self.images = len(training)
        torch.manual_seed(recipe.training.seed)
        self.model: NoiseEstimator = NoiseEstimator(recipe.network.width).to(device)
        self.training = self._made(training, self.data.samples)
        self.validation = self._made(held, self.data.samples // 20 + 1)

    def _made(self, source: NoiseSource, count: int) -> list[Tensor]:
        """Each image's statistics, its level over its standard deviation, and whether its noise is white."""
        rows = []
        for turn in range(-(-count // _AT_ONCE)):
            batch = source.mixture(self.data.mix, _AT_ONCE, self.data.crop, colours=3 if turn % 2 else 1)
            clean = sometimes(0.08, drawn(batch.image), sometimes(0.7, in_bytes(batch.image), batch.image))
            images = torch.where(batch.level > 0, batch.image, clean)
            for image, level, white in zip(images, batch.level.flatten(), batch.white.flatten(), strict=True):
                blocks, std = standardised_blocks([(image.permute(1, 2, 0).cpu().numpy(), None)], least_stride=12)
                if std:
                    rows.append((self.model.statistics(torch.from_numpy(blocks).to(self.device)), level / std, white))
        return [torch.stack(column) for column in zip(*rows, strict=True)]

    def loss(self, step: int, random: np.random.Generator) -> Tensor:
        chosen = random.integers(len(self.training[0]), size=self.data.batch)
        statistics, level, white = (column[chosen] for column in self.training)
        seen = random.permutation(statistics.shape[1])[: max(int(_BLOCKS_SEEN * statistics.shape[1]), 1)]
        found, odds = self.model.judge(statistics[:, seen])
        noisy = level > 0
        misfit = F.smooth_l1_loss(found, level.clamp_min(1e-4).log(), reduction="none", beta=0.05) * noisy
        return 2 * misfit.mean() + 2 * F.binary_cross_entropy_with_logits(odds, torch.stack([~noisy, white], 1).float())

    def after_step(self, rate_share: float) -> None:
        """It has no constraints."""

    @torch.no_grad()
    def validate(self) -> float:
        statistics, level, _ = self.validation
        return 100 * float((self.model.judge(statistics)[0] - level.log())[level > 0].abs().mean())

    def trained_range(self) -> tuple[float, float]:
        return 0, 0
