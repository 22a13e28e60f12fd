"""Reads what a TIFF says of its pixels, as GeoTIFF, ImageJ, OME, Zeiss and cameras say it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from PIL.ExifTags import Base
from tifffile import PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffPage, TiffPageSeries

from pdvision.formats.metadata import Metadata, TiffLayout, TiffTag, exif, gdal, imagej, ome, xmp
from pdvision.formats.metadata.resolution import INCH, Resolution
from pdvision.formats.tiff.colours import INKS_AND_LAB, holds_indices

XMP_TAG = 700
CFA_SIZE_TAG = 33421
CFA_PATTERN_TAG = 33422
CFA_COLOURS = "RGB"  # As the pattern numbers them.
_ACTIVE_AREA_TAG = 50829
_PIXEL_SCALE_TAG = 33550
# The pixel scale, tie points, transformation, three tags of keys, and a satellite's camera model.
_GEOTIFF_TAGS = (_PIXEL_SCALE_TAG, 33922, 34264, 34735, 34736, 34737, 50844)
_MICROMETRES = {"m": 1e6, "cm": 1e4, "mm": 1e3, "nm": 1e-3, "pm": 1e-6, "Å": 1e-4, "inch": 25_400}
_MICROMETRES |= dict.fromkeys(["µm", "μm", "um", "micron", "microns"], 1)


def nodata(page: TiffPage) -> float | None:
    """Return the value that marks a hole, if the page names one."""
    return gdal.read_nodata(page.tags.valueof(gdal.NODATA_TAG, ""))


def bayer_pattern(page: TiffPage) -> str | None:
    """Return the top left 2 x 2 colours of a raw file's mosaic, if it is a Bayer mosaic."""
    pattern = page.tags.valueof(CFA_PATTERN_TAG)
    codes = list(pattern) if isinstance(pattern, bytes | tuple) else []
    if page.tags.valueof(CFA_SIZE_TAG, (2, 2)) != (2, 2) or sorted(codes) != [0, 1, 1, 2]:
        return None
    # A DNG's pattern starts at the corner of the sensor's active area.
    corner = page.tags.valueof(_ACTIVE_AREA_TAG, (0, 0))[:2]
    return "".join(CFA_COLOURS[code] for code in np.roll(np.reshape(codes, (2, 2)), corner, (0, 1)).flat)


def _resolution(page: TiffPage) -> Resolution | None:
    across, down = (page.tags.valueof(name, (0, 0)) for name in ("XResolution", "YResolution"))
    if not all(across + down):
        return None
    return Resolution.checked(across[0] / across[1], down[0] / down[1], page.tags.valueof("ResolutionUnit", INCH))


def _geotiff_tags(page: TiffPage) -> tuple[TiffTag, ...]:
    return tuple(
        (tag.code, tag.dtype, tag.count, tag.value.encode() if isinstance(tag.value, str) else tag.value, True)
        for tag in page.tags
        if tag.code in _GEOTIFF_TAGS
    )


def _exif(page: TiffPage, kind: str, data: bytes) -> bytes | None:
    texts: dict[int, Any] = {code: page.tags.valueof(code) for code in exif.TIFF_TAGS}
    # In the other kinds of file the description declares the stack's structure.
    if kind in ("generic", "uniform") and page.description and not (page.is_ome or page.is_imagej or page.is_shaped):
        texts[Base.ImageDescription] = page.description
    return exif.of_tiff(data, texts)


def _xmp(page: TiffPage) -> bytes | None:
    packet = page.tags.valueof(XMP_TAG)
    if isinstance(packet, str):
        packet = packet.encode()
    return xmp.still_true(packet) if isinstance(packet, bytes) else None


def _layout(file: TiffFile, page: TiffPage, axes: str, shape: tuple[int, ...]) -> TiffLayout:
    shows_counts = page.photometric not in INKS_AND_LAB and not holds_indices(file, page)
    return TiffLayout(
        planar=page.planarconfig == PLANARCONFIG.SEPARATE,
        bands=page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE),
        display_table=page.colormap if shows_counts else None,
        axes=axes,
        shape=shape,
    )


def _with_voxel_size(found: Metadata, lengths: dict[str, Any], units: dict[str, Any]) -> Metadata:
    """Add the sides that are positive numbers, in micrometres where their unit is known."""
    sides = {}
    for axis, length in lengths.items():
        side = abs(float(length or 0)) * _MICROMETRES.get(units.get(axis, ""), 1)
        if 0 < side < math.inf:
            sides[axis] = side
    in_micrometres = bool(sides) and all(units.get(axis) in _MICROMETRES for axis in sides)
    return replace(found, voxel_size=sides, in_micrometres=in_micrometres)


def _pixel_size(resolution: Resolution | None) -> dict[str, Any]:
    """Return a pixel's sides. A resolution of 1 is what writers put where they know none."""
    if resolution is None or resolution.across == resolution.down == 1:
        return {}
    return {"X": 1 / resolution.across, "Y": 1 / resolution.down}


def _with_ome(found: Metadata, file: TiffFile, series: list[TiffPageSeries]) -> Metadata:
    text = file.ome_metadata or ""
    xml = ome.still_true(text, [file.series.index(part) for part in series])
    if xml is None:
        return found
    describes_the_series = series[0].kind == "ome" and ome.count_images(text) == len(file.series)
    if not describes_the_series or series[0].keyframe.photometric in INKS_AND_LAB:
        found = replace(found, layout=replace(found.layout, axes="", shape=()))
    entries = ome.general_entries(xml)
    lengths = {axis: entries.get(f"PhysicalSize{axis}") for axis in "ZYX"}
    units = {axis: entries.get(f"PhysicalSize{axis}Unit", "µm") for axis in "ZYX"}
    return _with_voxel_size(replace(found, flavour="ome", ome_xml=xml), lengths, units)


def _with_imagej(found: Metadata, file: TiffFile) -> Metadata:
    entries = imagej.still_true(file.imagej_metadata or {})
    unit = entries.get("unit", "")
    spelled = {"X": unit, "Y": entries.get("yunit", unit), "Z": entries.get("zunit", unit)}
    units = {axis: imagej.unescaped(str(text)) for axis, text in spelled.items()}
    lengths = _pixel_size(found.resolution)
    if unit or "spacing" in entries:  # ImageJ leaves out a length of 1.
        lengths = {"X": 1, "Y": 1, **lengths, "Z": entries.get("spacing", 1)}
    return _with_voxel_size(replace(found, flavour="imagej", imagej_entries=entries), lengths, units)


def _with_lsm(found: Metadata, file: TiffFile) -> Metadata:
    """Add a Zeiss file's voxel size. Its results are OME, which can hold that."""
    lengths = {axis: (file.lsm_metadata or {}).get(f"VoxelSize{axis}") for axis in "ZYX"}
    return _with_voxel_size(replace(found, flavour="ome"), lengths, dict.fromkeys("ZYX", "m"))


def metadata(file: TiffFile, data: bytes, series: list[TiffPageSeries], axes: str, shape: tuple[int, ...]) -> Metadata:
    """Collect what stays true of these series, whose axes before the samples are `axes`."""
    page = series[0].keyframe
    found = Metadata(
        resolution=_resolution(page),
        exif=_exif(page, series[0].kind, data),
        xmp=_xmp(file.pages.first),
        layout=_layout(file, page, axes, shape),
        geotiff_tags=_geotiff_tags(page),
        gdal_items=gdal.read_items(page.tags.valueof(gdal.METADATA_TAG, "")),
    )
    if file.is_ome:
        return _with_ome(found, file, series)
    if file.is_imagej:
        return _with_imagej(found, file)
    if file.is_lsm:
        return _with_lsm(found, file)
    if _PIXEL_SCALE_TAG in page.tags:
        return _with_voxel_size(found, dict(zip("XY", page.tags[_PIXEL_SCALE_TAG].value, strict=False)), {})
    return _with_voxel_size(found, _pixel_size(found.resolution), {})
