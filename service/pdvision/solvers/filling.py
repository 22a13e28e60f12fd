"""Fills holes smoothly, so that a network sees no edge at their rim."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def _pair_sums(values: NDArray[Any], axes: int) -> NDArray[Any]:
    for axis in range(axes):
        values = np.add.reduceat(values, np.arange(0, values.shape[axis], 2), axis)
    return values


def filled(image: NDArray[Any], missing: NDArray[np.bool_]) -> NDArray[np.floating]:
    """Each missing pixel of (*space, channels) takes the mean of the smallest block around it that has known ones."""
    result = image.astype(np.result_type(image.dtype, np.float32))
    result[missing] = 0
    if missing.any() and not missing.all():
        counts = _pair_sums((~missing).astype(np.float32), missing.ndim)
        coarse = filled(_pair_sums(result, missing.ndim) / np.maximum(counts, 1)[..., None], counts == 0)
        result[missing] = coarse[tuple(index // 2 for index in np.nonzero(missing))]
    return result
