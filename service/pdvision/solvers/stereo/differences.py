"""What a stereo pair's pixels cost to match."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def _spans(view: NDArray[Any]) -> NDArray[Any]:
    """Each pixel's value, and the least and greatest within half a pixel of it along the row."""
    padded = np.pad(view, ((0, 0), (0, 0), (1, 1)), "edge")
    near = np.stack([(padded[..., :-2] + view) / 2, view, (padded[..., 2:] + view) / 2])
    return np.stack([view, near.min(0), near.max(0)])


def absolute_differences(left: NDArray[Any], right: NDArray[Any], disparities: range) -> NDArray[np.float32]:
    """(disparities, height, width) of (channels, height, width) views: the mean over the channels.

    They allow half a pixel of play, as Birchfield and Tomasi's do: true disparities are no whole numbers.
    Where the match would lie outside the right view, a disparity takes the cost of the nearest pixel that has one.
    """
    width, ours, theirs = left.shape[2], _spans(left), _spans(right)
    costs = np.empty((len(disparities), *left.shape[1:]), np.float32)
    for cost, disparity in zip(costs, disparities, strict=True):
        shift = min(max(disparity, 1 - width), width - 1)
        columns = np.clip(np.arange(width), shift, width - 1 + shift)
        one, other = ours[..., columns], theirs[..., columns - shift]
        cost[:] = np.minimum(*(np.abs(a[0] - a[0].clip(b[1], b[2])) for a, b in ((one, other), (other, one)))).mean(0)
    return costs
