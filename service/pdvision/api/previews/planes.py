"""An image or a stack as 8-bit PNG planes for the screen."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from pdvision.api.previews.ranges import RGB, Ranges, display_ranges
from pdvision.arrays import blocks
from pdvision.errors import TooLargeError
from pdvision.formats import Raster, encode
from pdvision.limits import Limits
from pdvision.pipeline.planes import Index, Stack
from pdvision.units import unit_of

_WHITE = 255
_MOST_PLANES = 10_000
_MOST_PIXELS = 64_000_000  # Of all planes together. Beyond it, only every few rows and columns are shown.
_LONGEST_SIDE = 16_384  # of a browser's canvas
_COPIES = 3  # Of each byte of a plane: as pixels, as PNG, and in the answer.


class Slider(BaseModel):
    """An axis along which the page steps through planes."""

    name: str
    length: int
    axis: int  # its place in the array
    splits_pixel: bool = False  # It steps through the samples of one pixel, which a task takes together.


class Plane(NamedTuple):
    """One picture on the screen."""

    png: bytes
    stretch: list[tuple[float, float]]  # Black and white of each colour, or nothing if the values are as they are.


class Display:
    """How a stack is shown. With `like`, its ranges are another's, so that a result compares with its input."""

    def __init__(self, stack: Stack, like: list[tuple[float, float]] | None) -> None:
        self._stack = stack
        self._splits_pixel = stack.channels not in (1, RGB)
        self.sliders = self._sliders()
        count = math.prod(slider.length for slider in self.sliders)
        if count > _MOST_PLANES:
            detail = f"It has {count:,} planes, and the playground shows {_MOST_PLANES:,}. Check the axes, or split it."
            raise TooLargeError("too_large", detail, "file")

        self.height = stack.space[stack.layout.space_axes.index("Y")]
        self.width = stack.space[stack.layout.space_axes.index("X")]
        pixels = count * self.height * self.width
        self.step = math.ceil(max(math.sqrt(pixels / _MOST_PIXELS), max(stack.space) / _LONGEST_SIDE))
        self.memory = _COPIES * (RGB + 1) * pixels // self.step**2 + 2 * stack.frame_size * stack.values.itemsize

        if like and len(like) == len(stack.series) * stack.channels:
            ranges = list(stack.unit * np.reshape(like, (-1, stack.channels, 2)))
        else:
            ranges = [display_ranges(stack, series) for series in stack.series]
        self._ranges = {series.key: own for series, own in zip(stack.series, ranges, strict=True)}

    @property
    def ranges(self) -> list[tuple[float, float]]:
        """Black and white of every channel, in the API's units."""
        unit = self._stack.unit
        return [(low / unit, high / unit) for ranges in self._ranges.values() for low, high in ranges]

    def planes(self, alpha: NDArray[Any] | None, limits: Limits) -> Iterator[Plane]:
        """Yield the planes, with the last slider running fastest. Missing pixels are transparent."""
        stack = self._stack
        parts = [slice(band, band + 1) for band in range(stack.channels)] if self._splits_pixel else [slice(None)]
        profile = None if self._splits_pixel else stack.source.colour_profile
        for index in stack.indices():
            opacity = self._opacity(index, alpha)
            for part in parts:
                limits.go_on()
                ranges = self._ranges[stack.series_of(index).key][part]
                picture = Raster(self._levels(index, part, ranges), alpha=opacity, colour_profile=profile)
                is_stretched = (ranges != (0, stack.unit)).any()
                yield Plane(encode(picture, "png"), ranges.tolist() if is_stretched else [])

    def _sliders(self) -> list[Slider]:
        stack = self._stack
        axes = stack.layout.axes
        bands = "Band" if "C" in axes else "C"
        sliders = [
            Slider(name=bands if axis == "S" else axis, length=length, axis=axes.index(axis))
            for axis, length in zip(stack.layout.outer_axes, stack.outer, strict=True)
            if length > 1
        ]
        if self._splits_pixel:
            sliders.append(Slider(name=bands, length=stack.channels, axis=axes.index("S"), splits_pixel=True))
        return sliders

    def _on_screen(self, plane: NDArray[Any]) -> NDArray[Any]:
        """Return the rows and columns that are shown, with Y running down."""
        shown = plane[:: self.step, :: self.step]
        return shown.swapaxes(0, 1) if self._stack.layout.space_axes == "XY" else shown

    def _levels(self, index: Index, part: slice, ranges: Ranges) -> NDArray[np.uint8]:
        stack = self._stack
        values = self._on_screen(stack.values[index][..., part])
        if stack.source.palette is not None:
            return stack.source.palette.take(values[..., 0].astype(np.intp), 0, mode="clip")
        if values.dtype == np.uint8 and (ranges == (0, _WHITE)).all():
            return values
        black, white = ranges.T
        span = np.where(white > black, white - black, 1)
        levels = np.empty(values.shape, np.uint8)
        for rows in blocks(values):
            shares = (values[rows].clip(black, black + span) - black) / span
            levels[rows] = np.rint(_WHITE * np.nan_to_num(shares))
        return levels

    def _opacity(self, index: Index, alpha: NDArray[Any] | None) -> NDArray[np.uint8] | None:
        stack = self._stack
        missing = stack.missing(index)
        if alpha is None:
            return None if missing is None else ~self._on_screen(missing) * np.uint8(_WHITE)
        shape = stack.source.values.shape
        each_value = np.broadcast_to(alpha if alpha.shape == shape else alpha[..., None], shape)
        shares = self._on_screen(stack.layout.arranged(each_value)[index][..., 0]) / np.float32(unit_of(alpha.dtype))
        opacity = np.rint(_WHITE * np.nan_to_num(shares).clip(0, 1)).astype(np.uint8)
        return opacity if missing is None else opacity * ~self._on_screen(missing)
