"""The last check of a blind denoiser's work: what it removed must look like noise.

Noise has nothing to do with the picture under it, and is as strong as the estimator found. If the removed part is a
fainter copy of the detail that remains, or is far stronger, the denoiser has flattened a texture instead.
"""

import math

import numpy as np

from pdvision.arrays import BLOCK_SIDE
from pdvision.devices import DeviceArray, device_of
from pdvision.solvers.denoising.blocks import spread_blocks

_MOST_BLOCKS = 400
_DETAIL_WIDTH = 2.0  # Detail is what a Gaussian of this width takes away.
_HOT_PIXEL = 4  # Times the noise's RMS. No pixel counts for more, since removing a faulty one is right.
# From the first number of each pair on, a share is put back, and from the second all.
_CORRELATIONS = (0.45, 0.6)  # On validation images real noise stayed below 0.3.
_STRENGTHS = (1.5, 1.8)  # The removed RMS over the noise's. There it stayed below 1.2.


def _correlation_with_detail(removed: DeviceArray, result: DeviceArray) -> float:
    detail = result - device_of(result).ndimage.gaussian_filter(result, (0, 0, _DETAIL_WIDTH, _DETAIL_WIDTH))
    norms = math.sqrt(float((removed**2).sum())) * math.sqrt(float((detail**2).sum()))
    return float((removed * detail).sum()) / norms if norms else 0.0


def share_that_is_noise(result: DeviceArray, noisy: DeviceArray, noise_level: float) -> float:
    """Return how much of the denoiser's change to keep: 1 if it looks like noise, and 0 if it is surely detail."""
    if min(result.shape[:2]) < BLOCK_SIDE:
        return 1.0
    before = spread_blocks([(noisy, None)], _MOST_BLOCKS, BLOCK_SIDE).astype(np.float64)
    after = spread_blocks([(result, None)], _MOST_BLOCKS, BLOCK_SIDE).astype(np.float64)
    removed = before - after
    strength = math.sqrt(float(((removed / noise_level).clip(-_HOT_PIXEL, _HOT_PIXEL) ** 2).mean()))
    by_correlation = np.interp(_correlation_with_detail(removed, after), _CORRELATIONS, (1, 0))
    return float(min(by_correlation, np.interp(strength, _STRENGTHS, (1, 0))))
