"""Measures white noise from the spectra of an image's flattest blocks.

White noise shows in the highest frequencies, where photos have little detail. A camera's demosaicing and
compression empty those, and leave noise in the middle ones. There it is told from detail in two ways:
detail grows steeply towards low frequencies, and has little colour.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import BLOCK_SIDE
from pdvision.devices import Device, DeviceArray, device_of, namespace_of
from pdvision.solvers.denoising.blocks import MaskedImage, spread_blocks

__all__ = ["MaskedImage", "estimate_sigma"]

_MOST_BLOCKS = 6000
_LEAST_STRIDE = 4
_CORNER_SIDE = 4
_FLAT_SHARE, _LEAST_FLAT_BLOCKS = 0.1, 8
_BAND_EDGES = (1, 3, 6, 10, 14, 23)  # Radii in a block's cosine transform.
_LOWEST, _LOW, _MIDDLE, _HIGH, _HIGHEST = range(5)
_MEDIAN_OF_ABSOLUTE_NORMAL = 0.6745

# Tuned on BSDS training photos with simulated camera noise. A slope is a band's amplitude over the next band's.
_NOISE_SLOPE = 1.35  # Of camera noise, in the lowest bands.
_GENTLEST_DETAIL_SLOPE, _USUAL_DETAIL_SLOPE = 1.65, 5.5
_WHITE_SLOPES = (1.2, 1.4)  # Of the two highest bands: below the first noise is white, above the second it is not.
_CAMERA_GAIN = 1.6  # The flattest blocks have less noise than most, and detail is subtracted generously.


def _revealing_blocks(planes: list[MaskedImage], quietest: float) -> DeviceArray:
    """Return the blocks that show their noise: not clipped, not partly constant, and not quieter than `quietest`."""
    blocks = spread_blocks(planes, _MOST_BLOCKS, _LEAST_STRIDE)
    xp = namespace_of(blocks)
    low = min(image.min() for image, _ in planes)
    high = max(image.max() for image, _ in planes)
    hidden_share = ((blocks == low) | (blocks == high)).mean((1, 2, 3))
    for lines in (blocks, blocks.swapaxes(2, 3)):
        constant_lines = (lines == lines[..., :1]).all((1, 3))
        hidden_share[constant_lines.mean(1) > 0.1] = 1
    if quietest:
        rims = np.s_[:_CORNER_SIDE], np.s_[-_CORNER_SIDE:]
        corners = xp.stack([blocks[:, :, rows, columns] for rows in rims for columns in rims])
        hidden_share += (corners.std((2, 3, 4), dtype=np.float64) < quietest).any(0)
    # Where nearly all blocks hide some, the best fifth must do.
    return blocks[hidden_share <= max(float(xp.quantile(hidden_share, 0.2)), 0.01)].astype(np.float64)


@functools.cache
def _cosines_and_bands(device: Device) -> tuple[DeviceArray, DeviceArray]:
    """Return the cosine transform's matrix, and which band each of a block's frequencies is in."""
    xp = device.xp
    index = xp.arange(BLOCK_SIDE)
    cosines = xp.cos(np.pi * xp.outer(index, index + 0.5) / BLOCK_SIDE)
    cosines /= xp.sqrt(xp.square(cosines).sum(1, keepdims=True))
    radius = xp.hypot(index[:, None], index).ravel()
    bands = [(radius >= _BAND_EDGES[band]) & (radius < _BAND_EDGES[band + 1]) for band in range(_HIGHEST + 1)]
    return cosines, xp.stack(bands, 1)


def _band_powers(blocks: DeviceArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each band's power in luma and in chroma, in the flattest blocks.

    The other bands choose a band's blocks. Choosing those where it is weakest itself would bias it.
    """
    device = device_of(blocks)
    xp = device.xp
    count, channels = blocks.shape[:2]
    cosines, bands = _cosines_and_bands(device)
    spectra = (cosines @ (blocks - blocks[..., :1, :1]) @ cosines.T).reshape(count, channels, -1)
    mean_of_band = bands / bands.sum(0)
    whole = xp.square(spectra).sum(1) @ mean_of_band
    luma = channels * xp.square(spectra.mean(1)) @ mean_of_band
    chroma = xp.maximum(whole - luma, 0) / max(channels - 1, 1)

    evidence = whole * xp.sqrt(bands.sum(0))
    in_other_bands = evidence.sum(1, keepdims=True) - evidence
    flattest = xp.argsort(in_other_bands, 0)[: max(int(count * _FLAT_SHARE), _LEAST_FLAT_BLOCKS)]
    means = xp.stack([xp.take_along_axis(powers, flattest, 0).mean(0) for powers in (luma, chroma)])
    in_luma, in_chroma = device.download(means)
    return in_luma, in_chroma


def _without_detail(powers: NDArray[np.float64], slope: float) -> float:
    """Return the noise's power in the low band, if detail has that slope."""
    noise = (powers[_LOW] - powers[_LOWEST] / slope**2) / (1 - (_NOISE_SLOPE / slope) ** 2)
    return float(np.clip(noise, 0, powers[_LOW]))


def _correlated_sigma(luma: NDArray[np.float64], chroma: NDArray[np.float64], channels: int) -> float:
    """Return the level of the white noise that is as strong as a camera's at middle frequencies."""
    in_chroma = _without_detail(chroma, _USUAL_DETAIL_SLOPE)
    confirmed_by_chroma = min(_without_detail(luma, _USUAL_DETAIL_SLOPE), in_chroma)
    in_luma = max(_without_detail(luma, _GENTLEST_DETAIL_SLOPE), confirmed_by_chroma)
    return _CAMERA_GAIN * math.sqrt((in_luma + (channels - 1) * in_chroma) / channels)


def _sigma_of_tiny_image(image: DeviceArray) -> float:
    """Return the level from the median of the second differences."""
    xp = namespace_of(image)
    axes = [axis for axis in (0, 1) if image.shape[axis] > 2]
    if not axes:
        return 0.0
    detail = image.astype(np.float64)
    for axis in axes:
        detail = xp.diff(detail, 2, axis) / math.sqrt(6)
    return float(xp.median(xp.abs(detail))) / _MEDIAN_OF_ABSOLUTE_NORMAL


def estimate_sigma(planes: list[MaskedImage], quietest: float = 0, white_only: bool = False) -> float:
    """Return the standard deviation of the planes' white noise, in their own values.

    For correlated noise it is about the level of the white noise that is as strong at middle frequencies, unless
    `white_only`. Blocks with a part that varies less than `quietest`, such as a letterbox, are left out.
    """
    image = planes[0][0]
    if min(image.shape[:2]) < BLOCK_SIDE:
        return _sigma_of_tiny_image(image)
    luma, chroma = _band_powers(_revealing_blocks(planes, quietest))
    channels = image.shape[2]
    whole = (luma + (channels - 1) * chroma) / channels
    white = math.sqrt(whole[_HIGHEST])
    if white_only or not white:
        return white
    correlated_share = np.interp(math.sqrt(whole[_HIGH]) / white, _WHITE_SLOPES, (0, 1))
    return float(white + correlated_share * max(_correlated_sigma(luma, chroma, channels) - white, 0))
