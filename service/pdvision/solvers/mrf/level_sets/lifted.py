"""A labelling problem with linear costs as weighted ROF in 3D (Vogel and Pock's equation 9), for the network.

Layer l lies between labels l - 1 and l, and is negative where the label is l or more. So the edge from
layer l to the next weighs what label l costs, and each layer repeats the image's edge weights.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats

_LARGEST = 4  # In units of the typical cost. No trained network has seen more.
_MERGE_FACTORS, _CONDUCTANCE, _DIFFUSIONS = 24, 5, 8


class Lifted(NamedTuple):
    """`image` is (labels + 1, height, width), and `weights` the same for each axis."""

    image: Floats
    weights: Floats


def diffused(costs: Floats, edge_weights: Floats) -> Floats:
    """Averaged with the neighbours' a few times, as far as the edges weigh."""
    down, across = _CONDUCTANCE * edge_weights[0, :-1], _CONDUCTANCE * edge_weights[1, :, :-1]

    def gathered(plane: Floats) -> Floats:
        sums = plane.copy()
        sums[:-1] += down * plane[1:]
        sums[1:] += down * plane[:-1]
        sums[:, :-1] += across * plane[:, 1:]
        sums[:, 1:] += across * plane[:, :-1]
        return sums

    shares, result = 1 / gathered(np.ones_like(costs[0])), costs.copy()
    for plane in result:
        for _ in range(_DIFFUSIONS):
            np.multiply(gathered(plane), shares, out=plane)
    return result


def lifted(costs: NDArray[Any], edge_weights: NDArray[Any]) -> Lifted:
    """Unchanged by a constant on a pixel's costs, and by one factor on everything.

    The image runs from -1 to 1, as in the paper. Between its ends it is not 0 but a local guess, the chance
    that the label lies below, which the network then only has to mend.
    """
    excess = costs - costs.min(0)
    sample = excess.ravel()[:: max(excess.size // 50_000, 1) | 1]
    sample = sample[np.isfinite(sample) & (sample > 0)]
    unit = float(np.median(sample)) if sample.size else float(edge_weights.max()) or 1.0
    weights = np.zeros((3, len(costs) + 1, *costs.shape[1:]), np.float32)
    with np.errstate(over="ignore"):
        np.minimum(excess / unit, _LARGEST, out=weights[0, :-1], casting="same_kind")
        weights[1:] = np.minimum(edge_weights / unit, _LARGEST)[:, None]
    weights[1, :, -1] = weights[2, :, :, -1] = 0
    image = np.zeros_like(weights[0])
    local = diffused(weights[0, :-1], weights[1:, 0])
    np.cumsum(np.exp(_MERGE_FACTORS * (local.min(0) - local)), 0, out=image[1:])
    image *= 2 / image[-1]
    image -= 1
    return Lifted(image, weights)


def zero_level(solution: Floats) -> Floats:
    """The labels, with a fraction from where the solution crosses zero."""
    labels = (solution[1:-1] < 0).sum(0, keepdims=True)
    before, after = (np.take_along_axis(solution, labels + step, 0)[0] for step in (0, 1))
    crossing = np.divide(before, before - after, out=np.full_like(before, 0.5), where=(before < 0) & (after >= 0))
    return labels[0].astype(np.float32) + np.float32(0.998) * (crossing - 0.5)
