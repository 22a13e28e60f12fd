"""GDAL's metadata in a TIFF: each band's name, unit, scale and offset, and the user's own items."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

METADATA_TAG = 42112
NODATA_TAG = 42113
_STATISTICS = re.compile("STATISTICS_.*|.*actual_range|DEFAULT_RASTER_ATTRIBUTE_TABLE")
_OF_THE_ENCODING = "IMAGE_STRUCTURE"


class Item(NamedTuple):
    """One entry. Its attributes are its `name` and perhaps its band (`sample`), `role` and `domain`."""

    attributes: Mapping[str, str]
    text: str


def read_items(xml: str) -> tuple[Item, ...]:
    """Return the items that stay true: all but the statistics and what describes the compression."""
    try:
        elements = ElementTree.fromstring(xml).findall("Item")
    except ElementTree.ParseError:
        return ()
    return tuple(
        Item(element.attrib, element.text or "")
        for element in elements
        if not _STATISTICS.fullmatch(element.get("name", "")) and element.get("domain") != _OF_THE_ENCODING
    )


def read_nodata(text: str) -> float | None:
    """Parse the no-data value, also with a decimal comma and as old Windows programs print it."""
    text = text.strip().replace(",", ".")
    text = re.sub(r"1\.#INF.*", "inf", text)
    text = re.sub(r"1\.#(IND|QNAN).*", "nan", text)
    return float(text) if text else None


def _rescaled(items: Sequence[Item], bands: int, unit: float) -> list[Item]:
    """GDAL reads a value as value * scale + offset, so a value divided by `unit` needs `unit` times the scale."""
    scales = {}
    others = []
    for item in items:
        if item.attributes.get("role") != "scale":
            others.append(item)
        elif re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?", item.text.strip()):
            scales[item.attributes.get("sample")] = float(item.text)
    for band in map(str, range(bands)):
        others.append(Item({"name": "SCALE", "sample": band, "role": "scale"}, repr(scales.get(band, 1.0) * unit)))
    return others


def as_xml(items: Sequence[Item], bands: int, unit: float) -> bytes | None:
    """Return the tag's text for bands whose values have been divided by `unit`."""
    if unit != 1:
        items = _rescaled(items, bands, unit)
    if not items:
        return None
    root = ElementTree.Element("GDALMetadata")
    for item in items:
        ElementTree.SubElement(root, "Item", dict(item.attributes)).text = item.text
    return ElementTree.tostring(root, encoding="unicode").encode()
