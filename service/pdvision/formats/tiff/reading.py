"""Reads a TIFF's pixels."""

import io
import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from pdvision.errors import InputError
from pdvision.formats.raster import Origin, Raster, damaged
from pdvision.formats.tiff import colours, lerc, tags
from pdvision.formats.tiff.axes import for_tasks, task_axes
from pdvision.formats.tiff.series import check_whole, file_axes, image_series
from pdvision.limits import Limits

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # Damage reaches the caller as an error.

Mask = NDArray[np.bool_]
_RUN_BYTES = 2**22  # tifffile reads this much between two chances to be stopped.
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


class _Interruptible(io.BytesIO):
    """A file that checks for cancellation. tifffile seeks before each page and each run of strips."""

    def __init__(self, data: bytes, limits: Limits) -> None:
        super().__init__(data)
        self._limits = limits

    def seek(self, offset: int, whence: int = 0, /) -> int:
        self._limits.go_on()
        return super().seek(offset, whence)


def _check_size(series: list[TiffPageSeries], axes: str, shape: tuple[int, ...], limits: Limits) -> None:
    page = series[0].keyframe
    space = tuple(size for axis, size in zip(axes, shape, strict=True) if axis in "ZQYX")
    limits.check_shape(space, shape[axes.index("S")] if "S" in axes else 1)
    limits.check_stack(len(series) * series[0].nbytes)
    if page.is_tiled:
        limits.check_shape((page.tiledepth * page.tilelength, page.tilewidth), page.samplesperpixel)


def _samples_last(parts: list[NDArray[Any]], axes: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """Join the series as (*other axes, samples)."""
    values = (parts[0] if len(parts) == 1 else np.stack(parts)).reshape(shape)
    return np.moveaxis(values, axes.index("S"), -1) if "S" in axes else values[..., None]


def _stored_values(
    series: list[TiffPageSeries], axes: str, shape: tuple[int, ...], data: bytes, limits: Limits
) -> tuple[NDArray[Any], Mask | None]:
    """Return the values as (*other axes, samples), and the pixels that the compression marks as known."""
    if series[0].keyframe.compression != COMPRESSION.LERC:
        return _samples_last([part.asarray(buffersize=_RUN_BYTES) for part in series], axes, shape), None
    decoded = [lerc.read(part, data, limits) for part in series]
    values = _samples_last([part for part, _ in decoded], axes, shape)
    masks = [mask for _, mask in decoded if mask is not None]
    if not masks:
        return values, None
    return values, np.asarray(_samples_last(masks, axes, shape).all(-1))


def _gdal_mask(file: TiffFile, shape: tuple[int, ...]) -> Mask | None:
    for part in file.series:
        if part.keyframe.is_mask and part.shape == shape:
            return part.asarray() > 0
    return None


def _known_to_all(masks: list[Mask | None]) -> Mask | None:
    """Return the pixels that no mask marks as a hole, or None if that is all of them."""
    with_holes = [mask for mask in masks if mask is not None and not mask.all()]
    return np.logical_and.reduce(with_holes) if with_holes else None


def _split_alpha(values: NDArray[Any], page: TiffPage) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Take the last sample off (..., samples) if the file says that it is alpha."""
    extra = page.extrasamples[-1] if page.extrasamples else None
    if extra not in _ALPHAS or values.shape[-1] == 1 or page.photometric == PHOTOMETRIC.CIELAB:
        return values, None
    values, alpha = values[..., :-1], values[..., -1]
    if extra == EXTRASAMPLE.ASSOCALPHA:
        values = colours.unpremultiplied(values, alpha)
    return values, alpha


def _read(file: TiffFile, data: bytes, limits: Limits) -> Raster:
    series, warning = image_series(file)
    page = series[0].keyframe
    axes, shape = file_axes(file, series)
    _check_size(series, axes, shape, limits)
    check_whole(file, series, data)

    values, lerc_mask = _stored_values(series, axes, shape, data, limits)
    axes, shape = axes.replace("S", ""), values.shape[:-1]
    masks = [lerc_mask, _gdal_mask(file, shape)]
    nodata = tags.nodata(page)
    is_indexed = colours.holds_indices(file, page)
    if nodata is not None and (is_indexed or page.photometric == PHOTOMETRIC.MINISWHITE):
        masks.append(values[..., 0] != nodata)  # The stored value is about to become another.
        nodata = None
    known = _known_to_all(masks)
    values = colours.looked_up(values, page) if is_indexed else colours.converted(values, page)
    values, alpha = _split_alpha(for_tasks(values, axes), page)

    has_samples = values.shape[-1] > 1
    raster = Raster(
        values if has_samples else values[..., 0],
        "tiff",
        alpha,
        known=None if known is None else for_tasks(known, axes),
        nodata=nodata,
        axes=task_axes(axes, shape)[0] + ("S" if has_samples else ""),
        pages=len(axes) > 2,
        colour_profile=None if page.photometric in colours.INKS_AND_LAB else page.iccprofile,
        cfa=None if has_samples else tags.bayer_pattern(page),
        metadata=tags.metadata(file, data, series, axes, shape),
        warning=warning,
    )
    return raster.upright(int(page.tags.valueof("Orientation", 1)))


def decode(data: bytes, kind: Origin, limits: Limits) -> Raster:
    """Read a TIFF of any flavour."""
    try:
        # OME-TIFF may name other files, which tifffile would look for on this host.
        with TiffFile(_Interruptible(data, limits), _multifile=False) as file:
            return _read(file, data, limits)
    except (InputError, MemoryError):
        raise
    except Exception:  # tifffile and its codecs raise whatever the damage leads to.
        raise damaged("TIFF") from None
