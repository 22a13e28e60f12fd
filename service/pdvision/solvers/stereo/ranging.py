"""A pair's range of disparities, from a small copy that is matched over nearly its whole width."""

import math

import cv2
import numpy as np

from pdvision.arrays import Floats
from pdvision.devices import CPU
from pdvision.progress import Progress
from pdvision.solvers.networks import FeatureExtractor
from pdvision.solvers.stereo.methods import Pair

_MOST_PIXELS = 40_000  # Of the small copy.
_WIDEST = 512
_SURE = 0.9  # A confidence.
_FEWEST = 12  # So many sure pixels are a thing, and fewer are taken for errors.
_NEGATIVE = -0.5  # Below this, a disparity rounds to a negative one.
_LEAST_NEGATIVE_SHARE = 0.05  # Where cameras converge, the background is negative. Less is a repeating pattern.
# What is nearest is often small, or leaves the other view. So each end gets a margin.
_MARGIN_PIXELS = 1.5
_MARGIN_SHARE = 0.15


def _shrunk(view: Floats, size: tuple[int, int]) -> Floats:
    return np.stack([cv2.resize(channel, size, interpolation=cv2.INTER_AREA) for channel in view])


def _sure_disparities(views: tuple[Floats, Floats], matcher: FeatureExtractor, progress: Progress) -> Floats:
    """Return the disparities of the pixels that match surely, sorted."""
    width = views[0].shape[2]
    tried = range(-(width // 4), width * 3 // 5 + 1)
    finished = Pair(views, 1, tried, 1, None, None, CPU, progress).sweep_once(matcher)
    sure = np.sort(finished.disparity[(finished.confidence > _SURE) & ~finished.occluded])
    is_negative = sure < _NEGATIVE
    if np.count_nonzero(is_negative) < _LEAST_NEGATIVE_SHARE * len(sure):
        return sure[~is_negative]
    return sure


def disparity_range(
    views: tuple[Floats, Floats], matcher: FeatureExtractor, progress: Progress
) -> tuple[float, float] | None:
    """Return the least and the greatest disparity with a margin, or None if nothing matches surely."""
    height, width = views[0].shape[1:]
    shrink = max(math.sqrt(height * width / _MOST_PIXELS), width / _WIDEST, 1)
    size = math.ceil(width / shrink), math.ceil(height / shrink)
    sure = _sure_disparities((_shrunk(views[0], size), _shrunk(views[1], size)), matcher, progress)
    if len(sure) < 4 * _FEWEST:
        return None
    least, most = float(sure[_FEWEST]), float(sure[-_FEWEST])
    margin = _MARGIN_PIXELS + _MARGIN_SHARE * (most - least)
    lowest = least - margin
    if least >= _NEGATIVE:  # Nothing lies beyond the horizon of parallel cameras.
        lowest = max(lowest, 0)
    return lowest * width / size[0], (most + margin) * width / size[0]
