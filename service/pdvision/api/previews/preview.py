"""Describes a file as the tasks read it, with its planes as pictures for the screen."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Json

from pdvision.api.previews import maps
from pdvision.api.previews.planes import Display, Slider
from pdvision.api.previews.results import ResultOptions, read_result
from pdvision.arrays import Floats
from pdvision.errors import InputError
from pdvision.formats import Format, Raster, check_format, default_format
from pdvision.limits import Limits
from pdvision.pipeline.batches import axes_of_batch
from pdvision.pipeline.planes import Stack
from pdvision.pipeline.planes.axes import name_axes
from pdvision.pipeline.sources import read_source
from pdvision.units import unit_of

_OFFERED: tuple[Format, ...] = ("png", "jpeg", "webp", "tiff", "pfm", "npy")
_MOST_BANDS = 16  # A last axis up to this long is more likely channels than a plane's width.
_CHANNELS_LAST = {3: ["YXC"], 4: ["ZYXC", "TYXC"], 5: ["TZYXC"]}  # by the number of axes
_FAINT_ALPHA = 0.5
_BAND_AS_ALPHA = (
    "The file marks its last band as transparency, so it is left unchanged and is not shown. "
    "If it is a measurement, save the file without that mark."
)


class PreviewOptions(ResultOptions):
    """How to read an input or, with `output_name`, a result. `volume` and `batch` mean what they do for a task."""

    volume: bool | None = None
    ranges: Json[list[tuple[float, float]]] | None = None  # of the preview that this one is compared with


class Description(BaseModel):
    """What the page needs to show a file, and to offer settings and formats that suit it."""

    axes: str
    shape: tuple[int, ...]
    width: int
    height: int
    sliders: list[Slider]
    step: int  # The planes hold every step-th row and column.
    stretches: list[list[tuple[float, float]]]  # each plane's
    ranges: list[tuple[float, float]]  # black and white of every channel, in the API's units
    legend: maps.Legend | None
    span: float  # of the usual values, in the API's units
    has_holes: bool
    formats: list[Format]  # those that can hold it, with the default first
    png_scale: int | None
    is_plain: bool  # A result of the same kind is an 8-bit PNG, which the page can show as it is.
    advice: list[str]


class Preview(NamedTuple):
    description: Description
    planes: list[bytes]  # as PNG, with the last slider running fastest
    values: Floats | None  # of a map, so that the page can tell the one under the pointer


def preview(data: bytes, options: PreviewOptions, limits: Limits) -> Preview:
    """Read an input or a result, and return its description and its planes."""
    raster = read_result(data, options, limits) if options.output_name else _read_input(data, options, limits)
    legend = None
    if options.output_name in maps.MAPS:
        limits.claim(maps.BYTES_PER_PIXEL * raster.values.size)
        shown, legend = maps.coloured_map(raster, options.output_name)
    else:
        shown = _without_infinity(raster)
    stack = _as_stack(shown, limits)
    display = Display(stack, options.ranges)
    limits.claim(2 * (raster.values.nbytes + shown.values.nbytes) + display.memory)
    planes = list(display.planes(None if _has_band_as_alpha(shown) else shown.alpha, limits))

    formats = _formats_for(raster)
    is_eight_bit_png = raster.values.dtype == np.uint8 and formats[0] == "png"
    description = Description(
        axes=stack.layout.axes,
        shape=shown.values.shape,
        width=display.width,
        height=display.height,
        sliders=display.sliders,
        step=display.step,
        stretches=[plane.stretch for plane in planes],
        ranges=display.ranges,
        legend=legend,
        span=max(series.scale.span for series in stack.series) / stack.unit,
        has_holes=stack.has_holes,
        formats=formats,
        png_scale=raster.png_scale,
        is_plain=is_eight_bit_png and not raster.pages and not stack.has_holes and display.step == 1,
        advice=[] if options.output_name else _advice(raster, options),
    )
    return Preview(description, [plane.png for plane in planes], raster.values.astype("<f4") if legend else None)


def _read_input(data: bytes, options: PreviewOptions, limits: Limits) -> Raster:
    """Return the file with the axes and the marker of holes that a task would take."""
    raster = read_source(data, "file", "stack", limits)
    try:
        if options.batch:
            axes = axes_of_batch(raster, "file", options.axes, options.volume)
        else:
            axes = name_axes(raster, "file", options.axes, options.volume)
    except InputError as error:
        if options.axes:
            raise
        detail = " ".join([*_advice_on_channels(raster.values.shape), error.detail])
        raise InputError(error.code, detail, error.field) from None
    nodata = raster.nodata if options.nodata is None else options.nodata
    return replace(raster, axes=axes, pages=axes not in ("YX", "YXS"), nodata=nodata)


def _as_stack(raster: Raster, limits: Limits) -> Stack:
    """Return the raster as planes. A task refuses one that is wholly transparent, but a cut-out may be."""
    if raster.alpha is not None and not raster.alpha.any():
        raster = replace(raster, alpha=None)
    return Stack(raster, "file", None, None, None, limits)


def _without_infinity(raster: Raster) -> Raster:
    """Return the raster with holes in place of infinite values, so that it can be shown before they are named."""
    values = raster.values
    if values.dtype.kind != "f" or not np.isinf(values).any():
        return raster
    return replace(raster, values=np.where(np.isinf(values), values.dtype.type(np.nan), values))


def _has_band_as_alpha(raster: Raster) -> bool:
    """Return whether a TIFF's alpha would leave next to nothing to see. Programs tag a fourth band so by default."""
    alpha = raster.alpha
    return raster.origin == "tiff" and alpha is not None and 0 < alpha.max() < _FAINT_ALPHA * unit_of(alpha.dtype)


def _advice(raster: Raster, options: PreviewOptions) -> list[str]:
    """Return sentences on settings that the file seems to need."""
    advice = []
    values = raster.values
    if not options.axes and raster.axes and raster.axes.endswith("X"):
        advice += _advice_on_channels(values.shape)
    if _has_band_as_alpha(raster):
        advice.append(_BAND_AS_ALPHA)
    if raster.nodata is None and values.dtype.kind == "f":
        infinite = values[np.isinf(values)]
        if infinite.size:
            advice.append(f"It holds infinite values. If they mark missing pixels, set nodata={infinite[0]}.")
    return advice


def _advice_on_channels(shape: tuple[int, ...]) -> list[str]:
    if len(shape) not in _CHANNELS_LAST or shape[-1] > _MOST_BANDS or min(shape[-3:-1]) <= shape[-1]:
        return []
    settings = " or ".join(f"axes={axes}" for axes in _CHANNELS_LAST[len(shape)])
    return [f"If the last axis holds {shape[-1]} channels, set {settings}."]


def _formats_for(raster: Raster) -> list[Format]:
    formats = []
    for kind in dict.fromkeys([default_format(raster), *_OFFERED]):
        with suppress(InputError):
            check_format(raster, kind)
            formats.append(kind)
    return formats
