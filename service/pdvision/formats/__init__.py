"""Bytes to arrays, and back."""

from pdvision.formats.raster import Raster
from pdvision.formats.reading import decode, image_files
from pdvision.formats.writing import MEDIA_TYPES, Format, check_format, default_format, encode, losses, write

__all__ = [
    "MEDIA_TYPES",
    "Format",
    "Raster",
    "check_format",
    "decode",
    "default_format",
    "encode",
    "image_files",
    "losses",
    "write",
]
