"""Results as pictures for people to look at."""

import colorsys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats, blocks

# Black, then hues a golden angle apart.
PALETTE = np.array([(0, 0, 0), *(colorsys.hsv_to_rgb(0.382 * index % 1, 0.85, 255) for index in range(255))], np.uint8)
_FAR_TO_NEAR = np.array([(24, 16, 90), (30, 100, 220), (30, 200, 190), (140, 225, 60), (255, 190, 30), (215, 35, 35)])


def as_colours(image: NDArray[Any]) -> NDArray[np.uint8]:
    """Grey or RGB. All but 8-bit values are stretched over their range."""
    values = image[..., : 3 if image.shape[2] > 2 else 1]
    if values.dtype == np.uint8:
        return values
    low, high = float(values.min()), float(values.max())
    result = np.empty(values.shape, np.uint8)
    for part in blocks(values):
        result[part] = (values[part] - np.float64(low)) / (high - low or 1) * 255 + 0.5
    return result


def overlay(image: NDArray[Any], labels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The objects tinted, on the dimmed image."""
    values = image[..., : 3 if image.shape[2] > 2 else 1]
    low, high = (0, 255) if values.dtype == np.uint8 else (float(values.min()), float(values.max()))
    result = np.empty((*labels.shape, 3), np.uint8)
    for part in blocks(values):
        result[part] = (values[part] - np.float64(low)) * (0.6 * 255 / (high - low or 1)) + 0.4 * PALETTE[labels[part]]
    return result


def coloured_disparity(disparity: Floats, least: int, most: int) -> NDArray[np.uint8]:
    places = np.linspace(0, len(_FAR_TO_NEAR) - 1, 256)
    ramp = np.stack([np.interp(places, np.arange(len(values)), values) for values in _FAR_TO_NEAR.T], 1)
    levels = (disparity - least) * (255 / max(most - least, 1)) + 0.5
    return ramp.round().astype(np.uint8).take(levels.astype(np.uint8), 0)
