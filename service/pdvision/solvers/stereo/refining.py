"""A disparity found at half the size, mended by the costs at full size."""

import numpy as np

from pdvision.arrays import Floats
from pdvision.solvers.mrf.level_sets.lifted import diffused

_STEPS, _REACHES = (-4, -2, 2, 4), (4, 12)
# By how much a rival's averaged cost must be lower.
_LEAD_OF_A_STEP, _LEAD_OF_A_NEIGHBOUR = 0.1, 0.03


def _costs_along(surface: Floats, costs: Floats) -> Floats:
    below, above = (np.take_along_axis(costs, end(surface).astype(int)[None], 0)[0] for end in (np.floor, np.ceil))
    return below + surface % 1 * (above - below)


def _cheapest(surfaces: list[Floats], lead: float, passes: int, costs: Floats, weights: Floats) -> Floats:
    """Costs are averaged along each surface, so that a slanted one is not at a loss. The first is the one to beat."""
    candidates = np.clip(surfaces, 0, len(costs) - 1)
    averaged = np.stack([_costs_along(surface, costs) for surface in candidates])
    for _ in range(passes):
        averaged = diffused(averaged, weights)
    averaged[0] -= lead
    return np.take_along_axis(candidates, averaged.argmin(0)[None], 0)[0]


def refined(labels: Floats, costs: Floats, weights: Floats) -> Floats:
    """Each pixel may move a few labels, and then take the label of a pixel nearby, which puts edges in their place."""
    labels = _cheapest([labels, *(labels + step for step in _STEPS)], _LEAD_OF_A_STEP, 2, costs, weights)
    nearby = [
        labels.take(np.arange(side) + sign * reach, axis, mode="clip")
        for reach in _REACHES
        for axis, side in enumerate(labels.shape)
        for sign in (1, -1)
    ]
    return _cheapest([labels, *nearby], _LEAD_OF_A_NEIGHBOUR, 1, costs, weights)
