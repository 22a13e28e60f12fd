"""Distances along an image from a set of seeds, by sweeps up and down it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.jit import allocating, inlined, kernel

_SWEEPS = 4
_BEHIND = ((0, -1), (-1, -1), (-1, 0), (-1, 1))  # The neighbours that a downward sweep has passed.
_FAR = 1e3  # The distance of a pixel that no path has reached.


@inlined
def _in_order(length: int, sign: int) -> range:
    return range(length) if sign > 0 else range(length - 1, -1, -1)


@inlined
def _is_nearer(distance: Any, other_y: int, other_x: int, y: int, x: int) -> bool:
    """Return whether the other pixel exists, and is nearer to a seed."""
    height, width = distance.shape
    return 0 <= other_y < height and 0 <= other_x < width and distance[other_y, other_x] < distance[y, x]


@kernel
def _sum_along_paths(values: Any, length_cost: float, distance: Any) -> None:
    height, width, channels = values.shape
    for sweep in range(_SWEEPS):
        sign = -1 if sweep % 2 else 1
        for y in _in_order(height, sign):
            for x in _in_order(width, sign):
                for down, right in _BEHIND:
                    other_y, other_x = y + sign * down, x + sign * right
                    if _is_nearer(distance, other_y, other_x, y, x):
                        squares = length_cost**2 * (down * down + right * right)
                        for channel in range(channels):
                            squares += (values[y, x, channel] - values[other_y, other_x, channel]) ** 2
                        distance[y, x] = min(distance[y, x], distance[other_y, other_x] + np.sqrt(squares))


@inlined
def _range_with(values: Any, low: Any, high: Any) -> float:
    """Return the range of a path, summed over the channels, once it also holds those values."""
    total = 0.0
    for channel in range(len(values)):
        total += max(high[channel], values[channel]) - min(low[channel], values[channel])
    return total


@kernel
def _range_along_paths(values: Any, low: Any, high: Any, distance: Any) -> None:
    """`low` and `high` start as the values, and become the extremes of each pixel's best path."""
    height, width, channels = values.shape
    for sweep in range(_SWEEPS):
        sign = -1 if sweep % 2 else 1
        for y in _in_order(height, sign):
            for x in _in_order(width, sign):
                for other_y, other_x in ((y - sign, x), (y, x - sign)):
                    if not _is_nearer(distance, other_y, other_x, y, x):
                        continue
                    path_low, path_high = low[other_y, other_x], high[other_y, other_x]
                    path_range = _range_with(values[y, x], path_low, path_high)
                    if path_range < distance[y, x]:
                        distance[y, x] = path_range
                        for channel in range(channels):
                            low[y, x, channel] = min(path_low[channel], values[y, x, channel])
                            high[y, x, channel] = max(path_high[channel], values[y, x, channel])


def geodesic(values: NDArray[Any], seeds: NDArray[np.bool_], length_cost: float) -> NDArray[np.float64]:
    """Return the least sum of steps in (height, width, channels) `values` from a seed, each `length_cost` or more."""
    distance = np.where(seeds, 0, _FAR)
    _sum_along_paths(np.ascontiguousarray(values, np.float64), length_cost, distance)
    return distance


def barrier(values: NDArray[Any], seeds: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return about the least range of `values` on a path from a seed. Unlike a sum, texture does not raise it."""
    distance = np.where(seeds, 0, _FAR)
    values = np.ascontiguousarray(values, np.float64)
    _range_along_paths(values, values.copy(), values.copy(), distance)
    return distance


@allocating
def _flood(values: Any, reached: Any) -> None:
    height, width = values.shape
    stack = np.empty(values.size, np.int64)
    seeds = np.flatnonzero(reached)
    count = len(seeds)
    stack[:count] = seeds
    while count:
        count -= 1
        y, x = divmod(stack[count], width)
        for other_y in range(max(y - 1, 0), min(y + 2, height)):
            for other_x in range(max(x - 1, 0), min(x + 2, width)):
                if not reached[other_y, other_x] and values[other_y, other_x] == values[y, x]:
                    reached[other_y, other_x] = True
                    stack[count] = other_y * width + other_x
                    count += 1


def connected(values: NDArray[np.uint8], seeds: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the pixels that a path of one value joins to a seed, corners included."""
    reached = np.array(seeds, order="C")
    _flood(np.array(values, np.uint8, order="C"), reached)
    return reached
