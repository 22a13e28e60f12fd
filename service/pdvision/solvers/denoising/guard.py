"""The last check of a blind denoiser's work: what it removed must look like noise.

Noise has nothing to do with the picture under it. If the removed part is a fainter copy of the detail that remains,
the denoiser has flattened a texture instead.
"""

import math

import numpy as np

from pdvision.arrays import BLOCK_SIDE
from pdvision.devices import DeviceArray, device_of
from pdvision.solvers.denoising.blocks import spread_blocks

_MOST_BLOCKS = 400
_DETAIL_WIDTH = 2.0  # Detail is what a Gaussian of this width takes away.
# Correlations. On validation images real noise stayed below 0.3, and only grainy noise on a texture passed 0.45.
_SUSPECT, _CERTAIN = 0.45, 0.6


def likeness_to_detail(result: DeviceArray, noisy: DeviceArray) -> float:
    """Return the correlation of what was removed from a plane with the detail of the result."""
    if min(result.shape[:2]) < BLOCK_SIDE:
        return 0.0
    before, after = (
        spread_blocks([(plane, None)], _MOST_BLOCKS, BLOCK_SIDE).astype(np.float64) for plane in (noisy, result)
    )
    removed = before - after
    detail = after - device_of(result).ndimage.gaussian_filter(after, (0, 0, _DETAIL_WIDTH, _DETAIL_WIDTH))
    norms = math.sqrt(float((removed**2).sum())) * math.sqrt(float((detail**2).sum()))
    return float((removed * detail).sum()) / norms if norms else 0.0


def share_that_is_noise(result: DeviceArray, noisy: DeviceArray) -> float:
    """Return how much of the denoiser's change to keep: 1 if it looks like noise, and 0 if it is surely detail."""
    return float(np.interp(likeness_to_detail(result, noisy), (_SUSPECT, _CERTAIN), (1, 0)))
