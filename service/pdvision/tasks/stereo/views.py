"""The two views of a request: read, checked, and with the pixels that show nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.errors import InputError
from pdvision.limits import Limits
from pdvision.pipeline.images import Image
from pdvision.pipeline.planes import Mask
from pdvision.pipeline.task import Inputs
from pdvision.tasks.stereo.geometry import Turn
from pdvision.tasks.stereo.sizes import unequal_sizes


@dataclass(frozen=True)
class View:
    """One camera's (height, width, channels) picture. Its `unseen` pixels show nothing of the scene."""

    values: NDArray[Any]
    unseen: Mask | None

    @property
    def space(self) -> tuple[int, ...]:
        return self.values.shape[:2]

    def turned(self, turn: Turn) -> "View":
        """Return the view as the matcher takes it."""
        return View(turn.apply(self.values), None if self.unseen is None else turn.apply(self.unseen))


def read_views(inputs: Inputs, side_by_side: bool, limits: Limits) -> tuple[View, View]:
    """Return the left view and the right one, as they were sent. Only calibrated cameras may differ in size."""
    left = Image.of(inputs["left"], "left", limits)
    if side_by_side:
        if "right" in inputs:
            raise InputError("conflicting_options", "With layout=side-by-side, left holds both views.", "right")
        return _halves(left)
    if "right" not in inputs:
        raise InputError("missing_field", "It is required, unless left holds both: layout=side-by-side.", "right")
    right = Image.of(inputs["right"], "right", limits)
    if right.space != left.space and "calibration" not in inputs.texts:
        raise unequal_sizes(left.space, right.space)
    return View(left.values, left.missing), View(right.values, right.missing)


def _halves(both: Image) -> tuple[View, View]:
    width = both.space[1]
    if width % 2:
        raise InputError("invalid_shape", f"Its width of {width} does not split into two views.", "left")

    def half(columns: slice) -> View:
        return View(both.values[:, columns], None if both.missing is None else both.missing[:, columns])

    return half(slice(width // 2)), half(slice(width // 2, None))


def matched_to(pixels: Mask, disparity: Floats) -> Mask:
    """Return the left view's pixels whose match is one of these pixels of the right view."""
    width = pixels.shape[1]
    columns = np.rint(np.arange(width) - disparity).astype(np.intp)
    is_inside = (columns >= 0) & (columns < width)
    return is_inside & np.take_along_axis(pixels, columns.clip(0, width - 1), 1)
