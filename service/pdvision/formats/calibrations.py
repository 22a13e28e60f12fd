"""The named numbers in a calibration file. But for OpenCV's XML, each kind is YAML or nearly so."""

import re
from collections import Counter
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml
from numpy.typing import NDArray

from pdvision.errors import InputError, TooLargeError

_MOST_BYTES = 200_000
_MOST_NUMBERS = 16  # A 4 x 4 matrix. Longer lists, such as the corners found, are of no use here.
_OPENCV_HEADER = re.compile(r"^%YAML.*\n(---)?", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^(\w+) *= *", re.MULTILINE)  # As in Middlebury's calib.txt.
_SEPARATORS = re.compile(r"[\s;,]+")
_XML_HEADER = re.compile(r"<\?xml[^>]*>")
_OF_A_ROS_CAMERA = {
    "camera_matrix": "M",
    "distortion_coefficients": "D",
    "rectification_matrix": "R",
    "projection_matrix": "P",
}

Pairs = list[tuple[str, Any]]


def _words(value: Any, depth: int = 2) -> list[str]:
    """Flatten an entry: a matrix with its `data`, a size, nested lists, or a line of text."""
    if isinstance(value, dict):
        value = value.get("data", [value.get("width"), value.get("height")])
    if isinstance(value, list) and depth and len(value) <= _MOST_NUMBERS:
        return [word for part in value for word in _words(part, depth - 1)]
    return _SEPARATORS.split(value.strip()) if isinstance(value, str) else [""]


def _xml_pairs(text: str) -> Pairs:
    """Read the entries of one of OpenCV's XML files, or of several that were joined."""
    files = ElementTree.fromstring(f"<files>{_XML_HEADER.sub('', text)}</files>")
    return [(entry.tag, entry.findtext("data", entry.text or "").strip('"')) for file in files for entry in file]


def _yaml_pairs(text: str) -> Pairs:
    """Read the entries of YAML documents. Names may repeat, as in the joined files of two ROS cameras."""
    text = text.replace("]image_width:", "]\nimage_width:")  # Its files may lack their last line break.
    text = _ASSIGNMENT.sub(r"\1: ", _OPENCV_HEADER.sub("---", text)).expandtabs()
    loader = yaml.BaseLoader("")
    pairs = []
    for document in yaml.compose_all(text, yaml.BaseLoader):
        if not isinstance(document, yaml.MappingNode):
            continue
        for name, node in document.value:
            if isinstance(name, yaml.ScalarNode):
                pairs.append((name.value, loader.construct_object(node, deep=True)))
    return pairs


def _with_numbered_cameras(pairs: Pairs) -> Pairs:
    """Add OpenCV's names (M1, D1, R1, P1, M2 and so on) for the entries of ROS's cameras."""
    counts = Counter[str]()
    numbered = []
    for name, value in pairs:
        if letter := _OF_A_ROS_CAMERA.get(name):
            counts[letter] += 1
            numbered.append((f"{letter}{counts[letter]}", value))
    return numbered + pairs if "P" in counts else pairs


def _pairs(data: bytes) -> Pairs:
    try:
        text = "\n".join(data.decode().splitlines())
        text = text.replace("\N{BOM}", "").replace("\N{MINUS SIGN}", "-")  # Of joined files, each may have a BOM.
        return _xml_pairs(text) if text.lstrip().startswith("<") else _yaml_pairs(text)
    except UnicodeDecodeError:
        raise InputError("unreadable_file", "It is no text in UTF-8. Save it as YAML or JSON, uncompressed.") from None
    except ElementTree.ParseError as error:
        raise InputError("unreadable_file", f"Its XML is damaged at line {error.position[0]}.") from None
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        detail = f"It is damaged{place}, or is not OpenCV's or ROS's YAML, Middlebury's calib.txt or KITTI's text."
        raise InputError("unreadable_file", detail) from None


def read_entries(data: bytes) -> dict[str, NDArray[np.float64] | str]:
    """Return each name, in lower case and without underscores, with its numbers in a row or else its first word."""
    if len(data) > _MOST_BYTES:
        raise TooLargeError("too_large", f"It is past the limit of {_MOST_BYTES:,} bytes. Keep only the cameras in it.")
    entries: dict[str, NDArray[np.float64] | str] = {}
    for name, value in _with_numbered_cameras(_pairs(data)):
        key = name.lower().replace("_", "")
        words = _words(value)
        try:
            entries[key] = np.array(words, float)
        except ValueError:
            entries[key] = words[0]
    return entries
