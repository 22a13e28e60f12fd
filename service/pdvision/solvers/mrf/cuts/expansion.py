"""Expansion moves on a grid (Boykov, Veksler and Zabih, 2001): any pixels may switch to one label at once."""

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.mrf.lattice import Lattice
from pdvision.solvers.mrf.pairwise import Pairwise


def expansion_move(lattice: Lattice, labels: NDArray[np.int32], label: int) -> Lattice:
    """Return the choice between each pixel's present label (0) and that one (1), as a problem of two labels.

    The pairwise cost must be a metric, as a truncated linear one is. Then no weight is negative, and a cut solves it.
    """
    costs = np.stack([lattice.costs[labels, np.arange(len(labels))], lattice.costs[label]])
    to_label = lattice.pairwise.between(labels, label)
    edges = np.zeros_like(lattice.weights)
    for axis, step in enumerate(lattice.steps):
        # What an edge costs if both of its pixels keep their labels, or only one does. If both switch, it is free.
        both_keep = lattice.pairwise.between(labels[:-step], labels[step:])
        first_keeps = to_label[:-step]
        second_keeps = to_label[step:]
        half_weights = lattice.weights[axis, :-step] / 2
        edges[axis, :-step] = half_weights * np.maximum(first_keeps + second_keeps - both_keep, 0)
        costs[0, :-step] += half_weights * (both_keep + first_keeps - second_keeps)
        costs[0, step:] += half_weights * (both_keep - first_keeps + second_keeps)
    space = lattice.space
    return Lattice(costs.reshape(2, *space), (1,) * len(space), edges.reshape(-1, *space), Pairwise.truncated_linear())
