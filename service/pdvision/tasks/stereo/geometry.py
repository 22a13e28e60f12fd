"""The geometry of two rectified views: which way their pixels shift, and the depth and points of a disparity."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.formats.calibrations import Matrix, Space, invalid_calibration


class Turn(NamedTuple):
    """How to turn two views so that the second camera stands right of the first, as every matcher assumes."""

    transposed: bool = False  # The cameras stand one above the other.
    mirrored: bool = False  # The second camera stands left of the first, or above it.

    def space(self, upright: Space) -> Space:
        """Return the size of a turned view."""
        return upright[::-1] if self.transposed else upright

    def apply(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return a (height, width, ...) array turned."""
        values = values.swapaxes(0, 1) if self.transposed else values
        return np.ascontiguousarray(values[:, ::-1]) if self.mirrored else values

    def undo(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return a turned array upright again."""
        values = values[:, ::-1] if self.mirrored else values
        return np.ascontiguousarray(values.swapaxes(0, 1) if self.transposed else values)


def baseline_axis(translation: Matrix) -> int:
    """Return 0 for cameras that stand side by side, and 1 for one above the other."""
    if not translation.any():
        raise invalid_calibration("Its cameras stand in one place: it has no baseline. Calibrate them together.")
    axis = int(np.abs(translation).argmax())
    if axis == 2:
        raise invalid_calibration("Its cameras stand one behind the other, not side by side or one above the other.")
    return axis


class Geometry(NamedTuple):
    """The first view's rectified camera. `focal_lengths` and `centre` are x first. All but `baseline` is in pixels."""

    focal_lengths: tuple[float, float]
    centre: tuple[float, float]
    baseline: float
    offset: float  # Added to a disparity, for the difference of the principal points.
    turn: Turn = Turn()

    @classmethod
    def of_projections(cls, first: Matrix, second: Matrix) -> "Geometry":
        """Return the geometry of two rectified views, from their 3 x 4 projections."""
        place = np.linalg.solve(first[:, :3], first[:, 3]) - np.linalg.solve(second[:, :3], second[:, 3])
        axis = baseline_axis(place)
        direction = np.sign(place[axis])
        return cls(
            focal_lengths=(first[0, 0], first[1, 1]),
            centre=(first[0, 2], first[1, 2]),
            baseline=abs(place[axis]),
            offset=direction * (second[axis, 2] - first[axis, 2]),
            turn=Turn(transposed=axis == 1, mirrored=bool(direction < 0)),
        )

    @property
    def focal_length(self) -> float:
        """The one along the baseline."""
        return self.focal_lengths[1 if self.turn.transposed else 0]

    def depth(self, disparity: Floats) -> Floats:
        """Return the depth in the baseline's unit, with NaN where it would not be positive."""
        shifted = disparity.astype(float) + self.offset
        with np.errstate(all="ignore"):
            return np.where(shifted > 0, self.focal_length * self.baseline / shifted, np.nan).astype(np.float32)

    def points(self, depth: Floats, colours: NDArray[np.uint8]) -> Floats:
        """Return a row for each finite depth: x to the right, y down, z ahead, red, green and blue."""
        known = np.isfinite(depth)
        points = np.empty((np.count_nonzero(known), 6), np.float32)
        points[:, 2] = depth[known]
        points[:, 3:] = colours[known]
        with np.errstate(all="ignore"):
            for axis, places in enumerate(np.nonzero(known)[::-1]):
                points[:, axis] = (places - self.centre[axis]) / self.focal_lengths[axis] * points[:, 2]
        return points
