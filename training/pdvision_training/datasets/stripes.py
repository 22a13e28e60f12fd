"""Measures a sensor's stripes: an offset for each column and for each row."""

import numpy as np
from scipy.linalg import solveh_banded

from pdvision.arrays import Floats

_LEAST_SIDE = 32
_MEDIAN_TO_STD = 1.48  # For the absolute values of a normal variable.
_LEAST_AGREEMENT = 2  # The power of the steps that two halves share, over that of the steps on which they differ.
_LEAST_ROUGHNESS = 2  # Stripes' second differences have 3 times the power of their first, and a scene's have less.
_LARGEST_STEP = 4  # In standard deviations. A larger one is an edge in the scene.
_LEAST_DAMPING = 0.02  # It leaves waves of more than about 40 pixels to the scene.


def _power(values: Floats) -> float:
    """Return the mean square, whatever a few outliers are."""
    return float(_MEDIAN_TO_STD * np.median(np.abs(values))) ** 2


def _column_offsets(one: Floats, other: Floats) -> Floats:
    """Return the offsets that the upper half of one grey image shares with the lower half of the other, or zeros."""
    half = len(one) // 2
    upper = np.median(np.diff(one[:half], axis=1), axis=0)
    lower = np.median(np.diff(other[half:], axis=1), axis=0)
    steps = (upper + lower) / 2
    error = _power((upper - lower) / 2)
    shared = _power(steps) - error
    if shared <= _LEAST_AGREEMENT * error or _power(np.diff(steps)) < _LEAST_ROUGHNESS * _power(steps):
        return np.zeros(one.shape[1], np.float32)

    # The least squares of the offsets' misfit to the steps, plus `damping` times their own.
    steps[steps**2 > _LARGEST_STEP**2 * _power(steps)] = 0
    damping = max(2 * error / shared, _LEAST_DAMPING)
    diagonals = np.stack([np.full(one.shape[1], -1.0), np.full(one.shape[1], 2 + damping)])
    diagonals[1, [0, -1]] -= 1
    return solveh_banded(diagonals, -np.diff(steps, prepend=0, append=0)).astype(np.float32)


def shared_stripes(one: Floats, other: Floats) -> Floats:
    """Return the stripes that run through both (height, width, channels) images, as such an image.

    Nearly every column must differ from the next all the way down, or every row all the way across. Few scenes do.
    """
    stripes = np.zeros_like(one)
    if min(one.shape[:2]) >= _LEAST_SIDE:
        for channel in range(one.shape[2]):
            planes = one[..., channel], other[..., channel]
            stripes[..., channel] += _column_offsets(*planes)
            stripes[..., channel] += _column_offsets(*(plane.T for plane in planes))[:, None]
    return stripes
