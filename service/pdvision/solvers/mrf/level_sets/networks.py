"""Labellings by the TV networks, as level sets of weighted ROF: in 2D for a cut, and in 3D for linear costs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.devices import Device
from pdvision.progress import Progress
from pdvision.solvers.mrf.lattice import Lattice
from pdvision.solvers.mrf.level_sets.lifted import lifted, zero_level
from pdvision.solvers.networks import Smoother


def cut_by_network(lattice: Lattice, model: Smoother, device: Device, progress: Progress) -> NDArray[np.int32]:
    """Weighted ROF of what label 1 costs more than label 0: where the result is negative, label 1 wins."""
    difference, around = lattice.costs[1] - lattice.costs[0], lattice.weights.sum(0)
    for step, weights in zip(lattice.steps, lattice.weights, strict=True):
        around[step:] += weights[:-step]
    # No neighbour can overrule these pixels. Unclipped, infinite and huge ones would drown the rest.
    decided, limit = np.abs(difference) > around, 2 * around.max()
    image = np.clip(difference, -limit, limit).reshape(*lattice.space, 1)
    smoothed = model.apply(
        image, (1.0, 1.0), lattice.weights.reshape(2, *lattice.space), device=device, progress=progress
    )
    return (np.where(decided, difference, smoothed.ravel()) < 0).astype(np.int32)


def surface_by_network(
    costs: NDArray[Any], edge_weights: NDArray[Any], model: Smoother, device: Device, progress: Progress
) -> Floats:
    """Labels with fractions, for a linear pairwise cost."""
    image, weights = lifted(costs, edge_weights)
    return zero_level(
        model.apply(image[..., None], (1, 1, 1), weights, device=device, progress=progress)[..., 0].astype(
            np.float32, copy=False
        )
    )


def labels_by_network(lattice: Lattice, model: Smoother, device: Device, progress: Progress) -> NDArray[np.int32]:
    costs, weights = (values.reshape(-1, *lattice.space) for values in (lattice.costs, lattice.weights))
    labels = (
        np.rint(surface_by_network(costs, lattice.pairwise.slope * weights, model, device, progress))
        .astype(np.int32)
        .ravel()
    )
    # A label is never worth more than all four edges at their dearest. This also keeps forbidden ones out.
    worst = 4 * lattice.pairwise.slope * len(costs) * lattice.weights.max()
    return np.where(lattice.costs[labels, np.arange(len(labels))] > worst, lattice.cheapest, labels)
