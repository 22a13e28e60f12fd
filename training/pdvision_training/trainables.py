"""Pairs a recipe's model with its data for the training loop. The PD-CNN's pairings are here."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pdvision.solvers.mrf.level_sets.lifted import zero_level
from pdvision_training.crf.stereo_trainable import StereoTrainable
from pdvision_training.crf.trainables import CrfTrainable
from pdvision_training.crf_recipe import CrfRecipe
from pdvision_training.datasets.examples import CropDataset, stacked
from pdvision_training.datasets.lifted import LiftedDataset
from pdvision_training.datasets.noise import NoiseDataset
from pdvision_training.datasets.pairs import PairDataset
from pdvision_training.datasets.tv import TvDataset
from pdvision_training.loop import Trainable
from pdvision_training.losses import batch_loss, neighbour_pair
from pdvision_training.networks.pdcnn import PDCNN
from pdvision_training.noise.dataset import MixedNoiseDataset
from pdvision_training.noise.estimator_trainable import EstimatorTrainable
from pdvision_training.noise.tone_trainable import ToneTrainable
from pdvision_training.recipe import AnyRecipe, EstimatorRecipe, Recipe, ToneRecipe

_RANGE_EXAMPLES = 200
_BEST_PSNR = 60  # An example that is solved exactly would otherwise decide the mean.


def noisy_dataset(recipe: Recipe, folder: Path, device: str = "cpu") -> CropDataset:
    """Open the data set of a denoiser's recipe."""
    if recipe.data.mix:
        return MixedNoiseDataset(recipe, folder, device)
    return PairDataset(recipe, folder) if recipe.data.pairs else NoiseDataset(recipe, folder)


def _open_dataset(recipe: Recipe, folder: Path, cache: Path, device: str) -> CropDataset:
    if recipe.needs.lifted:
        return LiftedDataset(recipe, folder)
    return noisy_dataset(recipe, folder, device) if recipe.needs.denoises else TvDataset(recipe, folder, cache)


class NetworkTrainable:
    """A PD-CNN that learns from examples with targets."""

    metric = "PSNR, dB"

    def __init__(self, recipe: Recipe, folder: Path, cache: Path, device: str) -> None:
        self.recipe = recipe
        self.device = device
        self.dataset = _open_dataset(recipe, folder, cache, device)
        self.images = self.dataset.images
        torch.manual_seed(recipe.training.seed)
        self.model = PDCNN(recipe.network, recipe.needs).to(device)
        layout = torch.channels_last if recipe.network.axes == 2 else torch.channels_last_3d
        self.model.to(memory_format=layout)  # type: ignore[call-overload]

    def _on_device(self, fields: list[Tensor]) -> list[Tensor]:
        return [field.to(self.device) for field in fields]

    def _supervised(self, fields: list[Tensor], random: np.random.Generator) -> list[Tensor]:
        """Turn a batch's fields into the network's inputs and its target."""
        return self._on_device(fields)

    def loss(self, step: int, random: np.random.Generator) -> Tensor:
        image, weights, mean, std, target = self._supervised(self.dataset.batch(step, random), random)
        # Varying the depth teaches the shared weights to work at any.
        levels = self.recipe.network.levels or max(self.model.level_count(image) - int(random.integers(2)), 1)
        with torch.autocast(self.device, torch.bfloat16, enabled=self.recipe.training.precision == "bfloat16"):
            changes = self.model.changes(image, weights, mean, std, levels)
        return batch_loss(self.recipe, changes, image, weights, std, target)

    def after_step(self, rate_share: float) -> None:
        """Do nothing: a network has no constraints, and no state beside its weights."""

    @torch.no_grad()
    def validate(self) -> float:
        """Return the mean PSNR on the validation images."""
        scores = []
        for example in self.dataset.validation:
            *inputs, target = self._supervised(stacked([example]), np.random.default_rng(0))
            error = float((self.model(*inputs) - target).square().mean())
            scores.append(-10 * math.log10(max(error, 10 ** (-_BEST_PSNR / 10))))
        return float(np.mean(scores))

    def trained_range(self) -> tuple[float, float]:
        """Return the range of the normalised weights or noise levels that the network sees, less the rarest 2%."""
        if self.recipe.needs.lifted:
            return self.recipe.data.weights
        random = np.random.default_rng(0)
        examples = [self.dataset.draw(random, min(self.recipe.data.crops)) for _ in range(_RANGE_EXAMPLES)]
        seen = [self.recipe.needs.normalised(example.weights.mean(), example.std.item()) for example in examples]
        low, high = np.percentile(seen, [1, 99])
        return float(low), float(high)


class SelfSupervisedTrainable(NetworkTrainable):
    """A denoiser that learns from noisy images alone."""

    @torch.no_grad()
    def _supervised(self, fields: list[Tensor], random: np.random.Generator) -> list[Tensor]:
        image, level, mean, std, _ = self._on_device(fields)
        image, target = neighbour_pair(image, self.model(image, level, mean, std), random)
        return [image, level, mean, std, target]


class LiftedTrainable(NetworkTrainable):
    """A 3D PD-CNN that learns to solve lifted labelling problems."""

    metric = "labels wrong by more than 1, %"

    @torch.no_grad()
    def validate(self) -> float:
        errors = []
        for example in self.dataset.validation:
            *inputs, _ = self._on_device(stacked([example]))
            solution = self.model(*inputs)[0, 0].cpu().numpy()
            target = example.target[0]
            errors.append(np.abs(zero_level(solution) - zero_level(target))[np.isfinite(target[0])])
        return 100 * float(np.mean(np.concatenate(errors) > 1))


def open_trainable(recipe: AnyRecipe, folder: Path, cache: Path, device: str) -> Trainable:
    """Build the recipe's model, and open its data in `folder`."""
    if isinstance(recipe, EstimatorRecipe):
        return EstimatorTrainable(recipe, folder, device)
    if isinstance(recipe, ToneRecipe):
        return ToneTrainable(recipe, folder, device)
    if isinstance(recipe, CrfRecipe):
        if recipe.network.form == "matcher":
            return StereoTrainable(recipe, folder, device)
        return CrfTrainable(recipe, folder, device)
    if recipe.data.supervision == "self":
        return SelfSupervisedTrainable(recipe, folder, cache, device)
    if recipe.needs.lifted:
        return LiftedTrainable(recipe, folder, cache, device)
    return NetworkTrainable(recipe, folder, cache, device)
