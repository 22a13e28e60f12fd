"""A `Lattice` with a linear pairwise cost, as one minimum cut (Ishikawa, 2003).

A pixel becomes a node in each of several layers, and node l is on the source's side if the label
exceeds l. Two labels make one layer, which is the ordinary graph cut.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.devices import Device
from pdvision.progress import Progress
from pdvision.solvers import tv
from pdvision.solvers.jit import kernel
from pdvision.solvers.mrf.cuts.maxflow import Cut
from pdvision.solvers.mrf.cuts.network import Network
from pdvision.solvers.mrf.lattice import Lattice


class Flows(NamedTuple):
    """A flow between neighbouring pixels to start from. Any will do, and a good one leaves little work."""

    values: NDArray[Any]  # (axes, layers, pixels)
    scale: float  # a factor on the values

    @classmethod
    def none(cls, lattice: Lattice) -> "Flows":
        """Return the flow of zero."""
        labels, pixels = lattice.costs.shape
        return cls(np.zeros((len(lattice.space), labels - 1, pixels), np.float32), 1.0)

    @classmethod
    def by_smoothing(cls, lattice: Lattice, device: Device, progress: Progress) -> "Flows":
        """Return a nearly maximal flow for two labels: a rough dual of ROF on the difference of their costs."""
        axes = len(lattice.space)
        slope = lattice.pairwise.slope
        weights = lattice.weights.reshape(axes, *lattice.space)
        decisive = 2 * axes * slope * weights.max()  # All of a pixel's edges together cannot overrule more.
        difference = lattice.costs[1] - lattice.costs[0]
        np.clip(difference, -decisive, decisive, out=difference)
        problem = tv.Problem(difference.reshape(*lattice.space, 1), (slope,) * axes, weights)
        dual = np.ascontiguousarray(tv.rough_dual(problem, device, progress))
        return cls(dual.reshape(axes, 1, -1), problem.radius)


@kernel
def _connect(weights: Any, slope: float, flows: Any, scale: float, forwards: Any, backwards: Any) -> None:
    """Set the residual capacities of edges that already carry those flows."""
    for pixel in range(len(weights)):
        capacity = slope * weights[pixel]
        flow = min(max(scale * flows[pixel], -capacity), capacity)
        forwards[pixel] = capacity - flow
        backwards[pixel] = capacity + flow


@kernel
def _add_outflow(forwards: Any, backwards: Any, step: int, outflow: Any) -> None:
    """Add each edge's flow to the pixel that it leaves, and take it from the one that it reaches."""
    for pixel in range(len(outflow)):
        outflow[pixel] += (backwards[pixel] - forwards[pixel]) / 2
    arriving = outflow[step:]
    for pixel in range(len(arriving)):
        arriving[pixel] -= (backwards[pixel] - forwards[pixel]) / 2


class LiftedCut(Cut):
    """The layered graph of a lattice."""

    def __init__(self, lattice: Lattice, flows: Flows, progress: Progress) -> None:
        self._lattice = lattice
        self._progress = progress
        axes, self._layers, self._pixels = flows.values.shape
        steps = list(lattice.steps)
        if self._layers > 1:
            steps.append(self._pixels)
        self._margin = int(max(steps))
        nodes = self._layers * self._pixels + 2 * self._margin
        self.network = Network.of_grid(nodes, np.outer(steps, [1, -1]).ravel())
        for axis, layer in np.ndindex(axes, self._layers):
            progress(0)
            forwards, backwards = self._edges(axis, layer)
            start = flows.values[axis, layer]
            _connect(lattice.weights[axis], lattice.pairwise.slope, start, flows.scale, forwards, backwards)

        costs = self._costs_with_flows()
        costs -= costs.min(0)
        self._layer(self.network.excess, 0)[:] = costs[0]
        self._layer(self.network.excess, self._layers - 1)[:] -= costs[-1]
        for layer in range(self._layers - 1):
            upwards, downwards = self._edges(axes, layer)
            upwards[:] = costs[layer + 1]
            downwards[:] = np.inf  # So that no cut crosses a pixel's column twice.
        super().__init__(self.network)

    def _layer(self, values: NDArray[Any], layer: int, shift: int = 0) -> NDArray[Any]:
        start = self._margin + layer * self._pixels + shift
        return values[start : start + self._pixels]

    def _edges(self, axis: int, layer: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return views of the residual capacities from each pixel to the next along an axis, and back."""
        forwards, backwards = self.network.residual[2 * axis : 2 * axis + 2]
        return self._layer(forwards, layer), self._layer(backwards, layer, self.network.steps[2 * axis])

    def _costs_with_flows(self) -> NDArray[np.float64]:
        """Return the pixels' costs, each raised by what flows out of the layers below its label."""
        costs = np.empty_like(self._lattice.costs)
        costs[0] = self._lattice.costs[0]
        outflow = np.zeros(self._pixels)
        for layer in range(self._layers):
            self._progress(0)
            for axis, step in enumerate(self._lattice.steps):
                _add_outflow(*self._edges(axis, layer), step, outflow)
            np.add(self._lattice.costs[layer + 1], outflow, out=costs[layer + 1])
        return costs

    def labelling(self) -> NDArray[np.int32]:
        on_source_side = self.source_side()[self._margin : -self._margin]
        return on_source_side.reshape(self._layers, -1).sum(0, dtype=np.int32)

    def bound(self) -> float:
        return float(self._costs_with_flows().min(0).sum())
