"""An OME-TIFF's XML, cut down to a list of elements.

The instrument and the experimenter are kept, and each image's name, date, description, sizes and channels, and each
plane's time, exposure and position. Annotations, regions, checksums and embedded pixels are not.
"""

from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

# The children that each of these elements keeps. Other elements keep all but their annotations.
_KEPT_CHILDREN = {
    "OME": {"Experimenter", "Instrument", "Image", "StructuredAnnotations"},
    "Image": {
        "AcquisitionDate",
        "ExperimenterRef",
        "Description",
        "InstrumentRef",
        "ObjectiveSettings",
        "ImagingEnvironment",
        "StageLabel",
        "Pixels",
    },
    "Pixels": {"Channel", "Plane"},
    "Plane": set(),
}
_PIXEL_TYPES = {"float32": "float", "float64": "double"}  # The others have numpy's names.


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _prune(parent: Element, axis_annotations: set[str | None]) -> None:
    kept = []
    for child in parent:
        if _name(child) == "AnnotationRef" or _name(parent) == "StructuredAnnotations":
            keep = child.get("ID") in axis_annotations
        else:
            keep = _name(child) in _KEPT_CHILDREN.get(_name(parent), {_name(child)})
        if keep:
            _prune(child, axis_annotations)
            kept.append(child)
    parent[:] = kept


def still_true(xml: str, images: Sequence[int]) -> str | None:
    """Return the listed elements, of the images with these numbers only. None if the XML is damaged."""
    try:
        root = ElementTree.fromstring(xml)
    except ElementTree.ParseError:
        return None
    for number, image in enumerate(root.findall("{*}Image")):
        if number not in images:
            root.remove(image)
    # Tiles, angles and wavelengths are axes that "modulo" annotations declare.
    annotations = root.findall("{*}StructuredAnnotations/*")
    _prune(root, {each.get("ID") for each in annotations if each.get("Namespace", "").endswith("modulo")})
    root.attrib.pop("UUID", None)
    return ElementTree.tostring(root, encoding="unicode")


def count_images(xml: str) -> int:
    """Count the images that the XML describes."""
    return len(ElementTree.fromstring(xml).findall("{*}Image"))


def general_entries(xml: str) -> dict[str, Any]:
    """Return what holds for the first image whatever its axes are, as tifffile's writer takes it."""
    image = ElementTree.fromstring(xml).find("{*}Image")
    pixels = None if image is None else image.find("{*}Pixels")
    if image is None or pixels is None:
        return {}
    entries: dict[str, Any] = {key: value for key, value in pixels.items() if key.startswith(("Physical", "Time"))}
    entries["Name"] = image.get("Name")
    entries["Description"] = image.findtext("{*}Description")
    entries["AcquisitionDate"] = image.findtext("{*}AcquisitionDate")
    entries["Channel"] = [channel.attrib for channel in pixels.findall("{*}Channel")]
    return entries


def _describe_values(pixels: Element, values: NDArray[Any]) -> None:
    pixels.set("Type", _PIXEL_TYPES.get(values.dtype.name, values.dtype.name))
    pixels.set("BigEndian", "false" if np.little_endian else "true")
    bits = pixels.attrib.pop("SignificantBits", "")
    if bits.isdecimal() and values.dtype.kind == "u" and int(values.max()).bit_length() <= int(bits):
        pixels.set("SignificantBits", bits)


def describing(xml: str, values: NDArray[Any], pages: int) -> bytes:
    """Return the XML for a new file with the same axes, whose `pages` hold the images one after another."""
    root = ElementTree.fromstring(xml)
    namespace = root.tag.removesuffix("OME")
    all_pixels = root.findall("{*}Image/{*}Pixels")
    planes = pages // len(all_pixels)
    for number, pixels in enumerate(all_pixels):
        _describe_values(pixels, values)
        place = Element("TiffData", IFD=str(number * planes), PlaneCount=str(planes))
        pixels.insert(len(pixels.findall("{*}Channel")), place)
    # Readers look for a literal <OME>, so its namespace must be the default one.
    for element in root.iter():
        element.tag = element.tag.removeprefix(namespace)
    root.set("xmlns", namespace.strip("{}"))
    return b'<?xml version="1.0" encoding="UTF-8"?>' + ElementTree.tostring(root, encoding="us-ascii")
