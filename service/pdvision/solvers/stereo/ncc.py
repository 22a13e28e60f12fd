"""The NCC energy: normalised cross-correlation, and total variation that gives way at the image's edges."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.solvers.stereo.costs import Matching
from pdvision.solvers.stereo.views import halved

_PATCH = 5  # pixels a side
_PATCH_GAIN = 4  # Against `FAINTNESS`: it sets how faint a patch still counts.
_OUTSIDE = 0.3  # The correlation that a match beyond the other view is given.
_SMOOTHNESS = 0.35
_SHARE_AT_EDGES = 0.15  # What is left of it across a strong edge.
_CONTRAST = 0.25  # The step between two pixels, in stds, at which it starts to give way.


def _patch_descriptors(view: Floats) -> Floats:
    """Return each pixel's grey patch less its mean."""
    grey = np.pad(_PATCH_GAIN * view.mean(0), _PATCH // 2, "edge")
    patches = np.array(sliding_window_view(grey, view.shape[1:])).reshape(-1, *view.shape[1:])
    patches -= patches.mean(0)
    return patches


def correlation(own: Floats, other: Floats, disparities: range, direction: int = 1) -> Matching:
    """Return the matching of two views by normalised cross-correlation."""
    return Matching(
        _patch_descriptors(own),
        _patch_descriptors(other),
        height=own.shape[1],
        width=own.shape[2],
        first=disparities.start,
        labels=len(disparities),
        scale=1.0,
        outside=_OUTSIDE,
        direction=direction,
    )


def gradient_weights(view: Floats) -> Floats:
    """Return (2, height, width) edge weights, which fall where the view has an edge."""
    steps = np.stack([np.abs(np.diff(view, axis=axis, append=view.take([-1], axis))).mean(0) for axis in (1, 2)])
    return _SMOOTHNESS * (_SHARE_AT_EDGES + (1 - _SHARE_AT_EDGES) * np.exp(steps / -_CONTRAST))


def _cheaper_of_two(values: NDArray[Any], axis: int) -> NDArray[Any]:
    """Return the lesser of each two values in a row along an axis. An odd last one stays."""
    length = values.shape[axis]
    first = values[(slice(None),) * axis + (slice(None, None, 2),)]
    second = values.take(np.minimum(np.arange(1, length + 1, 2), length - 1), axis)
    return np.minimum(first, second)


def halved_energy(costs: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the costs and weights for blocks of two labels and 2 x 2 pixels.

    Of two labels, or of two edges in a row, a surface takes the cheaper.
    """
    # Against the mean cost of four pixels, two edges side by side and two labels apart weigh as much as one did.
    edges = [_cheaper_of_two(weights[axis], axis).repeat(2, axis) for axis in (0, 1)]
    return halved(_cheaper_of_two(costs, 0)), np.stack([halved(along[None])[0] for along in edges])
