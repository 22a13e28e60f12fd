"""Reads a file of any format, which is known by its content and never by its name."""

import re
from collections.abc import Callable
from pathlib import Path

from pdvision.errors import InputError
from pdvision.formats import bmp, heic, netpbm, npy, tables, tiff, vips
from pdvision.formats.raster import Origin, Raster
from pdvision.limits import Limits

# These only choose a folder's files.
_IMAGE_SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".webp", ".avif", ".heic", ".heif", ".bmp", ".tif", ".tiff", ".lsm"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".npy"),
}
_TABLE_SUFFIXES = {".csv", ".tsv"}

# A pattern of each format's first bytes, and its reader.
_READERS: list[tuple[bytes, Origin, Callable[[bytes, Origin, Limits], Raster]]] = [
    (rb"\x89PNG", "png", vips.decode),
    (rb"\xff\xd8\xff", "jpeg", vips.decode),
    (rb"II[*+]\0|MM\0[*+]", "tiff", tiff.decode),
    (rb"RIFF.{4}WEBP", "webp", vips.decode),
    (rb".{4}ftyp(avi[fs]|mif1.{4}(.{4}){0,4}avif)", "avif", vips.decode),
    (rb".{4}ftyp(hei[cx]|mif1)", "heic", heic.decode),
    (rb"BM", "bmp", bmp.decode),
    (rb"P[1-6][\s#]", "pnm", netpbm.decode),
    (rb"P[fF]\s", "pfm", netpbm.decode),
    (rb"\x93NUMPY", "npy", npy.decode),
]


def decode(data: bytes, limits: Limits, table: bool = False) -> Raster:
    """Read a file's bytes. With `table`, text is read as CSV."""
    if table and data and b"\0" not in data and not data.startswith(b"\x93NUMPY"):
        return tables.decode(data, limits)  # A header such as BMI would pass for a signature.
    for signature, kind, read in _READERS:
        if re.match(signature, data, re.DOTALL):
            return read(data, kind, limits)
    if not data:
        raise InputError("unreadable_file", "The file is empty.")
    if table:
        raise InputError("unsupported_file", "It is no .npy file, and no CSV in UTF-8. Save it as one.")
    raise InputError(
        "unsupported_file",
        "It is no PNG, JPEG, TIFF, WebP, AVIF, HEIC, BMP, PNM, PFM or .npy file. Save it as one of these.",
    )


def image_files(folder: Path, recursive: bool = False, table: bool = False) -> list[Path]:
    """List the files whose names look like images. Hidden ones, such as macOS's `._` twins, are left out."""
    suffixes = _IMAGE_SUFFIXES | _TABLE_SUFFIXES if table else _IMAGE_SUFFIXES
    found = folder.rglob("*") if recursive else folder.glob("*")
    visible = (path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))
    return sorted(path for path in visible if path.suffix.lower() in suffixes and path.is_file())
