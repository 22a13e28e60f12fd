"""Rectifying: the rotations and projections that align two cameras' rows, and the warp that applies them."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pdvision.formats.calibrations import Camera, Matrix, Rectification, Space, invalid_calibration, scaling
from pdvision.pipeline.planes.missing import union
from pdvision.tasks.stereo.geometry import baseline_axis
from pdvision.tasks.stereo.sizes import resized
from pdvision.tasks.stereo.views import View

_MOSTLY_MISSING = 0.25  # A rectified pixel is missing if more than this share of it comes from missing ones.
_LEAST_COSINE = 0.5  # Of the angle between two cameras' axes: 60 degrees.
_LEAST_FOCAL_LENGTH = 1e-3  # pixels


class Warp(NamedTuple):
    """Takes a camera's frames to its rectified view, which has that `space`."""

    camera: Camera
    rotation: Matrix
    projection: Matrix
    space: Space

    def apply(self, frame: View) -> View:
        """Return the rectified view. What the frame does not reach repeats its border, and is unseen."""
        camera = self.camera
        mapping = cv2.fisheye.initUndistortRectifyMap if camera.fisheye else cv2.initUndistortRectifyMap
        x, y = mapping(camera.matrix, camera.distortion, self.rotation, self.projection, self.space[::-1], cv2.CV_32FC1)
        height, width = frame.space
        beyond = ~((x > -1) & (y > -1) & (x < width) & (y < height))
        missing = None
        if frame.unseen is not None:
            missing = _remapped(frame.unseen.astype(np.float32), x, y)[..., 0] > _MOSTLY_MISSING
        return View(_remapped(frame.values, x, y), union(beyond if beyond.any() else None, missing))


def _remapped(frame: NDArray[Any], x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """Return the frame's values at these places, in its own type and with an axis of channels."""
    values = frame if frame.dtype in (np.uint8, np.uint16, np.float32) else frame.astype(float)
    view = cv2.remap(np.ascontiguousarray(values), x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    if frame.dtype.kind in "biu" and view.dtype != frame.dtype:
        view = np.rint(view).clip(frame.min(), frame.max())
    return np.atleast_3d(view).astype(frame.dtype, copy=False)


def rescaled(rectification: Rectification, old: Space, new: Space) -> Rectification:
    """Return the rectification whose views have been resized."""
    projections = tuple(scaling(old, new) @ projection for projection in rectification.projections)
    return Rectification(rectification.rotations, projections, new)


def parallel_projections(cameras: tuple[Camera, ...], pose: Matrix) -> list[Matrix] | None:
    """Return the projections of two cameras whose frames need no rectifying, or None for any others.

    Such cameras are parallel, undistorted, and alike but for where their principal points lie along the baseline.
    """
    first, second = cameras
    translation = pose[:3, 3]
    differences = first.matrix - second.matrix
    differences[baseline_axis(translation), 2] = 0
    are_parallel = np.array_equal(pose[:3, :3], np.eye(3)) and np.count_nonzero(translation) == 1
    are_alike = first.space == second.space and not differences.any()
    if not (are_parallel and are_alike) or any(camera.fisheye or camera.distortion.any() for camera in cameras):
        return None
    return [np.c_[first.matrix, np.zeros(3)], np.c_[second.matrix, second.matrix @ translation]]


def computed_rectification(cameras: tuple[Camera, ...], pose: Matrix, space: Space) -> Rectification:
    """Return OpenCV's rectification into two views of this size that show only valid pixels (alpha=0)."""
    rotation, translation = pose[:3, :3].copy(), pose[:3, 3:].copy()
    if np.diag(rotation).min() < _LEAST_COSINE:
        raise invalid_calibration("Its cameras are turned against each other by more than 60 degrees.")
    matrices = [resized(camera, space).matrix for camera in cameras]
    # No plane holds all that a fisheye sees, so its view keeps the scale of its middle.
    distortions = [np.zeros(4) if camera.fisheye else camera.distortion for camera in cameras]
    lenses = matrices[0], distortions[0], matrices[1], distortions[1]
    found = cv2.stereoRectify(*lenses, space[::-1], rotation, translation, alpha=0)
    rotations = tuple(np.asarray(part, float) for part in found[:2])
    projections = tuple(np.asarray(part, float) for part in found[2:4])
    if not (np.isfinite(projections).all() and projections[0][0, 0] > _LEAST_FOCAL_LENGTH):
        raise invalid_calibration("It cannot be rectified for views of this size. Check its distortion.")
    return Rectification(rotations, projections, space)
