"""An array with what is known of its origin."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError

Origin = Literal["png", "jpeg", "tiff", "webp", "bmp", "pnm", "pfm", "npy", "list", "array"]


@dataclass(frozen=True)
class Raster:
    """`values` of a picture are upright, without alpha, and have no channel axis if grey."""

    values: NDArray[Any]
    origin: Origin = "array"
    alpha: NDArray[Any] | None = None
    pages: bool = False
    colour_profile: bytes | None = None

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
