"""Judges a whole image's noise from blocks spread over it.

A denoiser sees a few dozen pixels, where fine texture and noise look alike. Across an image they differ: noise has
one spectrum everywhere, and is all that the flattest blocks hold.
"""

import itertools
import math

import torch
from torch import Tensor, nn

from pdvision.arrays import BLOCK_SIDE

_LUMA_EDGES, _CHROMA_EDGES = (2, 5, 10), (2, 3, 5, 8, 12)  # Of the bands: along each axis, and by radius.
_BANDS = (len(_LUMA_EDGES) + 1) ** 2 + len(_CHROMA_EDGES) + 1
_STATISTICS = _BANDS + 7
_LEAST_POWER = 1e-8  # Of a constant block, in an image of variance 1.
_HEADS = 4


def _band_means(band: Tensor) -> Tensor:
    """(frequencies, bands), which averages over each band, without the constant term."""
    members = nn.functional.one_hot(band.flatten()).float()
    members[0] = 0
    return members / members.sum(0)


def _layers(*widths: int) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in itertools.pairwise(widths):
        layers.extend([nn.Linear(inputs, outputs), nn.SiLU()])
    return layers


class AttentionPool(nn.Module):
    """Several weighted means over the blocks, so that the result does not depend on their number."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend, self.mix = nn.Linear(width, _HEADS), _layers(_HEADS * width, width)

    def forward(self, blocks: Tensor) -> Tensor:
        return self.mix((self.attend(blocks).softmax(1).transpose(1, 2) @ blocks).flatten(1))


class NoiseEstimator(nn.Module):
    """Blocks are (count, 3, side, side), of an image with mean 0 and variance 1."""

    cosines: Tensor
    luma_bands: Tensor
    chroma_bands: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        at = torch.arange(BLOCK_SIDE)
        cosines = nn.functional.normalize(torch.cos(math.pi * at[:, None] * (at + 0.5) / BLOCK_SIDE), dim=1)
        along = torch.bucketize(at, torch.tensor(_LUMA_EDGES), right=True)
        radial = torch.bucketize((at[:, None] ** 2 + at**2).sqrt(), torch.tensor(_CHROMA_EDGES), right=True)
        self.register_buffer("cosines", cosines, persistent=False)
        self.register_buffer("luma_bands", _band_means(along[:, None] * (len(_LUMA_EDGES) + 1) + along), False)
        self.register_buffer("chroma_bands", _band_means(radial), persistent=False)
        self.local, self.first_pool = _layers(_STATISTICS, width, width), AttentionPool(width)
        self.informed, self.second_pool = _layers(2 * width, width, width), AttentionPool(width)
        self.vote, self.verdict = nn.Linear(width, 2), nn.Linear(width, 3)

    def statistics(self, blocks: Tensor) -> Tensor:
        """(count, statistics), which have no weights: first a block's log RMS, then what ignores the scale."""
        luma = blocks.mean(1)
        spectra = self.cosines @ (blocks - blocks.mean((2, 3), keepdim=True)) @ self.cosines.T
        light = spectra.mean(1, keepdim=True)
        light_powers = light.square().flatten(1) @ self.luma_bands
        colour_powers = (spectra - light).square().mean(1).flatten(1) @ self.chroma_bands
        powers = (torch.cat([light_powers, colour_powers], 1) + _LEAST_POWER).log()
        own = (light_powers.mean(1, keepdim=True) + colour_powers.mean(1, keepdim=True) + _LEAST_POWER).log()
        log_rms = (powers[:, : light_powers.shape[1]].mean(1, keepdim=True) + own) / 4

        around = luma[:, :-2, 1:-1] + luma[:, 2:, 1:-1] + luma[:, 1:-1, :-2] + luma[:, 1:-1, 2:]
        detail = (luma[:, 1:-1, 1:-1] - around / 4).flatten(1)
        detail = detail * (detail.square().mean(1, keepdim=True) + _LEAST_POWER).rsqrt()
        values, low, high = blocks.flatten(1), blocks.amin(), blocks.amax()
        shape = [
            (detail**3).mean(1).tanh() * 2,
            ((detail**4).mean(1) + 1).log() - 1.4,
            detail.abs().mean(1) * 4 - 3,
            (values.mean(1) - low) / (high - low + _LEAST_POWER) * 2 - 1,
            ((values <= low) | (values >= high)).float().mean(1).sqrt(),
        ]
        relative = ((powers - 2 * log_rms) / 2).clamp(-4, 4)
        return torch.cat([log_rms, ((log_rms - log_rms.mean()) / 1.5).clamp(-4, 4), relative, torch.stack(shape, 1)], 1)

    def judge(self, statistics: Tensor) -> tuple[Tensor, Tensor]:
        """For (images, blocks, statistics): the log of the noise's RMS, and the log odds of no noise and of white."""
        log_rms = statistics[..., :1]
        local = self.local(torch.cat([(log_rms / 3).clamp_min(-2) + 0.5, statistics[..., 1:]], 2))
        whole = self.first_pool(local)[:, None] + torch.zeros_like(local)
        informed = local + self.informed(torch.cat([local, whole], 2))
        votes, verdict = self.vote(informed), self.verdict(self.second_pool(informed))
        level = (votes[..., 0].softmax(1) * (log_rms[..., 0] + votes[..., 1])).sum(1) + verdict[:, 0]
        return level, verdict[:, 1:]

    def forward(self, blocks: Tensor) -> dict[str, Tensor]:
        level, odds = self.judge(self.statistics(blocks)[None])
        return {"level": level.exp(), "clean": odds[:, 0].sigmoid(), "white": odds[:, 1].sigmoid()}
