"""Small things to do with large arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float32]
BLOCK_SIDE = 16  # Of the blocks from which noise is judged.


def placeholder(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that take no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def first_place(mask: NDArray[np.bool_]) -> list[int]:
    return [int(index) for index in np.unravel_index(mask.argmax(), mask.shape)]


def drop_leaving_edges(weights: NDArray[Any]) -> None:
    """Zeroes each axis's last weights in (axes, *space), which belong to no edge."""
    for axis, along in enumerate(weights):
        np.moveaxis(along, axis, 0)[-1] = 0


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


def used_edges(edges: NDArray[Any]) -> list[NDArray[Any]]:
    """Each axis's weights without the last along it, which belong to no edge."""
    return [along[(slice(None),) * axis + (slice(-1),)] for axis, along in enumerate(edges)]
