"""Matching costs from the absolute differences of single pixels, which the Potts CRF reads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def _spans(view: NDArray[Any]) -> NDArray[Any]:
    """Return each pixel's value, and the least and greatest within half a pixel of it along the row."""
    padded = np.pad(view, ((0, 0), (0, 0), (1, 1)), "edge")
    near = np.stack([(padded[..., :-2] + view) / 2, view, (padded[..., 2:] + view) / 2])
    return np.stack([view, near.min(0), near.max(0)])


def _distance_to_span(spans: NDArray[Any], other_spans: NDArray[Any]) -> NDArray[Any]:
    value, _, _ = spans
    _, least, greatest = other_spans
    return np.abs(value - value.clip(least, greatest))


def absolute_differences(left: NDArray[Any], right: NDArray[Any], disparities: range) -> NDArray[np.float32]:
    """Return (disparities, height, width) costs of (channels, height, width) views: the mean over the channels.

    They allow half a pixel of play, as Birchfield and Tomasi's do: true disparities are no whole numbers.
    Where the match would lie outside the right view, a disparity takes the cost of the nearest pixel that has one.
    """
    width = left.shape[2]
    left_spans, right_spans = _spans(left), _spans(right)
    costs = np.empty((len(disparities), *left.shape[1:]), np.float32)
    for cost, disparity in zip(costs, disparities, strict=True):
        shift = min(max(disparity, 1 - width), width - 1)
        columns = np.clip(np.arange(width), shift, width - 1 + shift)
        own = left_spans[..., columns]
        other = right_spans[..., columns - shift]
        cost[:] = np.minimum(_distance_to_span(own, other), _distance_to_span(other, own)).mean(0)
    return costs
