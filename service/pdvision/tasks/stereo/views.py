"""The two views of a request: read, checked and, with a calibration, rectified."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.errors import InputError
from pdvision.limits import Limits
from pdvision.pipeline.images import Image
from pdvision.pipeline.planes import Mask
from pdvision.pipeline.planes.missing import union
from pdvision.pipeline.task import Inputs
from pdvision.solvers.stereo.rig import Rig

_MOSTLY_MISSING = 0.25  # A rectified pixel is missing if more than this share of it comes from missing ones.


@dataclass(frozen=True)
class View:
    """One camera's (height, width, channels) picture. Its `unseen` pixels hold values from their surroundings."""

    values: NDArray[Any]
    unseen: Mask | None


def read_views(inputs: Inputs, side_by_side: bool, limits: Limits) -> tuple[View, View]:
    """Return the left view and the right one, as they were sent."""
    left = Image.of(inputs["left"], "left", limits)
    if side_by_side:
        if "right" in inputs:
            raise InputError("conflicting_options", "With layout=side-by-side, left holds both views.", "right")
        return _halves(left)
    if "right" not in inputs:
        raise InputError("missing_field", "It is required, unless left holds both: layout=side-by-side.", "right")
    right = Image.of(inputs["right"], "right", limits)
    if right.space != left.space:
        detail = f"Its height and width are {right.space}, and the left view's are {left.space}. Give them one size."
        raise InputError("shape_mismatch", detail, "right")
    return View(left.values, left.missing), View(right.values, right.missing)


def _halves(both: Image) -> tuple[View, View]:
    width = both.space[1]
    if width % 2:
        raise InputError("invalid_shape", f"Its width of {width} does not split into two views.", "left")

    def half(columns: slice) -> View:
        return View(both.values[:, columns], None if both.missing is None else both.missing[:, columns])

    return half(slice(width // 2)), half(slice(width // 2, None))


def rectified(left: View, right: View, rig: Rig | None) -> tuple[View, View]:
    """Return the views with their rows aligned. Of the left one, what its camera does not reach is unseen too."""
    if rig is None or not rig.cameras:
        return left, right
    (left_values, beyond_left), (right_values, _) = rig.views([left.values, right.values])
    left_unseen, right_unseen = (
        None
        if view.unseen is None
        else camera.view(view.unseen.astype(np.float32), rig.space)[0][..., 0] > _MOSTLY_MISSING
        for view, camera in zip((left, right), rig.cameras, strict=True)
    )
    return View(left_values, union(beyond_left, left_unseen)), View(right_values, right_unseen)


def matched_to(pixels: Mask, disparity: Floats) -> Mask:
    """Return the left view's pixels whose match is one of these pixels of the right view."""
    width = pixels.shape[1]
    columns = np.rint(np.arange(width) - disparity).astype(np.intp)
    is_inside = (columns >= 0) & (columns < width)
    return is_inside & np.take_along_axis(pixels, columns.clip(0, width - 1), 1)
