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
    """Return two labels, by weighted ROF of what label 1 costs more: where the result is negative, label 1 wins."""
    difference = lattice.costs[1] - lattice.costs[0]
    weights_around = lattice.weights.sum(0)
    for step, weights in zip(lattice.steps, lattice.weights, strict=True):
        weights_around[step:] += weights[:-step]
    # No neighbour can overrule these pixels. Unclipped, infinite and huge ones would drown the rest.
    is_decided = np.abs(difference) > weights_around
    limit = 2 * weights_around.max()
    image = np.clip(difference, -limit, limit).reshape(*lattice.space, 1)
    edge_weights = lattice.weights.reshape(2, *lattice.space)
    smoothed = model.apply(image, (1.0, 1.0), edge_weights, device=device, progress=progress)
    return (np.where(is_decided, difference, smoothed.ravel()) < 0).astype(np.int32)


def surface_by_network(
    costs: NDArray[Any], edge_weights: NDArray[Any], model: Smoother, device: Device, progress: Progress
) -> Floats:
    """Return labels with fractions, for a linear pairwise cost."""
    image, weights = lifted(costs, edge_weights)
    solution = model.apply(image[..., None], (1, 1, 1), weights, device=device, progress=progress)
    return zero_level(solution[..., 0].astype(np.float32, copy=False))


def labels_by_network(lattice: Lattice, model: Smoother, device: Device, progress: Progress) -> NDArray[np.int32]:
    """Return whole labels, for a linear pairwise cost."""
    costs = lattice.costs.reshape(-1, *lattice.space)
    weights = lattice.pairwise.slope * lattice.weights.reshape(-1, *lattice.space)
    labels = np.rint(surface_by_network(costs, weights, model, device, progress)).astype(np.int32).ravel()
    # A label is never worth more than all four edges at their dearest. This also keeps forbidden ones out.
    is_too_dear = lattice.costs[labels, np.arange(len(labels))] > 4 * len(costs) * weights.max()
    return np.where(is_too_dear, lattice.cheapest, labels)
