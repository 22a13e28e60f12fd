"""Results to files."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError
from pdvision.formats import netpbm, npy, palettes, vips
from pdvision.formats.raster import Raster

Format = Literal["png", "tiff", "npy", "pfm", "list"]
MEDIA_TYPES = {"png": "image/png", "tiff": "image/tiff", "npy": "application/x-npy", "pfm": "image/x-portable-floatmap"}

_TYPES = {
    "png": ("uint8", "uint16"),
    "tiff": ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"),
    "pfm": ("float32",),
}
_LONGEST_SIDE = {"png": 1_000_000, "tiff": 10_000_000}


def default_format(result: Raster) -> Format:
    """By the input's format and the result's type; never by its values."""
    if result.origin in ("npy", "list", "tiff"):
        return result.origin
    if result.origin == "pfm" and result.values.dtype.kind == "f" and result.alpha is None:
        return "pfm"
    return "tiff" if result.values.dtype.kind == "f" else "png"


def _stored_type(result: Raster, kind: Format) -> str:
    if kind == "png" and result.png_scale:
        return "uint16"
    return "uint8" if result.values.dtype == bool else result.values.dtype.name


def check_format(result: Raster, kind: Format) -> None:
    if kind not in _TYPES:
        return
    dtype = _stored_type(result, kind)
    space = result.values.shape[: 2 + result.pages]
    channels = result.values.size // int(np.prod(space)) + (result.alpha is not None)
    if result.pages and kind != "tiff":
        fault = "a volume. Ask for tiff or npy"
    elif kind == "png" and result.png_scale == 0:
        fault = "disparities outside 0 to 255. Ask for tiff, pfm or npy"
    elif dtype not in _TYPES[kind]:
        fault = f"{dtype} values. Ask for npy, or for {'dtype=float32' if kind != 'png' else 'tiff'}"
    elif channels > 4 or (kind == "pfm" and channels not in (1, 3)):
        fault = f"{channels} channels. Ask for npy"
    elif max(space[-1], int(np.prod(space[:-1]))) > _LONGEST_SIDE.get(kind, np.inf):
        fault = "so long a side. Ask for npy"
    else:
        return
    raise InputError("format_cannot_hold_result", f"{kind.upper()} cannot hold {fault}.", "format")


def _as_pages(result: Raster) -> NDArray[Any]:
    pixels = np.atleast_2d(result.with_alpha())
    pixels = pixels if result.pages else pixels[None]
    return pixels.reshape(*pixels.shape[:3], -1)


def encode(result: Raster, kind: Format) -> bytes:
    check_format(result, kind)
    if kind == "npy":
        return npy.encode(result.with_alpha())
    if kind == "pfm":
        return netpbm.encode_pfm(_as_pages(result)[0])
    if kind == "png" and result.palette is not None:
        return palettes.encode_png(result.values, result.palette)
    pages, dtype = _as_pages(result), _stored_type(result, kind)
    if pages.dtype != dtype:
        # A disparity of 0 becomes 1/256, since readers of such files take 0 for unknown.
        pages = (pages * np.uint8(255) if pages.dtype == bool else np.rint(pages * result.png_scale).clip(1)).astype(
            dtype
        )
    return vips.encode(pages, kind, result.colour_profile)
