"""An input with named axes and missing pixels, as the frames that a task works on one after another."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import blocks, placeholder
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.pipeline.images import LARGEST_VALUE, MOST_CHANNELS, check_finite
from pdvision.pipeline.missing import Mask, missing_pixels, untagged_marker
from pdvision.solvers.filling import filled
from pdvision.units import unit_of

Index = tuple[int, ...]
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Frame:
    """`values` is (*space, channels). Missing pixels are filled from their surroundings."""

    values: NDArray[Any]
    missing: Mask | None

    @property
    def known(self) -> NDArray[Any]:
        return self.values if self.missing is None else self.values[~self.missing]


def _axes_of(raster: Raster, field: str, given: str | None, volume: bool | None) -> str:
    """A letter for each axis of the values. S is the colours of one pixel."""
    shape = raster.values.shape
    axes = given or raster.axes
    if given and len(given) != len(shape):
        raise InputError("shape_mismatch", f"It names {len(given)} axes, and {field} has the shape {shape}.", "axes")
    if axes is None:
        if volume and raster.is_picture:
            raise InputError("invalid_shape", "It is one picture. A volume is a multi-page TIFF or an array.", field)
        axes = "ZYX" if volume else "YX"
        if len(shape) not in (len(axes), len(axes) + 1) or math.prod(shape[len(axes) :]) > MOST_CHANNELS:
            wanted = "depth, " * bool(volume) + "height, width"
            hint = " For a volume, set volume=true." if volume is False and len(shape) > 2 else ""
            hint += " For a stack, name its axes, as in axes=TYX." * (len(shape) > 2)
            detail = f"Its shape is {shape}, not ({wanted}) or ({wanted}, at most {MOST_CHANNELS} channels).{hint}"
            raise InputError("invalid_shape", detail, field)
        return (axes + "S")[: len(shape)]
    if not set(axes) <= set("NTZCYXS") or len(set(axes)) < len(axes):
        detail = f"The file does not say what the axes of its shape {shape} are. Name them, as in axes=TZYX."
        raise InputError("missing_field", detail, "axes")
    if volume and "Z" not in axes:
        if given or axes[0] not in "TC":
            raise InputError("invalid_shape", "It has no depth. A volume is a multi-page TIFF or an array.", field)
        return "Z" + axes[1:]
    return axes[:-1] + "S" if axes[-1] == "C" and "S" not in axes and shape[-1] <= MOST_CHANNELS else axes


class Stack:
    """`volume` is None for a task that works on planes: depth is then one more axis of separate frames."""

    def __init__(
        self, raster: Raster, field: str, axes: str | None, volume: bool | None, nodata: float | None, limits: Limits
    ) -> None:
        self.axes, self._field = _axes_of(raster, field, axes, volume), field
        self.nodata, self.unit = raster.nodata if nodata is None else nodata, unit_of(raster.values.dtype)
        sizes = dict(zip(self.axes, raster.values.shape, strict=True))
        self.space_axes = "".join(axis for axis in self.axes if axis in ("YX" if volume is None else "ZYX"))
        self._colours = "S" if sizes.get("S", math.inf) <= MOST_CHANNELS else ""
        self.outer_axes = "".join(axis for axis in "NCSTZ" if axis in sizes.keys() - {*self.space_axes, self._colours})
        one_picture = self.axes in ("YX", "YXS")
        self.source = dataclasses.replace(
            raster, axes=raster.axes if one_picture and not axes else self.axes, pages=not one_picture
        )
        self.values = self.arranged(raster.values)
        self.outer, self.space = self.values.shape[: len(self.outer_axes)], self.values.shape[len(self.outer_axes) : -1]
        self.count, self.frame_size = math.prod(self.outer), math.prod(self.values.shape[len(self.outer) :])
        try:
            limits.check_shape(self.space, self.values.shape[-1])
        except InputError as error:
            raise error.about(field) from None
        self.extremes, self.has_holes, self.warnings = self._survey()

    def _survey(self) -> tuple[tuple[float, float], bool, list[str]]:
        """The known values' extremes, whether any are missing, and a warning of one that may be meant so."""
        low, high, holes, warning = math.inf, -math.inf, False, None
        for index in self.indices():
            values = self.values[index]
            if (missing := missing_pixels(values, self.nodata)) is not None:
                values, holes = values[~missing], True
            if values.size:
                extremes = float(values.min()), float(values.max())
                if values.dtype.kind == "f" and max(map(abs, extremes)) > LARGEST_VALUE:
                    check_finite(
                        values if missing is None else np.where(missing[..., None], 0, self.values[index]), self._field
                    )
                low, high = min(low, extremes[0]), max(high, extremes[1])
                warning = warning or untagged_marker(values, extremes, self._field)
        if low > high:
            raise InputError("not_finite", "Every pixel is missing: NaN, or the value of nodata.", self._field)
        return (low, high), holes, [warning] if warning else []

    def arranged(self, values: NDArray[Any]) -> NDArray[Any]:
        """A view as (*outer, *space, channels) of an array that is laid out as the source."""
        view = values.transpose([self.axes.index(axis) for axis in self.outer_axes + self.space_axes + self._colours])
        return view if self._colours else view[..., None]

    def indices(self) -> Iterator[Index]:
        return np.ndindex(self.outer)

    def frame(self, index: Index) -> Frame:
        values = self.values[index]
        missing = missing_pixels(values, self.nodata) if self.has_holes else None
        return Frame(values if missing is None else filled(values, missing), missing)

    def transparent(self, index: Index) -> Mask | None:
        """Where the frame's alpha is 0. The colours there are whatever a program left behind."""
        if self.source.alpha is None:
            return None
        alpha, shape = self.source.alpha, self.source.values.shape
        hidden = (
            self.arranged(np.broadcast_to(alpha if alpha.shape == shape else alpha[..., None], shape))[index][..., 0]
            == 0
        )
        return hidden if hidden.any() else None

    def unseen(self, index: Index) -> Mask | None:
        """The frame's missing and transparent pixels."""
        missing = missing_pixels(self.values[index], self.nodata) if self.has_holes else None
        hidden = self.transparent(index)
        return missing if hidden is None else hidden if missing is None else missing | hidden

    def visible_frame(self, index: Index) -> Frame:
        values, unseen = self.values[index], self.unseen(index)
        return Frame(values if unseen is None else filled(values, unseen), unseen)

    def store_difference(
        self, out: NDArray[np.float32], index: Index, colours: slice, frame: Frame, result: NDArray[Any]
    ) -> None:
        """The frame less `result`, in the API's units, into an array that is laid out as the source."""
        target = self.arranged(out)[index][..., colours]
        with np.errstate(over="ignore"):
            for part in blocks(result):
                target[part] = (frame.values[part] - result[part]) / self.unit
        if frame.missing is not None:
            target[frame.missing] = 0

    def expected(self, dtype: str | None) -> Raster:
        values = placeholder(self.source.values.shape, dtype or self.values.dtype)
        nodata = self.nodata
        if dtype and nodata and math.isfinite(nodata):
            nodata = float(np.clip(nodata, -_LARGEST_FLOAT32, _LARGEST_FLOAT32))
        return dataclasses.replace(self.source, values=values, nodata=nodata).in_units(self.unit if dtype else 1)


class StackResult:
    """In the input's own type or, with `dtype`, unrounded and in the API's units."""

    def __init__(self, stack: Stack, dtype: str | None) -> None:
        self._stack, self._unit, source = stack, stack.unit if dtype else 1, stack.source
        alpha = source.alpha if source.alpha is None or not dtype else (source.alpha / stack.unit).astype(dtype)
        values = np.empty(source.values.shape, dtype or source.values.dtype)
        self.raster = dataclasses.replace(stack.expected(dtype), values=values, alpha=alpha)

    def store(
        self, index: Index, result: NDArray[np.floating], missing: Mask | None, colours: slice = slice(None)
    ) -> None:
        """`result` is in the units of the stack's values. Missing pixels come back as they were."""
        target = self._stack.arranged(self.raster.values)[index][..., colours]
        self._convert(result, target)
        self._restore(index, missing, colours)

    def patch(self, index: Index, holes: Mask, values: NDArray[np.floating], missing: Mask | None) -> None:
        """The frame exactly as it was given, but for the (pixels, channels) `values` in its holes."""
        target, given = self._stack.arranged(self.raster.values)[index], self._stack.values[index]
        if target.dtype == given.dtype:
            target[:] = given
        else:
            with np.errstate(over="ignore"):  # Of the marks of missing pixels.
                self._convert(given, target)
            self._restore(index, missing, slice(None))
        if len(values):
            self._convert(values, converted := np.empty(values.shape, target.dtype))
            target[np.unravel_index(np.flatnonzero(holes), holes.shape)] = converted

    def show_transparent(self) -> None:
        """Pixels whose alpha is 0 become opaque."""
        if (alpha := self.raster.alpha) is not None:
            self.raster = dataclasses.replace(
                self.raster, alpha=np.where(alpha, alpha, alpha.dtype.type(unit_of(alpha.dtype)))
            )

    def _convert(self, result: NDArray[Any], target: NDArray[Any]) -> None:
        own = target.dtype
        if own.kind != "f":
            low, high = (0, 1) if own.kind == "b" else (np.iinfo(own).min, np.iinfo(own).max)
            # The largest 64-bit integers have no float.
            high = high if own.itemsize < 8 else int(np.nextafter(float(high), 0))
            for part in blocks(result):
                target[part] = np.clip(self._rounded(result[part]), low, high)
        elif own != self._stack.values.dtype and max(map(abs, self._stack.extremes)) > _LARGEST_FLOAT32:
            raise InputError("out_of_range", "The result is too large for float32. Leave dtype out.", "dtype")
        elif own == np.float16:
            target[:] = np.clip(result, np.finfo(own).min, np.finfo(own).max)
        else:
            np.divide(result, self._unit, out=target, casting="same_kind")

    def _restore(self, index: Index, missing: Mask | None, colours: slice) -> None:
        target = self._stack.arranged(self.raster.values)[index][..., colours]
        if missing is not None:
            given = self._stack.values[index][..., colours][missing]
            if given.dtype != target.dtype:  # A pixel's other channels may hold values.
                marks = np.clip(given, -_LARGEST_FLOAT32, _LARGEST_FLOAT32) if given.dtype.kind == "f" else given
                given = np.where(given == self._stack.nodata, marks, marks / self._unit)
            target[missing] = given

    def _rounded(self, values: NDArray[np.floating]) -> NDArray[np.floating]:
        """To the nearest integer that does not mark a pixel as missing."""
        rounded, nodata = np.rint(values), self._stack.nodata
        if nodata is not None and abs(nodata) <= 2**64:
            rounded += (rounded == nodata) * np.where(values < nodata, -1, 1).astype(rounded.dtype)
        return rounded
