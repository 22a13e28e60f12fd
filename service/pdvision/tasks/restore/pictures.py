"""Tells pictures from rasters of measurements, such as heights, in which copied detail would be false data."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.pipeline.planes import Index, Mask, Stack

_PICTURE_RANGE = (-1, 256)  # Pictures in floats or in wide integers run from 0 to 1, or to 255.
# The least `_roughness` of a picture. Disparity maps have up to 0.09, and smooth terrain about 0.15. Photos have 0.3,
# and enlarged ones 0.15. So the higher limit is for single channels of over 8 bits, which usually hold measurements.
_LEAST_ROUGHNESS = 0.11
_LEAST_ROUGHNESS_IF_DEEP = 0.2
_FAR = 16  # pixels
_LINES = 128  # How many rows, and how many columns, are looked at.


def is_picture(stack: Stack, index: Index, known: Mask) -> bool:
    """Return whether a frame shows a scene, judged by its file, its type and its known pixels."""
    frame = stack.values[index]
    if stack.channels == 2 or stack.source.cfa:  # A field of vectors, or a raw mosaic.
        return False
    if stack.channels > 2 and frame.dtype.kind == "u":
        return True
    if stack.channels > 2 or frame.dtype.itemsize == 1:
        return _roughness(frame, known) > _LEAST_ROUGHNESS
    return not _is_stored_as_measurements(stack, index, known) and _roughness(frame, known) > _LEAST_ROUGHNESS_IF_DEEP


def _is_stored_as_measurements(stack: Stack, index: Index, known: Mask) -> bool:
    """Return whether a single channel is a map, is a disparity file, marks its own gaps, or has no picture's range."""
    if stack.source.metadata.geotiff_tags or stack.source.origin == "pfm":
        return True
    if stack.missing(index) is not None and stack.transparent(index) is None:
        return True
    if stack.values.dtype == np.uint16:
        return False
    values = stack.values[index][known]
    low, high = _PICTURE_RANGE
    return bool(values.min() < low or values.max() > high)


def _roughness(frame: NDArray[Any], known: Mask) -> float:
    """Return the mean step between neighbours over that between far pixels: 1 / `_FAR` for a ramp, and 1 for noise."""
    near = far = 0.0
    for axis in (0, 1):
        stride = math.ceil(known.shape[axis] / _LINES)
        lines_known = np.moveaxis(known, axis, 0)[::stride]
        lines = np.where(lines_known[..., None], np.moveaxis(frame, axis, 0)[::stride], 0).astype(float)
        near += _mean_step(lines, lines_known, 1)
        far += _mean_step(lines, lines_known, _FAR)
    if not far:  # The frame is flat, or a pattern that repeats at that distance.
        return math.inf if near else 0
    return near / far


def _mean_step(lines: NDArray[np.float64], known: Mask, distance: int) -> float:
    both_known = known[:, distance:] & known[:, :-distance]
    steps = np.abs(lines[:, distance:] - lines[:, :-distance])[both_known]
    return float(steps.mean()) if steps.size else 0
