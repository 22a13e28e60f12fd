"""A soft alpha along a cut: each pixel there is taken for a mixture of the sure colours nearby on either side."""

import itertools
import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.solvers.segmentation.maps import Mask

_TILE = 512
_DOUBT = 0.05  # of the image's range. Where the two sides differ by less, the cut's own shape decides.
# How far from the cut a pixel may be mixed, in pixels: a share of the image's side, within limits.
_REACH_SHARE = 1 / 130
_LEAST_REACH, _MOST_REACH = 3, 24
_COLOUR_REACH = 3  # Each side's colour is averaged over so many reaches.
_UNSURE_WEIGHT = np.float32(0.01)  # A part too thin to have sure pixels falls back on its others.
# Far from the cut, only a plain mixture counts. The gain also snaps noise to 0 and 1.
_GAIN = 1.1
_PULL_OF_THE_CUT = 0.2


def _mean_around(values: NDArray[Any], reach: int) -> Floats:
    """Return the mean over a box around each pixel, with an axis of channels."""
    return np.atleast_3d(cv2.blur(values.astype(np.float32), (2 * reach + 1,) * 2))


def _colour_of_side(colours: Floats, side: Mask, is_sure: Mask, reach: int) -> Floats:
    weights = is_sure + _UNSURE_WEIGHT * side[..., None]
    wide = _COLOUR_REACH * reach
    return _mean_around(colours * weights, wide) / (_mean_around(weights, wide) + 1e-8)


def _tile_alpha(colours: Floats, objects: Mask, reach: int) -> Floats:
    share = _mean_around(objects, reach)
    is_sure_object = share > 1 - 1e-4
    is_sure_background = share < 1e-4
    front = _colour_of_side(colours, objects, is_sure_object, reach)
    back = _colour_of_side(colours, ~objects, is_sure_background, reach)
    # The least-squares share of the front's colour, drawn towards the cut's own shape.
    projection = ((colours - back) * (front - back)).sum(2)
    contrast = np.square(front - back).sum(2)
    alpha = (projection + _DOUBT**2 * _mean_around(objects, 1)[..., 0]) / (contrast + _DOUBT**2)
    alpha = np.clip(0.5 + _GAIN * (alpha - 0.5) + _PULL_OF_THE_CUT * (share[..., 0] - 0.5), 0, 1)
    return np.where((is_sure_object | is_sure_background)[..., 0], objects, alpha)


def matte(image: NDArray[Any], objects: Mask) -> Floats:
    """Return the objects' opacity in a (height, width, channels) image."""
    reach = min(max(round(_REACH_SHARE * math.sqrt(objects.size)), _LEAST_REACH), _MOST_REACH)
    margin = (1 + _COLOUR_REACH) * reach
    low = np.float64(image.min())
    span = float(image.max()) - low or 1
    alpha = objects.astype(np.float32)
    for corner in itertools.product(*(range(0, side, _TILE) for side in objects.shape)):
        window = tuple(slice(max(start - margin, 0), start + _TILE + margin) for start in corner)
        if objects[window].any() and not objects[window].all():
            colours = ((image[window] - low) / span).astype(np.float32)
            tile = tuple(slice(start, start + _TILE) for start in corner)
            tile_in_window = tuple(slice(min(start, margin), min(start, margin) + _TILE) for start in corner)
            alpha[tile] = _tile_alpha(colours, objects[window], reach)[tile_in_window]
    return alpha
