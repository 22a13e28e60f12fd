"""The sub-pixel step: a disparity's fraction, measured from the views, on any device.

Smoothed labels cling to whole pixels, which terraces a point cloud. One Lucas-Kanade step over a window moves them.
"""

import math

import numpy as np

from pdvision.devices import CPU, DeviceArray, device_of, namespace_of
from pdvision.solvers.stereo.views import box_mean
from pdvision.threads import run_in_spans

# Chosen on the validation scenes. Grey levels are in standard deviations of the view.
_CELL = 3  # Pixels a side. The step is computed once for each cell.
_WINDOW = 5  # cells a side
_EXPOSURE_WIDTH = 15  # Of the mean along the row that takes out unequal exposure.
_STRONG = 0.1  # A slope or a misfit of this size counts half, since it may be an edge in depth.
_FLAT = 1e-5  # The square of a slope that says nothing.
_CAUTION = 0.5  # How much the misfit that no shift explains shortens the step.
_LARGEST_SHIFT = 0.75
_BAND_PIXELS = 50_000  # On the CPU, so many go through all the steps while they are in the cache.


def _warped(right: DeviceArray, matches: DeviceArray) -> DeviceArray:
    """Return a grey view's values at those fractional places of each row."""
    xp = namespace_of(right)
    height, width = right.shape
    before = xp.minimum(xp.floor(matches), width - 2)
    places = before.astype(np.intp) + width * xp.arange(height)[:, None]
    flat = right.ravel()
    low = flat.take(places)
    return low + (matches - before) * (flat[1:].take(places) - low)


def _cell_means(values: DeviceArray) -> DeviceArray:
    """Return the mean of each cell. Those at the far borders are filled up with zeros."""
    xp = namespace_of(values)
    height, width = values.shape
    rows = xp.zeros((math.ceil(height / _CELL), width + -width % _CELL), np.float32)
    for offset in range(_CELL):
        part = values[offset::_CELL]
        rows[: len(part), :width] += part
    return sum(rows[:, offset::_CELL] for offset in range(_CELL)) / _CELL**2


def _moments(left: DeviceArray, right: DeviceArray, disparity: DeviceArray, occluded: DeviceArray) -> DeviceArray:
    """Return each cell's mean of slope², slope × misfit and misfit², once the right view is moved by the disparity."""
    xp = namespace_of(disparity)
    width = disparity.shape[1]
    matches = xp.arange(width, dtype=np.float32) - disparity
    matches_inside = matches.clip(0, width - 1)
    own = left.mean(0)
    other = _warped(right.mean(0), matches_inside)
    misfit = other - own
    misfit -= box_mean(misfit, 1, _EXPOSURE_WIDTH)
    both = own + other
    slope = xp.zeros_like(both)
    slope[:, 1:-1] = (both[:, 2:] - both[:, :-2]) / 4
    slope_squared = slope * slope
    misfit_squared = misfit * misfit
    counts = ~occluded & (matches == matches_inside)
    weight = counts * np.float32(_STRONG**2) / (_STRONG**2 + slope_squared + misfit_squared)
    return xp.stack([_cell_means(weight * product) for product in (slope_squared, slope * misfit, misfit_squared)])


def _moments_in_bands(
    left: DeviceArray, right: DeviceArray, disparity: DeviceArray, occluded: DeviceArray
) -> DeviceArray:
    height, width = disparity.shape
    rows = _CELL * math.ceil(_BAND_PIXELS / width / _CELL)
    bands = [slice(top, top + rows) for top in range(0, height, rows)]
    moments: list[DeviceArray] = [None] * len(bands)

    def measure(span: range) -> None:
        for index in span:
            band = bands[index]
            moments[index] = _moments(left[:, band], right[:, band], disparity[band], occluded[band])

    run_in_spans(measure, len(bands))
    return np.concatenate(moments, 1)


def _enlarged(cells: DeviceArray) -> DeviceArray:
    """Return a value for each pixel, interpolated between the middles of the cells."""
    xp = namespace_of(cells)
    for _ in range(2):  # Across, and down.
        around = xp.pad(cells.T, ((1, 1), (0, 0)), "edge")
        before, own, after = around[:-2], around[1:-1], around[2:]
        cells = xp.stack([own + (before - own) / _CELL, own, own + (after - own) / _CELL], 1).reshape(-1, own.shape[1])
    return cells


def with_subpixel_step(
    views: tuple[DeviceArray, DeviceArray], disparity: DeviceArray, occluded: DeviceArray
) -> DeviceArray:
    """Return the disparity after one Lucas-Kanade step, which shrinks where a shift explains little of the misfit."""
    xp = namespace_of(disparity)
    height, width = disparity.shape
    if width < _CELL:
        return disparity
    measure = _moments_in_bands if device_of(disparity) is CPU else _moments
    slopes, products, misfits = (box_mean(cells, _WINDOW, _WINDOW) for cells in measure(*views, disparity, occluded))
    unexplained = xp.maximum(misfits - products**2 / (slopes + _FLAT), 0)
    shift = products / (slopes + _FLAT + _CAUTION * unexplained)
    return disparity + _enlarged(shift.clip(-_LARGEST_SHIFT, _LARGEST_SHIFT))[:height, :width]
