"""What every calibration format describes: two cameras, where they stand, and perhaps how they are rectified."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
Space = tuple[int, ...]  # height and width


def scaling(old: Space, new: Space) -> Matrix:
    """Return the 3 x 3 matrix that takes a pixel of an image to its place in a resized copy.

    Pixels' centres have whole coordinates, so the corner that stays in place is at (-0.5, -0.5).
    """
    down, across = np.divide(new, old)
    return np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])


class Camera(NamedTuple):
    """One camera's intrinsic parameters, in OpenCV's terms."""

    matrix: Matrix
    distortion: Matrix
    fisheye: bool  # The distortion is that of cv2.fisheye.
    space: Space | None  # of the frames that were calibrated, if the file states it


class Rectification(NamedTuple):
    """Each camera's rotation into its rectified view, and that view's projection: OpenCV's R1, R2, P1 and P2."""

    rotations: tuple[Matrix, ...]
    projections: tuple[Matrix, ...]
    space: Space | None  # of the rectified views, if the file states it


@dataclass(frozen=True)
class Rig:
    """Two cameras in the file's order. It has `cameras` with a `pose` or a `rectification`, or the latter alone."""

    cameras: tuple[Camera, ...] = ()  # A file that describes only rectified views has none.
    pose: Matrix | None = None  # 4 x 4, from the first camera's coordinates to the second's: OpenCV's R and T
    rectification: Rectification | None = None
    unit: Literal["m", "mm"] | None = None  # of lengths, if the format fixes it
    warnings: tuple[str, ...] = ()

    @classmethod
    def of_rectified_views(
        cls, projections: list[Matrix], space: Space | None, unit: Literal["m", "mm"] | None = None
    ) -> "Rig":
        """Return the rig of a file that has only the 3 x 4 projections of two rectified views."""
        return cls(rectification=Rectification((np.eye(3), np.eye(3)), tuple(projections), space), unit=unit)


def pinhole_matrix(fx: float, fy: float, cx: float, cy: float) -> Matrix:
    """Return the intrinsic matrix of these focal lengths and this principal point."""
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def pose_of(rotation: Matrix, translation: Matrix) -> Matrix:
    """Return the 4 x 4 matrix that rotates a point and then shifts it."""
    pose = np.eye(4)
    pose[:3, :3] = rotation
    pose[:3, 3] = translation
    return pose


def inverse(pose: Matrix) -> Matrix:
    """Return the pose that undoes this one."""
    return np.asarray(np.linalg.inv(pose), float)
