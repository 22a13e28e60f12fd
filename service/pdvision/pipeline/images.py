"""An input read as an image of finite values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import first_place
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.pipeline.task import Input
from pdvision.units import unit_of

IMAGE = Input("image", "A picture file, or an array of (height, width) or (height, width, channels).")
STACK = Input(
    "image", "A picture file, a TIFF stack, or an array of (height, width) with or without channels.", kind="stack"
)
MOST_CHANNELS = 4
LARGEST_VALUE = 1e100  # Energies are sums of squares.


def check_finite(values: NDArray[Any], field: str) -> None:
    if values.dtype.kind != "f" or not values.size:
        return
    largest = max(-float(values.min()), float(values.max()))
    if not np.isfinite(largest):
        faulty = ~np.isfinite(values)
        first = first_place(faulty)
        detail = f"It holds NaN or infinity in {faulty.sum():,} of its values, the first at {first}. Replace them."
        raise InputError("not_finite", detail, field)
    if largest > LARGEST_VALUE:
        raise InputError("out_of_range", f"It holds values beyond {LARGEST_VALUE:g}. Scale it down.", field)


@dataclass(frozen=True)
class Image:
    """One picture with no pixel missing. `values` is (height, width, channels), in the input's own type."""

    values: NDArray[Any]
    source: Raster

    @classmethod
    def of(cls, raster: Raster, field: str, limits: Limits) -> "Image":
        if raster.pages:
            raise InputError(
                "invalid_shape", "It has several pages, and this task takes one image. Send each alone.", field
            )
        values = raster.values[..., None] if raster.values.ndim == 2 else raster.values
        if values.ndim != 3 or values.shape[-1] > MOST_CHANNELS:
            wanted = f"(height, width) or (height, width, at most {MOST_CHANNELS} channels)"
            raise InputError("invalid_shape", f"Its shape is {raster.values.shape}, not {wanted}.", field)
        try:
            limits.check_shape(values.shape[:-1], values.shape[-1])
        except InputError as error:
            raise error.about(field) from None
        check_finite(raster.values, field)
        return cls(values, raster)

    @property
    def space(self) -> tuple[int, ...]:
        return self.values.shape[:-1]

    @property
    def unit(self) -> float:
        return unit_of(self.values.dtype)
