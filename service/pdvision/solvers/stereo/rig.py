"""Two cameras: from their raw frames to rectified views, and from disparity to depth and points."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats

Matrix = NDArray[np.float64]


class Camera(NamedTuple):
    """One camera, in OpenCV's terms. `rotation` and `rectified` turn it into the camera of its rectified view."""

    matrix: Matrix
    distortion: Matrix
    rotation: Matrix
    rectified: Matrix
    fisheye: bool = False

    def view(self, frame: NDArray[Any], space: tuple[int, ...]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Return the rectified view, and the pixels that the frame does not reach. Those repeat its border."""
        mapping = cv2.fisheye.initUndistortRectifyMap if self.fisheye else cv2.initUndistortRectifyMap
        x, y = mapping(self.matrix, self.distortion, self.rotation, self.rectified, space[::-1], cv2.CV_32FC1)
        values = frame if frame.dtype in (np.uint8, np.uint16, np.float32) else frame.astype(float)
        view = cv2.remap(np.ascontiguousarray(values), x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        if frame.dtype.kind in "biu" and view.dtype != frame.dtype:
            view = np.rint(view).clip(frame.min(), frame.max())
        is_reached = (x > -1) & (y > -1) & (x < frame.shape[1]) & (y < frame.shape[0])
        return np.atleast_3d(view).astype(frame.dtype, copy=False), ~is_reached


class Geometry(NamedTuple):
    """The rectified left camera. `focal_lengths` and `centre` are x first, and all but `baseline` is in pixels."""

    focal_lengths: tuple[float, float]
    centre: tuple[float, float]
    baseline: float
    offset: float

    def depth(self, disparity: Floats) -> Floats:
        """Return the depth in the baseline's unit, with NaN where it would not be positive."""
        shifted = disparity.astype(float) + self.offset
        with np.errstate(all="ignore"):
            return np.where(shifted > 0, self.focal_lengths[0] * self.baseline / shifted, np.nan).astype(np.float32)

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


class Rig(NamedTuple):
    """Two cameras, whose rectified views are of that `space`. Views that come rectified need no `cameras`."""

    geometry: Geometry
    space: tuple[int, ...]
    cameras: tuple[Camera, ...] = ()
    warnings: tuple[str, ...] = ()

    def views(self, frames: list[NDArray[Any]]) -> list[tuple[NDArray[Any], NDArray[np.bool_] | None]]:
        """Return each frame's rectified view, and the pixels that the frame does not reach, if any."""
        if not self.cameras:
            return [(frame, None) for frame in frames]
        return [camera.view(frame, self.space) for camera, frame in zip(self.cameras, frames, strict=True)]
