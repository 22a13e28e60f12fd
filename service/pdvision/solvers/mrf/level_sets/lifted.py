"""A labelling problem with linear costs as weighted ROF in 3D (Vogel and Pock's equation 9), for the network.

Layer l lies between labels l - 1 and l, and is negative where the label is l or more. So the edge from
layer l to the next weighs what label l costs, and each layer repeats the image's edge weights.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats

_LARGEST_WEIGHT = 4  # In units of the typical cost. No trained network has seen more.
_SHARPNESS = 24  # A label's chance falls as exp(-sharpness * its locally averaged cost).
_CONDUCTANCE = 5  # How much a neighbour counts in that average, for each unit of its edge's weight.
_DIFFUSIONS = 8
_SAMPLE = 50_000  # costs, whose median is the typical one
_LARGEST_FRACTION = 0.499  # So that rounding gives the label back.


class Lifted(NamedTuple):
    """A weighted ROF problem. `image` is (labels + 1, height, width), and `weights` the same for each axis."""

    image: Floats
    weights: Floats


def diffused(costs: Floats, edge_weights: Floats) -> Floats:
    """Return each plane of costs averaged with the neighbours' a few times, as far as the edges weigh."""
    down = _CONDUCTANCE * edge_weights[0, :-1]
    across = _CONDUCTANCE * edge_weights[1, :, :-1]

    def gathered(plane: Floats) -> Floats:
        sums = plane.copy()
        sums[:-1] += down * plane[1:]
        sums[1:] += down * plane[:-1]
        sums[:, :-1] += across * plane[:, 1:]
        sums[:, 1:] += across * plane[:, :-1]
        return sums

    shares = 1 / gathered(np.ones_like(costs[0]))
    result = costs.copy()
    for plane in result:
        for _ in range(_DIFFUSIONS):
            np.multiply(gathered(plane), shares, out=plane)
    return result


def _typical_cost(costs: NDArray[Any], edge_weights: NDArray[Any]) -> float:
    stride = max(costs.size // _SAMPLE, 1) | 1  # Odd, so that it does not stay in a few columns.
    sample = costs.ravel()[::stride]
    sample = sample[np.isfinite(sample) & (sample > 0)]
    if sample.size:
        return float(np.median(sample))
    return float(edge_weights.max()) or 1.0


def lifted(costs: NDArray[Any], edge_weights: NDArray[Any]) -> Lifted:
    """Return the ROF problem, which is unchanged by a constant on a pixel's costs, and by one factor on everything.

    The image runs from -1 to 1, as in the paper. Between its ends it is not 0 but a local guess, the chance
    that the label lies below, which the network then only has to mend.
    """
    excess = costs - costs.min(0)
    unit = _typical_cost(excess, edge_weights)
    weights = np.zeros((3, len(costs) + 1, *costs.shape[1:]), np.float32)
    with np.errstate(over="ignore"):
        np.minimum(excess / unit, _LARGEST_WEIGHT, out=weights[0, :-1], casting="same_kind")
        weights[1:] = np.minimum(edge_weights / unit, _LARGEST_WEIGHT)[:, None]
    weights[1, :, -1] = weights[2, :, :, -1] = 0
    image = np.zeros_like(weights[0])
    local = diffused(weights[0, :-1], weights[1:, 0])
    np.cumsum(np.exp(_SHARPNESS * (local.min(0) - local)), 0, out=image[1:])
    image *= 2 / image[-1]
    image -= 1
    return Lifted(image, weights)


def zero_level(solution: Floats) -> Floats:
    """Return the labels of a lifted problem's solution, with a fraction from where it crosses zero."""
    labels = (solution[1:-1] < 0).sum(0, keepdims=True)
    before = np.take_along_axis(solution, labels, 0)[0]
    after = np.take_along_axis(solution, labels + 1, 0)[0]
    crossing = np.divide(before, before - after, out=np.full_like(before, 0.5), where=(before < 0) & (after >= 0))
    return labels[0].astype(np.float32) + np.float32(2 * _LARGEST_FRACTION) * (crossing - 0.5)
