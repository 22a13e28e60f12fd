"""Files are known by their content, never by their name."""

import re
from collections.abc import Callable
from pathlib import Path

from pdvision.errors import InputError
from pdvision.formats import bmp, netpbm, npy, tiff, vips
from pdvision.formats.raster import Origin, Raster
from pdvision.limits import Limits

_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".npy"}

_READERS: list[tuple[bytes, Origin, Callable[[bytes, Origin, Limits], Raster]]] = [
    (rb"\x89PNG", "png", vips.decode),
    (rb"\xff\xd8\xff", "jpeg", vips.decode),
    (rb"II[*+]\0|MM\0[*+]", "tiff", tiff.decode),
    (rb"RIFF.{4}WEBP", "webp", vips.decode),
    (rb"BM", "bmp", bmp.decode),
    (rb"P[1-6][\s#]", "pnm", netpbm.decode),
    (rb"P[fF]\s", "pfm", netpbm.decode),
    (rb"\x93NUMPY", "npy", npy.decode),
]


def decode(data: bytes, limits: Limits) -> Raster:
    for signature, kind, read in _READERS:
        if re.match(signature, data, re.DOTALL):
            return read(data, kind, limits)
    if not data:
        raise InputError("unreadable_file", "The file is empty.")
    raise InputError(
        "unsupported_file", "It is no PNG, JPEG, TIFF, WebP, BMP, PNM, PFM or .npy file. Save it as one of these."
    )


def image_files(folder: Path, recursive: bool = False) -> list[Path]:
    """The files whose names look like images, in order. Hidden ones, such as macOS's `._` twins, are left out."""
    found = folder.rglob("*") if recursive else folder.glob("*")
    visible = (path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))
    return sorted(path for path in visible if path.suffix.lower() in _SUFFIXES and path.is_file())
