"""A denoiser's answer for one plane, with what must survive it."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import blocks

_REGION = 32  # pixels
_HOT = 8  # Times the noise's RMS: what lies beyond is a faulty pixel's, and no part of the measurement.


def unclipped(image: NDArray[Any], sigma: float, extremes: tuple[float, float]) -> NDArray[np.floating]:
    """Moves the pixels at the extremes to where clipped noise would have taken them, on average.

    Otherwise shadows would come out too bright and highlights too dark. The mean excess of a normal
    variable over a limit is close to linear in the share of values that pass it.
    """
    result = image.astype(np.result_type(image.dtype, np.float32))
    for limit, outwards in zip(extremes, (-sigma, sigma), strict=True):
        for values, target in zip(np.moveaxis(image, 2, 0), np.moveaxis(result, 2, 0), strict=True):
            clipped = values == limit
            count = np.pad(clipped, 2, "edge").view(np.uint8)
            for _ in range(2):
                count = (count[:-4] + count[1:-3] + count[2:-2] + count[3:-1] + count[4:]).T
            excess = outwards * np.minimum(0.38 + 0.82 * np.arange(26) / 25, 0.8)
            target[clipped] += excess.astype(result.dtype)[count[clipped]]
    return result


def _interpolation(length: int, starts: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.float32]]:
    """For each pixel, the regions on either side of it, and the second's share."""
    centres = (starts + np.append(starts[1:], length) - 1) / 2
    place = np.interp(np.arange(length), centres, np.arange(len(starts)))
    return place.astype(int), np.ceil(place).astype(int), (place % 1).astype(np.float32)


def restore_means(result: NDArray[np.floating], image: NDArray[Any], level: float) -> None:
    """Gives back to each region of (height, width, channels) what the denoiser took from its mean."""
    height, width = image.shape[:2]
    rows, columns = (np.linspace(0, side, max(side // _REGION, 1) + 1).astype(int) for side in (height, width))
    taken = np.stack(
        [
            np.add.reduceat(
                np.clip(image[top:end] - result[top:end], -_HOT * level, _HOT * level).mean(0), columns[:-1]
            )
            for top, end in itertools.pairwise(rows)
        ]
    ) / np.diff(columns)[:, None].astype(result.dtype)
    left, right, share = _interpolation(width, columns[:-1])
    across = taken[:, left] + share[:, None] * (taken[:, right] - taken[:, left])
    above, below, share = _interpolation(height, rows[:-1])
    for part in blocks(result):
        result[part] += across[above[part]] + share[part, None, None] * (across[below[part]] - across[above[part]])


def scale_change(result: NDArray[np.floating], image: NDArray[Any], factor: float) -> None:
    if factor != 1:
        for part in blocks(result):
            result[part] = image[part] + factor * (result[part] - image[part])
