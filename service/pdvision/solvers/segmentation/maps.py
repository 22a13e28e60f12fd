"""Maps over a photo: resizing them, smoothing them, and turning shares into log-odds."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter1d

Map = NDArray[Any]
Mask = NDArray[np.bool_]
Cues = dict[str, Map]
SUREST_GUESS = 6  # Log-odds are clipped to this before more is built on them.
_LEAST_SHARE = 0.02  # Keeps the log-odds of 0 and 1 finite.
_GAUSSIAN_REACH = 3  # in standard deviations


def resized(values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Return a map at another size: its means where it shrinks, and interpolated where it grows."""
    method = Image.Resampling.BOX if math.prod(shape) < values.size else Image.Resampling.BILINEAR
    return np.array(Image.fromarray(values.astype(np.float32)).resize((shape[1], shape[0]), method))


def fitted(space: tuple[int, ...], pixels: int) -> tuple[int, ...]:
    """Return the size shrunk to about that many pixels."""
    factor = min(math.sqrt(pixels / math.prod(space)), 1)
    return tuple(min(max(round(side * factor), 1), pixels) for side in space)


def blurred(values: Map, *widths: float) -> Map:
    """Return a map blurred along its first axes, by Gaussians of those standard deviations."""
    for axis, width in enumerate(widths):
        values = gaussian_filter1d(values, width, axis, radius=int(_GAUSSIAN_REACH * width))
    return values


def steps_to_next(values: Map, axis: int) -> Map:
    """Return each pixel's difference to the next along an axis, which is 0 for the last."""
    return np.diff(values, axis=axis, append=values.take([-1], axis))


def log_odds_of(share: Map) -> Map:
    """Return the log-odds of shares from 0 to 1."""
    return np.log((share + _LEAST_SHARE) / (1 + _LEAST_SHARE - share))
