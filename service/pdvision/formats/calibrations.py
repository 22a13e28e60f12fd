"""The named numbers in a calibration file. OpenCV's YAML, KITTI's text and Middlebury's are all nearly YAML."""

import re
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

from pdvision.errors import InputError, TooLargeError

_MOST_BYTES = 200_000
_MOST_NUMBERS = 16  # A 4 x 4 matrix. Longer lists, such as the corners found, are of no use here.
_OPENCV_HEADER, _ASSIGNMENT = re.compile(r"^%YAML.*\n(---)?", re.MULTILINE), re.compile(r"^(\w+) *= *", re.MULTILINE)
_SEPARATORS = re.compile(r"[\s;,]+")


def _words(value: Any, depth: int = 2) -> list[str]:
    if isinstance(value, dict):
        value = value.get("data", [value.get("width"), value.get("height")])
    if isinstance(value, list) and depth and len(value) <= _MOST_NUMBERS:
        return [word for part in value for word in _words(part, depth - 1)]
    return _SEPARATORS.split(value.strip()) if isinstance(value, str) else [""]


def read_entries(data: bytes) -> dict[str, NDArray[np.float64] | str]:
    """Each name in lower case without underscores, with its numbers in a row, or else its first word."""
    if len(data) > _MOST_BYTES:
        raise TooLargeError("too_large", f"It is past the limit of {_MOST_BYTES:,} bytes. Keep only the cameras in it.")
    try:
        text = data.decode().replace("\N{BOM}", "")  # Of joined files, each may have one.
        text = _ASSIGNMENT.sub(r"\1: ", _OPENCV_HEADER.sub("---", text)).expandtabs()
        documents = list(yaml.load_all(text, yaml.BaseLoader))
    except UnicodeDecodeError:
        raise InputError("unreadable_file", "It is no text in UTF-8. Save it as YAML or JSON, uncompressed.") from None
    except (yaml.YAMLError, RecursionError) as error:
        place = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        detail = f"It is damaged{place}, or is not OpenCV's YAML, Middlebury's calib.txt or KITTI's text."
        raise InputError("unreadable_file", detail) from None
    entries: dict[str, NDArray[np.float64] | str] = {}
    for name, value in (item for document in documents if isinstance(document, dict) for item in document.items()):
        key, words = name.lower().replace("_", ""), _words(value)
        try:
            entries[key] = np.array(words, float)
        except ValueError:
            entries[key] = words[0]
    return entries
