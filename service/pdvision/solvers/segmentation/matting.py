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


def _tile(colours: Floats, objects: Mask, reach: int) -> Floats:
    def around(values: NDArray[Any], half: int) -> NDArray[Any]:
        return cv2.blur(values.astype(np.float32), (2 * half + 1,) * 2).reshape(*objects.shape, -1)

    share = around(objects, reach)
    sure = share > 1 - 1e-4, share < 1e-4
    # A part too thin to have sure pixels falls back on its own.
    weights = [side + np.float32(0.01) * own[..., None] for side, own in zip(sure, (objects, ~objects), strict=True)]
    front, back = (around(colours * weight, 3 * reach) / (around(weight, 3 * reach) + 1e-8) for weight in weights)
    along, contrast = ((values * (front - back)).sum(2) for values in (colours - back, front - back))
    alpha = (along + _DOUBT**2 * around(objects, 1)[..., 0]) / (contrast + _DOUBT**2)
    # Far from the cut, only a plain mixture counts. This also snaps noise to 0 and 1.
    alpha = np.clip(0.5 + 1.1 * (alpha - 0.5) + 0.2 * (share[..., 0] - 0.5), 0, 1)
    return np.where((sure[0] | sure[1])[..., 0], objects, alpha)


def matte(image: NDArray[Any], objects: Mask) -> Floats:
    """Of a (height, width, channels) image."""
    reach, alpha = min(max(round(math.sqrt(objects.size) / 130), 3), 24), objects.astype(np.float32)
    low, span, margin = float(image.min()), float(image.max()) - float(image.min()) or 1, 4 * reach
    for corner in itertools.product(*(range(0, side, _TILE) for side in objects.shape)):
        window = tuple(slice(max(start - margin, 0), start + _TILE + margin) for start in corner)
        if objects[window].any() and not objects[window].all():
            soft = _tile(((image[window] - np.float64(low)) / span).astype(np.float32), objects[window], reach)
            inner = tuple(slice(min(start, margin), min(start, margin) + _TILE) for start in corner)
            alpha[tuple(slice(start, start + _TILE) for start in corner)] = soft[inner]
    return alpha
