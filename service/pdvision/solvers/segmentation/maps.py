"""Maps over a photo: their sizes, and smoothing."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Map = NDArray[Any]
Mask = NDArray[np.bool_]
Cues = dict[str, Map]


def resized(values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.float32]:
    """A map's means when it shrinks, and interpolated when it grows."""
    method = Image.Resampling.BOX if math.prod(shape) < values.size else Image.Resampling.BILINEAR
    return np.array(Image.fromarray(values.astype(np.float32)).resize((shape[1], shape[0]), method))


def fitted(space: tuple[int, ...], pixels: int) -> tuple[int, ...]:
    """The size shrunk to about that many pixels."""
    factor = min(math.sqrt(pixels / math.prod(space)), 1)
    return tuple(min(max(round(side * factor), 1), pixels) for side in space)


def blurred(values: Map, *widths: float) -> Map:
    for axis, width in enumerate(widths):
        taps = np.exp(-0.5 * (np.arange(-int(3 * width), int(3 * width) + 1) / width) ** 2).astype(np.float32)
        along = np.moveaxis(values, axis, 0)
        padded = np.pad(along, [(len(taps) // 2,) * 2] + [(0, 0)] * (values.ndim - 1), "symmetric")
        smooth = sum(tap * padded[shift : shift + len(along)] for shift, tap in enumerate(taps / taps.sum()))
        values = np.moveaxis(np.asarray(smooth), 0, axis)
    return values


def log_odds_of(share: Map) -> Map:
    return np.log((share + 0.02) / (1.02 - share))
