"""The stereo CRF and its scenes, as the training loop sees them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pdvision.arrays import Floats
from pdvision.solvers.stereo.cues import CUES
from pdvision_training.crf.joint import cues_of_scene, joint_loss
from pdvision_training.crf.matcher import Matcher
from pdvision_training.crf.trainables import HingeTrainable
from pdvision_training.crf_recipe import CrfRecipe
from pdvision_training.datasets.scenes import draw_crop, read_scene, split_paths, standardised_scene
from pdvision_training.datasets.varied_pairs import VariedPairs, read_textures
from pdvision_training.loop.trainable import Batch, Metric

_SPARE_LABELS = 16  # Searched beyond the largest true disparity, as users leave room too.
_WRONG_BY = 2


def _stacked(examples: Sequence[Sequence[Floats]]) -> list[Tensor]:
    return [torch.from_numpy(np.stack(part)) for part in zip(*examples, strict=True)]


class StereoTrainable(HingeTrainable):
    """The matcher with its scenes. The hinge loss takes fixed crops, each with its offsets; the others fresh ones."""

    metric = Metric(f"disparities wrong by more than {_WRONG_BY}, %", higher_is_better=False)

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
        crops = (self._crops(random, 1, self.half_side, half_labels) for _ in range(count))
        samples = [[part.to(device) for part in crop] for crop in crops]
        super().__init__(recipe, samples, variables=self.half_side**2)
        self.is_replayable = not recipe.learning.hinge

    def _crops(self, random: np.random.Generator, count: int, width: int, labels: int) -> list[Tensor]:
        return _stacked([self._crop(random, self.half_side, width, labels) for _ in range(count)])

    def draw(self, step: int, random: np.random.Generator) -> Batch:
        learning = self.learning
        tensors = []
        if self.model.finisher:
            space, labels = (self.side, 2 * self.side), self.labels + _SPARE_LABELS
            tensors = _stacked([self.pairs.pair(random, space, labels) for _ in range(learning.batch)])
        elif learning.likelihood:
            tensors = self._crops(random, learning.batch, self.side, self.labels)
        return Batch(tensors, samples=super().draw(step, random).samples if learning.hinge else ())

    def loss(self, batch: Batch) -> Tensor:
        learning = self.learning
        loss = torch.zeros((), device=self.device)
        if self.model.finisher:
            left, right, truth = batch.tensors
            loss = joint_loss(self.model, left, right, truth, self.labels + _SPARE_LABELS, learning.likelihood)
        elif learning.likelihood:
            left, right, inside, truth = batch.tensors
            costs, weights = self.model.energy(left, right, inside)
            emphasis = torch.ones_like(truth)
            loss = learning.likelihood * self.model.negative_log_likelihood(costs, weights, truth, emphasis)
        if learning.hinge:
            loss = loss + learning.hinge * super().loss(batch)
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
