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

_SETTLING_STEPS = 30


def build_crf(recipe: CrfRecipe) -> GridCrf | Exemplars | Matcher:
    forms: dict[str, Any] = {
        "labeller": Labeller,
        "grey-levels": GreyLevels,
        "stereo-potts": StereoPotts,
        "matcher": Matcher,
    }
    return forms.get(recipe.network.form, Exemplars)(recipe)


class HingeTrainable:
    """Takes the learner through fixed samples, in the recipe's order."""

    model: Any

    def __init__(self, recipe: CrfRecipe, samples: list[Any], variables: float) -> None:
        self.learning, self.samples, self.variables = recipe.learning, samples, variables
        self.learner = Learner(self.model, samples)
        self._unsettled: set[int] | None = None

    def objective(self, indices: list[int] | None = None) -> Tensor:
        """Per variable, so that one learning rate suits samples of any size."""
        norm = sum(parameter.square().sum() for parameter in self.model.parameters())
        return self.learner.loss(indices) / self.variables + self.learning.regularisation / 2 * norm

    def loss(self, step: int, random: np.random.Generator) -> Tensor:
        count, order = len(self.samples), self.learning.order
        size = count if order == "batch" else min(self.learning.batch, count)
        chosen = (
            random.choice(count, size, replace=False)
            if order == "stochastic"
            else (step * size + np.arange(size)) % count
        )
        # Offsets are as large as the data, so no checkpoint holds them. A resumed run lets them settle again.
        if self._unsettled is None:
            self._unsettled = set(range(count if step else 0))
        if fresh := sorted(self._unsettled.intersection(chosen.tolist())):
            self._unsettled.difference_update(fresh)
            with torch.no_grad():
                for left in range(_SETTLING_STEPS, 0, -1):
                    self.learner.loss(fresh)
                    self.learner.step(self.learning.offset_step * left / _SETTLING_STEPS)
        return self.objective(chosen.tolist())

    def trained_range(self) -> tuple[float, float]:
        return 0, 0


class CrfTrainable(HingeTrainable):
    def __init__(self, recipe: CrfRecipe, folder: Path | None, device: str) -> None:
        self.device = device
        kind = PointSet if recipe.needs.reads == "points" else Sample

        def on_device(pairs: list[Pair]) -> list[Any]:
            return [
                kind(torch.tensor(features, dtype=torch.float32, device=device), torch.tensor(truth, device=device))
                for features, truth in pairs
            ]

        training, validation, self.images = load_samples(recipe, folder)
        samples, self.validation = on_device(training), on_device(validation)
        torch.manual_seed(recipe.training.seed)
        self.model = build_crf(recipe).to(device)
        self.model.adapt(samples)
        self.metric = self.model.metric
        super().__init__(recipe, samples, float(np.mean([sample.truth.numel() for sample in samples])))

    def after_step(self, rate_share: float) -> None:
        self.model.project()
        self.learner.step(self.learning.offset_step * rate_share)

    def validate(self) -> float:
        return float(np.mean([self.model.score(sample) for sample in self.validation]))
