"""Reads a task's result back from its file, so that it can be shown or written in another format."""

from dataclasses import replace

from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.pipeline.options import ImageOptions
from pdvision.pipeline.pictures import PALETTE
from pdvision.pipeline.sources import read_source

# The factors by which a 16-bit PNG holds these outputs.
_PNG_SCALES = {"disparity": 256, "depth": 1000, "matte": 65535}
_PNG_LEVELS = 2**16


class ResultOptions(ImageOptions):
    """What a result's file does not say of itself. `axes` and `nodata` are those of the task's input."""

    output_name: str | None = None


def read_result(data: bytes, options: ResultOptions, limits: Limits) -> Raster:
    """Return an output as its task made it."""
    name = options.output_name
    raster = read_source(data, "file", "labels" if name == "labels" else "stack", limits)
    if name == "image" and options.nodata is not None:
        raster = replace(raster, nodata=options.nodata)
    if name == "labels":
        labels = raster.values if raster.indices is None else raster.indices
        raster = replace(raster, values=labels, palette=PALETTE, exact=True)
    if name == "occluded":
        raster = replace(raster, values=raster.values != 0, exact=True)
    if name == "cutout" and raster.origin == "npy":
        raster = _with_alpha_apart(raster)
    if name in _PNG_SCALES or name == "psf":
        raster = replace(raster, png_scale=_png_scale(raster, name), metadata=raster.metadata.geometry())
    if raster.origin == "npy" and options.axes:
        dimensions = raster.values.ndim
        axes = _axes_of_kernel(options.axes, dimensions) if name == "psf" else _axes_like(options.axes, dimensions)
        raster = replace(raster, axes=axes, pages=axes not in ("YX", "YXS"))
    return raster


def in_order_of(raster: Raster, input_axes: str | None) -> Raster:
    """Return a result with its axes in the input's order, as a .npy file has them. A TIFF puts Y, X and S last."""
    if not raster.axes or not input_axes or sorted(raster.axes) != sorted(input_axes) or raster.axes == input_axes:
        return raster
    if raster.alpha is not None or raster.known is not None:
        return raster  # These follow the file's own order.
    order = [raster.axes.index(axis) for axis in input_axes]
    return replace(raster, values=raster.values.transpose(order), axes=input_axes)


def _with_alpha_apart(raster: Raster) -> Raster:
    colours = raster.values[..., :-1]
    return replace(raster, values=colours[..., 0] if colours.shape[-1] == 1 else colours, alpha=raster.values[..., -1])


def _png_scale(raster: Raster, name: str) -> int:
    """Return the output's factor, or 0 for disparities that a PNG cannot hold."""
    if name == "psf":  # Its peak is white.
        return max(int((_PNG_LEVELS - 1) / raster.values.max()), 1)
    scale = _PNG_SCALES[name]
    is_outside = (raster.values < 0) | (raster.values >= _PNG_LEVELS / scale)
    return 0 if name == "disparity" and is_outside.any() else scale


def _axes_of_kernel(input_axes: str, dimensions: int) -> str:
    """Return the axes of `psf`, which has a kernel for each image and channel. Colours and times share one."""
    axes = "".join(axis for axis in "NCSZYX" if axis in input_axes)
    return axes if dimensions == len(axes) else axes.replace("S", "")


def _axes_like(input_axes: str, dimensions: int) -> str:
    """Return the axes of an output that may have lost the input's colours, as labels do, or gained some."""
    if dimensions == len(input_axes):
        return input_axes
    without_colours = input_axes.replace("S", "")
    return without_colours if dimensions == len(without_colours) else without_colours + "S"
