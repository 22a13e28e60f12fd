"""Writes a TIFF of the flavour that its input had, with that file's calibration."""

import re
from typing import Any, BinaryIO

import numpy as np
import tifffile
from numpy.typing import NDArray

from pdvision.formats import exif
from pdvision.formats.raster import Raster
from pdvision.formats.tiff_metadata import NODATA_TAG

_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_IN_BINARY = ("Info", "Labels")  # ImageJ's other texts go into the description, which is ASCII.
_LARGEST_CLASSIC = 2**32 - 2**25  # bytes


def _flavour(raster: Raster, axes: str, pixels: NDArray[Any]) -> str:
    """An array's stack is for ImageJ. What ImageJ cannot hold is OME if it has a voxel size, and otherwise plain."""
    wanted = "imagej" if raster.origin != "tiff" and raster.axes and raster.pages else raster.calibration.flavour
    in_order = "".join(axis for axis in "TZCYXS" if axis in axes) == axes and pixels.shape[axes.index("X")] > 1
    samples_fit = "S" not in axes or (pixels.dtype == np.uint8 and pixels.shape[-1] in (3, 4))
    if wanted != "imagej" or (in_order and samples_fit and pixels.dtype.name in _IMAGEJ_TYPES):
        return wanted
    return "ome" if raster.calibration.voxel_size else "plain"


def _entries(raster: Raster, flavour: str, channels: int) -> dict[str, Any]:
    calibration = raster.calibration
    if flavour != calibration.flavour:
        return {f"PhysicalSize{axis}": size for axis, size in calibration.voxel_size.items() if flavour == "ome"}
    entries = dict(calibration.entries)
    if len(entries.get("Channel", ())) != channels:
        entries.pop("Channel", None)
    for key, value in entries.items():
        if flavour == "imagej" and isinstance(value, str) and key not in _IN_BINARY:
            entries[key] = re.sub(r"[^\0-\x7f]", lambda found: f"\\u{ord(found[0]):04X}", value)
    return entries


def write(stream: BinaryIO, raster: Raster, pixels: NDArray[Any]) -> None:
    """`pixels` are the raster's with their alpha, in a type that TIFF holds."""
    calibration, axes = raster.calibration, raster.axes or "ZYX"[not raster.pages :]
    axes = (axes + "S")[: pixels.ndim]
    order = sorted(range(len(axes)), key=lambda at: "YXS".find(axes[at]))  # A TIFF's planes are its last axes.
    pixels, axes = pixels.transpose(order), "".join(axes[at] for at in order)
    sizes, flavour = dict(zip(axes, pixels.shape, strict=True)), _flavour(raster, axes, pixels)
    options: dict[str, Any] = dict(calibration.tags)
    tags = [*options.pop("extratags", []), *exif.as_tags(raster.exif)]
    if raster.nodata is not None:
        tags.append((NODATA_TAG, "s", 0, f"{raster.nodata:.17g}", True))

    alphas = int(raster.alpha is not None)
    bands = sizes.get("S", 1) - alphas
    colours = 3 if bands >= 3 and not calibration.layout.get("bands") else 1
    options["photometric"] = "rgb" if colours == 3 else "minisblack"
    if bands + alphas > 1:
        options["extrasamples"] = ["unspecified"] * (bands - colours) + ["unassalpha"] * alphas
        options["planarconfig"] = "contig"
        if calibration.layout.get("planar") and flavour != "imagej":
            pixels, axes, options["planarconfig"] = np.moveaxis(pixels, -1, -3), axes[:-3] + "SYX", "separate"
    if flavour == "imagej" and pixels.dtype == np.uint8 and calibration.layout.get("colormap") is not None:
        options |= {"colormap": calibration.layout["colormap"], "photometric": None}
    tifffile.imwrite(
        stream,
        pixels,
        imagej=flavour == "imagej",
        ome=flavour == "ome",
        bigtiff=pixels.nbytes > _LARGEST_CLASSIC and flavour != "imagej",
        metadata=_entries(raster, flavour, sizes.get("C", 1)) | {"axes": axes},
        iccprofile=raster.colour_profile,
        extratags=tags,
        **options,
    )
