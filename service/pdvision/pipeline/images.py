"""The inputs that are images, and the way in for a task that takes one picture."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.pipeline.planes import MOST_CHANNELS, Mask, Stack
from pdvision.pipeline.task import Input
from pdvision.units import unit_of

IMAGE = Input(
    "image", "A picture file, or an array of (height, width) or (height, width, channels).", may_have_holes=True
)
STACK = Input(
    "image",
    "A picture file, a TIFF stack, or an array of (height, width) with or without channels.",
    kind="stack",
    may_have_holes=True,
)


@dataclass(frozen=True)
class Image:
    """One picture on the host, for a task whose outputs are not the picture itself.

    `values` is (height, width, channels) in the input's own type, with the missing pixels filled from their
    surroundings.
    """

    values: NDArray[Any]
    missing: Mask | None
    source: Raster
    warnings: list[str]

    @classmethod
    def of(cls, raster: Raster, field: str, limits: Limits) -> "Image":
        """Check and read an input that must be one picture."""
        shape = raster.values.shape
        if raster.pages:
            detail = "It has several pages, and this task takes one image. Send each alone, or set batch=true."
            raise InputError("invalid_shape", detail, field)
        if len(shape) not in (2, 3) or (len(shape) == 3 and shape[-1] > MOST_CHANNELS):
            wanted = f"(height, width) or (height, width, at most {MOST_CHANNELS} channels)"
            raise InputError("invalid_shape", f"Its shape is {shape}, not {wanted}.", field)
        stack = Stack(raster, field, "YXS"[: len(shape)], None, None, limits)
        frame = stack.frame(())
        values = frame.values
        if frame.missing is not None:
            values = stack.values.copy()
            fill = frame.values[frame.missing]
            values[frame.missing] = fill if values.dtype.kind == "f" else np.rint(fill)
        return cls(values, frame.missing, raster, stack.warnings)

    @property
    def space(self) -> tuple[int, ...]:
        return self.values.shape[:-1]

    @property
    def unit(self) -> float:
        return unit_of(self.values.dtype)
