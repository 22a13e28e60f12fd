"""The black borders that rectifying or letterboxing leaves around a picture."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pdvision.pipeline.planes import Mask
from pdvision.pipeline.planes.missing import union
from pdvision.tasks.stereo.views import View

_BLACK = 0.02  # Of the view's mean: about 2 in 255, which is what JPEG leaves of a black area.
_SAMPLE_STEP = 8
_LEAST_CONTACT = 0.1  # A border runs along the view's edge for this share of its shorter side. A shadow seldom does.
_RINGING = 0.2  # Of the view's mean: how bright JPEG makes black pixels in a block that also holds the picture.
_JPEG_BLOCK = 8
_FRINGE = 2  # Pixels next to a border, which interpolation has darkened.


def _edge(values: NDArray[np.generic]) -> NDArray[np.generic]:
    """Return the outermost pixels, in one row."""
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def _is_black(pixels: NDArray[np.generic], level: float) -> Mask:
    return np.logical_and.reduce([np.abs(channel) <= level for channel in np.moveaxis(pixels, -1, 0)])


def _grown(mask: Mask, pixels: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)).view(bool)


def _black_border(values: NDArray[np.generic]) -> Mask | None:
    """Return the black areas that run along the edge of a (height, width, channels) view, if it has any."""
    mean = float(np.abs(values[::_SAMPLE_STEP, ::_SAMPLE_STEP].astype(float)).mean())
    least_contact = _LEAST_CONTACT * min(values.shape[:2])
    if np.count_nonzero(_is_black(_edge(values), _BLACK * mean)) < least_contact:
        return None
    count, areas = cv2.connectedComponents(_is_black(values, _BLACK * mean).view(np.uint8), connectivity=4)
    is_border = np.bincount(_edge(areas).astype(int), minlength=count) >= least_contact
    is_border[0] = False  # This area is all that is not black.
    if not is_border.any():
        return None
    return _grown(_grown(is_border[areas], _JPEG_BLOCK) & _is_black(values, _RINGING * mean), _FRINGE)


def without_border(view: View) -> View:
    """Return the view with its black border marked as unseen."""
    return View(view.values, union(view.unseen, _black_border(view.values)))
