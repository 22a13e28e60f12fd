"""What a TIFF says of its pixels, as ImageJ, OME and GeoTIFF say it."""

import math
import re
from typing import Any
from xml.etree import ElementTree

import tifffile
from tifffile import PHOTOMETRIC, PLANARCONFIG

from pdvision.formats import exif
from pdvision.formats.raster import Calibration

_GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112, 50844)
_PIXEL_SCALE, NODATA_TAG = 33550, 42113
_IMAGEJ_STRUCTURE = {"ImageJ", "images", "channels", "slices", "frames", "hyperstack"}
_OME_CHANNEL = ("Name", "Color", "Fluor", "EmissionWavelength", "ExcitationWavelength")
_MICROMETRES = {"m": 1e6, "cm": 1e4, "mm": 1e3, "µm": 1, "μm": 1, "um": 1, "micron": 1, "nm": 1e-3, "Å": 1e-4}


def _sizes(lengths: dict[str, Any], units: dict[str, Any]) -> dict[str, float]:
    factors = {axis: _MICROMETRES.get(units.get(axis), 1) for axis in lengths}  # type: ignore[arg-type]
    sizes = {axis: abs(float(length)) * factors[axis] for axis, length in lengths.items() if length}
    return {axis: size for axis, size in sizes.items() if 0 < size < math.inf}


def _ome_entries(xml: str) -> dict[str, Any]:
    image = ElementTree.fromstring(xml).find("{*}Image")
    pixels = None if image is None else image.find("{*}Pixels")
    if image is None or pixels is None:
        return {}
    entries: dict[str, Any] = {key: value for key, value in pixels.items() if key.startswith(("Physical", "Time"))}
    entries |= {key: value for key, value in image.items() if key == "Name"}
    entries["Channel"] = [
        {key: value for key, value in channel.items() if key.startswith(_OME_CHANNEL)}
        for channel in pixels.findall("{*}Channel")
    ]
    return entries


def _calibration(file: tifffile.TiffFile, page: tifffile.TiffPage) -> Calibration:
    tags: dict[str, Any] = {}
    pixel: dict[str, Any] = {}
    across, down = (page.tags.valueof(name, (0, 0)) for name in ("XResolution", "YResolution"))
    if all(across + down):
        turned = page.tags.valueof("Orientation", 1) > 4
        across, down = (down, across) if turned else (across, down)
        unit = page.tags.valueof("ResolutionUnit", 2)
        tags |= {"resolution": (across, down), "resolutionunit": unit if unit in (2, 3) else 1}
        pixel = {"X": across[1] / across[0], "Y": down[1] / down[0]} if across != (1, 1) or down != (1, 1) else {}
    kept = [tag for tag in page.tags if tag.code in _GEOTIFF_TAGS]
    tags["extratags"] = [(tag.code, tag.dtype, tag.count, _writable(tag.value), True) for tag in kept]
    layout: dict[str, Any] = {"planar": page.planarconfig == PLANARCONFIG.SEPARATE}
    layout["bands"] = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)

    if file.is_ome:
        entries = _ome_entries(page.description)
        lengths, units = ({axis: entries.get(f"PhysicalSize{axis}{end}") for axis in "ZYX"} for end in ("", "Unit"))
        return Calibration(_sizes(lengths, units), "ome", entries, tags, layout)
    if file.is_imagej:
        entries = {key: value for key, value in (file.imagej_metadata or {}).items() if key not in _IMAGEJ_STRUCTURE}
        unit = entries.get("unit")
        units = {"X": unit, "Y": entries.get("yunit", unit), "Z": entries.get("zunit", unit)}
        # ImageJ leaves out a length of 1.
        lengths = {"X": 1, "Y": 1, **pixel, "Z": entries.get("spacing", 1)} if unit or "spacing" in entries else pixel
        return Calibration(_sizes(lengths, units), "imagej", entries, tags, layout | {"colormap": page.colormap})
    if _PIXEL_SCALE in page.tags:
        pixel = dict(zip("XY", page.tags[_PIXEL_SCALE].value, strict=False))
    return Calibration(_sizes(pixel, {}), "plain", {}, tags, layout)


def _writable(value: Any) -> Any:
    return value.encode() if isinstance(value, str) else value


def read(file: tifffile.TiffFile, page: tifffile.TiffPage) -> dict[str, Any]:
    """As fields of a `Raster`."""
    nodata = page.tags.valueof(NODATA_TAG, "").replace(",", ".")
    nodata = re.sub(
        r"1\.#INF.*", "inf", re.sub(r"1\.#(IND|QNAN).*", "nan", nodata)
    )  # As old Windows programs print them.
    return {
        "calibration": _calibration(file, page),
        "nodata": float(nodata) if nodata else None,
        "exif": exif.of_tags({tag.code: tag.value for tag in page.tags if tag.code in exif.TIFF_TAGS}),
    }
