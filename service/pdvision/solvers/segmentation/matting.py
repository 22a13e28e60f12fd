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
_LEAST_CONTRAST = 0.05  # of the image's range. Where the two sides differ by less, the cut's own shape decides.
_DOUBT_PER_VARIANCE = 2
# How far from the cut a pixel may be mixed, in pixels: a share of the image's side, within limits.
_REACH_SHARE = 1 / 130
_LEAST_REACH, _MOST_REACH = 3, 24
_COLOUR_REACH = 3  # Each side's colour is averaged over so many reaches.
_UNSURE_WEIGHT = np.float32(0.01)  # A part too thin to have sure pixels falls back on its others.
_GAIN = 1.1  # Snaps noise to 0 and 1.


def _mean_around(values: NDArray[Any], reach: int) -> Floats:
    """Return the mean over a box around each pixel, with an axis of channels."""
    return np.atleast_3d(cv2.blur(values.astype(np.float32), (2 * reach + 1,) * 2))


def _colour_of_side(colours: Floats, side: Mask, is_sure: Mask, reach: int) -> tuple[Floats, Floats]:
    """Return the mean colour of one side of the cut near each pixel, and its variance summed over the channels."""
    weights = is_sure + _UNSURE_WEIGHT * side[..., None]
    wide = _COLOUR_REACH * reach
    total = _mean_around(weights, wide) + 1e-8
    mean = _mean_around(colours * weights, wide) / total
    mean_square = _mean_around(np.square(colours).sum(2, keepdims=True) * weights, wide) / total
    return mean, np.maximum(mean_square[..., 0] - np.square(mean).sum(2), 0)


def _softest_edge(objects: Mask, reach: int) -> Floats:
    """Return an opacity that rises evenly from 0 to 1 within `reach` of the cut, and is a half on it."""
    depth, away = (cv2.distanceTransform(side.astype(np.uint8), cv2.DIST_L2, 3) for side in (objects, ~objects))
    signed_distance = np.where(objects, depth - 0.5, 0.5 - away)  # The cut runs between the pixels.
    return np.clip(0.5 + signed_distance / (2 * reach), 0, 1)


def _tile_alpha(colours: Floats, objects: Mask, reach: int) -> Floats:
    softest = _softest_edge(objects, reach)
    front, front_variance = _colour_of_side(colours, objects, softest[..., None] == 1, reach)
    back, back_variance = _colour_of_side(colours, ~objects, softest[..., None] == 0, reach)
    # The least-squares share of the front's colour. It is drawn towards the cut's own shape where the sides are alike
    # or textured, since a pixel's colour then says little.
    projection = ((colours - back) * (front - back)).sum(2)
    contrast = np.square(front - back).sum(2)
    doubt = _LEAST_CONTRAST**2 + _DOUBT_PER_VARIANCE * (front_variance + back_variance)
    alpha = (projection + doubt * _mean_around(objects, 1)[..., 0]) / (contrast + doubt)
    alpha = np.clip(0.5 + _GAIN * (alpha - 0.5), 0, 1)
    # A patch of the object may have the background's colour. It must not become a hole, nor the reverse a speck.
    return np.where(objects, np.maximum(alpha, softest), np.minimum(alpha, softest))


def matte(image: NDArray[Any], objects: Mask) -> Floats:
    """Return the objects' opacity in a (height, width, channels) image. It is above a half exactly on the objects."""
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
