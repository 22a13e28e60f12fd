"""Distances along an image from a set of seeds, by sweeps up and down it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.jit import allocating, kernel

_SWEEPS = 4
_BEHIND = ((0, -1), (-1, -1), (-1, 0), (-1, 1))  # The neighbours that a downward sweep has passed.
FAR = 1e3


@kernel
def _sum_along_paths(values: Any, length_cost: float, distance: Any) -> None:
    height, width, channels = values.shape
    for sweep in range(_SWEEPS):
        sign = 1 - 2 * (sweep % 2)
        for row in range(height):
            y = row if sign > 0 else height - 1 - row
            for column in range(width):
                x = column if sign > 0 else width - 1 - column
                for down, right in _BEHIND:
                    v, u = y + sign * down, x + sign * right
                    if 0 <= v < height and 0 <= u < width and distance[v, u] < distance[y, x]:
                        squares = length_cost**2 * (down * down + right * right)
                        for channel in range(channels):
                            squares += (values[y, x, channel] - values[v, u, channel]) ** 2
                        distance[y, x] = min(distance[y, x], distance[v, u] + np.sqrt(squares))


@allocating
def _range_along_paths(values: Any, distance: Any) -> None:
    height, width, channels = values.shape
    low, high = values.copy(), values.copy()
    for sweep in range(_SWEEPS):
        sign = 1 - 2 * (sweep % 2)
        for row in range(height):
            y = row if sign > 0 else height - 1 - row
            for column in range(width):
                x = column if sign > 0 else width - 1 - column
                for v, u in ((y - sign, x), (y, x - sign)):
                    if 0 <= v < height and 0 <= u < width and distance[v, u] < distance[y, x]:
                        barrier = 0.0
                        for c in range(channels):
                            barrier += max(high[v, u, c], values[y, x, c]) - min(low[v, u, c], values[y, x, c])
                        if barrier < distance[y, x]:
                            distance[y, x] = barrier
                            for c in range(channels):
                                high[y, x, c] = max(high[v, u, c], values[y, x, c])
                                low[y, x, c] = min(low[v, u, c], values[y, x, c])


def geodesic(values: NDArray[Any], seeds: NDArray[np.bool_], length_cost: float) -> NDArray[np.float64]:
    """The least sum of steps in `values` (height, width, channels) from a seed. Each is at least `length_cost`."""
    distance = np.where(seeds, 0, FAR)
    _sum_along_paths(np.ascontiguousarray(values, np.float64), length_cost, distance)
    return distance


def barrier(values: NDArray[Any], seeds: NDArray[np.bool_]) -> NDArray[np.float64]:
    """About the least range of `values` on a path from a seed. Unlike a sum, it does not grow across texture."""
    distance = np.where(seeds, 0, FAR)
    _range_along_paths(np.ascontiguousarray(values, np.float64), distance)
    return distance


@allocating
def _flood(values: Any, reached: Any) -> None:
    height, width = values.shape
    stack = np.empty(values.size, np.int64)
    seeds = np.flatnonzero(reached)
    stack[: len(seeds)], count = seeds, len(seeds)
    while count:
        count -= 1
        y, x = divmod(stack[count], width)
        for v in range(max(y - 1, 0), min(y + 2, height)):
            for u in range(max(x - 1, 0), min(x + 2, width)):
                if not reached[v, u] and values[v, u] == values[y, x]:
                    reached[v, u], stack[count] = True, v * width + u
                    count += 1


def connected(values: NDArray[np.uint8], seeds: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The pixels that a path of one value joins to a seed, corners included."""
    reached = np.array(seeds, order="C")
    _flood(np.array(values, np.uint8, order="C"), reached)
    return reached
