"""Estimates an image's noise level from the spectra of its flattest blocks, and undoes the clipping of noise.

White noise shows in the highest frequencies, where photos have little detail. A camera's demosaicing and
compression empty those, and leave noise in the middle ones. There it is told from detail in two ways:
detail grows steeply towards low frequencies, and has little colour.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

_SIDE = 16
_MOST_BLOCKS = 6000
_FLAT_SHARE = 0.1
_BAND_EDGES = (1, 3, 6, 10, 14, 23)  # Radii in a block's cosine transform.
_LOWEST, _LOW, _MIDDLE, _HIGH, _HIGHEST = range(5)

# Tuned on BSDS training photos with simulated camera noise.
# Amplitudes of the lowest band over the next: of camera noise, of nearly all detail at least, and of typical detail.
_NOISE_SLOPE, _GENTLEST_DETAIL_SLOPE, _DETAIL_SLOPE = 1.35, 1.65, 5.5
_WHITE_SLOPES = (1.2, 1.4)  # Of the two highest bands: below the first noise is white, above the second it is not.
_CAMERA_GAIN = 1.6  # The flattest blocks have less noise than most, and detail is subtracted generously.


def _blocks(image: NDArray[Any]) -> NDArray[np.float64]:
    """(blocks, channels, side, side), spread evenly. Those with clipped or constant parts hide their noise."""
    stride = max(math.ceil(math.sqrt(image.shape[0] * image.shape[1] / _MOST_BLOCKS)), 4)
    spread = sliding_window_view(image, (_SIDE, _SIDE), (0, 1))[::stride, ::stride]
    blocks = spread.reshape(-1, *spread.shape[2:])
    hidden = (blocks == image.min()) | (blocks == image.max())
    for lines in (blocks, blocks.swapaxes(2, 3)):
        hidden |= (lines == lines[..., :1]).all((1, 3)).mean(1)[:, None, None, None] > 0.1
    share = hidden.mean((1, 2, 3))
    return blocks[share <= max(np.quantile(share, 0.2), 0.01)].astype(np.float64)


def _band_powers(blocks: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Of luma and of chroma, each band measured where the other bands are weakest: choosing by itself would bias it."""
    index = np.arange(_SIDE)
    cosines = np.cos(np.pi * np.outer(index, index + 0.5) / _SIDE)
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


def estimate_sigma(image: NDArray[Any]) -> float:
    """Of a (height, width, channels) image, in its own values.

    For correlated noise it is about the level of the white noise that is as strong at middle frequencies.
    """
    if min(image.shape[:2]) < _SIDE:
        return _from_differences(image)
    luma, chroma = _band_powers(_blocks(image))
    channels = image.shape[2]
    whole = (luma + (channels - 1) * chroma) / channels
    if not whole[_HIGHEST]:
        return 0.0
    white = math.sqrt(whole[_HIGHEST])

    in_chroma = _without_detail(chroma, _DETAIL_SLOPE)
    vouched_for = min(_without_detail(luma, _DETAIL_SLOPE), in_chroma)
    in_luma = max(_without_detail(luma, _GENTLEST_DETAIL_SLOPE), vouched_for)
    correlated = _CAMERA_GAIN * math.sqrt((in_luma + (channels - 1) * in_chroma) / channels)
    trust = np.interp(math.sqrt(whole[_HIGH] / whole[_HIGHEST]), _WHITE_SLOPES, (0, 1))
    return float(white + trust * max(correlated - white, 0))


def unclipped(image: NDArray[Any], sigma: float) -> NDArray[np.floating]:
    """Moves the pixels at the image's extremes to where clipped noise would have taken them, on average.

    Otherwise shadows would come out too bright and highlights too dark. The mean excess of a normal
    variable over a limit is close to linear in the share of values that pass it.
    """
    result = image.astype(np.result_type(image.dtype, np.float32))
    for limit, outwards in ((image.min(), -sigma), (image.max(), sigma)):
        for values, target in zip(np.moveaxis(image, 2, 0), np.moveaxis(result, 2, 0), strict=True):
            clipped = values == limit
            count = np.pad(clipped, 2, "edge").view(np.uint8)
            for _ in range(2):
                count = (count[:-4] + count[1:-3] + count[2:-2] + count[3:-1] + count[4:]).T
            excess = outwards * np.minimum(0.38 + 0.82 * np.arange(26) / 25, 0.8)
            target[clipped] += excess.astype(result.dtype)[count[clipped]]
    return result
