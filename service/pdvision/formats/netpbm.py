"""PBM, PGM, PPM and PFM. The common libraries cut 16-bit colour to 8 bits or lack float colour."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.formats.raster import Origin, Raster, damaged
from pdvision.limits import Limits

# The digit or letter after the P names the kind.
_TEXT_BITMAP, _BITMAP, _TEXT_LEVELS, _LEVELS, _COLOUR = b"1", b"4", b"23", b"56", b"36F"
_GAP = rb"(?:\s|#[^\r\n]*+)++"
_SIZE = rb"P(.)" + _GAP + rb"(\d{1,10})" + _GAP + rb"(\d{1,10})"
_BITMAP_HEADER = re.compile(_SIZE + rb"()(\s)")
_HEADER = re.compile(_SIZE + _GAP + rb"([-+.\deE]{1,32})(\s)")


def _samples(body: bytes, magic: bytes, shape: tuple[int, int, int], peak: float) -> NDArray[Any]:
    height, width, channels = shape
    count = height * width * channels
    if magic == _TEXT_BITMAP:
        return np.frombuffer(b"".join(body.split()), np.uint8, count) - ord("0")
    if magic in _TEXT_LEVELS:
        return np.fromstring(body, np.uint32, sep=" ")[:count]
    if magic == _BITMAP:
        rows = np.frombuffer(body, np.uint8, height * math.ceil(width / 8)).reshape(height, -1)
        return np.unpackbits(rows, axis=1, count=width)
    if magic in _LEVELS:
        return np.frombuffer(body, np.uint8 if peak < 256 else ">u2", count)
    return np.frombuffer(body, "<f4" if peak < 0 else ">f4", count)  # A PFM's "peak" only gives the byte order.


def _stretched(values: NDArray[Any], peak: float, is_bitmap: bool) -> NDArray[Any]:
    """Scale the values so that the header's white is their type's maximum. In a bitmap, 1 is black."""
    if not 1 <= peak <= np.iinfo(np.uint16).max or peak % 1 or values.max(initial=0) > peak:
        raise damaged("PNM")
    dtype = np.uint8 if peak < 256 else np.uint16
    levels = np.rint(np.linspace(0, np.iinfo(dtype).max, int(peak) + 1)).astype(dtype)
    return (levels[::-1] if is_bitmap else levels)[values]


def decode(data: bytes, kind: Origin, limits: Limits) -> Raster:
    """Read a PBM, PGM, PPM or PFM file."""
    magic = data[1:2]
    is_bitmap = magic in (_TEXT_BITMAP, _BITMAP)
    header = (_BITMAP_HEADER if is_bitmap else _HEADER).match(data)
    if not header:
        raise damaged(kind.upper())
    width, height = int(header[2]), int(header[3])
    shape = (height, width, 3 if magic in _COLOUR else 1)
    limits.check_shape(shape[:2], shape[2])
    # A header written in Windows text mode ends in two bytes, and has that line ending throughout.
    start = header.end()
    if header[5] == b"\r" and b"\r\n" in header[0]:
        start += 1
    try:
        peak = 1 if is_bitmap else float(header[4])
        values = _samples(data[start:], magic, shape, peak).reshape(shape)
    except ValueError:
        raise damaged(kind.upper()) from None
    values = values if shape[2] == 3 else values[..., 0]
    if kind == "pfm":
        return Raster(values[::-1].astype(np.float32), kind)
    return Raster(_stretched(values, peak, is_bitmap), kind)


def encode_pfm(pixels: NDArray[np.float32]) -> bytes:
    """Encode (height, width, 1 or 3 channels) as PFM, whose rows run upwards."""
    height, width, channels = pixels.shape
    magic = "PF" if channels == 3 else "Pf"
    return f"{magic}\n{width} {height}\n-1.0\n".encode() + pixels[::-1].astype("<f4").tobytes()
