"""Keeps the brightness of a plane's regions through denoising."""

import numpy as np

from pdvision.devices import DeviceArray, namespace_of
from pdvision.solvers.denoising.cells import add_cells, cell_means

_REGION_SIDE = 32  # pixels
_HOT_PIXEL = 8  # Times the noise's RMS. What lies beyond is a faulty pixel's, and no part of the measurement.
_WINDOW = 5  # The side of the square in which clipped pixels are counted.
# A normal variable's mean excess over a limit, in standard deviations, is about linear in the share that passes it.
_LEAST_EXCESS, _EXCESS_SLOPE, _MOST_EXCESS = 0.38, 0.82, 0.8


def _count_around(mask: DeviceArray) -> DeviceArray:
    """Return how many pixels are set in the window around each."""
    xp = namespace_of(mask)
    height, width = mask.shape[:2]
    reach = _WINDOW // 2
    padded = xp.pad(mask.view(np.uint8), ((reach, reach), (reach, reach), (0, 0)), "edge")
    columns = sum(padded[offset : offset + height] for offset in range(_WINDOW))
    return sum(columns[:, offset : offset + width] for offset in range(_WINDOW))  # type: ignore[index]


def unclipped(plane: DeviceArray, sigma: float, extremes: tuple[float, float]) -> DeviceArray:
    """Return the plane with its values at the extremes moved to where white noise would have taken them, on average.

    Otherwise clipped noise would leave shadows too bright and highlights too dark.
    """
    result = plane.astype(np.result_type(plane.dtype, np.float32))
    for limit, outwards in zip(extremes, (-sigma, sigma), strict=True):
        clipped = plane == limit
        share = _count_around(clipped)[clipped] / _WINDOW**2
        excess = (_LEAST_EXCESS + _EXCESS_SLOPE * share).clip(0, _MOST_EXCESS)
        result[clipped] += (outwards * excess).astype(result.dtype)
    return result


def restore_means(result: DeviceArray, noisy: DeviceArray, noise_level: float) -> None:
    """Give back to each region of `result` what the denoiser took from its mean."""
    limit = _HOT_PIXEL * noise_level

    def removed(rows: slice) -> list[DeviceArray]:
        return [(noisy[rows] - result[rows]).clip(-limit, limit)]

    add_cells(result, cell_means(result, _REGION_SIDE, removed), _REGION_SIDE)
