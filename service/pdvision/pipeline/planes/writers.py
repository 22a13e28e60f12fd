"""The way out: a task's results become a raster in the input's layout, with the metadata that is still true."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import placeholder
from pdvision.devices import DeviceArray, device_of
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline.planes.axes import Index
from pdvision.pipeline.planes.missing import Mask, is_nodata
from pdvision.pipeline.planes.planes import Planes
from pdvision.pipeline.planes.rounding import Light, scattered_to_integers, to_integers
from pdvision.pipeline.planes.stack import ALL_COLOURS, Stack
from pdvision.units import unit_of

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class ImageWriter:
    """Collects an image in the input's own type or, with `dtype`, unrounded and in the API's units.

    Integers are rounded so that each region keeps its light. A task whose answer is a median, not a mean, sets
    `keep_light` to False.
    """

    def __init__(self, stack: Stack, dtype: str | None, keep_light: bool = True) -> None:
        self._stack = stack
        self._unit = stack.unit if dtype else 1
        self._keep_light = keep_light and stack.values.dtype.kind != "b"
        expected = self.expected(stack, dtype)
        alpha = expected.alpha
        if alpha is not None and dtype:
            alpha = (alpha / unit_of(alpha.dtype)).astype(dtype)
        values = np.empty(expected.values.shape, expected.values.dtype)
        self.raster = dataclasses.replace(expected, values=values, alpha=alpha)
        self._frames = stack.layout.arranged(values)

    @staticmethod
    def expected(stack: Stack, dtype: str | None) -> Raster:
        """Return the raster that a writer will fill, with values that take no memory."""
        source = stack.source
        if not dtype:
            return dataclasses.replace(source, values=placeholder(source.values.shape, source.values.dtype))
        if max(map(abs, stack.extremes)) > _LARGEST_FLOAT32:
            raise InputError("out_of_range", "The result is too large for float32. Leave dtype out.", "dtype")
        nodata = source.nodata
        if nodata is not None and math.isfinite(nodata):
            nodata = float(np.clip(nodata, -_LARGEST_FLOAT32, _LARGEST_FLOAT32))
        floats = dataclasses.replace(source, values=placeholder(source.values.shape, dtype), nodata=nodata)
        return floats.in_units(stack.unit) if stack.unit > 1 else floats

    def write(self, planes: Planes, result: DeviceArray) -> None:
        """Store the floats that a task made of `planes`, in their shape and units. One channel may serve for all.

        They are converted on their device and downloaded once. Missing pixels come back as they were.
        """
        device = device_of(result)
        result = device.xp.moveaxis(result, 1, -1)
        if self._frames.dtype.kind == "f":
            converted = self._to_floats(result)
        else:
            light = self._light(planes, result) if self._keep_light else None
            converted = to_integers(result, self._frames.dtype, self._stack.nodata, light)
        for index, frame in zip(planes.indices, device.download(converted), strict=True):
            self._frames[index][..., planes.colours] = frame
            self._put_back(index, self._stack.missing(index), planes.colours)

    def write_holes(self, index: Index, holes: Mask, fill: DeviceArray, still_missing: Mask | None) -> None:
        """Store a frame exactly as it was given, but for the (pixels, channels) floats of `fill` in its holes."""
        given = self._stack.values[index]
        if self._frames.dtype == given.dtype:
            self._frames[index] = given
        else:
            with np.errstate(over="ignore"):  # Markers may lie beyond float32.
                self._frames[index] = given / self._unit
            self._put_back(index, still_missing, ALL_COLOURS)
        if not len(fill):
            return
        if self._frames.dtype.kind == "f":
            converted = self._to_floats(fill)
        else:
            black = self._stack.series_of(index).scale.low
            converted = scattered_to_integers(fill, self._frames.dtype, self._stack.nodata, black)
        places = np.unravel_index(np.flatnonzero(holes), holes.shape)
        self._frames[index][places] = device_of(fill).download(converted)
        self._mark_known(index, holes)

    def make_opaque(self, index: Index, pixels: Mask) -> None:
        """Make these pixels of a frame opaque."""
        alpha = self.raster.alpha
        if alpha is None:
            return
        if alpha is self._stack.source.alpha:
            alpha = alpha.copy()
            self.raster = dataclasses.replace(self.raster, alpha=alpha)
        self._frame_of(alpha, index)[pixels] = unit_of(alpha.dtype)

    def _mark_known(self, index: Index, holes: Mask) -> None:
        """Take filled pixels out of the file's mask."""
        known = self.raster.known
        if known is None:
            return
        if known is self._stack.source.known:
            known = known.copy()
            self.raster = dataclasses.replace(self.raster, known=known)
        self._frame_of(known, index)[holes] = True

    def _frame_of(self, pixel_map: NDArray[Any], index: Index) -> NDArray[Any]:
        """Return a view of one frame of the alpha or the mask. Bands that are frames of their own share one."""
        each_value = pixel_map if pixel_map.shape == self.raster.values.shape else pixel_map[..., None]
        frames = self._stack.layout.arranged(each_value)
        return frames[tuple(min(place, length - 1) for place, length in zip(index, frames.shape, strict=False))]

    def _to_floats(self, result: DeviceArray) -> DeviceArray:
        dtype = self._frames.dtype
        if self._unit != 1:
            result = result / self._unit
        if dtype == np.float16:
            result = result.clip(float(np.finfo(dtype).min), float(np.finfo(dtype).max))
        return result.astype(dtype, copy=False)

    def _light(self, planes: Planes, result: DeviceArray) -> Light:
        """Describe the planes of a (batch, *space, channels) result for the rounding."""
        device = device_of(result)
        depth = math.prod(result.shape[1:-3])
        rows: list[tuple[float, int]] = []
        for index, scale in zip(planes.indices, planes.scales, strict=True):
            series = self._stack.series_of(index)
            number = 0
            for place, length in zip(index[len(series.key) :], series.shape, strict=True):
                number = number * length + place
            rows += [(scale.low, number * depth + plane) for plane in range(depth)]
        table = device.upload(np.array(rows, np.float64).reshape(*result.shape[:-3], 2))
        source = device.xp.moveaxis(device.upload(planes.values), 1, -1)[..., : result.shape[-1]]
        return Light(source, black=table[..., 0], plane_numbers=table[..., 1])

    def _put_back(self, index: Index, missing: Mask | None, colours: slice) -> None:
        if missing is None:
            return
        given = self._stack.values[index][..., colours][missing]
        if given.dtype != self._frames.dtype:
            given = self._markers_as_floats(given)
        self._frames[index][..., colours][missing] = given

    def _markers_as_floats(self, given: NDArray[Any]) -> NDArray[Any]:
        """Convert missing pixels for `dtype=float32`. A marker keeps its number, and other channels hold values."""
        floats = np.clip(given.astype(np.float64), -_LARGEST_FLOAT32, _LARGEST_FLOAT32)
        if self._stack.nodata is None:
            return floats / self._unit
        return np.where(is_nodata(given, self._stack.nodata), floats, floats / self._unit)


class DifferenceWriter:
    """Collects what a task took out of an image, as float32 in the API's units. It is 0 where pixels are missing."""

    def __init__(self, stack: Stack) -> None:
        self._unit = stack.unit
        expected = self.expected(stack)
        self.raster = dataclasses.replace(expected, values=np.empty(expected.values.shape, np.float32))
        self._frames = stack.layout.arranged(self.raster.values)

    @staticmethod
    def expected(stack: Stack) -> Raster:
        """Return the raster that a writer will fill, with values that take no memory."""
        values = placeholder(stack.source.values.shape, np.float32)
        source = stack.source.without_value_scale()
        return dataclasses.replace(source, values=values, alpha=None, colour_profile=None, nodata=None)

    def write(self, planes: Planes, result: DeviceArray) -> None:
        """Store `planes` less `result`, which is as for `ImageWriter.write`."""
        device = device_of(result)
        with np.errstate(over="ignore"):
            difference = device.upload(planes.values) - result
            difference /= self._unit
            difference = difference.astype(np.float32, copy=False)
        if planes.known is not None:
            difference = device.xp.where(device.upload(planes.known)[:, None], difference, np.float32(0))
        for index, frame in zip(planes.indices, device.download(device.xp.moveaxis(difference, 1, -1)), strict=True):
            self._frames[index][..., planes.colours] = frame
