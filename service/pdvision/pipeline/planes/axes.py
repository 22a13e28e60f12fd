"""What the axes of an input mean, and how they are arranged for a task.

N counts unrelated images, T is time, Z depth and C a microscope's channel. Y and X span a plane, and S holds the
samples of one pixel, such as red, green and blue.
"""

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from pdvision.errors import InputError
from pdvision.formats import Raster

AXIS_LETTERS = "NTZCYXS"
MOST_CHANNELS = 4  # More samples than this are separate bands, not the colours of one picture.
Index = tuple[int, ...]  # A frame's place along the outer axes.
_SERIES_AXES = "NCS"  # Frames that differ along these have nothing in common.
_SEQUENCE_AXES = "TZ"


@dataclass(frozen=True)
class Layout:
    """How an array with named axes splits into frames of (*space, channels).

    `outer_axes` count the frames: first the `series_axes`, and then time and, for a task on planes, depth.
    """

    axes: str
    series_axes: str
    outer_axes: str
    space_axes: str
    has_colours: bool

    @classmethod
    def of(cls, axes: str, shape: tuple[int, ...], in_depth: bool) -> "Layout":
        """Return the layout of an array. With `in_depth` the axis Z belongs to each frame."""
        has_colours = "S" in axes and shape[axes.index("S")] <= MOST_CHANNELS
        space_axes = "".join(axis for axis in axes if axis in ("ZYX" if in_depth else "YX"))
        remaining = set(axes) - set(space_axes)
        if has_colours:
            remaining.remove("S")
        series_axes = "".join(axis for axis in _SERIES_AXES if axis in remaining)
        sequence_axes = "".join(axis for axis in _SEQUENCE_AXES if axis in remaining)
        return cls(axes, series_axes, series_axes + sequence_axes, space_axes, has_colours)

    def arranged(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return a view as (*outer, *space, channels) of an array that is laid out as the input."""
        order = [self.axes.index(axis) for axis in self.outer_axes + self.space_axes]
        if self.has_colours:
            return values.transpose([*order, self.axes.index("S")])
        return values.transpose(order)[..., None]


def name_axes(raster: Raster, field: str, given: str | None, volume: bool | None) -> str:
    """Return a letter for each axis of an input: the caller's, else the file's, else those of one image or volume.

    `volume` is None for a task that has no such option.
    """
    shape = raster.values.shape
    if given and len(given) != len(shape):
        raise InputError("shape_mismatch", f"It names {len(given)} axes, and {field} has the shape {shape}.", "axes")
    axes = given or raster.axes
    if axes is None:
        return _axes_of_one_image(raster, field, volume)
    if not set(axes) <= set(AXIS_LETTERS) or len(set(axes)) < len(axes):
        detail = f"The file does not say what the axes of its shape {shape} are. Name them, as in axes=TZYX."
        raise InputError("missing_field", detail, "axes")
    if volume and "Z" not in axes:
        if given or axes[0] not in "NTC":
            raise InputError("invalid_shape", "It has no depth. A volume is a multi-page TIFF or an array.", field)
        return "Z" + axes[1:]
    if axes[-1] == "C" and "S" not in axes and shape[-1] <= MOST_CHANNELS:
        return axes[:-1] + "S"
    return axes


def _axes_of_one_image(raster: Raster, field: str, volume: bool | None) -> str:
    if volume and raster.is_picture:
        raise InputError("invalid_shape", "It is one picture. A volume is a multi-page TIFF or an array.", field)
    shape = raster.values.shape
    space_axes = "ZYX" if volume else "YX"
    if len(shape) == len(space_axes):
        return space_axes
    if len(shape) == len(space_axes) + 1 and math.prod(shape[len(space_axes) :]) <= MOST_CHANNELS:
        return space_axes + "S"

    sides = "depth, height, width" if volume else "height, width"
    detail = f"Its shape is {shape}, not ({sides}) or ({sides}, at most {MOST_CHANNELS} channels)."
    if len(shape) == 3 and shape[0] == 3:
        detail += " For RGB with its channels first, set axes=SYX."
    if len(shape) > 2 and volume is False:
        detail += " For a volume, set volume=true."
    if len(shape) > 2:
        detail += " For a stack, name its axes, as in axes=TYX, or axes=NYX for unrelated images."
    raise InputError("invalid_shape", detail, field)
