"""Results as pictures for people to look at."""

import colorsys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats, blocks
from pdvision.pipeline.planes.scale import SAMPLE_SIZE, Scale, robust_scale, sample_of

_GOLDEN_ANGLE = 0.382  # of a turn
_OBJECT_COLOURS = [colorsys.hsv_to_rgb(_GOLDEN_ANGLE * index % 1, 0.85, 255) for index in range(255)]
PALETTE = np.array([(0, 0, 0), *_OBJECT_COLOURS], np.uint8)  # by label
_FAR_TO_NEAR = np.array([(24, 16, 90), (30, 100, 220), (30, 200, 190), (140, 225, 60), (255, 190, 30), (215, 35, 35)])
_TINT = 0.4  # the labels' share of an overlay


def as_colours(image: NDArray[Any]) -> NDArray[np.uint8]:
    """Return (height, width, channels) as 8-bit grey or RGB. Any other type is stretched over its range."""
    values = _grey_or_rgb(image)
    if values.dtype == np.uint8:
        return values
    scale = _display_scale(values)
    result = np.empty(values.shape, np.uint8)
    for rows in blocks(values):
        result[rows] = _levels(values[rows], scale) + 0.5
    return result


def overlay(image: NDArray[Any], labels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return the image in RGB, with the objects tinted and the background dimmed."""
    values = _grey_or_rgb(image)
    scale = _display_scale(values)
    result = np.empty((*labels.shape, 3), np.uint8)
    for rows in blocks(values):
        result[rows] = (1 - _TINT) * _levels(values[rows], scale) + _TINT * PALETTE[labels[rows]]
    return result


def coloured_disparity(disparity: Floats, least: int, most: int) -> NDArray[np.uint8]:
    """Return a disparity map in RGB, from blue at `least` to red at `most`."""
    stops = np.arange(len(_FAR_TO_NEAR))
    places = np.linspace(0, stops[-1], 256)
    ramp = np.stack([np.interp(places, stops, channel) for channel in _FAR_TO_NEAR.T], 1).round().astype(np.uint8)
    levels = (disparity - least) * (255 / max(most - least, 1)) + 0.5
    return ramp.take(levels.astype(np.uint8), 0)


def _grey_or_rgb(image: NDArray[Any]) -> NDArray[Any]:
    return image[..., :3] if image.shape[2] >= 3 else image[..., :1]


def _display_scale(values: NDArray[Any]) -> Scale:
    """Return the range from black to white."""
    if values.dtype == np.uint8:
        return Scale(0, 255)
    return robust_scale(sample_of(values, SAMPLE_SIZE), float(values.min()), float(values.max()))


def _levels(values: NDArray[Any], scale: Scale) -> NDArray[np.float64]:
    return scale.down(values).clip(0, 1) * 255
