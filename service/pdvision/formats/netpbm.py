"""PBM, PGM, PPM and PFM. The common libraries cut 16-bit colour to 8 bits or lack float colour."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.formats.raster import Origin, Raster, damaged
from pdvision.limits import Limits

_GAP = rb"(?:\s|#[^\r\n]*+)++"
_SIZE = rb"P(.)" + _GAP + rb"(\d{1,10})" + _GAP + rb"(\d{1,10})"
_BITMAP_HEADER = re.compile(_SIZE + rb"()(\s)")
_HEADER = re.compile(_SIZE + _GAP + rb"([-+.\deE]{1,32})(\s)")


def _samples(body: bytes, magic: bytes, shape: tuple[int, int, int], peak: float) -> NDArray[Any]:
    height, width, channels = shape
    count = height * width * channels
    if magic == b"1":
        return np.frombuffer(b"".join(body.split()), np.uint8, count) - ord("0")
    if magic in b"23":
        return np.fromstring(body, np.uint32, sep=" ")[:count]
    if magic == b"4":
        return np.unpackbits(np.frombuffer(body, np.uint8, height * -(-width // 8)).reshape(height, -1), 1, width)
    if magic in b"56":
        return np.frombuffer(body, np.uint8 if peak < 256 else ">u2", count)
    return np.frombuffer(body, "<f4" if peak < 0 else ">f4", count)


def decode(data: bytes, kind: Origin, limits: Limits) -> Raster:
    bitmap = data[1:2] in b"14"
    header = (_BITMAP_HEADER if bitmap else _HEADER).match(data)
    if not header:
        raise damaged(kind.upper())
    magic, width, height = header[1], int(header[2]), int(header[3])
    shape = (height, width, 3 if magic in b"36F" else 1)
    limits.check_shape(shape[:2], shape[2])
    # A header written in Windows text mode ends in two bytes, and has that line ending throughout.
    two_bytes = header[5] == b"\r" and b"\r\n" in header[0]
    try:
        peak = 1 if bitmap else float(header[4])
        values = _samples(data[header.end() + two_bytes :], magic, shape, peak).reshape(shape)
    except ValueError:
        raise damaged(kind.upper()) from None
    values = values if shape[2] == 3 else values[..., 0]
    if kind == "pfm":
        return Raster(values[::-1].astype(np.float32), kind)
    if not 1 <= peak < 65536 or peak % 1 or values.max(initial=0) > peak:
        raise damaged("PNM")
    # The header says which value is white; in a bitmap, 1 is black.
    dtype = np.uint8 if peak < 256 else np.uint16
    levels = np.rint(np.linspace(0, np.iinfo(dtype).max, int(peak) + 1)).astype(dtype)
    return Raster((levels[::-1] if bitmap else levels)[values], kind)


def encode_pfm(pixels: NDArray[np.float32]) -> bytes:
    height, width, channels = pixels.shape
    return f"P{'F' if channels == 3 else 'f'}\n{width} {height}\n-1.0\n".encode() + pixels[::-1].astype("<f4").tobytes()
