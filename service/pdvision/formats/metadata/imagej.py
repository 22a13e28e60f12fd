"""ImageJ's metadata in a TIFF: units, frame interval, labels, colour tables and selections."""

import re
from collections.abc import Mapping
from typing import Any

_STRUCTURE = {"ImageJ", "images", "channels", "slices", "frames", "hyperstack"}
_VALUE_SCALE = re.compile(r"min|max|Ranges|cf|c\d|vunit")
_IN_BINARY = ("Info", "Labels")  # ImageJ's other texts go into the description, which is ASCII.


def still_true(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the entries that describe the stack's shape, which the writer states anew."""
    return {key: value for key, value in entries.items() if key not in _STRUCTURE}


def without_value_scale(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the display ranges and the calibration of the values."""
    return {key: value for key, value in entries.items() if not _VALUE_SCALE.fullmatch(key)}


def unescaped(text: str) -> str:
    """Decode ImageJ's spelling of letters outside ASCII, as in its micrometres."""
    return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda found: chr(int(found[1], 16)), text)


def _escaped(text: str) -> str:
    return re.sub(r"[^\0-\x7f]", lambda found: f"\\u{ord(found[0]):04X}", text)


def for_writing(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Spell the letters outside ASCII as ImageJ does."""
    written = {}
    for key, value in entries.items():
        is_description = isinstance(value, str) and key not in _IN_BINARY
        written[_escaped(key)] = _escaped(value) if is_description else value
    return written
