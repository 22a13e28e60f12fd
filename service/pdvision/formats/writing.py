"""Writes results as files, and refuses a format that cannot hold one."""

import io
import math
from dataclasses import replace
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pdvision.errors import InputError
from pdvision.formats import netpbm, palettes, ply, png, tiff, vips
from pdvision.formats.metadata import exif
from pdvision.formats.raster import Raster

Format = Literal["png", "tiff", "npy", "pfm", "jpeg", "webp", "list", "ply"]
MEDIA_TYPES = {
    "png": "image/png",
    "tiff": "image/tiff",
    "npy": "application/x-npy",
    "pfm": "image/x-portable-floatmap",
    "jpeg": "image/jpeg",
    "webp": "image/webp",
    "ply": "application/x-ply",
}

# What each picture format can hold.
_TYPES = {
    "png": ("uint8", "uint16"),
    "tiff": ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float32", "float64"),
    "pfm": ("float32",),
    "jpeg": ("uint8",),
    "webp": ("uint8",),
}
_CHANNELS = {"png": (1, 2, 3, 4), "pfm": (1, 3), "jpeg": (1, 3), "webp": (1, 2, 3, 4)}
_LONGEST_SIDE = {"png": 1_000_000, "jpeg": 65_500, "webp": 16_383}
_LARGEST_UINT16 = 65_535
_LONGEST_JPEG_BLOCK = 65_504  # bytes of EXIF or XMP
_FULL_COLOUR_QUALITY = 90  # From this quality on, halving the colours' resolution would be the largest loss.


def default_format(result: Raster) -> Format:
    """Choose a format by the input's format and the result's type, and never by its values."""
    if result.cloud:
        return "ply"
    if result.origin in ("npy", "list", "tiff"):
        return result.origin
    if result.values.dtype.kind != "f":
        return "png"
    return "pfm" if result.origin == "pfm" and result.alpha is None else "tiff"


def _stored_type(result: Raster, kind: Format) -> str:
    if kind == "png" and result.png_scale:
        return "uint16"
    return "uint8" if result.values.dtype == bool else result.values.dtype.name


def _png_scale_fault(result: Raster) -> str | None:
    if result.png_scale is None:
        return None
    if result.png_scale == 0:
        return "disparities outside 0 to 255. Ask for tiff, pfm or npy, or narrow the range"
    largest = _LARGEST_UINT16 / result.png_scale
    sample = result.values[::4, ::4]
    if np.sum(sample > largest) > np.sum(sample <= largest):
        return f"values past {largest:g}, as most of these are. Ask for tiff, or give the baseline in a larger unit"
    return None


def _picture_fault(result: Raster, kind: Format) -> str | None:
    """Name what a picture format cannot hold of the result, and the way out."""
    if result.pages and kind != "tiff":
        return "a volume or a stack. Ask for tiff or npy"
    if kind == "png" and (fault := _png_scale_fault(result)):
        return fault
    if kind in ("jpeg", "webp") and result.exact:
        return "labels, since it changes values. Ask for png"
    dtype = _stored_type(result, kind)
    if dtype not in _TYPES[kind]:
        other = "dtype=float32" if kind in ("tiff", "pfm") and not result.exact else "tiff"
        return f"{dtype} values. Ask for npy, or for {other}"
    if kind == "jpeg" and (result.alpha is not None or result.known is not None):
        return "transparency. Ask for png or webp"
    space = result.values.shape[:2]
    channels = result.values.size // math.prod(space) + (result.alpha is not None)
    if kind in _CHANNELS and channels not in _CHANNELS[kind]:
        return f"{channels} channels. Ask for tiff or npy"
    if kind in ("png", "webp") and result.known is not None and result.alpha is None and channels not in (1, 3):
        return f"{channels} channels and a mask. Ask for tiff"
    if max(space) > _LONGEST_SIDE.get(kind, math.inf):
        return "so long a side. Ask for tiff or npy"
    return None


def check_format(result: Raster, kind: Format) -> None:
    """Raise an `InputError` if the format cannot hold the result."""
    if kind in ("npy", "list"):
        return
    fault: str | None
    if kind == "ply":
        fault = None if result.cloud else "an image. It is for the output points"
    elif result.cloud:
        fault = "points. Ask for ply or npy"
    else:
        fault = _picture_fault(result, kind)
    if fault:
        raise InputError("format_cannot_hold_result", f"{kind.upper()} cannot hold {fault}.", "format")


def losses(result: Raster, kind: Format) -> list[str]:
    """Return warnings of the values that this format will mark as unknown."""
    if kind != "png" or not result.png_scale:
        return []
    lost = np.count_nonzero(result.values > (_LARGEST_UINT16 + 0.5) / result.png_scale)
    if not lost:
        return []
    return [
        f"{lost:,} values lie past {_LARGEST_UINT16 / result.png_scale:g}, and are 0 in the PNG. A TIFF keeps them."
    ]


def _with_holes_marked(result: Raster, kind: Format) -> Raster:
    """Turn a mask, which only TIFF holds, into transparency or else into NaN."""
    if result.known is None or kind == "tiff":
        return result
    dtype = result.values.dtype
    if dtype.kind == "f":
        known = result.known if result.known.ndim == result.values.ndim else result.known[..., None]
        return replace(result, values=np.where(known, result.values, np.nan))
    if kind in ("png", "webp") and not result.exact:
        alpha = dtype.type(np.iinfo(dtype).max) if result.alpha is None else result.alpha
        return replace(result, alpha=result.known * alpha)
    return result


def _scaled_to_uint16(values: NDArray[Any], scale: int) -> NDArray[np.uint16]:
    """Readers of such files take 0 for unknown, so a true 0 becomes 1. Shares from 0 to 1 are always known."""
    least = 0 if scale == _LARGEST_UINT16 else 1
    with np.errstate(over="ignore"):
        scaled = np.rint(values * scale).clip(least)
    return np.where(scaled <= _LARGEST_UINT16, scaled, 0).astype(np.uint16)


def _pixels(result: Raster, kind: Format) -> NDArray[Any]:
    """Return the values with their alpha in the type that is stored, and without an axis of one sample."""
    pixels = np.atleast_2d(result.with_alpha())
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    elif kind == "png" and result.png_scale:
        pixels = _scaled_to_uint16(pixels, result.png_scale)
    ends_in_samples = result.axes.endswith("S") if result.axes else pixels.ndim > (3 if result.pages else 2)
    return pixels[..., 0] if ends_in_samples and pixels.shape[-1] == 1 else pixels


def _write_photo(stream: BinaryIO, result: Raster, kind: Format, quality: int) -> None:
    metadata = result.metadata
    options: dict[str, Any] = {"quality": quality, "icc_profile": result.colour_profile}
    # A WebP file has no other place for its resolution, and many programs look here first in a JPEG.
    blocks = {"exif": exif.with_resolution(metadata.exif, metadata.resolution), "xmp": metadata.xmp}
    for name, block in blocks.items():
        if block and (kind == "webp" or len(block) <= _LONGEST_JPEG_BLOCK):
            options[name] = block
    if kind == "webp":
        options["exact"] = True
    else:
        options["subsampling"] = "4:4:4" if quality >= _FULL_COLOUR_QUALITY else "4:2:0"
        dpi = metadata.resolution and metadata.resolution.dpi()
        if dpi and max(dpi) <= _LARGEST_UINT16:
            options["dpi"] = dpi
    Image.fromarray(_pixels(result, kind)).save(stream, kind, **options)


def _encode_png(result: Raster) -> bytes:
    if result.palette is not None:
        data = palettes.encode_png(result.values, result.palette)
    else:
        data = vips.encode_png(np.atleast_3d(_pixels(result, "png")), result.colour_profile)
    return png.with_metadata(data, result.metadata)


def write(stream: BinaryIO, result: Raster, kind: Format, quality: int = 95) -> None:
    """Write the result in this format. `quality` is for JPEG and WebP."""
    check_format(result, kind)
    result = _with_holes_marked(result, kind)
    if kind == "npy":
        np.save(stream, np.asarray(result.with_alpha(), order="C"), allow_pickle=False)
    elif kind == "ply":
        stream.write(ply.encode_ply(result.values))
    elif kind == "tiff":
        tiff.write(stream, result, _pixels(result, kind))
    elif kind == "pfm":
        stream.write(netpbm.encode_pfm(np.atleast_3d(_pixels(result, kind))))
    elif kind == "png":
        stream.write(_encode_png(result))
    else:
        _write_photo(stream, result, kind, quality)


def encode(result: Raster, kind: Format, quality: int = 95) -> bytes:
    """Return the bytes that `write` would write."""
    stream = io.BytesIO()
    write(stream, result, kind, quality)
    return stream.getvalue()
