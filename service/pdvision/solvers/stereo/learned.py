"""The trained CRF: its costs and penalties from what its network finds in each view, and its sweeps."""

from typing import Any

import numpy as np

from pdvision.arrays import Floats
from pdvision.progress import Progress, silent
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.stereo.costs import Matching
from pdvision.solvers.stereo.sweeps import sweep
from pdvision.solvers.stereo.views import Estimate

Features = dict[str, Any]  # The network's outputs for one view, by name.
Smoothness = tuple[float, float]  # Factors on the price of a step of one label, and of a jump.


def matching_of(own: Features, other: Features, space: tuple[int, ...], disparities: range, direction: int) -> Matching:
    """Return the matching of one view's descriptors with the other's."""
    return Matching(
        own["descriptors"],
        other["descriptors"],
        height=space[0],
        width=space[1],
        first=disparities.start,
        labels=len(disparities),
        scale=own["scale"].item(),
        outside=own["outside"].item(),
        direction=direction,
    )


def edge_weights(matching: Matching, own: Features) -> Floats:
    """Return the view's edge weights, without the network's padding."""
    return own["edge_weights"][:, : matching.height, : matching.width]


def pairwise_cost(matching: Matching, own: Features) -> Pairwise:
    """Return the pairwise cost of the energy that the learner trained."""
    labels = np.arange(matching.labels)
    apart = np.abs(labels[:, None] - labels)
    return Pairwise.of_matrix((apart > 1) + (apart == 1) * own["step"].item())


def sweep_penalties(own: Features, smoothness: Smoothness) -> Floats:
    """Return the sweeps' factors on the edge weights: for each axis, those of a step and of a jump."""
    return own["sweep_penalties"] * np.array(smoothness, np.float32)


def swept(matching: Matching, own: Features, smoothness: Smoothness = (1, 1), progress: Progress = silent) -> Estimate:
    """Return one view's disparity by the sweeps.

    Training makes exp(-sharpness * belief) a label's chance, so the mean over three labels gives the fraction.
    """
    decision = sweep(matching, edge_weights(matching, own), sweep_penalties(own, smoothness), progress)
    sharpness = own["sharpness"]
    lower = np.exp(-sharpness * decision.below)
    higher = np.exp(-sharpness * decision.above)
    fraction = (higher - lower) / (1 + lower + higher)
    return Estimate(decision.labels + fraction + matching.first, sharpness * decision.margin)
