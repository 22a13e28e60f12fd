"""What a file says of its pixels that is still true of a result made from them.

Each kind has a module with the list of what is kept. Readers drop the rest, such as previews and statistics, so no
writer can leak it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from numpy.typing import NDArray

from pdvision.formats.metadata import exif, imagej, xmp
from pdvision.formats.metadata.gdal import Item
from pdvision.formats.metadata.resolution import Resolution

Flavour = Literal["plain", "imagej", "ome"]
TiffTag = tuple[int, Any, int, Any, bool]  # One of tifffile's extratags: code, type, count, value, on one page only.


@dataclass(frozen=True)
class TiffLayout:
    """How a TIFF stores and shows its samples, so that the result can be stored alike."""

    planar: bool = False  # Each sample has its own plane.
    bands: bool = False  # Three or more samples are measurements, and no RGB.
    display_table: NDArray[Any] | None = None  # the colours in which a viewer shows the counts
    axes: str = ""  # tifffile's letters for the axes before the pixel's samples
    shape: tuple[int, ...] = ()  # of those axes


@dataclass(frozen=True)
class Metadata:
    """The metadata that travel from an input to its result."""

    resolution: Resolution | None = None
    exif: bytes | None = None
    xmp: bytes | None = None

    # Of TIFF files only.
    flavour: Flavour = "plain"
    layout: TiffLayout = field(default_factory=TiffLayout)
    voxel_size: Mapping[str, float] = field(default_factory=dict)  # by axis, in any one unit
    in_micrometres: bool = False
    geotiff_tags: tuple[TiffTag, ...] = ()
    gdal_items: tuple[Item, ...] = ()
    value_unit: float = 1  # by which the file's values have been divided since they were read
    imagej_entries: Mapping[str, Any] = field(default_factory=dict)
    ome_xml: str | None = None

    def transposed(self) -> "Metadata":
        """Return the metadata of the picture with its rows and columns exchanged."""
        other_axis = {"X": "Y", "Y": "X"}
        return replace(
            self,
            resolution=self.resolution and self.resolution.transposed(),
            voxel_size={other_axis.get(axis, axis): side for axis, side in self.voxel_size.items()},
        )

    def geometry(self) -> "Metadata":
        """Return only what gives the pixels their size and their place on a map."""
        return Metadata(
            self.resolution,
            voxel_size=self.voxel_size,
            in_micrometres=self.in_micrometres,
            geotiff_tags=self.geotiff_tags,
        )

    def without_location(self) -> "Metadata":
        """Drop what EXIF and XMP say of where the photo was taken."""
        return replace(self, exif=exif.without_location(self.exif), xmp=xmp.still_true(self.xmp, location=False))

    def in_units(self, unit: float) -> "Metadata":
        """Record that the values have been divided by `unit`."""
        if unit == 1:
            return self
        entries = imagej.without_value_scale(self.imagej_entries)
        return replace(self, value_unit=self.value_unit * unit, imagej_entries=entries)

    def without_value_scale(self) -> "Metadata":
        """Drop the values' scale, offset, unit and display range."""
        entries = imagej.without_value_scale(self.imagej_entries)
        return replace(self, value_unit=1, gdal_items=(), imagej_entries=entries)
