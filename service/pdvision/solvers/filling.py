"""Fills holes smoothly, so that a network sees no edge at their rim."""

import numpy as np

from pdvision.devices import DeviceArray, namespace_of


def filled(image: DeviceArray, missing: DeviceArray) -> DeviceArray:
    """Return (*space, channels) as floats, with the missing pixels filled from their surroundings.

    Each takes the mean of the smallest block around it that has known pixels. If none is known, all are 0.
    """
    xp = namespace_of(image)
    result = image.astype(np.result_type(image.dtype, np.float32))
    result[missing] = 0
    if missing.any() and not missing.all():
        counts = _pair_sums((~missing).astype(np.float32), missing.ndim)
        block_means = _pair_sums(result, missing.ndim) / xp.maximum(counts, 1)[..., None]
        coarse = filled(block_means, counts == 0)
        result[missing] = coarse[tuple(index // 2 for index in xp.nonzero(missing))]
    return result


def _pair_sums(values: DeviceArray, axes: int) -> DeviceArray:
    """Halve the first `axes` axes by adding neighbours. An odd last one stands alone."""
    for axis in range(axes):
        before = (slice(None),) * axis
        odd = values[(*before, slice(1, None, 2))]
        values = values[(*before, slice(None, None, 2))].copy()
        values[(*before, slice(odd.shape[axis]))] += odd
    return values
