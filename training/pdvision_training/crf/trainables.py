"""A CRF and its samples, as the training loop sees them."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdvision_training.crf.data import load_samples
from pdvision_training.crf.exemplars import Exemplars, PointSet
from pdvision_training.crf.grids import GreyLevels, GridCrf, Labeller, Sample, StereoPotts
from pdvision_training.crf.learner import Learner
from pdvision_training.crf.matcher import Matcher
from pdvision_training.crf.synthetic import Pair
from pdvision_training.crf_recipe import CrfRecipe
from pdvision_training.loop.trainable import Batch, Metric, Trainable

_SETTLING_STEPS = 30
_FORMS: dict[str, Any] = {
    "labeller": Labeller,
    "grey-levels": GreyLevels,
    "stereo-potts": StereoPotts,
    "matcher": Matcher,
    "feature-weights": Exemplars,
    "one-weight": Exemplars,
}


def build_crf(recipe: CrfRecipe) -> GridCrf | Exemplars | Matcher:
    """Return the recipe's CRF, with its initial weights."""
    return _FORMS[recipe.network.form](recipe)


class HingeTrainable(Trainable):
    """Takes the learner through fixed samples, in the recipe's order."""

    is_replayable = False  # The slaves are solved on the host.

    def __init__(self, recipe: CrfRecipe, samples: list[Any], variables: float) -> None:
        self.learning = recipe.learning
        self.samples = samples
        self.variables = variables  # in a sample, on average
        self.learner = Learner(self.model, samples)
        self._unsettled: set[int] | None = None

    def objective(self, indices: list[int] | None = None) -> Tensor:
        """Return the regularised hinge loss per variable, so that one learning rate suits samples of any size."""
        norm = sum(parameter.square().sum() for parameter in self.model.parameters())
        return self.learner.loss(indices) / self.variables + self.learning.regularisation / 2 * norm

    def _batch(self, step: int, random: np.random.Generator) -> list[int]:
        count = len(self.samples)
        size = count if self.learning.order == "batch" else min(self.learning.batch, count)
        if self.learning.order == "stochastic":
            return random.choice(count, size, replace=False).tolist()
        return [(step * size + place) % count for place in range(size)]

    @torch.no_grad()
    def _settle(self, indices: list[int]) -> None:
        """Bring these samples' offsets near their best for the current weights, by falling steps."""
        for remaining in range(_SETTLING_STEPS, 0, -1):
            self.learner.loss(indices)
            self.learner.step(self.learning.offset_step * remaining / _SETTLING_STEPS)

    def draw(self, step: int, random: np.random.Generator) -> Batch:
        batch = self._batch(step, random)
        # Offsets are as large as the data, so no checkpoint holds them. A resumed run lets them settle again.
        if self._unsettled is None:
            self._unsettled = set(range(len(self.samples))) if step else set()
        fresh = sorted(self._unsettled.intersection(batch))
        if fresh:
            self._unsettled.difference_update(fresh)
            self._settle(fresh)
        return Batch(samples=batch)

    def loss(self, batch: Batch) -> Tensor:
        return self.objective(list(batch.samples))


class CrfTrainable(HingeTrainable):
    """Any CRF but the stereo matcher, with its samples."""

    def __init__(self, recipe: CrfRecipe, folder: Path | None, device: str) -> None:
        self.device = device
        kind = PointSet if recipe.needs.reads == "points" else Sample

        def on_device(pairs: list[Pair]) -> list[Any]:
            return [
                kind(torch.tensor(features, dtype=torch.float32, device=device), torch.tensor(truth, device=device))
                for features, truth in pairs
            ]

        training, validation, self.images = load_samples(recipe, folder)
        samples = on_device(training)
        self.validation = on_device(validation)
        torch.manual_seed(recipe.training.seed)
        self.model = build_crf(recipe).to(device)
        self.model.adapt(samples)
        self.metric = Metric(self.model.metric, higher_is_better=False)
        super().__init__(recipe, samples, float(np.mean([sample.truth.numel() for sample in samples])))

    def after_step(self, rate_share: float) -> None:
        self.model.project()
        self.learner.step(self.learning.offset_step * rate_share)

    def validate(self) -> float:
        return float(np.mean([self.model.score(sample) for sample in self.validation]))
