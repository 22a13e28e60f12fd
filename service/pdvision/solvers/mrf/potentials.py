"""A learned CRF's energy on one image."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pdvision.progress import Progress, silent
from pdvision.solvers.mrf import grids
from pdvision.solvers.mrf.hypergraphs.cliques import PnPotts, pack
from pdvision.solvers.mrf.hypergraphs.monotone import ascend
from pdvision.solvers.mrf.lattice import Lattice
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.mrf.search import Labelling

WINDOW = 3


def window_nodes(space: tuple[int, ...]) -> NDArray[np.int64]:
    """Return the pixels of each 3 x 3 window, row by row."""
    if min(space) < WINDOW:
        return np.empty((0, WINDOW**2), np.int64)
    return sliding_window_view(np.arange(np.prod(space)).reshape(space), (WINDOW, WINDOW)).reshape(-1, WINDOW**2)


class Potentials(NamedTuple):
    """The costs that a CRF's network gives an image.

    `pairwise` is a matrix, or None for Potts. A window all of label l earns `rewards[l]` at its middle pixel.
    """

    costs: NDArray[Any]
    edge_weights: NDArray[Any]
    pairwise: NDArray[Any] | None = None
    rewards: NDArray[Any] | None = None

    def solve(
        self, tolerance: float | None = None, max_iterations: int | None = None, progress: Progress = silent
    ) -> Labelling:
        """Return a labelling with a lower bound."""
        pairwise = Pairwise.truncated_linear(1) if self.pairwise is None else Pairwise.of_matrix(self.pairwise)
        lattice = Lattice(self.costs, (1, 1), self.edge_weights, pairwise)
        if self.rewards is None or min(lattice.space) < WINDOW:
            return grids.solve(lattice, tolerance=tolerance, max_iterations=max_iterations, progress=progress)
        rewards = self.rewards[:, 1:-1, 1:-1].reshape(len(self.costs), -1).T
        factors = pack([*lattice.pairs(), PnPotts(window_nodes(lattice.space), -rewards, 0)])
        factors = factors._replace(floor=factors.floor + lattice.floor)
        return ascend(np.ascontiguousarray(lattice.costs.T), factors, tolerance, max_iterations, progress)
