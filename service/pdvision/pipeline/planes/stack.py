"""The way in: an input with named axes and missing pixels, read as `Planes` a few frames at a time."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.devices import CPU, Device
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.pipeline.planes.axes import Index, Layout, name_axes
from pdvision.pipeline.planes.missing import LARGEST_VALUE, Mask, check_finite, find_outlier, marked_pixels, union
from pdvision.pipeline.planes.planes import Frame, Planes, as_batch
from pdvision.pipeline.planes.scale import SAMPLE_SIZE, Scale, robust_scale, sample_of
from pdvision.solvers.filling import filled
from pdvision.units import unit_of

ALL_COLOURS = slice(None)


@dataclass(frozen=True)
class Series:
    """The frames of one item and one channel, along time and depth. They share a scale, so that nothing flickers."""

    key: Index  # its place along the stack's series axes
    shape: tuple[int, ...]  # its lengths along T and Z, as far as the stack has them as outer axes
    known_size: int  # how many of its values are known
    extremes: tuple[float, float]  # of the known values, or zeros if there are none
    scale: Scale

    @property
    def indices(self) -> list[Index]:
        """Its frames' places in the stack, with depth running fastest."""
        return [self.key + place for place in np.ndindex(self.shape)]


class Stack:
    """A checked input, which stays on the host in its own type until a task reads frames of it.

    A pixel is missing if a channel is NaN or `nodata`, if its alpha is 0, or if the file's mask says so.

    `volume` is the request's option. It is None for a task that works on planes: depth then counts frames.
    """

    def __init__(
        self, raster: Raster, field: str, axes: str | None, volume: bool | None, nodata: float | None, limits: Limits
    ) -> None:
        self._field = field
        named = name_axes(raster, field, axes, volume)
        self.layout = Layout.of(named, raster.values.shape, in_depth=volume is not None)
        one_picture = named in ("YX", "YXS")
        self.source = dataclasses.replace(
            raster,
            axes=raster.axes if one_picture and not axes else named,
            pages=not one_picture,
            nodata=raster.nodata if nodata is None else nodata,
        )
        self.values = self.layout.arranged(raster.values)  # (*outer, *space, channels)
        self.outer = self.values.shape[: len(self.layout.outer_axes)]
        self.space = self.values.shape[len(self.outer) : -1]
        self.channels = self.values.shape[-1]
        self.count = math.prod(self.outer)  # of frames
        self.frame_size = math.prod(self.space) * self.channels
        self.unit = unit_of(self.values.dtype)
        try:
            limits.check_shape(self.space, self.channels)
        except InputError as error:
            raise error.about(field) from None

        self.nodata = self.source.nodata
        self._alpha = self._arranged_map(raster.alpha)
        self._known = self._arranged_map(raster.known)
        self.warnings: list[str] = []
        self._survey(limits)
        self._judge_outlier(limits)

    def indices(self) -> Iterator[Index]:
        """Yield each frame's place, series by series."""
        return np.ndindex(self.outer)

    def series_of(self, index: Index) -> Series:
        """Return the series that a frame belongs to."""
        return self._series[index[: len(self.layout.series_axes)]]

    @property
    def series(self) -> list[Series]:
        return list(self._series.values())

    def missing(self, index: Index) -> Mask | None:
        """Return a frame's missing pixels, or None if it has none."""
        return self._find_missing(index) if self.has_holes else None

    def transparent(self, index: Index) -> Mask | None:
        """Return a frame's pixels whose alpha is 0, or None if it has none."""
        return _zeros_in(self._alpha, index)

    def alpha(self, index: Index) -> NDArray[Any] | None:
        """Return a frame's alpha in its own type, or None unless some pixel of the stack is fully transparent."""
        return None if self._alpha is None else self._alpha[index][..., 0]

    def read(self, indices: Sequence[Index], device: Device = CPU, colours: slice = ALL_COLOURS) -> Planes:
        """Return these frames on the device. They are uploaded together, in their own type."""
        on_host = as_batch([self.values[index][..., colours] for index in indices])
        frames = device.upload(np.moveaxis(on_host, 1, -1))
        scales = [self.series_of(index).scale for index in indices]
        masks = [self.missing(index) for index in indices]
        if all(mask is None for mask in masks):
            return Planes(device.xp.moveaxis(frames, -1, 1), None, indices, scales, colours)

        missing = device.upload(np.stack([np.zeros(self.space, bool) if mask is None else mask for mask in masks]))
        values = as_batch([filled(frame, holes) for frame, holes in zip(frames, missing, strict=True)])
        return Planes(values, ~missing, indices, scales, colours)

    def frame(self, index: Index, device: Device = CPU, colours: slice = ALL_COLOURS) -> Frame:
        """Return one frame on the device."""
        return self.read([index], device, colours).frames()[0]

    def _arranged_map(self, values: NDArray[Any] | None) -> NDArray[Any] | None:
        """Return the file's alpha or mask as (*outer, *space, one or all channels), or None if it hides nothing."""
        if values is None or values.all():
            return None
        shape = self.source.values.shape
        each_value = np.broadcast_to(values if values.shape == shape else values[..., None], shape)
        arranged = self.layout.arranged(each_value)
        is_same_in_all_channels = arranged.strides[-1] == 0
        return arranged[..., :1] if is_same_in_all_channels else arranged

    def _find_missing(self, index: Index) -> Mask | None:
        hidden = union(_zeros_in(self._alpha, index), _zeros_in(self._known, index))
        return union(hidden, marked_pixels(self.values[index], self.nodata))

    def _known_values(self, index: Index) -> NDArray[Any]:
        missing = self._find_missing(index)
        return self.values[index] if missing is None else self.values[index][~missing]

    def _survey(self, limits: Limits) -> None:
        """Find each series' range, the whole stack's extremes, and whether any pixel is missing."""
        self._series: dict[Index, Series] = {}
        for key in np.ndindex(self.outer[: len(self.layout.series_axes)]):
            limits.go_on()
            self._series[key] = self._survey_series(key)
        seen = [series for series in self._series.values() if series.known_size]
        if not seen:
            detail = "Every pixel is missing: NaN, the value of nodata, or transparent."
            raise InputError("not_finite", detail, self._field)
        self.extremes = min(series.extremes[0] for series in seen), max(series.extremes[1] for series in seen)
        self.has_holes = sum(series.known_size for series in seen) < self.values.size

    def _survey_series(self, key: Index) -> Series:
        shape = self.outer[len(key) :]
        sample_size = math.ceil(SAMPLE_SIZE / math.prod(shape))
        low, high = math.inf, -math.inf
        widest_frame = 0.0
        known_size = 0
        samples = []
        for place in np.ndindex(shape):
            known = self._known_values(key + place)
            if not known.size:
                continue
            frame_low, frame_high = float(known.min()), float(known.max())
            low, high = min(low, frame_low), max(high, frame_high)
            widest_frame = max(widest_frame, frame_high - frame_low)
            if max(-low, high) > LARGEST_VALUE:
                self._refuse_values(key + place)
            known_size += known.size
            samples.append(sample_of(known, sample_size))
        if not known_size:
            return Series(key, shape, 0, (0.0, 0.0), Scale(0, 0))
        scale = robust_scale(np.concatenate(samples), low, high)
        # A level that drifts from frame to frame is no contrast within one.
        return Series(key, shape, known_size, (low, high), Scale(scale.low, min(scale.span, widest_frame)))

    def _refuse_values(self, index: Index) -> None:
        missing = self._find_missing(index)
        values = self.values[index]
        check_finite(values if missing is None else np.where(missing[..., None], 0, values), self._field)

    def _judge_outlier(self, limits: Limits) -> None:
        """Take a customary marker for `nodata`, unless the file or the request names one. Warn of other outliers."""
        outlier = find_outlier(lambda: map(self._known_values, self.indices()), *self.extremes)
        if outlier is None:
            return
        if self.nodata is None and outlier.is_marker:
            self.nodata = outlier.value
            self._survey(limits)
            self.warnings.append(
                f"The value {outlier.value:.9g} lies far from all others, and was taken to mark missing pixels. "
                "If it is a measurement, set nodata=nan."
            )
        else:
            self.warnings.append(outlier.warning(self._field))


def _zeros_in(maps: NDArray[Any] | None, index: Index) -> Mask | None:
    if maps is None:
        return None
    zeros = (maps[index] == 0).any(-1)
    return zeros if zeros.any() else None
