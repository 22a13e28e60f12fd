"""Passes over large arrays that need no full-size temporaries."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def blocks(values: NDArray[Any]) -> list[slice]:
    """Runs along the first axis, small enough that their temporaries stay in the cache."""
    step = max(1, 65536 * len(values) // values.size)
    return [slice(start, start + step) for start in range(0, len(values), step)]


def moments(values: NDArray[Any]) -> tuple[float, float]:
    """The mean and the standard deviation, in float64. The latter is exactly 0 for a constant array."""
    first = np.float64(values.flat[0])
    total = squares = 0.0
    for part in blocks(values):
        offsets = values[part] - first
        total += offsets.sum()
        squares += np.square(offsets, out=offsets).sum()
    mean = total / values.size
    return float(first + mean), math.sqrt(max(squares / values.size - mean**2, 0))
