"""Writes a TIFF in the flavour that its input had, with that file's metadata."""

import math
import uuid
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL.ExifTags import Base
from tifffile import FILETYPE, TiffWriter

from pdvision.formats.metadata import Flavour, TiffTag, exif, gdal, imagej, ome
from pdvision.formats.raster import Raster
from pdvision.formats.tiff.axes import IMAGES, for_the_file, task_axes
from pdvision.formats.tiff.tags import CFA_COLOURS, CFA_PATTERN_TAG, CFA_SIZE_TAG, XMP_TAG

_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_LARGEST_CLASSIC = 2**32 - 2**25  # bytes; larger files are BigTIFF


class _Stack(NamedTuple):
    """Values whose last axes are Y, X and the pixel's samples, and the letters of all axes but the last."""

    values: NDArray[Any]
    axes: str

    @property
    def samples(self) -> int:
        return self.values.shape[-1]


def _planes_last(values: NDArray[Any], axes: str) -> _Stack:
    """Move Y, X and S to the end. `values` may lack the S of `axes`, or have one beyond them."""
    if values.ndim < len(axes):
        axes = axes.replace("S", "")
    elif values.ndim > len(axes):
        axes += "S"
    if "S" not in axes:
        values, axes = values[..., None], axes + "S"
    order = sorted(range(len(axes)), key=lambda axis: "YXS".find(axes[axis]))
    return _Stack(values.transpose(order), "".join(axes[axis] for axis in order[:-1]))


def _has_the_files_axes(raster: Raster, stack: _Stack) -> bool:
    """Say whether the stack's axes are still those that were read, so that all the file said of them holds."""
    layout = raster.metadata.layout
    return bool(layout.axes) and task_axes(layout.axes, layout.shape) == (stack.axes, stack.values.shape[:-1])


def _fits_imagej(stack: _Stack) -> bool:
    in_order = stack.axes == "".join(axis for axis in "TZCYX" if axis in stack.axes)
    samples_fit = stack.samples == 1 or (stack.values.dtype == np.uint8 and stack.samples in (3, 4))
    return in_order and samples_fit and stack.values.shape[-2] > 1 and stack.values.dtype.name in _IMAGEJ_TYPES


def _flavour(raster: Raster, stack: _Stack) -> Flavour:
    """Choose the input's flavour, and ImageJ's for an array's stack, unless it cannot hold the result."""
    if raster.known is not None or stack.values.dtype.name in ("int64", "uint64"):
        return "plain"
    flavour = raster.metadata.flavour
    if raster.origin != "tiff" and raster.axes and raster.pages:
        flavour = "imagej"
    if flavour == "imagej" and not _fits_imagej(stack):
        return "ome" if raster.voxel_size else "plain"
    return flavour


def _extra_tags(raster: Raster, bands: int) -> list[TiffTag]:
    metadata = raster.metadata
    texts = exif.tiff_texts(metadata.exif)
    texts.pop(Base.ImageDescription, None)
    if raster.nodata is not None:
        texts[gdal.NODATA_TAG] = f"{raster.nodata:.17g}".encode()
    items = gdal.as_xml(metadata.gdal_items, bands, metadata.value_unit if raster.origin == "tiff" else 1)
    if items:
        texts[gdal.METADATA_TAG] = items

    tags = list(metadata.geotiff_tags)
    tags += [(code, "s", 0, text, True) for code, text in texts.items()]
    if metadata.xmp:
        tags.append((XMP_TAG, "B", len(metadata.xmp), metadata.xmp, True))
    if raster.cfa:
        tags.append((CFA_SIZE_TAG, "H", 2, (2, 2), True))
        tags.append((CFA_PATTERN_TAG, "B", 4, bytes(map(CFA_COLOURS.index, raster.cfa)), True))
    return tags


def _page_options(raster: Raster, stack: _Stack, flavour: Flavour) -> dict[str, Any]:
    """Return tifffile's options for the samples' meaning and for the tags."""
    layout, resolution = raster.metadata.layout, raster.metadata.resolution
    alphas = int(raster.alpha is not None)
    bands = stack.samples - alphas
    is_rgb = bands >= 3 and not layout.bands
    options: dict[str, Any] = {
        "photometric": "rgb" if is_rgb else "minisblack",
        "iccprofile": raster.colour_profile,
        "extratags": _extra_tags(raster, bands),
    }
    if resolution:
        options |= {"resolution": (resolution.across, resolution.down), "resolutionunit": resolution.unit}
    if stack.samples > 1:
        options["extrasamples"] = ["unspecified"] * (bands - (3 if is_rgb else 1)) + ["unassalpha"] * alphas
        options["planarconfig"] = "separate" if layout.planar and flavour != "imagej" else "contig"
    elif layout.display_table is not None and stack.values.dtype.kind == "u":
        levels = 256 if flavour == "imagej" else 2 ** (8 * stack.values.itemsize)
        if layout.display_table.shape == (3, levels):
            options |= {"colormap": layout.display_table, "photometric": None if flavour == "imagej" else "palette"}
    return options


def _stored(stack: _Stack, options: dict[str, Any]) -> tuple[NDArray[Any], str]:
    """Return the values and their axes with the samples where the file has them."""
    if stack.samples == 1:
        return stack.values[..., 0], stack.axes
    if options["planarconfig"] == "separate":
        return np.moveaxis(stack.values, -1, -3), stack.axes[:-2] + "SYX"
    return stack.values, stack.axes + "S"


def _as_in_the_file(raster: Raster, stack: _Stack) -> _Stack:
    layout = raster.metadata.layout
    return _Stack(for_the_file(stack.values, layout.axes, layout.shape), layout.axes)


def _write_plain(writer: TiffWriter, raster: Raster, stack: _Stack, options: dict[str, Any]) -> None:
    if raster.known is None and _has_the_files_axes(raster, stack):
        stack = _as_in_the_file(raster, stack)
    values, axes = _stored(stack, options)
    if stack.axes == "YX":
        description = exif.tiff_texts(raster.metadata.exif).get(Base.ImageDescription)
        writer.write(values, metadata=None, description=description, **options)
    else:
        writer.write(values, metadata={"axes": axes}, **options)
    if raster.known is not None:
        known = _planes_last(raster.known, _axes(raster)).values[..., 0]
        writer.write(known, subfiletype=FILETYPE.MASK, photometric="mask", metadata=None if known.ndim == 2 else {})


def _write_imagej(writer: TiffWriter, raster: Raster, stack: _Stack, options: dict[str, Any]) -> None:
    values, axes = _stored(stack, options)
    writer.write(values, metadata=imagej.for_writing(raster.metadata.imagej_entries) | {"axes": axes}, **options)


def _write_same_ome(writer: TiffWriter, raster: Raster, stack: _Stack, options: dict[str, Any]) -> None:
    """Write the pages in the input's order, under the input's own XML."""
    stack = _as_in_the_file(raster, stack)
    xml = ome.describing(raster.metadata.ome_xml or "", stack.values, pages=math.prod(stack.values.shape[:-3]))
    writer.write(_stored(stack, options)[0], description=xml, metadata=None, **options)


def _write_new_ome(writer: TiffWriter, raster: Raster, stack: _Stack, options: dict[str, Any]) -> None:
    """Have tifffile describe the stack, with as much of the input's metadata as does not depend on the axes."""
    if raster.metadata.ome_xml:
        entries = ome.general_entries(raster.metadata.ome_xml)
    else:
        entries = {f"PhysicalSize{axis}": side for axis, side in raster.voxel_size.items()}
    values, axes = _stored(stack, options)
    if len(entries.get("Channel", ())) != (values.shape[axes.index("C")] if "C" in axes else 1):
        entries.pop("Channel", None)
    # tifffile's own identifier would hold this host's network address.
    entries |= {"axes": axes.replace(IMAGES, ""), "UUID": uuid.uuid4().urn}
    for image in np.moveaxis(values, axes.index(IMAGES), 0) if IMAGES in axes else [values]:
        writer.write(image, metadata=dict(entries), **options)


def _write_exif_directories(writer: TiffWriter, raster: Raster) -> list[tuple[Any, ...]]:
    """Write the camera's and the GPS tags before the first page, and return the tags that point to them."""
    file = writer.filehandle
    directories, pointers = exif.tiff_directories(raster.metadata.exif, file.tell(), writer.tiff.byteorder)
    file.write(directories)
    # tifffile takes these tags by name only, since it cannot check where they point.
    return [(name, "I", 1, offset, True) for name, offset in pointers.items()]


def _axes(raster: Raster) -> str:
    return raster.axes or ("ZYX" if raster.pages else "YX")


def write(stream: BinaryIO, raster: Raster, pixels: NDArray[Any]) -> None:
    """Write `pixels`, which are the raster's values with their alpha, in a type that TIFF holds."""
    stack = _planes_last(pixels, _axes(raster))
    flavour = _flavour(raster, stack)
    if flavour == "plain":
        write_pages = _write_plain
    elif flavour == "imagej":
        write_pages = _write_imagej
    elif raster.metadata.ome_xml and _has_the_files_axes(raster, stack):
        write_pages = _write_same_ome
    else:
        write_pages = _write_new_ome
    bigtiff = pixels.nbytes > _LARGEST_CLASSIC and flavour != "imagej"
    with TiffWriter(stream, bigtiff=bigtiff, imagej=flavour == "imagej", ome=write_pages is _write_new_ome) as writer:
        options = _page_options(raster, stack, flavour)
        if not bigtiff:  # Pillow encodes the directories of classic TIFF only.
            options["extratags"] += _write_exif_directories(writer, raster)
        write_pages(writer, raster, stack, options)
