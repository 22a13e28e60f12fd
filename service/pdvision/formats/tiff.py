"""Reads TIFF, through tifffile and imagecodecs."""

import dataclasses
import io
import logging
import struct
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from pdvision.errors import InputError
from pdvision.formats import tiff_metadata, vips
from pdvision.formats.raster import Origin, Raster, damaged
from pdvision.limits import Limits
from pdvision.units import unit_of

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # Damage reaches the caller as an error.

_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_RUN_BYTES = 2**22
_JPEG = (6, 7)  # Its decoder turns YCbCr into RGB.


def _check_whole(file: tifffile.TiffFile, series: list[Any], data: bytes) -> None:
    """tifffile reads what it can of a damaged stack, and fills the rest with zeros."""
    if file.is_ome and any(page is None for part in series for page in part.pages):
        raise InputError("unsupported_file", "Some of its planes lie in other files. Save the stack as one file.")
    if series[0].kind == "imagej":
        return
    link = file.pages.next_page_offset
    broken_chain = link is None or struct.unpack_from(file.tiff.offsetformat, data, link)[0]
    if broken_chain or (file.is_imagej and (file.imagej_metadata or {}).get("images", 1) > len(file.pages)):
        raise damaged("TIFF")


def _full_size_series(file: tifffile.TiffFile) -> list[Any]:
    """Overviews, thumbnails and masks are left out. Several remain where pages were written one by one."""
    series = [part for part in file.series if not (part.keyframe.is_reduced or part.keyframe.is_mask)] or file.series[
        :1
    ]
    first = series[0]
    if any((part.shape, part.dtype, part.axes) != (first.shape, first.dtype, first.axes) for part in series):
        raise InputError(
            "unsupported_file", "The TIFF's pages differ in size or type, so they are no volume. Send one."
        )
    if len(series) > 1 and file.is_ome:
        raise InputError("unsupported_file", f"It holds {len(series)} separate images. Save each as a file.")
    return series


def _named_axes(series: list[Any]) -> tuple[str, tuple[int, ...]]:
    """One axis of pages without a name is depth. An axis of length 1 stays only where the file names it."""
    first = series[0]
    if "Y" not in first.axes:
        return "YX", (1, first.size)
    named = [axis if axis in "TZCYXS" else "Q" for axis in first.axes]
    sized = zip(["Q", *named], [len(series), *first.shape], strict=True)
    letters, shape = zip(*((axis, size) for axis, size in sized if size > 1 or axis not in "QS"), strict=True)
    axes = "".join(letters)
    return axes.replace("Q", "Z") if axes.count("Q") == 1 and "Z" not in axes else axes, shape


def _as_colours(values: NDArray[Any], page: tifffile.TiffPage, is_imagej: bool, nodata: float | None) -> NDArray[Any]:
    """(..., samples) as grey, RGB or bands, with the extra samples after them."""
    kind = page.photometric
    if kind == PHOTOMETRIC.PALETTE and not is_imagej:  # ImageJ's table only colours the display.
        table = np.asarray(page.colormap)
        colours = (table >> 8 if table.max() > 255 else table).astype(np.uint8).T[values[..., 0].astype(np.uint16)]
        known = [255 * (values != nodata)] if nodata is not None and values.shape[-1] == 1 else []
        return np.concatenate([colours, values[..., 1:], *known], -1, dtype=np.uint8, casting="unsafe")
    if np.ndim(page.bitspersample) == 0 and page.bitspersample < 8:
        values = values.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
    if kind == PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
        values[..., 0] = (2 ** max(page.bitspersample, 8) - 1) - values[..., 0]
    elif kind in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB) and values.dtype in (np.uint8, np.uint16):
        return vips.as_rgb(values, "cmyk" if kind == PHOTOMETRIC.SEPARATED else "lab", page.iccprofile)
    elif kind == PHOTOMETRIC.YCBCR and page.compression not in _JPEG and values.dtype == np.uint8:
        picture = Image.frombytes("YCbCr", (1, values.size // 3), values.tobytes())
        return np.array(picture.convert("RGB")).reshape(values.shape)
    elif kind not in (*_PLAIN, PHOTOMETRIC.PALETTE, PHOTOMETRIC.MINISWHITE) and page.compression not in _JPEG:
        raise InputError("unsupported_file", "Its colour space is not supported. Save it as grey or RGB.")
    return values


def _unpremultiplied(values: NDArray[Any], alpha: NDArray[Any]) -> NDArray[Any]:
    opaque = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    colours = np.divide(
        values * float(opaque), alpha[..., None], out=np.zeros(values.shape), where=alpha[..., None] > 0
    )
    return (colours if opaque == 1 else colours.round().clip(0, opaque)).astype(values.dtype)


def _mask(file: tifffile.TiffFile, values: NDArray[Any]) -> NDArray[Any] | None:
    """GDAL's page of valid pixels, as alpha."""
    for part in file.series:
        if part.keyframe.is_mask and part.shape == values.shape[:-1]:
            return ((part.asarray() > 0) * unit_of(values.dtype)).astype(values.dtype)
    return None


def _read(file: tifffile.TiffFile, data: bytes, limits: Limits) -> Raster:
    series = _full_size_series(file)
    page, (axes, shape) = series[0].keyframe, _named_axes(series)
    sizes = dict(zip(axes, shape, strict=True))
    space = tuple(size for axis, size in zip(axes, shape, strict=True) if axis in "ZQYX")
    limits.check_shape(space, sizes.get("S", 1))
    limits.check_stack(len(series) * series[0].nbytes)
    if page.is_tiled:
        limits.check_shape((page.tiledepth * page.tilelength, page.tilewidth), page.samplesperpixel)
    _check_whole(file, series, data)

    parts = [part.asarray(buffersize=_RUN_BYTES) for part in series]
    values = (parts[0] if len(parts) == 1 else np.stack(parts)).reshape(shape)
    del parts
    values = np.moveaxis(values, axes.index("S"), -1) if "S" in axes else values[..., None]
    fields = tiff_metadata.read(file, page)
    values, axes = _as_colours(values, page, file.is_imagej, fields["nodata"]), axes.replace("S", "")
    values = values.astype(np.float32) if values.dtype == np.float16 else values
    extra, alpha = page.extrasamples[-1] if page.extrasamples else None, _mask(file, values)
    if page.photometric == PHOTOMETRIC.PALETTE and values.shape[-1] == 4:  # Its no-data index has become alpha.
        extra, fields["nodata"] = EXTRASAMPLE.UNASSALPHA, None
    if extra in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA) and page.photometric != PHOTOMETRIC.CIELAB:
        values, alpha = values[..., :-1], values[..., -1]
        values = _unpremultiplied(values, alpha) if extra == EXTRASAMPLE.ASSOCALPHA else values
    has_samples = values.shape[-1] > 1
    raster = Raster(
        values if has_samples else values[..., 0],
        "tiff",
        alpha,
        pages=len(axes) > 2,
        colour_profile=None if page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB) else page.iccprofile,
        axes=axes + "S" * has_samples,
    ).upright(int(page.tags.valueof("Orientation", 1)))
    return dataclasses.replace(raster, **fields)


class _Interruptible(io.BytesIO):
    """tifffile seeks before each page and each run of strips, and has no other way to be stopped."""

    def __init__(self, data: bytes, limits: Limits) -> None:
        super().__init__(data)
        self._limits = limits

    def seek(self, offset: int, whence: int = 0, /) -> int:
        self._limits.go_on()
        return super().seek(offset, whence)


def decode(data: bytes, kind: Origin, limits: Limits) -> Raster:
    try:
        # OME-TIFF may name other files, which tifffile would look for on this host.
        with tifffile.TiffFile(_Interruptible(data, limits), _multifile=False) as file:
            return _read(file, data, limits)
    except (InputError, MemoryError):
        raise
    except Exception:  # tifffile and its codecs raise whatever the damage leads to.
        raise damaged("TIFF") from None
