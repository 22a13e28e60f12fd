"""A pair's range of disparities, from a small copy that is matched over nearly its whole width."""

import math

import cv2
import numpy as np

from pdvision.arrays import Floats
from pdvision.devices import CPU
from pdvision.progress import Progress
from pdvision.solvers.networks import Describer
from pdvision.solvers.stereo.methods import Pair

_PIXELS, _WIDEST = 40_000, 512
_SURE, _FEWEST = 0.9, 12  # So many sure pixels are a thing, and fewer are taken for errors.
_BEHIND = 0.05  # Where cameras converge, the background is negative. A lesser share is a repeating pattern.


def _shrunk(view: Floats, size: tuple[int, int]) -> Floats:
    return np.stack([cv2.resize(channel, size, interpolation=cv2.INTER_AREA) for channel in view])


def disparity_range(views: tuple[Floats, Floats], matcher: Describer, progress: Progress) -> tuple[float, float] | None:
    """The ends with a margin, in these views' pixels. None if nothing matches surely."""
    height, width = views[0].shape[1:]
    shrink = max(math.sqrt(height * width / _PIXELS), width / _WIDEST, 1)
    size = math.ceil(width / shrink), math.ceil(height / shrink)
    small = _shrunk(views[0], size), _shrunk(views[1], size)
    tried = range(-(size[0] // 4), size[0] * 3 // 5 + 1)
    finished, _ = Pair(small, 1, tried, 1, None, None, CPU, progress).by_matcher(matcher, sweeps=True)
    sure = np.sort(finished.disparity[(finished.confidence > _SURE) & ~finished.occluded])
    if np.count_nonzero(behind := sure < -0.5) < _BEHIND * len(sure):
        sure = sure[~behind]
    if len(sure) < 4 * _FEWEST:
        return None
    least, most = float(sure[_FEWEST]), float(sure[-_FEWEST])
    # What is nearest is often small, or leaves the other view. Nothing lies beyond the horizon of parallel cameras.
    margin = 1.5 + 0.15 * (most - least)
    lowest = least - margin if least < -0.5 else max(least - margin, 0)
    return lowest * width / size[0], (most + margin) * width / size[0]
