"""Denoisers that learn a user's own noise: from targets, or from single images."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pdvision_training.datasets.examples import Example, stacked
from pdvision_training.datasets.pairs import PairDataset, shipped_result
from pdvision_training.loop.trainable import Batch, Metric
from pdvision_training.networks.trainable import NetworkTrainable, psnr
from pdvision_training.recipe import Recipe

_BLOCK = 16  # pixels a side
_FLAT_SHARE = 0.25  # Of an image's blocks.
_USUAL_ERROR = 0.1  # Of the noise's variance: about what any denoiser gets wrong, and no single image reveals.


def _shipped_result(example: Example) -> Tensor:
    return torch.from_numpy(shipped_result(np.moveaxis(example.image, 0, -1))).movedim(-1, 0)[None]


class PairTrainable(NetworkTrainable):
    """A denoiser that learns from clean twins, second shots or neighbouring frames."""

    metric = Metric("PSNR against the targets, dB", higher_is_better=True, least_gain=0.01)

    def __init__(self, recipe: Recipe, dataset: PairDataset, device: str) -> None:
        super().__init__(recipe, dataset, device)
        self.remarks = dataset.remarks

    def shipped_score(self) -> float:
        examples = self.dataset.validation
        return float(np.mean([self.score(_shipped_result(example), example) for example in examples]))


def _blocks(image: Tensor) -> Tensor:
    """Cut one (1, channels, height, width) image into (blocks, channels, rows, columns)."""
    rows, columns = (min(side, _BLOCK) for side in image.shape[2:])
    flat = F.unfold(image, (rows, columns), stride=(rows, columns))[0]
    return flat.T.reshape(-1, image.shape[1], rows, columns)


def _stripe_power(blocks: Tensor) -> Tensor:
    """Return for each block the variance of its columns' means, plus that of its rows' means."""
    return (blocks.mean(2).var(2, correction=0) + blocks.mean(3).var(2, correction=0)).mean(1)


def estimated_error(result: Tensor, shipped: Tensor, noise_level: float) -> float:
    """Estimate a result's mean squared error without any truth, by comparing it with the shipped denoiser's result.

    Stripes in the scene's flattest blocks count as noise that is left. Noise lies everywhere alike, so a result may
    take stripes of the same strength from the other blocks. Any other difference from the shipped result could be
    detail that was lost, and counts as such.
    """
    ours, theirs = _blocks(result), _blocks(shipped)
    detail = theirs.diff(dim=2).diff(dim=3).square().sum((1, 2, 3))  # Blind to stripes in either direction.
    flat = detail.argsort()[: max(int(_FLAT_SHARE * len(detail)), 1)]
    stripes_left = _stripe_power(ours[flat]).mean()
    stripes_taken = _stripe_power(ours - theirs)
    detail_lost = (ours - theirs).square().mean() - stripes_taken[flat].mean().minimum(stripes_taken.mean())
    return float(stripes_left + detail_lost) + _USUAL_ERROR * noise_level**2


class SingleImageTrainable(PairTrainable):
    """A denoiser that learns from single noisy images, after Neighbor2Neighbor (Huang et al., 2021).

    Its loss compares halved images, and can fall while the whole ones get worse. So validation does not use it.
    """

    metric = Metric("estimated PSNR, dB", higher_is_better=True, least_gain=0.3)

    def __init__(self, recipe: Recipe, dataset: PairDataset, device: str) -> None:
        super().__init__(recipe, dataset, device)
        dataset.validation = [
            example._replace(target=_shipped_result(example)[0].numpy()) for example in dataset.validation
        ]

    def loss(self, batch: Batch) -> Tensor:
        """Predict one corner of every 2 x 2 pixels from the opposite one.

        The two share no row and no column, so stripes count as noise. Half of what the network finds to differ between
        them is taken for the scene's own.
        """
        image, level, mean, std, known = batch.tensors
        with torch.no_grad():
            denoised = self.model(image, level, mean, std)
        end = image.shape[2] // 2 * 2
        one, other = np.s_[..., :end:2, :end:2], np.s_[..., 1::2, 1::2]  # Mirrored crops bring the other corners.
        target = known[other] + (denoised[one] - denoised[other]) / 2
        return super().loss(batch._replace(tensors=[image[one], level, mean, std, target]))

    def score(self, result: Tensor, example: Example) -> float:
        *_, shipped = stacked([example])
        return psnr(estimated_error(result, shipped, example.weights.item()))
