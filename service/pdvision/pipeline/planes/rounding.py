"""Rounds results to integers so that each region keeps its light.

A noisy image holds levels between its integers: photon counts of 0 and 1 can have the mean 0.4. Once the noise is gone,
rounding each pixel to the nearest integer would turn that region into zeros. So there, and only there, pixels are
rounded up or down in an even pattern, in the proportion that keeps the mean.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdvision.devices import DeviceArray, device_of, namespace_of

_REGION_SIDE = 32  # pixels
_TOLERATED_SHARE = 0.02  # of a region's light, which rounding to the nearest may add or lose
_NEGLIGIBLE_SHIFT = 0.002  # levels
# The dither's steps from one plane, row and column to the next: the inverse golden ratio and the R2 sequence. They
# spread the thresholds evenly over any window, and over time.
_PLANE_STEP, _ROW_STEP, _COLUMN_STEP = 0.6180339887498949, 0.5698402909980532, 0.7548776662466927


@dataclass(frozen=True)
class Light:
    """What the rounding of (..., height, width, channels) needs to know in order to keep the light."""

    source: DeviceArray  # the input, in the same shape
    black: DeviceArray  # (...): the level from which each plane's light counts
    plane_numbers: DeviceArray  # (...): each plane's place in its series


def to_integers(
    values: DeviceArray, dtype: np.dtype[Any], nodata: float | None, light: Light | None = None
) -> DeviceArray:
    """Return (..., height, width, channels) floats in an integer type, none of them as `nodata`.

    Without `light`, each value becomes its nearest integer.
    """
    xp = namespace_of(values)
    result = xp.empty(values.shape, dtype)
    for rows in _bands(values):
        exact = xp.clip(values[..., rows, :, :], *_limits(dtype, nodata))
        rounded = xp.rint(exact)
        if light is not None:
            losing = _pixels_losing_light(exact, rounded, light.source[..., rows, :, :], light.black)
            if losing is not None:
                rounded = xp.where(losing, _dithered(exact, _thresholds(exact, rows.start, light)), rounded)
        result[..., rows, :, :] = _off_nodata(rounded, exact, nodata)
    return result


def scattered_to_integers(values: DeviceArray, dtype: np.dtype[Any], nodata: float | None, black: float) -> DeviceArray:
    """Return (pixels, channels) floats in an integer type. All the pixels count as one region."""
    xp = namespace_of(values)
    exact = xp.clip(values, *_limits(dtype, nodata))
    rounded = xp.rint(exact)
    losing = _loses_light(abs((rounded - exact).mean(0)), abs(exact.mean(0) - black))
    if dtype.kind != "b" and losing.any():
        thresholds = (_PLANE_STEP * xp.arange(len(exact))[:, None]) % 1
        rounded = xp.where(losing, _dithered(exact, thresholds), rounded)
    return _off_nodata(rounded, exact, nodata).astype(dtype)


def _limits(dtype: np.dtype[Any], nodata: float | None) -> tuple[int, int]:
    """Return the least and the greatest integer that a known pixel may become."""
    if dtype.kind == "b":
        return 0, 1
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if dtype.itemsize == 8:  # The largest 64-bit integers have no float.
        high = int(np.nextafter(float(high), 0))
    return (low + 1 if nodata == low else low), (high - 1 if nodata == high else high)


def _off_nodata(rounded: DeviceArray, exact: DeviceArray, nodata: float | None) -> DeviceArray:
    """Move each value that was rounded onto `nodata` to the nearer integer beside it."""
    if nodata is None or not abs(nodata) <= 2**64:
        return rounded
    xp = namespace_of(rounded)
    return xp.where(rounded == nodata, xp.where(exact < nodata, rounded - 1, rounded + 1), rounded)


def _bands(values: DeviceArray) -> list[slice]:
    """Return runs of whole rows of regions, of the size that suits the device."""
    height = values.shape[-3]
    rows = device_of(values).block_values * height / values.size
    step = _REGION_SIDE * math.ceil(rows / _REGION_SIDE)
    return [slice(top, top + step) for top in range(0, height, step)]


def _loses_light(shift: DeviceArray, light: DeviceArray) -> DeviceArray:
    return (shift > _TOLERATED_SHARE * light) & (shift > _NEGLIGIBLE_SHIFT)


def _pixels_losing_light(
    exact: DeviceArray, rounded: DeviceArray, source: DeviceArray, black: DeviceArray
) -> DeviceArray | None:
    """Return the pixels of the regions whose light `rounded` changes, or None if there are none."""
    xp = namespace_of(exact)
    light = abs(_region_means(exact) - black[..., None, None, None])
    if _TOLERATED_SHARE * light.min() >= 0.5:  # No rounding shifts a mean by more than half a level.
        return None
    shift = abs(_region_means(rounded - exact))
    losing = _loses_light(shift, light)
    if not losing.any():
        return None
    # Only noise carries light between the levels. A clean, flat ground must not come back speckled.
    grain = _region_means((source != xp.roll(source, 1, -2)).astype(np.float32))
    losing &= grain > shift / 2
    height, width = exact.shape[-3:-1]
    return xp.repeat(xp.repeat(losing, _REGION_SIDE, -2)[..., :width, :], _REGION_SIDE, -3)[..., :height, :, :]


def _region_means(values: DeviceArray) -> DeviceArray:
    """Return the mean of each region and channel of (..., height, width, channels)."""
    row_means = _run_means(values, values.ndim - 3)
    return _run_means(row_means, values.ndim - 2)


def _run_means(values: DeviceArray, axis: int) -> DeviceArray:
    """Return the mean of each run of a region's side along one axis. The last run may be shorter."""
    runs, rest = divmod(values.shape[axis], _REGION_SIDE)
    before = (slice(None),) * axis
    whole_runs = values[(*before, slice(runs * _REGION_SIDE))]
    split_shape = (*values.shape[:axis], runs, _REGION_SIDE, *values.shape[axis + 1 :])
    means = whole_runs.reshape(split_shape).sum(axis + 1) / _REGION_SIDE
    if not rest:
        return means
    last = values[(*before, slice(-rest, None))].sum(axis, keepdims=True) / rest
    return namespace_of(values).concatenate([means, last], axis)


def _thresholds(band: DeviceArray, top: int, light: Light) -> DeviceArray:
    """Return the dither's thresholds from 0 to 1. A pixel's channels share one, so grey stays grey."""
    xp = namespace_of(band)
    height, width = band.shape[-3:-1]
    planes = _PLANE_STEP * light.plane_numbers[..., None, None] % 1
    rows = _ROW_STEP * xp.arange(top, top + height)[:, None] % 1
    columns = _COLUMN_STEP * xp.arange(width) % 1
    sums = (planes + rows).astype(np.float32) + columns.astype(np.float32)
    return (sums - xp.floor(sums))[..., None]


def _dithered(exact: DeviceArray, thresholds: DeviceArray) -> DeviceArray:
    below = namespace_of(exact).floor(exact)
    return below + (exact - below > thresholds)
