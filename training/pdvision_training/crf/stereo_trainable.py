"""The stereo CRF and its scenes, as the training loop sees them."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pdvision.solvers.stereo.learned import matching_of, swept
from pdvision.solvers.stereo.views import padded
from pdvision_training.crf.matcher import Matcher
from pdvision_training.crf.trainables import HingeTrainable
from pdvision_training.crf_recipe import CrfRecipe
from pdvision_training.datasets.scenes import draw_crop, split_scenes


class StereoTrainable(HingeTrainable):
    """The hinge loss takes fixed crops, since each has its offsets. The likelihood takes fresh ones."""

    metric = "disparities wrong by more than 2, %"

    def __init__(self, recipe: CrfRecipe, folder: Path, device: str) -> None:
        self.side, self.labels, self.device = recipe.data.crop, recipe.network.labels, device
        self.scenes, self.validation = split_scenes(folder, recipe.data.scenes, recipe.data.validation)
        self.images = len(self.scenes)
        torch.manual_seed(recipe.training.seed)
        self.model: Matcher = Matcher(recipe).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        random, count = np.random.default_rng(0), recipe.data.samples if recipe.learning.hinge else 0
        side, labels = self.side // 8 * 4, self.labels // 8 * 4
        super().__init__(recipe, [self._draw(random, 1, side, side, labels) for _ in range(count)], side**2)

    def _draw(self, random: np.random.Generator, count: int, height: int, width: int, labels: int) -> list[Tensor]:
        crops = [draw_crop(self.scenes, random, height, width, labels) for _ in range(count)]
        return [torch.from_numpy(np.stack(part)).to(self.device) for part in zip(*crops, strict=True)]

    def loss(self, step: int, random: np.random.Generator) -> Tensor:
        learning, loss = self.learning, torch.zeros((), device=self.device)
        if learning.likelihood:
            batch = self._draw(random, learning.batch, self.side // 8 * 4, self.side, self.labels)
            loss = learning.likelihood * self.model.negative_log_likelihood(*batch)
        return loss + learning.hinge * super().loss(step, random) if learning.hinge else loss

    def after_step(self, rate_share: float) -> None:
        self.learner.step(self.learning.offset_step * rate_share)

    @torch.no_grad()
    def validate(self) -> float:
        """The left view's sweeps, before any finishing."""
        wrong = []
        for *views, truth in self.validation:
            left, right = (
                {name: part.contiguous().cpu().numpy() for name, part in self.model(view.to(self.device)).items()}
                for view in map(torch.from_numpy, map(padded, views))
            )
            estimate = swept(matching_of(left, right, truth.shape, range(int(np.nanmax(truth)) + 16), 1), left)
            wrong.append(np.mean(np.abs(estimate.disparity - truth)[np.isfinite(truth)] > 2))
        return 100 * float(np.mean(wrong))
