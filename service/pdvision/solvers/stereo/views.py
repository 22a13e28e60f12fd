"""A view as every method sees it, whatever its type, range and exposure."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats

_SAMPLE = 30_000  # pixels, which give a mean and a std closely enough


class Estimate(NamedTuple):
    """One view's disparity before finishing. `margin` is its log odds against the best rival, where those are known."""

    disparity: Floats
    margin: Floats | None = None


def standardised(image: NDArray[Any]) -> Floats:
    """(channels, height, width) from (height, width, channels): each channel has mean 0, and all together std 1."""
    step = max(int(np.sqrt(image[..., 0].size / _SAMPLE)), 1)
    sample = image[::step, ::step].reshape(-1, image.shape[2]).astype(float)
    means = sample.mean(0)
    std = np.sqrt(np.mean((sample - means) ** 2)) or 1.0
    precision = np.result_type(image.dtype, np.float32).type
    view = np.empty((image.shape[2], *image.shape[:2]), np.float32)
    for channel, mean in enumerate(means):
        # A hot pixel in a flat view would otherwise overflow what follows.
        np.clip((image[..., channel] - precision(mean)) / precision(std), -100, 100, out=view[channel])
    return view


def standardised_pair(left: NDArray[Any], right: NDArray[Any]) -> tuple[Floats, Floats]:
    """In colour if both are."""
    views = [standardised(left), standardised(right)]
    if not left.shape[2] == right.shape[2] == 3:
        views = [view if len(view) == 1 else standardised(view.mean(0)[..., None]) for view in views]
    return views[0], views[1]


def padded(view: Floats) -> Floats:
    """As the CRF's network takes it: three channels, and sides that are multiples of 4."""
    whole = np.pad(view, ((0, 0), (0, -view.shape[1] % 4), (0, -view.shape[2] % 4)), "edge")
    return whole.repeat(3 // len(view), 0)


def halved(maps: NDArray[Any]) -> Floats:
    """The mean of each 2 x 2 pixels of (channels, height, width). An odd side repeats its last pixel."""
    if maps.shape[1] % 2 or maps.shape[2] % 2:
        maps = np.pad(maps, ((0, 0), (0, maps.shape[1] % 2), (0, maps.shape[2] % 2)), "edge")
    rows = maps[:, ::2] + maps[:, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def doubled(disparity: Floats, space: tuple[int, ...]) -> Floats:
    """Twice the size and the values. A pixel follows the gentler of its two slopes, which keeps edges sharp."""
    for axis in (1, 0):
        along = np.moveaxis(disparity, axis, 0)
        steps, slope = np.diff(along, axis=0), np.zeros_like(along)
        slope[1:-1] = np.clip(0, np.minimum(steps[:-1], steps[1:]), np.maximum(steps[:-1], steps[1:])) / 4
        disparity = disparity.repeat(2, axis)
        np.moveaxis(disparity, axis, 0)[::2] -= slope
        np.moveaxis(disparity, axis, 0)[1::2] += slope
    return 2 * disparity[: space[0], : space[1]]
