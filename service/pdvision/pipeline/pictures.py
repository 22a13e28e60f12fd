"""Results as pictures for people to look at."""

import colorsys
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats, blocks

# Black, then hues a golden angle apart.
PALETTE = np.array([(0, 0, 0), *(colorsys.hsv_to_rgb(0.382 * index % 1, 0.85, 255) for index in range(255))], np.uint8)
_FAR_TO_NEAR = np.array([(24, 16, 90), (30, 100, 220), (30, 200, 190), (140, 225, 60), (255, 190, 30), (215, 35, 35)])


def _black_and_white(values: NDArray[Any]) -> tuple[float, float]:
    """The extremes or, if a few hot pixels take up most of that range, the others'."""
    if values.dtype == np.uint8:
        return 0, 255
    low, high, step = float(values.min()), float(values.max()), math.isqrt(values.size // 100_000) + 1
    usual_low, usual_high = np.percentile(values[::step, ::step].astype(float), [0.1, 99.9]).tolist()
    return (usual_low, usual_high) if 0 < 2 * (usual_high - usual_low) < high - low else (low, high)


def _levels(values: NDArray[Any], low: float, high: float) -> NDArray[np.float64]:
    return ((values - np.float64(low)) / (high - low or 1)).clip(0, 1) * 255


def as_colours(image: NDArray[Any]) -> NDArray[np.uint8]:
    """Grey or RGB. All but 8-bit values are stretched over their range."""
    values = image[..., : 3 if image.shape[2] > 2 else 1]
    if values.dtype == np.uint8:
        return values
    ends, result = _black_and_white(values), np.empty(values.shape, np.uint8)
    for part in blocks(values):
        result[part] = _levels(values[part], *ends) + 0.5
    return result


def overlay(image: NDArray[Any], labels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The objects tinted, on the dimmed image."""
    values = image[..., : 3 if image.shape[2] > 2 else 1]
    ends, result = _black_and_white(values), np.empty((*labels.shape, 3), np.uint8)
    for part in blocks(values):
        result[part] = 0.6 * _levels(values[part], *ends) + 0.4 * PALETTE[labels[part]]
    return result


def coloured_disparity(disparity: Floats, least: int, most: int) -> NDArray[np.uint8]:
    places = np.linspace(0, len(_FAR_TO_NEAR) - 1, 256)
    ramp = np.stack([np.interp(places, np.arange(len(values)), values) for values in _FAR_TO_NEAR.T], 1)
    levels = (disparity - least) * (255 / max(most - least, 1)) + 0.5
    return ramp.round().astype(np.uint8).take(levels.astype(np.uint8), 0)
