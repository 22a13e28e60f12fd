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
_OPENCV_HEADER, _ASSIGNMENT = re.compile(r"^%YAML.*\n(---)?", re.MULTILINE), re.compile(r"^(\w+) *= *", re.MULTILINE)
_SEPARATORS, _XML_HEADER = re.compile(r"[\s;,]+"), re.compile(r"<\?xml[^>]*>")
_OF_A_ROS_CAMERA = {
    "camera_matrix": "M",
    "distortion_coefficients": "D",
    "rectification_matrix": "R",
    "projection_matrix": "P",
}

Pairs = list[tuple[str, Any]]


def _words(value: Any, depth: int = 2) -> list[str]:
    if isinstance(value, dict):
        value = value.get("data", [value.get("width"), value.get("height")])
    if isinstance(value, list) and depth and len(value) <= _MOST_NUMBERS:
        return [word for part in value for word in _words(part, depth - 1)]
    return _SEPARATORS.split(value.strip()) if isinstance(value, str) else [""]


def _xml_pairs(text: str) -> Pairs:
    files = ElementTree.fromstring(f"<files>{_XML_HEADER.sub('', text)}</files>")
    return [(entry.tag, entry.findtext("data", entry.text or "").strip('"')) for file in files for entry in file]


def _yaml_pairs(text: str) -> Pairs:
    """Names may repeat: ROS writes a file for each camera, and joined they are one mapping."""
    text = text.replace("]image_width:", "]\nimage_width:")  # Its files may lack their last line break.
    text = _ASSIGNMENT.sub(r"\1: ", _OPENCV_HEADER.sub("---", text)).expandtabs()
    documents, loader = yaml.compose_all(text, yaml.BaseLoader), yaml.BaseLoader("")
    pairs = (pair for node in documents if isinstance(node, yaml.MappingNode) for pair in node.value)
    return [
        (name.value, loader.construct_object(node, deep=True))
        for name, node in pairs
        if isinstance(name, yaml.ScalarNode)
    ]


def _with_numbered_cameras(pairs: Pairs) -> Pairs:
    counts, numbered = Counter[str](), []
    for name, value in pairs:
        if letter := _OF_A_ROS_CAMERA.get(name):
            counts[letter] += 1
            numbered.append((f"{letter}{counts[letter]}", value))
    return numbered + pairs if "P" in counts else pairs


def read_entries(data: bytes) -> dict[str, NDArray[np.float64] | str]:
    """Each name in lower case without underscores, with its numbers in a row, or else its first word."""
    if len(data) > _MOST_BYTES:
        raise TooLargeError("too_large", f"It is past the limit of {_MOST_BYTES:,} bytes. Keep only the cameras in it.")
    try:
        text = "\n".join(data.decode().splitlines())
        text = text.replace("\N{BOM}", "").replace("\N{MINUS SIGN}", "-")  # Of joined files, each may have a BOM.
        pairs = _xml_pairs(text) if text.lstrip().startswith("<") else _yaml_pairs(text)
    except UnicodeDecodeError:
        raise InputError("unreadable_file", "It is no text in UTF-8. Save it as YAML or JSON, uncompressed.") from None
    except ElementTree.ParseError as error:
        raise InputError("unreadable_file", f"Its XML is damaged at line {error.position[0]}.") from None
    except (yaml.YAMLError, RecursionError) as error:
        place = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        detail = f"It is damaged{place}, or is not OpenCV's or ROS's YAML, Middlebury's calib.txt or KITTI's text."
        raise InputError("unreadable_file", detail) from None
    entries: dict[str, NDArray[np.float64] | str] = {}
    for name, value in _with_numbered_cameras(pairs):
        key, words = name.lower().replace("_", ""), _words(value)
        try:
            entries[key] = np.array(words, float)
        except ValueError:
            entries[key] = words[0]
    return entries
