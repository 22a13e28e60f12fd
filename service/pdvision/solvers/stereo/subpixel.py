"""A disparity's fraction, from the views. Smoothed labels cling to whole pixels, which terraces a point cloud."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.solvers.jit import allocating
from pdvision.threads import run_in_spans

# Chosen on the validation scenes. Grey levels are in standard deviations of the view.
_CELL, _WINDOW = 3, 5  # pixels, and cells
_REACH = 7  # of the mean along the row that takes out unequal exposure
_STRONG, _FLAT = np.float32(0.1), 1e-5  # A step that counts half, and the square of one that says nothing.
_CAUTION, _LARGEST_SHIFT = 0.5, 0.75


@allocating
def _sum_cells(left: Any, right: Any, disparity: Any, occluded: Any, first: int, end: int, out: Any) -> None:
    """Of slope², slope × misfit and misfit², once the right view is moved by the disparity."""
    height, width = disparity.shape
    own, other, misfits = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    both, running, products = np.empty(width, np.float32), np.zeros(width + 1), np.empty((3, width), np.float32)
    for row in range(first, end):
        products[:] = 0
        for y in range(_CELL * row, min(_CELL * (row + 1), height)):
            own[:], other[:] = 0, 0
            for channel in range(len(left)):
                for x in range(width):
                    own[x] += left[channel, y, x] / np.float32(len(left))
                    other[x] += right[channel, y, x] / np.float32(len(left))
            for x in range(width):
                match = min(max(np.float32(x) - disparity[y, x], np.float32(0)), np.float32(width - 1))
                before = min(max(int(match), 0), width - 2)
                seen = other[before] + (match - np.float32(before)) * (other[before + 1] - other[before])
                misfits[x], both[x] = seen - own[x], seen + own[x]
                running[x + 1] = running[x] + misfits[x]
            for x in range(1, width - 1):
                low, high = max(x - _REACH, 0), min(x + _REACH + 1, width)
                misfit = misfits[x] - np.float32((running[high] - running[low]) / (high - low))
                slope = (both[x + 1] - both[x - 1]) / np.float32(4)
                counts = not occluded[y, x] and 0 <= x - disparity[y, x] <= width - 1
                weight = np.float32(counts) / (np.float32(1) + (slope * slope + misfit * misfit) / _STRONG**2)
                products[0, x] += weight * slope * slope
                products[1, x] += weight * slope * misfit
                products[2, x] += weight * misfit * misfit
        for kind in range(3):
            for x in range(width):
                out[row, x // _CELL, kind] += products[kind, x]


def with_measured_fractions(views: tuple[Floats, Floats], disparity: Floats, occluded: NDArray[np.bool_]) -> Floats:
    """One Lucas-Kanade step, which shrinks where a shift explains little of the misfit."""
    height, width = disparity.shape
    if width < _CELL:
        return disparity
    cells = np.zeros((-(-height // _CELL), -(-width // _CELL), 3), np.float32)
    maps = tuple(np.ascontiguousarray(each) for each in (*views, disparity, occluded))
    run_in_spans(lambda rows: _sum_cells(*maps, rows.start, rows.stop, cells), len(cells))
    slopes, product, misfits = np.moveaxis(cv2.blur(cells, (_WINDOW, _WINDOW)) / _CELL**2, 2, 0)
    unexplained = np.maximum(misfits - product**2 / (slopes + _FLAT), 0)
    shift = (product / (slopes + _FLAT + _CAUTION * unexplained)).clip(-_LARGEST_SHIFT, _LARGEST_SHIFT)
    return disparity + cv2.resize(shift, None, fx=_CELL, fy=_CELL)[:height, :width]
