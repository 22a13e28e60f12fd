"""Finds an image's noise from blocks spread over it: any noise by a trained estimator, and white noise by its spectrum.

White noise shows in the highest frequencies, where photos have little detail. A camera's demosaicing and
compression empty those, and leave noise in the middle ones. There it is told from detail in two ways:
detail grows steeply towards low frequencies, and has little colour.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pdvision.arrays import BLOCK_SIDE

# An image of (height, width, channels), and where its pixels are missing.
Plane = tuple[NDArray[Any], NDArray[np.bool_] | None]
_RIMS = np.s_[:4], np.s_[-4:]
_MOST_BLOCKS, _JUDGED_BLOCKS = 6000, 1200
_FLAT_SHARE = 0.1
_BAND_EDGES = (1, 3, 6, 10, 14, 23)  # Radii in a block's cosine transform.
_LOWEST, _LOW, _MIDDLE, _HIGH, _HIGHEST = range(5)

# Tuned on BSDS training photos with simulated camera noise.
# Amplitudes of the lowest band over the next: of camera noise, of nearly all detail at least, and of typical detail.
_NOISE_SLOPE, _GENTLEST_DETAIL_SLOPE, _DETAIL_SLOPE = 1.35, 1.65, 5.5
_WHITE_SLOPES = (1.2, 1.4)  # Of the two highest bands: below the first noise is white, above the second it is not.
_CAMERA_GAIN = 1.6  # The flattest blocks have less noise than most, and detail is subtracted generously.


class Noise(NamedTuple):
    """Its RMS in the image's own values, the chance that there is none, and the chance that it is white."""

    level: float
    clean: float
    white: float


def _spread_blocks(planes: list[Plane], most: int, least_stride: int) -> NDArray[Any]:
    """(blocks, channels, side, side), spread evenly. Those with a missing pixel are left out, unless all have one."""
    parts, whole = [], []
    for image, missing in planes:
        known = image.shape[0] * image.shape[1] - (0 if missing is None else int(missing.sum()))
        stride = max(math.ceil(math.sqrt(len(planes) * known / most)), least_stride)
        windows = sliding_window_view(image, (BLOCK_SIDE, BLOCK_SIDE), (0, 1))[::stride, ::stride]
        holes = np.zeros(windows.shape[:2])
        if missing is not None:
            holes = sliding_window_view(missing, (BLOCK_SIDE, BLOCK_SIDE))[::stride, ::stride].sum((2, 3))
        parts.append(windows[holes == holes.min()])
        whole.append(holes.min())
    return np.concatenate([part for part, holes in zip(parts, whole, strict=True) if holes == min(whole)])


def standardised_blocks(planes: list[Plane], least_stride: int = 8) -> tuple[NDArray[np.float32], float]:
    """As the estimator takes them, and the standard deviation that they were divided by."""
    blocks = _spread_blocks(planes, _JUDGED_BLOCKS, least_stride).astype(np.float64)
    blocks -= blocks.flat[0]
    std = float(blocks.std())
    standard = ((blocks - blocks.mean()) / (std or 1)).astype(np.float32)
    return standard.repeat(3 // standard.shape[1], 1), std


def judge_noise(planes: list[Plane], estimator: Callable[[NDArray[np.float32]], Mapping[str, NDArray[Any]]]) -> Noise:
    """Of planes with one or three channels, and at least a block's size."""
    blocks, std = standardised_blocks(planes)
    found = estimator(blocks)
    return Noise(std * found["level"].item(), found["clean"].item() if std else 1.0, found["white"].item())


def _unhidden_blocks(planes: list[Plane], quietest: float) -> NDArray[np.float64]:
    """Blocks with clipped or constant parts hide their noise. So do those that vary less than `quietest`."""
    blocks = _spread_blocks(planes, _MOST_BLOCKS, 4)
    low, high = min(image.min() for image, _ in planes), max(image.max() for image, _ in planes)
    hidden = (blocks == low) | (blocks == high)
    for lines in (blocks, blocks.swapaxes(2, 3)):
        hidden |= (lines == lines[..., :1]).all((1, 3)).mean(1)[:, None, None, None] > 0.1
    share = hidden.mean((1, 2, 3))
    if quietest:
        corners = (blocks[:, :, rows, columns] for rows in _RIMS for columns in _RIMS)
        share += np.any([corner.std((1, 2, 3), dtype=np.float64) < quietest for corner in corners], 0)
    return blocks[share <= max(np.quantile(share, 0.2), 0.01)].astype(np.float64)


def _band_powers(blocks: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Of luma and of chroma, each band measured where the other bands are weakest: choosing by itself would bias it."""
    index = np.arange(BLOCK_SIDE)
    cosines = np.cos(np.pi * np.outer(index, index + 0.5) / BLOCK_SIDE)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    spectra = (cosines @ (blocks - blocks[..., :1, :1]) @ cosines.T).reshape(*blocks.shape[:2], -1)
    bands = np.digitize(np.hypot(index[:, None], index).ravel(), _BAND_EDGES)[:, None] == np.arange(1, len(_BAND_EDGES))
    mean_of_band, channels = bands / bands.sum(0), blocks.shape[1]
    whole = np.square(spectra).sum(1) @ mean_of_band
    luma = channels * np.square(spectra.mean(1)) @ mean_of_band
    chroma = np.maximum(whole - luma, 0) / max(channels - 1, 1)

    evidence = whole * np.sqrt(bands.sum(0))
    flattest = np.argsort(evidence.sum(1, keepdims=True) - evidence, 0)[: max(int(len(blocks) * _FLAT_SHARE), 8)]
    return np.take_along_axis(luma, flattest, 0).mean(0), np.take_along_axis(chroma, flattest, 0).mean(0)


def _without_detail(powers: NDArray[np.float64], slope: float) -> float:
    """The noise's power in the low band, if detail has that slope."""
    noise = (powers[_LOW] - powers[_LOWEST] / slope**2) / (1 - (_NOISE_SLOPE / slope) ** 2)
    return float(np.clip(noise, 0, powers[_LOW]))


def _from_differences(image: NDArray[Any]) -> float:
    """For an image smaller than a block: the median of its finest differences."""
    detail, gain = image.astype(np.float64), 1.0
    for axis in (0, 1):
        if image.shape[axis] > 2:
            detail, gain = np.diff(detail, 2, axis), gain * math.sqrt(6)
    return float(np.median(np.abs(detail))) / (0.6745 * gain) if gain > 1 else 0.0


def estimate_sigma(planes: list[Plane], quietest: float = 0, white_only: bool = False) -> float:
    """Of white noise, in the image's own values.

    For correlated noise it is about the level of the white noise that is as strong at middle frequencies.
    """
    image = planes[0][0]
    if min(image.shape[:2]) < BLOCK_SIDE:
        return _from_differences(image)
    luma, chroma = _band_powers(_unhidden_blocks(planes, quietest))
    channels = image.shape[2]
    whole = (luma + (channels - 1) * chroma) / channels
    if not whole[_HIGHEST]:
        return 0.0
    white = math.sqrt(whole[_HIGHEST])
    if white_only:
        return white

    in_chroma = _without_detail(chroma, _DETAIL_SLOPE)
    vouched_for = min(_without_detail(luma, _DETAIL_SLOPE), in_chroma)
    in_luma = max(_without_detail(luma, _GENTLEST_DETAIL_SLOPE), vouched_for)
    correlated = _CAMERA_GAIN * math.sqrt((in_luma + (channels - 1) * in_chroma) / channels)
    trust = np.interp(math.sqrt(whole[_HIGH] / whole[_HIGHEST]), _WHITE_SLOPES, (0, 1))
    return float(white + trust * max(correlated - white, 0))
