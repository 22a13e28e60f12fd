"""A `Lattice` with a linear pairwise cost, as one minimum cut (Ishikawa, 2003).

A pixel becomes a node in each of several layers, and node l is on the source's side if the label
exceeds l. Two labels make one layer, which is the ordinary graph cut.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.devices import Device
from pdvision.solvers import tv
from pdvision.solvers.jit import kernel
from pdvision.solvers.mrf.cuts import maxflow
from pdvision.solvers.mrf.lattice import Lattice


@kernel
def _connect(weights: Any, slope: float, flows: Any, scale: float, forwards: Any, backwards: Any) -> None:
    for pixel in range(len(weights)):
        capacity = slope * weights[pixel]
        flow = min(max(scale * flows[pixel], -capacity), capacity)
        forwards[pixel], backwards[pixel] = capacity - flow, capacity + flow


@kernel
def _book(forwards: Any, backwards: Any, step: int, outflow: Any) -> None:
    for pixel in range(len(outflow)):
        outflow[pixel] += (backwards[pixel] - forwards[pixel]) / 2
    arriving = outflow[step:]
    for pixel in range(len(arriving)):
        arriving[pixel] -= (backwards[pixel] - forwards[pixel]) / 2


def flows_by_smoothing(lattice: Lattice, device: Device) -> tuple[NDArray[Any], float]:
    """For two labels. The dual of ROF on the cost differences is a maximal flow, and a rough one is nearly so."""
    weights = lattice.weights.reshape(-1, *lattice.space)
    decisive = 2 * len(weights) * lattice.pairwise.slope * weights.max()
    difference = lattice.costs[1] - lattice.costs[0]
    np.clip(difference, -decisive, decisive, out=difference)
    problem = tv.Problem(difference.reshape(*lattice.space, 1), (lattice.pairwise.slope,) * len(weights), weights)
    return np.ascontiguousarray(tv.rough_dual(problem, device)).reshape(len(weights), 1, -1), problem.radius


class Lifting:
    def __init__(self, lattice: Lattice, flows: NDArray[Any], scale: float) -> None:
        """`flows` (axes, layers, pixels) times `scale` is the start. Any will do; a good one leaves little work."""
        self.lattice = lattice
        axes, self.layers, self.pixels = flows.shape
        steps = [*lattice.steps, self.pixels][: axes + (self.layers > 1)]
        self.margin = int(max(steps))
        self.net = maxflow.Network.empty(self.layers * self.pixels + 2 * self.margin, np.outer(steps, [1, -1]).ravel())
        for axis, layer in np.ndindex(axes, self.layers):
            _connect(
                lattice.weights[axis], lattice.pairwise.slope, flows[axis, layer], scale, *self._edges(axis, layer)
            )

        costs = self._booked_costs()
        costs -= costs.min(0)
        self._layer(self.net.excess, 0)[:] = costs[0]
        self._layer(self.net.excess, self.layers - 1)[:] -= costs[-1]
        for layer in range(self.layers - 1):
            upwards, downwards = self._edges(axes, layer)
            upwards[:], downwards[:] = costs[layer + 1], np.inf
        maxflow.plant(self.net)

    def _layer(self, values: NDArray[Any], layer: int, shift: int = 0) -> NDArray[Any]:
        return values[self.margin + layer * self.pixels + shift :][: self.pixels]

    def _edges(self, axis: int, layer: int) -> tuple[NDArray[Any], NDArray[Any]]:
        forwards, backwards = self.net.residual[2 * axis : 2 * axis + 2]
        return self._layer(forwards, layer), self._layer(backwards, layer, self.net.steps[2 * axis])

    def _booked_costs(self) -> NDArray[np.float64]:
        """The pixels' costs, once the flows between pixels are booked to them."""
        costs, outflow = np.empty_like(self.lattice.costs), np.zeros(self.pixels)
        costs[0] = self.lattice.costs[0]
        for layer in range(self.layers):
            for axis, step in enumerate(self.lattice.steps):
                _book(*self._edges(axis, layer), step, outflow)
            np.add(self.lattice.costs[layer + 1], outflow, out=costs[layer + 1])
        return costs

    def iterate(self) -> bool:
        """An iteration is about one visit to every node. Returns whether the cut is minimal."""
        return maxflow.augment(self.net, max(self.layers * self.pixels, 10_000))

    def labelling(self) -> NDArray[np.int32]:
        on_source_side = self.net.tree[self.margin : -self.margin] == maxflow.SOURCE
        return on_source_side.reshape(self.layers, -1).sum(0, dtype=np.int32)

    def bound(self) -> float:
        """Any flows within their capacities give one, so it owes nothing to the search that found them."""
        return float(self._booked_costs().min(0).sum())
