"""The paper's stereo energy: normalised cross-correlation, and total variation that gives way at the image's edges."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.solvers.stereo.costs import Matching, patch_descriptors
from pdvision.solvers.stereo.views import halved

_OUTSIDE = 0.3
_SMOOTHNESS, _AT_EDGES, _CONTRAST = 0.35, 0.15, 0.25


def correlation(own: Floats, other: Floats, disparities: range, direction: int = 1) -> Matching:
    descriptors = patch_descriptors(own), patch_descriptors(other)
    return Matching(
        *descriptors, own.shape[1], own.shape[2], disparities.start, len(disparities), 1.0, _OUTSIDE, direction
    )


def gradient_weights(view: Floats) -> Floats:
    """(2, height, width)."""
    steps = np.stack([np.abs(np.diff(view, axis=axis, append=view.take([-1], axis))).mean(0) for axis in (1, 2)])
    return _SMOOTHNESS * (_AT_EDGES + (1 - _AT_EDGES) * np.exp(steps / -_CONTRAST))


def halved_energy(costs: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """For blocks of two labels and 2 x 2 pixels. Of two labels, or two edges in a row, a surface takes the cheaper."""

    def cheaper(values: NDArray[Any], axis: int) -> NDArray[Any]:
        second = np.minimum(np.arange(1, values.shape[axis] + 1, 2), values.shape[axis] - 1)
        return np.minimum(values[(slice(None),) * axis + (slice(None, None, 2),)], values.take(second, axis))

    # Against the mean cost of four pixels, two edges side by side and two labels apart weigh as much as one did.
    edges = [cheaper(weights[axis], axis).repeat(2, axis) for axis in (0, 1)]
    return halved(cheaper(costs, 0)), np.stack([halved(along[None])[0] for along in edges])
