"""A photo's EXIF data, through Pillow."""

import struct
import warnings
import zlib
from collections.abc import Mapping
from typing import Any

from PIL import ExifTags, Image

TIFF_TAGS = (271, 272, 306, 315, 33432)  # Make, model, date, artist and copyright: those that a TIFF's page holds.
_ORIENTATION = ExifTags.Base.Orientation
_PREFIX = b"Exif\0\0"


def _parsed(data: bytes) -> Image.Exif:
    exif = Image.Exif()
    exif.load(data)
    return exif


def uprighted(data: bytes | None) -> tuple[bytes | None, int]:
    """The data for the picture once it is upright, and the orientation that it had. Damaged data are dropped."""
    if not data:
        return None, 1
    try:
        with warnings.catch_warnings(action="ignore"):
            exif = _parsed(data)
            orientation = int(exif.get(_ORIENTATION, 1))
            if orientation != 1:
                exif[_ORIENTATION] = 1
            # Writing anew moves a maker's notes, whose own offsets then break. So only a turned photo's are.
            return exif.tobytes() if orientation != 1 else _PREFIX + data.removeprefix(_PREFIX), orientation
    except (SyntaxError, ValueError, TypeError, OSError, struct.error):
        return None, 1


def of_tags(tags: Mapping[int, Any]) -> bytes | None:
    exif = Image.Exif()
    exif.update({code: value.encode() for code, value in tags.items() if isinstance(value, str)})
    return exif.tobytes() if len(exif) else None


def as_tags(data: bytes | None) -> list[tuple[Any, ...]]:
    """For tifffile."""
    with warnings.catch_warnings(action="ignore"):
        found = [(code, _parsed(data).get(code)) for code in TIFF_TAGS] if data else []
    return [(code, "s", 0, value.encode("latin-1"), True) for code, value in found if isinstance(value, str)]


def into_png(png: bytes, data: bytes | None) -> bytes:
    """After the header chunk. libvips would write the tags that it knows, and drop the others."""
    if not data:
        return png
    chunk, header = b"eXIf" + data.removeprefix(_PREFIX), 33
    return b"".join(
        [png[:header], struct.pack(">I", len(chunk) - 4), chunk, struct.pack(">I", zlib.crc32(chunk)), png[header:]]
    )
