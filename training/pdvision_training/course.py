"""A PD-CNN and its data, as the training loop sees them."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pdvision.solvers.mrf.levelset import zero_level
from pdvision_training.datasets.examples import Dataset, Example
from pdvision_training.datasets.lifted import LiftedDataset
from pdvision_training.datasets.noise import NoiseDataset
from pdvision_training.datasets.pairs import PairDataset
from pdvision_training.datasets.tv import TvDataset
from pdvision_training.losses import batch_loss
from pdvision_training.networks.pdcnn import PDCNN
from pdvision_training.recipe import Recipe

_BEST_PSNR = 60  # An example that is solved exactly would otherwise decide the mean.


def noisy_dataset(recipe: Recipe, folder: Path) -> Dataset:
    return PairDataset(recipe, folder) if recipe.data.pairs else NoiseDataset(recipe, folder)


def _open_dataset(recipe: Recipe, folder: Path, cache: Path) -> Dataset:
    if recipe.task == "mrf":
        return LiftedDataset(recipe, folder)
    return noisy_dataset(recipe, folder) if recipe.task == "denoise" else TvDataset(recipe, folder, cache)


class NetworkCourse:
    metric = "PSNR, dB"

    def __init__(self, recipe: Recipe, folder: Path, cache: Path, device: str) -> None:
        self.recipe, self.device = recipe, device
        self.dataset = _open_dataset(recipe, folder, cache)
        self.images = self.dataset.images
        torch.manual_seed(recipe.training.seed)
        self.model = PDCNN(recipe.network, recipe.task).to(device)
        layout = torch.channels_last if recipe.network.axes == 2 else torch.channels_last_3d
        self.model.to(memory_format=layout)  # type: ignore[call-overload]

    def _batch(self, examples: list[Example]) -> list[Tensor]:
        return [torch.from_numpy(np.stack(field)).to(self.device) for field in zip(*examples, strict=True)]

    def loss(self, step: int, random: np.random.Generator) -> Tensor:
        data = self.recipe.data
        size = int(random.choice(data.crops))
        image, weights, mean, std, target = self._batch([self.dataset.draw(random, size) for _ in range(data.batch)])
        # Varying the depth teaches the shared weights to work at any.
        levels = self.recipe.network.levels or max(self.model.level_count(image) - int(random.integers(2)), 1)
        with torch.autocast(self.device, torch.bfloat16, enabled=self.recipe.training.precision == "bfloat16"):
            changes = self.model.changes(image, weights, mean, std, levels)
        return batch_loss(self.recipe, changes, image, weights, target)

    def after_step(self, pace: float) -> None:
        """A network has no constraints, and no state beside its weights."""

    @torch.no_grad()
    def validate(self) -> float:
        """The mean PSNR on the validation images."""
        scores = []
        for example in self.dataset.validation:
            *inputs, target = self._batch([example])
            error = float((self.model(*inputs) - target).square().mean())
            scores.append(-10 * math.log10(max(error, 10 ** (-_BEST_PSNR / 10))))
        return float(np.mean(scores))

    def trained_range(self) -> tuple[float, float]:
        """The weights or noise levels that the network sees, after normalisation, less the rarest 2%."""
        if self.recipe.task == "mrf":
            return self.recipe.data.weights
        random = np.random.default_rng(0)
        examples = [self.dataset.draw(random, min(self.recipe.data.crops)) for _ in range(200)]
        relative = self.recipe.task != "tv-l1"
        seen = [example.weights.mean() / (example.std.item() if relative else 1) for example in examples]
        low, high = np.percentile(seen, [1, 99])
        return float(low), float(high)


class LiftedCourse(NetworkCourse):
    metric = "labels wrong by more than 1, %"

    @torch.no_grad()
    def validate(self) -> float:
        errors = []
        for example in self.dataset.validation:
            solution, target = self.model(*self._batch([example])[:-1])[0, 0].cpu().numpy(), example.target[0]
            errors.append(np.abs(zero_level(solution) - zero_level(target))[np.isfinite(target[0])])
        return 100 * float(np.mean(np.concatenate(errors) > 1))
