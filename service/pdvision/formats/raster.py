"""A file's values, with what the file says of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError
from pdvision.formats.metadata import Metadata

Origin = Literal["png", "jpeg", "tiff", "webp", "avif", "heic", "bmp", "pnm", "pfm", "npy", "list", "array"]

# What makes each EXIF orientation upright: a transposition, and then mirroring the rows or the columns.
_TRANSPOSED = (5, 6, 7, 8)
_ROWS_MIRRORED = (3, 4, 7, 8)
_COLUMNS_MIRRORED = (2, 3, 6, 7)


@dataclass(frozen=True)
class Raster:
    """The values of an input or an output, and their metadata.

    A picture's `values` are upright, without alpha, and have no channel axis if grey. `alpha` and `known` have the
    shape of `values` without the samples of a pixel. Only a masked array's `known` has the whole shape.
    """

    values: NDArray[Any]
    origin: Origin = "array"
    alpha: NDArray[Any] | None = None
    known: NDArray[np.bool_] | None = None  # False in the holes that a mask marks
    nodata: float | None = None  # the value that marks a hole
    # A letter of NTZCYXS for each axis, or Q where a file does not say. N counts unrelated images, and S the samples.
    axes: str | None = None
    pages: bool = False  # It is a stack or a volume, and no single picture.
    colour_profile: bytes | None = None
    cfa: str | None = None  # a Bayer mosaic's top left 2 x 2 colours in reading order, such as RGGB
    metadata: Metadata = field(default_factory=Metadata)

    # Of inputs only.
    indices: NDArray[Any] | None = None  # of a palette picture that was read as labels
    warning: str | None = None  # of something in the file that did not stop its reading

    # Of outputs only.
    palette: NDArray[Any] | None = None  # the colours in which a PNG shows labels
    png_scale: int | None = None  # the factor by which a 16-bit PNG holds these floats; 0 if their range does not fit
    cloud: bool = False  # rows of x, y, z and a colour
    exact: bool = False  # labels and masks, which no lossy format may hold

    @classmethod
    def of_picture(cls, pixels: NDArray[Any], origin: Origin, **fields: Any) -> "Raster":
        """Make a raster from (height, width, channels), of which a second or a fourth is alpha."""
        alpha = None
        if pixels.shape[-1] in (2, 4):
            alpha = pixels[..., -1]
            pixels = pixels[..., :-1]
        if pixels.shape[-1] == 1:
            pixels = pixels[..., 0]
        return cls(pixels, origin, alpha, **fields)

    @property
    def is_picture(self) -> bool:
        """Whether it came from a picture file, whose format says which axis holds the colours."""
        return self.origin not in ("npy", "list", "array")

    @property
    def voxel_size(self) -> Mapping[str, float]:
        """The voxel's sides that the file gives, by axis, in any one unit."""
        return self.metadata.voxel_size

    @property
    def voxel_size_um(self) -> Mapping[str, float]:
        """The voxel's sides in micrometres, or nothing unless a microscope's file gives their unit."""
        return self.metadata.voxel_size if self.metadata.in_micrometres else {}

    def with_alpha(self) -> NDArray[Any]:
        """Return the values, with alpha as their last channel if there is one."""
        if self.alpha is None:
            return self.values
        colours = self.values.reshape(*self.alpha.shape, -1)
        return np.concatenate([colours, self.alpha[..., None]], -1)

    def upright(self, orientation: int) -> "Raster":
        """Turn the raster as an EXIF orientation asks."""
        if orientation not in range(2, 9):
            return self
        rows = (self.axes or "Y").index("Y")
        return replace(
            self,
            values=_turned(self.values, orientation, rows),
            alpha=None if self.alpha is None else _turned(self.alpha, orientation, rows),
            known=None if self.known is None else _turned(self.known, orientation, rows),
            cfa=self.cfa and _turned_cfa(self.cfa, self.values.shape[rows : rows + 2], orientation),
            metadata=self.metadata.transposed() if orientation in _TRANSPOSED else self.metadata,
        )

    def derived(self, values: NDArray[Any], **fields: Any) -> "Raster":
        """Return other values for the same pixels, such as labels, which keep only their place and size."""
        return Raster(values, self.origin, metadata=self.metadata.geometry(), **fields)

    def without_location(self) -> "Raster":
        """Drop what EXIF and XMP say of where the photo was taken."""
        return replace(self, metadata=self.metadata.without_location())

    def in_units(self, unit: float) -> "Raster":
        """Record that the values have been divided by `unit`, so that GDAL still finds what they measure."""
        return replace(self, metadata=self.metadata.in_units(unit))

    def without_value_scale(self) -> "Raster":
        """Drop what the metadata say of the values' meaning, for values that measure something else."""
        return replace(self, metadata=self.metadata.without_value_scale())


def _turned(values: NDArray[Any], orientation: int, rows: int) -> NDArray[Any]:
    if orientation in _TRANSPOSED:
        values = values.swapaxes(rows, rows + 1)
    if orientation in _ROWS_MIRRORED:
        values = np.flip(values, rows)
    if orientation in _COLUMNS_MIRRORED:
        values = np.flip(values, rows + 1)
    return values


def _turned_cfa(cfa: str, size: tuple[int, ...], orientation: int) -> str:
    """Turn a small mosaic whose sides are odd where the picture's are, and read its new corner."""
    height, width = size
    mosaic = np.tile(np.reshape(list(cfa), (2, 2)), (2, 2))[: 2 + height % 2, : 2 + width % 2]
    return "".join(_turned(mosaic, orientation, 0)[:2, :2].flat)


def damaged(kind: str) -> InputError:
    """Return the error for a file that its library could not decode."""
    return InputError(
        "unreadable_file", f"The {kind} file is truncated, damaged or of an unsupported kind. Save it again."
    )
