"""The pixels of a stereo scene that are hard to match. Crops around them teach more than crops of open road."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pdvision_training.datasets.scenes import Scene

_WRONG_BY = 3  # pixels
_BLOCK = 5
_STEP_COST, _JUMP_COST = 200, 800
_SUBPIXELS = 16  # OpenCV counts disparities in sixteenths, and searches a multiple of 16 labels.


def hard_pixels(scene: Scene) -> NDArray[np.int64]:
    """Return the rows and columns, as (pixels, 2), at which semi-global matching contradicts the truth."""
    left, right = ((255 * view.mean(0).clip(0, 1)).astype(np.uint8) for view in scene[:2])
    labels = _SUBPIXELS * (int(np.nanmax(scene.truth)) // _SUBPIXELS + 1)
    matcher = cv2.StereoSGBM.create(0, labels, _BLOCK, _STEP_COST, _JUMP_COST, mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY)
    # Without this margin, the first `labels` columns would get no answer.
    left, right = (np.pad(view, ((0, 0), (labels, 0)), "edge") for view in (left, right))
    found = matcher.compute(left, right)[:, labels:] / _SUBPIXELS
    has_match = np.arange(found.shape[1]) >= scene.truth
    return np.argwhere(has_match & (found >= 0) & (np.abs(found - scene.truth) > _WRONG_BY))
