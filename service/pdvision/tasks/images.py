"""An input read as an image or a volume, and the way back to its own type."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import blocks, first_place, placeholder
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.tasks.task import Input
from pdvision.units import unit_of

IMAGE = Input("image", "A picture file, or an array of (height, width) or (height, width, channels).")
_MOST_CHANNELS = 4
_LARGEST_VALUE = 1e100  # Energies are sums of squares.


def check_finite(values: NDArray[Any], field: str) -> None:
    if values.dtype.kind != "f" or not values.size:
        return
    largest = max(-float(values.min()), float(values.max()))
    if not np.isfinite(largest):
        faulty = ~np.isfinite(values)
        first = first_place(faulty)
        detail = f"It holds NaN or infinity in {faulty.sum():,} of its values, the first at {first}. Replace them."
        raise InputError("not_finite", detail, field)
    if largest > _LARGEST_VALUE:
        raise InputError("out_of_range", f"It holds values beyond {_LARGEST_VALUE:g}. Scale it down.", field)


@dataclass(frozen=True)
class Image:
    """`values` is (*space, channels), in the input's own type."""

    values: NDArray[Any]
    source: Raster

    @classmethod
    def of(cls, raster: Raster, field: str, volume: bool | None, limits: Limits) -> "Image":
        """`volume` is None for a task that has no such option."""
        if raster.pages and volume is None:
            raise InputError(
                "invalid_shape", "It has several pages, and this task takes one image. Send each alone.", field
            )
        if volume and raster.is_picture and not raster.pages:
            raise InputError("invalid_shape", "It is one picture. A volume is a multi-page TIFF or an array.", field)
        axes = 3 if volume or raster.pages else 2
        values = raster.values[..., None] if raster.values.ndim == axes else raster.values
        if values.ndim != axes + 1 or values.shape[-1] > _MOST_CHANNELS:
            wanted = "depth, " * (axes == 3) + "height, width"
            hint = " For a volume, set volume=true." if axes == 2 and values.ndim > 2 and volume is not None else ""
            detail = (
                f"Its shape is {raster.values.shape}, not ({wanted}) or ({wanted}, at most {_MOST_CHANNELS} channels)."
            )
            raise InputError("invalid_shape", detail + hint, field)
        try:
            limits.check_shape(values.shape[:-1], values.shape[-1])
        except InputError as error:
            raise error.about(field) from None
        check_finite(raster.values, field)
        return cls(values, dataclasses.replace(raster, pages=axes == 3))

    @property
    def space(self) -> tuple[int, ...]:
        return self.values.shape[:-1]

    @property
    def unit(self) -> float:
        return unit_of(self.values.dtype)

    def expected(self, dtype: str | None) -> Raster:
        return dataclasses.replace(
            self.source, values=placeholder(self.source.values.shape, dtype or self.values.dtype)
        )

    def restored(self, result: NDArray[np.floating], dtype: str | None) -> Raster:
        """`result`, which is in the units of `values` and is used up, in the input's type or as float32."""
        source, own = self.source, self.values.dtype
        result = result.reshape(source.values.shape)
        if dtype:
            result /= self.unit
            if max(-float(result.min()), float(result.max())) > float(np.finfo(np.float32).max):
                raise InputError("out_of_range", "The result is too large for float32. Leave dtype out.", "dtype")
            alpha = None if source.alpha is None else (source.alpha / self.unit).astype(dtype)
            return dataclasses.replace(source, values=result.astype(dtype, copy=False), alpha=alpha)
        if own.kind != "f":
            low, high = (0, 1) if own.kind == "b" else (np.iinfo(own).min, np.iinfo(own).max)
            # The largest 64-bit integers have no float.
            high = high if own.itemsize < 8 else int(np.nextafter(float(high), 0))
            for part in blocks(result):
                np.clip(np.rint(result[part]), low, high, out=result[part])
        return dataclasses.replace(source, values=result.astype(own, copy=False))
