"""An array with what is known of its origin."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError

Origin = Literal["png", "jpeg", "tiff", "webp", "avif", "heic", "bmp", "pnm", "pfm", "npy", "list", "array", "bytes"]
# For each EXIF orientation: whether to transpose, and then the axes to mirror.
_UPRIGHT = {2: (0, (1,)), 3: (0, (0, 1)), 4: (0, (0,)), 5: (1, ()), 6: (1, (1,)), 7: (1, (0, 1)), 8: (1, (0,))}
_IMAGEJ_VALUE_SCALE, _GDAL_METADATA = re.compile(r"min|max|Ranges|cf|c\d|vunit"), 42112


@dataclass(frozen=True)
class Calibration:
    """What a TIFF says of its pixels. Only `voxel_size` is understood; the rest is kept to be written back."""

    voxel_size: Mapping[str, float] = field(default_factory=dict)  # by axis, in any one unit
    flavour: Literal["plain", "imagej", "ome"] = "plain"
    entries: Mapping[str, Any] = field(default_factory=dict)  # ImageJ's or OME's
    tags: Mapping[str, Any] = field(default_factory=dict)  # resolution and GeoTIFF's, as `tifffile.imwrite` takes them
    layout: Mapping[str, Any] = field(default_factory=dict)  # how it stores and shows its samples

    def unscaled(self) -> "Calibration":
        """Without what it says of the values themselves, for values in other units."""
        entries = {key: value for key, value in self.entries.items() if not _IMAGEJ_VALUE_SCALE.fullmatch(key)}
        kept = [tag for tag in self.tags.get("extratags", []) if tag[0] != _GDAL_METADATA]
        return replace(self, entries=entries, tags={**self.tags, "extratags": kept})


@dataclass(frozen=True)
class Raster:
    """`values` of a picture are upright, without alpha, and have no channel axis if grey."""

    values: NDArray[Any]
    origin: Origin = "array"
    alpha: NDArray[Any] | None = None
    pages: bool = False
    colour_profile: bytes | None = None
    indices: NDArray[Any] | None = None  # of a palette picture that was read as labels
    palette: NDArray[Any] | None = None  # the colours in which a PNG shows labels
    png_scale: int | None = None  # the factor by which a 16-bit PNG holds these floats; 0 if their range does not fit
    cloud: bool = False  # rows of x, y, z and a colour
    exact: bool = False  # labels and masks, which no lossy format may hold
    axes: str | None = None  # a letter of TZCYXS for each axis, or Q where a file does not say; S is a pixel's samples
    calibration: Calibration = field(default_factory=Calibration)
    nodata: float | None = None
    exif: bytes | None = None
    warning: str | None = None  # of a fault in the file that did not stop its reading

    @classmethod
    def of_picture(cls, values: NDArray[Any], origin: Origin, profile: bytes | None, exif: bytes | None) -> "Raster":
        """From (height, width, channels), of which a second or fourth is alpha."""
        values, alpha = (values[..., :-1], values[..., -1]) if values.shape[-1] in (2, 4) else (values, None)
        return cls(
            values[..., 0] if values.shape[-1] == 1 else values, origin, alpha, colour_profile=profile, exif=exif
        )

    def upright(self, orientation: int) -> "Raster":
        if orientation not in _UPRIGHT:
            return self
        (transpose, mirrored), rows = _UPRIGHT[orientation], (self.axes or "Y").index("Y")

        def turned(values: NDArray[Any]) -> NDArray[Any]:
            return np.flip(
                values.swapaxes(rows, rows + 1) if transpose else values, tuple(rows + at for at in mirrored)
            )

        return replace(self, values=turned(self.values), alpha=None if self.alpha is None else turned(self.alpha))

    def derived(self, values: NDArray[Any], **fields: Any) -> "Raster":
        """Other values for the same pixels, which keep their place and size in the world."""
        calibration = Calibration(self.calibration.voxel_size, tags=self.calibration.unscaled().tags)
        return Raster(values, self.origin, calibration=calibration, **fields)

    @property
    def is_picture(self) -> bool:
        return self.origin not in ("npy", "list", "array")

    def with_alpha(self) -> NDArray[Any]:
        if self.alpha is None:
            return self.values
        return np.concatenate([self.values.reshape(*self.alpha.shape, -1), self.alpha[..., None]], -1)


def damaged(kind: str) -> InputError:
    return InputError(
        "unreadable_file", f"The {kind} file is truncated, damaged or of an unsupported kind. Save it again."
    )


def animation() -> InputError:
    return InputError("unsupported_file", "It is an animation. Send one frame, or the frames as a TIFF stack.")
