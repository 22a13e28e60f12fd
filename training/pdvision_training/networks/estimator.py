"""The network that judges a whole image's noise from blocks spread over it.

A denoiser sees a few dozen pixels, where fine texture and noise look alike. Across an image they differ: noise has
one spectrum everywhere, and is all that the flattest blocks hold.
"""

import itertools

import torch
from torch import Tensor, nn

from pdvision_training.networks.block_statistics import BlockStatistics
from pdvision_training.recipe import EstimatorShape

_HEADS = 4
# The chances that it gives: of no noise, of white noise, of a camera's tone curve, and of unrelated channels.
_VERDICTS = ("clean", "white", "camera", "unrelated")


def _layers(*widths: int) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in itertools.pairwise(widths):
        layers.extend([nn.Linear(inputs, outputs), nn.SiLU()])
    return layers


class AttentionPool(nn.Module):
    """Several weighted means over the blocks, so that the result does not depend on their number."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend = nn.Linear(width, _HEADS)
        self.mix = _layers(_HEADS * width, width)

    def forward(self, blocks: Tensor) -> Tensor:
        return self.mix((self.attend(blocks).softmax(1).transpose(1, 2) @ blocks).flatten(1))


class NoiseEstimator(nn.Module):
    """Reads (count, 3, side, side) blocks of an image with mean 0 and variance 1."""

    def __init__(self, shape: EstimatorShape) -> None:
        super().__init__()
        width = shape.width
        self.verdicts = _VERDICTS if shape.extended else _VERDICTS[:2]
        self.statistics = BlockStatistics(shape.extended)
        self.local = _layers(self.statistics.count, width, width)
        self.first_pool = AttentionPool(width)
        self.informed = _layers(2 * width, width, width)
        self.second_pool = AttentionPool(width)
        self.vote = nn.Linear(width, 2)
        self.verdict = nn.Linear(width, 1 + len(self.verdicts))

    def judge(self, statistics: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log of the noise's RMS and the verdicts' log odds, for (images, blocks, statistics)."""
        log_rms = statistics[..., :1]
        local = self.local(torch.cat([(log_rms / 3).clamp_min(-2) + 0.5, statistics[..., 1:]], 2))
        whole = self.first_pool(local)[:, None] + torch.zeros_like(local)
        informed = local + self.informed(torch.cat([local, whole], 2))
        # Each block votes for a level near its own RMS, and says how much its vote should count.
        votes = self.vote(informed)
        voted_level = (votes[..., 0].softmax(1) * (log_rms[..., 0] + votes[..., 1])).sum(1)
        verdict = self.verdict(self.second_pool(informed))
        return voted_level + verdict[:, 0], verdict[:, 1:]

    def forward(self, blocks: Tensor) -> dict[str, Tensor]:
        level, odds = self.judge(self.statistics(blocks)[None])
        chances = {name: odds[:, index].sigmoid() for index, name in enumerate(self.verdicts)}
        return {"level": level.exp(), **chances}
