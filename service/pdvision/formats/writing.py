"""Results to files."""

import io
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pdvision.errors import InputError
from pdvision.formats import exif, netpbm, palettes, ply, tiff_writing, vips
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

_TYPES = {
    "png": ("uint8", "uint16"),
    "tiff": ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float32", "float64"),
    "pfm": ("float32",),
    "jpeg": ("uint8",),
    "webp": ("uint8",),
}
_CHANNELS = {"png": (1, 2, 3, 4), "pfm": (1, 3), "jpeg": (1, 3), "webp": (1, 2, 3, 4)}
_LONGEST_SIDE = {"png": 1_000_000, "jpeg": 65_500, "webp": 16_383}
_LARGEST = 65_535  # in a 16-bit PNG
_LONGEST_EXIF = 65_533  # bytes, in a JPEG


def default_format(result: Raster) -> Format:
    """By the input's format and the result's type; never by its values."""
    if result.cloud:
        return "ply"
    if result.origin in ("npy", "list", "tiff"):
        return result.origin
    if result.origin == "pfm" and result.values.dtype.kind == "f" and result.alpha is None:
        return "pfm"
    return "tiff" if result.values.dtype.kind == "f" else "png"


def _stored_type(result: Raster, kind: Format) -> str:
    if kind == "png" and result.png_scale:
        return "uint16"
    return "uint8" if result.values.dtype == bool else result.values.dtype.name


def _mostly_too_large(values: NDArray[Any], scale: int) -> bool:
    sample = values[::4, ::4]
    return bool(np.sum(sample > _LARGEST / scale) > np.sum(sample <= _LARGEST / scale))


def check_format(result: Raster, kind: Format) -> None:
    if result.cloud != (kind == "ply") and kind not in ("npy", "list"):
        fault = "points. Ask for ply or npy" if result.cloud else "an image. It is for the output points"
        raise InputError("format_cannot_hold_result", f"{kind.upper()} cannot hold {fault}.", "format")
    if kind not in _TYPES:
        return
    dtype, space = _stored_type(result, kind), result.values.shape[:2]
    channels = result.values.size // int(np.prod(space)) + (result.alpha is not None)
    if result.pages and kind != "tiff":
        fault = "a volume or a stack. Ask for tiff or npy"
    elif kind == "png" and result.png_scale == 0:
        fault = "disparities outside 0 to 255. Ask for tiff, pfm or npy, or narrow the range"
    elif kind == "png" and result.png_scale and _mostly_too_large(result.values, result.png_scale):
        fault = f"values past {_LARGEST / result.png_scale:g}, as most of these are. Ask for tiff"
        fault += ", or give the baseline in a larger unit"
    elif kind in ("jpeg", "webp") and result.exact:
        fault = "labels, since it changes values. Ask for png"
    elif dtype not in _TYPES[kind]:
        other = "dtype=float32" if kind in ("tiff", "pfm") and not result.exact else "tiff"
        fault = f"{dtype} values. Ask for npy, or for {other}"
    elif kind == "jpeg" and result.alpha is not None:
        fault = "transparency. Ask for png or webp"
    elif kind in _CHANNELS and channels not in _CHANNELS[kind]:
        fault = f"{channels} channels. Ask for tiff or npy"
    elif max(space) > _LONGEST_SIDE.get(kind, np.inf):
        fault = "so long a side. Ask for tiff or npy"
    else:
        return
    raise InputError("format_cannot_hold_result", f"{kind.upper()} cannot hold {fault}.", "format")


def losses(result: Raster, kind: Format) -> list[str]:
    """Warnings of values that this format will mark as unknown."""
    if kind != "png" or not result.png_scale:
        return []
    lost = np.count_nonzero(result.values > (_LARGEST + 0.5) / result.png_scale)
    return [
        f"{lost:,} values lie past {_LARGEST / result.png_scale:g}, and are 0 in the PNG. A TIFF keeps them."
    ] * bool(lost)


def _pixels(result: Raster, kind: Format) -> NDArray[Any]:
    pixels, dtype = np.atleast_2d(result.with_alpha()), _stored_type(result, kind)
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    elif pixels.dtype != dtype:
        # Readers of such files take 0 for unknown, so a true 0 becomes 1. Shares from 0 to 1 are always known.
        with np.errstate(over="ignore"):
            scaled = np.rint(pixels * result.png_scale).clip(int(result.png_scale != _LARGEST))
        pixels = np.where(scaled <= _LARGEST, scaled, 0).astype(dtype)
    one_sample = result.axes[-1] == "S" if result.axes else pixels.ndim > 2 + result.pages
    return pixels[..., 0] if one_sample and pixels.shape[-1] == 1 else pixels


def _write_photo(stream: BinaryIO, result: Raster, kind: Format, quality: int) -> None:
    tags = result.exif if result.exif and len(result.exif) <= _LONGEST_EXIF else b""
    # Halving the colours' resolution would undo a high quality.
    options = {"subsampling": 0 if quality >= 90 else 2} if kind == "jpeg" else {"exact": True}
    picture = Image.fromarray(_pixels(result, kind))
    picture.save(stream, kind, quality=quality, exif=tags, icc_profile=result.colour_profile, **options)


def write(stream: BinaryIO, result: Raster, kind: Format, quality: int = 95) -> None:
    check_format(result, kind)
    if kind == "npy":
        np.save(stream, np.asarray(result.with_alpha(), order="C"), allow_pickle=False)
    elif kind == "ply":
        stream.write(ply.encode_ply(result.values))
    elif kind == "tiff":
        tiff_writing.write(stream, result, _pixels(result, kind))
    elif kind == "pfm":
        stream.write(netpbm.encode_pfm(np.atleast_3d(_pixels(result, kind))))
    elif kind != "png":
        _write_photo(stream, result, kind, quality)
    elif result.palette is not None:
        stream.write(palettes.encode_png(result.values, result.palette))
    else:
        png = vips.encode_png(np.atleast_3d(_pixels(result, kind)), result.colour_profile)
        stream.write(exif.into_png(png, result.exif))


def encode(result: Raster, kind: Format, quality: int = 95) -> bytes:
    write(stream := io.BytesIO(), result, kind, quality)
    return stream.getvalue()
