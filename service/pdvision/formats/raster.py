"""An array with what is known of its origin."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError

Origin = Literal["png", "jpeg", "tiff", "webp", "bmp", "pnm", "pfm", "npy", "list", "array", "bytes"]
# For each EXIF orientation: whether to transpose, and then the axes to mirror.
_UPRIGHT = {2: (0, (1,)), 3: (0, (0, 1)), 4: (0, (0,)), 5: (1, ()), 6: (1, (1,)), 7: (1, (0, 1)), 8: (1, (0,))}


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

    @classmethod
    def of_pages(
        cls, values: NDArray[Any], origin: Origin, orientation: int, has_alpha: bool, profile: bytes | None = None
    ) -> "Raster":
        """From (pages, height, width, channels) as a file stores them."""
        transpose, mirrored = _UPRIGHT.get(orientation, (0, ()))
        values = np.flip(values.swapaxes(1, 2) if transpose else values, tuple(axis + 1 for axis in mirrored))
        pages = len(values) > 1
        values = values if pages else values[0]
        values, alpha = (values[..., :-1], values[..., -1]) if has_alpha else (values, None)
        return cls(values[..., 0] if values.shape[-1] == 1 else values, origin, alpha, pages, profile)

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
