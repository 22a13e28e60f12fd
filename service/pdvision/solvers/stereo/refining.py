"""A disparity found at half the size, mended by the costs at full size."""

import numpy as np

from pdvision.arrays import Floats
from pdvision.solvers.mrf.level_sets.lifted import diffused

_STEPS = (-4, -2, 2, 4)  # By how many labels a pixel may move.
_REACHES = (4, 12)  # From how many pixels away it may take a label.
# By how much a rival's averaged cost must be lower.
_LEAD_OF_A_STEP = 0.1
_LEAD_OF_A_NEIGHBOUR = 0.03


def _costs_along(surface: Floats, costs: Floats) -> Floats:
    """Return the costs at fractional labels."""
    below = np.take_along_axis(costs, np.floor(surface).astype(int)[None], 0)[0]
    above = np.take_along_axis(costs, np.ceil(surface).astype(int)[None], 0)[0]
    return below + surface % 1 * (above - below)


def _cheapest(surfaces: list[Floats], lead: float, passes: int, costs: Floats, weights: Floats) -> Floats:
    """Return each pixel's cheapest surface, where the first has a `lead`.

    Costs are averaged along each surface, so that a slanted one is not at a loss.
    """
    candidates = np.clip(surfaces, 0, len(costs) - 1)
    averaged = np.stack([_costs_along(surface, costs) for surface in candidates])
    for _ in range(passes):
        averaged = diffused(averaged, weights)
    averaged[0] -= lead
    return np.take_along_axis(candidates, averaged.argmin(0)[None], 0)[0]


def refined(labels: Floats, costs: Floats, weights: Floats) -> Floats:
    """Return the labels once each pixel has tried a few beside its own, and then those of pixels nearby.

    The second step puts edges in their place.
    """
    labels = _cheapest([labels, *(labels + step for step in _STEPS)], _LEAD_OF_A_STEP, 2, costs, weights)
    nearby = [
        labels.take(np.arange(side) + sign * reach, axis, mode="clip")
        for reach in _REACHES
        for axis, side in enumerate(labels.shape)
        for sign in (1, -1)
    ]
    return _cheapest([labels, *nearby], _LEAD_OF_A_NEIGHBOUR, 1, costs, weights)
