"""A calibration file's syntax: YAML and its relatives, OpenCV's XML, ZED's INI, or NumPy's .npz."""

import configparser
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import yaml
from numpy.lib.format import read_array

from pdvision.errors import InputError, TooLargeError
from pdvision.formats.calibrations.entries import Entries
from pdvision.formats.npy import HEADER_LOCK
from pdvision.formats.raster import damaged

FORMAT_NAMES = (
    "Kalibr's camchain.yaml, EuRoC's sensor.yaml, ZED's .conf, ROS's or OpenCV's YAML, "
    "KITTI's or Middlebury's calib.txt, or a .npz file with OpenCV's names"
)
_MOST_TEXT_BYTES = 200_000
_MOST_NPZ_ARRAYS = 200
_MOST_ARRAY_BYTES = 1024  # Larger arrays in a .npz file, such as rectification maps, are never unpacked.
_OPENCV_HEADER = re.compile(r"^%YAML.*", re.MULTILINE)  # Its %YAML:1.0 is no valid directive.
_ASSIGNMENT = re.compile(r"^(\w+) *= *", re.MULTILINE)  # As in Middlebury's calib.txt.
_GLUED_NAME = re.compile(r"\](?=\w+:|%YAML)")  # Where a file without its last line break was joined to the next.
_XML_HEADER = re.compile(r"<\?xml[^>]*>")
_ZED_SECTION = re.compile(r"^\s*\[(LEFT_CAM_\w+|STEREO)\]", re.MULTILINE | re.IGNORECASE)

Document = dict[str, Any]


def _npz_documents(data: bytes) -> Iterator[Document]:
    document = {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            for member in members[:_MOST_NPZ_ARRAYS]:
                if member.file_size <= _MOST_ARRAY_BYTES:
                    document[member.filename.removesuffix(".npy")] = _small_array(archive.read(member))
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError):
        raise damaged(".npz") from None
    yield document


def _small_array(data: bytes) -> list[str] | None:
    """Return the values of a .npy file as text, or None if they are pickled objects or cut short."""
    try:
        with HEADER_LOCK:
            return [str(value) for value in read_array(io.BytesIO(data), allow_pickle=False).flat]
    except (ValueError, MemoryError):
        return None


def _xml_documents(text: str) -> Iterator[Document]:
    try:
        files = ElementTree.fromstring(f"<files>{_XML_HEADER.sub('', text)}</files>")
    except ElementTree.ParseError as error:
        raise InputError("unreadable_file", f"Its XML is damaged at line {error.position[0]}.") from None
    for file in files:
        yield {entry.tag: entry.findtext("data", entry.text or "") for entry in file}


def _ini_documents(text: str) -> Iterator[Document]:
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#", ";"))
    try:
        parser.read_file(line.strip() for line in text.splitlines())  # An indented line would continue a value.
    except configparser.ParsingError as error:
        line = error.lineno if isinstance(error, configparser.MissingSectionHeaderError) else error.errors[0][0]
        raise InputError("unreadable_file", f"Its line {line} is neither a [section] nor a name=value.") from None
    yield {name: dict(parser[name]) for name in parser.sections()}


def _yaml_entries(text: str) -> list[list[tuple[str, Any]]]:
    """Return the names and values of each YAML document. Every scalar stays text, and a name may repeat."""
    text = _OPENCV_HEADER.sub("---", _GLUED_NAME.sub("]\n", text))
    text = _ASSIGNMENT.sub(r"\1: ", text)
    loader = yaml.BaseLoader("")
    try:
        return [
            [
                (name.value, loader.construct_object(node, deep=True))
                for name, node in document.value
                if isinstance(name, yaml.ScalarNode)
            ]
            for document in yaml.compose_all(text.expandtabs(), yaml.BaseLoader)
            if isinstance(document, yaml.MappingNode)
        ]
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        if re.search(r"^\t", text, re.MULTILINE):
            place += ", perhaps by indenting some lines with tabs and others with spaces"
        detail = f"It is damaged{place}, or its format is unknown. The known ones are {FORMAT_NAMES}."
        raise InputError("unreadable_file", detail) from None


def _yaml_documents(text: str) -> Iterator[Document]:
    """Yield the documents. A name that repeats starts the next, since joined files need not mark where they meet."""
    for entries in _yaml_entries(text):
        document: Document = {}
        for name, value in entries:
            if name in document:
                yield document
                document = {}
            document[name] = value
        yield document


def _documents(data: bytes) -> Iterator[Document]:
    if data.startswith(b"PK\x03\x04"):
        return _npz_documents(data)
    if b"\0" in data:
        raise InputError("unreadable_file", "It is neither text in UTF-8 nor a .npz file. Save it as one of these.")
    if len(data) > _MOST_TEXT_BYTES:
        detail = f"It is past the limit of {_MOST_TEXT_BYTES:,} bytes. Keep only the cameras in it."
        raise TooLargeError("too_large", detail)
    text = "\n".join(data.decode(errors="replace").splitlines())  # Only a comment can be anything but ASCII.
    text = text.replace("\N{BOM}", "").replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")
    if text.lstrip().startswith("<"):
        return _xml_documents(text)
    return _ini_documents(text) if _ZED_SECTION.search(text) else _yaml_documents(text)


def read_documents(data: bytes) -> list[Entries]:
    """Return the entries of a file: one set of them, or one for each of the files that were joined into it."""
    return [Entries(document) for document in _documents(data)]
