"""The tone network and its images, as the training loop sees them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pdvision.runtime.store import ModelStore
from pdvision.solvers.denoising.means import restore_means
from pdvision.solvers.denoising.tone import CELL_SIDE, tone_moments
from pdvision_training.loop.trainable import Batch, Metric, Trainable
from pdvision_training.networks.tone import ToneNetwork
from pdvision_training.noise.sampling import rms
from pdvision_training.noise.sources import NoiseSource, open_sources
from pdvision_training.recipe import ToneRecipe

_DENOISER = "denoise-blind-colour"
_IMAGES_AT_ONCE = 4
_VALIDATION_SHARE = 0.06
_FAINTEST_LEVEL = 0.008  # The denoiser is told at least this, also of a crop that is clipped all over.
_INVISIBLE_ERROR = 2e-5  # A mean square. Without a floor, crops with nothing in them would decide the gradient.


class Examples(NamedTuple):
    """For each image: the network's input, and the clean image less the denoised one."""

    moments: Tensor
    wanted: Tensor


class ToneTrainable(Trainable):
    """Denoising an image takes far longer than a step, so the images are made and denoised once."""

    metric = Metric("gain, dB", higher_is_better=True)

    def __init__(self, recipe: ToneRecipe, folder: Path, device: str) -> None:
        self.data = recipe.data
        self.device = device
        self._denoiser = ModelStore().find("denoise", _DENOISER)
        training, held_out = open_sources(folder, recipe.data, device)
        self.images = len(training)
        torch.manual_seed(recipe.training.seed)
        self.model: ToneNetwork = ToneNetwork(recipe.network.width).to(device)
        self.training = self._examples(training, self.data.samples)
        self.validation = self._examples(held_out, int(_VALIDATION_SHARE * self.data.samples) + 1)

    def _example(self, noisy: Tensor, clean: Tensor, level: float) -> Examples:
        plane = noisy.permute(1, 2, 0).contiguous().cpu().numpy()
        denoised = self._denoiser.apply(plane, (level,)).clip(0, 1)
        restore_means(denoised, plane, level)
        denoised = denoised.clip(0, 1)
        moments = torch.from_numpy(tone_moments(plane, denoised, white=1))
        return Examples(moments, (clean.cpu() - torch.from_numpy(denoised).permute(2, 0, 1)).half())

    def _examples(self, source: NoiseSource, count: int) -> Examples:
        kinds = list(self.data.mix)
        shares = torch.tensor(list(self.data.mix.values()))
        examples: list[Examples] = []
        for kind in torch.multinomial(shares, -(-count // _IMAGES_AT_ONCE), replacement=True):
            noisy, clean = source.pairs(kinds[kind], _IMAGES_AT_ONCE, self.data.crop, colours=3)
            for image, truth, level in zip(noisy.clamp(0, 1), clean, rms(noisy - clean).flatten(), strict=True):
                examples.append(self._example(image, truth, max(float(level), _FAINTEST_LEVEL)))
        return Examples(*(torch.stack(column) for column in zip(*examples, strict=True)))

    def _gains(self, moments: Tensor, wanted: Tensor) -> Tensor:
        """Return by how many dB the network improves each image."""
        shift = F.interpolate(self.model.shifts(moments), scale_factor=CELL_SIDE, mode="bilinear")
        before = wanted.float().square().mean((1, 2, 3))
        after = (wanted - shift).square().mean((1, 2, 3))
        return 10 * torch.log10((before + _INVISIBLE_ERROR) / (after + _INVISIBLE_ERROR))

    def draw(self, step: int, random: np.random.Generator) -> Batch:
        chosen = random.integers(len(self.training.moments), size=self.data.batch)
        mirrored = [axis for axis in (2, 3) if random.random() < 0.5]
        return Batch([column[chosen].flip(mirrored) for column in self.training])

    def loss(self, batch: Batch) -> Tensor:
        return (10 ** (-self._gains(*batch.tensors) / 20)).mean()

    @torch.no_grad()
    def validate(self) -> float:
        """Return the mean gain over the denoiser alone."""
        return float(self._gains(*(column.to(self.device) for column in self.validation)).mean())
