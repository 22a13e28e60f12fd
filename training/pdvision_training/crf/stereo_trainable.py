"""The stereo CRF and its scenes, as the training loop sees them."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pdvision.solvers.stereo.cues import CUES, gathered_cues
from pdvision.solvers.stereo.finishing import fill
from pdvision.solvers.stereo.learned import matching_of, swept
from pdvision.solvers.stereo.views import padded
from pdvision_training.crf.matcher import Matcher
from pdvision_training.crf.trainables import HingeTrainable
from pdvision_training.crf_recipe import CrfRecipe
from pdvision_training.datasets.scenes import Scene, draw_crop, read_scene, split_paths, standardised_scene
from pdvision_training.datasets.varied_pairs import VariedPairs, read_textures


class StereoTrainable(HingeTrainable):
    """The hinge loss takes fixed crops, since each has its offsets. The likelihood takes fresh ones."""

    metric = "disparities wrong by more than 2, %"

    def __init__(self, recipe: CrfRecipe, folder: Path, device: str) -> None:
        self.side, self.labels, self.device = recipe.data.crop, recipe.network.labels, device
        data = recipe.data
        training, validation = split_paths(folder, data.scenes, data.validation, data.held_out)
        scenes, self.images = list(map(read_scene, training)), len(training)
        self.validation = [standardised_scene(read_scene(path)) for path in validation]
        self.pairs = VariedPairs(scenes, read_textures(folder / data.textures) if data.textures else [], data.drawn)
        self._crop = self.pairs.crop if data.drawn else partial(draw_crop, list(map(standardised_scene, scenes)))
        torch.manual_seed(recipe.training.seed)
        self.model: Matcher = Matcher(recipe).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        random, count = np.random.default_rng(0), recipe.data.samples if recipe.learning.hinge else 0
        side, labels = self.side // 8 * 4, self.labels // 8 * 4
        super().__init__(recipe, [self._draw(random, 1, side, side, labels) for _ in range(count)], side**2)

    def _draw(self, random: np.random.Generator, count: int, height: int, width: int, labels: int) -> list[Tensor]:
        crops = [self._crop(random, height, width, labels) for _ in range(count)]
        return [torch.from_numpy(np.stack(part)).to(self.device) for part in zip(*crops, strict=True)]

    @torch.no_grad()
    def _cues(self, scene: Scene, labels: int) -> Tensor:
        """What the service would hand to the finishing network."""
        views = [torch.from_numpy(padded(view)).to(self.device) for view in scene[:2]]
        maps = [{name: part.contiguous().cpu().numpy() for name, part in self.model(view).items()} for view in views]
        left, right = (
            swept(matching_of(maps[side], maps[1 - side], scene.truth.shape, range(labels), 1 - 2 * side), maps[side])
            for side in (0, 1)
        )
        return torch.from_numpy(gathered_cues(scene.left, maps, left, right, fill(left, right))).to(self.device)

    def loss(self, step: int, random: np.random.Generator) -> Tensor:
        learning, loss = self.learning, torch.zeros((), device=self.device)
        if learning.likelihood:
            batch = self._draw(random, learning.batch, self.side // 8 * 4, self.side, self.labels)
            loss = learning.likelihood * self.model.negative_log_likelihood(*batch)
        if finisher := self.model.finisher:
            labels = self.labels + 16
            scenes = [self.pairs.pair(random, (self.side, 2 * self.side), labels) for _ in range(learning.batch)]
            truth = torch.from_numpy(np.stack([scene.truth for scene in scenes])).to(self.device)
            loss = loss + finisher.loss(torch.stack([self._cues(scene, labels) for scene in scenes]), truth)
        return loss + learning.hinge * super().loss(step, random) if learning.hinge else loss

    def after_step(self, rate_share: float) -> None:
        self.learner.step(self.learning.offset_step * rate_share)

    @torch.no_grad()
    def validate(self) -> float:
        """Of the finishing network or, without one, of the left view's sweeps."""
        wrong = []
        for scene in self.validation:
            cues, (height, width) = self._cues(scene, int(np.nanmax(scene.truth)) + 16), scene.truth.shape
            found = self.model.finisher(cues)["disparity"][0] if self.model.finisher else cues[CUES.index("swept")]
            errors = np.abs(found[:height, :width].cpu().numpy() - scene.truth)
            wrong.append(np.mean(errors[np.isfinite(scene.truth)] > 2))
        return 100 * float(np.mean(wrong))
