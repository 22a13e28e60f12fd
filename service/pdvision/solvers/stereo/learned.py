"""The trained CRF, from what its network says of each view."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.progress import Progress, silent
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.stereo.costs import Matching
from pdvision.solvers.stereo.sweeps import sweep
from pdvision.solvers.stereo.views import Estimate

Described = dict[str, NDArray[Any]]
Factors = tuple[float, float]  # On the price of a step of one label, and of a jump.


def matching_of(
    own: Described, other: Described, space: tuple[int, ...], disparities: range, direction: int
) -> Matching:
    maps = own["descriptors"], other["descriptors"]
    height, width = space
    return Matching(
        *maps, height, width, disparities.start, len(disparities), own["scale"].item(), own["outside"].item(), direction
    )


def _weights(matching: Matching, own: Described) -> Floats:
    return own["edge_weights"][:, : matching.height, : matching.width]


def penalties(matching: Matching, own: Described) -> tuple[Floats, Pairwise]:
    """The edge weights and pairwise cost of the energy that the learner trained."""
    apart = np.abs(np.subtract.outer(*[np.arange(matching.labels)] * 2))
    return _weights(matching, own), Pairwise.of_matrix((apart > 1) + (apart == 1) * own["step"].item())


def sweep_penalties(own: Described, weight: Factors) -> Floats:
    return own["sweep_penalties"] * np.maximum(weight, 1e-9, dtype=np.float32)


def swept(matching: Matching, own: Described, weight: Factors = (1, 1), progress: Progress = silent) -> Estimate:
    """Training makes exp(-sharpness * belief) a label's chance, so a mean over three labels is the fraction."""
    labels, below, above, margin = sweep(matching, _weights(matching, own), sweep_penalties(own, weight), progress)
    lower, higher = (np.exp(-own["sharpness"] * belief) for belief in (below, above))
    return Estimate(labels + (higher - lower) / (1 + lower + higher) + matching.first, own["sharpness"] * margin)
