"""What the noise estimator reads of each block. Nothing here has weights."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pdvision.arrays import BLOCK_SIDE

_LUMA_EDGES = (2, 5, 10)  # Of the frequency bands, along each axis.
_CHROMA_EDGES = (2, 3, 5, 8, 12)  # Of the frequency bands, by radius.
_BANDS = (len(_LUMA_EDGES) + 1) ** 2 + len(_CHROMA_EDGES) + 1
_COARSE_RADIUS = 5  # Below this frequency a block holds mostly the scene, and above it mostly noise.
_LEAST_POWER = 1e-8  # Of a constant block, in an image of variance 1.
_BASIC_COUNT, _EXTENDED_COUNT = _BANDS + 7, 14


def _band_means(band: Tensor) -> Tensor:
    """Return (frequencies, bands), which averages over each band, without the constant term."""
    members = F.one_hot(band.flatten()).float()
    members[0] = 0
    return members / members.sum(0)


def _log(power: Tensor) -> Tensor:
    return (power + _LEAST_POWER).log()


def _standardised(rows: Tensor) -> Tensor:
    return rows * (rows.square().mean(1, keepdim=True) + _LEAST_POWER).rsqrt()


def _fine_detail(luma: Tensor) -> Tensor:
    """Return each inner pixel less the mean of its four neighbours, with an RMS of 1 in each block."""
    around = luma[:, :-2, 1:-1] + luma[:, 2:, 1:-1] + luma[:, 1:-1, :-2] + luma[:, 1:-1, 2:]
    detail = luma[:, 1:-1, 1:-1] - around / 4
    return _standardised(detail.flatten(1)).reshape(-1, BLOCK_SIDE - 2, BLOCK_SIDE - 2)


def _distribution(blocks: Tensor, detail: Tensor) -> list[Tensor]:
    """Return the detail's skew and tails, the block's brightness, and its share of clipped values."""
    detail = detail.flatten(1)
    values = blocks.flatten(1)
    low, high = blocks.amin(), blocks.amax()
    return [
        (detail**3).mean(1).tanh() * 2,
        ((detail**4).mean(1) + 1).log() - 1.4,
        detail.abs().mean(1) * 4 - 3,
        (values.mean(1) - low) / (high - low + _LEAST_POWER) * 2 - 1,
        ((values <= low) | (values >= high)).float().mean(1).sqrt(),
    ]


def _signs_of_drawing(green: Tensor) -> list[Tensor]:
    """Return how often values repeat, and whether they gather at two ends, as ink and paper do."""
    values = green.flatten(1)
    centred = _standardised(values - values.mean(1, keepdim=True))
    return [
        (green[:, 1:] == green[:, :-1]).float().mean((1, 2)) * 2,
        (green[:, :, 1:] == green[:, :, :-1]).float().mean((1, 2)) * 2,
        (values <= values.amin(1, keepdim=True)).float().mean(1).sqrt() * 2,
        (values >= values.amax(1, keepdim=True)).float().mean(1).sqrt() * 2,
        ((centred**4).mean(1) + 0.5).log() * 2 - 2.5,
        (centred**3).mean(1).tanh() * 2,
    ]


def _signs_of_texture(detail: Tensor, luma_spectra: Tensor) -> list[Tensor]:
    """Return how unevenly the detail is spread, in the block and in its spectrum. Noise is even in both."""
    quarters = F.avg_pool2d(detail.square()[:, None], BLOCK_SIDE // 2 - 1).flatten(1)
    size = detail.abs()
    size = size - size.mean((1, 2), keepdim=True)
    clustering = (size[:, 2:] * size[:, :-2]).mean((1, 2)) + (size[:, :, 2:] * size[:, :, :-2]).mean((1, 2))
    high = luma_spectra[:, BLOCK_SIDE // 2 :, BLOCK_SIDE // 2 :].square().flatten(1)
    middle = luma_spectra[:, 3 : BLOCK_SIDE // 2, 3 : BLOCK_SIDE // 2].square().flatten(1)
    peaks = [(_log(band.mean(1)) - _log(band).mean(1)).clamp_max(5) - 1.3 for band in (middle, high)]
    return [(quarters.amin(1) + 0.02).log() + 0.4, clustering * 6, *peaks]


class BlockStatistics(nn.Module):
    """Turns (blocks, 3, side, side) into (blocks, `count`): a block's log RMS, and then what ignores the scale."""

    cosines: Tensor
    luma_bands: Tensor
    chroma_bands: Tensor
    coarse_and_fine: Tensor

    def __init__(self, extended: bool) -> None:
        super().__init__()
        self.extended = extended
        self.count = _BASIC_COUNT + (_EXTENDED_COUNT if extended else 0)
        at = torch.arange(BLOCK_SIDE)
        radius = (at[:, None] ** 2 + at**2).sqrt()
        band_along = torch.bucketize(at, torch.tensor(_LUMA_EDGES), right=True)
        constants = {
            "cosines": F.normalize(torch.cos(math.pi * at[:, None] * (at + 0.5) / BLOCK_SIDE), dim=1),
            "luma_bands": _band_means(band_along[:, None] * (len(_LUMA_EDGES) + 1) + band_along),
            "chroma_bands": _band_means(torch.bucketize(radius, torch.tensor(_CHROMA_EDGES), right=True)),
            "coarse_and_fine": _band_means((radius >= _COARSE_RADIUS).long()),
        }
        for name, values in constants.items():
            self.register_buffer(name, values, persistent=False)

    def _signs_of_bands(self, spectra: Tensor) -> list[Tensor]:
        """Return how much the channels differ in power and how well they correlate, at low and at high frequencies."""
        spectra = spectra.flatten(2)
        powers = spectra.square() @ self.coarse_and_fine
        imbalance = ((_log(powers.amax(1)) - _log(powers.amin(1))) / 3).clamp_max(3)
        next_channel = [1, 2, 0]
        products = (spectra * spectra[:, next_channel]) @ self.coarse_and_fine
        correlation = (products * (powers * powers[:, next_channel] + _LEAST_POWER**2).rsqrt()).mean(1)
        return [imbalance[:, 0], imbalance[:, 1], 2 * correlation[:, 0], 2 * correlation[:, 1]]

    def forward(self, blocks: Tensor) -> Tensor:
        spectra = self.cosines @ (blocks - blocks.mean((2, 3), keepdim=True)) @ self.cosines.T
        luma_spectra = spectra.mean(1)
        luma_powers = luma_spectra.square().flatten(1) @ self.luma_bands
        chroma_powers = (spectra - luma_spectra[:, None]).square().mean(1).flatten(1) @ self.chroma_bands
        whole_power = luma_powers.mean(1, keepdim=True) + chroma_powers.mean(1, keepdim=True)
        log_rms = (_log(luma_powers).mean(1, keepdim=True) + _log(whole_power)) / 4
        beside_other_blocks = ((log_rms - log_rms.mean()) / 1.5).clamp(-4, 4)
        spectrum_shape = ((_log(torch.cat([luma_powers, chroma_powers], 1)) - 2 * log_rms) / 2).clamp(-4, 4)

        detail = _fine_detail(blocks.mean(1))
        others = _distribution(blocks, detail)
        if self.extended:
            others += _signs_of_drawing(blocks[:, 1])
            others += _signs_of_texture(detail, luma_spectra)
            others += self._signs_of_bands(spectra)
        return torch.cat([log_rms, beside_other_blocks, spectrum_shape, torch.stack(others, 1)], 1)
