"""The stereo CRF and its scenes, as the training loop sees them."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pdvision.solvers.stereo.cues import CUES
from pdvision_training.crf.joint import cues_of_scene, joint_loss
from pdvision_training.crf.matcher import Matcher
from pdvision_training.crf.trainables import HingeTrainable
from pdvision_training.crf_recipe import CrfRecipe
from pdvision_training.datasets.scenes import draw_crop, read_scene, split_paths, standardised_scene
from pdvision_training.datasets.varied_pairs import VariedPairs, read_textures

_SPARE_LABELS = 16  # Searched beyond the largest true disparity, as users leave room too.
_WRONG_BY = 2


class StereoTrainable(HingeTrainable):
    """The matcher with its scenes. The hinge loss takes fixed crops, each with its offsets; the others fresh ones."""

    metric = f"disparities wrong by more than {_WRONG_BY}, %"

    def __init__(self, recipe: CrfRecipe, folder: Path, device: str) -> None:
        data = recipe.data
        self.device = device
        self.side = data.crop
        self.labels = recipe.network.labels
        self.half_side = data.crop // 8 * 4  # The matcher takes multiples of 4.

        training, validation = split_paths(folder, data.scenes, data.validation, data.held_out)
        scenes = [read_scene(path) for path in training]
        self.images = len(scenes)
        self.validation = [standardised_scene(read_scene(path)) for path in validation]
        textures = read_textures(folder / data.textures) if data.textures else []
        self.pairs = VariedPairs(scenes, textures, data.drawn)
        self._crop = self.pairs.crop if data.drawn else partial(draw_crop, list(map(standardised_scene, scenes)))

        torch.manual_seed(recipe.training.seed)
        self.model: Matcher = Matcher(recipe).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        random = np.random.default_rng(0)
        count = data.samples if recipe.learning.hinge else 0
        half_labels = self.labels // 8 * 4
        samples = [self._draw(random, 1, self.half_side, self.half_side, half_labels) for _ in range(count)]
        super().__init__(recipe, samples, variables=self.half_side**2)

    def _draw(self, random: np.random.Generator, count: int, height: int, width: int, labels: int) -> list[Tensor]:
        crops = [self._crop(random, height, width, labels) for _ in range(count)]
        return [torch.from_numpy(np.stack(part)).to(self.device) for part in zip(*crops, strict=True)]

    def _matcher_loss(self, random: np.random.Generator) -> Tensor:
        left, right, inside, truth = self._draw(random, self.learning.batch, self.half_side, self.side, self.labels)
        costs, weights = self.model.energy(left, right, inside)
        return self.model.negative_log_likelihood(costs, weights, truth, emphasis=torch.ones_like(truth))

    def _joint_loss(self, random: np.random.Generator) -> Tensor:
        labels = self.labels + _SPARE_LABELS
        scenes = [self.pairs.pair(random, (self.side, 2 * self.side), labels) for _ in range(self.learning.batch)]
        left, right, truth = (torch.from_numpy(np.stack(part)).to(self.device) for part in zip(*scenes, strict=True))
        return joint_loss(self.model, left, right, truth, labels, self.learning.likelihood)

    def loss(self, step: int, random: np.random.Generator) -> Tensor:
        learning = self.learning
        loss = torch.zeros((), device=self.device)
        if self.model.finisher:
            loss = loss + self._joint_loss(random)
        elif learning.likelihood:
            loss = loss + learning.likelihood * self._matcher_loss(random)
        if learning.hinge:
            loss = loss + learning.hinge * super().loss(step, random)
        return loss

    def after_step(self, rate_share: float) -> None:
        self.learner.step(self.learning.offset_step * rate_share)

    @torch.no_grad()
    def validate(self) -> float:
        """Return the share of wrong disparities after the finishing network or, without one, after the sweeps."""
        wrong = []
        for scene in self.validation:
            cues = cues_of_scene(self.model, scene, int(np.nanmax(scene.truth)) + _SPARE_LABELS)
            height, width = scene.truth.shape
            found = self.model.finisher(cues)["disparity"][0] if self.model.finisher else cues[CUES.index("swept")]
            errors = np.abs(found[:height, :width].cpu().numpy() - scene.truth)
            wrong.append(np.mean(errors[np.isfinite(scene.truth)] > _WRONG_BY))
        return 100 * float(np.mean(wrong))
